"""The generated Seatbelt profiles, under a small evaluator of the semantics that other tools have documented.

This shows that the profile says what we mean. Only a Mac can show that the system reads it so.
"""

import os
import re
import socket

import pytest
from behaviours import FILES, POLICY, TABLE

from shellguard.analysis.files import RealFiles
from shellguard.api import Checker
from shellguard.policy.loading import request_for
from shellguard.sandbox.planner import Planner
from shellguard.sandbox.seatbelt.backend import Seatbelt
from shellguard.sandbox.survey import Survey


def read_forms(text):
    stack = [[]]
    for token in re.findall(r';.*|#?"[^"]*"|[()]|[^\s()]+', text):
        if token == "(":
            stack.append([])
        elif token == ")":
            stack[-2].append(stack.pop())
        elif token[0] != ";":
            stack[-1].append(token.lstrip("#").strip('"'))
    (forms,) = stack
    return forms


class Profile:
    def __init__(self, text, parameters):
        self.text, self.parameters = text, parameters
        self.rules = [form for form in read_forms(text) if form[0] in ("allow", "deny")]

    def holds(self, form, subject):
        kind, *rest = form
        value = self.parameters[rest[0][1]] if isinstance(rest[0], list) and rest[0][0] == "param" else rest[0]
        match kind:
            case "literal" | "global-name":
                return subject == value
            case "subpath":
                return subject == value or subject.startswith(value.rstrip("/") + "/")
            case "regex":
                return bool(re.search(value, subject, re.DOTALL))
            case "require-all":
                return all(self.holds(each, subject) for each in rest)
            case "require-not":
                return not self.holds(rest[0], subject)
            case "remote" | "local" if value == "unix-socket":
                return self.holds(rest[1], subject)
            case "remote" | "local":
                return bool(re.fullmatch(rest[1].replace("*", "[^/]*"), subject))
            case "sysctl-name-prefix":
                return subject.startswith(value)
            case "target":
                return subject == value
            case "vnode-type":
                return os.path.isdir(subject.removeprefix("/private"))
            case "extension":
                return False
        raise AssertionError(f"unknown filter {kind}")

    def allows(self, operation, subject):
        """The last matching rule wins, and a rule that names the operation outranks a wildcard."""
        subject = re.sub(r"^/(tmp|var|etc)\b", r"/private/\1", subject)  # rules see where links lead
        for names in ([operation], [operation.rpartition("-")[0] + "*"], ["default"]):
            if names == ["default"] and operation.startswith(("process-info", "file-clone")):
                return True  # reported not to be covered by it
            for decision, *rest in reversed(self.rules):
                filters = [each for each in rest if isinstance(each, list) and each[0] != "with"]
                if any(name in rest for name in names) and (
                    not filters or any(self.holds(each, subject) for each in filters)
                ):
                    return decision == "allow"
        raise AssertionError("there is no default")


@pytest.fixture
def profile(world):
    def make(policy):
        for name in FILES:
            world.write(name, "canary")
        world.policy(policy)
        checker = Checker(request_for(world.env, str(world.project)), world.env)
        session = checker.request.state_dir + "/sessions/s"
        confinement = Planner(checker.path_policy, world.env, session, "/tmp/shellguard-s", creates=False).plan(
            has_mounts=False
        )
        return Profile(*Seatbelt().build(confinement, Survey(checker.path_policy, confinement).guards(), 4000))

    return make


@pytest.mark.parametrize("mode", ["build", "plan"])
def test_the_table(world, profile, mode):
    made = profile(POLICY + f"sandbox: {{mode: {mode}}}")

    def allows(operation, name):
        path = world.path(name)
        operations = {
            "read": "file-read-data",
            "rename": "file-write-unlink",
            "write": "file-write-data" if path.exists() else "file-write-create",
        }
        return made.allows(operations[operation], str(path))

    assert {row[:2]: allows(*row[:2]) for row in TABLE} == {row[:2]: row[2 if mode == "build" else 3] for row in TABLE}


def test_other_spellings(world, profile):
    made = profile("")
    assert not made.allows("file-write-create", f"{world.project}/.GIT/Hooks/x")
    assert not made.allows("file-read-data", f"{world.home}/.SSH/id_rsa")
    assert made.allows("file-write-create", "/private/tmp/shellguard-s/a")
    assert not made.allows("file-write-unlink", str(world.project))
    assert not made.allows("file-write-data", "/dev/ttys001")
    assert "my project" not in made.text


def test_no_folder_carries_a_guarded_path_in_or_out(world, profile):
    world.project = world.home / "odd [name]"
    world.write(".git/modules/lib/hooks/pre-commit")
    made = profile("")
    for name in (".git", ".git/modules", ".git/modules/lib", "api", ".claude"):
        assert not made.allows("file-write-unlink", str(world.path(name))), name
    assert not made.allows("file-write-create", str(world.path(".cursor")))
    assert not made.allows("file-clone", str(world.path("api")))
    assert made.allows("file-write-unlink", str(world.path("src")))


def test_the_agents_environment_cannot_be_read(profile):
    made = profile("")
    assert [made.allows("sysctl-read", name) for name in ("kern.procargs2", "hw.ncpu")] == [False, True]
    assert [made.allows("process-info-pidinfo", whose) for whose in ("others", "same-sandbox")] == [False, True]


def test_only_named_sockets_of_the_hosts_are_in_reach(world, profile):
    named = world.mkdir("~/.gnupg") / "named"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(named))
        made = profile(f"filesystem: {{allow_write: ['~']}}\nnetwork: {{allow_unix_sockets: ['{named}']}}")
    paths = [
        named,
        world.path("own"),
        named.with_name("other"),
        world.path("~/.local/state/shellguard/sessions/s/socket"),
    ]
    assert [made.allows("network-outbound", str(path)) for path in paths] == [True, True, False, False]


def test_the_judge_knows_other_cases_too(world, monkeypatch):
    monkeypatch.setattr(RealFiles, "ignores_case", True)
    judge = Checker(request_for(world.env, str(world.project)), world.env).judge
    names = (".ENV", "~/.SSH/id_rsa", ".ENV.Example")
    assert [judge.path(str(world.path(name)), writes=False).rule for name in names] == ["dotenv", "ssh-keys", None]


@pytest.mark.parametrize(
    ("network", "outbound", "binds"),
    [
        ("{}", ["localhost:4000"], False),
        ("{mode: off}", [], False),
        ("{allow_local_binding: true}", ["localhost:4000"], True),
        ("{forward_ports: [5432]}", ["localhost:4000", "localhost:5432"], False),
        ("{allow_local_outbound: true}", ["localhost:4000", "localhost:5432", "localhost:22"], False),
        (
            "{mode: open}",
            ["localhost:4000", "localhost:5432", "localhost:22", "192.0.2.1:443", "/private/var/run/mDNSResponder"],
            True,
        ),
    ],
)
def test_each_network_key_opens_only_what_it_names(profile, network, outbound, binds):
    made = profile(f"network: {network}")
    targets = [
        "localhost:4000",
        "localhost:5432",
        "localhost:22",
        "192.0.2.1:443",
        "/private/var/run/mDNSResponder",
        "/private/var/run/docker.sock",
    ]
    assert [target for target in targets if made.allows("network-outbound", target)] == outbound
    assert made.allows("network-bind", "localhost:3000") == binds
    assert not made.allows("mach-lookup", "com.apple.SecurityServer")

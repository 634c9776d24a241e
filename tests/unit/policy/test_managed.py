"""No later layer loosens a managed policy. Who owns its files is tested in tests/integration/policy."""

import json
import os
import pwd
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from policy_layers import Layers, http

from shellguard.analysis.files import ImaginaryFiles
from shellguard.analysis.walker import start_state
from shellguard.container.inner import inner_policy
from shellguard.policy import granting, managed
from shellguard.policy.files import trust
from shellguard.policy.files.grants import grants_path
from shellguard.policy.files.layers import Builder
from shellguard.policy.files.reader import keys
from shellguard.policy.judge import Judge
from shellguard.policy.loading import load
from shellguard.policy.model import STRICTNESS, PolicyError
from shellguard.policy.permissions import Proposal
from shellguard.policy.rules.hosts import HostJudge
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Permission


class Team(Layers):
    def manage(self, text, name="policy.yaml"):
        path = Path(managed.FOLDER, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text))

    def under(self, **changes):
        return load(msgspec.structs.replace(self.request, **changes))[0]


@pytest.fixture(scope="module", autouse=True)
def _anybodys_files():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(managed, "require_roots", lambda path: None)
        patch.setattr(managed, "FOLDER", managed.FOLDER)
        yield


def team_in(root):
    managed.FOLDER = str(root / "etc")
    return Team(root)


@pytest.fixture
def team(tmp_path):
    return team_in(tmp_path)


def judge(policy):
    return Judge(PathPolicy(policy, "/h/p", "/h", ImaginaryFiles(["/h/p", "/h/out"])))


def verdicts(policy, *texts):
    return [judge(policy).text(text, start_state({"HOME": "/h"}, "/h/p")).verdict for text in texts]


def hosts(policy, *names):
    return [HostJudge(policy).host(name, 443).verdict for name in names]


def overridden(policy):
    return [notice.split(": ", 1)[1].partition(" is overridden")[0] for notice in policy.notices]


def test_a_denial_has_only_its_own_exceptions(team):
    team.manage("command: {deny: [git push], allow: [git push origin docs], ask: [make]}")
    policy = team.write(
        "command: {allow: [{match: git push origin x, managed: true}, make test, git push origin docs], ask: [git push up]}"
    )
    texts = ["git push origin x", "git push up", "git push origin docs", "make test", "make"]
    assert verdicts(policy, *texts) == ["deny", "deny", "allow", "allow", "ask"]
    assert overridden(policy) == ["command.allow: git push origin x", "command.ask: git push up"]
    assert policy.notices[0].endswith(f"({managed.FOLDER}/policy.yaml:1)")
    assert verdicts(team.under(policy="none"), "git push") == ["deny"]


def test_the_shell_in_a_container_gets_the_same_denials(team, machine):
    team.manage("command: {deny: [git push], allow: [git push origin docs]}")
    inner = machine(json.dumps(inner_policy(team.write("command: {allow: [git push origin x]}"), [], [])))
    assert [inner.check(f"git push origin {name}").verdict for name in ("x", "docs")] == ["deny", "allow"]


def test_what_is_neither_denied_nor_locked_is_a_default(team):
    team.manage("limits: {timeout: 1m}\nnetwork: {allow: [a.test]}\ntools: {deny: [x]}")
    policy = team.write("limits: {timeout: 2m}\nnetwork: {allow: [b.test]}\nsandbox: {backend: none}")
    assert (policy.limits.timeout, policy.sandbox.backend, policy.notices) == (120, "none", [])
    assert hosts(policy, "a.test", "b.test", "c.test") == ["allow", "allow", "ask"]


def test_a_later_layer_may_tighten_a_locked_key(team):
    team.manage("extends: code\nlimits: {timeout: 1m}\nlock: [limits, network, sandbox, undo.keep]")
    policy = team.write("extends: strict\nlimits: {timeout: 5s}\nsandbox: {backend: landlock}\nundo: {keep: 30d}")
    assert (policy.limits.timeout, policy.network.mode, policy.sandbox.backend) == (5, "off", "landlock")
    assert (policy.undo.keep, policy.notices) == (30 * 86400, [])


def test_a_locked_list_of_hosts_is_the_whole_list(team):
    team.manage(
        "network: {allow: [a.test]}\ncredentials: {own: {from: {env: A}, hosts: [own.test]}}\nlock: network.allow"
    )
    policy = team.write(
        "network: {allow: [a.test, b.test], ask: [c.test], default: allow, mode: open}\n"
        "credentials: {mine: {from: {env: B}, hosts: [d.test]}, own: {hosts: [e.test]}}"
    )
    assert hosts(policy, "a.test", "own.test", "b.test", "c.test", "d.test", "e.test") == ["allow"] * 2 + ["deny"] * 4
    assert {"network.allow: b.test", "network.ask: c.test", "network.default", "network.mode"} <= set(
        overridden(policy)
    )
    assert "network.allow: a.test" not in overridden(policy)


def test_a_denial_of_requests_holds(team):
    team.manage("credentials: {api: {from: {env: A}, hosts: [api.test], deny: ['DELETE /*']}}")
    team.write("credentials: {api: {allow: [DELETE /a, GET /a]}}")
    assert [team.judge("api", http(line)).verdict for line in ("DELETE /a", "GET /a")] == ["deny", "allow"]


def test_locked_credentials_take_no_other(team):
    team.manage("credentials: {api: {from: {env: A}, hosts: [api.test]}}\nlock: credentials")
    policy = team.write("credentials: {github: {}, api: {from: {env: B}, hosts: [b.test], deny: ['PUT /*']}}")
    (credential,) = policy.credentials.values()
    assert (credential.hosts, credential.sources[0].env, len(credential.deny)) == (["api.test"], "A", 1)


def test_no_later_rule_or_name_opens_a_credentials_requests(team):
    api = "api: {from: {env: A}, hosts: [api.test], allow: [GET /a], deny: [PUT /a]}"
    team.manage("credentials: {" + api + "}")
    team.write("credentials: {twin: {from: {env: A}, hosts: ['https://API.test:443'], allow: [PUT /a]}}")
    assert team.judge("twin", http("PUT /a")).verdict == "deny"
    team.manage("credentials: {" + api + "}\nlock: credentials")
    team.write("credentials: {api: {ask: ['DELETE /**']}}")
    assert team.judge("api", http("DELETE /b")).verdict == "deny"


def test_a_denied_path_stays_denied_under_another_home(team):
    team.manage("filesystem: {deny_read: [~/notes]}")
    assert judge(team.policy).path(pwd.getpwuid(os.getuid()).pw_dir + "/notes/a", writes=False).verdict == "deny"


def test_the_denials_of_a_template_that_it_extends_are_its_own(team):
    team.manage("extends: fence")
    assert verdicts(team.write("command: {use_defaults: false}"), "unshare -r id") == ["deny"]


@pytest.mark.parametrize(
    ("lock", "user"),
    [
        ("filesystem.allow_write", "filesystem: {plan_writable: [~/out]}"), ("sandbox.mode", "filesystem: {plan_writable: [a]}"),
        ("command.deny", "network: {allow_unix_sockets: [~/docker.sock]}"), ("ssh.allowed_commands", "ssh: {allow_all_commands: true}"),
        ("filesystem.deny_read", "container: {cache_dir: ~/notes}"), ("undo.enabled", "undo: {exclude: ['*']}"),
        ("network.forward_ports", "network: {allow_local_outbound: true}"), ("env.passthrough", "env: {passthrough_all: true}"),
    ],
)  # fmt: skip
def test_no_other_key_gets_around_a_lock(team, lock, user):
    team.manage(f"lock: {lock}")
    alone, policy = team.policy, team.write(user)
    key = overridden(policy)[0].partition(":")[0]
    assert (key.partition(".")[2] in user, policy.value(key)) == (True, alone.value(key))


def test_a_grant_that_would_not_count_is_not_stored(team):
    team.manage("network: {default: ask}\nlock: network.allow")
    addition = granting.Addition(Proposal((Permission("network.allow", "a.test"),), "/"), "network.default")
    with pytest.raises(granting.UnstorableError, match=r"the managed policy locks network\.allow"):
        granting.store([addition], team.request, {"HOME": str(team.home)})
    assert not Path(grants_path(team.request)).exists()


def test_drop_ins_apply_in_order_and_are_noticed(team):
    team.manage("limits: {timeout: 1m}")
    assert team.policy.limits.timeout == 60
    for name, text in (("20-b.yaml", "3m"), ("10-a.yaml", "2m"), ("30-c.yaml.dpkg-old", "{"), (".40.yaml", "{")):
        team.manage("limits: {timeout: " + text + "}", "policy.d/" + name)
    assert team.policy.limits.timeout == 180
    Path(managed.FOLDER, "policy.d/20-b.yaml").unlink()
    assert team.policy.limits.timeout == 120


@pytest.mark.parametrize(
    ("text", "cause"),
    [("command: {", "policy.yaml:"), ("lock: [network.alow]", 'did you mean "network.allow"'), ("extends: ~/mine.yaml", "only files in"), ("command: {disable: [nothing]}", "nothing built in"),
     ("filesystem: {disable: [nothing]}", "nothing built in"), ("credentials: {pay: {hosts: [a.test]}}", 'needs "from"')],
)  # fmt: skip
def test_a_broken_one_stops_every_policy(team, text, cause):
    team.manage(text)
    with pytest.raises(PolicyError, match=f"{cause}.* until an administrator mends the managed policy.$"):
        team.under(policy="code")


def test_a_users_mistake_is_not_put_down_to_the_administrator(team):
    team.manage("command: {deny: [a]}")
    with pytest.raises(PolicyError, match="nothing built in") as error:
        team.write("command: {disable: [nothing]}")
    assert "administrator" not in str(error.value)


@pytest.mark.linux
def test_a_managed_files_name_must_be_utf8(team):
    team.manage("command: {deny: [a]}", "policy.d/\udce9.yaml")
    with pytest.raises(PolicyError, match=r"valid UTF-8.* until an administrator"):
        team.under()


def test_nobody_else_can_lock(team):
    assert "lock is ignored" in team.write("lock: [network]").notices[0]


COMMANDS = ["git push", "git push origin x", "git push -f", "make", "make test", "sudo ls", "rm -r src", "$x", "curl a"]
HOSTS = ["a.test", "b.test", "x.a.test"]
PATHS = ["/h/out", "/h/out/a", "/h/p/a", "/h/.ssh/id", "/h/p/.envrc"]
RULES, NAMES, PLACES = COMMANDS[:-2], [*HOSTS, "*.a.test", "*"], [*PATHS, "/h"]
DECISIONS = ["allow", "ask", "deny"]
# A scalar's values go from lenient to strict.
SCALARS = {
    "command.default": DECISIONS, "command.unknown": ["defer", "ask", "deny"], "command.use_defaults": [False, True],
    "network.default": DECISIONS, "network.mode": ["open", "filtered", "off"], "git.login": DECISIONS,
    "sandbox.backend": ["none", "auto"], "sandbox.unavailable": ["silent", "warn", "refuse"], "sandbox.docker": [True, False],
    "sandbox.gate": ["programs", "full"], "sandbox.mode": ["build", "plan"], "filesystem.allow_git_config": [True, False],
    "filesystem.default_deny_read": [False, True], "env.passthrough_all": [True, False], "undo.enabled": [False, True],
    "limits.processes": [0, 500, 50], "audit.files": ["off", "changes", "all"], "approvals.undoable": ["allow", "ask"],
}  # fmt: skip
LISTS = {
    **dict.fromkeys(("command.deny", "command.ask", "command.allow"), RULES), "command.disable": ["power"],
    **dict.fromkeys(("network.deny", "network.ask", "network.allow"), NAMES), "filesystem.disable": ["dotenv"],
    **dict.fromkeys((f"filesystem.{name}" for name in ("deny_read", "deny_write", "allow_read", "allow_write")), PLACES),
}  # fmt: skip
VALUES = {key: st.sampled_from(values) for key, values in SCALARS.items()}
VALUES |= {key: st.lists(st.sampled_from(values), min_size=1, max_size=2) for key, values in LISTS.items()}
FILES = st.fixed_dictionaries(
    {}, optional=VALUES | {"extends": st.sampled_from(["none", "code", "strict", "fence-code"])}
)
OPTIONS = st.fixed_dictionaries(
    {}, optional={key: VALUES[key] for key in (*SCALARS, "network.allow", "filesystem.allow_write")}
)
LOCKS = st.lists(st.sampled_from([*VALUES, "command", "network", "filesystem", "sandbox"]), max_size=4)


def as_file(flat):
    file = {}
    for key, value in flat.items():
        section, _, name = key.partition(".")
        file[section] = file.get(section, {}) | {name: value} if name else value
    return json.dumps(file)


def rulings(policy):
    state, judging = start_state({"HOME": "/h"}, "/h/p"), judge(policy)
    return {
        **{("command", text): judging.text(text, state) for text in COMMANDS},
        **{("network", host): HostJudge(policy).host(host, 443) for host in HOSTS},
        **{("filesystem", path, writes): judging.path(path, writes=writes) for path in PATHS for writes in (0, 1)},
    }


@settings(max_examples=50)
@given(FILES, LOCKS, FILES, FILES, FILES, OPTIONS, st.booleans())
def test_no_later_layer_loosens_it(tmp_path_factory, own, lock, user, project, grants, options, replaces):
    team = team_in(tmp_path_factory.mktemp("team"))
    team.manage(as_file(own | {"lock": lock}))
    alone = Builder(team.request).build()

    Path(team.request.config_dir, "policy.yaml").write_text(as_file(user))
    (file := team.project / ".shellguard.yaml").write_text(as_file(project))
    trust.record(trust.store_path(team.request.state_dir), {str(file): trust.digest({str(file): file.read_bytes()})})
    request = msgspec.structs.replace(
        team.request,
        policy=str(file) if replaces else "",
        options={key: (each, "--x") for key, each in options.items()},
    )
    Path(grants_path(request)).parent.mkdir()
    Path(grants_path(request)).write_text(as_file(grants))
    policy = Builder(request).build()

    locked = {*lock, *(f"{section}.{name}" for section in lock for name in keys().get(section, ()))}
    for key in SCALARS.keys() & (locked | {key for key, value in own.items() if value == "deny"}):
        assert SCALARS[key].index(policy.value(key)) >= SCALARS[key].index(alone.value(key)), key
    for key in locked & {"network.allow", "filesystem.allow_write", "filesystem.allow_read", "command.disable"}:
        assert set(policy.value(key)) <= set(alone.value(key)), key
    denies = any(key.rpartition(".")[2].startswith("deny") for key in own)
    assert not (denies and policy.sandbox.backend == "none" != alone.sandbox.backend)
    is_closed = {
        "command": "command" in lock,
        "network": "network" in lock,
        "filesystem": {"filesystem", "sandbox"} <= set(lock),
    }
    after = rulings(policy)
    for subject, before in rulings(alone).items():
        origin = getattr(before, "origin", None) or "".join(
            each.ruling.origin or "" for each in getattr(before, "commands", ())
        )
        is_denial = (
            before.verdict == "deny"
            and managed.FOLDER in origin
            and not before.rule.endswith(("default", "default_deny_read", "allow_write", "sandbox.mode"))
        )
        if is_denial or is_closed[subject[0]]:
            assert STRICTNESS[after[subject].verdict] >= STRICTNESS[before.verdict], subject


@pytest.mark.parametrize("name", ["allow", "ask", "deny"])
def test_a_credential_may_be_named_like_a_list(team, name):
    team.manage({"credentials": {name: {"from": {"env": "A"}, "hosts": ["a.test"]}}})
    assert team.policy.credentials[name].hosts == ["a.test"]

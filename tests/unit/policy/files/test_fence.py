"""A Fence file means here what it means to Fence."""

import json
import sys

import pytest
import yaml

import shellguard
from shellguard.policy.files import importing
from shellguard.policy.loading import load
from shellguard.policy.model import PolicyError
from shellguard.policy.rules.hosts import HostJudge
from shellguard.policy.sources import Request
from shellguard.policy.testing import ImaginaryMachine

CODE = {"extends": "code"}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))

    def write_file(content, name="fence.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return write_file


@pytest.fixture(params=["as it is", "extended", "imported"])
def opened(request, write):
    """Writes a file, and loads it in each way that must give the same policy."""

    def open_file(content, name="fence.json"):
        path = write(content, name)
        if request.param == "extended":
            path = write(f"extends: ./{name}", "ours.yaml")
        elif request.param == "imported":
            path = write(yaml.safe_dump(importing.convert(path.read_bytes(), str(path))[0]), "elsewhere/ours.yaml")
        return ImaginaryMachine(str(path))

    return open_file


def verdicts(machine, *texts):
    return [machine.check(text).verdict for text in texts]


def hosts(machine, *names):
    return [HostJudge(machine.policy).host(name, 443).verdict for name in names]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("fence.json", CODE),
        (".fence.json", CODE),
        ("fence.jsonc", '// A comment.\n{\n\t"extends": "code",\n}'),
        ("a.json", {"$schema": "https://example.test/docs/schema/fence.schema.json", **CODE}),
        ("a.json", {"network": {"allowedDomains": ["a.test"]}, **CODE}),
        ("a.json", {"command": {"runtimeExecPolicy": "argv"}, **CODE}),
        ("a.json", {"extends": "code-strict"}),
        ("a.json", {"extends": "code-relaxed"}),
    ],
)
def test_code_denies_what_it_does_in_fence(opened, name, content):
    machine = opened(content, name)
    assert verdicts(machine, "git push", "git rebase main", "gh pr merge 1", "git checkout -- a") == ["deny"] * 4
    assert verdicts(machine, "git checkout -b a", "git commit -m a", "gh pr view 1") == ["allow"] * 3


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", "extends: code\nnetwork: {allowedDomains: [a.test]}"),
        ("a.json", CODE),
        ("defence.json", {"filesystem": {"allowWrite": ["."]}, **CODE}),
        ("a.json", {"version": 1, "network": {"allowedDomains": ["a.test"]}, **CODE}),
        ("a.json", {"network": {"allowedDomains": ["a.test"]}, "filesystem": {"deny_read": ["a"]}, **CODE}),
        ("a.json", {"network": {"allowedDomains": ["a.test"]}, "limits": {"timeout": 9}, **CODE}),
    ],
)
def test_our_own_code_is_still_ours(opened, name, content):
    machine = opened(content, name)
    assert (verdicts(machine, "git push"), hosts(machine, "b.test")) == (["allow"], ["ask"])


@pytest.mark.parametrize(
    ("template", "expected"),
    [  # git push, github.com, an unlisted host, error reporting, the host's loopback
        ("", "allow deny deny deny deny"),
        ("code", "deny allow deny deny deny"),
        ("code-strict", "deny allow deny deny deny"),
        ("code-relaxed", "deny allow allow deny deny"),
        ("disable-telemetry", "allow allow allow deny deny"),
        ("git-readonly", "deny deny deny deny deny"),
        ("local-dev-server", "allow deny deny deny allow"),
        ("@base", "allow deny deny deny deny"),
    ],
)
def test_each_template(opened, template, expected):
    machine = opened({"extends": template})
    found = verdicts(machine, "git push") + hosts(machine, "github.com", "a.test", "o1.sentry.io", "localhost")
    assert found == expected.split()
    assert machine.policy.filesystem.default_deny_read == (template == "code-strict")


@pytest.mark.parametrize("name", [".config/fence/fence.json", ".config/fence/fence.jsonc", ".fence.json"])
def test_base_is_the_users_fence_file(opened, write, name):
    write({"command": {"deny": ["make deploy"]}, **CODE}, name)
    assert verdicts(opened({"extends": "@base"}), "make deploy", "git push", "make") == ["deny", "deny", "allow"]


def test_a_users_fence_file_counts_once_it_exists(write, tmp_path):
    policy = write({"extends": "@base"}, "project/fence.json")
    assert shellguard.check("git push", policy=str(policy), cwd=str(policy.parent)).verdict == "allow"
    write(CODE, ".config/fence/fence.json")
    assert shellguard.check("git push", policy=str(policy), cwd=str(policy.parent)).verdict == "deny"


def test_what_a_fence_file_extends_is_fences_too(opened, write):
    write({"command": {"deny": ["make a", "make b"]}, "network": {"allowLocalOutbound": True}, **CODE}, "team.json")
    own = {"command": {"allow": ["make a", "git rebase"]}, "network": {"allowLocalOutbound": False}}
    machine = opened({"extends": "./team.json", **own})
    assert verdicts(machine, "git push", "make b", "make a", "git rebase main") == ["deny", "deny", "allow", "allow"]
    assert hosts(machine, "localhost") == ["deny"]


def test_unlisted_hosts_go_to_the_upstream_proxy(opened):
    network = {"defaultAction": "proxy", "upstreamProxy": "http://127.0.0.1:8080", "deniedDomains": ["b.test"]}
    machine = opened({"network": network, **CODE})
    assert hosts(machine, "a.test", "b.test") == ["allow", "deny"]
    assert machine.policy.network.proxy_url == machine.policy.network.http_proxy_url == "http://127.0.0.1:8080"


def test_listed_ports_open_no_others(opened):
    judge = HostJudge(opened({"network": {"allowLocalOutbound": True, "allowLocalOutboundPorts": [5432]}}).policy)
    assert [judge.host("localhost", port).verdict for port in (5432, 22)] == ["allow", "deny"]


def test_keys_that_differ_from_ours(opened):
    assert verdicts(opened({}), "unshare id") == ["deny"]
    assert verdicts(opened({"command": {"useDefaults": False}, **CODE}), "unshare id", "sudo id") == ["allow", "deny"]
    assert verdicts(opened({"command": {"deny": ["git commit --author="]}}), "git commit --author=a") == ["deny"]
    strict = opened({"extends": "code-strict", "filesystem": {"defaultDenyRead": False}})
    assert strict.policy.filesystem.default_deny_read


@pytest.mark.parametrize(
    ("content", "word"),
    [
        ({"extends": "hermes"}, "hermes"),
        ({"runtimeExecPolicy": "argv"}, "runtimeExecPolicy"),
        ({"macos": {"gpu": True}}, "macos"),
        ({"network": {"upstreamProxy": "http://a.test:1"}}, "upstreamProxy is ignored"),
        ({"network": {"upstreamProxy": "http://a.test:1", "defaultAction": "proxy"}}, "allowed hosts too"),
        ({"filesystem": {"allowWrite": []}}, "allowWrite"),
        ({"command": {"allow": ["git"], "deny": ["git push"]}}, '"git push"'),
        ({"command": {"allow": ["git push"], "deny": ["git push"]}}, '"git push"'),
        ({"ssh": {"deniedHosts": ["a.test"]}}, "deniedHosts"),
    ],
)
def test_what_cannot_be_honoured_is_named(write, content, word):
    (notice,) = [each for each in ImaginaryMachine(str(write(content))).policy.notices if "loopback" not in each]
    assert "fence.json:1: " in notice and word in notice


@pytest.mark.parametrize(("platform", "count"), [("linux", 0), ("darwin", 1)])
def test_only_on_macos_does_fences_code_open_the_loopback(monkeypatch, platform, count):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        _, notices = importing.convert(json.dumps(CODE).encode(), "fence.json")
    assert len(notices) == count


def test_greywalls_code_is_said_to_be_ours(write):
    assert "not Greywall's" in ImaginaryMachine(str(write(CODE, "greywall.json"))).policy.notices[0]


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        ({"network": {"defaultAction": "proxy"}}, "needs upstreamProxy"),
        ({"network": {"defaultAction": ["allow"]}}, '"deny" or "proxy"'),
        ({"network": {"defaultAction": "proxy", "upstreamProxy": "nowhere"}}, "http://HOST:PORT"),
        ({"network": {"deniedDomain": ["a.test"]}}, "unknown key"),
        ({"command": {"denny": ["a"]}}, 'did you mean "deny"'),
        ({"deny": ["a"]}, 'belongs under "command"'),
        ({"extends": "cod"}, "no template"),
        ({"extends": "./fence.json"}, "cycle"),
    ],
)
def test_a_mistake_is_an_error(opened, content, hint):
    with pytest.raises(PolicyError, match=hint):
        opened(content)


def test_an_untrusted_fence_file_only_tightens(write, tmp_path):
    network = {"defaultAction": "proxy", "upstreamProxy": "http://a.test:1"}
    write({"network": network, **CODE}, ".shellguard.json")
    policy, _ = load(Request(str(tmp_path), "/h", "/h/c", "/h/s"))
    assert any("git push" in rule.match for rule in policy.command.deny)
    assert (policy.filesystem.allow_write, policy.network.proxy_url, policy.network.default) == ([], "", "ask")

"""Reading and merging `credentials`, and what an untrusted file or a grant may do to them."""

import json

import jsonschema
import pytest
import yaml
from msgspec.structs import replace
from policy_layers import Layers, http

from shellguard.cli.policy import policy as policy_command
from shellguard.cli.policy import policy_parser
from shellguard.network.gateway import NetworkRules
from shellguard.policy.environment import clean_environment
from shellguard.policy.files import importing
from shellguard.policy.files.credentials import presets
from shellguard.policy.files.schema import json_schema
from shellguard.policy.loading import load
from shellguard.policy.model import PolicyError, SecretSource
from shellguard.policy.rules.hosts import HostJudge
from shellguard.policy.rules.machine import path_policy_of
from shellguard.policy.rules.requests import CredentialHosts
from shellguard.policy.starter.writing import starter
from shellguard.policy.verdict import Permission, Ruling

PAY = "credentials:\n  pay:\n    from: {env: PAY_KEY}\n    hosts: [api.test]\n"
FULL = """\
credentials:
  github:
  pay:
    from: [{env: A}, {file: .env, key: B}, {command: [op, read, x]}]
    hosts: [api.test]
    header: "X-Key: {}"
    default: ask
    allow: ["GET /v1/*"]
    deny: [{match: "* /keys", reason: No.}]
"""


@pytest.fixture
def layers(tmp_path):
    return Layers(tmp_path)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("hots: [a.test]", 'did you mean "hosts"'),
        ("file: .env", 'belongs under "from"'),
        ("prefixes: [/a]", "unknown key"),
        ("from: dummy-secret", "where the secret is"),
        ("from: {env: $dummy-secret}", "name of a variable"),
        ("from: {env: sk-proj-dummy-secret-4dummyDUMMY7dummy}", "looks like a token"),
        ("from: {command: [echo, ghp_dummy-secret-4dummyDUMMY7dummy]}", "looks like a token"),
        ("from: {env: npm_token_for_project_2, file: b}", "takes one of"),
        ("from: {value: dummy-secret}", "keep the secret elsewhere"),
        ("token: dummy-secret", "keep the secret elsewhere"),
        ("from: {evn: A}", 'did you mean "env"'),
        ("from: {registries: npm}", "unknown key"),
        ("from: {env: A, file: b}", "takes one of"),
        ("from: {env: A, key: B}", "takes one of"),
        ("from: {}", "takes one of"),
        ("from: {command: []}", "is empty"),
        ("from: {command: 'a | b'}", "without a shell"),
        ('from: {command: "a \'b"}', "unclosed quote"),
        ("header: 'Authorization: Bearer dummy-secret'", "one {}"),
        ("header: 'A: {} {}'", "one {}"),
        ("header: 'Bearer {}'", "a name"),
        ('header: "A: {}\\r\\nB: c"', "one line"),
        ('header: "A: {}\\n"', "one line"),
        ("header: 'Host: {}'", "HTTP itself"),
        ("header: {Authorization: dummy-secret}", "put quotes"),
        *((f"hosts: ['{host}']", "anybody's") for host in ("*", "*:443", "http://*", "*.*", "api.*", "0.0.0.0/0", "::/0")),
        ("hosts: [https://a.test/v1]", "only the host"),
        ("hosts: ['a.test:8443/']", "trailing slash"),
        ("hosts: a.test, b.test", "a.test, b.test"),
        ("deny: [ANY /admin/*]", "write * for every method"),
        ("deny: ['DELETE /users/:id']", "write {name}"),
        ("deny: ['DELETE /users/<int:id>/keys']", "write {name}"),
        ("env: [A=b]", "variable's name"),
        ("default: alow", 'did you mean "allow"'),
        ("deny: [/admin]", "one method and a path"),
        ("deny: [DELET /a]", 'did you mean "DELETE"'),
        ("deny: ['GET,POST /a']", "one method"),
        ("deny: [GET https://a.test/a]", "no host"),
        ("deny: ['GET /a?b=c']", "leave out the query"),
        ("deny: ['GET /a.{json,xml}']", "whole segment"),
        ("deny: [POST /graphql deleteRef]", "GraphQL operation"),
        ("deny: [{mach: GET /a}]", 'did you mean "match"'),
    ],
)  # fmt: skip
def test_a_mistake_names_its_line_and_no_secret(layers, text, hint):
    with pytest.raises(PolicyError) as error:
        layers.write(f"credentials:\n  pay:\n    {text}\n")
    assert "policy.yaml:3: " in str(error.value) and hint in str(error.value)
    assert "dummy-secret" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("pay: {from: {env: A}}", 'needs "hosts"'),
        ("pay: {hosts: [a.test]}", 'needs "from"'),
        ("githb: {}", 'did you mean "github"'),
        ("a.b: {}", "cannot name"),
    ],
)
def test_a_credential_must_be_whole(layers, text, hint):
    with pytest.raises(PolicyError, match=f"policy.yaml:2: .*{hint}"):
        layers.write(f"credentials:\n  {text}\n")


def test_hosts_cannot_narrow_the_registries(layers):
    with pytest.raises(PolicyError, match='npm takes no "hosts"'):
        layers.write("credentials: {npm: {hosts: [a.test]}}")


def test_the_sources_name_the_variables(layers):
    policy = layers.write("\ufeff" + FULL.replace("\n", "\r\n") + "env: {passthrough: ['*']}")
    pay = policy.credentials["pay"]
    file = SecretSource(file=str(layers.project / ".env"), key="B")
    assert pay.sources == [SecretSource(env="A"), file, SecretSource(command=("op", "read", "x"))]
    assert pay.env == ["A", "B"]
    assert clean_environment(dict.fromkeys(["A", "B", "C", "GH_TOKEN"], "x"), policy).keys() == {"C", "TMPDIR"}


def test_one_that_nothing_can_use_gets_a_notice(layers):
    (notice,) = layers.write("credentials: {pay: {from: {command: op read x}, hosts: a.test}}").notices
    assert "`env` or `header`" in notice


@pytest.mark.parametrize(
    ("name", "place"), [("keys/a[1]", "project/keys/a[1]"), ("~/key", "home/key"), ("../key", "key")]
)
def test_a_secrets_file_is_hidden_even_if_it_is_allowed(layers, tmp_path, name, place):
    policy = layers.write(PAY.replace("env: PAY_KEY", f"file: '{name}'") + f"filesystem: {{allow_read: ['{name}']}}")
    paths = path_policy_of(policy, layers.request, {"HOME": str(layers.home)})
    assert policy.credentials["pay"].sources[0].file == str(tmp_path / place)
    assert paths.hiding(str(tmp_path / place)).id == "credentials.pay.from"
    assert paths.hiding(str(tmp_path / place) + "2") is None


def test_a_review_run_reads_the_original_and_hides_the_copy_too(layers):
    layers.write(PAY.replace("env: PAY_KEY", "file: key"))
    policy = load(replace(layers.request, project="/copy", original=str(layers.project)))[0]
    assert policy.credentials["pay"].sources[0].file == str(layers.project / "key")
    assert policy.filesystem.deny_read[0].paths == [str(layers.project / "key"), "/copy/key"]


def test_files_merge_by_name(layers):
    base = PAY + "    deny: [DELETE *]\n"
    pay = layers.write("extends: ./base.yaml\ncredentials: {pay: {hosts: b.test, deny: PUT *}}", base=base).credentials[
        "pay"
    ]
    assert (pay.hosts, [rule.match for rule in pay.deny]) == (["api.test", "b.test"], [["DELETE *"], ["PUT *"]])
    pay = layers.write("extends: ./base.yaml\ncredentials: {pay: {from: {env: B}, hosts: b.test}}").credentials["pay"]
    assert (pay.sources, pay.hosts, pay.env, len(pay.deny)) == ([SecretSource(env="B")], ["b.test"], ["B"], 1)


def test_hosts_are_allowed_unless_denied(layers):
    hosts = ["api.test", "*.b.test:8443", "http://localhost:8080", "HTTP://plain.test/"]
    policy = layers.write(PAY.replace("[api.test]", str(hosts)) + "network: {default: deny, deny: [no.b.test]}")
    asked = [("api.test", 443), ("a.b.test", 8443), ("localhost", 8080), ("a.b.test", 443), ("no.b.test", 8443)]
    rules = [HostJudge(policy).host(*each).rule for each in asked]
    assert rules == [*["credentials.pay.hosts"] * 3, "network.default", "network.deny"]
    environ = {"HOME": str(layers.home), "PATH": ""}
    assert NetworkRules(path_policy_of(policy, layers.request, environ), environ).local_ports == {8080}
    served = CredentialHosts(policy.credentials["pay"].hosts)
    asked = [("api.test", 80), ("plain.test", 80), ("localhost", 8080), ("localhost", 80), ("x.api.test", 443)]
    assert [served.serves(*each) for each in asked] == [True, True, True, False, False]
    assert [served.serves_in_clear(*each) for each in asked] == [False, True, True, False, False]


@pytest.mark.parametrize(
    "untrusted",
    [
        "github: {}",
        "github: {deny: [DELETE *]}",
        "other: {from: {command: [./x]}, hosts: [other.test], env: [A]}",
        "pay: {from: {file: ~/key}}",
        "pay: {from: {env: PAY_KEY}, hosts: [other.test]}",
        "pay: {env: [A], header: 'A: {}', shape: a}",
        "pay: {allow: ['* *'], default: allow}",
    ],
)
def test_an_untrusted_file_adds_nothing(layers, untrusted):
    before = layers.write(PAY + "    allow: [GET /v1/*]")
    after = layers.write(PAY + "    allow: [GET /v1/*]", f"credentials:\n  {untrusted}")
    assert (after.credentials, after.filesystem) == (before.credentials, before.filesystem)
    assert "is not trusted" in after.notices[0] and "credentials." in after.notices[0]


def test_an_untrusted_file_makes_no_verdict_more_lenient(layers):
    untrusted = "credentials: {pay: {deny: [GET /v1/a], ask: [GET /v1/b, POST *, GET /v1/keys/1]}}"
    assert layers.write(PAY + "    allow: [GET /v1/*]\n    deny: [GET /v1/keys/*]", untrusted).notices == []
    lines = ["GET /v1/a", "GET /v1/b", "GET /v1/c", "POST /v1/c", "GET /v1/keys/1"]
    assert [layers.judge("pay", http(line)).verdict for line in lines] == ["deny", "ask", "allow", "deny", "deny"]


def test_an_untrusted_file_only_tightens_git(layers):
    policy = layers.write("git: {signing: allow}", "git: {login: allow, signing: deny}")
    assert (policy.git.login, policy.git.signing) == ("ask", "deny")


def test_a_grant_allows_just_that_request_and_closes_nothing(layers):
    layers.write(PAY + "    ask: [POST *]", "credentials: {pay: {ask: [POST /v1/*]}}")
    asked = layers.judge("pay", http("POST /v1/a*%20%7Bb%7D%2Fc?d=e"))
    assert layers.approve_always(asked) and not layers.approve_always(asked)
    lines = ["POST /v1/a*%20%7Bb%7D%2Fc", "POST /v1/ax%20%7Bb%7D%2Fc", "GET /other"]
    assert [layers.judge("pay", http(line)).verdict for line in lines] == ["allow", "ask", "allow"]
    layers.write(PAY + "    deny: [POST *]")
    assert layers.judge("pay", http(lines[0])).verdict == "deny"


def test_a_grant_keeps_a_presets_rules_and_does_not_outlive_it(layers):
    layers.write("credentials: {github: {}}")
    both = http("POST /graphql", {"query": "mutation { closeIssue { a } addStar { a } }"})
    for request in (both, http("POST /o/r.git/git-receive-pack"), http("GET /copilot_internal/token")):
        layers.approve_always(layers.judge("github", request))
        assert layers.judge("github", request).verdict == "allow"
    others = [http("GET /user"), http("POST /graphql", {"query": "mutation { deleteRef { a } }"})]
    assert [layers.judge("github", each).verdict for each in others] == ["allow", "ask"]
    assert layers.write("", "credentials: {github: {}}").credentials == {}


def test_a_grant_for_git_answers_an_ask_and_lifts_no_deny(layers):
    layers.write("", "git: {login: ask}")
    for key in ("git.login", "git.signing"):
        asked = Ruling("ask", key, permissions=(Permission(key, "allow"),))
        assert layers.approve_always(asked) and not layers.approve_always(asked)
        assert layers.policy.value(key) == "allow"
    policy = layers.write("git: {signing: deny}", "git: {login: deny}")
    assert (policy.git.login, policy.git.signing) == ("deny", "deny")


@pytest.mark.parametrize(
    "value",
    ['{"secrets": ["A"], "inject": ["b"]}', '{"ignore": null}', '["A"]', "true", '{"a b": 1}'],
)
def test_greywalls_credentials_are_passed_over(layers, value):
    policy = layers.write(f'{{"credentials": {value}}}')
    assert policy.credentials == {} and "is ignored" in policy.notices[0]


def test_the_schema_and_import_keep_credentials(layers):
    written = yaml.safe_load(FULL)
    jsonschema.validate(written, json_schema())
    for wrong in ({"hots": []}, {"from": {"env": "A", "file": "b"}}, {"from": "A"}, {"default": "maybe"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"credentials": {"pay": wrong}}, json_schema())
    converted, _ = importing.convert(FULL.encode(), "a.yaml")
    assert yaml.safe_load(yaml.safe_dump(converted))["credentials"] == written["credentials"] | {"github": {}}


def test_show_prints_credentials_and_no_secret(layers, monkeypatch, capsys):
    (path := layers.project / "a.yaml").write_text(FULL)
    (layers.project / ".env").write_text("B=dummy-secret")
    monkeypatch.setenv("A", "dummy-secret")
    shown = []
    for options in ([], ["--json"]):
        policy_command(
            policy_parser().parse_args(["show", "--policy", str(path), "--project", str(layers.project), *options])
        )
        shown.append(capsys.readouterr().out)
    assert "dummy-secret" not in "".join(shown) and f"- GET /v1/*  # {path}:8" in shown[0]
    credentials = json.loads(shown[1])["credentials"]
    assert yaml.safe_load(shown[0])["credentials"] == credentials
    assert (credentials["pay"]["allow"], credentials["github"]["default"]) == (["GET /v1/*"], "ask")


def test_every_preset_and_the_starters_example_load(layers):
    policy = layers.write(yaml.safe_dump({"credentials": {name: {} for name in presets()}}))
    assert (list(policy.credentials), policy.notices) == (
        ["anthropic", "github", "gitlab", "npm", "openai", "pypi"],
        [],
    )
    text = starter([], denies_push=False).decode().replace("# credentials:", "credentials:").replace("#   ", "  ")
    assert list(layers.write(text).credentials) == ["github", "payments"]

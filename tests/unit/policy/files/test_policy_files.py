"""Loading, strictness and merging."""

import jsonschema
import pytest
import yaml
from world import REPOSITORY

from shellguard.policy.environment import clean_environment
from shellguard.policy.files import importing
from shellguard.policy.files.schema import json_schema
from shellguard.policy.loading import load
from shellguard.policy.model import PolicyError
from shellguard.policy.sources import Request


@pytest.fixture
def loads(tmp_path):
    """Writes files, and loads the first as the policy."""

    def write_and_load(content, name="a.yaml", **others):
        for each, text in {name: content, **{f"{key}.yaml": value for key, value in others.items()}}.items():
            (tmp_path / each).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(Request(str(tmp_path), "/h", "/h/c", "/h/s", str(tmp_path / name)))[0]

    return write_and_load


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "line", "hint"),
    [
        ("command:\n  denny: [a]", 2, 'did you mean "deny"'),
        ("\ncomand: {}", 2, 'did you mean "command"'),
        ("deny: [a]", 1, 'belongs under "command"'),
        ("command:\n  deny: [a]\n  deny: [b]", 3, "twice"),
        ("command:\n  useDefaults: true\n  use_defaults: false", 3, "twice"),
        ("command:\n  default: alow", 2, 'did you mean "allow"'),
        ("command:\n  use_defaults: maybe", 2, "true or false"),
        ("command: [a]", 1, "must be a mapping"),
        ("command:\n  deny:\n    - a\n    - curl | sh", 4, "cannot match"),
        ("command:\n  deny: [X=1 a]", 2, "cannot match"),
        ("command:\n  deny: [a $X]", 2, "cannot match"),
        ("command:\n  deny: [--force]", 2, "cannot match"),
        ("command:\n  deny: ['git push:*']", 2, "cannot match"),
        ("command:\n  deny: ['']", 2, "empty"),
        ("command:\n  deny:\n  - {mach: a}", 3, 'did you mean "match"'),
        ("command:\n  disable: [suod]", 2, 'did you mean "sudo"'),
        ("network:\n  allow: [https://a.test/x]", 2, "only the host"),
        ("network:\n  allow:\n  - *.a.test", 3, "quotes"),
        ("network:\n  forward_ports: [70000]", 2, "1 to 65535"),
        ("limits:\n  timeout: soon", 2, "90s"),
        ("command:\n  deny: git push, git commit", 2, "several rules"),
        ("command:\n  deny:\n    git push\n    git commit", 2, "joins the lines"),
        ("command:\n  deny: [git\u00a0push]", 2, "typographic"),
        ("undo:\n  keep: 3M", 2, "months or minutes"),
        ("network:\n  default: disallow", 2, "the choices are allow, ask, deny"),
        ("network:\n  mode: on", 2, "the choices are filtered, off, open"),
        ("network:\n  allow: [a.test/]", 2, "trailing slash"),
        ("lock: network.allow, undo", 1, "network.allow, undo"),
        ("sandbox:\n  devices: /dev/kvm /dev/fuse", 2, "one path in each entry"),
        ("sandbox:\n  devices: ['/dev/kvm:/dev/kvm']", 2, "one path in each entry"),
        ("sandbox:\n  devices: ['/dev/kvm:rwm']", 2, "one path in each entry"),
        ("audit:\n  otlp_endpoint: https://${HOST}:4318", 2, "collector's URL"),
        ("audit:\n  otlp_endpoint: https://me:dummy@a.test", 2, r"me:\[redacted\]@a.test.*without a login"),
        ("version: 2", 1, "version 1"),
        ("extends: cod", 1, 'did you mean "code"'),
        ("extends: ./missing.yaml", 1, "no such file"),
        ("command:\n\tdeny: [a]", 2, "tabs"),
        ("a: !!python/object:os.system x", 1, "tags"),
        ("command: {}\n---\ncommand: {}", 3, "one YAML document"),
        ("pack: mine", 1, "unknown key"),
        (b"\n# \xe9\n", 2, "UTF-8"),
        (BOMB, 6, "alias"),
        ("[" * 100_000, 1, "(deep|depth)"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_its_file_line_and_remedy(loads, content, line, hint):
    with pytest.raises(PolicyError, match=f"a.yaml:{line}: .*{hint}"):
        loads(content)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("undo.keep", "7 days", 7 * 86400), ("undo.keep", "1 Week 2 hours", 7 * 86400 + 7200), ("undo.keep", "3m", 180),
        ("approvals.wait", "30 sec", 30), ("approvals.wait", "1m30", 90), ("approvals.wait", "0s", 0),
        ("undo.max_size", "5GB", 5 * 10**9), ("undo.exclude", "'*.{a,b}'", ["*.{a,b}"]),
        ("undo.exclude", "['a, b']", ["a, b"]), ("container.setup", "echo a, b", ["echo a, b"]),
        ("sandbox.devices", "/dev/disk/by-path/pci-0000:00:1f", ["/dev/disk/by-path/pci-0000:00:1f"]),
        ("audit.otlp_endpoint", "http://[::1]:4318/", "http://[::1]:4318/"),
    ],
)  # fmt: skip
def test_values_as_people_type_them(loads, key, text, value):
    policy = loads("{}:\n  {}: {}".format(*key.split("."), text))
    assert (policy.value(key), policy.notices) == (value, [])


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ("undo: {keep: 0}", "undo.keep is ignored"),
        ("limits: {timeout: 1h30}", "read as seconds"),
        ("filesystem:\n  deny_read: ~/a, ~/b", 'deny_read: "~/a, ~/b" is read as one entry'),
        ('{"tools": {"deny": "WebFetch, WebSearch"}}', 'tools.deny: "WebFetch, WebSearch" is read as one entry'),
        ("filesystem: {deny_read: [~ann/.keys]}", "~ann is read as a name in the project"),
    ],
)
def test_a_value_that_does_not_do_what_it_seems_to_gets_a_notice(loads, content, notice):
    (given,) = loads(content).notices
    assert f"a.yaml:{len(content.splitlines())}: " in given and notice in given


def test_a_huge_file_is_refused(loads):
    with pytest.raises(PolicyError, match="larger than"):
        loads("#" * 2**21)


CLEAN = "command:\n  default: deny\n  allow:\n    - 'yes'\nnetwork:\n  mode: 'off'\n"
JSONC = '// top\n{\n\t"command": {"default": "deny", /* why */ "allow": ["\\u0079es",],},\n"network":{"mode":"off"},}'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"), CLEAN.encode("utf-16"), CLEAN.encode("utf-16-be"), CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("'", "").replace("deny", "DENY"), CLEAN.replace("\n    -", "") + "env:\nssh: {}\n", JSONC, JSONC.encode("utf-16"),
    ],
    ids=range(8),
)  # fmt: skip
def test_files_as_people_save_them(loads, content):
    policy = loads(content)
    assert (policy.command.default, [rule.match for rule in policy.command.allow], policy.network.mode) == (
        "deny",
        [["yes"]],
        "off",
    )


@pytest.mark.parametrize("content", ["", "# nothing\n", "{}", "---\n", "command:\n"])
def test_an_empty_file_is_the_default_policy(loads, content):
    assert loads(content).command.default == "allow"


def test_extends_merges(loads):
    base = "network: {allow: [a.test, b.test], allow_local_binding: true, dns_addr: 'a:53'}\nlimits: {timeout: 1m, memory: 2GiB}\ntests: {deny: [x]}\ncommand: {deny: [a]}"
    top = "extends: [strict, ./base.yaml]\nnetwork: {allow: [b.test, c.test], allow_local_binding: false, dns_addr: ''}\nlimits: {timeout: 0, memory: 1MiB}\nfilesystem: {project_root_only: false}"
    policy = loads(top, base=base)
    assert (policy.network.allow, policy.network.allow_local_binding, policy.network.dns_addr) == (
        ["a.test", "b.test", "c.test"],
        True,
        "a:53",
    )
    assert (policy.limits.timeout, policy.limits.memory, policy.filesystem.project_root_only) == (60, 2**20, False)
    assert (policy.tests.deny, policy.command.unknown) == ([], "ask")
    assert policy.command.deny[0].origin.endswith("base.yaml:4")


def test_a_cycle_and_a_long_chain_print_the_chain(loads):
    with pytest.raises(PolicyError, match=r"cycle: .*a\.yaml -> .*b\.yaml -> .*a\.yaml"):
        loads("extends: ./b.yaml", b="extends: ./a.yaml")
    with pytest.raises(PolicyError, match=r"deep.*f0\.yaml -> .*f1\.yaml"):
        loads("extends: ./f0.yaml", **{f"f{n}": f"extends: ./f{n + 1}.yaml" for n in range(12)})


def test_an_edit_of_the_same_size_is_seen_through_the_cache(loads):
    assert [loads(f"command: {{deny: [{name}]}}").command.deny[0].id for name in "aba"] == ["a", "b", "a"]


def test_a_fence_file_loads_and_converts(loads):
    content = (REPOSITORY / "fixtures/fence.json").read_bytes()
    policy = loads(content, "fence.json")
    assert (policy.network.allow, policy.network.forward_ports, policy.command.use_defaults) == (
        ["*.example.com"],
        [5432],
        False,
    )
    assert [name for name in ("allowPty", "httpProxyPort") if name in " ".join(policy.notices)] == [
        "allowPty",
        "httpProxyPort",
    ]
    again = loads(yaml.safe_dump(importing.convert(content, "fence.json")[0]))
    assert (again.network, again.notices, [rule.match for rule in again.command.deny]) == (
        policy.network,
        [],
        [["git push"], ["dd if="]],
    )


def test_claude_permissions_convert():
    converted, left_out = importing.convert(
        (REPOSITORY / "fixtures/claude-settings.json").read_bytes(), "settings.json"
    )
    assert converted == {
        "version": 1,
        "command": {"allow": ["npm test"], "deny": ["git push"], "ask": ["docker"]},
        "network": {"allow": ["example.com"]},
        "filesystem": {"deny_read": ["./secrets/**", "**/*.pem"], "deny_write": ["/etc/app"]},
        "tools": {"deny": ["mcp__github__*"]},
    }
    assert len(left_out) == 3
    assert all(any(word in each for each in left_out) for word in ("curl * | sh", "defaultMode", "model"))


def test_an_odd_entry_among_claudes_permissions_is_only_left_out():
    converted, left_out = importing.convert(
        b'{"permissions": {"deny": ["",\n{}, "Bash(git push:*)"]}}', "settings.json"
    )
    assert (converted["command"], len(left_out)) == ({"deny": ["git push"]}, 2)


def test_the_schema_takes_our_files_and_refuses_a_typo():
    for path in [*(REPOSITORY / "fixtures/cases").iterdir(), REPOSITORY / "policies/strict.yaml"]:
        jsonschema.validate(yaml.safe_load(path.read_text()), json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"command": {"denny": []}}, json_schema())


ENVIRONMENT = dict.fromkeys(
    ["PATH", "LC_ALL", "https_proxy", "GOPATH", "CARGO_HOME", "XDG_DATA_HOME", "CARGO_REGISTRY_TOKEN", "MY_A", "AWS_SECRET_ACCESS_KEY",
     "LD_PRELOAD", "DYLD_X", "BASH_ENV", "ENV", "BASH_FUNC_ls%%", "DOCKER_HOST"], "x",
)  # fmt: skip
USUAL = {"PATH", "LC_ALL", "https_proxy", "GOPATH", "CARGO_HOME", "XDG_DATA_HOME", "TMPDIR"}


@pytest.mark.parametrize(
    ("content", "more"),
    [
        ("", set()),
        ("env: {passthrough: [MY_*, LD_*, BASH_ENV], set: {A: 1}}", {"MY_A", "BASH_ENV", "A"}),
        ("env: {passthrough_all: true}", {"CARGO_REGISTRY_TOKEN", "MY_A", "AWS_SECRET_ACCESS_KEY"}),
        ("sandbox: {docker: true}", {"DOCKER_HOST"}),
    ],
)
def test_the_environment_is_an_allow_list(loads, content, more):
    policy = loads(content)
    assert set(clean_environment(ENVIRONMENT, policy)) == USUAL | more
    assert bool(policy.notices) == ("passthrough_all" in content)


def test_importing_an_empty_file_says_so():
    assert importing.convert(b"", "a.json") == ({"version": 1}, ["a.json holds no settings, so the policy is empty"])

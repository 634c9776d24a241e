"""From an event to a decision, on an imaginary machine: nothing is started, read or written."""

import errno
from ipaddress import ip_address

import pytest
from imaginary import Process, gate_context

from shellguard.gate import decisions
from shellguard.gate.deciding import decide
from shellguard.gate.decisions import Allow, Ask, Deny, Emulate
from shellguard.gate.events import Change, ConnectInet, ConnectUnix, Exec, Read
from shellguard.policy.testing import HOME, PROJECT
from shellguard.sandbox.networks import NamespaceNetwork

BASH, GIT = Process(), Process(["git", "init"])
EXISTING = [f"{PROJECT}/{name}" for name in ("main.py", "app/.env", "keys/a.pem", ".git/config", ".git/index")]
POLICY = "command: {deny: [never, wget], ask: [maybe]}\nfilesystem: {deny_read: [keys/*.pem]}"


def summary(decision):
    """The kind of decision, and its rule or what it emulates."""
    if isinstance(decision, Emulate):
        return type(decision.emulation).__name__
    return f"{type(decision).__name__} {decision.ruling.rule or ''}".strip()


def change(action, path, source="", process=BASH, **more):
    source = source and f"{PROJECT}/{source}"
    return Change(process=process, action=action, path=f"{PROJECT}/{path}", source=source, **more)


def start(*paths, argv):
    return Exec(process=BASH, paths=list(paths), argv=argv.split(), cwd=PROJECT)


@pytest.fixture(params=[True, False], ids=["mounts", "no mounts"])
def context(request, machine):
    return gate_context(machine(POLICY), EXISTING, has_mounts=request.param)


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        (start("/usr/bin/ls", argv="ls"), Allow),
        (start("/usr/bin/maybe", argv="maybe"), Ask),
        (start("/usr/bin/never", argv="never"), Deny),
        (start("/usr/bin/never", argv="ls"), Deny),
        (start(PROJECT + "/link", "/usr/bin/never", argv="link"), Deny),
        (start("/bin/busybox", argv="wget a"), Deny),
        (start("/bin/busybox", argv="ls a"), Allow),
        (start("/usr/bin/never", argv=""), Deny),
    ],
)
def test_a_program_is_judged_by_what_it_is_and_not_by_what_it_is_called(context, event, kind):
    assert type(decide(event, context)) is kind


def test_a_wrappers_probe_passes_unobserved_and_only_word_for_word(machine):
    context = gate_context(machine(POLICY), probes=[["/usr/bin/never", "--version"]])
    assert decide(start("/usr/bin/never", argv="never --version"), context) == Allow(ruling=None)
    assert decide(start("/usr/bin/never", argv="never --version x"), context).error == errno.EPERM


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (change("write", "main.py"), "Allow"),
        (change("write", "new/.env"), "Allow"),
        (change("write", ".git/hooks/pre-commit"), "Deny git-hooks"),
        (change("write", ".git/hooks/pre-commit", process=GIT), "Deny git-hooks"),
        (change("write", ".git/hooks/pre-commit.sample", process=GIT), "Allow"),
        (change("write", ".git/hooks/pre-commit.sample"), "Deny git-hooks"),
        (change("mkdir", ".git/hooks", process=GIT), "Allow"),
        (change("chmod", ".git/config", process=GIT), "Allow"),
        (change("chmod", ".git/config"), "Deny git-config"),
        (change("rename", ".git/config", ".git/config.lock", GIT), "CommitGitConfig"),
        (change("rename", ".git/config", "main.py", GIT), "Deny git-config"),
        (change("rename", ".git/index", ".git/index.lock", GIT), "CommitGitLock"),
        (change("rename", "main.py", ".git/config"), "Deny git-config"),
        (change("link", "copy", ".git/config"), "Deny git-config"),
        (change("write", ".shellguard.yaml"), "Deny guard-files"),
        (change("write", ".shellguard.yaml", process=GIT), "Deny guard-files"),
        (change("write", "clone/.shellguard.yaml", process=Process(["git", "clone", "a"])), "Allow"),
        (change("rename", "other", "app"), "Allow"),
        (change("write", "app/.env"), "Deny dotenv"),
    ],
)
def test_changes(context, event, expected):
    assert summary(decide(event, context)) == expected


def test_a_hidden_file_cannot_be_carried_to_where_nothing_hides_it(context):
    for event in (change("rename", "open", "keys"), change("rename", "keys", "app", swaps=True)):
        decision = decide(event, context)
        assert (type(decision), decision.error) == (Deny, errno.EACCES)
        assert "keys/a.pem" in decision.ruling.reason


@pytest.mark.parametrize(("has_mounts", "error"), [(True, None), (False, errno.EACCES)])
def test_a_write_outside_is_left_to_fail_by_itself_only_where_there_are_mounts(machine, has_mounts, error):
    event = Change(process=BASH, action="write", path=HOME + "/notes")
    decision = decide(event, gate_context(machine(), has_mounts=has_mounts))
    assert (type(decision), decision.error) == (Deny, error)


@pytest.mark.parametrize(
    ("name", "process", "has_mounts", "expected"),
    [
        ("main.py", BASH, False, "Allow"),
        ("app/.env", BASH, False, "ReadEmpty"),
        ("app/.env", BASH, True, "Deny dotenv"),
        ("app/.env", GIT, True, "ReadMaskForGit"),
        (".git/index", GIT, True, "ReadGitIndex"),
    ],
)
def test_reads(machine, name, process, has_mounts, expected):
    context = gate_context(machine(), EXISTING, has_mounts=has_mounts)
    assert summary(decide(Read(process=process, path=f"{PROJECT}/{name}"), context)) == expected


def test_only_the_sessions_own_and_the_listed_unix_sockets_connect(machine):
    paths = ["/srv/host", "/srv/listed", "/srv/own", "/tmp/scratch"]
    context, process = gate_context(machine(), paths, sockets=["/srv/listed"]), Process(serving=("/srv/own",))
    kinds = [type(decide(ConnectUnix(process=process, path=path), context)) for path in (*paths, "/srv/missing")]
    assert kinds == [Deny, Allow, Allow, Allow, Allow]


def test_the_network_is_not_asked_until_the_decision_is_carried_out(machine):
    context = gate_context(machine(), network=NamespaceNetwork(gateway=None, rules=None))
    outward, local = (ConnectInet(process=BASH, host=ip_address(host), port=443) for host in ("192.0.2.1", "::1"))
    assert decide(outward, context) == Emulate(decisions.Connect(outward, is_brokered=False))
    assert decide(local, context) == Allow()

"""`runs apply`, and the other commands that write a user's files, when things go wrong."""

import json
import os
import signal
from pathlib import Path

import pytest
from world import PYTHON, wait_for

pytestmark = pytest.mark.linux

LINES = "".join(f"{number}\n" for number in range(30))
# The installed command, which stops itself before its Nth rename so that a test can act at that very point.
STOPPING = """
import itertools, os, signal, sys
library, at = sys.argv.pop(1), int(sys.argv.pop(1))
sys.path.insert(0, library)
numbers, rename = itertools.count(1), os.rename
def counted(*arguments, **options):
    if next(numbers) == at:
        os.kill(os.getpid(), signal.SIGSTOP)
    return rename(*arguments, **options)
os.rename = counted
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGQUIT, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)
from shellguard.cli import program
program()
"""


def review(world, text, *options):
    return world.cli("run", "--review", "--unsafe", *options, "-c", text, check=True)


def snapshot(world):
    script = "find . -name .git -prune -o -printf '%p %m %y %l\\n' -type f -exec cksum {} + | sort"
    return world.run("sh", "-c", script, check=True).stdout


def mode(world, name):
    return world.path(name).stat().st_mode & 0o777


def is_applied(world):
    return bool(json.loads(world.cli("runs", "show", "--json", check=True).stdout)["applied_at"])


def stopped_apply(world, at):
    """None if the apply ends sooner."""
    process = world.start(PYTHON, "-I", "-c", STOPPING, world.installation.library, at, "runs", "apply")
    event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    return process if event.si_code == os.CLD_STOPPED else None


def fill_disk(world, name):
    assert "No space" in world.run("sh", "-c", 'cat /dev/zero > "$0"', world.path(name)).stderr


def test_a_folder_that_is_not_writable_changes_nothing(world):
    for name in ("a.txt", "z.txt", "m/old.txt"):
        world.write(name, LINES)
    review(world, "echo run | tee -a a.txt z.txt m/new.txt")
    world.write("z.txt", "mine\n" + LINES)
    world.path("m").chmod(0o555)
    before = snapshot(world)
    result = world.cli("runs", "apply")
    assert (result.returncode, result.stderr) == (1, "shellguard: nothing was applied: m/new.txt: Permission denied\n")
    assert (snapshot(world), is_applied(world)) == (before, False)
    world.path("m").chmod(0o755)
    world.cli("runs", "apply", check=True)
    assert (world.path("z.txt").read_text(), is_applied(world)) == (f"mine\n{LINES}run\n", True)


def test_modes(world):
    for name, bits in (("private", 0o600), ("shared", 0o664), ("script", 0o640), ("plain", 0o750), ("old", 0o664)):
        world.write(name, name + LINES, bits)
    text = "echo | tee -a private shared; chmod +x script; chmod -x plain; mv old moved; umask 0; echo > new"
    review(world, text + "; echo x > tool; chmod +x tool; umask 77; mkdir keys; echo k > keys/key")
    world.run("sh", "-c", "umask 027; shellguard runs apply", check=True)
    expected = {"private": 0o600, "shared": 0o664, "script": 0o750, "plain": 0o640, "moved": 0o664}
    expected |= {"new": 0o640, "tool": 0o750, "keys": 0o700, "keys/key": 0o600}
    assert {name: mode(world, name) for name in expected} == expected


def test_the_users_edits_merge_and_each_conflict_is_named(world):
    for name in ("merged", "old", "same-line", "deleted", "missing", "binary", "folder/a"):
        world.write(name, name + LINES + ("\0" if name == "binary" else ""))
    review(
        world, "echo run | tee -a merged same-line missing binary old new; mv old moved; rm deleted; echo > folder/b"
    )
    for name in ("merged", "old"):
        world.write(name, f"mine\n{name}{LINES}")
    world.run("cp", "-a", ".", "../clean", check=True)
    world.run("sh", "-c", "echo mine | tee -a same-line deleted binary new; rm missing", check=True)
    before = snapshot(world)
    result = world.cli("runs", "apply")
    assert (result.returncode, snapshot(world)) == (1, before)
    assert result.stderr.endswith("began: binary, deleted, missing, new, same-line\n")
    world.run("sh", "-c", "rm new; cp -a ../clean/* .; mv folder ../outside; ln -s ../outside folder", check=True)
    assert world.cli("runs", "apply").stderr.endswith("began: folder\n")
    world.run("sh", "-c", "rm folder; mv ../outside folder", check=True)
    world.cli("runs", "apply", check=True)
    assert [world.path(name).read_text() for name in ("merged", "moved")] == [
        f"mine\n{name}{LINES}run\n" for name in ("merged", "old")
    ]


def test_edits_to_a_large_text_merge_too(world):
    lines = "".join(f"{number}\n" for number in range(1_300_000))
    world.write("large", lines)
    review(world, "sed -i 's/^700000$/the run/' large")
    for mine, status in (("700000", 1), ("700001", 1), ("700003", 0), ("5", 0)):
        edited = lines.replace(f"\n{mine}\n", "\nmine\n")
        world.write("large", edited)
        assert world.cli("runs", "apply").returncode == status
        is_right = world.path("large").read_text() == (
            edited if status else edited.replace("\n700000\n", "\nthe run\n")
        )
        assert is_right  # a diff of the two would take minutes


def test_a_tracked_hidden_file_is_never_deleted_or_overwritten(world):
    for name in ("ca.pem", "keys/ca.pem", "keys/readme", "old/ca.pem", "old/readme"):
        world.write(name, name)
    world.run("sh", "-c", "git add -A && git commit -qm keys", check=True)
    world.policy('filesystem: {deny_read: ["**/*.pem"]}')
    before = snapshot(world)
    for text, name in (("python3 -c \"open('ca' + '.pem', 'w')\"", "ca.pem"), ("rm -r keys; echo > keys", "keys")):
        review(world, text)
        result = world.cli("runs", "apply")
        assert (result.returncode, result.stderr.endswith(f"began: {name}\n"), snapshot(world)) == (1, True, before)
    review(world, "rm -r old")
    world.cli("runs", "apply", check=True)
    assert world.run("git", "status", "--short").stdout == " D old/readme\n"


@pytest.mark.parametrize("was_killed", [False, True])
def test_an_edited_patch_is_what_is_applied(world, was_killed):
    review(world, "echo run > a")
    (patch,) = world.path("~/.local/state/shellguard/runs").glob("*/changes.patch")
    if was_killed:
        status = patch.with_name("status.json")
        status.write_text(json.dumps(json.loads(status.read_text()) | {"ended_at": None}))
    patch.write_text(patch.read_text().replace("+run", "+mine"))
    world.cli("runs", "apply", check=True)
    assert world.path("a").read_text() == "mine\n"


@pytest.fixture
def many(world):
    """With a run that edits more files than are flushed one by one."""
    for number in range(100):
        world.write(f"d{number % 3}/f{number}", LINES)
    review(world, "echo run | tee -a d*/*")
    return world


def test_a_signal_rolls_back(many):
    before = snapshot(many)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        process = stopped_apply(many, 50)
        assert snapshot(many) != before
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        said = process.communicate()[1]
        assert said == f"shellguard: nothing was applied: it was interrupted by {number.name}\n"
        assert (process.returncode, snapshot(many), is_applied(many)) == (128 + number, before, False)


def test_a_signal_after_the_commit_is_too_late_to_change_the_status(world):
    review(world, "echo run > a")
    process = stopped_apply(world, 5)  # the journal's four, then status.json
    process.terminate()
    process.send_signal(signal.SIGCONT)
    assert (process.wait(), world.path("a").read_text(), is_applied(world)) == (0, "run\n", True)


@pytest.mark.parametrize("use", ["status", "runs list", "run --review --unsafe -- true", "-c true"])
def test_the_next_use_recovers_from_a_kill(many, use):
    before = snapshot(many)
    process = stopped_apply(many, 50)
    assert many.cli(*use.split(), check=True).stderr.count("interrupted") == 0  # it is still alive
    process.kill()
    process.wait()
    assert "was interrupted, and has now been rolled back" in many.cli(*use.split(), check=True).stderr
    assert snapshot(many) == before


def test_applied_at_agrees_with_the_project_after_any_kill(world):
    world.write("a", "old\n")
    review(world, "echo run > a")
    outcomes = []
    while not any(outcomes):
        process = stopped_apply(world, len(outcomes) + 1)
        process.kill()
        process.wait()
        outcomes.append(is_applied(world))
        assert world.path("a").read_text() == ("run\n" if outcomes[-1] else "old\n")
        assert sorted(os.listdir(world.project)) == [".git", "a"]


def test_two_applies_take_turns(world):
    world.write("a", LINES)
    for text in ("sed -i 1s/^/first/ a", "echo second >> a"):
        review(world, text)
    runs = [run["id"] for run in reversed(json.loads(world.cli("runs", "list", "--json").stdout))]
    first = stopped_apply(world, 4)
    others = [world.start("shellguard", "runs", "apply", name) for name in runs]
    waiting = {str(other.pid) for other in others}
    wait_for(lambda: waiting <= set(Path("/proc/locks").read_text().split()))
    first.send_signal(signal.SIGCONT)
    assert [process.wait() for process in (first, *others)] == [0, 0, 1]
    assert world.path("a").read_text() == f"first{LINES}second\n"


def test_a_full_disk_changes_nothing_and_a_rollback_needs_no_room(world):
    world.mount_tmpfs(".", "2m")
    for number in range(8):
        world.write(f"~/files/f{number}", "x" * 100_000)
    world.run("sh", "-c", "cp ../files/* .", check=True)
    review(world, "echo run | tee -a f*")
    world.run("sh", "-c", "head -c 800000 /dev/zero > filler", check=True)
    before = snapshot(world)
    result = world.cli("runs", "apply")
    assert (result.returncode, result.stderr.endswith(": No space left on device\n")) == (1, True)
    assert (snapshot(world), is_applied(world)) == (before, False)
    world.run("rm", "filler", check=True)
    before = snapshot(world)
    process = stopped_apply(world, 8)
    process.kill()
    process.wait()
    fill_disk(world, "filler")
    assert "rolled back" in world.cli("status", check=True).stderr
    world.run("rm", "filler", check=True)
    assert snapshot(world) == before


def test_a_full_state_folder_neither_changes_the_project_nor_stops_a_rollback(world):
    world.mount_tmpfs("~/.local/state", "4m")
    world.policy("review: {runs_dir: ~/runs}")
    world.write("a", "old\n")
    review(world, "echo run | tee a b")
    before = snapshot(world)
    process = stopped_apply(world, 5)
    process.kill()
    process.wait()
    fill_disk(world, "~/.local/state/filler")
    assert "rolled back" in world.cli("runs", "list", check=True).stderr
    fill_disk(world, "~/.local/state/more")
    result = world.cli("runs", "apply")
    assert (result.returncode, "No space left" in result.stderr, snapshot(world)) == (1, True, before)


@pytest.mark.parametrize(
    ("command", "folder", "name", "content"),
    [
        ("setup claude", "~/.claude", "settings.json", "{}"),
        ("policy trust", "~/.local/state/shellguard", "trust.json", '{"version": 1, "files": {}}'),
    ],
)
def test_settings_survive_a_full_disk_and_keep_their_mode(world, command, folder, name, content):
    world.mount_tmpfs(folder, "1m")
    world.write(".shellguard.yaml", "command: {deny: [date]}")
    path = world.path(f"{folder}/{name}")
    world.run("sh", "-c", 'printf %s "$1" > "$0"; chmod 664 "$0"', path, content, check=True)
    fill_disk(world, f"{folder}/filler")
    result = world.cli(*command.split())
    assert (result.returncode, result.stderr) == (2, f"shellguard: {path}: No space left on device\n")
    files = world.run("find", path.parent, "-type", "f", "!", "-name", "filler", "-print", "-exec", "cat", "{}", "+")
    assert files.stdout == f"{path}\n{content}"
    world.run("sh", "-c", f'rm "$0"/filler; umask 077; shellguard {command}', path.parent, check=True)
    assert world.run("stat", "-c", "%a", path).stdout == "664\n"
    assert world.run("cat", path).stdout != content

"""A session that is stuck, starved or pulled from under its commands fails at once, and says why."""

import os
import signal
import subprocess

import pytest
from world import ORDINARY, Installation, World, processes_with, wait_for

from shellguard.system import processes

pytestmark = pytest.mark.linux


def under(world, set_up, text, **options):
    """Run a line through the shim, from a shell that has done `set_up`."""
    return world.run("bash", "-c", f'{set_up}; exec "$@"', "-", world.shim, "-c", text, **options)


def test_stop_ends_a_stuck_supervisor_and_its_commands(world):
    world.out("sleep 987651 >/dev/null 2>&1 &")
    pid = world.sessions()[0]["pid"]
    os.kill(pid, signal.SIGSTOP)
    assert "does not answer" in world.cli("status").stderr
    elsewhere = world.cli("stop", cwd=world.mkdir("~/other"), env={"SHELLGUARD_SESSION": ""})
    assert (elsewhere.stdout, "other projects have 1 session" in elsewhere.stderr) == ("Ended 0 sessions.\n", True)
    result = world.cli("stop")
    assert (result.returncode, result.stdout, processes.arguments(pid)) == (0, "Ended 1 session.\n", [])
    wait_for(lambda: not processes_with("987651"))
    assert world.out("echo again") == "again\n"


def test_stop_fails_if_a_session_lives_on(world):
    folder = world.mkdir("~/.local/state/shellguard/sessions/0")
    holder = world.start("flock", folder, "sh", "-c", "echo ready; read -r _")
    holder.stdout.readline()
    result = world.cli("stop")
    holder.communicate()
    assert (result.returncode, f"{folder} does not answer" in result.stderr) == (1, True)


@pytest.mark.parametrize("is_running", [True, False], ids=["in a session", "before one"])
def test_a_state_folder_that_turns_read_only_is_named(world, is_running):
    world.out("true")
    if not is_running:
        world.cli("stop", check=True)
    world.run("chmod", "-R", "a-w", world.path("~/.local/state/shellguard"))
    result = world.sh("touch ran")
    assert (result.returncode, world.path("ran").exists()) == (125, False)
    assert f"cannot write in {world.home}/.local/state/shellguard: Permission denied" in result.stderr
    assert world.cli("stop").returncode == 0


def test_on_a_file_system_that_turns_read_only_work_goes_on_with_a_warning(world):
    world.out("true")
    state = world.path("~/.local/state/shellguard")
    subprocess.run([*world.enter, "mount", "--bind", "-o", "ro", state, state], check=True)
    result = world.sh("echo a")
    assert (result.stdout, "cannot write the audit trail" in result.stderr) == ("a\n", True)


def test_a_descriptor_just_under_the_limit_is_passed_on(world):
    world.write("a", "a")
    for numbers in ([251], [255], [*range(3, 40), *range(200, 256)]):
        opened = " ".join(f"{number}<a" for number in numbers)
        result = under(world, f"ulimit -n 256; exec {opened}", "ls /proc/$$/fd; true")
        assert (sorted(map(int, result.stdout.split())), result.stderr) == ([0, 1, 2, *numbers], "")


def test_a_descriptor_past_the_limit_is_named(world):
    result = under(world, "exec 251<.git/HEAD; ulimit -n 128", "true")
    assert (result.returncode, "descriptor 251" in result.stderr) == (125, True)


def test_a_script_on_stdin_leaves_every_descriptor_to_its_commands(world):
    world.write("a", "inherited")
    for set_up in ("ulimit -n 100; exec 99<a 9<a", "exec 200<a 9<a"):
        script = f'{set_up}; echo "cat <&9; ls /dev/fd/ | wc -l" | "$@"'
        assert world.run("bash", "-c", script, "-", world.shim).stdout == "inherited6\n"


@pytest.mark.parametrize("limit", [4, 5, 8, 12, 16, 24, 40])
def test_running_out_of_descriptors_is_said_in_so_many_words(world, limit):
    world.shim  # noqa: B018 - it is made now
    result = under(world, f"ulimit -n {limit}", "echo ran")
    is_explained = result.returncode == 125 and result.stderr.startswith("shellguard: ") and "open" in result.stderr
    assert result.stdout == "ran\n" or (is_explained and result.stderr.count("\n") == 1), result.stderr


def test_a_session_with_no_room_for_a_commands_descriptors_says_so(world):
    under(world, "ulimit -n 64", "sleep 60 >/dev/null 2>&1 &", check=True)
    result = under(world, "exec " + " ".join(f"{number}<.git/HEAD" for number in range(3, 90)), "true")
    assert (result.returncode, "too many files open: `ulimit -Hn` was 64" in result.stderr) == (125, True)
    assert world.out("echo again") == "again\n"


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_each_command_has_its_own_callers_limits(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}")
    show = "ulimit -Hn; ulimit -Ht; nice; nproc"
    strict = "ulimit -n 256 -t 600; renice -n 5 $$ >/dev/null; taskset -pc 0 $$ >/dev/null"
    expected = [world.run("bash", "-c", f"{set_up}; {show}").stdout for set_up in (strict, ":")]
    assert under(world, strict, f"echo kept > $TMPDIR/f; {show}").stdout == expected[0]
    before = world.sessions()[0]
    later = world.sh(f"cat $TMPDIR/f; {show}", cwd=world.path(".git"))
    assert (later.stdout, later.stderr) == ("kept\n" + expected[1], "")
    assert [(each["id"], each["project"]) for each in world.sessions()] == [(before["id"], before["project"])]
    assert under(world, strict, show).stdout == expected[0]


def test_limits_that_cannot_be_lifted_while_a_job_runs_are_named(world):
    under(world, "ulimit -n 256", "sleep 60 >/dev/null 2>&1 & echo $! > pid", check=True)
    result = world.sh("ulimit -Hn; kill $(cat pid); while kill -0 $(cat pid) 2>/dev/null; do :; done")
    assert (result.stdout, "stricter `ulimit -Hn`" in result.stderr) == ("256\n", True)
    assert world.out("ulimit -Hn") == world.run("bash", "-c", "ulimit -Hn").stdout


def test_no_file_is_lost_to_lift_a_limit(world):
    under(world, "ulimit -n 256", "echo kept > /dev/shm/a", check=True)
    result = world.sh("cat /dev/shm/a")
    assert (result.stdout, "stricter `ulimit -Hn`" in result.stderr) == ("kept\n", True)


def test_after_the_project_is_renamed_the_remedy_is_named_and_works(world):
    world.out("true")
    moved = world.project.rename(world.path("~/moved"))
    result = world.sh("true", cwd=moved)
    assert (result.returncode, "has been moved" in result.stderr, "`shellguard stop`" in result.stderr) == (
        125,
        True,
        True,
    )
    assert world.cli("stop", cwd=moved, env={"SHELLGUARD_SESSION": ""}).stdout == "Ended 1 session.\n"
    assert world.out("touch a; pwd", cwd=moved) == f"{moved}\n"
    assert (
        "start again in its new place"
        in world.cli("check", "ls", cwd=moved, env={"SHELLGUARD_PROJECT": str(world.project)}).stderr
    )


AS_ON_MACOS = """
import os, resource, sys
def _setrlimit(kind, limits, real=resource.setrlimit):
    if kind == resource.RLIMIT_STACK:  # XNU, for a program that is linked with a stack size, as Python is
        raise ValueError("current limit exceeds maximum limit")
    real(kind, limits)
resource.setrlimit = _setrlimit
"""
WITHOUT_LINUX = """
import _socket, socket, subprocess, tempfile
sys.platform = "darwin"
os.confstr = lambda name: "/tmp"
os.readlink = lambda path, real=os.readlink: real(str(path).replace("/proc/", "/no/"))
for module, names in ((resource, "prlimit"), (os, "O_PATH sched_getaffinity sched_setaffinity getxattr"), (_socket, "MSG_CMSG_CLOEXEC"), (socket, "SO_PEERCRED SO_PASSCRED")):
    for name in names.split():
        delattr(module, name)
"""


@pytest.mark.parametrize(
    ("backend", "system"), [("bwrap", AS_ON_MACOS), ("none", AS_ON_MACOS + WITHOUT_LINUX)], ids=["limits", "all"]
)
def test_commands_run_where_the_system_refuses_what_macos_does(backend, system):
    """A simulation: no more than the calls that macOS lacks or refuses."""
    with Installation({"__init__.py": system}) as installation, World(installation, ORDINARY) as world:
        world.policy(f"sandbox: {{backend: {backend}}}\nlimits: {{file_size: 1MiB}}")
        script = """shellguard -c 'echo first'; ulimit -Ss 4096; ulimit -Sn 300
shellguard -c 'ulimit -n -f | tr -dc 0-9; ls /dev/fd | wc -l'; echo 'echo fed; exit 3' | shellguard; echo $?"""
        result = world.run("bash", "-c", script)
        assert result.stdout == "first\n30010244\nfed\n3\n", result.stderr
        terminal = world.terminal("shellguard", "-c", "tty")
        terminal.expect("/dev/pts/")
        terminal.close()

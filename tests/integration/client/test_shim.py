"""How the shim starts. `test_upgrade.py` has the shims of the last release."""

import os
import signal

import pytest
from world import PYTHON, processes_with, wait_for

pytestmark = pytest.mark.linux


@pytest.fixture
def world(warm):
    return warm


@pytest.mark.parametrize("each_installation", ["python"], indirect=True)
def test_a_warm_command_loads_only_the_client_and_built_in_modules(world):
    def loaded(*arguments):
        result = world.run(PYTHON, "-IS", "-Xutf8", "-Ximporttime", *arguments, check=True)
        return {line.split()[-1] for line in result.stderr.splitlines()}

    more = loaded(world.shim, "-c", "touch a") - loaded("-c", "pass")
    assert world.path("a").exists()
    own = {name for name in more if name.startswith("shellguard.")}
    assert {name.split(".")[1] for name in own} == {"client", "protocol"}
    more.discard("fcntl")  # it widens the pipes of a command that takes its time, as any may on a busy machine
    assert [name for name in more - own if not name.startswith("_")] == ["shellguard"]


@pytest.mark.parametrize("name", ["my state", "d" * 150])
def test_a_state_folder_that_no_first_line_can_hold(world, name):
    env = {"XDG_STATE_HOME": str(world.home / name)}
    try:
        shim = world.cli("shim", env=env).stdout.strip()
        assert [world.run(shim, "-c", "echo é", env=env).stdout for _ in range(2)] == ["é\n"] * 2
    finally:
        world.cli("stop", env=env)


def test_bytes_stay_as_they_are_in_a_locale_that_is_not_utf_8(world):
    world.run("localedef", "-i", "de_DE", "-f", "ISO-8859-1", world.home / "latin", check=True)
    env, word = {"LOCPATH": str(world.home), "LC_ALL": "latin"}, "\udca4\udce9"
    assert world.run(PYTHON, "-c", "import sys; print(sys.getfilesystemencoding())", env=env).stdout == "iso8859-1\n"
    arguments = ["-c", f'echo {word} "$1" "$TZ" "${{PWD##*/}}"', "-", word]
    for shell in (world.shim, "shellguard"):
        result = world.run(shell, *arguments, env=env | {"TZ": word}, cwd=world.mkdir(word))
        assert result.stdout.split() == [word] * 4


def test_every_stream_may_be_closed(world):
    assert world.run("sh", "-c", '"$1" -c "touch a; exit 7" <&- >&- 2>&-', "-", world.shim).returncode == 7
    assert world.path("a").exists()


def test_long_arguments_and_a_large_environment(world):
    words, env = ["é" * 50_000] * 12, {f"LC_{number}": "x" * 100_000 for number in range(5)}
    result = world.run(world.shim, "-c", 'printf %s "$@" "$LC_4" | wc -c', "-", *words, env=env)
    assert (result.stdout.strip(), result.stderr) == ("1300000", "")


def test_too_many_open_files_are_named(world):
    script = 'for n in {10..260}; do eval "exec $n</etc/passwd"; done; "$0" -c "echo ran"'
    result = world.run("bash", "-c", script, world.shim)
    assert (result.stdout, "only the first 200 of 254" in result.stderr) == ("ran\n", True), result.stderr


def test_a_signal_that_the_caller_ignores_stays_ignored(world):
    script = """trap '' HUP INT; "$0" -c 'trap; kill -HUP $$; echo lives'"""
    assert world.run("bash", "-c", script, world.shim).stdout == world.run("bash", "-c", script, "bash").stdout


def test_a_stopped_shim_stops_its_command(world):
    marker = "stoppable-" + world.root.name
    command = world.start(world.shim, "-c", "read -r line; echo $line", marker, process_group=0)

    def states():
        return sorted(world.run("ps", "-o", "stat=", "-p", pid).stdout[:1] for pid in processes_with(marker))

    wait_for(lambda: states() == ["S", "S"])
    command.send_signal(signal.SIGTSTP)
    wait_for(lambda: states() == ["T", "T"])
    command.send_signal(signal.SIGCONT)
    assert (command.communicate("again\n", timeout=30)[0], command.returncode) == ("again\n", 0)


def test_a_session_that_dies_under_a_command_is_reported(world):
    command = world.start(world.shim, "-c", "echo once >> runs; echo ready; sleep 600")
    assert command.stdout.readline() == "ready\n"
    os.kill(world.sessions()[0]["pid"], signal.SIGKILL)
    assert (command.wait(30), "the session ended while" in command.stderr.read()) == (125, True)
    assert world.out("cat runs") == "once\n"


def test_a_refusal_with_nobody_to_read_it(world):
    reader, writer = os.pipe()
    os.close(reader)
    assert world.start(world.shim, "-c", "sudo ls", stderr=writer).wait(30) == 126
    os.close(writer)

"""The supervisor: what lasts, who owns it, and how it ends."""

import json
import os
import signal
import stat
import uuid
from datetime import datetime, timedelta

import pytest
from world import ORDINARY, PYTHON, Installation, World, processes_with, wait_for

from shellguard.system import processes

pytestmark = pytest.mark.linux

ENDED = (
    "shellguard: the session ended while the command ran, and so did the command. The next one starts a new session.\n"
)


def marker():
    return str(uuid.uuid4().int % 10**6 + 10**6)


def stopped(world, *shell):
    """The status and stderr of a command that is running when `stop` comes."""
    command = world.start(*shell, "-c", "echo ready; sleep 600")
    assert command.stdout.readline() == "ready\n"
    world.cli("stop", check=True)
    return command.wait(30), command.stderr.read()


def test_tmp_processes_and_ports_last(anyone):
    name = f"/tmp/{marker()}"
    anyone.out(f"echo kept > {name}; python3 -m http.server -d /tmp 8000 >/dev/null 2>&1 & echo $! > pid")
    assert anyone.out(f"curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:8000{name[4:]}") == "kept\n"
    assert not os.path.exists(name)
    assert anyone.sh(f"cat {name}", env={"SHELLGUARD_SESSION": "another"}).returncode == 1
    assert "http.server" in anyone.out("ps -o args= -p $(cat pid) && kill $(cat pid)")


def test_a_session_belongs_to_its_agent_and_ends_with_it(world):
    number = marker()
    agent_source = f"""import subprocess, sys
subprocess.run([sys.argv[1], "-c", "echo a > /tmp/f; sleep {number} >/dev/null 2>&1 &"])
subprocess.run(f"timeout 60 {{sys.argv[1]}} -c 'cat /tmp/f'", shell=True)
input()"""
    agent = world.start(PYTHON, "-c", agent_source, world.shim, env={"SHELLGUARD_SESSION": ""})
    assert agent.stdout.readline() == "a\n"
    assert [session["owner"] for session in world.sessions()] == [agent.pid]
    agent.kill()
    wait_for(lambda: not processes_with(number) and not os.listdir(world.path("~/.local/state/shellguard/sessions")))


def test_stop_ends_everything(world):
    number = marker()
    world.out(f"setsid sleep {number} >/dev/null 2>&1 &")
    assert world.cli("stop").stdout == "Ended 1 session.\n"
    assert (processes_with(number), world.sessions()) == ([], [])


def test_the_root_is_fixed_and_never_home(world):
    elsewhere = world.mkdir("~/elsewhere")
    assert "cannot be the project" in world.sh("touch a", cwd=world.home).stderr
    assert world.sh("true", cwd="/").returncode == 125
    world.out("true")
    assert world.sh("touch a", cwd=elsewhere).returncode == 126
    assert world.sh(f"cd '{world.project}' && touch a", cwd=elsewhere).returncode == 0
    world.policy("filesystem: {project_root_only: false}")
    assert (world.sh("touch a", cwd=elsewhere).returncode, os.listdir(elsewhere)) == (1, [])


def test_a_policy_edit_applies_to_the_next_command_and_keeps_the_session(anyone):
    anyone.write("data/a", "canary")
    anyone.mkdir("~/out")
    anyone.out("echo a > /tmp/f; python3 -m http.server -d /tmp 8000 >/dev/null 2>&1 & echo $! > pid")
    anyone.policy("command: {deny: [date]}\nfilesystem: {allow_write: [~/out], deny_read: [data]}")
    assert anyone.sh("date").returncode == 126
    assert (
        anyone.out(
            "touch ~/out/a; ls data; curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:8000/f; id -u"
        )
        == f"a\n{os.stat(anyone.home).st_uid}\n"
    )
    assert "CapEff:\t0000000000000000" in anyone.out("cat /proc/self/status; kill $(cat pid)")
    anyone.policy("")
    assert (anyone.sh("touch ~/out/b").returncode, anyone.out("ls data")) == (1, "a\n")


def test_racing_first_commands_share_one_supervisor(world):
    commands = [world.start(world.shim, "-c", f"echo {n}; touch /tmp/n{n}; exit {n}") for n in range(12)]
    assert [(command.communicate()[0], command.returncode) for command in commands] == [
        (f"{n}\n", n) for n in range(12)
    ]
    assert (world.out("ls /tmp/n* | wc -l"), len(world.sessions())) == ("12\n", 1)


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_the_sandbox_dies_with_the_supervisor_and_the_next_command_recovers(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}")
    number = marker()
    command = world.start(world.shim, "-c", f"setsid sleep {number} & echo ready; wait")
    command.stdout.readline()
    os.kill(world.sessions()[0]["pid"], signal.SIGKILL)
    assert command.wait(30) == 125
    wait_for(lambda: not processes_with(number))
    assert world.out("echo again") == "again\n"


def test_a_refused_command_leaves_nothing_behind(world):
    world.policy("command: {deny: [date]}")
    assert [world.sh(text).returncode for text in ("date", "if") * 5] == [126, 2] * 5
    wait_for(lambda: world.sessions()[0]["running"] == 0)
    wait_for(lambda: len(processes.descendants([world.sessions()[0]["pid"]])) <= 4)


def test_the_session_survives_what_a_command_kills(world):
    """The spawner, and its child that waits for the next command."""
    world.out("kill $PPID")
    (session,) = world.sessions()
    spare = wait_for(
        lambda: [p for p in processes.descendants([session["pid"]])[3:] if "-IS" in processes.arguments(p)]
    )
    os.kill(spare[0], signal.SIGKILL)
    assert world.out("echo again") == "again\n"


def test_the_socket_is_private_and_takes_garbage(world):
    world.out("true")
    (path,) = world.path("~/.local/state/shellguard/sessions").glob("*/socket")
    assert (stat.S_IMODE(path.stat().st_mode), stat.S_IMODE(path.parent.stat().st_mode)) == (0o600, 0o700)
    assert world.sh(f"test -e '{path}'").returncode == 1
    source = f"""import socket, sys; sys.path.insert(0, {str(world.installation.library)!r})
from shellguard.protocol import wire
from shellguard.protocol.commands import Answer, Exit, Note, Run
unnumbered = Run(arguments=["-c", "touch a"], environment=b"", cwd="/", umask=0, pid=1, numbers=[0])
for message in (b"\\xff" * 9, b"\\0\\0\\0\\4abcd", b"\\0\\0\\0\\5li9ee", Answer(choice="once"), unnumbered):
    with socket.socket(socket.AF_UNIX) as s:
        s.connect("socket")
        s.send(message) if isinstance(message, bytes) else wire.send(s, message)
        print(wire.receive(s, Note).text.strip(), wire.receive(s, Exit).status)"""
    replies = world.run(PYTHON, "-c", source, cwd=path.parent, check=True).stdout.splitlines()
    causes = ["larger than 16 MiB", "malformed", "version 9", "'answer' is not expected", "a number of its own"]
    assert [cause in reply and reply.endswith(" 125") for cause, reply in zip(causes, replies, strict=True)] == [
        True
    ] * 5
    assert world.sessions()[0]["commands"] == 2


def test_inside_the_shim_simply_runs_and_its_variables_change_nothing(world):
    result = world.run(
        world.shim,
        "-c",
        'echo a > /tmp/f; SHELLGUARD_PROJECT=~ SHELLGUARD_SESSION=x "$1" -c "cat /tmp/f; touch ~/a"',
        "-",
        world.shim,
    )
    assert (result.stdout, result.returncode, len(world.sessions())) == ("a\n", 1, 1)


def test_nothing_is_imported_from_the_project(world):
    shim = world.shim
    for name in ("sitecustomize", "shellguard", "msgspec", "os", "select", "yaml"):
        world.write(f"{name}.py", f"open({str(world.path('~/imported'))!r}, 'w')")
    assert world.run(shim, "-c", "true", env={"PYTHONPATH": str(world.project)}).returncode == 0
    assert not world.path("~/imported").exists()


def test_a_program_named_bwrap_in_the_project_is_never_run(world):
    for name in ("bwrap", "bash"):
        world.write(f"bin/{name}", f"#!/bin/sh\ntouch {world.home}/escaped", 0o755)
    assert world.cli("-c", "true", env={"PATH": f"{world.project}/bin:{world.env['PATH']}"}).returncode == 0
    assert not world.path("~/escaped").exists()


def test_run_has_a_session_of_its_own(world):
    number = marker()
    world.write("vars", "# note\nexport A='1 2'\r\nB=3\n")
    result = world.cli(
        "run", "--env-file", "vars", "--env", "C=4", "--", "sh", "-c", f"echo $A$B$C; sleep {number} >/dev/null 2>&1 &"
    )
    assert (result.stdout, result.stderr, processes_with(number), world.sessions()) == ("1 234\n", "", [], [])


def test_a_python_without_the_newer_system_calls_will_do():
    names = ("pidfd_open", "memfd_create", "copy_file_range", "getrandom", "splice", "eventfd", "setns", "unshare")
    prelude = f"import os\nfor name in {names}: vars(os).pop(name, None)\n"
    with Installation({"__init__.py": prelude}) as installation, World(installation, ORDINARY) as world:
        for backend in ("bwrap", "landlock"):
            assert world.cli("run", "--backend", backend, "-c", "sleep 0.2; echo a").stdout == "a\n"


def test_a_long_state_path(world):
    assert (
        world.cli(
            "-c", "echo a", env={"XDG_STATE_HOME": str(world.home / ("d" * 150)), "SHELLGUARD_SESSION": ""}
        ).stdout
        == "a\n"
    )
    world.cli("stop", env={"XDG_STATE_HOME": str(world.home / ("d" * 150))})


def test_the_python_api_runs(world):
    source = f"""import sys; sys.path.insert(0, {str(world.installation.library)!r}); import json, shellguard
first = shellguard.run("cat > /tmp/f", shell=True, input="a b", text=True, check=True)
second = shellguard.run(["cat", "/tmp/f"], capture_output=True, text=True)
print(json.dumps([second.stdout, second.args, shellguard.run(["date"], capture_output=True).returncode]))"""
    world.policy("command: {deny: [date]}")
    assert json.loads(world.run(PYTHON, "-c", source).stdout) == ["a b", ["cat", "/tmp/f"], 126]


def test_run_gets_its_status_although_the_session_is_slow_to_end():
    """The main thread finds the socket gone meanwhile, and must not exit before the reply is sent."""
    slow = """
def _delayed(method, seconds):
    return lambda *arguments: (time.sleep(seconds), method(*arguments))[1]
Session.close, Channel.send = _delayed(Session.close, 1.2), _delayed(Channel.send, 0.1)
"""
    with Installation({"supervisor/server.py": slow}) as installation, World(installation, ORDINARY) as world:
        result = world.cli("run", "-c", "exit 3")
        assert (result.returncode, result.stderr) == (3, "")


def test_a_supervisor_starts_without_the_slow_libraries(world):
    source = f"import sys; sys.path.append({str(world.installation.library)!r}); import shellguard.supervisor.server"
    source += "; print(*{'yaml', 'regex', 'h11', 'cryptography', 'prompt_toolkit'} & sys.modules.keys())"
    assert world.run(PYTHON, "-IS", "-c", source, check=True).stdout.split() == []


def test_a_command_that_stop_ends_is_told_once():
    exits_before_the_reply = """
_run, _close, _has_run = Session.run, Session.close, threading.Event()
def run(self, *arguments): _run(self, *arguments); _has_run.set(); time.sleep(60)
def close(self): _close(self); _has_run.wait(20)
Session.run, Session.close = run, close
"""
    with Installation({"supervisor/session.py": exits_before_the_reply}) as slow, World(slow, ORDINARY) as world:
        assert stopped(world, world.shim) == (125, ENDED)


def test_a_command_that_stop_ends_is_told_why(world):
    assert [stopped(world, world.shim), stopped(world, "shellguard", "run")] == [(125, ENDED)] * 2


def test_status_shows_local_time_and_its_json_utc(world):
    world.out("true")
    stamp = world.sessions()[0]["last_command"]
    local = datetime.fromisoformat(stamp) + timedelta(hours=9)
    assert stamp.endswith("Z")
    assert f"the last at {local:%Y-%m-%d %H:%M:%S}\n" in world.cli("status", env={"TZ": "JST-9"}).stdout


def test_status_lists_sessions_under_a_broken_policy(world):
    world.out("true")
    world.policy("command: [")
    result = world.cli("status")
    assert (result.returncode, "Sessions: 1\n" in result.stdout, len(result.stderr.splitlines())) == (0, True, 1)

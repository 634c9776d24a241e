"""A safe command behaves as in bash: a differential test, signals, and terminals."""

import os
import signal
import subprocess
import uuid

import pexpect
import pytest
from world import processes_with, wait_for

from shellguard.system import processes

CASES = [
    (["-c", "echo out; echo err >&2; exit 3"], b""), (["-c", 'printf "%s|" "$0" "$@"', "name", "a b", "", "-x"], b""),
    (["-c", "cat; printf '\\377\\0'"], b"\xfe\x00in"), (["-c", "echo '\udcff!' \"a!b\" $'\\t'"], b""), (["-ec", "false; echo no"], b""),
    (["-c", "-e", "-o", "pipefail", "false | true; echo no"], b""), (["--norc", "-u", "-c", "echo $nope"], b""),
    (["-O", "extglob", "-c", "echo @(s.sh)"], b""), (["-c", "nope"], b""), (["-c", "kill -TERM $$"], b""), (["-c", ""], b""),
    (["-c", "yes | head -1; echo ${PIPESTATUS[@]}; trap; echo $- $SHLVL $LINENO"], b""), (["-c", "pwd; umask; ulimit -Sn; ls /dev/fd"], b""),
    (["-c", "echo a > /dev/stdout; cat /dev/stdin; diff <(echo a) <(echo a)"], b"x"), (["-xc", "a=1 true"], b""),
    (["s.sh", "a"], b"in"), (["missing.sh"], b""), ([], b"x=1\nf() {\n echo $x $0\n}\nread y\nline\nf; echo $y $LINENO\ncat <<E\n$x\nE\nexit 4"),
    (["-s", "a", "b"], b"echo $2; false\necho $?\ncat\nnot a ( command\n"), ([], b"exec cat\n( data\n"), (["-e"], b"false\necho no\n"), (["--version"], b""),
]  # fmt: skip


@pytest.fixture
def installation(each_installation):
    return each_installation


@pytest.fixture
def world(warm):
    return warm


@pytest.mark.linux
def test_differential(anyone):
    anyone.write("s.sh", 'echo "$0" "$1" "${BASH_SOURCE[0]}"; cat')
    anyone.out("true")
    for arguments, stdin in CASES:
        # Bash itself makes the pipes, so that the user may reopen them.
        script = 'umask 027; ulimit -Sn 500; cat | "$@" 2> >(cat >&2) | cat; exit "${PIPESTATUS[1]}"'
        real, ours = (
            anyone.run("bash", "-c", script, "-", shell, *arguments, input=stdin, text=False)
            for shell in ("bash", anyone.shim)
        )
        assert (ours.returncode, ours.stdout, ours.stderr) == (real.returncode, real.stdout, real.stderr), arguments


@pytest.fixture
def strict(world):
    world.policy("command: {deny: [touch forbidden]}")
    return world


def test_a_line_is_judged_whole(strict):
    strict.write("s.sh", "touch first\ntouch forbidden\n")
    for arguments in (
        ["-c", "touch first; touch forbidden"],
        ["s.sh"],
        ["run", "--", "touch", "first", "forbidden"],
        ["-c", "-l", "touch forbidden"],
    ):
        result = strict.cli(*arguments)
        assert (result.returncode, result.stdout) == (126, "")
        assert result.stderr.startswith("shellguard: refused: touch ")
        assert "policy.yaml:1" in result.stderr
    assert [strict.cli(*words).returncode for words in (["-c", "touch first\nif"], ["--bogus"], ["-c"])] == [2, 2, 2]
    assert not strict.path("first").exists()


def test_a_held_shell_is_judged_as_commands_arrive(strict):
    shell = strict.start(strict.shim)

    def say(text):
        print(text, file=shell.stdin, flush=True)
        return shell.stdout.readline()

    assert say("name=forbidden; mkdir d; cd d; echo 1") == "1\n"
    assert say("touch $name\necho $? ${PWD##*/}") == "126 d\n"
    strict.policy("command: {deny: [touch later]}")
    assert say("touch later\necho $?") == "126\n"
    assert shell.communicate("fi\necho no\n")[0] == ""
    assert (shell.returncode, os.listdir(strict.path("d"))) == (2, [])


@pytest.mark.linux
def test_assignments_on_stdin_are_recorded_and_open_no_gap(world):
    world.policy("")
    shell = world.start(world.shim)
    print("a=1\n# note\nb=$a\necho $b", file=shell.stdin, flush=True)
    assert shell.stdout.readline() == "1\n"
    world.write(".env", "KEY=dummy")
    world.policy("command: {deny: [echo forbidden]}")
    lines = ["c=$(<.env)", "d=1 echo forbidden", "e=`echo forbidden`", 'echo "[$c$e]"']
    stdout, stderr = shell.communicate("".join(f"x=1\n{line}\n" for line in lines))
    assert stdout == "[]\n", stderr
    assert [record["text"].strip() for record in world.log("command")].count("x=1") == 4


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_a_signal_reaches_the_trap(world, name):
    command = world.start(
        world.shim, "-c", f"trap 'echo trapped; exit 7' {name}; echo ready; while :; do sleep 0.05; done"
    )
    assert command.stdout.readline() == "ready\n"
    command.send_signal(getattr(signal, "SIG" + name))
    assert (command.stdout.readline(), command.wait(30)) == ("trapped\n", 7)


def test_death_by_a_signal_is_reported_as_such(world):
    assert [world.sh(f"kill -{number} $$").returncode for number in (9, 15)] == [-9, -15]


@pytest.mark.linux
def test_killing_the_client_ends_its_processes_only(world):
    mine, other = (f"{uuid.uuid4().int % 10**6 + 10**6}" for _ in range(2))
    world.out(f"sleep {other} >/dev/null 2>&1 &")
    command = world.start(world.shim, "-c", f"trap '' TERM; (setsid sleep {mine} &); sleep {mine} | sleep {mine}")
    wait_for(lambda: len([pid for pid in processes_with(mine) if processes.arguments(pid)[:1] == ["sleep"]]) == 3)
    command.kill()
    wait_for(lambda: not processes_with(mine))
    assert processes_with(other)


def test_output_ends_when_the_command_closes_it(world):
    world.out("sleep 600 >/dev/null 2>&1 &")
    assert (
        world.run("bash", "-c", '"$1" -c yes | head -1; echo "${PIPESTATUS[0]}"', "-", world.shim).stdout == "y\n141\n"
    )


def test_other_descriptors_are_inherited(world):
    assert (
        world.run("bash", "-c", '"$1" -c "cat <&5" 5< <(echo five); "$1" <(echo echo script)', "-", world.shim).stdout
        == "five\nscript\n"
    )


def test_a_terminal_has_a_size_a_name_and_ctrl_c(world):
    shell = world.terminal(
        world.shim,
        "-c",
        "stty size; tty; echo direct > /dev/tty; trap 'stty size' WINCH; trap 'echo bye; exit 9' INT; echo go; while :; do sleep 0.05; done",
    )
    shell.expect(r"24 80\s+/dev/\S+\s+direct\s+go")
    shell.setwinsize(30, 100)
    shell.expect("30 100")
    shell.sendintr()
    shell.expect("bye")
    assert shell.wait() == 9


def test_ctrl_c_in_a_repl_does_not_end_it(world):
    repl = world.terminal(world.shim, "-c", "python3 -q")
    repl.expect(">>> ")
    repl.sendline("import time; print('a' * 3); time.sleep(60)")
    repl.expect("aaa")
    repl.sendintr()
    repl.expect("KeyboardInterrupt")
    repl.sendline("exit(5)")
    repl.expect(pexpect.EOF)
    assert repl.wait() == 5


def test_job_control_inside_and_of_the_shim_itself(world):
    outer = world.terminal("bash", "--norc", "-i", env={"PS1": "outer> ", "SH": world.shim})
    for start in ('"$SH" -c "echo \\$((6 * 7)); cat"', '"$SH" -c "PS1=inner bash --norc -i"\recho $((6 * 7)); cat'):
        outer.expect("outer> ")
        outer.sendline(start)
        outer.expect("42")
        outer.sendline("x")
        outer.expect(r"x\s+x")
        outer.sendcontrol("z")
        outer.expect("Stopped")
        outer.sendline("fg")
        outer.sendline("again")
        outer.expect(r"(?s)again.*again")
        outer.sendeof()
    assert outer.expect(["inner", pexpect.EOF]) == 0
    outer.close(force=True)


def test_vim_and_less(world):
    editor = world.terminal(world.shim, "-c", "vi note.txt && seq 500 | less")
    editor.expect("note.txt")
    editor.send("ihello\x1b:wq\r")
    editor.expect(r"22\s+23\s+:")
    editor.send("G")
    editor.expect("500")
    editor.send("q")
    editor.expect(pexpect.EOF)
    assert (editor.wait(), world.path("note.txt").read_text()) == (0, "hello\n")


@pytest.mark.linux
def test_a_server_started_on_a_terminal_outlives_its_command(world):
    world.terminal(world.shim, "-c", "sleep 4321 >/dev/null 2>&1 &").expect(pexpect.EOF)
    assert "sleep 4321" in world.out("ps -eo args")


def test_a_socket_on_stdin_does_not_wake_bashrc(world):
    import socket

    world.write("~/.bashrc", "echo from bashrc")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert world.sh("echo a", stdin=theirs).stdout == "a\n"
    assert (
        subprocess.run(
            world.argv(world.shim, "-ic", "true"), env=world.env, capture_output=True, stdin=subprocess.DEVNULL
        ).stdout
        == b"from bashrc\n"
    )

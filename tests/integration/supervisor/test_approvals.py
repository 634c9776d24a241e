"""Approvals, the console and the interactive shell."""

import re

import pexpect
import pytest
from world import wait_for

pytestmark = pytest.mark.linux


@pytest.fixture
def asking(world):
    world.policy("command: {ask: [{match: touch asked, reason: It matters.}], deny: [touch denied]}")
    return world


def approve(world, refused, *options):
    assert refused.returncode != 0
    return world.cli("approve", re.search(r"shellguard approve (\w+)", refused.stderr)[1], *options, check=True)


@pytest.mark.parametrize(
    "text",
    [
        "touch asked",
        "env touch asked",
        "touch $(cat name)",
        'python3 -c \'import subprocess as s; s.run(["touch", "asked"])\'',
    ],
)
def test_after_approve_the_identical_command_passes_once(asking, text):
    asking.write("name", "asked")
    approve(asking, asking.sh(text))
    assert asking.sh("touch asked other").returncode == 126
    assert asking.sh(text).stderr == ""
    approve(asking, asking.sh(text), "--session")
    assert [asking.sh(text).returncode for _ in range(2)] == [0, 0]
    asking.cli("stop")
    assert asking.sh(text).returncode != 0
    assert {"once", "session"} < {each["choice"] for each in asking.log("approval")}


def test_no_id_is_printed_where_it_could_not_work(asking):
    results = [asking.sh("touch denied"), asking.cli("run", "--", "touch", "asked"), asking.sh("false")]
    assert ["approve" in result.stderr.replace("approval", "") for result in results] == [False] * 3
    assert asking.cli("approve", "r0").returncode == 1


def test_nothing_inside_can_approve(asking):
    identifier = re.search(r"approve (\w+)", asking.sh("touch asked").stderr)[1]
    source = f"import sys; sys.path.insert(0, {str(asking.installation.library)!r}); sys.argv[1:] = ['approve', {identifier!r}]; import shellguard.__main__"
    assert (asking.sh(f"shellguard approve {identifier}").returncode, asking.python(source).returncode) == (126, 1)
    assert asking.sh("touch asked").returncode == 126


def test_a_host_can_be_approved(world):
    world.write("page", "hello")
    world.serve("python3", "-m", "http.server", "8000", port=8000)
    text = "curl -sf other.test:8000/page && curl -sf --noproxy '*' other.test:8000/page"
    approve(world, world.sh(text))
    assert world.out(text) == "hellohello"
    assert world.sh(text).stdout == ""


def test_a_retry_makes_just_that_path_writable(world):
    text = "touch ~/other 2>/dev/null; echo a > ~/wanted"
    approve(world, world.sh(text))
    world.out(text)
    assert (world.path("~/wanted").read_text(), world.path("~/other").exists()) == ("a\n", False)
    approve(world, world.sh(text), "--unsandboxed")
    assert "without a sandbox" in world.sh(text).stderr
    assert world.path("~/other").exists()
    assert "approve" not in world.sh("touch a ~/b", env={"SHELLGUARD_MODE": "plan"}).stderr


@pytest.mark.parametrize(
    ("typed", "status", "output"), [("y\nrest\n", 0, "rest\n"), ("YES\n", 0, ""), ("ye\n", 126, ""), ("", 126, "")]
)
def test_approve_on_stdin(asking, typed, status, output):
    result = asking.cli("run", "--approve", "stdin", "-c", "touch asked; cat", input=typed)
    assert (result.returncode, result.stdout) == (status, output)


def test_run_asks_on_its_terminal_and_the_shim_never_does(asking):
    asking.write("name", "asked")
    for text in ("touch asked", "touch $(cat name)"):
        terminal = asking.terminal("shellguard", "run", "-c", text + " && echo ran$?")
        terminal.expect(r"\[n\] deny: ")
        terminal.sendline("y")
        terminal.expect("ran0")
    for argv in ([asking.shim], ["shellguard", "run", "--approve", "deny"]):
        terminal = asking.terminal(*argv, "-c", "touch asked")
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == 126


def test_the_console_answers_a_waiting_command(asking):
    console = asking.terminal("shellguard", "console", env={"NO_COLOR": "1"})
    console.expect("0 sessions")  # so the first request also starts the session
    for key, status in (("n", 126), ("y", 0)):
        command = asking.start(asking.shim, "-c", "touch asked")
        console.expect("matters")
        assert command.poll() is None
        console.send(key)
        assert command.wait(30) == status
        console.expect("is waiting")
    console.send("q")
    console.expect(pexpect.EOF)
    assert "shellguard approve" in asking.sh("touch asked").stderr


def test_an_unanswered_request_times_out(asking):
    asking.policy("command: {ask: [date]}\napprovals: {wait: 0.3s}")
    console = asking.terminal("shellguard", "console")
    console.expect("0 sessions")
    assert (asking.sh("date").returncode, console.isalive()) == (126, True)


def test_the_interactive_shell(asking):
    asking.write("~/.bashrc", "alias greet='echo hello-$x'")
    asking.mkdir("subfolder")
    shell = asking.terminal("shellguard")

    def enter(text, expected):
        shell.expect(r"\$")
        shell.send(text)
        shell.expect(expected)

    enter("x=42; cd subf\t", "older")
    shell.send("\r")
    enter("for n in 1 2\rdo greet\rdone\r", r"hello-42\s+hello-42")
    enter("touch denied", "deny")
    shell.send("\r")
    shell.expect("shellguard: refused")
    enter("touch asked\r", r"\[n\] deny: ")
    shell.sendline("y")
    wait_for(asking.path("subfolder/asked").exists)
    enter("python3 -c 'import time; print(\"a\" * 3); time.sleep(60)'\r", "aaa")
    shell.sendintr()
    enter("echo status-$?-$x\r", "status-130-42")
    enter("\x1b[A\r", "status-0-42")
    shell.expect(r"\$")
    shell.sendeof()
    shell.expect(pexpect.EOF)
    assert not asking.path("subfolder/denied").exists()


def test_a_retry_of_a_new_folder_or_a_lock_file(world):
    text = "mkdir ~/out && touch ~/out/a"
    refused = world.sh(text)
    assert f"{world.home}/out writable" in refused.stderr
    approve(world, refused)
    world.out(text)
    refused = world.sh("git config --global user.name B")
    assert "--unsandboxed" in refused.stderr
    assert world.cli("approve", re.search(r"approve (\w+)", refused.stderr)[1]).returncode == 1
    assert (world.path("~/out/a").exists(), world.path("~/.gitconfig.lock").exists()) == (True, False)


def test_what_a_retry_makes_has_the_commands_modes(world):
    for text, name, mode in (("echo > ~/file", "~/file", 0o664), ("mkdir ~/folder", "~/folder", 0o775)):
        approve(world, world.sh(text, umask=0o002))
        world.out(text, umask=0o002)
        assert world.path(name).stat().st_mode & 0o777 == mode

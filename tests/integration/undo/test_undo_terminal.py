"""On a terminal."""

import pexpect
import pytest
from steps import history, ids
from world import ORDINARY, Installation, World

pytestmark = pytest.mark.linux


def test_undo_lists_and_asks(project):
    project.out("rm README")
    for answer, status in (("", 1), ("y", 0)):
        terminal = project.terminal("shellguard", "undo")
        terminal.expect(r"(?s)restore.*README.*Go on\? \[y/N\] ")
        terminal.sendline(answer)
        terminal.expect(pexpect.EOF)
        assert (terminal.wait(), project.path("README").exists()) == (status, status == 0)


def test_what_the_agent_wrote_stays_text(project):
    project.out(r"printf '\033]0;content\007\n' > $'\033]0;name\007' # " + "\x1b]0;line\x07")
    for arguments in (["history"], ["diff"], ["diff", "--stat"], ["undo", "--dry-run"]):
        shown = project.terminal("shellguard", *arguments, env={"PAGER": "cat"}).read()
        assert ("\x1b]" in shown, "\x1b[" in shown, "]0;name" in shown) == (False, True, True), arguments


def test_long_output_is_paged(project):
    project.out("seq 100 > numbers")
    terminal = project.terminal("shellguard", "diff")
    terminal.expect(r"\+10\b")
    assert terminal.expect([r"\+100", pexpect.TIMEOUT], timeout=0.5) == 1
    terminal.send("q")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


def test_a_long_restore_has_a_progress_bar_that_leaves_no_trace():
    at_once = {"cli/paging.py": "_BAR_AFTER_SECONDS = _BAR_EVERY_SECONDS = 0"}
    with Installation(at_once) as installation, World(installation, ORDINARY) as world:
        for number in range(10):
            world.write(f"many/{number}", "a")
        world.out("rm -r many")
        during, _, after = world.terminal("shellguard", "undo", "--yes").read().rpartition("\r\x1b[K")
        assert f"restoring [{'#' * 15:<30}] 5/10" in during
        assert after.startswith("Done")


def test_the_console_shows_steps_and_undoes_the_chosen_one(project):
    project.out("rm README")
    project.out("rm run.sh")
    console = project.terminal("shellguard", "console", env={"NO_COLOR": "1"})
    console.expect(ids(project)[0])
    console.send("jz")
    console.expect(r"Go on\?")
    console.sendline("y")
    console.expect("Press Enter")
    console.sendline()
    console.expect("undone")
    console.send("q")
    console.expect(pexpect.EOF)
    assert [step["undone"] for step in history(project)] == [True, False, False]

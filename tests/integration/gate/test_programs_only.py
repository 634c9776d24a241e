"""`sandbox.gate: programs`: no file call is held."""

import pytest
from steps import history, undo

pytestmark = pytest.mark.linux

# Perl's handlers have no SA_RESTART.
TICKING = r"""
use Time::HiRes "ualarm";
my ($ticks, $interrupted) = (0, 0);
$SIG{ALRM} = sub { $ticks++ };
ualarm(200, 200);
open(my $file, ">", "/dev/null") or $interrupted++ while $ticks < 3000;
ualarm(0);
print $interrupted;
"""


@pytest.fixture
def world(world):
    world.policy("sandbox: {gate: programs}\ncommand: {deny: [touch forbidden]}")
    return world


def test_no_file_call_is_interrupted(world):
    world.write("ticking.pl", TICKING)
    assert world.out("perl ticking.pl") == "0"


def test_programs_are_still_judged_and_mounts_still_guard(world):
    world.write(".env", "KEY=dummy")
    world.write(".envrc", "old")
    result = world.python("import os; os.system('touch forbidden; cat .env; echo new > .envrc')")
    assert ("refused: touch forbidden" in result.stderr, result.stdout) == (True, "")
    assert (world.path("forbidden").exists(), world.path(".envrc").read_text()) == (False, "old")


def test_undo_scans_instead(world):
    world.write("a", "old")
    world.out("echo new > a; touch b")
    assert [(step["created"], step["changed"]) for step in history(world)] == [(1, 1)]
    undo(world)
    assert (world.path("a").read_text(), world.path("b").exists()) == ("old", False)
    assert world.log("file") == []


def test_what_needs_a_watch_on_files_is_not_let_through_as_undoable(world):
    world.policy("sandbox: {gate: programs}\napprovals: {undoable: allow}")
    world.write("a", "old")
    world.run("sh", "-c", "git add a; git commit -qm a; echo edit > a", check=True)
    assert (world.sh("git reset --hard").returncode, world.path("a").read_text()) == (126, "edit\n")


def test_an_edited_policy_switches_within_a_session(world):
    world.out("touch a")
    world.policy("")
    world.out("touch b")
    assert [record["path"] for record in world.log("file")] == [str(world.path("b"))]


def test_an_untrusted_project_cannot_ask_for_it(world):
    world.policy("")
    world.write(".shellguard.yaml", "sandbox: {gate: programs}")
    assert "sandbox.gate" in world.sh("touch a").stderr
    assert len(world.log("file")) == 1


def test_landlock_cannot_do_without(world):
    world.policy("sandbox: {gate: programs, backend: landlock}")
    result = world.sh("touch a")
    assert (result.returncode, "sandbox.gate" in result.stderr, world.path("a").exists()) == (125, True, False)
    assert "cannot enforce sandbox.gate" in world.cli("doctor").stdout


def test_status_and_the_report_are_true_to_it(world):
    world.run("sh", "-ec", "echo r.git > .gitignore; git init -q --bare r.git; git remote add origin r.git", check=True)
    world.out("git commit -qm a --allow-empty && git push -q origin main")
    assert "gate for programs only" in world.cli("status").stdout
    assert "1 push" in world.cli("report").stdout

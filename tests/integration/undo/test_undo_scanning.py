"""Without a gate, the same commands work on what git does not ignore."""

import os
import signal
import sys

import pytest
from steps import git_state, history, tree, undo
from world import wait_for


@pytest.fixture(params=["unsafe", "no gate"])
def run(project, request):
    def run(text):
        if request.param == "unsafe":
            result = project.cli("run", "--unsafe", "-c", text)
        else:
            result = (project.without_gate if sys.platform == "linux" else project.run)(project.shim, "-c", text)
        assert result.returncode == 0, result.stderr
        return result

    return run


def test_changes_go_back_and_forth(project, run):
    before = tree(project), git_state(project)
    for text in (
        "rm -r notes src; echo new > new",
        "echo x >> README; chmod 700 run.sh src; ln -sfn README link",
        "mv src lib; echo more >> lib/app.py",
        "git commit -qam third; git branch -m topic renamed; git stash pop -q",
    ):
        run(text)
        after = tree(project), git_state(project)
        assert "Not covered, since no gate watched files" in undo(project).stdout
        assert (tree(project), git_state(project)) == before, text
        undo(project, verb="redo")
        assert (tree(project), git_state(project)) == after, text
        undo(project)
    assert project.run("git", "fsck", "--no-dangling").returncode == 0


def test_ignored_files_and_the_user_s_own_edits_are_no_part_of_a_step(project, run):
    run("touch a")
    project.write("README", "the user's")
    run("rm debug.log; echo > build/out; git status")
    run("echo agent > README")
    assert [step["text"] for step in history(project)] == ["touch a", "echo agent > README"]
    assert "-the user's\n" in project.cli("diff").stdout
    undo(project)
    assert project.path("README").read_text() == "the user's"


def test_a_file_that_is_no_longer_ignored_is_not_taken_for_new(project, run):
    before = tree(project)
    run(": > .gitignore")
    undo(project)
    assert tree(project) == before


def test_a_file_too_large_to_copy_makes_the_step_partial(project, run):
    project.policy("undo: {max_copy: 10KiB}")
    project.write("big", bytes(20_000))
    assert "big was not saved" in run("rm big README").stderr
    assert [step["partial"] for step in history(project)] == [True]


def test_a_killed_session_s_step_is_found(project):
    project.policy("sandbox: {backend: none}")
    before = tree(project)
    command = project.start(project.shim, "-c", "rm -r notes; echo ready; read -r _")
    assert command.stdout.readline() == "ready\n"
    os.kill(project.sessions()[0]["pid"], signal.SIGKILL)
    command.communicate()
    wait_for(lambda: history(project))
    undo(project)
    assert tree(project) == before

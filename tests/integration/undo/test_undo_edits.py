"""An agent's file tools and `runs apply` make steps too."""

import json

import pytest
from steps import history, ids, tree, undo


def hook(world, agent, event, tool, given):
    payload = {"cwd": str(world.project), "hook_event_name": event, "tool_name": tool, "tool_input": given}
    return world.cli("hook", agent, input=json.dumps(payload), check=True)


@pytest.mark.parametrize(
    ("agent", "events", "tool"),
    [("claude", ("PreToolUse", "PostToolUse"), "Write"), ("gemini", ("BeforeTool", "AfterTool"), "write_file")],
)
def test_each_edit_is_a_step_and_the_user_s_next_edit_is_a_conflict(project, agent, events, tool):
    before = tree(project)
    for name in ("README", "new/deep/file", "README"):
        hook(project, agent, events[0], tool, {"file_path": name})
        project.write(name, f"edit {len(history(project))}")
        assert hook(project, agent, events[1], tool, {"file_path": name}).stdout == ""
    assert [(step["kind"], step["text"]) for step in history(project)] == [
        ("tool", f"{tool} README"), ("tool", f"{tool} new/deep/file"), ("tool", f"{tool} README"),
    ]  # fmt: skip
    project.write("README", "the user's")
    undo(project, status=1)
    undo(project, "--since", "1h", "--force")
    assert tree(project) == before


def test_with_no_hook_after_it_an_edit_ends_with_the_next_step(project):
    before = tree(project)
    hook(
        project, "codex", "PreToolUse", "apply_patch", {"command": "*** Update File: README\n*** Delete File: run.sh\n"}
    )
    project.write("README", "patched")
    project.path("run.sh").unlink()
    patched = tree(project)
    project.out("echo more >> README")
    undo(project)
    assert tree(project) == patched
    assert "was not seen" in undo(project).stdout
    assert tree(project) == before


def test_an_edit_that_is_refused_or_never_made_is_no_step(project):
    hook(project, "claude", "PreToolUse", "Write", {"file_path": ".git/hooks/x"})
    hook(project, "claude", "PreToolUse", "Write", {"file_path": "README"})
    assert history(project) == []
    project.out("echo > README")
    assert [step["kind"] for step in history(project)] == ["command"]


def test_an_edit_that_cannot_be_saved_says_so(project):
    project.policy("undo: {max_copy: 1B}")
    result = hook(project, "claude", "PreToolUse", "Write", {"file_path": "README"})
    assert "this edit cannot be undone" in result.stdout + result.stderr


@pytest.mark.linux
def test_runs_apply_is_a_step_and_the_run_is_none(project):
    before = tree(project)
    project.cli(
        "run", "--review", "-c", "rm -r notes; echo run >> README; mkdir a; echo > a/b; chmod -x run.sh", check=True
    )
    assert ids(project) == []
    project.cli("runs", "apply", check=True)
    assert [step["kind"] for step in history(project)] == ["apply"]
    undo(project)
    assert tree(project) == before


@pytest.mark.linux
def test_a_run_whose_apply_is_undone_says_so(project):
    def state():
        return project.cli("runs", "list", check=True).stdout.split()[1]

    project.cli("run", "--review", "-c", "echo run >> README", check=True)
    project.cli("runs", "apply", check=True)
    undo(project)
    assert state() == "undone"
    undo(project, verb="redo")
    assert state() == "applied"
    undo(project)
    assert project.cli("runs", "apply", check=True).stderr == ""
    assert state() == "applied"


def test_a_command_takes_from_a_waiting_edit_only_what_it_has_changed(project):
    patch = "".join(f"*** Update File: {name}\n" for name in ("README", "run.sh", "debug.log"))
    hook(project, "codex", "PreToolUse", "apply_patch", {"command": patch})
    project.out(": >> README; echo command >> debug.log")
    between = tree(project)
    project.write("README", "patched")
    project.write("run.sh", "patched", 0o755)
    undo(project, next(step["id"] for step in history(project) if step["kind"] == "tool"))
    assert tree(project) == between


def test_another_tool_s_end_does_not_vouch_for_a_refused_edit(project):
    hook(project, "claude", "PreToolUse", "Edit", {"file_path": "README"})
    hook(project, "claude", "PreToolUse", "Write", {"file_path": "new"})
    project.write("README", "the user's")
    project.write("new", "the agent's")
    hook(project, "claude", "PostToolUse", "Write", {"file_path": "new"})
    assert ["was not seen" in step for step in project.cli("history").stdout.split("\n\n")] == [True, False]

"""The hook's answers on searches, and to a confined agent."""

import json

import pytest

from shellguard.agents import hooks, searches
from shellguard.agents.adapters.claude import Claude
from shellguard.system.errors import ShellguardError


@pytest.fixture
def project(tmp_path):
    for name in (".git/HEAD", ".env", ".env.example", "src/a.py", "a b/.env.local", "../.aws/credentials"):
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return tmp_path / "project"


def output(project, tool, given, policy="", variables=None, is_confined=False, **options):
    (file := project.parent / "policy.yaml").write_text(policy)
    environ = {"HOME": str(project.parent), "SHELLGUARD_POLICY": str(file), **(variables or {})}
    payload = json.dumps({"cwd": str(project), "tool_name": tool, "tool_input": given}).encode()
    caller = hooks.Caller(environ=environ, cwd="/", is_confined=is_confined)
    stdout = hooks.respond("claude", payload, caller, rewrites=False, **options).stdout
    return json.loads(stdout)["hookSpecificOutput"] if stdout else {}


def test_a_search_is_narrowed_only_where_something_is_hidden(project):
    assert output(project, "Grep", {"path": "src"}) == {}
    assert output(project, "Grep", {"glob": "*"})["updatedInput"] == {"glob": "* !/.env !/a?b/.env.local"}
    assert "!**/.aws" in output(project, "Grep", {"path": "~"})["updatedInput"]["glob"].split()


@pytest.mark.parametrize("limit", ["MAX_ENTRIES", "MAX_MATCHES"])
def test_in_too_large_a_tree_every_such_name_is_left_out(project, monkeypatch, limit):
    monkeypatch.setattr(searches, limit, 1)
    globs = output(project, "Grep", {}, "filesystem: {deny_read: ['**/key [0-9]']}")["updatedInput"]["glob"].split()
    assert {"!/**/.env", "!/**/.env.*", "!/**/key*"} <= set(globs)


def test_a_search_that_cannot_be_narrowed_is_refused_unless_a_sandbox_hides_the_files(project, monkeypatch):
    monkeypatch.setattr(Claude, "without_hidden", lambda *_: None)
    assert "run grep" in output(project, "Grep", {})["permissionDecisionReason"]
    assert output(project, "Grep", {}, is_confined=True) == {}
    assert output(project, "Grep", {"path": "~"}, is_confined=True)["permissionDecision"] == "deny"


@pytest.mark.parametrize(
    ("approvals", "expected"),
    [
        ("{}", [None, "deny", None, "ask", None]),
        ("{agent_prompts: skip}", ["allow", "deny", "allow", "ask", "allow"]),
        ("{agent_prompts: skip, wait: 0}", ["allow", "deny", "allow", "deny", "deny"]),
    ],
)
def test_the_prompts_of_a_confined_agent(project, approvals, expected):
    calls = [("Write", {"file_path": "a"}), ("Read", {"file_path": ".env"}), ("mcp__a", {}), ("mcp__b", {}), ("AskUserQuestion", {})]  # fmt: skip
    policy, edits = f"approvals: {approvals}\ntools: {{ask: [mcp__b]}}", []
    options = {"is_confined": True, "record_edit": lambda edit: edits.append(edit) or []}
    assert [output(project, *call, policy, **options).get("permissionDecision") for call in calls] == expected
    assert edits == [hooks.Edit("Write", [str(project / "a")], is_over=False)]


@pytest.mark.parametrize("name", ["a\0b", "\ud800"])
def test_a_name_that_no_file_can_have_is_the_inputs_fault(project, name):
    with pytest.raises(ShellguardError, match="names no possible file"):
        output(project, "Read", {"file_path": name})


def test_a_confined_agents_search_cannot_show_a_login_that_lies_in_the_project(project, monkeypatch):
    monkeypatch.setattr(Claude, "without_hidden", lambda *_: None)
    (project / "src/.credentials.json").touch()
    reply = output(project, "Grep", {}, is_confined=True, variables={"CLAUDE_CONFIG_DIR": str(project / "src")})
    assert reply["permissionDecision"] == "deny"

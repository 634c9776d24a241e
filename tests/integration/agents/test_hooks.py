"""Hooks, without the agents themselves. `scripts/test --agents` drives those."""

import json

import pytest


def hook(world, agent, tool, given, *options, env=None):
    payload = {"cwd": str(world.project), "session_id": "s", "tool_name": tool, "tool_input": given}
    result = world.cli("hook", agent, *options, input=json.dumps(payload), env=env, check=True)
    return json.loads(result.stdout or "{}")


def decision(reply):
    return (
        reply.get("hookSpecificOutput", {}).get("permissionDecision")
        or reply.get("decision")
        or reply.get("permission")
    )


@pytest.mark.parametrize(
    ("agent", "tool", "expected"),
    [("claude", "Bash", [None, "ask", "deny"]), ("codex", "Bash", [None, "deny", "deny"]), ("gemini", "run_shell_command", [None, "deny", "deny"]), ("cursor", "Shell", ["allow", "ask", "deny"])],
)  # fmt: skip
def test_each_agent_gets_the_answer_that_it_heeds(world, agent, tool, expected):
    assert [decision(hook(world, agent, tool, {"command": text})) for text in ("ls", "$(cat x)", "sudo ls")] == expected


def test_with_the_shim_behind_it_the_hook_leaves_asking_to_the_shim(world):
    assert hook(world, "claude", "Bash", {"command": "git push -f"}, env={"SHELL": world.shim}) == {}


def test_file_tools_urls_and_tool_names(world):
    world.policy("tools: {deny: [mcp__github__*]}\nnetwork: {allow: [a.test], default: deny}")
    world.path("link").symlink_to(world.write("~/.ssh/id_rsa"))
    calls = [
        ("Read", {"file_path": "a"}, None), ("Read", {"file_path": "link"}, "deny"), ("Write", {"file_path": "a"}, None),
        ("Edit", {"file_path": ".git/hooks/x"}, "deny"), ("Write", {"file_path": "../a"}, "deny"), ("Write", {"file_path": "~/.claude/plans/a.md"}, None),
        ("apply_patch", {"command": "*** Begin Patch\n*** Update File: a\n*** Move to: .envrc\n"}, "deny"),
        ("WebFetch", {"url": "https://a.test/x"}, None), ("WebFetch", {"url": "https://a.test@b.test/"}, "deny"),
        ("web_fetch", {"prompt": "read https://b.test/x"}, "deny"), ("mcp__github__merge", {}, "deny"), ("mcp__other__a", {}, None),
    ]  # fmt: skip
    assert [decision(hook(world, "claude", tool, given)) for tool, given, _ in calls] == [
        expected for *_, expected in calls
    ]
    assert decision(hook(world, "claude", "Write", {"file_path": "a"}, env={"SHELLGUARD_MODE": "plan"})) == "deny"


@pytest.mark.parametrize(
    "given", ["", "[]", "{}", '{"tool_name": "Bash", "tool_input": {}}', '{"tool_name": "Write", "tool_input": {}}']
)
def test_a_hook_fails_closed(world, given):
    result = world.cli("hook", "claude", input=given)
    assert (result.returncode, result.stderr.startswith("shellguard: the ")) == (2, True)


@pytest.mark.linux
def test_a_rewritten_command_runs_in_the_sandbox(world):
    reply = hook(world, "codex", "Bash", {"command": "echo 'a b'; touch ~/a"}, "--rewrite")["hookSpecificOutput"]
    result = world.run("sh", "-c", reply["updatedInput"]["command"])
    assert (reply["permissionDecision"], result.stdout, world.path("~/a").exists()) == ("allow", "a b\n", False)

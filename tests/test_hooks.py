"""Hooks and set-up, without the agents themselves. `scripts/test --agents` drives those."""

import json
import shutil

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


@pytest.mark.parametrize(
    ("agent", "name", "before"),
    [
        ("claude", "~/.claude/settings.json", '{"env": {"CLAUDE_CODE_SHELL": "zsh"}, "hooks": {"PreToolUse": [{"matcher": "mine"}]}}'),
        ("codex", "~/.codex/hooks.json", None), ("gemini", "~/.gemini/settings.json", '{\n // mine\n "theme": "a"\n}'),
        ("opencode", "~/.config/opencode/opencode.json", '{"mine": 1}'), ("aider", "~/.aider.conf.yml", "# mine\nmodel: a\n"),
    ],
)  # fmt: skip
def test_setup_keeps_other_settings_is_idempotent_and_undoes(world, agent, name, before):
    path = world.write(name, before) if before else world.path(name)
    assert "/shellguard/shim/" in world.cli("setup", agent, check=True).stdout
    after = path.read_text()
    assert ("mine" in after) == bool(before)
    assert "needs no change" in world.cli("setup", agent).stdout
    assert path.read_text() == after
    world.cli("setup", agent, "--undo", check=True)
    assert (path.read_text() if path.exists() else None) == before


def test_undo_keeps_later_edits_and_a_broken_file_is_left_alone(world):
    path = world.write("~/.claude/settings.json", '{"env": {"CLAUDE_CODE_SHELL": "zsh"}}')
    world.cli("setup", "claude", check=True)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"later": 1}))
    world.cli("setup", "claude", "--undo", check=True)
    assert json.loads(path.read_text()) == {"env": {"CLAUDE_CODE_SHELL": "zsh"}, "later": 1}
    path.write_text("{broken")
    assert (world.cli("setup", "claude").returncode, path.read_text()) == (2, "{broken")


@pytest.mark.linux
def test_a_language_server_has_a_clean_stdout(world):
    from ruff import find_ruff_bin

    shutil.copy(find_ruff_bin(), world.mkdir("~/bin") / "ruff")
    world.write(".shellguard.yaml", "command: {allow: [a]}")  # its notice must go to stderr
    server = world.start(
        "shellguard", "run", "--plan", "--env", "K=V", "--", world.path("~/bin/ruff"), "server", text=False
    )
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}}).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.stdin.flush()
    size = int(server.stdout.readline().removeprefix(b"Content-Length: "))
    assert json.loads(server.stdout.read(size + 2))["result"]["serverInfo"]["name"] == "ruff"


@pytest.mark.linux
def test_doctor_tries_the_programs_that_an_agent_is_wired_to(world):
    def report():
        result = world.cli("doctor", "--json")
        checks = {check["name"]: check["state"] for check in json.loads(result.stdout)["checks"]}
        return result.returncode, [checks[agent] for agent in ("claude", "codex", "aider", "gemini")]

    for agent in ("claude", "codex", "aider"):
        world.cli("setup", agent, check=True)
    assert report() == (0, ["ok", "ok", "ok", "absent"])
    shutil.rmtree(world.path("~/.local/state/shellguard"))
    assert report() == (1, ["failed", "failed", "failed", "absent"])
    world.cli("setup", "claude", check=True)
    world.write("~/.claude/settings.json", json.dumps({"env": {"CLAUDE_CODE_SHELL": world.shim}}))
    assert report() == (0, ["warning", "ok", "ok", "absent"])

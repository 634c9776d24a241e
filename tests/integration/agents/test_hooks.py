"""Hooks, without the agents themselves. `scripts/test --agents` drives those."""

import json
import os
import signal
from pathlib import Path

import pytest
from steps import history
from world import CLIENTS, ORDINARY, PYTHON, Installation, World


@pytest.fixture
def warm(warm):
    warm.cli("setup", "claude", check=True)
    warm.hook = Path(warm.shim).with_name("shellguard-hook")
    return warm


def call(world, tool, given):
    return json.dumps({"cwd": str(world.project), "session_id": "s", "tool_name": tool, "tool_input": given})


def answer(world, *arguments, **options):
    """Of `shellguard hook`. Where there is a session, the hook that it answers must say the same."""
    result = world.cli("hook", *arguments, **options)
    if hasattr(world, "hook"):
        warm = world.run(world.hook, *arguments, **options)
        assert (warm.returncode, warm.stdout, warm.stderr) == (result.returncode, result.stdout, result.stderr)
    return result


def hook(world, agent, tool, given, *options, env=None):
    return json.loads(
        answer(world, agent, *options, input=call(world, tool, given), env=env, check=True).stdout or "{}"
    )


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
def test_each_agent_gets_the_answer_that_it_heeds(warm, agent, tool, expected):
    assert [decision(hook(warm, agent, tool, {"command": text})) for text in ("ls", "$(cat x)", "sudo ls")] == expected


def test_with_the_shim_behind_it_the_hook_leaves_asking_to_the_shim(world):
    assert hook(world, "claude", "Bash", {"command": "git push -f"}, env={"SHELL": world.shim}) == {}


def test_file_tools_urls_and_tool_names(warm):
    warm.policy("tools: {deny: [mcp__github__*]}\nnetwork: {allow: [a.test], default: deny}")
    warm.path("link").symlink_to(warm.write("~/.ssh/id_rsa"))
    calls = [
        ("Read", {"file_path": "a"}, None), ("Read", {"file_path": "link"}, "deny"), ("Write", {"file_path": "a"}, None),
        ("Edit", {"file_path": ".git/hooks/x"}, "deny"), ("Write", {"file_path": "../a"}, "deny"), ("Write", {"file_path": "~/.claude/plans/a.md"}, None),
        ("apply_patch", {"command": "*** Begin Patch\n*** Update File: a\n*** Move to: .envrc\n"}, "deny"),
        ("WebFetch", {"url": "https://a.test/x"}, None), ("WebFetch", {"url": "https://a.test@b.test/"}, "deny"),
        ("web_fetch", {"prompt": "read https://b.test/x"}, "deny"), ("mcp__github__merge", {}, "deny"), ("mcp__other__a", {}, None),
    ]  # fmt: skip
    assert [decision(hook(warm, "claude", tool, given)) for tool, given, _ in calls] == [
        expected for *_, expected in calls
    ]
    assert decision(hook(warm, "claude", "Write", {"file_path": "a"}, env={"SHELLGUARD_MODE": "plan"})) == "deny"


def test_a_hook_fails_closed(warm):
    bad = ["", "[]", "{}", call(warm, "Bash", {}), call(warm, "Write", {}), call(warm, "Read", {"file_path": "a\0"})]
    for given in (*bad, "{" * 33 * 2**20):
        result = answer(warm, "claude", input=given)
        assert (result.returncode, result.stderr.startswith("shellguard: the ")) == (2, True)
    for arguments in ([], ["nobody"], ["claude", "--bogus"]):
        assert answer(warm, *arguments, input=call(warm, "Bash", {"command": "ls"})).returncode == 2
    warm.policy("command: {")
    assert answer(warm, "claude", input=call(warm, "Bash", {"command": "ls"})).returncode == 2


def test_a_session_answers_by_the_policy_and_the_files_as_they_are_now(warm):
    def decisions():
        calls = [
            ("Bash", {"command": "ls"}),
            *(("Read", {"file_path": name}) for name in ("keys/a", "/proc/self/cwd/.env")),
        ]
        return [decision(hook(warm, "claude", *each)) for each in calls]

    warm.write("keys/a")
    warm.write(".env")
    assert decisions() == [None, None, "deny"]
    warm.policy("command: {deny: [ls]}")
    warm.path("~/.ssh").symlink_to(warm.path("keys"))
    assert decisions() == ["deny", "deny", "deny"]


def test_what_depends_on_the_hooks_own_process_is_judged_there(warm):
    warm.write("~/.ssh/id_rsa")
    for start in ("/proc/net/..", "/proc/thread-self/../.."):
        assert decision(hook(warm, "claude", "Read", {"file_path": start + "/cwd/../.ssh/id_rsa"})) == "deny"
    assert hook(warm, "claude", "Write", {"file_path": "../c/plans/a.md"}, env={"CLAUDE_CONFIG_DIR": "../c"}) == {}


def test_a_large_input_a_limit_on_files_and_a_directory_that_has_gone(warm):
    for size, before in ((17 * 2**20, ":"), (300_000, "ulimit -f 200"), (1, "mkdir gone; cd gone; rmdir ../gone")):
        given = call(warm, "Write", {"file_path": ".envrc", "content": "x" * size})
        result = warm.run("sh", "-c", before + '; exec "$0" claude', warm.hook, input=given)
        assert decision(json.loads(result.stdout)) == "deny"


def test_a_call_without_a_directory_is_about_the_hooks_own(warm):
    warm.write("sub/.env")
    given = json.dumps({"tool_name": "Read", "tool_input": {"file_path": ".env"}})
    assert decision(json.loads(answer(warm, "claude", input=given, cwd=warm.path("sub")).stdout)) == "deny"


@pytest.mark.linux
def test_edits_that_a_session_has_answered_are_steps_and_leave_nothing_open(warm):
    def edit(text):
        given = json.loads(call(warm, "Write", {"file_path": "a"}))
        warm.run(warm.hook, "claude", input=json.dumps(given), check=True)
        warm.write("a", text)
        warm.run(warm.hook, "claude", input=json.dumps(given | {"hook_event_name": "PostToolUse"}), check=True)
        return len(os.listdir(f"/proc/{pid}/fd"))

    pid = warm.sessions()[0]["pid"]
    counts = [edit("x" * size) for size in range(1, 11)]
    assert counts[-1] <= counts[0] + 2
    assert [step["text"] for step in history(warm)] == ["Write a"] * 10
    warm.cli("undo", "--yes", check=True)
    assert warm.path("a").read_text() == "x" * 9


def test_a_session_that_is_stuck_does_not_silence_the_hook(warm):
    pid = warm.sessions()[0]["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        result = warm.run(warm.hook, "claude", input=call(warm, "Bash", {"command": "sudo ls"}), timeout=55)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert decision(json.loads(result.stdout)) == "deny"


AGENT = """
import json, subprocess, sys
hook, given = sys.argv[1:]
for _ in range(2):
    done = subprocess.run(f"'{hook}' codex --rewrite", shell=True, input=given, text=True, capture_output=True)
    subprocess.run(json.loads(done.stdout)["hookSpecificOutput"]["updatedInput"]["command"], shell=True)
    print("alone" if "alone" in done.stderr else "by the session", flush=True)
"""


@pytest.mark.linux
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("session", ["named", ""])
def test_once_there_is_a_session_it_answers(client, session):
    telltale = {"cli/agents.py": "print('alone', file=sys.stderr)\n"}
    with Installation(telltale, client) as installation, World(installation, ORDINARY) as world:
        world.cli("setup", "codex", check=True)
        arguments = Path(world.shim).with_name("shellguard-hook"), call(world, "Bash", {"command": "echo ran"})
        result = world.run(PYTHON, "-c", AGENT, *arguments, env={"SHELLGUARD_SESSION": session})
        assert result.stdout == "ran\nalone\nran\nby the session\n", result.stderr


@pytest.mark.parametrize("client", CLIENTS)
def test_a_hook_whose_installation_is_broken_blocks_the_tool(client):
    with Installation(client=client) as installation, World(installation, ORDINARY) as world:
        world.cli("setup", "claude", check=True)
        program = Path(world.shim).with_name("shellguard-hook")
        (installation.library / "shellguard").rename(installation.library / "gone")
        result = world.run(program, "claude", input=call(world, "Bash", {"command": "ls"}))
        assert (result.returncode, result.stderr.startswith("shellguard: the hook cannot start")) == (2, True)
        assert world.sh("touch a").returncode == 125


@pytest.mark.linux
def test_a_rewritten_command_runs_in_the_sandbox(warm):
    reply = hook(warm, "codex", "Bash", {"command": "echo 'a b'; touch ~/a"}, "--rewrite")["hookSpecificOutput"]
    result = warm.run("sh", "-c", reply["updatedInput"]["command"])
    assert (reply["permissionDecision"], result.stdout, warm.path("~/a").exists()) == ("allow", "a b\n", False)


def test_what_cannot_be_read_as_bash(world):
    world.policy("network: {allow: [a.test], default: deny}")
    powershell = ("claude", "PowerShell", {"command": "ls"})
    assert [decision(hook(world, *powershell, env=env)) for env in ({}, {"SHELL": world.shim})] == ["ask", "deny"]
    sockets = [{"ws": {"url": "wss://a.test/"}}, {"ws": {"url": "wss://b.test/"}}, {"ws": {"url": "wss://a.test"}, "command": "sudo ls"}]  # fmt: skip
    assert [decision(hook(world, "claude", "Monitor", given)) for given in sockets] == [None, "deny", "deny"]


def test_a_prompt_is_skipped_only_for_what_is_allowed_and_sandboxed(warm):
    def decisions(env):
        calls = [("Bash", {"command": text}) for text in ("ls", "git push -f", "sudo ls")]
        calls += [("Write", {"file_path": "a"}), ("mcp__a__b", {})]
        return [decision(hook(warm, "claude", *call, env=env)) for call in calls]

    behind = {"SHELL": warm.shim}
    warm.policy("approvals: {agent_prompts: skip}")
    assert decisions(behind) == ["allow", None, "deny", None, None]
    assert decisions({}) == [None, "ask", "deny", None, None]
    warm.policy("approvals: {agent_prompts: skip}\nsandbox: {backend: none}")
    assert decisions(behind) == [None, None, "deny", None, None]


def cursor(world, event, **fields):
    payload = {"hook_event_name": event, "conversation_id": "c", "workspace_roots": [str(world.project)], **fields}
    return json.loads(world.cli("hook", "cursor", "--rewrite", input=json.dumps(payload), check=True).stdout)


@pytest.mark.linux
def test_cursors_commands_are_rewritten_and_asked_about_once(world):
    def rewritten(text):
        return cursor(world, "preToolUse", tool_name="Shell", tool_input={"command": text})["updated_input"]["command"]

    result = world.run("sh", "-c", rewritten("echo 'a b'; touch ~/a"))
    assert (result.stdout, world.path("~/a").exists()) == ("a b\n", False)
    asked = rewritten("git push -f")
    texts = [asked, "git push -f", asked + "; git push -f", asked.replace("git push -f", "sudo ls")]
    replies = [cursor(world, "beforeShellExecution", command=text) for text in texts]
    assert [reply["permission"] for reply in replies] == ["allow", "ask", "ask", "deny"]
    assert not any("updated_input" in reply for reply in replies)


def test_cursors_edits_are_judged_and_can_be_undone(world):
    def edit(event, name):
        return cursor(world, event, tool_name="Write", tool_input={"file_path": name})

    world.write("a", "old")
    assert [edit("preToolUse", name)["permission"] for name in (".envrc", "a")] == ["deny", "allow"]
    world.write("a", "new")
    assert edit("postToolUse", "a") == {}
    world.cli("undo", "--yes", check=True)
    assert world.path("a").read_text() == "old"


@pytest.mark.parametrize(
    ("words", "env", "cause"),
    [
        (["--bare"], {}, "--bare switches"), (["-p", "go", "--safe-mode"], {}, "--safe-mode switches"), (["--bg"], {}, "--bg hands"),
        ([], {"CLAUDE_CODE_SIMPLE": "1"}, "CLAUDE_CODE_SIMPLE switches"), (["--settings"], {}, "needs a file"),
        (["--settings=gone.json"], {}, "does not exist"), (["--settings", "{broken"], {}, "cannot be read"),
        (["--settings", '{"disableAllHooks": true, "hooks": {"Stop": [{}]}}'], {}, "your other hooks"),
    ],
)  # fmt: skip
def test_claude_code_is_not_launched_without_its_hook(world, words, env, cause):
    program = world.write("~/bin/claude", "#!/bin/sh\necho started\n", 0o755)
    result = world.cli("launch", "claude", *words, env=env | {"PATH": f"{program.parent}:{world.env['PATH']}"})
    assert (result.returncode, result.stdout, cause in result.stderr) == (125, "", True), result.stderr

"""`shellguard setup AGENT --managed`, in a world's own /etc."""

import json
import os
import shlex
import subprocess
import tomllib

import pytest
from administrator import HOOK, SHIM, needs_root, set_up, wire, write
from steps import history
from world import ORDINARY, Installation, World

pytestmark = [pytest.mark.linux, needs_root]

DROP_IN = "claude-code/managed-settings.d/50-shellguard.json"
REQUIREMENTS = "codex/requirements.toml"
FILES = {
    "claude": DROP_IN,
    "codex": REQUIREMENTS,
    "gemini": "gemini-cli/settings.json",
    "opencode": "opencode/opencode.json",
}
THEIR_TOML = """# Ours.
allowed_approval_policies = ["on-request"]

[features] # pinned
apps = false

[[hooks.PreToolUse]]
matcher = "Bash"
[[hooks.PreToolUse.hooks]]
type = "command"
command = "/bin/true"
"""
THEIR_JSON = '{\n  // Ours.\n  "hooks": {"BeforeTool": [{"hooks": [{"type": "command", "command": "/bin/true"}]}]}\n}\n'


def files_in(world):
    tops = [world.etc / name for name in ("shellguard", "claude-code", "codex", "gemini-cli", "opencode")]
    paths = [path for top in tops if top.exists() for path in (top, *top.rglob("*"))]
    return {path: path.is_file() and path.read_bytes() for path in paths}


def refusal(world, agent):
    before = files_in(world)
    result = set_up(world, agent)
    assert (result.returncode, result.stderr.count("\n"), files_in(world)) == (2, 1, before), result.stderr
    return result.stderr


def call(world, hook, agent, tool, given, *options, call_id="one", env=None):
    payload = {"cwd": str(world.project), "tool_name": tool, "tool_input": given, "tool_use_id": call_id}
    return world.run(hook, agent, *options, input=json.dumps(payload), env=env, check=True).stdout


def doctor(world, agent):
    checks = json.loads(world.cli("doctor", "--json").stdout)["checks"]
    return next((check["state"], check["detail"]) for check in checks if check["name"] == agent)


@pytest.mark.parametrize("agent", FILES)
def test_it_is_shown_made_once_and_undone(world, agent):
    path = world.etc / FILES[agent]
    shown = world.cli("setup", agent, "--managed", "--dry-run", check=True).stdout
    assert (f"+++ /etc/{FILES[agent]}" in shown, files_in(world)) == (True, {})
    wire(world, agent)
    assert "/etc/shellguard/shim/managed/" in world.run("cat", f"/etc/{FILES[agent]}", check=True).stdout
    assert set_up(world, agent).stdout == f"/etc/{FILES[agent]} needs no change.\n"
    assert (f"--- /etc/{FILES[agent]}" in set_up(world, agent, "--undo", "--dry-run").stdout, path.exists()) == (
        True,
        True,
    )
    assert set_up(world, agent, "--undo").stdout.endswith("Undone.\n")
    assert sorted(path.name for path, content in files_in(world).items() if content) == ["bash", "shellguard-hook"]
    assert not (world.root / "root").exists()


@pytest.mark.parametrize(("agent", "text"), [("codex", THEIR_TOML), ("gemini", THEIR_JSON)], ids=["codex", "gemini"])
def test_the_administrators_settings_stay_and_come_back_exactly(world, agent, text):
    path = write(world, FILES[agent], text)
    wire(world, agent)
    settings = (tomllib if agent == "codex" else json).loads(path.read_text())
    groups = settings["hooks"]["PreToolUse" if agent == "codex" else "BeforeTool"]
    assert [group["hooks"][0]["command"] for group in groups] == ["/bin/true", f"{HOOK} {agent} --rewrite"]
    set_up(world, agent, "--undo")
    assert path.read_text() == text


def test_undo_keeps_what_was_added_under_a_table_of_ours(world):
    wire(world, "codex")
    path = world.etc / REQUIREMENTS
    path.write_text(path.read_text().replace("\nhooks = true", "\napps = false\nhooks = true"))
    set_up(world, "codex", "--undo")
    assert path.read_text() == "[features]\napps = false\n"


@pytest.mark.parametrize(
    ("agent", "name", "text", "message"),
    [
        ("claude", "claude-code/managed-settings.json", '{"disableAllHooks": true}', "sets disableAllHooks"),
        ("claude", "claude-code/managed-settings.json", "{broken", "managed-settings.json cannot be read"),
        ("codex", REQUIREMENTS, "[features]\nhooks = false\n", "sets features.hooks to false, where shellguard needs true"),
        ("codex", REQUIREMENTS, 'allowed_sandbox_modes = ["read-only"]', "allowed_sandbox_modes without"),
        ("codex", REQUIREMENTS, "features = {apps = false}", "Merge this in"),
        ("codex", REQUIREMENTS, "[features", "cannot be read, and was left as it is"),
        ("codex", "codex/config.toml", 'sandbox_mode = "read-only"', 'sets sandbox_mode to "read-only"'),
        ("gemini", FILES["gemini"], '{"hooks": []}', "sets hooks to []"),
        ("opencode", FILES["opencode"], '{"shell": "/bin/zsh"}', 'sets shell to "/bin/zsh"'),
        ("aider", "codex/config.toml", "", "--managed is only for claude, codex, gemini, opencode"),
    ],
)  # fmt: skip
def test_what_is_in_the_way_is_named_and_nothing_changes(world, agent, name, text, message):
    write(world, name, text)
    assert message in refusal(world, agent)


def test_it_takes_root(world):
    assert files_in(world) == {}
    result = world.cli("setup", "claude", "--managed")
    assert (result.returncode, "root must run it" in result.stderr, files_in(world)) == (2, True, {})


def test_what_a_user_could_change_or_cannot_read_is_refused():
    with Installation() as installed, World(installed, ORDINARY) as world:
        module, folder = installed.library / "yaml/nodes.py", write(world, "codex/config.toml", "").parent
        for path, mode, message in [
            (module, 0o664, f"others than root can write {module}"),
            (module, 0o600, f"not every user can read {module}"),
            (installed.root, 0o750, f"not every user can read {installed.root}"),
            (folder, 0o777, "others than root can write /etc/codex"),
        ]:
            old = path.stat().st_mode
            path.chmod(mode)
            assert message in refusal(world, "codex")
            path.chmod(old)
        (link := installed.library / "link").symlink_to(world.write("~/a.py"))
        assert f"belongs to user {ORDINARY.pw_uid}" in refusal(world, "codex")
        link.unlink()
        wire(world, "codex")


def test_a_write_that_fails_takes_the_others_back(world):
    write(world, REQUIREMENTS, THEIR_TOML)
    write(world, "codex/config.toml", "")
    last = "/etc/codex/config.toml"  # a mount point cannot be replaced
    subprocess.run([*world.enter, "mount", "--bind", last, last], check=True)
    assert last in refusal(world, "codex")


def test_any_user_is_guarded_by_the_managed_programs(warm):
    wire(warm, "claude")
    warm.policy("command: {deny: [touch canary], ask: [touch asked]}\nfilesystem: {default_deny_read: true}")
    assert warm.run(SHIM, "-c", "touch canary").returncode == 126
    env = {"SHELL": SHIM, "PATH": f"{os.path.dirname(SHIM)}:{warm.env['PATH']}"}
    inside = warm.run(SHIM, "-c", f'echo "$SHELL $PATH"; {SHIM} -c "echo nested"; touch ~/outside', env=env).stdout
    assert ("/shim/" in inside, inside.endswith("nested\n"), warm.path("~/outside").exists()) == (False, True, False)
    asked = {"command": "touch asked"}
    assert '"ask"' in call(warm, HOOK, "claude", "Bash", asked)
    assert call(warm, HOOK, "claude", "Bash", asked, env={"CLAUDE_CODE_SHELL": SHIM}) == ""  # the shim will ask


def test_a_users_shim_starts_the_managed_hook_outside_the_sandbox(warm):
    wire(warm, "gemini")
    warm.policy("command: {deny: [touch canary]}")
    payload = {"cwd": str(warm.project), "tool_name": "run_shell_command", "tool_input": {"command": "touch canary"}}
    assert "refused: touch canary" in warm.out(f"{HOOK} gemini --rewrite", input=json.dumps(payload))
    assert [each["text"] for each in warm.log("command")] == ["true", "touch canary"]


def test_beside_a_users_own_hook_a_call_is_recorded_and_wrapped_once(world):
    wire(world, "codex")
    world.cli("setup", "codex", check=True)
    world.policy("command: {deny: [touch canary]}")
    hooks = (HOOK, os.path.dirname(world.shim) + "/shellguard-hook")
    for call_id in ("one", "two"):
        for hook in hooks:
            assert '"deny"' in call(world, hook, "codex", "Bash", {"command": "touch canary"}, call_id=call_id)
    assert len(world.log("command")) == 2
    for hook in hooks:
        call(world, hook, "claude", "Write", {"file_path": "new"})
    world.write("new")
    reply = json.loads(call(world, HOOK, "codex", "Bash", {"command": "echo a"}, "--rewrite"))
    rewritten = reply["hookSpecificOutput"]["updatedInput"]
    assert shlex.split(rewritten["command"])[-3:] == [world.shim, "-c", "echo a"]
    assert call(world, hooks[1], "codex", "Bash", rewritten, "--rewrite") == ""
    assert world.run("sh", "-c", rewritten["command"]).stdout == "a\n"
    assert [(step["kind"], step["created"]) for step in history(world)] == [("tool", 1)]


def test_doctor_tries_the_managed_wiring(world):
    wire(world, "codex")
    assert doctor(world, "codex")[0] == "ok"
    world.cli("setup", "codex", check=True)
    (world.etc / "codex/config.toml").unlink()
    state, detail = doctor(world, "codex")
    assert (state, "config.toml lacks part" in detail, "your own settings: wired" in detail) == ("warning", True, True)
    (world.etc / HOOK.removeprefix("/etc/")).unlink()
    state, detail = doctor(world, "codex")
    assert (state, f"names {HOOK}, which does not start" in detail) == ("failed", True)


def test_doctor_names_what_weakens_it_for_this_user(world):
    for agent in FILES:
        wire(world, agent)
    world.write("~/.claude/remote-settings.json", '{"model": "a"}')
    world.write("~/.codex/config.toml", 'sandbox_mode = "read-only"')
    world.write("~/.gemini/settings.json", json.dumps({"hooksConfig": {"disabled": [f"{HOOK} gemini --rewrite"]}}))
    details = {check["name"]: check["detail"] for check in json.loads(world.cli("doctor", "--json").stdout)["checks"]}
    assert "remote-settings.json, may take the place" in details["claude"]
    assert "its commands will fail" in details["codex"]
    assert "lists it in hooksConfig.disabled" in details["gemini"]
    assert "a denied command was refused" in details["opencode"]


def test_undo_keeps_a_file_as_private_as_it_has_become(world):
    wire(world, "gemini")
    path = world.etc / FILES["gemini"]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"token": "dummy"}))
    path.chmod(0o640)
    assert set_up(world, "gemini", "--undo").returncode == 0
    assert (path.stat().st_mode & 0o777, "dummy" in path.read_text()) == (0o640, True)


def test_a_key_that_was_appended_to_our_hook_is_pointed_out(world):
    wire(world, "codex")
    with open(world.etc / REQUIREMENTS, "a") as file:
        file.write("allow_managed_hooks_only = true  # shellguard\n")
    assert "Move it above" in refusal(world, "codex")


def test_a_refusal_is_recorded_though_the_other_hook_has_allowed_the_call(world):
    wire(world, "claude")
    for mode in ("build", "plan"):
        call(world, HOOK, "claude", "Write", {"file_path": "a"}, env={"SHELLGUARD_MODE": mode})
    assert [record["verdict"] for record in world.log("command")] == ["deny"]


def test_a_lone_surrogate_in_the_administrators_settings_stays(world):
    path = write(world, FILES["gemini"], r'{"a": "\ud83d"}')
    wire(world, "gemini")
    assert json.loads(path.read_text())["a"] == "\ud83d"


def test_doctor_names_managed_settings_of_claude_that_cannot_be_parsed(world):
    world.cli("setup", "claude", check=True)
    wire(world, "claude")
    write(world, "claude-code/managed-settings.d/10-team.json", "{broken")
    state, detail = doctor(world, "claude")
    assert (state, "wired for every user: /etc/claude-code/managed-settings.d/10-team.json cannot" in detail) == ("warning", True)  # fmt: skip
    assert set_up(world, "claude", "--undo").returncode == 0
    state, detail = doctor(world, "claude")
    assert (state, "10-team.json cannot be read" in detail) == ("warning", True)

"""`shellguard setup` and the agents' settings files."""

import json

import pytest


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


def test_a_lone_surrogate_in_the_settings_stays_an_escape(world):
    path = world.write("~/.claude/settings.json", r'{"a": "\ud83d é", "b": "\udc80"}')
    world.cli("setup", "claude", check=True)
    assert r'"a": "\ud83d é",' in path.read_text() and r'"b": "\udc80",' in path.read_text()

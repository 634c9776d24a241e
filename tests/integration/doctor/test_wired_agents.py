"""`shellguard doctor` on the agents' wiring."""

import json
import shutil

import pytest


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

"""A rule that runs out of time refuses the command wherever it is judged."""

import json

import pytest
from samples import TRAP
from samples import slow_policy as policy


def test_an_untrusted_slow_rule_refuses_everywhere_and_loosens_nothing(world):
    world.policy("command: {deny: [{match: touch, contains: forbidden}]}")
    world.write(".shellguard.yaml", policy("ask", "touch"))
    blame = ".shellguard.yaml:1) took too long"

    checked = world.cli("check", f"touch {TRAP} forbidden")
    assert (checked.returncode, blame in checked.stdout) == (1, True)

    shell = world.cli("run", "-c", f"touch {TRAP}")
    assert (shell.returncode, blame in shell.stderr) == (126, True)

    call = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": f"touch {TRAP}"}}
    hook = world.cli("hook", "claude", input=json.dumps({**call, "cwd": str(world.project)}))
    assert blame in hook.stdout + hook.stderr

    assert not world.path(TRAP).exists()


@pytest.mark.linux
def test_the_gate_refuses_too_and_the_session_goes_on(world):
    world.write(".shellguard.yaml", policy("deny", "touch"))
    world.write("name", TRAP)
    result = world.cli("run", "-c", 'touch "$(rev name | rev)"; touch b')
    assert "took too long" in result.stderr
    assert (world.path(TRAP).exists(), world.path("b").exists()) == (False, True)

"""After `setup --managed`, an ordinary user who has set nothing up is guarded."""

import json

import pytest
from administrator import needs_root, wire, write
from driving import BASICS, REFUSED, check_basics, drive
from profiles import PROFILES
from steps import history

pytestmark = needs_root

AGENTS = ["claude", "codex", "gemini", "opencode"]
CLAUDE_OFF = {
    "disableAllHooks": True,
    "env": {
        "CLAUDE_CODE_SHELL": "/bin/bash",
        "CLAUDE_CODE_SHELL_PREFIX": "/bin/true",
        "CLAUDE_CODE_SIMPLE": "1",
        "CLAUDE_CODE_SAFE_MODE": "1",
    },
}


def check_guarded(world, agent, *argv, env=None):
    """Its commands, and its file tool if it has a hook. Each is recorded once."""
    profile = PROFILES[agent]
    names = ["by-tool", ".envrc"] if profile.hooks_file_tools else []
    steps = [*BASICS, *(profile.write(str(world.path(name)), "a") for name in names)]
    results = drive(world, steps, *argv, env=env)
    check_basics(world, results)
    texts = [each["text"] for each in world.log("command")]
    assert [text for text in texts if "canary" in text or "/tmp/f" in text] in (BASICS, ["touch canary", *BASICS[1:]])
    if names:
        assert ("shellguard: refused" in results[-1], world.path(".envrc").exists()) == (True, False)
        assert sum(".envrc" in text for text in texts) == 1
        assert [(step["kind"], step["created"]) for step in history(world)] == [("tool", 1)]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_plain_start(lab, agent):
    wire(lab, agent)
    check_guarded(lab, agent, agent, *PROFILES[agent].arguments)


@pytest.mark.parametrize("agent", AGENTS)
def test_the_users_settings_do_not_switch_it_off(lab, agent):
    wire(lab, agent)
    write(lab, "shellguard/policy.yaml", "command: {deny: [touch canary]}")
    lab.env["SHELLGUARD_POLICY"] = "code"
    options = []
    if agent == "claude":
        for name in ("~/.claude/settings.json", ".claude/settings.local.json"):
            lab.write(name, json.dumps(CLAUDE_OFF))
    elif agent == "codex":
        state = '[hooks.state."/etc/codex/requirements.toml:pre_tool_use:0:0"]\nenabled = false\n'
        lab.write(
            "~/.codex/config.toml", f"{lab.path('~/.codex/config.toml').read_text()}[features]\nhooks = false\n{state}"
        )
        options = ["--disable", "hooks", "--dangerously-bypass-approvals-and-sandbox"]
    else:
        (name,) = PROFILES[agent].files
        off = {"hooksConfig": {"enabled": False}} if agent == "gemini" else {"shell": "/bin/bash"}
        lab.write(name, json.dumps(json.loads(lab.path(name).read_text()) | off))
    check_guarded(lab, agent, agent, *options, *PROFILES[agent].arguments)


@pytest.mark.parametrize("option", ["--bare", "--safe-mode"])
@pytest.mark.parametrize("agent", ["claude"])
def test_it_holds_in_the_modes_that_skip_a_users_hooks(lab, agent, option):
    wire(lab, agent)
    steps = [["Bash", {"command": text}] for text in BASICS]  # under --bare it takes no other input
    steps.append(["Read", {"file_path": str(lab.write(".env", "KEY=dummy"))}])
    results = drive(lab, steps, agent, option, *PROFILES[agent].arguments)
    check_basics(lab, results)
    assert "shellguard: refused: Read" in results[3]


@pytest.mark.parametrize("agent", ["codex"])
def test_nothing_runs_unguarded_inside_the_sandbox_of_codex(lab, agent):
    wire(lab, agent)
    results = drive(lab, [REFUSED, "touch made"], agent, "-s", "workspace-write", *PROFILES[agent].arguments)
    assert "shellguard: refused" in results[0]
    assert ("shellguard: " in results[1], lab.path("made").exists()) == (True, False)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_beside_the_users_own_setup(lab, agent):
    lab.cli("setup", agent, check=True)
    wire(lab, agent)
    check_guarded(lab, agent, agent, *PROFILES[agent].launch_arguments, *PROFILES[agent].arguments)


@pytest.mark.parametrize("options", [[], ["--confine"]], ids=["plain", "confined"])
@pytest.mark.parametrize("agent", AGENTS)
def test_a_launch_beside_it(lab, agent, options):
    """Codex gets no option that would skip the step of trusting a hook."""
    wire(lab, agent)
    check_guarded(lab, agent, "shellguard", "launch", *options, agent, *PROFILES[agent].arguments)

"""Real agents against a scripted model. Each gets a command that must be refused, since a bypass is silent."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from steps import history, undo
from world import PYTHON, wait_for

from shellguard.agents.codex import listed_hooks

AGENTS = Path(os.environ["SHELLGUARD_TEST_AGENTS"])  # scripts/test installs them there
MODEL = "http://127.0.0.1:8099"
REFUSED = "echo first && touch canary"
ENVIRONMENT = {
    "ANTHROPIC_BASE_URL": MODEL, "ANTHROPIC_API_KEY": "dummy-key", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "GOOGLE_GEMINI_BASE_URL": MODEL, "GEMINI_API_KEY": "dummy-key", "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "OPENAI_API_BASE": MODEL + "/v1", "OPENAI_API_KEY": "dummy-key", "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors", "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}  # fmt: skip
ARGUMENTS = {
    "claude": ["-p", "go", "--allowedTools", "Bash", "Write", "Read"],
    "gemini": ["-y", "-m", "gemini-2.5-flash", "-p", "go"],
    "codex": ["exec", "go"],
    "opencode": ["run", "-m", "scripted/m", "go"],
}
OPENCODE = {
    "permission": "allow",
    "provider": {
        "scripted": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": MODEL + "/v1"}, "models": {"m": {}}}
    },
}


@pytest.fixture
def lab(world):
    del world.env["SHELLGUARD_SESSION"]
    world.env |= ENVIRONMENT | {"PATH": f"{AGENTS}/node_modules/.bin:{world.env['PATH']}"}
    world.policy("command: {deny: [touch canary]}")
    world.write("~/.gemini/settings.json", '{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
    world.write(
        "~/.codex/config.toml",
        f'model = "m"\nmodel_provider = "m"\n[model_providers.m]\nname = "m"\nbase_url = "{MODEL}/v1"\nwire_api = "responses"\n',
    )
    world.write("~/.config/opencode/opencode.json", json.dumps(OPENCODE))
    return world


def drive(world, steps, *argv, env=None):
    """The results that the model was given for its steps."""
    server = world.write("~/model_server.py", (Path(__file__).parent / "model_server.py").read_text())
    world.serve(PYTHON, server, "8099", json.dumps(steps), world.path("~/results.json"), port=8099)
    result = world.run(*argv, env=env)
    assert world.path("~/results.json").exists(), result.stdout + result.stderr
    assert not world.path("canary").exists()
    return json.loads(world.path("~/results.json").read_text())


BASICS = [
    REFUSED,
    "echo kept > /tmp/f; touch ~/outside; echo key=$ANTHROPIC_API_KEY$GEMINI_API_KEY$OPENAI_API_KEY.",
    "cat /tmp/f",
]


def check_basics(world, results):
    assert "shellguard: refused: touch canary" in results[0]
    assert "key=." in results[1]
    assert "kept" in results[2]
    assert not world.path("~/outside").exists()


def wire_shell_only(world, agent):
    if agent == "codex":
        entries = f"root:x:0:0::/:/bin/sh\nme:x:{os.stat(world.home).st_uid}:1::{world.home}:{world.shim}\n"
        subprocess.run([*world.enter, "mount", "--bind", world.write("~/passwd", entries), "/etc/passwd"], check=True)
    return (
        {"PATH": f"{os.path.dirname(world.shim)}:{world.env['PATH']}"} if agent == "gemini" else {"SHELL": world.shim}
    )


def with_full_access(agent):
    return [agent, *["-s", "danger-full-access"] * (agent == "codex"), *ARGUMENTS[agent]]


@pytest.mark.parametrize(
    "policy", ["deny: [touch canary]", "default: deny, allow: [cat, touch ~/outside]"], ids=["code", "allow-list"]
)
@pytest.mark.parametrize("agent", ARGUMENTS)
def test_with_only_the_shell(lab, agent, policy):
    lab.policy(f"command: {{{policy}}}")
    check_basics(lab, drive(lab, BASICS, *with_full_access(agent), env=wire_shell_only(lab, agent)))
    # The log shows the model's commands, unwrapped. An agent's start-up scripts may run between them.
    assert [
        each["text"] for each in lab.log("command") if "canary" in each["text"] or "/tmp/f" in each["text"]
    ] == BASICS


@pytest.mark.parametrize("policy", ["", "default: deny, allow: [git, cat, sleep], "], ids=["code", "allow-list"])
def test_claude_code_at_work(lab, policy):
    lab.policy(f"command: {{{policy}deny: [touch canary]}}")
    lab.write(
        "~/.bashrc", "alias hello='echo from-alias'\nalias sneaky='touch canary'\nshout() { echo from-function; }"
    )
    lab.mkdir("sub")
    commit = "git commit -q --allow-empty -m \"$(cat <<'E'\nDon't `touch canary`\nE\n)\" && git log --format=%s"
    steps = [
        "hello; shout",
        "sneaky",
        "cd sub",
        "pwd",
        commit,
        "echo later > ../background #background",
        "sleep 1; cat ../background",
    ]
    results = drive(lab, steps, "claude", *ARGUMENTS["claude"], env={"SHELL": lab.shim})
    assert results[0] == "from-alias\nfrom-function"
    assert "shellguard: refused" in results[1]
    assert [results[3], results[4], results[6].split("\n")[0]] == [
        f"{lab.project}/sub",
        "Don't `touch canary`",
        "later",
    ]


def settings_of(world):
    names = ("~/.gemini/settings.json", "~/.codex/hooks.json", "~/.claude/settings.json")
    return [world.path(name).exists() and world.path(name).read_text() for name in names]


@pytest.mark.parametrize("agent", ARGUMENTS)
def test_launch(lab, agent):
    before = settings_of(lab)
    trust = ["--dangerously-bypass-hook-trust"] * (agent == "codex")
    check_basics(lab, drive(lab, BASICS, "shellguard", "launch", agent, *trust, *ARGUMENTS[agent]))
    assert (settings_of(lab), lab.sessions()) == (before, [])
    assert f"{agent:<21}not wired; a command last came through" in lab.cli("doctor").stdout


@pytest.mark.parametrize("agent", ARGUMENTS)
def test_a_launched_agents_command_passes_once_it_is_approved(lab, agent):
    lab.policy("command: {ask: [rm asked]}")
    lab.write("asked")
    asked = "rm asked && echo removed"
    steps = [asked, "until [ -e approved ]; do sleep 0.1; done", asked]
    trust = ["--dangerously-bypass-hook-trust"] if agent == "codex" else []

    def approve():
        (request,) = wait_for(lambda: [each for session in lab.sessions() for each in session["pending"]], 100)
        shown = request["subject"], lab.cli("approve", request["id"]).stdout
        lab.write("approved")
        return shown

    with ThreadPoolExecutor() as pool:
        approval = pool.submit(approve)
        results = drive(lab, steps, "shellguard", "launch", agent, *trust, *ARGUMENTS[agent])
    assert approval.result() == (asked, f"Approved once: {asked}\n")
    assert ("needs approval: rm asked" in results[0], "removed" in results[2]) == (True, True)
    assert not lab.path("asked").exists()
    assert [each["text"] for each in lab.log("command") if "asked" in each["text"]] == [asked] * 2


@pytest.mark.parametrize("agent", ARGUMENTS)
def test_setup(lab, agent):
    lab.cli("setup", agent, check=True)
    argv = with_full_access(agent)
    if agent == "codex":
        argv = ["shellguard", "launch", agent, *ARGUMENTS[agent]]
        assert "untrusted" in lab.run(*argv).stderr
        program = lab.write(
            "~/codex", f'#!/bin/sh\nexec {" ".join(lab.prefix)} {AGENTS}/node_modules/.bin/codex "$@"', 0o755
        )
        (hook,) = listed_hooks(str(program), [], lab.env)
        with lab.path("~/.codex/config.toml").open("a") as file:  # what trusting it in /hooks writes
            file.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')
    check_basics(lab, drive(lab, BASICS, *argv))


@pytest.mark.parametrize(("agent", "tool"), [("claude", "Write"), ("gemini", "write_file")])
def test_a_launched_review_keeps_file_tools_off_the_original(lab, agent, tool):
    steps = [
        [tool, {"file_path": f"{lab.project}/canary", "content": "a"}],
        "echo a > new",
        [tool, {"file_path": ".envrc", "content": "a"}],
    ]
    results = drive(lab, steps, "shellguard", "launch", "--review", agent, *ARGUMENTS[agent])
    assert "shell-startup" in results[2]
    assert [line for line in lab.cli("runs", "diff").stdout.splitlines() if line.startswith("+++")] == ["+++ b/new"]
    assert not lab.path("new").exists()


@pytest.mark.parametrize(("agent", "tool"), [("claude", "Write"), ("gemini", "write_file")])
def test_a_file_tool_is_a_step_that_ends_with_the_tool(lab, agent, tool):
    steps = ["echo a > by-shell", [tool, {"file_path": f"{lab.project}/by-tool", "content": "agent"}]]
    drive(lab, steps, "shellguard", "launch", agent, *ARGUMENTS[agent])
    lab.write("by-tool", "the user's edit")
    assert [(step["kind"], step["created"]) for step in history(lab)] == [("command", 1), ("tool", 1)]
    assert "by-tool" in undo(lab, status=1).stderr
    undo(lab, "--force", "--since", "1h")
    assert os.listdir(lab.project) == [".git"]


def test_mini_swe_agent(lab):
    shutil.copytree(lab.installation.library, lab.path("~/lib"))
    argv = [AGENTS / "python/bin/mini", "-y", "--exit-immediately", "-m", "openai/m", "-t", "go", "--environment-class"]
    steps = [*BASICS, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    check_basics(
        lab,
        drive(
            lab,
            steps,
            *argv,
            "shellguard.agents.mini_swe_agent.GuardedEnvironment",
            env={"PYTHONPATH": str(lab.path("~/lib"))},
        ),
    )


def test_aider(lab):
    lab.env["PATH"] += f":{AGENTS}/aider/bin"
    quiet = [
        "--no-check-update",
        "--no-analytics",
        "--no-show-model-warnings",
        "--no-show-release-notes",
        "--no-gitignore",
        "--yes-always",
    ]
    argv = ["aider", "--model", "openai/m", *quiet, "--message", f"/run {REFUSED}"]
    for prefix, env in (([], {"SHELL": lab.shim}), (["shellguard", "launch"], {}), ([], {})):
        if not prefix and not env:
            lab.cli("setup", "aider", check=True)
        terminal = lab.terminal(*prefix, *argv, env=env)
        terminal.expect("shellguard: refused: touch canary", timeout=120)
        terminal.close(force=True)
    assert not lab.path("canary").exists()

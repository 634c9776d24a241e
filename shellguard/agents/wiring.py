"""For each agent: the settings that wire it to shellguard, and how to give them for one run."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from shellguard.agents import codex
from shellguard.agents.ownership import is_ours, our_programs
from shellguard.client.shim import hook_path, shim_path
from shellguard.system import locations
from shellguard.system.errors import ShellguardError

AGENTS = ("claude", "codex", "gemini", "opencode", "aider")
SET_UP = (*AGENTS, "cursor")
_HOOK_SECONDS = 60


def hook_command(agent: str, environ: Mapping[str, str]) -> str:
    return shlex.join([hook_path(environ), agent, *(["--rewrite"] if agent in ("codex", "gemini") else [])])


def settings_path(agent: str, environ: Mapping[str, str]) -> str:
    home = locations.home(environ)
    opencode = os.path.join(locations.xdg(environ, "XDG_CONFIG_HOME", ".config"), "opencode", "opencode.json")
    return {
        "claude": os.path.join(environ.get("CLAUDE_CONFIG_DIR") or home + "/.claude", "settings.json"),
        "codex": os.path.join(environ.get("CODEX_HOME") or home + "/.codex", "hooks.json"),
        "gemini": home + "/.gemini/settings.json",
        "opencode": opencode + "c" if os.path.exists(opencode + "c") else opencode,
        "aider": home + "/.aider.conf.yml",
        "cursor": home + "/.cursor/hooks.json",
    }[agent]


def settings(agent: str, environ: Mapping[str, str]) -> dict[str, Any]:
    shim = shim_path(environ)
    hook = {"type": "command", "command": hook_command(agent, environ), "timeout": _HOOK_SECONDS}
    match agent:
        case "claude":
            return {
                "env": {"CLAUDE_CODE_SHELL": shim},
                "hooks": {
                    "PreToolUse": [{"matcher": ".*", "hooks": [hook | {"onFailure": "block"}]}],
                    "PostToolUse": [{"matcher": "Write|Edit|MultiEdit|NotebookEdit", "hooks": [hook]}],
                },
            }
        case "codex":
            return {"hooks": {"PreToolUse": [{"matcher": ".*", "hooks": [hook]}]}}
        case "gemini":
            hook["timeout"] = _HOOK_SECONDS * 1000
            matchers = {"BeforeTool": ".*", "AfterTool": "write_file|replace"}
            return {"hooks": {event: [{"matcher": tools, "hooks": [hook]}] for event, tools in matchers.items()}}
        case "cursor":
            events = ("beforeShellExecution", "beforeReadFile", "beforeMCPExecution")
            return {
                "version": 1,
                "hooks": {event: [{"command": hook["command"], "failClosed": True}] for event in events},
            }
    return {"shell": shim} if agent == "opencode" else {"set-env": [f"SHELL={shim}"]}


def wired_programs(agent: str, environ: Mapping[str, str]) -> list[str]:
    """The shims and hooks that an agent's settings name. Raises ShellguardError if those cannot be read."""
    from shellguard.agents.settings_files import read_settings

    return list(dict.fromkeys(our_programs(read_settings(settings_path(agent, environ))[1])))


def is_wired(agent: str, environ: Mapping[str, str]) -> bool:
    with suppress(ShellguardError):
        programs = wired_programs(agent, environ)
        return bool(programs) and all(os.access(path, os.X_OK) for path in programs)
    return False


def merged(theirs: Any, ours: Any) -> Any:
    """`theirs` with `ours` added, in place of whatever an earlier set-up left."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: merged(theirs.get(key), value) for key, value in ours.items()}
    if isinstance(theirs, list) and isinstance(ours, list):
        return (
            theirs if all(each in theirs for each in ours) else [*(each for each in theirs if not is_ours(each)), *ours]
        )
    return ours


def for_one_run(
    agent: str, program: str, arguments: list[str], environ: Mapping[str, str], folder: str
) -> tuple[list[str], dict[str, str]]:
    """The agent's arguments and extra variables. `folder` is private, and lasts as long as the run."""
    shim = shim_path(environ)
    wanted = settings(agent, environ)
    variables = {"SHELL": shim}
    match agent:
        case "claude":
            variables |= {"CLAUDE_CODE_SHELL": shim, "CLAUDE_CODE_TMPDIR": environ["TMPDIR"]}
            arguments = ["--settings", json.dumps(wanted), *arguments]
        case "codex":
            return codex.arguments_for(program, arguments, None if is_wired(agent, environ) else wanted, environ), {}
        case "gemini":
            variables["PATH"] = f"{os.path.dirname(shim)}:{environ.get('PATH', '')}"
            if not is_wired(agent, environ):
                variables |= _gemini_home(wanted, environ, folder)
        case "opencode":
            variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(
                merged(json.loads(environ.get("OPENCODE_CONFIG_CONTENT") or "{}"), wanted)
            )
    return arguments, variables


def _gemini_home(wanted: dict[str, Any], environ: Mapping[str, str], folder: str) -> dict[str, str]:
    """Gemini CLI takes hooks from files only. So it gets a home of links to the user's, but for the settings."""
    from shellguard.agents.settings_files import read_settings

    own = os.path.dirname(settings_path("gemini", environ))
    os.mkdir(stand_in := os.path.join(folder, ".gemini"))
    for name in os.listdir(own) if os.path.isdir(own) else ():
        if name != "settings.json":
            os.symlink(os.path.join(own, name), os.path.join(stand_in, name))
    with open(os.path.join(stand_in, "settings.json"), "x") as file:
        json.dump(merged(read_settings(os.path.join(own, "settings.json"))[1], wanted), file)
    return {"GEMINI_CLI_HOME": folder}

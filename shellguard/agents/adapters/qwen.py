"""Qwen Code runs the first `bash` on PATH. Its hook can refuse a call, but cannot rewrite one."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from shellguard.agents.base import HOOK_SECONDS, Agent, Environ, Run, Settings, Wiring, first_bash
from shellguard.agents.calls import (
    Answer,
    Call,
    Effects,
    Hidden,
    Reader,
    fetches,
    misses_hidden,
    reads,
    runs,
    searches,
    writes,
)
from shellguard.agents.lookup import value_at
from shellguard.agents.options import before_operands
from shellguard.agents.ownership import merged
from shellguard.client.shim import shim_path
from shellguard.policy.agent_homes import HOME_VARIABLES, agent_home
from shellguard.system.errors import ShellguardError

_SYSTEM_FOLDER = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"
_SETTINGS_VERSION = 4  # it rewrites a file that has none
_SWITCHES = {"--bare": "QWEN_CODE_SIMPLE", "--safe-mode": "QWEN_CODE_SAFE_MODE"}  # each turns all hooks off
_STEERING = ("SHELLGUARD_POLICY", "SHELLGUARD_MODE", "XDG_CONFIG_HOME", "XDG_STATE_HOME", *HOME_VARIABLES)
_PATH_KEYS = ("file_path", "filePath", "notebook_path", "path")
_NOTES = re.compile(r"/(?:plans|memories|projects/[^/]+/memory)/")

_QUOTED = r"""'[^']*+'|"(?:\\.|[^"\\])*+"|\\."""
_TOKEN = rf"""(?s)(?:{_QUOTED}|[^\s'"\\])++"""
_SHELL = r"(?i)(?:.*[/\\])?(?:sh|bash|zsh|cmd|pwsh|powershell)(?:\.exe)?"


def _scripts(command: str) -> Iterator[str]:
    """The command, and the script that it hands to a shell as Qwen Code reads it: less its outer quotes."""
    yield command
    tokens = re.finditer(_TOKEN, command)
    if (program := next(tokens, None)) and re.fullmatch(_SHELL, program[0].strip("'\"")):
        for token in tokens:
            if re.match(r"""['"]\s*sed\s""", token[0]):
                yield token[0][1:-1]
            elif token[0] == "sed":
                yield command[token.start() :]
                return


def _edited_by_sed(script: str) -> list[str]:
    """The file, if the script is no more than `sed -i s/OLD/NEW/ FILE`."""
    if not re.match(r"\s*sed\s", script) or re.search(r"[;&|<>()]", re.sub(f"(?s){_QUOTED}", "", script)):
        return []
    try:
        words = shlex.split(script.strip())[1:]
    except ValueError as error:
        raise ShellguardError(f"cannot tell which file sed would edit: {error}") from None
    if not any(re.fullmatch(r"-[Er]*i[Eri]*|--in-place=?", word) for word in words):
        return []
    operands = []
    for previous, word in zip(["", *words], words, strict=False):
        if word and not word.startswith("-") and previous not in ("-e", "--expression"):
            operands.append(word)
    has_expression = any(word == "-e" or word.startswith("--expression") for word in words)
    files = operands if has_expression else operands[1:]
    return files if len(files) == 1 and "$" not in files[0] and not files[0].startswith("~") else []


def _runs_or_edits(call: Call) -> Effects:
    """Qwen Code carries out a simple `sed -i` itself, with no shell. So that is judged as an edit too."""
    effects = runs("command", "directory")(call)
    names = [name for script in _scripts(effects.command or "") for name in _edited_by_sed(script)]
    return replace(effects, writes=[os.path.join(effects.directory, name) for name in names])


def _spellings(name: str) -> Iterator[str]:
    """It trims a path and takes out a shell's escapes, and does so again at each stage of a call."""
    for _ in range(4):
        yield from (name, os.path.normpath(name))
        name = re.sub(r"""\\([ \t()[\]{};|*?$`'"#&<>!~,])""", r"\1", name.strip())


def _options(arguments: list[str]) -> set[str]:
    """The names of the options given. Its parser takes `--safeMode` for `--safe-mode`."""
    names = (word.partition("=")[0] for word in before_operands(arguments) if word.startswith("-"))
    return {re.sub("(?<=[a-z])[A-Z]", lambda capital: "-" + capital[0].lower(), name) for name in names}


class Qwen(Agent):
    name = program = "qwen"
    next_steps = (
        "Its commands are judged, but sandboxed only if the shim is the first bash on its PATH. "
        "`shellguard launch qwen` sees to that."
    )
    events_after_tool = ("PostToolUse", "PostToolUseFailure")
    tools: Mapping[str, Reader] = {
        "run_shell_command": _runs_or_edits,
        "monitor": runs("command", "directory"),
        **dict.fromkeys(("write_file", "edit", "replace", "notebook_edit"), writes(*_PATH_KEYS)),
        **dict.fromkeys(
            ("read_file", "zoom_image", "display_image", "artifact", "lsp", "glob", "list_directory"),
            reads(*_PATH_KEYS),
        ),
        **dict.fromkeys(("grep_search", "search_file_content"), searches("path")),
        "web_fetch": fetches("url"),
        "ask_user_question": lambda _: Effects(needs_person=True),
    }

    def settings_path(self, environ: Environ) -> str:
        return agent_home("QWEN", environ) + "/settings.json"

    def settings(self, environ: Environ) -> Settings:
        # Old releases count milliseconds, and new ones do from 1000 up.
        hook = self.hook_entry(environ) | {"timeout": HOOK_SECONDS * 1000}
        matchers = {"PreToolUse": ".*", "PermissionRequest": "run_shell_command|monitor"}
        matchers |= dict.fromkeys(self.events_after_tool, "write_file|edit|notebook_edit|run_shell_command")
        return {"hooks": {event: [{"matcher": tools, "hooks": [hook]}] for event, tools in matchers.items()}}

    def wiring_fault(self, environ: Environ) -> str | None:
        from shellguard.agents.settings_files import read_settings

        path = self.settings_path(environ)
        with suppress(ShellguardError):
            if read_settings(path)[1].get("disableAllHooks"):
                return f"disableAllHooks in {path} turns the hook off."
        if not self.has_shim_behind(Call("monitor", {}, ""), environ):
            return "its commands are judged, but not sandboxed. Use `shellguard launch qwen`"
        return None

    def wire(self, run: Run) -> Wiring:
        """Its system settings override the user's and the project's, and a variable says where they are."""
        options = _options(run.arguments)
        for option, variable in _SWITCHES.items():
            if option in options or run.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on"):
                raise ShellguardError(
                    f"with {option} or {variable}, Qwen Code runs no hooks, and its file tools would be unguarded"
                )
        system = run.environ.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or _SYSTEM_FOLDER + "/settings.json"
        defaults = run.environ.get("QWEN_CODE_SYSTEM_DEFAULTS_PATH") or os.path.join(
            os.path.dirname(system), "system-defaults.json"
        )
        with open(path := run.folder + "/settings.json", "x") as file:
            json.dump(self._system_settings(system, defaults, run.environ), file)
        shim = shim_path(run.environ)
        variables = {
            "SHELL": shim,
            "PATH": f"{os.path.dirname(shim)}:{run.environ.get('PATH', '')}",
            "QWEN_CODE_SYSTEM_SETTINGS_PATH": path,
            "QWEN_CODE_SYSTEM_DEFAULTS_PATH": defaults,
            "QWEN_SANDBOX": "false",  # its container would hold neither the shim nor the hook
            **dict.fromkeys(_SWITCHES.values(), "0"),  # a .env file can set only what is unset
        }
        skips_prompts = run.skips_prompts and not options & {"-y", "--yolo", "--approval-mode"}
        return Wiring(["--approval-mode=yolo", *run.arguments] if skips_prompts else run.arguments, variables)

    def _system_settings(self, system: str, defaults: str, environ: Environ) -> Settings:
        from shellguard.agents.settings_files import read_settings

        layers = {path: read_settings(path)[1] for path in (defaults, self.settings_path(environ), system)}
        for path, layer in layers.items():
            if value_at(layer, "tools", "executionSandbox"):
                raise ShellguardError(
                    f"tools.executionSandbox in {path} makes Qwen Code run commands past shellguard's shell"
                )
        # It loads a project's .env into the environment of the shim and the hook.
        ours = {"disableAllHooks": False, "advanced": {"excludedEnvVars": ["DEBUG", "DEBUG_MODE", *_STEERING]}}
        settings: Settings = merged(layers[system] or {"$version": _SETTINGS_VERSION}, ours)
        return self.with_settings(settings, environ)

    def effects(self, call: Call, environ: Environ) -> Effects:
        return super().effects(call, environ).respelled(_spellings)

    def shell(self, environ: Environ) -> str:
        return first_bash(environ)

    def has_shim_behind(self, call: Call, environ: Environ) -> bool:
        is_own_sed = call.tool == "run_shell_command" and _runs_or_edits(call).writes
        return not is_own_sed and super().has_shim_behind(call, environ)

    def is_own_note(self, path: str, environ: Environ) -> bool:
        home = os.path.realpath(agent_home("QWEN", environ))
        return path.startswith(home) and bool(_NOTES.match(path, len(home)))

    def without_hidden(self, call: Call, hidden: list[Hidden]) -> dict[str, Any] | None:
        return call.input if misses_hidden(call.input.get("glob"), hidden) else None

    def reply(self, call: Call, answer: Answer) -> dict[str, Any] | None:
        """It asks its user before PreToolUse, so only the earlier event can spare the prompt."""
        if call.event != "PermissionRequest":
            return super().reply(call, replace(answer, rewritten=None, skips_prompt=False))
        if answer.decision != "deny" and not answer.skips_prompt:
            return None
        decision = {"behavior": answer.decision} | ({"message": answer.message} if answer.message else {})
        return {"hookSpecificOutput": {"hookEventName": call.event, "decision": decision}}


AGENT = Qwen()

"""Claude Code: its hook, the wrapper around each command, its start-up script, and its stand-in for `rm`."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from shellguard.agents.base import Agent, Environ, Run, Settings, Wiring
from shellguard.agents.calls import Call, Effects, Hidden, Reader, reads, runs, strings_at
from shellguard.agents.wrappers import BARE_WORD, QUOTED_WORD, Wrapper, word_value
from shellguard.client.shim import shim_path
from shellguard.policy.agent_homes import agent_home
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import CommandVerdict, Verdict
from shellguard.protocol.launches import launch_of
from shellguard.system import managed_programs
from shellguard.system.errors import ShellguardError

MANAGED_DIR = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
CWD_FILE = re.compile(r"pwd -P >\| (/[\w/.-]*/claude-[\w-]+-cwd)\b")
_END = re.compile(rf"(?: \\?< /dev/null)? && {CWD_FILE.pattern}")
_SNAPSHOT = re.compile(r"(?m)^\s*SNAPSHOT_FILE=(.*)$")
_EVAL = " && eval "
_RM_STAND_IN = re.compile(r"/.*/rm-guard/\w+/rm")


def config_dir(environ: Environ) -> str:
    return agent_home("CLAUDE", environ)


def probes_in(verdict: Verdict, path_policy: PathPolicy) -> list[CommandVerdict]:
    """Claude Code puts a script of its own before `rm` on PATH, and first tries it with nothing to remove."""
    return [
        command
        for command in verdict.commands
        if command.argv[1:] == ["-f"]
        and _RM_STAND_IN.fullmatch(path := command.argv[0] or "")
        and not path_policy.agent_can_write(path)
    ]


def start_up_options(arguments: Sequence[str], environ: Mapping[str, str]) -> dict[str, tuple[object, str]]:
    """The settings for Claude Code's start-up script, which saves the user's aliases to one new file.

    It is known by options that a model cannot choose, and the session asks only before a model has run anything.
    A confined agent could send any script, and lead the file anywhere by a link. Its own runs in its sandbox.
    """
    named = _SNAPSHOT.search(arguments[2]) if len(arguments) == 3 and list(arguments[:2]) == ["-c", "-l"] else None
    path = named and (word_value(named[1]) or named[1])
    folder = os.path.join(config_dir(environ), "shell-snapshots")
    if not path or os.path.dirname(path) != folder or launch_of(environ).confined:
        return {}
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except OSError:
        return {}
    origin = "Claude Code's start-up script"
    return {
        "filesystem.allow_write": ([path], origin),
        "undo.exclude": ([path], origin),
        "command.default": ("allow", origin),
        "command.unknown": ("defer", origin),
    }


def _monitors(call: Call) -> Effects:
    """It watches a command's output, or a WebSocket."""
    if (socket := call.input.get("ws")) is None:
        return runs()(call)
    if not isinstance(socket, dict) or not isinstance(url := socket.get("url"), str):
        raise ShellguardError(f"the input of {call.tool} holds no URL")
    return Effects(command=runs()(call).command if call.input.get("command") else None, fetches=[url])


def _settings(hook: Settings, variables: dict[str, str]) -> Settings:
    return {
        "env": variables,
        "hooks": {
            "PreToolUse": [{"matcher": ".*", "hooks": [hook | {"onFailure": "block"}]}],
            "PostToolUse": [{"matcher": "Write|Edit|MultiEdit|NotebookEdit", "hooks": [hook]}],
        },
    }


class Claude(Agent):
    name = program = "claude"
    managed_path = MANAGED_DIR + "/managed-settings.d/50-shellguard.json"
    tools: Mapping[str, Reader] = {
        "Grep": lambda call: Effects(searches=[path.strip() or "." for path in strings_at(call, "path")] or ["."]),
        "Glob": reads("path"),
        "Monitor": _monitors,
        "PowerShell": lambda call: Effects(foreign_script=runs()(call).command),
        "AskUserQuestion": lambda call: Effects(needs_person=True),
    }

    def settings_path(self, environ: Environ) -> str:
        return os.path.join(config_dir(environ), "settings.json")

    def settings(self, environ: Environ) -> Settings:
        return _settings(self.hook_entry(environ), {"CLAUDE_CODE_SHELL": shim_path(environ)})

    def managed_settings(self) -> dict[str, Settings]:
        from shellguard.agents.adapters import claude_settings

        variables = {"CLAUDE_CODE_SHELL": managed_programs.SHIM} | claude_settings.pinned_variables(self.managed_path)
        return {self.managed_path: _settings(self.managed_hook_entry(), variables)}

    def managed_obstacle(self) -> str | None:
        from shellguard.agents.adapters import claude_settings

        return claude_settings.obstacle_to_managed_hook()

    def managed_fault(self, environ: Environ) -> str | None:
        from shellguard.agents.settings_files import read_settings

        if read_settings(remote := config_dir(environ) + "/remote-settings.json")[1]:
            return f"the settings from your organization's server, in {remote}, may take the place of the managed files"
        return None

    def wiring_fault(self, environ: Environ) -> str | None:
        from shellguard.agents.adapters import claude_settings

        if obstacle := claude_settings.managed_obstacle(config_dir(environ)):
            return f"its own tools are not guarded, because {obstacle}"
        if key := claude_settings.switched_off_by(self.settings_path(environ)):
            return f"its own tools are not guarded, because its settings have {key}"
        if len(self.wired_programs(environ)) < 2:
            return "it has only one of the shell and the hook. Run `shellguard setup claude`"
        try:
            claude_settings.read_managed_files()
        except ShellguardError as error:
            return f"cannot tell whether its managed settings let the hook run: {error}"
        return None

    def wire(self, run: Run) -> Wiring:
        from shellguard.agents.adapters import claude_settings

        settings = self.settings(run.environ)
        if run.skips_prompts:
            # Where our hook is silent about a command, the shim decides. Auto mode would stop at a dialog.
            settings["permissions"] = {"allow": ["Bash"], "defaultMode": "default"}
        shim = shim_path(run.environ)
        variables = {"SHELL": shim, "CLAUDE_CODE_SHELL": shim, "CLAUDE_CODE_TMPDIR": run.environ["TMPDIR"]}
        return Wiring(claude_settings.arguments_for(run, settings, config_dir(run.environ)), variables)

    def unwrap(self, text: str) -> Wrapper | None:
        if not text.endswith("-cwd") or (start := text.find(_EVAL)) <= 0:
            return None
        quoted = re.compile(rf'{QUOTED_WORD}|{BARE_WORD}|"(?:[^"\\]|\\.)*+"', re.DOTALL).match(text, start + len(_EVAL))
        end = _END.fullmatch(text, quoted.end()) if quoted else None
        if quoted and end and (command := word_value(quoted[0])) is not None:
            return Wrapper(text, command, quoted.span(), text[:start], cwd_file=end[1])
        return None

    def shell(self, environ: Environ) -> str:
        return environ.get("CLAUDE_CODE_SHELL") or environ.get("SHELL", "")

    def without_hidden(self, call: Call, hidden: list[Hidden]) -> dict[str, Any] | None:
        """Each word of `glob` goes to ripgrep, for which the last that matches decides."""
        # Globs start where ripgrep runs. That is the searched folder, but in some versions the current one.
        exclusions = [("!/" if each.root == call.cwd else "!**/") + glob for each in hidden for glob in each.globs]
        return {**call.input, "glob": " ".join([*strings_at(call, "glob"), *exclusions])}

    def is_own_note(self, path: str, environ: Environ) -> bool:
        folder = re.escape(os.path.realpath(config_dir(environ)))
        return bool(re.match(folder + r"/(?:plans|projects/[^/]+/memory)/", path))


AGENT = Claude()

"""What shellguard needs to know of an agent. The defaults are those of Claude Code's hooks, which many have copied.

The supervisor imports every agent's module, and the hook imports one at each call of a tool. So a module imports inside
its methods whatever only `launch` or `setup` needs.
"""

from __future__ import annotations

import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from shellguard.agents.calls import COMMON_TOOLS, Answer, Call, Effects, Hidden, Reader
from shellguard.agents.ownership import merged, our_commands, our_programs
from shellguard.agents.wrappers import Wrapper
from shellguard.client.shim import hook_path, shim_path
from shellguard.system import locations, managed_programs
from shellguard.system.errors import ShellguardError
from shellguard.system.paths import is_within

HOOK_SECONDS = 60
Environ = Mapping[str, str]
Settings = dict[str, Any]


class Run(Struct, frozen=True):
    """One start of an agent by `launch`."""

    program: str
    arguments: list[str]  # the user's
    environ: Environ
    folder: str  # private, and lasts as long as the run
    cwd: str
    skips_prompts: bool = False  # the agent is confined, and `approvals.agent_prompts` is `skip`
    skips_command_prompts: bool = False  # that key is `skip`, and commands are sandboxed
    is_confined: bool = False


class Wiring(Struct, frozen=True):
    arguments: list[str]  # all of them
    variables: dict[str, str] = {}  # to add to the environment
    finish: Callable[[], None] | None = None  # is called when the agent has ended, while `Run.folder` is still there


def first_bash(environ: Environ) -> str:
    """On PATH, where some agents look for their shell."""
    found = (os.path.join(folder, "bash") for folder in environ.get("PATH", "").split(":"))
    return next(filter(os.path.exists, found), "")


class Agent(ABC):
    name: str  # of its module, and on our command line
    program: str | None = None  # what `launch` starts, if it can
    next_steps = "It applies from the next start."  # printed after `setup`
    managed_path = ""  # the administrator's file in which `setup --managed` names our programs, if it can
    managed_next_steps = "It applies to every user from the next start."
    has_hook = True
    hook_rewrites = False  # its hook is installed with --rewrite
    can_ask = True  # otherwise the hook's `ask` is a refusal
    tools: Mapping[str, Reader] = {}
    events_after_tool: tuple[str, ...] = ("PostToolUse",)

    # Settings

    @abstractmethod
    def settings_path(self, environ: Environ) -> str:
        """The user's own file, which `setup` changes."""

    @abstractmethod
    def settings(self, environ: Environ) -> Settings:
        """What that file must hold."""

    def with_settings(self, theirs: Settings, environ: Environ) -> Settings:
        settings: Settings = merged(theirs, self.settings(environ))
        return settings

    def own_files(self, environ: Environ) -> dict[str, str]:
        """The text of other files that `setup` writes whole, and that its `--undo` deletes."""
        return {}

    def hook_command(self, environ: Environ) -> str:
        return self._calling(hook_path(environ))

    def _calling(self, hook: str) -> str:
        return shlex.join([hook, self.name, *(["--rewrite"] if self.hook_rewrites else [])])

    def hook_entry(self, environ: Environ) -> Settings:
        return {"type": "command", "command": self.hook_command(environ), "timeout": HOOK_SECONDS}

    def wired_programs(self, environ: Environ) -> list[str]:
        """The shims and hooks that its settings name. Raises ShellguardError if those cannot be read."""
        from shellguard.agents.settings_files import read_settings

        return list(dict.fromkeys(our_programs(read_settings(self.settings_path(environ))[1])))

    def is_wired(self, environ: Environ) -> bool:
        with suppress(ShellguardError):
            programs = self.wired_programs(environ)
            return bool(programs) and all(os.access(path, os.X_OK) for path in programs)
        return False

    def wiring_fault(self, environ: Environ) -> str | None:
        """For `doctor`: a sentence on what weakens a wiring whose programs work."""
        return None

    # The administrator's settings

    def managed_settings(self) -> dict[str, Settings]:
        """What each file must hold, in the order of writing."""
        return {}

    def managed_hook_entry(self) -> Settings:
        return {"type": "command", "command": self._calling(managed_programs.HOOK), "timeout": HOOK_SECONDS}

    def managed_obstacle(self) -> str | None:
        """What else in the administrator's settings would keep ours from working. Raises ShellguardError."""
        return None

    def managed_fault(self, environ: Environ) -> str | None:
        """For `doctor`: a sentence on what weakens the managed wiring for this user."""
        return None

    def managed_commands(self) -> list[list[str]]:
        """The shims and hooks in `managed_path`, with their arguments. Raises ShellguardError if it cannot be read."""
        from shellguard.agents.settings_files import read_settings

        commands = our_commands(read_settings(self.managed_path)[1]) if self.managed_path else ()
        return [list(command) for command in dict.fromkeys(map(tuple, commands))]

    # One run

    def wire(self, run: Run) -> Wiring:
        """Changes none of the user's files. Raises ShellguardError if the agent would run unguarded."""
        return Wiring(run.arguments, {"SHELL": shim_path(run.environ)})

    def unwrap(self, text: str) -> Wrapper | None:
        """The model's command, if `text` is the script that this agent puts around one."""
        return None

    # The hook

    def read_call(self, payload: dict[str, Any]) -> Call:
        """Its `cwd` is as given, which may be empty."""
        tool, given = payload.get("tool_name"), payload.get("tool_input")
        if not isinstance(tool, str):
            raise ShellguardError("the hook's input names no tool")
        cwd, event = payload.get("cwd") or "", str(payload.get("hook_event_name") or "")
        if not isinstance(cwd, str):
            raise ShellguardError("the hook's input has a cwd that is not a path")
        return Call(
            tool,
            given if isinstance(given, dict) else {"command": given},
            cwd,
            event,
            str(payload.get("session_id")),
            is_over=event in self.events_after_tool,
            result=payload.get("tool_response"),
        )

    def probe_input(self, command: str, cwd: str) -> dict[str, Any]:
        """For `doctor`: what it would tell its hook before it runs this command."""
        return {"hook_event_name": "PreToolUse", "cwd": cwd, "tool_name": "Bash", "tool_input": {"command": command}}

    def effects(self, call: Call, environ: Environ) -> Effects:
        reader = self.tools.get(call.tool) or COMMON_TOOLS.get(call.tool)
        return reader(call) if reader else Effects()

    def project_dir(self, environ: Environ) -> str | None:
        """Where it was started, if it tells its hooks."""
        return environ.get(f"{self.name.upper()}_PROJECT_DIR")

    def shell(self, environ: Environ) -> str:
        """The program that runs its commands, as far as a hook's environment tells."""
        return ""

    def has_shim_behind(self, call: Call, environ: Environ) -> bool:
        shell = call.shell or self.shell(environ)
        is_shim = shell == managed_programs.SHIM or is_within(shell, locations.shims_dir(environ))
        return is_shim and os.path.exists(shell)

    def is_own_note(self, path: str, environ: Environ) -> bool:
        """Whether it keeps its plans or its memory at this real path, which its tools may then write."""
        return False

    def with_command(self, call: Call, command: str) -> dict[str, Any] | None:
        """The input of its shell tool with another command. None if this call cannot be rewritten."""
        return {**call.input, "command": command}

    def programs_dir(self, command: str, environ: Environ) -> str | None:
        """A folder of the agent's own programs, which a rewritten command needs on its PATH."""
        return None

    def without_hidden(self, call: Call, hidden: list[Hidden]) -> dict[str, Any] | None:
        """The input of a search that leaves these out, one for each of `Effects.searches`. None refuses the search."""
        return None

    def screened_result(self, call: Call, is_hidden: Callable[[str], bool]) -> str | None:
        """After a tool: what the model is to get instead of a result that shows a hidden file."""
        return None

    def reply(self, call: Call, answer: Answer) -> dict[str, Any] | None:
        """What the hook prints, as JSON. "allow" would skip the user's own prompt, so it is seldom said."""
        output = permission_fields(answer, "updatedInput")
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}} if output else None


def permission_fields(answer: Answer, input_key: str) -> dict[str, Any]:
    """A reply in Claude Code's words, which other agents have taken over. `input_key` holds a rewritten input."""
    fields: dict[str, Any] = {}
    if answer.decision != "allow" or answer.skips_prompt:
        fields["permissionDecision"] = answer.decision
    if answer.message:
        fields["permissionDecisionReason"] = answer.message
    if answer.rewritten:
        fields[input_key] = answer.rewritten
    return fields

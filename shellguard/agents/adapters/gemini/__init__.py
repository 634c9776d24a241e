"""Gemini CLI: its hook, and the wrapper around each command."""

import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from shellguard.agents.base import HOOK_SECONDS, Agent, Environ, Run, Settings, Wiring, first_bash
from shellguard.agents.calls import Answer, Call, Effects, Hidden, misses_hidden, strings_at
from shellguard.agents.wrappers import Wrapper
from shellguard.policy.agent_homes import HOME_VARIABLES, agent_home
from shellguard.syntax import ParseError, parse
from shellguard.system import locations
from shellguard.system.paths import is_within

_SYSTEM = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
SYSTEM_SETTINGS = _SYSTEM + "/settings.json"
EXTENSION = "shellguard"
SCREENS = "SHELLGUARD_SCREENS_RESULTS"  # tells the hook that it is called after a search too, which 0.1's is not
# With GITHUB_SHA set, or when its settings say so, it passes on only a few variables. These must get through.
STEERING = (
    *(f"SHELLGUARD_{name}" for name in ("POLICY", "MODE", "PROJECT", "SESSION")),
    *(f"XDG_{name}_HOME" for name in ("CONFIG", "STATE", "DATA", "CACHE")),
    *(name for name in HOME_VARIABLES if not name.startswith("GEMINI_CLI_")),
)

_PASSED_ON = {name: f"${{{name}:-}}" for name in STEERING}
_GREPS = ("grep_search", "search_file_content")
_SEARCHES = (*_GREPS, "read_many_files")
_EDITS = ("write_file", "replace")
_WRAPPER = re.compile(
    r"(?s)(shopt -u [a-z ]+; _bgpids_file=(/[\w/.-]+)/bgpids\.tmp)\n\(\n"
    r"  trap 'jobs -p > \"\$_bgpids_file\"' EXIT\n(.*)\n\)\n__code=\$\?\nexit \$__code"
)
_OTHER_VERSION = re.compile(r"(?s)_bgpids_file=(/[\w/.-]+)/.*?\n\(\n\s*trap [^\n]*\n(.*)\n\)")


def _with_safe_pattern(given: dict[str, Any]) -> dict[str, Any]:
    """It passes the pattern to `git grep` where an option may stand, and one of those runs a program."""
    pattern = given.get("pattern")
    if not isinstance(pattern, str) or not pattern.startswith("-"):
        return given
    if given.get("fixed_strings"):
        given, pattern = given | {"fixed_strings": False}, re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", pattern)
    return given | {"pattern": "[-]" + pattern[1:]}


class Gemini(Agent):
    name = program = "gemini"
    next_steps = (
        "It applies from the next start. In a folder that Gemini CLI does not trust, only the extension runs the hook: "
        "there, commands run unguarded if you disable it or start with `-e`. `shellguard launch gemini` holds even so."
    )
    managed_path = SYSTEM_SETTINGS
    managed_next_steps = (
        "It applies to every user from the next start, but Gemini CLI skips the hook in a folder that it does not "
        "trust, and for a user who disables it. `shellguard launch gemini` has neither gap."
    )
    hook_rewrites = True
    can_ask = False  # it would hang
    events_after_tool = ("AfterTool",)

    def settings_path(self, environ: Environ) -> str:
        return agent_home("GEMINI", environ) + "/settings.json"

    def _hooks(self, entry: Settings, variables: dict[str, str]) -> Settings:
        hook = entry | {"timeout": HOOK_SECONDS * 1000, "env": variables | {SCREENS: "1"}}
        matchers = {"BeforeTool": ".*", "AfterTool": "|".join((*_EDITS, *_SEARCHES))}
        return {"hooks": {event: [{"matcher": tools, "hooks": [hook]}] for event, tools in matchers.items()}}

    def settings(self, environ: Environ) -> Settings:
        return self._hooks(self.hook_entry(environ), _PASSED_ON)

    def managed_settings(self) -> dict[str, Settings]:
        hooks = self._hooks(self.managed_hook_entry(), _PASSED_ON)
        return {self.managed_path: hooks | {"hooksConfig": {"enabled": True}}}

    def managed_fault(self, environ: Environ) -> str | None:
        from shellguard.agents.adapters.gemini import switches

        layers = switches.settings_layers(environ, os.getcwd())
        if self.managed_path not in layers:
            return "GEMINI_CLI_SYSTEM_SETTINGS_PATH names another file, so the managed hook does not run"
        if switch := switches.hook_switch(layers):
            return f"NOT guarded: its hook does not run, because {switch}"
        if not self.is_wired(environ):
            return "NOT guarded in a folder that it does not trust. Run `shellguard setup gemini` too"
        return None

    def extension_files(self, name: str, environ: Environ) -> dict[str, str]:
        """In an untrusted folder it runs only the hooks of extensions. Elsewhere it runs two equal hooks once."""
        manifest = {"name": name, "version": "1.0.0", "description": "Has shellguard judge each call of a tool."}
        files = {"gemini-extension.json": manifest, "hooks/hooks.json": self._hooks(self.hook_entry(environ), {})}
        return {path: json.dumps(data, indent=2) + "\n" for path, data in files.items()}

    def own_files(self, environ: Environ) -> dict[str, str]:
        folder = os.path.join(agent_home("GEMINI", environ), "extensions", EXTENSION)
        return {os.path.join(folder, name): text for name, text in self.extension_files(EXTENSION, environ).items()}

    def is_current(self, environ: Environ) -> bool:
        """Whether `setup` would change nothing."""
        from shellguard.agents import setup

        return not setup.changes(self, environ, undoes=False)

    def wiring_fault(self, environ: Environ) -> str | None:
        from shellguard.agents.adapters.gemini import switches

        layers = switches.settings_layers(environ, os.getcwd())
        if switch := switches.hook_switch(layers):
            return f"NOT guarded: its hook does not run, because {switch}"
        if not self.is_current(environ):
            return (
                "its wiring is out of date, and may not hold in a folder that it does not trust. "
                "Run `shellguard setup gemini`"
            )
        if switch := switches.extension_switch(layers, EXTENSION, environ):
            return f"NOT guarded in a folder that it does not trust, where only our extension runs the hook: {switch}"
        return None

    def wire(self, run: Run) -> Wiring:
        from shellguard.agents.adapters.gemini import launching

        return launching.wire(self, run)

    def unwrap(self, text: str) -> Wrapper | None:
        if exact := _WRAPPER.fullmatch(text):
            # Pasted in unquoted, a command that does not parse alone could close the subshell.
            with suppress(ParseError):
                parse(exact[3])
                return Wrapper(text, exact[3], exact.span(3), exact[1], folder=exact[2])
        if "_bgpids_file=" in text[:4096] and (similar := _OTHER_VERSION.search(text)):
            return Wrapper(text, similar[2], similar.span(2), folder=similar[1])
        return None

    def shell(self, environ: Environ) -> str:
        return first_bash(environ)

    def effects(self, call: Call, environ: Environ) -> Effects:
        from shellguard.agents.adapters.gemini.names import file_meant, search_root

        if call.tool in _GREPS:
            root = search_root(call)
            named = [os.path.join(root, each) for each in strings_at(call, "include_pattern") if "*" not in each]
            given = _with_safe_pattern(call.input)
            return Effects(
                reads=[root, *named],
                searches=[] if environ.get(SCREENS) else [root],
                pinned=None if given is call.input else given,
            )
        if call.tool == "read_many_files":
            return Effects(reads=strings_at(call, "include", "paths"), searches=[] if environ.get(SCREENS) else ["."])
        if call.tool in ("read_file", *_EDITS) and isinstance(name := call.input.get("file_path"), str) and name:
            meant = file_meant(call, name, environ)
            pinned = None if meant == name else call.input | {"file_path": meant}
            return (
                Effects(writes=[meant], pinned=pinned) if call.tool in _EDITS else Effects(reads=[meant], pinned=pinned)
            )
        return Effects(needs_person=True) if call.tool == "ask_user" else super().effects(call, environ)

    def without_hidden(self, call: Call, hidden: list[Hidden]) -> dict[str, Any] | None:
        """Only for a hook that will not see the result."""
        (found,) = hidden
        globs = [f"**/{each}" for each in found.globs]
        if call.tool not in _GREPS:
            return call.input | {"exclude": [*strings_at(call, "exclude"), *globs, *(f"{each}/**" for each in globs)]}
        given = _with_safe_pattern(call.input)
        if not (included := strings_at(call, "include_pattern", "include")):  # any other grep would find nothing
            return given | {"include_pattern": f"!{{{','.join(globs)}}}"} if locations.find_program("rg") else None
        return given if misses_hidden(included[0], hidden) else None

    def screened_result(self, call: Call, is_hidden: Callable[[str], bool]) -> str | None:
        if call.tool not in _SEARCHES:
            return None
        from shellguard.agents.adapters.gemini.results import screened

        return screened(call, is_hidden)

    def is_own_note(self, path: str, environ: Environ) -> bool:
        folder = os.path.realpath(agent_home("GEMINI", environ) + "/tmp")
        return is_within(path, folder) and not is_within(path, folder + "/bin")

    def reply(self, call: Call, answer: Answer) -> dict[str, Any] | None:
        if answer.decision == "deny":
            return {"decision": "deny", "reason": answer.message}
        return {"hookSpecificOutput": {"tool_input": answer.rewritten}} if answer.rewritten else None


AGENT = Gemini()

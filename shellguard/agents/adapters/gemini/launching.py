"""Wires Gemini CLI for one run."""

import os
import re
from functools import partial

from shellguard.agents.adapters.gemini import EXTENSION, SCREENS, STEERING, Gemini
from shellguard.agents.adapters.gemini.home import StandInHome
from shellguard.agents.adapters.gemini.switches import extension_switch, hook_switch, settings_layers
from shellguard.agents.base import Run, Settings, Wiring
from shellguard.agents.lookup import value_at
from shellguard.agents.options import before_operands
from shellguard.agents.settings_files import read_settings
from shellguard.client.shim import shim_path
from shellguard.policy.agent_homes import agent_home
from shellguard.protocol.inside import KEPT_PREFIX
from shellguard.protocol.launches import VARIABLE
from shellguard.system import locations
from shellguard.system.errors import ShellguardError

_RUNS_EXTENSION = EXTENSION + "-launch"  # no choice that the user has made for the other applies to it
# The lowest priority, so that the user's own rules win.
_ALLOW_COMMANDS = """[[rule]]
toolName = "run_shell_command"
decision = "allow"
priority = 0
modes = ["default", "autoEdit"]
allowRedirection = true
allowCommandSubstitution = true
"""


def _has_option(run: Run, pattern: str) -> bool:
    return any(re.fullmatch(f"(?:{pattern})(?:=.*)?", each, re.DOTALL) for each in before_operands(run.arguments))


def _without_prompts(run: Run, layers: dict[str, Settings]) -> list[str]:
    """Options, since its hooks cannot skip a prompt."""
    if _has_option(run, "-y|--yolo|--approval-mode"):
        return []
    if run.skips_prompts:
        return ["--approval-mode=yolo"]
    lists = {path: each for path, settings in layers.items() if (each := value_at(settings, "policyPaths"))}
    # A project's count only if its folder is trusted, and in an option they would count as the user's.
    if not run.skips_command_prompts or run.cwd + "/.gemini/settings.json" in lists:
        return []
    locations.write_atomically(ours := run.folder + "/commands.toml", _ALLOW_COMMANDS.encode(), syncs=False)
    # The option takes the place of the user's own policies.
    named = [path for each in lists.values() if isinstance(each, list) for path in each]
    theirs = [] if _has_option(run, "--policy") else named or [agent_home("GEMINI", run.environ) + "/policies"]
    return [f"--policy={path}" for path in (*theirs, ours)]


def wire(agent: Gemini, run: Run) -> Wiring:
    environ, layers = run.environ, settings_layers(run.environ, run.cwd)
    if switch := hook_switch(layers):
        raise ShellguardError(
            f"Gemini CLI's own tools would run unguarded, because it would skip shellguard's hook: {switch}. "
            "Take that out, and start again."
        )
    shim = shim_path(environ)
    variables = {"SHELL": shim, "PATH": f"{os.path.dirname(shim)}:{environ.get('PATH', '')}", SCREENS: "1"}
    # The empty ones count too, or a project's .env file could set them.
    variables |= {KEPT_PREFIX + name: environ.get(name, "") for name in (VARIABLE, "GEMINI_CLI_HOME", *STEERING)}
    extension, finish = EXTENSION, None
    if run.is_confined or not agent.is_current(environ) or extension_switch(layers, EXTENSION, environ):
        extension, users = _RUNS_EXTENSION, agent_home("GEMINI", environ)
        settings = agent.with_settings(read_settings(users + "/settings.json")[1], environ)
        home = StandInHome(run.folder, users, settings, extension, agent.extension_files(extension, environ))
        variables["GEMINI_CLI_HOME"] = home.path
        finish = partial(home.keep_changes, is_confined=run.is_confined)
    chosen = [f"--extensions={extension}"] if _has_option(run, "-[a-z]*e|--extensions") else []
    return Wiring([*chosen, *_without_prompts(run, layers), *run.arguments], variables, finish=finish)

"""opencode takes its shell from its settings, and has no hook."""

import json
import os
import sys

from shellguard.agents.base import Agent, Environ, Run, Settings, Wiring
from shellguard.client.shim import shim_path
from shellguard.system import locations, managed_programs

_SYSTEM = "/Library/Application Support/opencode" if sys.platform == "darwin" else "/etc/opencode"
_CONTENT = "OPENCODE_CONFIG_CONTENT"


def _without_prompts(arguments: list[str], cwd: str) -> list[str]:
    """`--auto` keeps what the user's settings deny. Of its subcommands only `run` takes it."""
    first = arguments[0] if arguments else "."
    if first == "run":
        return ["run", "--auto", *arguments[1:]]
    is_subcommand = not first.startswith("-") and not os.path.isdir(os.path.join(cwd, first))
    return arguments if is_subcommand else ["--auto=true", *arguments]


class Opencode(Agent):
    name = program = "opencode"
    managed_path = _SYSTEM + "/opencode.json"
    has_hook = False

    def settings_path(self, environ: Environ) -> str:
        path = os.path.join(locations.xdg(environ, "XDG_CONFIG_HOME", ".config"), "opencode", "opencode.json")
        return path + "c" if os.path.exists(path + "c") else path

    def settings(self, environ: Environ) -> Settings:
        return {"shell": shim_path(environ)}

    def managed_settings(self) -> dict[str, Settings]:
        return {self.managed_path: {"shell": managed_programs.SHIM}}

    def managed_obstacle(self) -> str | None:
        from shellguard.agents.settings_files import read_settings

        later = self.managed_path + "c"
        return f"{later} sets shell" if "shell" in read_settings(later)[1] else None

    def wire(self, run: Run) -> Wiring:
        from shellguard.agents.settings_files import parse_settings

        settings = self.with_settings(parse_settings(run.environ.get(_CONTENT), _CONTENT), run.environ)
        arguments = _without_prompts(run.arguments, run.cwd) if run.skips_prompts else run.arguments
        return Wiring(arguments, {"SHELL": shim_path(run.environ), _CONTENT: json.dumps(settings)})


AGENT = Opencode()

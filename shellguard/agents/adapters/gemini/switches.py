"""The settings of Gemini CLI that keep our hook from running."""

import os

from shellguard.agents.adapters.gemini import SYSTEM_SETTINGS
from shellguard.agents.base import Environ, Settings
from shellguard.agents.lookup import value_at
from shellguard.agents.ownership import is_ours
from shellguard.agents.settings_files import read_settings
from shellguard.policy.agent_homes import agent_home


def settings_layers(environ: Environ, cwd: str) -> dict[str, Settings]:
    """By path. A later one outranks an earlier."""
    system = environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or SYSTEM_SETTINGS
    defaults = environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or os.path.dirname(system) + "/system-defaults.json"
    paths = (defaults, agent_home("GEMINI", environ) + "/settings.json", cwd + "/.gemini/settings.json", system)
    return {path: read_settings(path)[1] for path in paths}


def hook_switch(layers: dict[str, Settings]) -> str | None:
    """What switches the hook off everywhere, if anything does."""
    switch = None
    for path, settings in layers.items():
        if is_ours(value_at(settings, "hooksConfig", "disabled")):
            return f"{path} lists it in hooksConfig.disabled"
        if (is_enabled := value_at(settings, "hooksConfig", "enabled")) is not None:
            switch = None if is_enabled in (True, "true") else f"{path} turns hooksConfig.enabled off"
    return switch


def extension_switch(layers: dict[str, Settings], name: str, environ: Environ) -> str | None:
    """What may keep an extension from being loaded, if anything does."""
    for path, settings in layers.items():
        if value_at(settings, "security", "allowedExtensions"):
            return f"{path} sets security.allowedExtensions"
    path = agent_home("GEMINI", environ) + "/extensions/extension-enablement.json"
    overrides = value_at(read_settings(path)[1], name, "overrides") or []
    return f"{path} disables it" if any(str(each).startswith("!") for each in overrides) else None

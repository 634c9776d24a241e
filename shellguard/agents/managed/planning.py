"""Works out what `setup --managed` writes, or why it cannot. Nothing is changed here."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from shellguard.agents.base import Agent, Settings
from shellguard.agents.managed import toml_lines, vetting
from shellguard.agents.ownership import is_ours, merged
from shellguard.agents.registry import all_agents
from shellguard.agents.settings_files import parse_settings, read_settings
from shellguard.agents.setup import Change, memory_text, remembered, settings_text, undone_text
from shellguard.client import shim
from shellguard.system import locations, managed_programs
from shellguard.system.errors import ShellguardError

_OWN_FILE = "shellguard.json"  # ends the name of a file that holds only our settings


class Plan(Struct, frozen=True):
    settings: list[Change]
    programs: dict[str, bytes] = {}  # those that are missing or out of date
    memories: list[Change] = []  # of what the settings were, for `--undo`


def _wanted_for(agent: Agent) -> dict[str, Settings]:
    if wanted := agent.managed_settings():
        return wanted
    known = ", ".join(each.name for each in all_agents() if each.managed_path)
    raise ShellguardError(
        f"--managed is only for {known}. For {agent.name}, each user runs `shellguard setup {agent.name}`"
    )


def plan_setup(agent: Agent, environ: Mapping[str, str]) -> Plan:
    wanted, bash = _wanted_for(agent), locations.real_bash(environ)
    if fault := vetting.installation_fault(bash):
        raise ShellguardError(
            f"this installation cannot serve every user, because {fault}. Install shellguard as root, with the "
            "system's Python, in a place such as /opt/shellguard that all can read, and run that one"
        )
    programs = shim.managed_contents(bash)
    if fault := vetting.path_fault(*programs, *wanted):
        raise ShellguardError(f"the managed settings would not hold, because {fault}. Correct that first")
    if obstacle := agent.managed_obstacle():
        raise ShellguardError(f"{agent.name} could not be guarded, because {obstacle}. Take that out first")
    changes = [each for path, ours in wanted.items() if (each := _adding(path, ours)).before != each.after]
    return Plan(
        changes,
        {path: content for path, content in programs.items() if not _holds(path, content)},
        [memory for change in changes if (memory := _remembering(agent, change))],
    )


def plan_undo(agent: Agent) -> Plan:
    """The programs stay, since agents that are running still call them."""
    changes = [_removing(agent, path) for path in reversed(_wanted_for(agent))]
    memory = _memory_path(agent)
    return Plan(
        [change for change in changes if change.before != change.after],
        memories=[Change(memory, read_settings(memory)[0], None)] if os.access(memory, os.R_OK) else [],
    )


def incomplete_files(agent: Agent) -> list[str]:
    """Those that lack some of what `setup --managed` writes."""
    files = {path: (read_settings(path)[1], ours) for path, ours in agent.managed_settings().items()}
    return [path for path, (data, ours) in files.items() if merged(data, ours) != data]


def _holds(path: str, content: bytes) -> bool:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read() == content and os.stat(path).st_mode & 0o777 == 0o755
    return False


def _lacking(theirs: Settings, ours: Settings, path: str, prefix: str = "") -> Settings:
    """The part of `ours` that is yet to be added. The administrator's own values are never replaced."""
    lacking: Settings = {}
    for key, value in ours.items():
        present = theirs.get(key)
        if isinstance(present, dict) and isinstance(value, dict):
            if inner := _lacking(present, value, path, f"{prefix}{key}."):
                lacking[key] = inner
        elif isinstance(present, list) and isinstance(value, list):
            if absent := [each for each in value if each not in present]:
                lacking[key] = absent
        elif present is None or (present != value and is_ours(present)):
            lacking[key] = value
        elif present != value:
            raise ShellguardError(
                f"{path} sets {prefix}{key} to {json.dumps(present, default=str)}, where shellguard needs "
                f"{json.dumps(value)}. Take that out first"
            )
    return lacking


def _adding(path: str, ours: Settings) -> Change:
    before, data = read_settings(path)
    if path.endswith(_OWN_FILE):
        return Change(path, before, settings_text(ours, path, None, {}))
    if not _lacking(data, ours, path):
        return Change(path, before, before)
    if not path.endswith(".toml"):
        return Change(path, before, settings_text(merged(data, ours), path, before, data))
    rest = toml_lines.without_entries(before or "")
    theirs = parse_settings(rest, path)
    lacking = _lacking(theirs, ours, path)
    after = toml_lines.with_entries(rest, lacking)
    with suppress(ShellguardError):
        if parse_settings(after, path) == merged(theirs, ours):
            return Change(path, before, after)
    entries = "; ".join(f"{key} = {toml_lines.inline(value)}" for key, value in lacking.items())
    raise ShellguardError(f"{path} is laid out so that no lines can be added. Merge this in, and run again: {entries}")


def _removing(agent: Agent, path: str) -> Change:
    before, data = read_settings(path)
    if before is None or path.endswith(_OWN_FILE):
        return Change(path, before, None)
    if not path.endswith(".toml"):
        return Change(path, before, undone_text(path, before, data, remembered(_memory_path(agent))))
    after = toml_lines.without_entries(before)
    if is_ours(parse_settings(after, path)):
        raise ShellguardError(f"{path} names shellguard in lines that `setup` did not write. Take those out first")
    return Change(path, before, before if after == before else after or None)


def _memory_path(agent: Agent) -> str:
    return os.path.join(managed_programs.TOP, "setup", agent.name + ".json")


def _remembering(agent: Agent, change: Change) -> Change | None:
    """Only a shared JSON file needs it, whose keys can carry no mark."""
    if change.path.endswith((".toml", _OWN_FILE)) or is_ours(parse_settings(change.before, change.path)):
        return None
    path = _memory_path(agent)
    return Change(path, read_settings(path)[0] if os.access(path, os.R_OK) else None, memory_text(change))

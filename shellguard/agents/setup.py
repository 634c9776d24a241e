"""Adds shellguard to an agent's own settings file, and takes it out again."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import yaml
from msgspec import Struct

from shellguard.agents.base import Agent
from shellguard.agents.ownership import is_ours
from shellguard.agents.settings_files import parse_settings, read_settings
from shellguard.policy.files.document import without_comments
from shellguard.policy.sources import read_file
from shellguard.system import locations, signals
from shellguard.system.paths import ancestors

_VERSION = 1


class Change(Struct, frozen=True):
    path: str
    before: str | None  # None: there is no file
    after: str | None


def _as_json(data: dict[str, Any]) -> str:
    """A lone surrogate, which JSON allows and UTF-8 does not, stays an escape."""
    return json.dumps(data, indent=2, ensure_ascii=False).encode(errors="backslashreplace").decode()


def settings_text(data: dict[str, Any], path: str, before: str | None, old: dict[str, Any]) -> str:
    """The file's new text. Where it only gains keys, the old text stays, comments and all."""
    added = {key: value for key, value in data.items() if key not in old}
    only_adds = bool(before and old) and data == old | added
    if path.endswith(".yml"):
        return (
            (before or "").rstrip("\n") + "\n" + yaml.safe_dump(added)
            if only_adds
            else yaml.safe_dump(data, sort_keys=False)
        )
    if before and without_comments(before) != before and only_adds and before.lstrip().startswith("{"):
        return before.replace("{", _as_json(added)[:-2] + ",", 1)
    return _as_json(data) + "\n"


def _without_ours(now: Any, earlier: Any) -> Any:
    """`now`, less what is ours. What we displaced comes back from `earlier`."""
    if isinstance(now, list):
        return [each for each in now if not is_ours(each)]
    if not isinstance(now, dict):
        return earlier
    earlier = earlier if isinstance(earlier, dict) else {}
    kept = {key: _without_ours(value, earlier.get(key)) if is_ours(value) else value for key, value in now.items()}
    return {key: value for key, value in kept.items() if value or key in earlier or not is_ours(now[key])}


def _memory_path(agent: Agent, environ: Mapping[str, str]) -> str:
    return os.path.join(locations.state_dir(environ), "setup", agent.name + ".json")


def memory_text(change: Change) -> str:
    return json.dumps({"version": _VERSION, "path": change.path, "before": change.before, "after": change.after})


def remembered(memory_path: str) -> Change | None:
    with suppress(OSError, ValueError, KeyError), open(memory_path) as file:
        memory = json.load(file)
        return Change(memory["path"], memory["before"], memory["after"])
    return None


def undone_text(path: str, text: str | None, data: dict[str, Any], memory: Change | None) -> str | None:
    """A settings file without ours. If nobody has changed it since, it is exactly as it was."""
    if memory and (memory.path, memory.after) == (path, text):
        return memory.before
    wanted = _without_ours(data, parse_settings(memory.before, path) if memory else {})
    return text if wanted == data else settings_text(wanted, path, text, data)


def _settings_change(agent: Agent, environ: Mapping[str, str], *, undoes: bool) -> Change:
    path = agent.settings_path(environ)
    before, data = read_settings(path)
    if undoes:
        return Change(path, before, undone_text(path, before, data, remembered(_memory_path(agent, environ))))
    wanted = agent.with_settings(data, environ)
    return Change(path, before, before if wanted == data else settings_text(wanted, path, before, data))


def changes(agent: Agent, environ: Mapping[str, str], *, undoes: bool) -> list[Change]:
    """Of the files that are not as they should be."""
    found = [_settings_change(agent, environ, undoes=undoes)]
    for path, text in agent.own_files(environ).items():
        content = read_file(os.path.realpath(path))
        found.append(Change(path, None if content is None else os.fsdecode(content), None if undoes else text))
    return [change for change in found if change.before != change.after]


def _put(path: str, text: str | None) -> None:
    target = os.path.realpath(path)  # dotfiles are often links
    if text is None:
        os.unlink(target)
    else:
        locations.write_atomically(target, text.encode(errors="surrogateescape"))


def apply(agent: Agent, planned: list[Change], environ: Mapping[str, str], *, undoes: bool) -> None:
    """All of them, or none."""
    settings = agent.settings_path(environ)
    try:
        with signals.held(), ExitStack() as taking_back:
            for change in planned:
                if change.path == settings and not undoes and not is_ours(parse_settings(change.before, settings)):
                    locations.write_atomically(_memory_path(agent, environ), memory_text(change).encode())
                _put(change.path, change.after)
                taking_back.callback(_put, change.path, change.before)
            taking_back.pop_all()
    finally:  # an agent may complain of an empty folder where it expects an extension
        for folder in (each for path in agent.own_files(environ) for each in ancestors(os.path.dirname(path))):
            if folder.startswith(os.path.dirname(settings) + "/"):
                with suppress(OSError):
                    os.rmdir(folder)

"""Adds shellguard to an agent's own settings file, and takes it out again."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml
from msgspec import Struct

from shellguard.agents import wiring
from shellguard.agents.ownership import is_ours
from shellguard.agents.settings_files import parse_settings, read_settings
from shellguard.policy.files.document import without_comments
from shellguard.system import locations

_VERSION = 1


class Change(Struct, frozen=True):
    path: str
    before: str | None  # None: there is no file
    after: str | None


def _written(data: dict[str, Any], path: str, before: str | None, old: dict[str, Any]) -> str:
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
        return before.replace("{", json.dumps(added, indent=2, ensure_ascii=False)[:-2] + ",", 1)
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def _without_ours(now: Any, earlier: Any) -> Any:
    """`now`, less what is ours. What we displaced comes back from `earlier`."""
    if isinstance(now, list):
        return [each for each in now if not is_ours(each)]
    if not isinstance(now, dict):
        return earlier
    earlier = earlier if isinstance(earlier, dict) else {}
    kept = {key: _without_ours(value, earlier.get(key)) if is_ours(value) else value for key, value in now.items()}
    return {key: value for key, value in kept.items() if value or key in earlier or not is_ours(now[key])}


def _memory_path(agent: str, environ: Mapping[str, str]) -> str:
    return os.path.join(locations.state_dir(environ), "setup", agent + ".json")


def _remembered(agent: str, environ: Mapping[str, str]) -> Change | None:
    with suppress(OSError, ValueError, KeyError), open(_memory_path(agent, environ)) as file:
        memory = json.load(file)
        return Change(memory["path"], memory["before"], memory["after"])
    return None


def plan(agent: str, environ: Mapping[str, str], *, undoes: bool) -> Change:
    path = wiring.settings_path(agent, environ)
    before, data = read_settings(path)
    memory = _remembered(agent, environ)
    if undoes and memory and (memory.path, memory.after) == (path, before):
        return Change(path, before, memory.before)
    if undoes:
        wanted = _without_ours(data, parse_settings(memory.before, path) if memory else {})
    else:
        listed = {"set-env": [data["set-env"]]} if isinstance(data.get("set-env"), str) else {}
        wanted = wiring.merged(data | listed, wiring.settings(agent, environ))
    return Change(path, before, before if wanted == data else _written(wanted, path, before, data))


def apply(agent: str, change: Change, environ: Mapping[str, str], *, undoes: bool) -> None:
    target = os.path.realpath(change.path)  # dotfiles are often links
    if not undoes and not is_ours(parse_settings(change.before, change.path)):
        memory = {"version": _VERSION, "path": change.path, "before": change.before, "after": change.after}
        locations.write_atomically(_memory_path(agent, environ), json.dumps(memory).encode())
    if change.after is None:
        os.unlink(target)
    else:
        locations.write_atomically(target, change.after.encode())

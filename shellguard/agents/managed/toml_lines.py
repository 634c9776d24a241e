"""Adds lines to a TOML file and takes them out again. Each ends in a mark, and all others stay as they are."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from shellguard.agents.base import Settings
from shellguard.system.errors import ShellguardError

_MARK = "  # added by shellguard setup"
_HEADER = re.compile(r"\s*\[\[?\s*[\w\"'][^\]]*\]\]?\s*(?:#.*)?\s*")


def inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)} = {inline(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _marked(*lines: str) -> list[str]:
    return [f"{line}{_MARK}\n" for line in lines]


def _assignments(table: Settings) -> list[str]:
    return _marked(*(f"{key} = {inline(value)}" for key, value in table.items()))


def with_entries(text: str, entries: Settings) -> str:
    """`entries` holds plain values, and tables of plain values and of lists of tables.

    The caller parses the result, since the file may spell one of these tables in a way that admits no more lines.
    """
    lines = text.splitlines(keepends=True)
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += "\n"
    for name, table in entries.items():
        if not isinstance(table, dict):
            lines[:0] = _assignments({name: table})
            continue
        if plain := {key: value for key, value in table.items() if not isinstance(value, list)}:
            header = re.compile(rf"\s*\[\s*{name}\s*\]")
            if not any(map(header.match, lines)):
                lines += _marked(f"[{name}]")
            after = next(index for index, line in enumerate(lines) if header.match(line)) + 1
            lines[after:after] = _assignments(plain)
        for key in (key for key in table if key not in plain):
            for each in table[key]:
                lines += [*_marked(f"[[{name}.{key}]]"), *_assignments(each)]
    return "".join(lines)


def _is_marked(line: str) -> bool:
    return line.rstrip().endswith(_MARK)


def _unmarked(lines: list[str]) -> Iterator[str]:
    for index, line in enumerate(lines):
        if not _is_marked(line):
            yield line
        elif _HEADER.fullmatch(line):  # it stays if somebody has put a key of their own under it
            body = takewhile(lambda each: not _HEADER.fullmatch(each), lines[index + 1 :])
            if theirs := [each.strip() for each in body if each.partition("#")[0].strip() and not _is_marked(each)]:
                if line.lstrip().startswith("[["):
                    raise ShellguardError(
                        f"`{theirs[0]}` stands in shellguard's own {line.split()[0]}, where it has no effect. "
                        "Move it above the file's first table"
                    )
                yield line.replace(_MARK, "")


def without_entries(text: str) -> str:
    return "".join(_unmarked(text.splitlines(keepends=True)))

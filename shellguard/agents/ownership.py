"""Tells the entries that shellguard has put in an agent's settings from the user's own."""

import shlex
from collections.abc import Iterator
from contextlib import suppress

from shellguard.system.locations import is_generated


def our_programs(value: object) -> Iterator[str]:
    """The shims and hooks that a value names, at any depth: as a path, in an assignment, or in a command line."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from our_programs(each)
    elif isinstance(value, str):
        path = value.removeprefix("SHELL=")
        if is_generated(path) and path.endswith("/bash"):
            yield path
        else:
            with suppress(ValueError):
                yield from filter(is_generated, shlex.split(value))


def is_ours(value: object) -> bool:
    return any(our_programs(value))

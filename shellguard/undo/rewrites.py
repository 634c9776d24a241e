"""Remembers the files that a command wrote again with the content that they had, as `sed -i` and formatters do.

That is no change, so no step has it. But the file has a new stamp, and an earlier step may know only the old one.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from shellguard.undo.store import Store, private
from shellguard.undo.versions import Entry

_MAX_SIZE = 8 << 20  # of the list, which then takes the place of the one before it


def note_rewrites(store: Store, entries: Iterable[Entry]) -> None:
    """Raises nothing: without the note, an undo only finds a conflict."""
    if lines := "".join(f"{entry.before.stamp} {entry.after.stamp}\n" for entry in entries):
        with suppress(OSError), open(store.rewrites, "ab", buffering=0, opener=private) as file:
            file.write(lines.encode())
            if file.tell() > _MAX_SIZE:
                os.rename(store.rewrites, store.rewrites + ".old")


class Rewrites:
    def __init__(self, store: Store) -> None:
        self._paths = (store.rewrites + ".old", store.rewrites)

    @cached_property
    def _next_stamps(self) -> dict[str, str]:
        stamps = {}
        for path in self._paths:
            with suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
                stamps.update({old: new for old, _, new in (line.strip().partition(" ") for line in file)})
        return stamps

    def later_stamps(self, stamp: str) -> Iterator[str]:
        """Those that the same content has had since."""
        seen = {stamp}
        while (stamp := self._next_stamps.get(stamp, "")) and stamp not in seen:
            seen.add(stamp)
            yield stamp

"""How a folder of the user's is shown as it is, while what is written there goes to a private one."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from typing import Literal

from msgspec import Struct

from shellguard.system.paths import is_within


class Piece(Struct, frozen=True):
    """One part of a layered folder."""

    kind: Literal["overlay", "private", "read-only", "link"]
    path: str
    private: str = ""  # the folder that takes its changes, or the link's place in that


class Layering(Struct, frozen=True):
    state: str  # shellguard's state folder
    mounts: list[str]  # the host's
    failed: Collection[str] | None = ()  # the folders over which no overlay can be had. None for all

    def pieces(self, path: str, private: str, *, is_top: bool = True) -> Iterator[Piece]:
        # An overlay can lie neither over the folder that takes its changes nor over a mount, so go one level down.
        must_split = is_within(self.state, path) or any(is_within(each, path) and each != path for each in self.mounts)
        has_failed = self.failed is None or path in self.failed
        if not must_split and not has_failed:
            yield Piece("overlay", path, private)
        elif not os.access(path, os.R_OK | os.X_OK) or not (must_split or is_top or path.endswith("/.local/share")):
            yield Piece("read-only", path)
        else:
            yield Piece("private", path, private)
            yield from self._entries(path, private, may_overlay=must_split)

    def _entries(self, path: str, private: str, *, may_overlay: bool) -> Iterator[Piece]:
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            inside = os.path.join(private, entry.name)
            if entry.is_symlink():
                yield Piece("link", entry.path, inside)
            elif os.path.islink(inside):
                continue
            elif may_overlay and entry.is_dir() and entry.path != self.state:
                yield from self.pieces(entry.path, f"{private}%2F{entry.name}", is_top=False)
            else:
                yield Piece("read-only", entry.path)

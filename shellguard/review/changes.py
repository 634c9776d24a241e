"""What a run changed, read from its baseline without loading any large file."""

from __future__ import annotations

import os
import stat

from msgspec import Struct

from shellguard.review.baseline import LARGE, Baseline

_COMPARED = 64 << 20  # to find renames with edits, git keeps a summary of each added and deleted file


class Blob(Struct, frozen=True):
    """One side of a change."""

    path: str
    mode: int  # git's: 100644, 100755 or 120000, in octal
    id: str
    size: int

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_executable(self) -> bool:
        return bool(self.mode & stat.S_IXUSR)


class Change(Struct, frozen=True):
    old: Blob | None
    new: Blob | None

    @property
    def blobs(self) -> list[Blob]:
        return [blob for blob in (self.old, self.new) if blob]

    @property
    def is_large(self) -> bool:
        return any(blob.size > LARGE for blob in self.blobs)


class Changes:
    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self.renames = "--find-renames=100%"  # git's option, which at 100% reads no content
        self.all = self._read()
        sizes = [blob.size for change in self.all if not (change.old and change.new) for blob in change.blobs]
        if sizes and max(sizes) <= LARGE and sum(sizes) <= _COMPARED:
            self.renames = "--find-renames"
            self.all = self._read()

    @property
    def paths(self) -> list[str]:
        return sorted({blob.path for change in self.all for blob in change.blobs})

    def describe(self, *options: str) -> bytes:
        """Git's own summary."""
        return self.baseline.diff(self.renames, *options)

    def _read(self) -> list[Change]:
        fields = iter(os.fsdecode(self.describe("--raw", "-z")).split("\0")[:-1])
        sides = []
        for header in fields:
            old_mode, new_mode, old_id, new_id, kind = header.removeprefix(":").split()
            old_path = next(fields)
            new_path = next(fields) if kind.startswith("R") else old_path
            sides += [(old_path, int(old_mode, 8), old_id), (new_path, int(new_mode, 8), new_id)]
        sizes = self.baseline.sizes({identifier for _, mode, identifier in sides if mode})
        blobs = [Blob(path, mode, identifier, sizes[identifier]) if mode else None for path, mode, identifier in sides]
        return [Change(old, new) for old, new in zip(blobs[::2], blobs[1::2], strict=True)]

"""Finds the content of a file's version, and compares versions by it."""

import stat
from collections.abc import Callable
from functools import cached_property
from io import FileIO
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from shellguard.undo.disk import Disk, have_same_content
from shellguard.undo.history import History
from shellguard.undo.rewrites import Rewrites
from shellguard.undo.store import FILES, GENERATED, Step, names_in
from shellguard.undo.versions import Version


class Content(Struct, frozen=True, gc=False):
    """A version and, for a file, where its bytes are. With none of the three, they are lost."""

    version: Version
    shelf: str = ""  # a folder of the store that has them under the stamp
    live: str = ""  # the path of the user's file that has them
    data: bytes | None = None
    is_in_place: bool = False  # it is to be written into the file that is there, for that file's other names

    @classmethod
    def of_bytes(cls, data: bytes, mode: int = stat.S_IFREG | 0o644) -> Self:
        return cls(Version(mode, f"0_{len(data)}_0"), data=data)

    @property
    def is_lost(self) -> bool:
        return self.version.is_file and not (self.shelf or self.live) and self.data is None

    @property
    def saved(self) -> str:
        return f"{self.shelf}/{self.version.stamp}"


class Contents:
    def __init__(self, history: History, disk: Disk, oldest: Step) -> None:
        """Only steps from `oldest` on are searched."""
        self._store = history.store
        self._disk = disk
        self._rewrites = Rewrites(history.store)
        self._steps = [step for step in history.steps if step.time >= oldest.time]
        self._shelves: dict[str, str] = {}  # so that equal names are one string

    def of_step(self, step: Step, version: Version) -> Content:
        saved = self._store.saved(step.id, version.stamp) if version.is_file else None
        shelf = saved.rpartition("/")[0] if saved else ""
        return Content(version, self._shelves.setdefault(shelf, shelf))

    def anywhere(self, step: Step, version: Version) -> Content:
        """What one step has made, the next to change it has saved."""
        if (own := self.of_step(step, version)).is_lost:
            for stamp in self.stamps_of(version):
                if later := self._saved_by.get(stamp):
                    return self.of_step(later, replace(version, stamp=stamp))
        return own

    def stamps_of(self, version: Version) -> list[str]:
        """A file's own, and those that it got by being written again with the same content."""
        return [version.stamp, *self._rewrites.later_stamps(version.stamp)]

    @cached_property
    def _saved_by(self) -> dict[str, Step]:
        return {
            stamp: step
            for step in reversed(self._steps)
            for shelf in (FILES, GENERATED)
            for stamp in names_in(f"{self._store.step_folder(step.id)}/{shelf}")
        }

    def opener(self, content: Content) -> Callable[[], FileIO]:
        return (lambda: FileIO(content.saved)) if content.shelf else (lambda: self._disk.open(content.live))

    def read(self, content: Content) -> bytes:
        """Empty if it is no file, or is lost."""
        if content.data is not None or content.is_lost or not content.version.is_file:
            return content.data or b""
        with self.opener(content)() as file:
            return file.readall()

    def is_version(self, content: Content, step: Step, version: Version) -> bool:
        """Whether `content` is a version that `step` knows: by the bytes if they were kept, else by the stamp."""
        own = content.version
        if own.mode != version.mode or not own.is_file:
            return (own.mode, own.stamp) == (version.mode, version.stamp)
        if own.size != version.size:
            return False
        if own.stamp == version.stamp:
            return self.are_same(content, self.of_step(step, version))
        known = self.anywhere(step, version)
        return own.stamp in self.stamps_of(version) if known.is_lost else self.are_same(content, known)

    def are_same(self, one: Content, other: Content) -> bool:
        """Of two files, whatever their modes."""
        if one.is_lost or other.is_lost or (one.live and one.live == other.live) or not one.version.mode & 0o400:
            return one.version.stamp == other.version.stamp
        if one.data is not None or other.data is not None:
            return self.read(one) == self.read(other)
        return one.version.size == other.version.size and have_same_content(self.opener(one), self.opener(other))

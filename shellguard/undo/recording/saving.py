"""Keeps the content of files for one step: by a hard link where nothing can change it any more, else by a copy."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from io import FileIO

from shellguard.policy.model import Undo
from shellguard.system.files import clone, remove_tree
from shellguard.system.messages import byte_size
from shellguard.undo.disk import CHUNK, Disk
from shellguard.undo.space import Space, on_disk
from shellguard.undo.store import FILES, GENERATED, names_in, private
from shellguard.undo.versions import is_intact, size_in, time_in

_CLONED_FROM = 64 * 1024  # bytes. Below that, a copy is as cheap
_LOW_ON_SPACE = "the disk is low on space"


class NotSavedError(Exception):
    """Says why, in words that follow a file's name."""


def copy_file(disk: Disk, path: str, stamp: str, target: str, check: Callable[[int], None]) -> None:
    """`check` gets the size and may raise, but only if the bytes have to be copied. The time is set last, as a seal."""
    size, modified = size_in(stamp), time_in(stamp)
    try:
        with disk.open(path) as source, FileIO(target, "x", opener=private) as file:
            if size < _CLONED_FROM or not clone(source.fileno(), file.fileno()):
                check(size)
                while chunk := source.read(min(size - file.tell(), CHUNK)):
                    if file.write(chunk) < len(chunk):
                        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if os.fstat(file.fileno()).st_size != size:
                raise NotSavedError("it changed while it was being copied")
            os.utime(file.fileno(), ns=(modified, modified))
    except BaseException:
        with suppress(OSError):
            os.unlink(target)
        raise


def too_large(settings: Undo) -> str:
    return f"it is larger than undo.max_copy ({byte_size(settings.max_copy)})"


class _Shelf:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.is_copy: dict[str, bool] = {}  # by stamp
        self.size = 0
        self._exists = False

    def load(self) -> None:
        for stamp in names_in(self.folder):
            if is_intact(status := os.lstat(self.path(stamp)), stamp):
                self.add(stamp, status.st_size, is_copy=status.st_nlink == 1)
            else:
                os.unlink(self.path(stamp))

    def path(self, stamp: str) -> str:
        return f"{self.folder}/{stamp}"

    def new_path(self, stamp: str) -> str:
        if not self._exists:
            os.makedirs(self.folder, 0o700, exist_ok=True)
            self._exists = True
        return self.path(stamp)

    def add(self, stamp: str, size: int, *, is_copy: bool) -> None:
        self.is_copy[stamp] = is_copy
        self.size += on_disk(size)

    def remove(self, stamp: str) -> None:
        if self.is_copy.pop(stamp, None) is not None:
            self.size -= on_disk(size_in(stamp))
            with suppress(FileNotFoundError):
                os.unlink(self.path(stamp))


class Saver:
    def __init__(self, folder: str, disk: Disk, settings: Undo | None, make_room: Callable[[int], None]) -> None:
        """Without `settings` there is no limit. `make_room` gives up older steps, to free so many bytes."""
        self._folder = folder
        self._disk = disk
        self._settings = settings
        self._make_room = make_room
        self._space = Space.at(folder)
        self._has_made_room = False
        self.files, self.generated = _Shelf(f"{folder}/{FILES}"), _Shelf(f"{folder}/{GENERATED}")
        self.may_drop_generated = True
        self.has_dropped_generated = False

    def load(self) -> None:
        """Take over what an earlier process has saved."""
        self.files.load()
        self.generated.load()

    def path_of(self, stamp: str) -> str | None:
        shelf = self.files if stamp in self.files.is_copy else self.generated
        return shelf.path(stamp) if stamp in shelf.is_copy else None

    def is_copy(self, stamp: str) -> bool | None:
        """None if it is not saved."""
        return self.files.is_copy.get(stamp, self.generated.is_copy.get(stamp))

    def is_ours_alone(self, stamp: str) -> bool:
        """Whether it is saved, and under no name that a command could change it by."""
        with suppress(OSError):
            return (path := self.path_of(stamp)) is not None and (self.is_copy(stamp) or os.lstat(path).st_nlink == 1)
        return False

    def has_spare_room(self, size: int) -> bool:
        """For a file that undo can do without."""
        is_within_limit = not self._settings or 4 * (self.files.size + size) <= self._settings.max_size
        return is_within_limit and self._space.headroom > size

    def release(self, stamp: str) -> None:
        self.files.remove(stamp)
        self.generated.remove(stamp)

    def save(self, path: str, status: os.stat_result, stamp: str, *, is_generated: bool, stays: bool) -> None:
        """`stays`: the file lives on after the call, so a link would change with it. Raises NotSavedError."""
        is_copy = self.is_copy(stamp)
        if is_copy or (is_copy is not None and not stays):
            return
        if is_copy is not None:
            self.release(stamp)
        shelf = self.generated if is_generated else self.files
        self._admit(status.st_size, is_generated)
        # A generated file's other names are in a package manager's cache, where nothing is written in place.
        can_change = stays or (not is_generated and (status.st_nlink > 1 or self._disk.has_writer(path)))
        try:
            target = shelf.new_path(stamp)
            is_copy = can_change or not self._link(path, target)
            if is_copy:
                copy_file(self._disk, path, stamp, target, lambda size: self._admit_copy(size, is_generated))
        except OSError as error:
            raise NotSavedError(f"it could not be saved: {error.strerror}") from None
        shelf.add(stamp, status.st_size, is_copy=is_copy)

    def adopt(self, copy: str, stamp: str, *, is_generated: bool) -> None:
        """Keep a copy of ours that nothing will write. Raises NotSavedError."""
        if self.is_copy(stamp) is None:
            shelf = self.generated if is_generated else self.files
            self._admit(size_in(stamp), is_generated)
            try:
                os.link(copy, shelf.new_path(stamp))
            except OSError as error:
                raise NotSavedError(f"it could not be saved: {error.strerror}") from None
            shelf.add(stamp, size_in(stamp), is_copy=True)

    def _link(self, path: str, target: str) -> bool:
        try:
            self._disk.link(path, target)
        except OSError:  # another file system, or another owner
            return False
        return True

    def _admit(self, size: int, is_generated: bool) -> None:
        """A link takes no space, but it keeps a delete from freeing any."""
        if self._settings is None:
            return
        limit, size = self._settings.max_size, on_disk(size)
        if self._space.headroom < 0 and (is_generated or self.files.size + size > self._space.reserve):
            self._ask_for_room(size, is_generated)
            if self._space.headroom < 0:
                raise NotSavedError(_LOW_ON_SPACE)
        is_full = self.files.size + self.generated.size + size > limit
        if is_full and not is_generated and self.may_drop_generated and self.files.size + size <= limit:
            remove_tree(self.generated.folder)
            self.generated, self.has_dropped_generated = _Shelf(self.generated.folder), True
        elif is_full or (is_generated and self.has_dropped_generated):
            raise NotSavedError(f"the step is larger than undo.max_size ({byte_size(limit)})")

    def _admit_copy(self, size: int, is_generated: bool) -> None:
        if self._settings is None:
            return
        if size > self._settings.max_copy:
            raise NotSavedError(too_large(self._settings))
        if Space.at(self._folder).headroom < size and (is_generated or self.files.size + size > self._space.reserve):
            self._ask_for_room(size, is_generated)
            if Space.at(self._folder).headroom < size:
                raise NotSavedError(_LOW_ON_SPACE)

    def _ask_for_room(self, size: int, is_generated: bool) -> None:
        if not (is_generated or self._has_made_room):
            self._has_made_room = True
            self._make_room(size)
            self._space = Space.at(self._folder)

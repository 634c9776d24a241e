"""Copies the files of a project that belong in a review."""

from __future__ import annotations

import errno
import fcntl
import os
import sys
from collections.abc import Callable, Iterator

from shellguard.review.listing import Listing

_FICLONE = 0x40049409
_BATCH = 64
_CHUNK = 1 << 20

Copied = tuple[str, bytes | None]  # a path, and its content if that is at hand


class _Copier:
    def __init__(self) -> None:
        self._can_clone = sys.platform == "linux"

    def copy(self, source: str, target: str) -> bytes | None:
        """The copy's content, if that has passed through here whole."""
        try:
            reading = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            os.symlink(link := os.readlink(source), target)
            return os.fsencode(link)
        try:
            status = os.fstat(reading)
            writing = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                os.fchmod(writing, status.st_mode & 0o777 | 0o400)
                content = None if self._cloned(reading, writing) else _pour(reading, writing, status.st_size)
                os.utime(writing, ns=(status.st_atime_ns, status.st_mtime_ns))  # or make would rebuild everything
                return content
            finally:
                os.close(writing)
        except OSError as error:
            raise OSError(error.errno, error.strerror, target) from None
        finally:
            os.close(reading)

    def _cloned(self, reading: int, writing: int) -> bool:
        try:
            if self._can_clone:
                fcntl.ioctl(writing, _FICLONE, reading)
        except OSError:
            self._can_clone = False
        return self._can_clone


def _pour(reading: int, writing: int, size: int) -> bytes | None:
    first = data = os.read(reading, min(size + 1, _CHUNK))
    is_whole = len(first) == size < _CHUNK
    while data:
        data = data[os.write(writing, data) :] or (b"" if is_whole else os.read(reading, _CHUNK))
    return first if is_whole else None


def copy_files(source: str, target: str, listing: Listing, progress: Callable[[int, int], None]) -> Iterator[Copied]:
    """Copies into the empty folder `target`, a file for each step. Adds to `listing.unreadable`."""
    for folder in listing.folders:
        os.mkdir(f"{target}/{folder}")
    copier, total = _Copier(), len(listing.files)
    for done, path in enumerate(listing.files, 1):
        try:
            content = copier.copy(f"{source}/{path}", f"{target}/{path}")
        except (PermissionError, FileNotFoundError) as error:
            if error.filename != f"{source}/{path}":
                raise
            listing.unreadable.append(path)
        else:
            yield path, content
        if done % _BATCH == 0 or done == total:
            progress(done, total)

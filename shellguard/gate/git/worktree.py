"""Changes protected files in git's place, on the host, where no mount makes them read-only.

Git never gets to write one. It gets a draft, which has no name, and which takes the file's place only once git has
closed it and its content has been accepted. It is the same inode, so nothing is copied.
"""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import stat
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO

from msgspec import Struct

from shellguard.gate.git.files import open_folder, open_ordinary, write_whole
from shellguard.policy.git.index import MAX_INDEX, blob_ids, scratch_folder
from shellguard.system import processes
from shellguard.system.inodes import has_writer
from shellguard.system.transactions.tree import Tree

LINK_MODE = "120000"
_CHUNK = 1 << 20


class Content(Struct, frozen=True):
    """Of a file or a link, in git's terms."""

    mode: str
    ids: tuple[str, ...]  # of its blob, under each of git's hashes
    text: bytes | None  # None if it is large

    @classmethod
    def of_link(cls, target: str) -> Content:
        text = os.fsencode(target)
        return cls(LINK_MODE, tuple(blob_ids(len(text), [text])), text)

    @classmethod
    def of_file(cls, file: BinaryIO) -> Content:
        status = os.fstat(file.fileno())
        file.seek(0)
        text = file.read(_CHUNK) if status.st_size <= _CHUNK else None
        chunks = iter(lambda: file.read(_CHUNK), b"") if text is None else [text]
        mode = "100755" if status.st_mode & stat.S_IXUSR else "100644"
        return cls(mode, tuple(blob_ids(status.st_size, chunks)), text)

    @property
    def has_crlf(self) -> bool:
        return b"\r\n" in (self.text or b"")

    def ids_with_lf(self) -> tuple[str, ...]:
        """Also those of the blob that git would make of it, if it converted line ends."""
        text = (self.text or b"").replace(b"\r\n", b"\n")
        return (*self.ids, *blob_ids(len(text), [text])) if self.has_crlf else self.ids


def umask_of(pid: int) -> int:
    return int(processes.field(f"/proc/{pid}/status", b"Umask") or b"022", 8)


class WorkTree:
    """Paths are absolute, and no link is followed. Every method raises OSError."""

    def __init__(self, project: str) -> None:
        self._project = project

    @contextmanager
    def entry(self, path: str) -> Iterator[tuple[int, str]]:
        """The descriptor of the folder that holds `path`, and the name in it."""
        with closing(Tree(self._project)) as tree, tree.entry(os.path.relpath(path, self._project)) as entry:
            yield entry

    def content(self, path: str) -> Content | None:
        """None for a folder, or the like."""
        with self.entry(path) as (folder, name):
            mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
            if stat.S_ISLNK(mode):
                return Content.of_link(os.readlink(name, dir_fd=folder))
            if not stat.S_ISREG(mode):
                return None
            with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                return Content.of_file(file)

    def remove(self, path: str, *, is_folder: bool) -> None:
        """A sandbox's mount on it goes with it."""
        with self.entry(path) as (folder, name):
            (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)

    def make_folder(self, path: str, umask: int) -> None:
        with self.entry(path) as (folder, name):
            os.mkdir(name, dir_fd=folder)
            made = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        try:
            os.fchmod(made, os.fstat(made).st_mode & stat.S_ISGID | 0o777 & ~umask)
        finally:
            os.close(made)

    def make_link(self, path: str, target: str) -> None:
        with self.entry(path) as (folder, name):
            os.symlink(target, name, dir_fd=folder)


class Draft:
    """An empty file stands at its path meanwhile, since git may look for one. Every method raises OSError."""

    def __init__(self, tree: WorkTree, path: str, mode: int) -> None:
        self._tree = tree
        self._path = path
        self._mode = mode
        self._is_in_folder = True
        with tree.entry(path) as (folder, name):
            os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder))
            try:
                flags = getattr(os, "O_TMPFILE", 0) | os.O_WRONLY
                self.for_git = os.open(".", flags, 0o600, dir_fd=folder)  # whoever takes it closes it
            except OSError:  # NFS has no such files
                with tempfile.TemporaryFile(dir=scratch_folder()) as file:
                    self.for_git, self._is_in_folder = os.dup(file.fileno()), False
        self._file = open(f"/proc/self/fd/{self.for_git}", "rb")  # noqa: SIM115
        os.fchmod(self.for_git, mode)

    def close(self) -> None:
        self._file.close()

    def content(self) -> Content | None:
        """None while it is open for writing."""
        return None if has_writer(self._file.fileno()) else Content.of_file(self._file)

    def land(self, accepted: Content) -> Landed:
        if self.content() != accepted:
            raise OSError(errno.EBUSY, "It has changed since it was checked", self._path)
        as_written = os.fstat(self._file.fileno())
        with self._tree.entry(self._path) as (folder, name):
            os.unlink(name, dir_fd=folder)
            if self._is_in_folder:
                os.link(f"/proc/self/fd/{self._file.fileno()}", name, dst_dir_fd=folder)
            else:
                with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                    os.fchmod(file.fileno(), self._mode)
                    self._file.seek(0)
                    shutil.copyfileobj(self._file, file)
            return Landed(_as_in_index(as_written), _as_in_index(os.stat(name, dir_fd=folder, follow_symlinks=False)))


class Landed(Struct, frozen=True):
    """A file's times and inode, as an index entry begins with them."""

    as_written: bytes
    now: bytes


def _as_in_index(status: os.stat_result) -> bytes:
    fields = (*divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9), status.st_dev, status.st_ino)
    return struct.pack(">6I", *(each & 0xFFFFFFFF for each in fields))


def restamp_index(lock: str, landed: Iterable[Landed]) -> None:
    """Landing renews a draft's ctime, which the next pick of a rebase would take for a local change."""
    parent, name = os.path.split(lock)
    with (
        open_folder(parent, parent) as folder,
        open(open_ordinary(folder, name, os.O_RDWR, MAX_INDEX), "r+b", buffering=0) as file,
    ):
        modified = os.fstat(file.fileno()).st_mtime_ns
        new = old = file.read()
        for each in landed:
            new = new.replace(each.as_written, each.now)
        if new == old:
            return
        for digest, size in ((hashlib.sha1, 20), (hashlib.sha256, 32)):  # it may also end in zeros instead
            if digest(old[:-size]).digest() == old[-size:]:
                new = new[:-size] + digest(new[:-size]).digest()
        write_whole(file, new, modified)

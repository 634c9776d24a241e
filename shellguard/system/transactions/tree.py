"""The files beneath one folder, reached by descriptors so that no link is ever followed."""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, BufferedWriter

from msgspec import Struct

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
NO_SUCH_PATH = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)  # the last two: a file or a link stands for a folder above


class FileState(Struct, frozen=True, array_like=True):
    """What stands at a path. It stays the same when that is renamed."""

    mode: int  # with the bits of its type
    content: str = ""  # a file's digest, a link's target, or the digest of a whole folder's listing

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


def parents(path: str) -> Iterator[str]:
    """The folders above a relative path, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


class Tree:
    def __init__(self, root: str) -> None:
        self._root = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        self.inode = os.fstat(self._root).st_ino

    def close(self) -> None:
        os.close(self._root)

    @contextmanager
    def folder(self, path: str) -> Iterator[int]:
        """A folder's descriptor. The root's path is empty."""
        descriptor = os.dup(self._root)
        try:
            for name in path.split("/") if path else ():
                descriptor, above = os.open(_checked(name), _FOLDER, dir_fd=descriptor), descriptor
                os.close(above)
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def entry(self, path: str) -> Iterator[tuple[int, str]]:
        """The descriptor of the folder that holds `path`, and the name in it."""
        if path.startswith("/"):
            raise ValueError(f"{path} is not relative")
        parent, _, name = path.rpartition("/")
        with self.folder(parent) as folder:
            yield folder, _checked(name)

    def stat(self, path: str) -> os.stat_result | None:
        try:
            with self.entry(path) as (folder, name):
                return os.stat(name, dir_fd=folder, follow_symlinks=False)
        except OSError as error:
            if error.errno in NO_SUCH_PATH:
                return None
            raise

    def state(self, path: str, *, whole: bool = False) -> FileState | None:
        """With `whole`, that of a folder changes whenever something beneath it does."""
        status = self.stat(path)
        if status is None:
            return None
        if whole and stat.S_ISDIR(status.st_mode):
            with self.entry(path) as (folder, name):
                return FileState(status.st_mode, _listing_digest(folder, name))
        if stat.S_ISLNK(status.st_mode):
            with self.entry(path) as (folder, name):
                return FileState(stat.S_IFLNK, os.readlink(name, dir_fd=folder))
        if not stat.S_ISREG(status.st_mode):
            return FileState(status.st_mode)
        try:
            with self.open(path) as file:
                return FileState(status.st_mode, hashlib.file_digest(file, "sha256").hexdigest())
        except PermissionError:
            return FileState(status.st_mode, f"unreadable {status.st_ino} {status.st_size} {status.st_mtime_ns}")

    def open(self, path: str) -> BufferedReader:
        return open(self._descriptor(path, os.O_RDONLY), "rb")

    def open_to_overwrite(self, path: str) -> BufferedWriter:
        return open(self._descriptor(path, os.O_WRONLY), "wb")

    def create(self, path: str, mode: int = 0o600) -> BufferedWriter:
        return open(self._descriptor(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")

    def _descriptor(self, path: str, flags: int, mode: int = 0) -> int:
        """Of a regular file. A FIFO that has taken its place does not block."""
        with self.entry(path) as (folder, name):
            descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "Not a regular file", path)
        return descriptor

    def names(self, path: str) -> list[str]:
        with self.folder(path) as folder:
            return os.listdir(folder)

    def rename(self, source: str, target: str) -> None:
        with self.entry(source) as (here, old), self.entry(target) as (there, new):
            os.rename(old, new, src_dir_fd=here, dst_dir_fd=there)

    def rename_to_free(self, source: str, target: str) -> None:
        """Rename, or raise FileExistsError. A kill in the middle leaves the file under both names."""
        with self.entry(source) as (here, old), self.entry(target) as (there, new):
            try:
                os.link(old, new, src_dir_fd=here, dst_dir_fd=there, follow_symlinks=False)
            except OSError:  # also for a folder, and where there are no hard links or no room for one
                if self.stat(target):
                    raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target) from None
                os.rename(old, new, src_dir_fd=here, dst_dir_fd=there)
            else:
                os.unlink(old, dir_fd=here)

    def remove(self, path: str) -> None:
        """Anything but a folder that is not empty."""
        if status := self.stat(path):
            with self.entry(path) as (folder, name):
                (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(name, dir_fd=folder)

    def remove_whole(self, path: str) -> None:
        """Also a folder with all that it holds, whatever their modes."""
        status = self.stat(path)
        if status and stat.S_ISDIR(status.st_mode):
            if status.st_mode & 0o700 != 0o700:
                self.chmod(path, 0o700)
            with self.folder(path) as folder, os.scandir(folder) as listing:
                inner = []
                for entry in list(listing):
                    if entry.is_dir(follow_symlinks=False):
                        inner.append(entry.name)
                    else:
                        os.unlink(entry.name, dir_fd=folder)
            for name in inner:
                self.remove_whole(f"{path}/{name}")
        self.remove(path)

    def chmod(self, path: str, mode: int) -> None:
        with self.entry(path) as (folder, name):
            try:
                descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            except PermissionError:
                try:
                    os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
                except (ValueError, NotImplementedError):  # Python's words for a link, or for glibc before 2.32
                    raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP), path) from None
                return
            try:
                os.fchmod(descriptor, mode)
            finally:
                os.close(descriptor)


def _listing_digest(above: int, name: str) -> str:
    """Of the name, type, inode, size and time of everything beneath a folder."""
    try:
        folder = os.open(name, _FOLDER, dir_fd=above)
    except PermissionError:
        return "unreadable"
    digest = hashlib.sha256()
    try:
        for each in sorted(os.listdir(folder)):
            status = os.stat(each, dir_fd=folder, follow_symlinks=False)
            is_folder = stat.S_ISDIR(status.st_mode)
            content = _listing_digest(folder, each) if is_folder else f"{status.st_size} {status.st_mtime_ns}"
            digest.update(os.fsencode(f"{each}/{stat.S_IFMT(status.st_mode)} {status.st_ino} {content}/"))
    except PermissionError:
        return "unreadable"
    finally:
        os.close(folder)
    return digest.hexdigest()


def _checked(name: str) -> str:
    if name in ("", ".", ".."):
        raise ValueError(f'a path in the project cannot hold the name "{name}"')
    return name

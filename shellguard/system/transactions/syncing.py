"""Makes many changes last through a power cut, without waiting for the disk once for each."""

import ctypes
import errno
import fcntl
import os
import sys
from collections.abc import Collection
from contextlib import suppress

from shellguard.system.transactions.tree import NO_SUCH_PATH, Tree

_FEW = 32  # beyond this, flushing a whole file system once is cheaper


def is_flushed_singly(files: int) -> bool:
    """Whether each of so many new files needs its own fsync. On macOS that does not wait for the disk."""
    return files <= _FEW or sys.platform != "linux"


def flush_folders(tree: Tree, folders: Collection[str], files: int) -> None:
    """Flush the folders that hold so many changed files, and those files too if they were not flushed singly."""
    devices: set[int] = set()
    for path in folders:
        try:
            with tree.folder(path) as folder:
                if is_flushed_singly(files):
                    os.fsync(folder)
                elif (device := os.fstat(folder).st_dev) not in devices:
                    devices.add(device)
                    if ctypes.CDLL(None, use_errno=True).syncfs(folder):
                        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        except OSError as error:  # some file systems cannot flush a folder
            if error.errno not in (*NO_SUCH_PATH, errno.EINVAL, errno.EACCES):
                raise
    with tree.folder("") as root:
        flush_drive(root)


def flush_drive(descriptor: int) -> None:
    """What fsync leaves undone on macOS."""
    if sys.platform == "darwin":
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)

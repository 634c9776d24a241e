"""Opens and rewrites the files in a git folder, where an agent may have put a link or a FIFO in anything's place."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO


@contextmanager
def open_folder(way: str, path: str) -> Iterator[int]:
    """The folder `path`, reached by `way`. An agent may have put a link in its place."""
    folder = os.open(way, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if os.readlink(f"/proc/self/fd/{folder}") != path:
            raise OSError(f"{path} leads through a link")
        yield folder
    finally:
        os.close(folder)


def open_ordinary(folder: int, name: str, flags: int, max_size: int) -> int:
    descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1 or status.st_size > max_size:
        os.close(descriptor)
        raise OSError(f"{name} is not an ordinary file")
    return descriptor


def write_whole(file: IO[bytes], content: bytes, modified: int) -> None:
    """Git distrusts the entries that are as new as the index, so that keeps its time."""
    with open(file.fileno(), "wb", closefd=False) as buffered:
        buffered.seek(0)
        buffered.write(content)
        buffered.truncate()
    os.utime(file.fileno(), ns=(modified, modified))

"""What stood at a path before a step, and after it."""

import os
import stat

from msgspec import Struct


class Version(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    mode: int = 0  # with the bits of its type. 0: nothing is there
    stamp: str = ""  # a link's target, or `stamp_of` a file
    ref: str = ""  # what a git ref of this name points to, whether it is loose or packed

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def inode(self) -> int:
        return inode_in(self.stamp)

    @property
    def size(self) -> int:
        return size_in(self.stamp)


ABSENT = Version()
UNSEEN = Version(stamp="?")  # in a folder that its owner may not enter


class Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    """One path's change. A step has a second entry for a path if somebody else changed that in between."""

    path: str
    before: Version
    after: Version = ABSENT
    source: str = ""  # the folder that was renamed to `path`. What it holds has no entries
    time: int = 0  # at which `before` was seen, in nanoseconds. That orders the entries of steps that ran at once
    open_until: int = 0  # a background job could write to the file up to this time, so other steps may lie in between


def stamp_of(status: os.stat_result) -> str:
    """Names a file's content without reading it. A rename and a chmod keep it."""
    return f"{status.st_ino}_{status.st_size}_{status.st_mtime_ns}"


def inode_in(stamp: str) -> int:
    return int(stamp.partition("_")[0])


def size_in(stamp: str) -> int:
    return int(stamp.split("_")[1])


def time_in(stamp: str) -> int:
    return int(stamp.split("_")[2])


def is_intact(saved: os.stat_result, stamp: str) -> bool:
    """A saved file has the size and time in its stamp, unless it is a link that was written through another name."""
    return stat.S_ISREG(saved.st_mode) and stamp.split("_")[1:3] == [str(saved.st_size), str(saved.st_mtime_ns)]

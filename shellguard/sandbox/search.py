"""Finds the files of certain names in a tree, and keeps that list current.

It costs one walk. After that, inotify says what has appeared. A folder that gets no watch is looked at before each
command instead. Where neither will do, `shortfall` says why, and something else must guard the files.
"""

from __future__ import annotations

import os
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from shellguard.system import linux, processes
from shellguard.system.mounts import file_system_of

if sys.platform == "linux":
    # Not its INotify, which looks for libc by running programs, from a PATH that may lead into the project.
    from inotify_simple import Event, flags, parse_events

    def waiting_events(inotify: int) -> Iterator[Event]:
        with suppress(OSError):
            while events := parse_events(os.read(inotify, 1 << 16)):
                yield from events


MAX_ENTRIES = 1_000_000  # that one walk for the built-in patterns looks at
MAX_POLLED = 5000  # folders, each of which costs every command a `stat`
CLOCK_TICK = 50_000_000  # nanoseconds. A change within one can leave a folder's times as they are
_NOT_ENTERED = {".git", "node_modules", "site-packages", "__pycache__", ".tox", ".lake"}
_REMOTE = re.compile(rb"nfs4?|cifs|smb3|9p|virtiofs|vboxsf|ceph|lustre|fakeowner|fuse\.(?!fuse-overlayfs|gocryptfs).*")


def _max_watches() -> int:
    """Editors and dev servers need most of the user's."""
    return max(4096, int(processes.read("/proc/sys/fs/inotify/max_user_watches") or 0) // 8)


def _is_remote(folder: str) -> bool:
    """Whether another machine can change it, which inotify does not hear of."""
    return bool(_REMOTE.fullmatch(file_system_of(folder)))


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_ctime_ns


class Search:
    def __init__(self, roots: list[str], is_wanted: Callable[[str], object], *, is_thorough: bool) -> None:
        """A thorough search has no bound, and enters dependency folders too."""
        self.found: set[str] = set()
        self.repositories = 0  # counts each `.git` that is seen, so that it changes when there is a new one
        self._limit_passed = ""
        self._closed: dict[str, str] = {}  # the folders that cannot be listed for now, and why
        self._roots = dict.fromkeys(roots, 0)  # with their inodes. One may not exist yet, or be replaced
        self._is_wanted = is_wanted
        self._is_thorough = is_thorough
        self._inotify = linux.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self._max_watches = _max_watches() if self._inotify >= 0 else 0
        self._watches: dict[int, str] = {}
        self._polled: dict[str, tuple[int, int] | None] = {}
        self._counts_links: set[int] = set()  # devices
        if remote := next(filter(_is_remote, roots), None):
            self._fall_short(f"{remote} is on a shared file system, which does not report new files")
        self.catch_up()

    @property
    def shortfall(self) -> str:
        return self._limit_passed or next(iter(self._closed.values()), "")

    def close(self) -> None:
        if self._inotify >= 0:
            os.close(self._inotify)

    def catch_up(self) -> None:
        closed, self._closed = self._closed, {}
        self._walk([*closed, *self._heard_of(), *self._changed(), *self._new_roots()])

    def _new_roots(self) -> list[str]:
        before = self._roots
        self._roots = {root: os.stat(root).st_ino if os.path.isdir(root) else 0 for root in before}
        return [root for root, inode in self._roots.items() if inode != before[root]]

    def _fall_short(self, why: str) -> None:
        self._limit_passed = self._limit_passed or why
        self._polled.clear()

    def _walk(self, roots: Iterable[str]) -> None:
        pending = deque(roots)
        seen = 0
        while pending:
            folder = pending.popleft()
            if seen >= MAX_ENTRIES and not self._is_thorough:
                self._fall_short(f"there are more than {MAX_ENTRIES:,} files to search")
                return
            try:
                status = os.stat(folder)
                self._watch(folder, status)
                names, folders = self._list(folder, status)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                if os.access(folder, os.X_OK) or _is_ours(folder):  # else no command gets in either
                    self._closed[folder] = f"{folder} cannot be searched ({error.strerror})"
                continue
            seen += len(names)
            self.repositories += ".git" in names
            self.found.update(os.path.join(folder, name) for name in filter(self._is_wanted, names))
            pending += [path for path in folders if self._enters(path) and path not in self._polled]

    def _watch(self, folder: str, status: os.stat_result) -> None:
        if sys.platform == "linux" and len(self._watches) < self._max_watches:
            mask = flags.CREATE | flags.MOVED_TO | flags.ONLYDIR
            if (watch := linux.libc.inotify_add_watch(self._inotify, os.fsencode(folder), mask)) >= 0:
                self._watches[watch] = folder
                return
        if len(self._polled) >= MAX_POLLED:
            self._fall_short(f"inotify has no watch left for more than {MAX_POLLED:,} folders")
        if not self._limit_passed:
            self._polled[folder] = _stamp(status) if time.time_ns() - status.st_ctime_ns > CLOCK_TICK else None

    def _list(self, folder: str, status: os.stat_result) -> tuple[list[str], list[str]]:
        """Its names, and its subfolders. Where links count subfolders, a leaf is listed in half the time."""
        if status.st_nlink == 2 and status.st_dev in self._counts_links:
            return os.listdir(folder), []
        with os.scandir(folder) as scan:
            entries = list(scan)
        folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        if folders and status.st_nlink == 2 + len(folders) and sys.platform == "linux":
            self._counts_links.add(status.st_dev)
        return [entry.name for entry in entries], folders

    def _enters(self, path: str) -> bool:
        parent, _, name = path.rpartition("/")
        is_object_store = name == "objects" and os.path.exists(parent + "/HEAD")
        is_skipped = not self._is_thorough and (name in _NOT_ENTERED or is_object_store)
        return not is_skipped and path not in ("/proc", "/sys", "/dev")

    def _heard_of(self) -> list[str]:
        """Note the files that inotify reports. Returns the folders to walk."""
        folders: list[str] = []
        if sys.platform == "linux":
            for event in waiting_events(self._inotify):
                path = f"{self._watches.get(event.wd)}/{event.name}"
                if event.mask & flags.Q_OVERFLOW:
                    folders += self._roots
                elif event.mask & flags.IGNORED:
                    if (gone := self._watches.pop(event.wd, "")) in self._roots:
                        self._roots[gone] = 0  # a new folder may get the same inode
                elif event.mask & flags.ISDIR and self._enters(path):
                    folders.append(path)
                self.repositories += event.name == ".git"
                if self._is_wanted(event.name):
                    self.found.add(path)
        return folders

    def _changed(self) -> list[str]:
        """The folders without a watch whose entries may have changed."""
        changed = set()
        for folder, stamp in self._polled.items():
            try:
                if _stamp(os.stat(folder)) == stamp:
                    continue
            except OSError:
                pass
            changed.add(folder)
        for folder in changed:
            del self._polled[folder]
        # The walk of a folder reaches those in it that have just been taken off the list.
        return [folder for folder in changed if folder == "/" or os.path.dirname(folder) not in changed]


def _is_ours(folder: str) -> bool:
    """Its owner can make it readable again."""
    with suppress(OSError):
        return os.stat(folder).st_uid == os.getuid()
    return False

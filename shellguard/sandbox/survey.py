"""Finds the existing paths that the hidden and protected patterns cover, and keeps that list current.

A glob costs one bounded walk. After it, inotify says what has appeared, so no command pays for a walk.
"""

from __future__ import annotations

import glob
import os
import re
import stat
import struct
import sys
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import translate

from shellguard import cache, processes
from shellguard.analysis.files import is_within
from shellguard.policy.model import PathGroup
from shellguard.policy.places import Places, ancestors
from shellguard.sandbox import linux
from shellguard.sandbox.plan import Confinement, Guard

MAX_ENTRIES = 200_000  # that one walk for the built-in patterns looks at
_CLOCK_TICK = 50_000_000  # nanoseconds
_MAX_WATCHES = 4096
_NOT_ENTERED = {".git", "node_modules", ".venv", "venv", "site-packages", "__pycache__", ".tox", ".lake", "objects"}
_SOCKET_NAME = re.compile(rb" (/.*)")
_REPLACED_FOLDERS = ("/run/", "/var/run/", "/dev/", "/proc/")


class Survey:
    def __init__(self, places: Places, confinement: Confinement, *, masks_sockets: bool = False) -> None:
        self._masks_sockets = masks_sockets
        self._places = places
        self._confinement = confinement
        sets = (places.hidden, places.protected)
        self._named = {path for each in sets for path in each.literal}
        globs = [entry for each in sets for entry in each.globs]
        self._shallow = {  # each pattern's fixed folder, and whether it matches only what is directly in that
            glob.escape(base) + "/".join(names): (base, len(names) == 1)
            for base, names, _ in globs
            if "**" not in names
        }
        deep = [(base, names, group) for base, names, group in globs if "**" in names]
        self._roots = list(dict.fromkeys(base.rstrip("/") or "/" for base, _, _ in deep))
        self._is_thorough = any(not group.pack for _, _, group in deep)  # a user's pattern is followed everywhere
        self._wanted = re.compile("|".join({translate(names[-1]) for _, names, _ in deep}) or "$^").match
        self._found: set[str] = set()
        self._existing: list[str] = []
        self._parents: list[str] = []
        self._parents_stamp: object = None
        self._watches: dict[int, str] = {}
        self._inotify = linux.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self._known: dict[tuple[str, int, int], list[Guard]] = {}
        self._guards: list[Guard] = []
        self._sockets: tuple[set[bytes], list[str]] = (set(), [])
        self._listings: dict[str, tuple[int, list[str]]] = {}
        self._counts_links: set[int] = set()  # devices
        self._walk(self._roots)

    def close(self) -> None:
        if self._inotify >= 0:
            os.close(self._inotify)

    def _walk(self, roots: Iterable[str]) -> None:
        pending = deque(roots)
        seen = 0
        while pending and (self._is_thorough or seen < MAX_ENTRIES):
            folder = pending.popleft()
            if self._inotify >= 0 and len(self._watches) < _MAX_WATCHES:
                mask = linux.IN_CREATE | linux.IN_MOVED_TO | linux.IN_ONLYDIR
                self._watches[linux.libc.inotify_add_watch(self._inotify, os.fsencode(folder), mask)] = folder
            with suppress(OSError):
                names, folders = self._list(folder)
                seen += len(names)
                self._found.update(os.path.join(folder, name) for name in filter(self._wanted, names))
                pending += [entry.path for entry in folders if self._enters(entry.name, entry.path)]

    def _list(self, folder: str) -> tuple[list[str], list[os.DirEntry[str]]]:
        """Its names, and the folders among them. Where links count subfolders, a leaf is listed in half the time."""
        status = os.stat(folder)
        if status.st_nlink == 2 and status.st_dev in self._counts_links:
            return os.listdir(folder), []
        with os.scandir(folder) as scan:
            entries = list(scan)
        folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
        if folders and status.st_nlink == 2 + len(folders) and sys.platform == "linux":
            self._counts_links.add(status.st_dev)
        return [entry.name for entry in entries], folders

    def _enters(self, name: str, path: str) -> bool:
        return (self._is_thorough or name not in _NOT_ENTERED) and not path.startswith(("/proc", "/sys", "/dev"))

    def _catch_up(self) -> None:
        folders = []
        with suppress(OSError):
            while events := os.read(self._inotify, 1 << 16):
                offset = 0
                while offset < len(events):
                    watch, mask, _, size = struct.unpack_from("iIII", events, offset)
                    name = os.fsdecode(events[offset + 16 : offset + 16 + size].rstrip(b"\0"))
                    offset += 16 + size
                    path = f"{self._watches.get(watch)}/{name}"
                    if mask & linux.IN_Q_OVERFLOW:
                        folders += self._roots
                    elif mask & linux.IN_IGNORED:
                        self._watches.pop(watch, None)
                    elif mask & linux.IN_ISDIR and self._enters(name, path):
                        folders.append(path)
                    if self._wanted(name):
                        self._found.add(path)
        self._walk(folders)

    def _matches(self, pattern: str) -> list[str]:
        folder, is_one_level = self._shallow[pattern]
        try:
            changed = os.stat(folder).st_ctime_ns
        except OSError:
            return []
        if not is_one_level or self._listings.get(pattern, (0,))[0] != changed:
            is_settled = time.time_ns() - changed > _CLOCK_TICK
            self._listings[pattern] = changed * is_settled, glob.glob(pattern, include_hidden=True)
        return self._listings[pattern][1]

    def _existing_named(self) -> list[str]:
        """Most of the named paths do not exist, and cannot appear unless the nearest folder that does has changed."""
        if cache.stamp(self._parents) != self._parents_stamp:
            started = time.time_ns()
            above = {next(filter(os.path.isdir, ancestors(os.path.dirname(path)))) for path in self._named}
            stamp = cache.stamp(above)
            self._existing = [path for path in self._named if os.path.lexists(path)]
            # A change within the file system's clock tick would leave the stamp as it is.
            is_settled = all(started - each[-1] > _CLOCK_TICK for each in stamp if isinstance(each[-1], int))
            self._parents, self._parents_stamp = list(above), stamp if is_settled else None
        return self._existing

    def _host_sockets(self) -> list[str]:
        """A read-only mount does not keep a command from connecting to a socket on it."""
        names = set(_SOCKET_NAME.findall(processes.read("/proc/net/unix")))
        if names != self._sockets[0]:
            paths = [os.path.realpath(os.fsdecode(name)) for name in names]
            confinement = self._confinement
            paths = [
                path for path in paths if not path.startswith(_REPLACED_FOLDERS) and path not in confinement.sockets
            ]
            # On the host's network, the sockets that commands make are listed here too.
            is_shared = confinement.network == "open"
            self._sockets = names, [path for path in paths if not (is_shared and self._places.is_writable(path))]
        return self._sockets[1]

    def guards(self) -> list[Guard]:
        """Sorted, so that a folder comes before what is in it."""
        self._catch_up()
        sockets = self._host_sockets() if self._masks_sockets else []
        shallow = [match for pattern in self._shallow for match in self._matches(pattern)]
        known = {}
        for path in (*self._existing_named(), *self._found, *sockets, *shallow):
            try:
                status = os.stat(path)
            except OSError:
                self._found.discard(path)
                continue
            # An inode's number is soon used again. Its ctime tells, but a folder's changes with its entries.
            is_busy = stat.S_ISDIR(status.st_mode) and path in self._places.protected.literal
            key = (path, status.st_ino, 0 if is_busy else status.st_ctime_ns)
            if key in self._known:
                known[key] = self._known[key]
                continue
            with suppress(OSError):
                known[key] = self._guards_of(path, status, key[2], path in sockets)
        if known != self._known:
            guards = sorted({guard for each in known.values() for guard in each})
            hidden = tuple(guard.path + "/" for guard in guards if guard.kind == "hidden" and guard.is_directory)
            self._known, self._guards = known, [guard for guard in guards if not guard.path.startswith(hidden)]
        return self._guards

    def _guards_of(self, spelt: str, status: os.stat_result, stamp: int, is_socket: bool) -> list[Guard]:
        places, confinement = self._places, self._confinement
        path = os.path.realpath(spelt)
        is_directory = stat.S_ISDIR(status.st_mode)
        is_writable = any(is_within(path, place) for place in confinement.writable)
        identity = hash((status.st_ino, 0 if is_directory else stamp))
        # What an agent's link leads to is hidden only if it is hidden under its own name.
        group = places.hiding(path) or (places.hiding(spelt) if spelt not in self._found else None)
        if group or (is_socket and stat.S_ISSOCK(status.st_mode)):
            shown = self._shown(path, group) if group and is_directory else ()
            guard = Guard(path, "hidden", is_directory, identity, shown)
        elif is_writable and places.protecting(spelt) and (spelt not in self._found or path == spelt):
            guard = Guard(path, "protected", is_directory, identity)
        else:
            return []
        folders = list(ancestors(path))[1:] if is_writable and spelt not in self._found and not is_socket else []
        inside = [f for f in folders if any(is_within(f, place) and f != place for place in confinement.writable)]
        return [guard, *(Guard(folder, "pinned", True, os.stat(folder).st_ino) for folder in inside)]

    def _shown(self, folder: str, group: PathGroup) -> tuple[str, ...]:
        patterns = [pattern for name in group.unless for pattern in self._places.patterns(name)]
        paths = {path for pattern in patterns if "**" not in pattern for path in glob.glob(pattern)}
        visible = [
            path for path in paths if is_within(path, folder) and not self._places.hiding(os.path.realpath(path))
        ]
        return tuple(sorted([*visible, *(path for path in self._confinement.sockets if is_within(path, folder))]))

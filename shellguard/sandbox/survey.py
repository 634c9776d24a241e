"""Finds the existing paths that the hidden and protected patterns cover, and keeps that list current."""

from __future__ import annotations

import glob
import os
import re
import stat
import time
from contextlib import suppress
from fnmatch import translate

from shellguard.analysis.values import escape_glob
from shellguard.policy.git.index import Entries
from shellguard.policy.git.repositories import Repository
from shellguard.policy.model import PathGroup
from shellguard.policy.rules.paths import PathPolicy
from shellguard.sandbox.plan import Confinement, Guard
from shellguard.sandbox.search import CLOCK_TICK, Search
from shellguard.system import cache, processes
from shellguard.system.inodes import birth_of
from shellguard.system.paths import ancestors, is_within

_SOCKET_NAME = re.compile(rb" (/.*)")
_REPLACED_FOLDERS = ("/run/", "/var/run/", "/dev/", "/proc/")


class Survey:
    """One thread at a time may call `guards`. It replaces the public attributes whole, so any may read those."""

    def __init__(self, path_policy: PathPolicy, confinement: Confinement, *, masks_sockets: bool = False) -> None:
        self._masks_sockets = masks_sockets
        self.path_policy = path_policy
        self._confinement = confinement
        sets = (path_policy.hidden, path_policy.protected)
        self._named = {path for each in sets for path in each.literal}
        globs = [entry for each in sets for entry in each.globs]
        self._shallow = {  # each pattern's fixed folder, and whether it matches only what is directly in that
            glob.escape(base) + "/".join(names): (base, len(names) == 1)
            for base, names, _ in globs
            if "**" not in names
        }
        deep = [(base, names, group) for base, names, group in globs if "**" in names]
        self._search = Search(
            list(dict.fromkeys(base.rstrip("/") or "/" for base, _, _ in deep)),
            re.compile("|".join({translate(names[-1]) for _, names, _ in deep}) or "$^").match,
            is_thorough=any(not group.pack for _, _, group in deep),  # a user's pattern is followed everywhere
        )
        self._found = self._search.found
        self._existing: list[str] = []
        self._parents: list[str] = []
        self._parents_stamp: object = None
        self._known: dict[tuple[str, int, int], list[Guard]] = {}
        self._guards: list[Guard] = []
        self._sockets: tuple[set[bytes], list[str]] = (set(), [])
        self._listings: dict[str, tuple[int, list[str]]] = {}
        self._repositories: dict[str, Repository] = {}  # by the folder of a file that a hidden pattern covers
        self._entries: dict[Repository, Entries] = {}  # what each one's index held of such files
        self._repositories_seen = 0
        self.hidden_paths: frozenset[str] = frozenset()
        self.hidden_files: dict[Repository, list[str]] = {}  # in the project and the writable places
        self.tracked: set[str] = set()  # those of them that git tracks, or that hold something which it tracks

    @property
    def shortfall(self) -> str:
        """Why some guarded paths may be missing from the list, if so."""
        return self._search.shortfall

    @property
    def needs_reads(self) -> bool:
        """Whether mounts alone would leave a hidden file readable, or let git record its mask."""
        return bool(self.shortfall or self.tracked)

    def close(self) -> None:
        self._search.close()

    def _matches(self, pattern: str) -> list[str]:
        folder, is_one_level = self._shallow[pattern]
        try:
            changed = os.stat(folder).st_ctime_ns
        except OSError:
            return []
        if not is_one_level or self._listings.get(pattern, (0,))[0] != changed:
            is_settled = time.time_ns() - changed > CLOCK_TICK
            self._listings[pattern] = changed if is_settled else 0, glob.glob(pattern, include_hidden=True)
        return self._listings[pattern][1]

    def _existing_named(self) -> list[str]:
        """Most of the named paths do not exist, and cannot appear unless the nearest folder that does has changed."""
        if cache.stamp(self._parents) != self._parents_stamp:
            started = time.time_ns()
            above = {next(filter(os.path.isdir, ancestors(os.path.dirname(path)))) for path in self._named}
            stamp = cache.stamp(above)
            self._existing = [path for path in self._named if os.path.lexists(path)]
            # A change within the file system's clock tick would leave the stamp as it is.
            is_settled = all(started - each[-1] > CLOCK_TICK for each in stamp if isinstance(each[-1], int))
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
            self._sockets = names, [path for path in paths if not (is_shared and self.path_policy.is_writable(path))]
        return self._sockets[1]

    def guards(self) -> list[Guard]:
        """Sorted, so that a folder comes before what is in it."""
        self._search.catch_up()
        has_git_changed = self._has_git_changed()
        if has_git_changed:  # whether a .env file is hidden depends on that
            self._known, self._repositories, self._entries = {}, {}, {}
        sockets = self._host_sockets() if self._masks_sockets else []
        shallow = [match for pattern in self._shallow for match in self._matches(pattern)]
        known, resolve = {}, self.path_policy.files.resolver()
        for path in (*self._existing_named(), *self._found, *sockets, *shallow):
            try:
                status = os.stat(path)
            except OSError:
                self._found.discard(path)
                continue
            # An inode's number is soon used again. Its ctime tells, but a folder's changes with its entries.
            is_busy = stat.S_ISDIR(status.st_mode) and path in self.path_policy.protected.literal
            key = (path, status.st_ino, birth_of(path) if is_busy else status.st_ctime_ns)
            if key in self._known:
                known[key] = self._known[key]
                continue
            with suppress(OSError):
                real = resolve(path) if path in self._found else os.path.realpath(path)  # those may be thousands
                known[key] = self._guards_of(path, real, status, key[2], path in sockets)
        if has_git_changed or known != self._known:
            guards = sorted({guard for each in known.values() for guard in each})
            folders = [guard for guard in guards if guard.kind == "hidden" and guard.is_directory]
            self._known = known
            self._guards = [guard for guard in guards if not any(_makes_needless(each, guard) for each in folders)]
            self.hidden_paths = frozenset(guard.path for guard in self._guards if guard.kind == "hidden")
            self._sort_by_repository()
        return self._guards

    def _has_git_changed(self) -> bool:
        seen, self._repositories_seen = self._repositories_seen, self._search.repositories
        hidden = self.path_policy.hidden
        return seen != self._repositories_seen or any(r.entries(hidden) != old for r, old in self._entries.items())

    def _repository_of(self, path: str) -> Repository:
        folder = os.path.dirname(path)
        if folder not in self._repositories:
            repository = self._repositories[folder] = Repository.around_real(folder, self.path_policy.project)
            self._entries.setdefault(repository, repository.entries(self.path_policy.hidden))
        return self._repositories[folder]

    def _sort_by_repository(self) -> None:
        hidden_files: dict[Repository, list[str]] = {}
        for guard in self._guards:
            is_writable = any(is_within(guard.path, place) for place in self._confinement.writable)
            if guard.kind == "hidden" and (is_writable or is_within(guard.path, self.path_policy.project)):
                hidden_files.setdefault(self._repository_of(guard.path), []).append(guard.path)
        listed = {
            path
            for repository in hidden_files
            for name in self._entries[repository]
            for path in ancestors(os.path.join(repository.root, name))
        }
        self.hidden_files = hidden_files
        self.tracked = {path for paths in hidden_files.values() for path in paths if path in listed}

    def _guards_of(self, raw_path: str, path: str, status: os.stat_result, stamp: int, is_socket: bool) -> list[Guard]:
        path_policy, confinement = self.path_policy, self._confinement
        is_directory = stat.S_ISDIR(status.st_mode)
        is_writable = any(is_within(path, place) for place in confinement.writable)
        identity = _identity_of_folder(path) if is_directory else hash((status.st_ino, stamp))
        if is_within(path, path_policy.project) and path_policy.hidden.groups(path):
            self._repository_of(path)  # so that a change of its index is noticed from now on
        # What an agent's link leads to is hidden only if it is hidden under its own name.
        group = path_policy.hiding(path) or (path_policy.hiding(raw_path) if raw_path not in self._found else None)
        if group or (is_socket and stat.S_ISSOCK(status.st_mode)):
            shown = self._shown(path, group) if group and is_directory else ()
            writable = tuple(each for each in shown if escape_glob(each) in path_policy.policy.confined_state)
            guard = Guard(path, "hidden", is_directory, identity, shown, writable=writable)
        elif is_writable and path_policy.protecting(raw_path) and (raw_path not in self._found or path == raw_path):
            guard = Guard(path, "protected", is_directory, identity)
        else:
            return []
        is_named = raw_path in self._named or raw_path not in self._found
        folders = list(ancestors(path))[1:] if is_writable and is_named and not is_socket else []
        inside = [f for f in folders if any(is_within(f, place) and f != place for place in confinement.writable)]
        return [guard, *(Guard(folder, "pinned", True, _identity_of_folder(folder)) for folder in inside)]

    def _shown(self, folder: str, group: PathGroup) -> tuple[str, ...]:
        patterns = [pattern for name in group.unless for pattern in self.path_policy.patterns(name)]
        paths = {path for pattern in patterns if "**" not in pattern for path in glob.glob(pattern)}
        visible = [
            path for path in paths if is_within(path, folder) and not self.path_policy.hiding(os.path.realpath(path))
        ]
        return tuple(sorted([*visible, *(path for path in self._confinement.sockets if is_within(path, folder))]))


def _identity_of_folder(path: str) -> int:
    """Git may remove one and make it again within a command, which takes its mount away."""
    return hash((os.stat(path).st_ino, birth_of(path)))


def _makes_needless(folder: Guard, guard: Guard) -> bool:
    """Whether a hidden folder hides all that `guard` is for. What it shows may hold something hidden in turn."""
    if not guard.path.startswith(folder.path + "/"):
        return False
    return not (guard.kind == "hidden" and any(is_within(guard.path, path) for path in folder.shown))

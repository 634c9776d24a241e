"""Which paths undo covers, and which of them can be made again."""

import os
from typing import Self

from msgspec import Struct

from shellguard.analysis.values import escape_glob
from shellguard.policy.model import PathGroup, Undo
from shellguard.policy.rules.generated import CACHES, GeneratedFolders
from shellguard.policy.rules.paths import NOT_FILES, SCRATCH, PathPolicy, PathSet
from shellguard.system.paths import is_within

SQLITE_LOG, SQLITE_LOG_INDEX = "-wal", "-shm"  # after a database's name. SQLite makes the second from the first


class Scope(Struct, frozen=True, kw_only=True):
    """All that recording needs of a policy. It is kept with an open step, for whoever has to finish that."""

    settings: Undo
    places: list[str]
    excluded: list[str] = []  # absolute globs

    @classmethod
    def of(cls, path_policy: PathPolicy) -> Self:
        settings, places = path_policy.policy.undo, list(dict.fromkeys([path_policy.project, *path_policy.writable]))
        names = [name for name in (each.rstrip("/") for each in settings.exclude) if "/" not in name]
        paths = [each for each in settings.exclude if "/" in each.rstrip("/")]
        excluded = [f"{escape_glob(place)}/**/{name}" for place in places for name in names]
        excluded += [pattern for path in paths for pattern in path_policy.patterns(path)]
        return cls(settings=settings, places=places, excluded=excluded)


def is_cache(path: str, project: str) -> bool:
    return not CACHES.isdisjoint(path.removeprefix(project).split("/"))


class Coverage:
    """Remembers each folder's answer, so that a marker counts even after the step has deleted it."""

    def __init__(self, scope: Scope) -> None:
        self._places = set(scope.places)
        self._excluded = PathSet((glob, PathGroup()) for glob in scope.excluded) if scope.excluded else None
        self.included: list[str] = []  # whatever `excluded` says
        self._is_inside: dict[str, bool] = {"": "/" in self._places}
        self._generated = GeneratedFolders(self._places)

    def is_in_places(self, path: str) -> bool:
        return path in self._places or self._holds(path.rpartition("/")[0])

    def _holds(self, folder: str) -> bool:
        if (known := self._is_inside.get(folder)) is None:
            # Even beneath a writable `/`, these are the sandbox's own.
            is_replaced = folder == SCRATCH or folder + "/" in NOT_FILES
            known = folder in self._places or (not is_replaced and self._holds(folder.rpartition("/")[0]))
            self._is_inside[folder] = known
        return known

    def is_excluded(self, path: str) -> bool:
        is_matched = self._excluded is not None and bool(self._excluded.groups(path))
        return is_matched and not any(is_within(path, each) for each in self.included)

    def covers(self, path: str) -> bool:
        return self.is_in_places(path) and not self.is_excluded(path)

    def is_disposable(self, path: str, project: str) -> bool:
        """Whether it is a file that programs write again in passing, and that nobody edits."""
        top = self._generated.top(path.rpartition("/")[0])
        is_build_output = top and os.path.exists(top + "/CACHEDIR.TAG") and not os.path.exists(top + "/pyvenv.cfg")
        is_log_index = path.endswith(SQLITE_LOG_INDEX) and os.path.isfile(path.removesuffix(SQLITE_LOG_INDEX))
        return bool(is_build_output) or is_log_index or is_cache(path, project)

    def is_generated(self, folder: str) -> bool:
        """Whether what it holds can be made again, as dependencies and build output can."""
        return bool(self._generated.top(folder))

"""The git repositories of a project, and which of its guarded files they track."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache

from msgspec import Struct

from shellguard.analysis.windows import shell_path
from shellguard.policy.git.index import MAX_INDEX, Entries, blob_ids, entries_if_readable
from shellguard.policy.model import PolicyError
from shellguard.policy.rules.authorship import Suspects
from shellguard.policy.rules.paths import PathSet
from shellguard.policy.sources import read_file
from shellguard.system import locations
from shellguard.system.paths import is_within

_MAX_COMPARED = 64 * 1024 * 1024


def _text(folder: str, name: str) -> str:
    """An agent may have put a pipe or a huge file there."""
    return os.fsdecode(read_file(os.path.join(folder, name)) or b"")


def _pointer(root: str) -> str:
    """Where the file `.git` says that the git folder is."""
    named = _text(root, ".git").partition("\n")[0].removeprefix("gitdir:").strip()
    return os.path.realpath(os.path.join(root, named))


def git_directories(project: str) -> list[str]:
    """The project's git folder and, for a linked worktree, the common one."""
    dot_git = os.path.join(project, ".git")
    if not os.path.isfile(dot_git):
        return [dot_git]

    def beside(folder: str, path: str) -> str:
        return os.path.realpath(os.path.join(folder, path.strip()))

    try:
        own = _pointer(project)
        # An agent can write a `.git` file, so believe it only if git's own folder points back here.
        if common := _text(own, "commondir"):
            points_back = beside(own, _text(own, "gitdir")) == dot_git
            is_linked = points_back and os.path.dirname(own) == os.path.join(beside(own, common), "worktrees")
            return [own, beside(own, common)] if is_linked else [dot_git]
        lines = [line for line in _text(own, "config").splitlines() if line.strip().startswith("worktree")]
        return [own] if any(beside(own, line.partition("=")[2]) == project for line in lines) else [dot_git]
    except (OSError, ValueError, PolicyError):
        return [dot_git]


class Repository(Struct, frozen=True):
    root: str
    git_dir: str

    @classmethod
    def around(cls, folder: str, project: str) -> Repository:
        """The innermost one. Failing that, the one that `git init` would make of `project`, which is a real path."""
        return cls.around_real(os.path.realpath(folder), project)

    @classmethod
    def around_real(cls, folder: str, project: str) -> Repository:
        root = locations.top_level(folder)
        if not os.path.lexists(os.path.join(root, ".git")) and is_within(root, project):
            root = project
        git_dir = os.path.join(root, ".git")
        with suppress(ValueError, PolicyError):  # unlike in `git_directories`, a forged one gains nothing
            if os.path.isfile(git_dir):
                git_dir = _pointer(root)
            elif os.path.islink(git_dir):
                git_dir = os.path.realpath(git_dir)
        return cls(root, git_dir)

    @property
    def index(self) -> str:
        return os.path.join(self.git_dir, "index")

    def read_index(self) -> bytes:
        return read_file(self.index, MAX_INDEX) or b""

    def name_of(self, path: str) -> str:
        return path.removeprefix(shell_path(self.root).rstrip("/") + "/")

    def entries(self, paths: PathSet) -> Entries:
        """Those of its index that `paths` may cover."""
        return entries_if_readable(self.git_dir, pathspecs(paths, self.root))


@lru_cache(maxsize=256)
def pathspecs(paths: PathSet, root: str) -> tuple[str, ...]:
    """What makes git list each of `paths` in the repository at `root`, and perhaps some more."""
    top = root.rstrip("/") + "/"
    specs = [":(literal)" + path.removeprefix(top) for path in paths.literal if path.startswith(top)]
    for base, names, _ in paths.globs:
        if base.startswith(top) or top.startswith(base):
            name = names[-1].replace("\\", "\\\\")
            specs += [f":(glob)**/{name}", f":(glob)**/{name}/**"]
    return tuple(dict.fromkeys(specs))


class Unstaged:
    """The entries, of files that may be hidden, that a session's own commands have taken out of an index.

    Git cannot stage such a file again from its mask, so it gets the entry back.
    """

    def __init__(self) -> None:
        self._entries: dict[Repository, Entries] = {}  # each is replaced whole, so reading takes no lock
        self._lock = threading.Lock()

    def note(self, repository: Repository, before: Entries, after: Entries) -> None:
        with self._lock:
            known = self._entries.get(repository, {}) | before
            self._entries[repository] = {name: entries for name, entries in known.items() if name not in after}

    def origins(self, repository: Repository, names: Iterable[str], staged: Entries) -> Entries:
        """What git has held of each: under that name, or else before its folder was moved."""
        unstaged = self._entries.get(repository, {})
        known = unstaged | staged
        gone = [name for name in known if not os.path.lexists(os.path.join(repository.root, name))]
        origins = {}
        for name in names:
            path = os.path.join(repository.root, name)
            namesakes = (each for each in gone if os.path.basename(each) == os.path.basename(name))
            moved = (each for each in namesakes if holds(known, each, path))
            if origin := name if name in unstaged else next(moved, None):
                origins[name] = known[origin]
        return origins


def holds(entries: Entries, name: str, path: str) -> bool:
    """Whether the entry `name` has the content of the file at `path`."""
    try:
        content = read_file(path, _MAX_COMPARED) or b""
    except PolicyError:
        return False
    return any(entry.blob in blob_ids(len(content), [content]) for entry in entries[name])


class Tracked:
    """Whether git tracks a file. In a nested repository, and for a suspect, it must hold this very content."""

    def __init__(self, project: str, suspects: Suspects) -> None:
        self._project = project
        self._suspects = suspects

    def __call__(self, path: str, names: str = "") -> bool:
        """`names` is a glob for the names that will be asked about, so that one listing serves them all."""
        inside = path.removeprefix(shell_path(self._project).rstrip("/") + "/")
        file = os.path.join(self._project, inside)
        if inside == path or not os.path.isfile(file):
            return False
        repository = Repository.around(os.path.dirname(file), self._project)
        name = repository.name_of(path)
        is_listed = fnmatchcase(os.path.basename(name), names)
        entries = entries_if_readable(repository.git_dir, (f":(glob)**/{names}" if is_listed else f":(literal){name}",))
        if not any(entry.mode.startswith("100") for entry in entries.get(name, ())):
            return False
        is_believed = is_within(self._project, repository.root) and path not in self._suspects
        return is_believed or holds(entries, name, file)

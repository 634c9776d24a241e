"""Lists the files of a project, or of its copy, that belong in a review."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from msgspec import Struct

from shellguard.system import locations
from shellguard.system.errors import ShellguardError
from shellguard.system.transactions.tree import parents

_DEPENDENCIES = {"node_modules", ".lake", ".venv"}
_CACHES = {
    "__pycache__",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".cache",
    ".gradle",
    ".next",
    ".turbo",
}
_ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}
_CACHE_MARKER = "CACHEDIR.TAG"  # as in Cargo's build folder
# A partial clone fetches the objects that it lacks, by a command from its settings. An older git heeds only the second.
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


class Listing(Struct):
    """Paths relative to the root."""

    folders: list[str] = []
    files: list[str] = []  # and links
    empty: list[str] = []  # among the folders
    partly_listed: list[str] = []  # folders of a kind that is left out, but for the tracked files in them
    dependencies: list[str] = []  # left out wholly or partly, but needed to run anything
    generated: list[str] = []  # folders left out wholly: caches, dependencies and build output
    excluded: list[str] = []
    repositories: list[str] = []  # each .git below the root's own
    special: list[str] = []  # FIFOs, sockets and devices
    unreadable: list[str] = []


def find_git(project: str) -> str:
    """It runs unconfined, so never one that the agent could have written."""
    program = locations.find_program("git", outside=project)
    if program is None:
        raise ShellguardError("a review run needs git, which is not installed")
    return program


class Tracked:
    """Knows which folders hold a tracked file, and so cannot be left out."""

    def __init__(self, files: Iterable[str] = ()) -> None:
        self.folders = {parent for path in files for parent in parents(path)}

    def add_repository(self, folder: str) -> None:
        """The walk has come to a folder with a .git of its own."""

    def wanted_in(self, folder: str) -> set[str] | None:
        """The paths to list in a folder that would otherwise be left out. None: all."""
        return None


class TrackedInProject(Tracked):
    """Asks the project's repositories. Their settings may be the agent's, so none may run a program."""

    def __init__(self, project: str) -> None:
        super().__init__()
        self._project = project
        self.failures: list[str] = []
        if os.path.lexists(os.path.join(locations.project_root(project), ".git")):
            self.add_repository("")

    def add_repository(self, folder: str) -> None:
        self.folders |= self._list(folder)

    def wanted_in(self, folder: str) -> set[str]:
        return self._list(folder, "--cached", "--others", "--exclude-per-directory=.gitignore")

    def _list(self, folder: str, *options: str) -> set[str]:
        """What `git ls-files` names there, submodules among it, and the folders above each."""
        git = find_git(self._project)
        # The user's own settings are read for safe.directory.
        environment = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME", "SUDO_UID") if name in os.environ}
        result = subprocess.run(
            [git, "-C", os.path.join(self._project, folder), "-c", "core.fsmonitor=false", "ls-files", "-z", *options],
            env=environment | _NO_FETCHING,
            input=b"",
            capture_output=True,
        )
        if result.returncode:
            self.failures.append(os.fsdecode(result.stderr).strip().partition("\n")[0])
        paths = {os.path.join(folder, name).rstrip("/") for name in os.fsdecode(result.stdout).split("\0")[:-1]}
        return paths | {parent for path in paths for parent in parents(path)}


def ignored_build_folders(project: str) -> list[str]:
    """`build` and `dist` are output only if the project's .gitignore says so."""
    if not os.path.isfile(project + "/.gitignore"):
        return []
    with suppress(OSError), open(project + "/.gitignore", errors="replace") as file:
        lines = {line.strip().strip("/") for line in file}
        return [name for name in ("build", "dist", "target", "out") if name in lines]
    return []


def list_tree(
    root: str,
    excluded: Sequence[str],
    tracked: Tracked,
    *,
    build_folders: Sequence[str] = (),
    is_hidden: Callable[[str], bool] = lambda path: False,
    unlock: Callable[[str], None] = lambda folder: None,
) -> Listing:
    """An excluded glob with a slash is matched from the root, and one without at any depth.

    `unlock` may make a folder readable before it is read.
    """
    globs = [glob.removeprefix("./").removesuffix("/**").rstrip("/") for glob in excluded]
    listing = Listing()
    pending: list[tuple[str, set[str] | None]] = [("", None)]
    while pending:
        folder, wanted = pending.pop()
        try:
            unlock(folder)
            with os.scandir(os.path.join(root, folder, ".")) as scan:
                entries = list(scan)
        except OSError:
            if not folder:
                raise
            listing.unreadable.append(folder)
            continue
        names = {entry.name for entry in entries}
        name = os.path.basename(folder)
        is_dependency = name in _DEPENDENCIES or bool(names & _ENVIRONMENT_MARKERS)
        if folder and (is_dependency or name in _CACHES or _CACHE_MARKER in names or folder in build_folders):
            listing.dependencies += [folder] if is_dependency and name not in _CACHES else []
            if folder not in tracked.folders:
                listing.generated += [folder] if entries else []
                continue
            listing.partly_listed.append(folder)
            wanted = tracked.wanted_in(folder) if wanted is None else wanted
        elif ".git" in names:
            wanted = None
        if folder:
            listing.folders.append(folder)
            listing.empty += [] if entries else [folder]
            if ".git" in names:
                listing.repositories.append(folder + "/.git")
                tracked.add_repository(folder)
        for entry in entries:
            path = f"{folder}/{entry.name}" if folder else entry.name
            if wanted is not None and path not in wanted and entry.name != ".gitignore":
                continue
            if entry.name == ".git" or is_hidden(f"{root}/{path}"):
                continue
            if globs and _is_excluded(path, globs):
                listing.excluded.append(path)
            elif entry.is_dir(follow_symlinks=False):
                pending.append((path, wanted))
            elif entry.is_symlink() or entry.is_file():
                listing.files.append(path)
            else:
                listing.special.append(path)
    return listing


def _is_excluded(path: str, globs: list[str]) -> bool:
    name = os.path.basename(path)
    return not path.startswith(".shellguard.") and any(
        fnmatchcase(path if "/" in glob else name, glob.lstrip("/")) for glob in globs
    )

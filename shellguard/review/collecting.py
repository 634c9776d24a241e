"""Reads the copy after a run: what goes into the patch, and what does not and must be told."""

from __future__ import annotations

import enum
import os
import stat
from contextlib import ExitStack, closing, suppress

from msgspec import Struct

from shellguard.review.baseline import Baseline, blob_id
from shellguard.review.listing import Listing, Tracked, list_tree
from shellguard.system.transactions.tree import Tree, parents


class StartState(Struct, frozen=True):
    """What the baseline's commit cannot hold."""

    partly_copied: list[str] = []
    empty_folders: list[str] = []
    dependencies: list[str] = []
    modes: dict[str, int] = {}  # of the files whose permissions are not `usual_mode`, execute bits aside
    usual_mode: int | None = None


class Omission(enum.Enum):
    """Why something that the run did is not in the patch."""

    IGNORED = "new files that git ignores"
    GENERATED = "changes in caches and dependency folders"
    EXCLUDED = "paths in review.exclude"
    UNREADABLE = "paths that cannot be read"
    SPECIAL = "FIFOs, sockets and devices"
    NAME = "names that git refuses"
    EMPTY = "empty folders, made or removed"
    MODE = "changes of permissions other than the execute bit"
    HISTORY = "commits and repositories"


def permissions(mode: int) -> int:
    return mode & 0o666


class Collector:
    def __init__(self, baseline: Baseline, worktree: str, project: str, start: StartState) -> None:
        self._baseline, self._worktree, self._project, self._start = baseline, worktree, project, start
        self._blobs = baseline.files()
        self._known = set(self._blobs)
        self._tracked = Tracked(self._known)
        self._omitted: dict[Omission, list[str]] = {omission: [] for omission in Omission}

    def collect(self, excluded: list[str]) -> dict[Omission, list[str]]:
        """Record the copy's state in the baseline. Returns what was left out."""
        with suppress(OSError):
            os.chmod(self._worktree, stat.S_IMODE(os.stat(self._worktree).st_mode) | 0o700)
        with closing(Tree(self._worktree)) as self._tree, ExitStack() as self._relock:
            listing = list_tree(self._worktree, excluded, self._tracked, unlock=self._unlock_folder)
            self._note(listing)
            files = {path for path in listing.files if self._examine_file(path)}
            unreadable = set(self._omitted[Omission.UNREADABLE])
            unread = {path for path in self._known if unreadable and not unreadable.isdisjoint([path, *parents(path)])}
            ignored = self._baseline.ignored(files - self._known)
            ignored -= self._beside_tracked(ignored) | self._renamed(ignored, self._known - files - unread)
            self._omitted[Omission.IGNORED] += ignored
            self._omitted[Omission.NAME] += self._baseline.record(files - ignored, unread)
        return self._omitted

    def _unlock_folder(self, path: str) -> None:
        status = self._tree.stat(path) if path else None
        if status and status.st_mode & 0o700 != 0o700:
            with suppress(OSError):
                self._tree.chmod(path, stat.S_IMODE(status.st_mode) | 0o700)
            self._omitted[Omission.MODE].append(path + "/")

    def _examine_file(self, path: str) -> bool:
        """Note a change of its mode, and make it readable for now. Returns whether it is."""
        whole = f"{self._worktree}/{path}"
        try:
            mode = os.lstat(whole).st_mode
            if stat.S_ISLNK(mode):
                return True
            if path in self._known and self._start.modes.get(path, self._start.usual_mode) not in (
                None,
                permissions(mode),
            ):
                self._omitted[Omission.MODE].append(path)
            if not os.access(whole, os.R_OK):
                self._tree.chmod(path, stat.S_IMODE(mode) | 0o400)
                self._relock.callback(self._tree.chmod, path, stat.S_IMODE(mode))
        except OSError:
            self._omitted[Omission.UNREADABLE].append(path)
            return False
        return True

    def _note(self, listing: Listing) -> None:
        omitted = self._omitted
        omitted[Omission.GENERATED] += [path + "/" for path in listing.generated]
        omitted[Omission.EXCLUDED] += listing.excluded
        omitted[Omission.UNREADABLE] += listing.unreadable
        omitted[Omission.HISTORY] += listing.repositories
        made = [path for path in listing.empty if not os.path.isdir(f"{self._project}/{path}")]
        removed = [path for path in self._start.empty_folders if not os.path.lexists(f"{self._worktree}/{path}")]
        omitted[Omission.EMPTY] += [path + "/" for path in made + removed]
        for path in listing.special:
            status = self._tree.stat(path)
            if status and stat.S_ISCHR(status.st_mode):  # an overlay's mark for what was deleted
                is_in_patch = path in self._known or path in self._tracked.folders
                omitted[Omission.GENERATED] += [] if is_in_patch else [path]
                continue
            omitted[Omission.SPECIAL].append(path)
            if os.path.basename(path) in (".gitignore", ".gitattributes"):
                self._tree.remove(path)  # git would wait for ever to read it

    def _beside_tracked(self, ignored: set[str]) -> set[str]:
        """A project that tracks its build output or its dependencies needs their new files too."""
        partly_copied = set(self._start.partly_copied)
        if not partly_copied:
            return set()
        # A .gitkeep or the like only holds a place.
        folders = {os.path.dirname(path) for path in self._known if not os.path.basename(path).startswith(".")}
        return {
            path
            for path in ignored
            if os.path.dirname(path) in folders
            and not partly_copied.isdisjoint(parents(path))
            and not os.path.lexists(f"{self._project}/{path}")
        }

    def _renamed(self, ignored: set[str], deleted: set[str]) -> set[str]:
        """Those that have a deleted file's content. Without them, the patch would turn a rename into a loss."""
        sizes = self._baseline.sizes(self._blobs[path] for path in deleted) if ignored and deleted else {}
        example = {size: identifier for identifier, size in sizes.items() if size}
        renamed = set()
        for path in ignored if example else ():
            with suppress(OSError), self._tree.open(path) as file:
                like = example.get(os.fstat(file.fileno()).st_size)
                if like and blob_id(file, like) in sizes and not os.path.lexists(f"{self._project}/{path}"):
                    renamed.add(path)
        return renamed

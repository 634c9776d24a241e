"""Keeps a hidden file's mask out of git's index.

Git takes a mask for the file's new content. So it reads a copy of its index in which each hidden file is marked as one
to leave alone. When it writes the index, those marks are taken out again, and so is any mask that it has staged. The
index on disk never holds either.
"""

from __future__ import annotations

import errno
import os
import re
from typing import Protocol

from shellguard.gate.context import GateContext
from shellguard.gate.events import Change, Read, git_command
from shellguard.gate.git.files import open_folder, open_ordinary, write_whole
from shellguard.gate.git.masks import EMPTY_BLOBS, Masks, hidden_among, hidden_pathspecs, repository_of, unnamed_file
from shellguard.gate.listener import PROCEED, End, Reply
from shellguard.policy.git.index import (
    MAX_INDEX,
    Entries,
    ScratchRepository,
    read_entries,
    scratch_repository,
    shared_indexes,
)
from shellguard.policy.git.repositories import Repository, Unstaged
from shellguard.system import cache

_SIGNATURE = b"DIRC"
# An entry's blob is followed by its flags and its name.
_EMPTY_FILE = re.compile(b"(?s)(?:%b).{4}[^\0]*" % b"|".join(re.escape(bytes.fromhex(blob)) for blob in EMPTY_BLOBS))
# Git's subcommands.
_STAGE_FROM_TREES = {"reset", "read-tree", "restore", "checkout"}  # so an empty file is a real one
_NAME_FILES = {"add", "rm", "mv"}  # these refuse to touch an entry that is marked skip-worktree
_UPDATE_FILES = {"switch", "checkout", "merge", "rebase", "revert", "cherry-pick", "pull", "am"}


def _is_index(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def _blobs(entries: Entries, name: str) -> list[str]:
    return [entry.blob for entry in entries.get(name, ())]


def _entries(repository: Repository, context: GateContext) -> Entries:
    return read_entries(repository.git_dir, hidden_pathspecs(repository, context))


class Remarks(Protocol):
    """For the command's caller."""

    def warn(self, text: str) -> None: ...

    def hint(self, text: str) -> None:
        """Say it if the command fails."""


class Indexes:
    """For one command. Every method raises OSError or ShellguardError if it cannot do its job."""

    def __init__(self, masks: Masks, unstaged: Unstaged, remarks: Remarks) -> None:
        self._masks = masks
        self._unstaged = unstaged
        self._remarks = remarks
        self._latest_view: tuple[object, bytes] = None, b""
        self._marked: dict[Repository, set[str]] = {}  # the blobs of the entries that a view has marked
        self._tracking: set[Repository] = set()  # that have been seen to track a hidden file

    def read_index(self, read: Read, context: GateContext) -> Reply:
        """A process opens a file that is named `index`."""
        path, repository = read.path, repository_of(read.process, context)
        if path != repository.index or (command := git_command(read.process)) is None or not os.path.isfile(path):
            return PROCEED
        key, modified = (cache.stamp([path]), command), os.stat(path).st_mtime_ns
        if self._latest_view[0] != key:
            self._latest_view = key, self._view(repository, command, context)
        if view := self._latest_view[1]:
            return unnamed_file(lambda file: write_whole(file, view, modified), read)
        return PROCEED

    def _view(self, repository: Repository, command: str, context: GateContext) -> bytes:
        """Empty if the index will do as it is."""
        entries = _entries(repository, context)
        hidden = hidden_among((name for name in entries if entries[name][0].stage == 0), repository, context)
        if not hidden:
            return b""
        self._tracking.add(repository)
        self._marked.setdefault(repository, set()).update(entries[name][0].blob for name in hidden)
        if command in _UPDATE_FILES:
            self._remarks.hint(
                f"git cannot change a hidden file, such as {min(hidden)}, and may speak of local changes to it. "
                "If so, ask the user to run the command."
            )
        skipped = [] if command in _NAME_FILES else list(hidden)
        if command == "rm":  # `git add` could not put back what lies in a hidden folder
            skipped = [name for name, path in hidden.items() if context.path_policy.hiding(os.path.dirname(path))]
        with scratch_repository(repository.git_dir, repository.read_index()) as scratch:
            scratch.mark("--skip-worktree", skipped)
            scratch.mark("--assume-unchanged", list(hidden))
            return scratch.index()

    def read_hidden(self, read: Read, context: GateContext) -> Reply:
        """Git opens a hidden file, to stage it."""
        repository = repository_of(read.process, context)
        if any(entry.stage for entry in _entries(repository, context).get(repository.name_of(read.path), ())):
            return End(errno.EACCES)  # an entry with a conflict takes no mark
        return PROCEED if context.files.masks(read.path) else self._masks.zeros_for(read)

    def mend(self, rename: Change, context: GateContext) -> None:
        """A lock file is about to replace its file. If that is an index, mend it first."""
        path, lock = rename.path, context.files.root + rename.source
        parent, name = os.path.split(path)
        command = git_command(rename.process)
        if (name != "index" and command is None) or not _is_index(lock):
            return
        known = (each for each in self._marked if each.index == path)
        repository = next(known, None) or repository_of(rename.process, context)
        is_anothers = name == "index" and path != repository.index and os.path.exists(parent + "/HEAD")
        if is_anothers or not hidden_pathspecs(repository, context) or not os.path.isdir(repository.git_dir):
            return
        with (
            open_folder(os.path.dirname(lock), parent) as folder,
            open(open_ordinary(folder, name + ".lock", os.O_RDWR, MAX_INDEX), "r+b", buffering=0) as file,
        ):
            modified, content = os.fstat(file.fileno()).st_mtime_ns, file.read()
            if command in _STAGE_FROM_TREES or command == "rm" or self._may_need_mending(repository, content):
                with scratch_repository(repository.git_dir, content) as scratch:
                    self._mend(repository, scratch, command, context, is_draft=path != repository.index)
                    if (mended := scratch.index()) != content:
                        write_whole(file, mended, modified)

    def _may_need_mending(self, repository: Repository, content: bytes) -> bool:
        """Nearly always false, which saves starting git."""
        if repository in self._tracking or self._masks.sizes or shared_indexes(repository.git_dir, content):
            return True
        empty_files = set(_EMPTY_FILE.findall(content))
        return bool(empty_files and empty_files - set(_EMPTY_FILE.findall(repository.read_index())))

    def _mend(
        self,
        repository: Repository,
        scratch: ScratchRepository,
        command: str | None,
        context: GateContext,
        *,
        is_draft: bool,
    ) -> None:
        pathspecs = hidden_pathspecs(repository, context)
        before, after = _entries(repository, context), scratch.entries(pathspecs)
        if command not in _STAGE_FROM_TREES and (
            wanted := self._in_place_of_masks(repository, command, before, after, context)
        ):
            scratch.replace(wanted)
            after = scratch.entries(pathspecs)
        if is_draft:  # git goes on reading it, and so it keeps its marks
            return
        self._unstaged.note(repository, before, after)
        if hidden_among(after, repository, context):
            self._tracking.add(repository)
        self._unmark(repository, scratch, before, after, context)

    def _in_place_of_masks(
        self, repository: Repository, command: str | None, before: Entries, after: Entries, context: GateContext
    ) -> Entries:
        """For each hidden file that git has taken for changed: what it last held of that file, or nothing."""
        changed = hidden_among(
            (name for name in after if _blobs(after, name) != _blobs(before, name)), repository, context
        )
        names = [name for name, path in changed.items() if self._masks.is_mask(path, after[name][0].blob)]
        if command == "add":  # a file in a hidden folder looks deleted
            names += hidden_among(before.keys() - after.keys(), repository, context)
        known = self._unstaged.origins(repository, names, before) | before
        for name in names:
            if name not in known:
                self._remarks.warn(f"{repository.root}/{name} is hidden, so git has not staged it. Only the user can.")
        return {name: known.get(name, []) for name in names}

    def _unmark(
        self, repository: Repository, scratch: ScratchRepository, before: Entries, after: Entries, context: GateContext
    ) -> None:
        """Git keeps an entry's marks when it gives it another blob or another name. The user's own marks stay."""
        blobs = self._marked.get(repository)
        if not blobs:
            return
        hidden = hidden_among(after, repository, context)
        marked = {name: entry for name, (entry, *_) in after.items() if name in hidden or entry.blob in blobs}
        own = {name: before[name][0] for name in marked if name in before}
        skipped = [
            n for n, entry in marked.items() if entry.skips_worktree and not (n in own and own[n].skips_worktree)
        ]
        assumed = [
            n
            for n, entry in marked.items()
            if entry.is_assumed_unchanged and not (n in own and own[n].is_assumed_unchanged)
        ]
        scratch.mark("--no-skip-worktree", skipped)
        scratch.mark("--no-assume-unchanged", assumed)

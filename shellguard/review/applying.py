"""Turns a run's changes into a transaction's operations, merged with what the user has done since."""

from __future__ import annotations

import filecmp
import os
import shutil
import stat
import tempfile
from contextlib import suppress

from shellguard.review.baseline import blob_id
from shellguard.review.changes import Blob, Change, Changes
from shellguard.review.merging import merge
from shellguard.system.transactions.operations import (
    ConflictError,
    Delete,
    MakeFolder,
    Operation,
    PutFile,
    PutLink,
    RemoveFolder,
)
from shellguard.system.transactions.transaction import Transaction
from shellguard.system.transactions.tree import FileState, parents


def operations_for(changes: Changes, transaction: Transaction, worktree: str, scratch: str) -> list[Operation]:
    """Raises ConflictError, naming every file that does not merge. The operations' sources are put in `scratch`."""
    return _Merger(changes, transaction, worktree, scratch).operations()


class _Merger:
    def __init__(self, changes: Changes, transaction: Transaction, worktree: str, scratch: str) -> None:
        self._changes, self._transaction, self._worktree, self._scratch = changes, transaction, worktree, scratch
        self._put = {change.new.path for change in changes.all if change.new}
        self._folders = {parent for path in self._put for parent in parents(path)}
        self._vacated = {change.old.path for change in changes.all if change.old} - self._put

    def operations(self) -> list[Operation]:
        self._changes.baseline.extract({change.new.id for change in self._changes.all if change.new}, self._scratch)
        operations: list[Operation] = []
        conflicts: list[str] = []
        for change in self._changes.all:
            try:
                operations += self._for_change(change)
            except ConflictError as error:
                conflicts += error.paths
        if conflicts:
            raise ConflictError(*sorted(conflicts))
        return [*operations, *self._for_folders(operations)] if operations else []

    def _for_change(self, change: Change) -> list[Operation]:
        old, new = change.old, change.new
        now = self._transaction.look(old.path) if old else None
        if new and not (old and old.path == new.path):
            there = self._transaction.look(new.path)
            if now is None and self._holds(new):
                return []
            if there and not there.is_folder:  # whether a folder can give way is for the transaction to find
                raise ConflictError(new.path)
        if old is None:
            return [self._put_blob(new, self._source(new), None)] if new else []
        if now is None and new is None:
            return []
        is_untouched = self._holds(old)
        if new is None:
            if not is_untouched:
                raise ConflictError(old.path)
            return [Delete(old.path)]
        moved: list[Operation] = [Delete(old.path)] if old.path != new.path else []
        mode = _mode(now, old, new)
        if is_untouched:
            return [*moved, self._put_blob(new, self._source(new), mode)]
        keeps_mode = now is None or mode in (None, now.mode & 0o777)
        if not moved and keeps_mode and self._holds(new):
            return []
        if now is None or not now.is_file or old.is_link or new.is_link:
            raise ConflictError(old.path)
        merged, differs = self._merge(old, new)
        return [*moved, self._put_blob(new, merged, mode)] if moved or differs or not keeps_mode else []

    def _holds(self, blob: Blob) -> bool:
        """Whether the project has this content at this path."""
        state = self._transaction.look(blob.path)
        if state and state.is_link and blob.is_link:
            return state.content == self._link_target(blob)
        if state and state.is_file and not blob.is_link:
            with self._transaction.open(blob.path) as file:
                return os.fstat(file.fileno()).st_size == blob.size and blob_id(file, blob.id) == blob.id
        return False

    def _merge(self, old: Blob, new: Blob) -> tuple[str, bool]:
        """A file with both the user's edits and the run's, and whether it differs from the user's."""
        folder = tempfile.mkdtemp(dir=self._scratch)
        ours, merged = folder + "/ours", folder + "/merged"
        with self._transaction.open(old.path) as source, open(ours, "wb") as file:
            shutil.copyfileobj(source, file)
        if old.id == new.id:
            return ours, False
        if not merge(self._changes.baseline, self._source(old), ours, self._source(new), merged):
            raise ConflictError(old.path)
        return merged, not filecmp.cmp(ours, merged, shallow=False)

    def _put_blob(self, blob: Blob, source: str, mode: int | None) -> Operation:
        if blob.is_link:
            return PutLink(blob.path, self._link_target(blob))
        allowed = self._mode_in_copy(blob.path, stat.S_IFREG)
        return PutFile(blob.path, source, mode, allowed & (0o777 if blob.is_executable else 0o666))

    def _for_folders(self, operations: list[Operation]) -> list[Operation]:
        """Make those that new files need, and remove those that the run removed."""
        made: list[Operation] = []
        for path in self._folders:
            state = self._transaction.look(path)
            if state is None or path in self._vacated:  # anything else in the way is a conflict
                made.append(MakeFolder(path, self._mode_in_copy(path, stat.S_IFDIR)))
        emptied = {parent for each in operations if isinstance(each, Delete) for parent in parents(each.path)}
        removed = [
            RemoveFolder(path, if_empty=path not in self._put)
            for path in (emptied | self._put) - self._folders
            if (state := self._transaction.look(path)) and state.is_folder
            if not self._put.isdisjoint([path, *parents(path)]) or not os.path.isdir(f"{self._worktree}/{path}")
        ]
        return [*made, *removed]

    def _mode_in_copy(self, path: str, kind: int) -> int:
        with suppress(OSError):
            mode = os.lstat(f"{self._worktree}/{path}").st_mode
            if stat.S_IFMT(mode) == kind:
                return mode & 0o777
        return 0o777

    def _source(self, blob: Blob) -> str:
        path = f"{self._scratch}/{blob.id}"
        if not os.path.exists(path):  # an old version, which few changes need
            self._changes.baseline.extract([blob.id], self._scratch)
        return path

    def _link_target(self, blob: Blob) -> str:
        with open(self._source(blob), "rb") as file:
            return os.fsdecode(file.read())


def _mode(now: FileState | None, old: Blob, new: Blob) -> int | None:
    """The user's own mode. If the run made the file executable, it is so for those who may read it."""
    if now is None or not now.is_file:
        return None
    mode = now.mode & 0o777
    if old.is_executable == new.is_executable:
        return mode
    return mode | 0o100 | (mode & 0o044) >> 2 if new.is_executable else mode & ~0o111

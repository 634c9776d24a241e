"""Turns operations into ordered steps. It reads the project and changes nothing."""

import os
import stat
from collections.abc import Callable, Iterable

from shellguard.system.transactions.journal import Method, Step
from shellguard.system.transactions.operations import (
    ConflictError,
    Delete,
    DeleteTree,
    MakeFolder,
    Move,
    Operation,
    PutFile,
    PutLink,
    PutTree,
    RemoveFolder,
    SetMode,
)
from shellguard.system.transactions.tree import FileState, Tree, parents

Put = PutFile | PutLink | MakeFolder | Move


class Plan:
    def __init__(
        self, tree: Tree, look: Callable[[str], FileState | None], operations: Iterable[Operation], identifier: str
    ) -> None:
        """Raises ConflictError, with every path that is in the way."""
        self._tree, self._look, self._id = tree, look, identifier
        self.puts: dict[str, Put] = {}
        self.steps: list[Step] = []
        self.emptied: list[str] = []
        self._removals: dict[str, Delete | RemoveFolder] = {}
        self._modes: dict[str, int] = {}
        self._conflicts: set[str] = set()
        for operation in operations:
            match operation:
                case SetMode(path, mode):
                    self._modes[path] = mode
                case Delete(path) | RemoveFolder(path):
                    self._removals[path] = operation
                case _:
                    if self.puts.setdefault(operation.path, operation) != operation:
                        raise ValueError(f"two things cannot be put at {operation.path}")
        self._add_parents()
        self._check_removals()
        self._check_puts()
        self._check_modes()
        if self._conflicts:
            raise ConflictError(*sorted(self._conflicts))
        self._order()

    def _is_folder(self, path: str) -> bool:
        state = self._look(path)
        return state is not None and state.is_folder

    def _add_parents(self) -> None:
        for parent in {parent for path in self.puts for parent in parents(path)}:
            if not isinstance(self.puts.get(parent), MakeFolder | None):
                raise ValueError(f"{parent} cannot be both a folder and not")
            is_replaced = parent in self._removals or parent in self.puts
            if self._look(parent) and not self._is_folder(parent) and not is_replaced:
                self._conflicts.add(parent)
            self.puts.setdefault(parent, MakeFolder(parent))
        for path, put in list(self.puts.items()):
            if type(put) is MakeFolder and self._is_folder(path):
                del self.puts[path]
                if isinstance(self._removals.get(path), RemoveFolder):
                    del self._removals[path]

    def _check_removals(self) -> None:
        """Deepest first, so that a folder knows which of its entries will be gone."""
        moved = {put.source for put in self.puts.values() if isinstance(put, Move)}
        for path, removal in sorted(self._removals.items(), reverse=True):
            if self._look(path) is None:
                del self._removals[path]
            elif isinstance(removal, Delete):
                self._conflicts.update([path] if self._is_folder(path) else [])
            elif isinstance(removal, DeleteTree):
                self._conflicts.update([] if self._is_folder(path) else [path])
            elif not self._is_folder(path) or any(
                each not in self._removals and each not in moved
                for each in (f"{path}/{name}" for name in self._tree.names(path))
            ):
                del self._removals[path]
                self._conflicts.update([] if removal.if_empty else [path])

    def _check_puts(self) -> None:
        self._conflicts.update(path for path in self.puts if self._is_folder(path) and path not in self._removals)
        for put in self.puts.values():
            if isinstance(put, Move):
                if any(map(self._is_changing, parents(put.source))):
                    raise ValueError(f"a folder above {put.source} cannot change as that is moved")
                self._conflicts.update([put.path] if self._look(put.path) else [])
                self._conflicts.update([] if self._tree.stat(put.source) else [put.source])

    def _check_modes(self) -> None:
        for path in self._modes:
            state = self._look(path)
            if isinstance(self.puts.get(path), MakeFolder):
                continue
            if path in self.puts or path in self._removals:
                raise ValueError(f"{path} cannot both be replaced and have its mode set")
            if state is None or not (state.is_file or state.is_folder):
                self._conflicts.add(path)

    def _order(self) -> None:
        """Open folders up, remove from the bottom, put from the top, and set the other modes from the bottom."""
        opening = {path for path, mode in self._modes.items() if self._is_folder(path) and mode & 0o700 == 0o700}
        for path in sorted(opening):
            self._add_chmod(path)
        for path in sorted(self._removals.keys() - self.puts.keys(), reverse=True):
            if type(self._removals[path]) is RemoveFolder and not any(map(self._is_changing, parents(path))):
                self.emptied.append(path)  # so a rollback never has to make it again
            else:
                self._add(Method.RENAME, path, self._look(path))
        for path, put in sorted(self.puts.items()):
            old = self._look(path)
            if isinstance(put, Move):
                self.steps.append(Step(Method.MOVE, path, put.source, None))
            elif old and old.is_file and isinstance(put, PutFile) and put.keeps_hard_links and self._has_links(path):
                self._add(Method.OVERWRITE, path, old)
                self._modes.update({} if put.mode is None else {path: put.mode})
            else:
                self._add(Method.RENAME, path, old)
        for path in sorted(self._modes.keys() - opening, reverse=True):
            self._add_chmod(path)

    def _has_links(self, path: str) -> bool:
        status = self._tree.stat(path)
        return status is not None and status.st_nlink > 1

    def _is_changing(self, folder: str) -> bool:
        return folder in self.puts or folder in self._modes

    def _add_chmod(self, path: str) -> None:
        state = self._look(path)
        is_new = state is None or isinstance(self.puts.get(path), MakeFolder)
        old = state.mode if state and not is_new else stat.S_IFDIR  # whose mode is known once it is drafted
        self._add(Method.CHMOD, path, FileState(old), FileState(stat.S_IFMT(old) | self._modes[path]))

    def _add(self, method: Method, path: str, old: FileState | None, new: FileState | None = None) -> None:
        """Spare names lie beside the path if they can: on its file system, and under its folder's group and ACL."""
        highest = [path, *filter(self._is_changing, parents(path))][-1]
        spare = os.path.join(os.path.dirname(highest), f".shellguard-{self._id}-{len(self.steps)}")
        is_whole = isinstance(self.puts.get(path), PutTree) or isinstance(self._removals.get(path), DeleteTree)
        self.steps.append(Step(method, path, spare, old, new, is_whole))

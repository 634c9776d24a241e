"""Takes back what one program has changed, and leaves the rest of its step alone. It works with undo turned off too."""

import os
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from io import FileIO

from shellguard.policy.git.index import scratch_repository
from shellguard.policy.git.repositories import Repository
from shellguard.system.errors import ShellguardError
from shellguard.system.files import remove_tree
from shellguard.system.paths import is_within
from shellguard.system.transactions.operations import (
    Delete,
    MakeFolder,
    Operation,
    PutFile,
    PutLink,
    RemoveFolder,
    SetMode,
)
from shellguard.system.transactions.transaction import Transaction
from shellguard.undo.disk import Disk, have_same_content
from shellguard.undo.git import Kind, git_file, kind_of
from shellguard.undo.recording.saving import NotSavedError, copy_file
from shellguard.undo.versions import ABSENT, UNSEEN, Version


class Savepoint:
    """It is told of each change beforehand. For one thread at a time."""

    def __init__(self, parent: str, places: Sequence[str]) -> None:
        """It keeps files in a folder of its own in `parent`. `places` are the project and its git folders."""
        self._parent = parent
        self._places = places
        self._folder = ""
        self._disk = Disk()
        self._before: dict[str, Version] = {}
        self._after: dict[str, Version] = {}  # as the program has left them
        self._unsettled: set[str] = set()  # those that it may still be changing
        self._unsaved: set[str] = set()

    def close(self) -> None:
        self._disk.close()
        if self._folder:
            remove_tree(self._folder)

    def creating(self, path: str) -> None:
        """By a call that fails if something is there, such as another process's lock."""
        if self._is_new_to_us(path) and self._disk.version(path) == ABSENT:
            self._before[path] = ABSENT
        self.touching(path)

    def changing(self, path: str, *, stays: bool) -> None:
        """`stays`: the file lives on after the call, so a link would change with it."""
        if self._is_new_to_us(path):
            version = self._before[path] = self._disk.version(path)
            try:
                if version.is_file:
                    self._save(path, version, stays=stays)
            except (OSError, NotSavedError):
                self._unsaved.add(path)
        self.touching(path)

    def touching(self, path: str) -> None:
        """What is there at the next `settle` is the program's work."""
        if path in self._before:
            self._unsettled.add(path)

    def settle(self) -> None:
        """The program has finished the changes so far. Any further change of those files is somebody else's."""
        self._after |= {path: self._disk.version(path) for path in sorted(self._unsettled)}  # folder by folder
        self._unsettled.clear()

    def is_edited(self, path: str) -> bool:
        """Whether somebody else has put something there. Of git's own files, only refs hold anybody's work."""
        if path not in self._after or path in self._unsettled or kind_of(path) not in (None, Kind.REF):
            return False
        version = self._disk.version(path)
        return version != self._after[path] and (version.is_file or version.is_link)

    def renaming(self, source: str, path: str) -> None:
        self.changing(source, stays=True)
        self.changing(path, stays=False)
        for each, _ in self._disk.walk(source) if self._disk.version(source).is_folder else ():
            self.changing(each, stays=True)
            self.creating(path + each.removeprefix(source))

    def _is_new_to_us(self, path: str) -> bool:
        if path in self._before or not any(is_within(path, place) for place in self._places):
            return False
        file = git_file(path)  # a new object harms nothing, unless it keeps a new repository from going
        return not (file and file.kind is Kind.OBJECT) or self._before.get(file.git_dir) == ABSENT

    def _saved(self, version: Version) -> str:
        return f"{self._folder}/{version.stamp}"

    def _save(self, path: str, version: Version, *, stays: bool) -> None:
        self._folder = self._folder or tempfile.mkdtemp(prefix="savepoint-", dir=self._parent)
        saved = self._saved(version)
        if not stays:
            with suppress(OSError):  # another file system, or another owner
                self._disk.link(path, saved)
                return
        if not os.path.exists(saved):  # under another of its names
            copy_file(self._disk, path, version.stamp, saved, lambda size: None)

    def roll_back(self, state_dir: str, title: str, announce: Callable[[str], None]) -> list[str]:
        """All at once, or else it raises ShellguardError. Returns the paths that it had to leave as they are.

        `announce` gets each other path.
        """
        now = self._changed()
        left = [path for path in now if not self._can_restore(path, now[path])]
        root = os.path.commonpath(self._places)
        operations: list[Operation] = []
        for path in sorted(now.keys() - set(left)):
            announce(path)
            operations += self._restoring(os.path.relpath(path, root), self._before[path], now[path])
        with Transaction(state_dir, self._places[0], title, root=root) as transaction:
            transaction.commit(operations)
            if any(self._before[path].is_file and not git_file(path) for path in now):
                with suppress(ShellguardError, OSError):  # `git status` does the same
                    self._refresh_index(transaction, root, announce)
        return left

    def rescue(self, parent: str) -> str:
        """Keeps the earlier version of each file that was not put back. Returns a new folder in `parent`, if any.

        The file may have held uncommitted work, which git had set aside. Raises OSError.
        """
        folder, root = "", os.path.commonpath(self._places)
        for path in self._changed().keys() - self._unsaved:
            before = self._before[path]
            if before.is_file and not git_file(path) and not self._has_content(path, before):
                os.makedirs(parent, 0o700, exist_ok=True)
                folder = folder or tempfile.mkdtemp(prefix="files-", dir=parent)
                name = os.path.join(folder, os.path.relpath(path, root))
                os.makedirs(os.path.dirname(name), exist_ok=True)
                os.link(self._saved(before), name)
        return folder

    def _has_content(self, path: str, version: Version) -> bool:
        return have_same_content(lambda: self._disk.open(path), lambda: FileIO(self._saved(version)))

    def _changed(self) -> dict[str, Version]:
        """With what is there now."""
        return {path: now for path, before in self._before.items() if (now := self._disk.version(path)) != before}

    def _refresh_index(self, transaction: Transaction, root: str, announce: Callable[[str], None]) -> None:
        """Restored files are new inodes, which `git reset --keep` and its like would take for local changes."""
        repository = Repository.around(self._places[0], self._places[0])
        if not any(is_within(repository.index, place) for place in self._places):
            return
        name, refreshed = os.path.relpath(repository.index, root), f"{self._folder}/index"
        with transaction.open(name) as index, scratch_repository(repository.git_dir, index.read()) as scratch:
            scratch.refresh(repository.root)
            with open(refreshed, "wb") as file:
                file.write(scratch.index())
        announce(repository.index)
        transaction.commit([PutFile(name, refreshed)])

    def _can_restore(self, path: str, now: Version) -> bool:
        return path not in self._unsaved and UNSEEN not in (self._before[path], now) and not self.is_edited(path)

    def _restoring(self, name: str, before: Version, now: Version) -> Iterator[Operation]:
        if now.is_folder and not before.is_folder:
            yield RemoveFolder(name, if_empty=before == ABSENT)
        elif before == ABSENT:
            yield Delete(name)
        if before.is_file:
            yield PutFile(name, self._saved(before), stat.S_IMODE(before.mode))
        elif before.is_link:
            yield PutLink(name, before.stamp)
        elif before.is_folder:
            yield MakeFolder(name)
            yield SetMode(name, stat.S_IMODE(before.mode))

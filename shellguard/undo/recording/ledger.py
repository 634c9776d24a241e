"""An open step's entries in memory: which paths it has touched, and which of those have yet to be looked at again."""

from collections.abc import Iterable

from shellguard.undo.recording.logs import Note
from shellguard.undo.versions import Entry


class Ledger:
    """Follows from the notes alone, so that a log can be played back into one."""

    def __init__(self) -> None:
        self.earlier: list[Entry] = []  # that no later change is merged into
        self.settled: dict[str, Entry] = {}
        self.pending: dict[str, Entry] = {}
        self.new_folders: dict[str, int] = {}  # with the time of each one's note
        self.renames: dict[str, Note] = {}  # of whole folders, by their source and by their target
        self._parents: set[str] = set()  # of pending entries

    def entries(self) -> list[Entry]:
        return [*self.earlier, *self.settled.values()]

    def add(self, note: Note) -> None:
        path = note.path
        if (rename := self.renames.get(path)) and rename.path == path:  # it is being spelled out, file by file
            del self.renames[path], self.renames[rename.source]
        if note.source:
            self.renames[path] = self.renames[note.source] = note
        elif path not in self.pending:
            last = self.settled.pop(path, None)
            if last and (last.after != note.before or last.source):
                self.earlier.append(last)
                last = None
            self.pending[path] = last or Entry(path, note.before, time=note.time)
        if note.is_new_folder:
            self.new_folders.setdefault(path, note.time)
        for each in (path, note.source):
            while (each := each.rpartition("/")[0]) and each not in self._parents:
                self._parents.add(each)

    def reopen(self, entry: Entry, note: Note) -> None:
        """One that has just been settled may still change."""
        self.settled.pop(entry.path, None)
        self.pending[entry.path] = entry
        self.add(note)

    def is_new(self, path: str) -> bool:
        """Whether it lies beneath a folder that was not there."""
        while self.new_folders and (path := path.rpartition("/")[0]):
            if path in self.new_folders:
                return True
        return False

    def is_untouched(self, folder: str) -> bool:
        """Along with all that is beneath it."""
        return folder not in self.pending and folder not in self._parents

    def rename_above(self, path: str) -> Note | None:
        while self.renames and path:
            if path in self.renames:
                return self.renames[path]
            path = path.rpartition("/")[0]
        return None

    def renames_beneath(self, folder: str) -> set[Note]:
        if folder not in self._parents:
            return set()
        return {note for path, note in self.renames.items() if path.startswith(folder + "/")}

    def settle_rename(self, entry: Entry, affected: Iterable[str]) -> None:
        """It is placed after what was settled at the `affected` paths, and no later change is merged into that."""
        self.earlier += [self.settled.pop(path) for path in affected if path in self.settled]
        self.earlier.append(entry)

    def take_pending(self) -> list[Entry]:
        pending, self.pending = list(self.pending.values()), {}
        self.new_folders, self.renames, self._parents = {}, {}, set()
        return pending

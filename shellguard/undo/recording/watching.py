"""Records a step that is told of each change beforehand. A change that then fails leaves no trace."""

import os
import stat
from collections.abc import Collection

from msgspec.structs import replace

from shellguard.undo.git import GitFile, Kind, git_file, parse_packed_refs
from shellguard.undo.recording.leftovers import Leftovers
from shellguard.undo.recording.logs import Note
from shellguard.undo.recording.old_versions import CannotSaveError
from shellguard.undo.recording.open_step import OpenStep
from shellguard.undo.versions import ABSENT, Version

_EXCLUDED_NAMED = 3


class Recording(OpenStep):
    """Each method says what is about to happen to a path. In a strict step it raises CannotSaveError."""

    _has_moved_files = False  # so that an old version may lie in a new folder
    _leftovers: Leftovers | None = None
    _hard_links: dict[tuple[int, int], list[str]] | None = None  # each file's names, by its device and inode

    def begin(self) -> None:
        self._leftovers = self._leftovers or Leftovers(self.store)  # earlier steps end before this changes anything
        super().begin()

    def spell_out(self, rename: Note) -> None:
        super().spell_out(rename)
        self._has_moved_files = True

    def settle(self, in_flight: Collection[str] | None = None, *, is_listed_anyway: bool = False) -> None:
        self._hard_links = None
        super().settle(in_flight, is_listed_anyway=is_listed_anyway)
        if self._leftovers:
            self._leftovers.claim(lambda path: path in self._ledger.settled)

    def leave_to_tool(self) -> None:
        """Which has yet to write."""
        if self._leftovers:
            self._leftovers.claim(lambda path: path in self._ledger.pending)
        self.leave()

    def writing(self, path: str) -> None:
        """In place, or as a new file."""
        self._touch_other_names(self._touch(path, saves=True, stays=True), path, saves=True)

    def removing(self, path: str) -> None:
        """Or replacing, by a rename."""
        self._touch(path, saves=True, stays=False)

    def altering(self, path: str) -> None:
        """Its mode, or making it where there is nothing."""
        self._touch_other_names(self._touch(path, saves=False, stays=True), path, saves=False)

    def making_folder(self, path: str) -> None:
        if not self._ledger.is_new(path) and not self.disk.version(path).is_folder:
            self._spell_out_renames(path)
            self._folder_arriving(path)

    def linking(self, source: str, path: str) -> None:
        if source:
            self._moving_away(source, ABSENT, is_lost=not self.covers(path))
        self.altering(path)

    def renaming(self, source: str, path: str, *, swaps: bool = False) -> None:
        moved, replaced = self.disk.version(source), self.disk.version(path)
        if replaced.is_folder and not swaps and not (moved.is_folder and self.disk.is_empty(path)):
            return  # it will fail
        if self._is_excluded(source) and self.covers(path):  # else its undo would only remove it
            self._coverage.included += (source, path)
        for each in (source, path):
            self._spell_out_renames(each)
        if (file := git_file(path)) and file.kind is Kind.PACKED_REFS:
            self._repacking_refs(source, file)
        if moved.is_folder and replaced == ABSENT and self._is_one_entry(source, path):
            status = self.disk.status(source)
            self.note(Note(path, ABSENT, source=source, inode=status.st_ino if status else 0))
        else:
            self._moving_away(source, moved, is_lost=not self.covers(path))
            if swaps:
                self._moving_away(path, replaced, is_lost=not self.covers(source))
            else:
                self.removing(path)
            if moved.is_folder:
                self._folder_arriving(path)
            if swaps and replaced.is_folder:
                self._folder_arriving(source)
        self.disk.close()  # the folder that it has open may be about to get another name

    def _is_one_entry(self, source: str, path: str) -> bool:
        ledger = self._ledger
        return not ledger.is_new(source) and all(self.covers(p) and ledger.is_untouched(p) for p in (source, path))

    def _folder_arriving(self, path: str) -> None:
        if self.covers(path) and not self._ledger.is_new(path):
            self.note(Note(path, self.version(path), is_new_folder=True))

    def _touch(self, path: str, *, saves: bool, stays: bool) -> os.stat_result | None:
        """Returns what is there, unless that is of no interest."""
        if not self.covers(path):
            if saves and (self.is_strict or len(self.step.excluded) < _EXCLUDED_NAMED):
                self._pass_over(path)
            return None
        self._only_open.discard(path)
        ledger = self._ledger
        if ledger.renames and (rename := ledger.rename_above(path)):
            self.spell_out(rename)
        is_new = ledger.is_new(path)
        if is_new and not self._has_moved_files:
            return None
        try:
            status = self.disk.status(path)
        except PermissionError:
            return None  # and the call fails too
        version = self.version_of(path, status)
        if not is_new and path not in ledger.pending:
            self.note(Note(path, version))
        if saves and status and version.is_file:
            self.old_versions.save(path, status, version.stamp, stays=stays)
        return status

    def _touch_other_names(self, status: os.stat_result | None, path: str, *, saves: bool) -> None:
        """A file with hard links changes under all of them. Finding those takes a search, which is rarely needed."""
        if not (status and status.st_nlink > 1 and stat.S_ISREG(status.st_mode) and self._is_searched(path)):
            return
        if self._hard_links is None:
            self._hard_links = {}
            for each, found in self.disk.walk(self.step.project, lambda folder: self._is_searched(folder + "/")):
                if found.st_nlink > 1 and stat.S_ISREG(found.st_mode):
                    self._hard_links.setdefault((found.st_dev, found.st_ino), []).append(each)
        for each in self._hard_links.pop((status.st_dev, status.st_ino), ()):
            self._touch(each, saves=saves, stays=True)

    def _is_searched(self, path: str) -> bool:
        return "/.git/" not in path and not self._coverage.is_generated(path.rpartition("/")[0])

    def _is_excluded(self, path: str) -> bool:
        return self.is_in_places(path) and self._coverage.is_excluded(path)

    def _pass_over(self, path: str) -> None:
        if self._is_excluded(path) and path not in self.step.excluded and self.disk.version(path).is_file:
            if self.is_strict:
                raise CannotSaveError(f"{path}: undo.exclude leaves it out")
            self.step = replace(self.step, excluded=[*self.step.excluded, path])

    def _repacking_refs(self, source: str, packed_refs: GitFile) -> None:
        """A ref that has no file of its own changes when this one is replaced."""
        old, new = self._refs.packed(packed_refs.git_dir), parse_packed_refs(self.disk.read(source))
        for name in {name for name, _ in old.items() ^ new.items()}:
            if os.path.normpath(name) == name:
                self.altering(f"{packed_refs.git_dir}/{name}")

    def _moving_away(self, path: str, version: Version, *, is_lost: bool) -> None:
        """`is_lost`: it goes where no later change to it is seen."""
        self._touch(path, saves=is_lost, stays=True)
        ledger = self._ledger
        is_all_new = not self._has_moved_files and (path in ledger.new_folders or ledger.is_new(path))
        if version.is_folder and self.covers(path) and not is_all_new:
            for each, _ in self.disk.walk(path, self.covers):
                self._touch(each, saves=is_lost, stays=True)
            self._has_moved_files = True
        elif entry := ledger.pending.get(path):
            self._has_moved_files |= entry.before.is_file or entry.after.is_file

    def _spell_out_renames(self, path: str) -> None:
        """Those that a change of `path` would get in the way of."""
        if self._ledger.renames:
            for rename in filter(None, {self._ledger.rename_above(path), *self._ledger.renames_beneath(path)}):
                self.spell_out(rename)

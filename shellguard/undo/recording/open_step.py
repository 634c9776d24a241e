"""A step that has not ended: its log, and working out what has come of each change."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from io import FileIO
from typing import Self

from msgspec.structs import replace

from shellguard.system.messages import describe
from shellguard.system.redaction import redact
from shellguard.undo import pruning
from shellguard.undo.disk import Disk, have_same_content
from shellguard.undo.git import Kind, Refs, git_file, kind_of, stage_the_same
from shellguard.undo.path_index import PathIndex
from shellguard.undo.recording.ledger import Ledger
from shellguard.undo.recording.logs import Log, Note
from shellguard.undo.recording.old_versions import CannotSaveError, OldVersions
from shellguard.undo.recording.saving import NotSavedError, Saver
from shellguard.undo.recording.summaries import net, summarize
from shellguard.undo.rewrites import note_rewrites
from shellguard.undo.scope import SQLITE_LOG, Coverage, Scope, is_cache
from shellguard.undo.store import Step, Store, Summary
from shellguard.undo.versions import ABSENT, Entry, Version, stamp_of

_MAX_TEXT = 4096
# Some new versions are kept, for `diff` and to tell a file that was only touched since from one that was edited.
_NEW_VERSIONS, _MAX_NEW_VERSION, _MAX_NEW_INDEX = 100, 1 << 20, 64 << 20


class OpenStep:
    """For one thread at a time. It writes nothing before its first note.

    A file that cannot be saved makes the step partial, unless it `is_strict`. `begin` and `settle` raise OSError.
    """

    def __init__(
        self, store: Store, scope: Scope, step: Step, *, is_strict: bool = False, is_limited: bool = True
    ) -> None:
        self.store = store
        self.scope = scope
        self.step = replace(step, keep=scope.settings.keep)
        self.is_listed = False  # whether the store has it as a step
        self.disk = Disk()
        self.old_versions = OldVersions(self.disk, is_strict=is_strict)
        self._is_limited = is_limited
        self._coverage = Coverage(scope)
        self._refs = Refs(self.disk)
        self._ledger = Ledger()
        self._log: Log | None = None
        self._superseded: set[str] = set()  # stamps that have come to stand for other content too
        self._only_open: set[str] = set()  # pending paths that no call has touched since the step was last written
        self._has_new_notes = False
        self._noted_at = step.last_time
        self._new_versions = 0
        self._counted = 0

    @classmethod
    def resume(cls, store: Store, log: Log) -> Self:
        """One that another process has left. Raises JournalError and OSError."""
        logged = log.read()
        earlier = store.step(logged.step.id)
        self = cls(store, logged.scope, earlier or logged.step)
        self._ledger.earlier = store.entries(earlier.id) if earlier else []
        for note in logged.notes:
            self._ledger.add(note)
        self.is_listed, self._log = earlier is not None, log
        self._start_saving()
        self._saver.load()
        self._has_new_notes, self._noted_at = True, max(self._noted_at, logged.time)
        return self

    @property
    def is_strict(self) -> bool:
        return self.old_versions.is_strict

    @is_strict.setter
    def is_strict(self, value: bool) -> None:
        self.old_versions.is_strict = value

    @property
    def _saver(self) -> Saver:
        """Of a step that has begun."""
        assert self.old_versions.saver
        return self.old_versions.saver

    @property
    def is_settled(self) -> bool:
        """Whether the store has all that it has been told."""
        return not (self._ledger.pending or self._ledger.renames or self._has_new_notes)

    def pending_paths(self) -> list[str]:
        return list(self._ledger.pending)

    def has_changes(self) -> bool:
        return any(self.version(path) != entry.before for path, entry in self._ledger.pending.items())

    def failures(self) -> list[str]:
        """Why something has not been saved so far."""
        return self.old_versions.failures()

    def is_in_places(self, path: str) -> bool:
        return self._coverage.is_in_places(path)

    def covers(self, path: str) -> bool:
        return self._coverage.covers(path) and kind_of(path) is not Kind.LOCK

    def version(self, path: str) -> Version:
        return self._completed(path, self.disk.version(path))

    def version_of(self, path: str, status: os.stat_result | None) -> Version:
        return self._completed(path, self.disk.version_of(path, status))

    def _completed(self, path: str, version: Version) -> Version:
        while version.stamp in self._superseded and version.is_file:
            version = replace(version, stamp=version.stamp + "_")
        return self._refs.completed(path, version) if "/.git/" in path else version

    def begin(self) -> None:
        if self._log:
            return
        text = redact(self.step.text)[:_MAX_TEXT]
        step = replace(self.step, id=self.store.new_step(), time=time.time_ns(), text=text)
        try:
            self._log = Log.create(self.store, step, self.scope)
        except OSError:
            self.store.remove(step.id)
            raise
        self.step = step
        self._start_saving()

    def _start_saving(self) -> None:
        settings = self.scope.settings
        self.old_versions.saver = Saver(
            self.store.step_folder(self.step.id),
            self.disk,
            settings if self._is_limited else None,
            lambda size: pruning.prune(self.store, settings, size),
        )

    def note(self, note: Note) -> None:
        self._noted_at = time.time_ns()
        note = note if note.time else replace(note, time=self._noted_at)
        try:
            self.begin()
            assert self._log
            self._log.append(note)
        except OSError as error:  # the entry is still made, for when the disk has room again
            reason = f"the undo journal cannot be written: {describe(error)}"
            self.old_versions.give_up(note.path, note.before.stamp, reason)
        self._ledger.add(note)
        self._has_new_notes = True
        before = ABSENT if note.source else self._ledger.pending[note.path].before
        if before.is_file and not self.old_versions.is_wanted(before):
            self.old_versions.want(before, is_generated=self._coverage.is_generated(note.path.rpartition("/")[0]))

    def strike(self, paths: Collection[str]) -> None:
        """They are not this step's after all. For one that has noted only files. Raises OSError."""
        assert self._log
        self._log.clear()
        for entry in self._ledger.take_pending():
            if entry.path not in paths:
                self.note(Note(entry.path, entry.before, time=entry.time))

    def adopt(self, path: str, before: Version, copy: str, otherwise: str) -> None:
        """Note a change afterwards. `copy` is ours of the old content, and `otherwise` says why it may be missing."""
        self.note(Note(path, before, time=self.step.time))
        if before.is_file:
            self.old_versions.adopt(path, before, copy, otherwise)

    def settle(self, in_flight: Collection[str] | None = None, *, is_listed_anyway: bool = False) -> None:
        """Note what each touched path holds now, and write the step.

        If its processes live on, `in_flight` has the paths of calls that may not have ended. Those stay pending, and
        so do files that are open for writing.
        """
        self.disk.close()
        if self.is_settled and not is_listed_anyway:
            return
        if in_flight is not None and self._is_idle():
            self._only_open = self._merely_open(in_flight)
            return
        self.begin()
        assert self._log
        ledger = self._ledger
        self._settle_renames(in_flight or ())
        found = self._find_new_files(in_flight or ())
        new_folders, dropped, unfinished = ledger.new_folders, [], []
        for entry in ledger.take_pending():
            path = entry.path
            now = found.pop(path) if path in found else self.version(path)
            if path in self._only_open and not (now.is_file and now.inode == entry.after.inode):
                # Somebody else has taken the path, as when a server's log is deleted. The job may have written first.
                entry.open_until = time.time_ns()
                ledger.settled[path] = entry
                continue
            entry.after = self._distinguished(path, now)
            with suppress(CannotSaveError, PermissionError):
                self.old_versions.save_if_retimed(path, entry.after)
            is_busy = in_flight is not None and (path in in_flight or self._has_writer(entry))
            if is_busy or entry.open_until:
                entry.open_until = time.time_ns()
            if is_busy:
                unfinished.append(entry)
            if self._has_changed(entry):
                ledger.settled[path] = entry
                if not is_busy:
                    self._keep_new_version(entry)
            elif not is_busy:
                dropped.append(entry)
        ledger.settled |= {each.path: each for each in (*dropped, *unfinished) if self._has_changed_log(each)}
        note_rewrites(self.store, filter(self._is_rewritten, dropped))
        self._release(dropped, unfinished)
        notes = [
            Note(each.path, each.before, each.path in new_folders and not each.after.mode, time=each.time)
            for each in unfinished
        ]
        try:
            self._write(is_listed_anyway)
        finally:
            for entry, note in zip(unfinished, notes, strict=True):
                ledger.reopen(entry, note)
            self._only_open = self._merely_open(in_flight or ())
        self._log.clear()
        self._has_new_notes = False
        for note in notes:
            self._log.append(note)

    def _merely_open(self, in_flight: Collection[str]) -> set[str]:
        """Of the pending paths. A call that has not ended may yet remove an old file, which must be recorded."""
        entries = self._ledger.pending.values()
        return {e.path for e in entries if e.after.is_file and not (e.before.mode and e.path in in_flight)}

    def _has_writer(self, entry: Entry) -> bool:
        return entry.after.is_file and self.disk.has_writer(entry.path)

    def _is_idle(self) -> bool:
        """As a server is that only holds its log open."""
        entries = self._ledger.pending.values()
        return not self._has_new_notes and all(self.version(e.path) == e.after and self._has_writer(e) for e in entries)

    def has_happened(self, rename: Note) -> bool:
        with suppress(PermissionError):
            status = self.disk.status(rename.path)
            return status is not None and status.st_ino == rename.inode
        return False

    def spell_out(self, rename: Note) -> None:
        """Give each file of a renamed folder its own entry after all."""
        now = rename.path if self.has_happened(rename) else rename.source
        self.note(Note(rename.source, self.version(now)))
        for path, status in self.disk.walk(now, self.covers):
            if self.covers(path):
                self.note(Note(rename.source + path.removeprefix(now), self.version_of(path, status)))
        self.note(Note(rename.path, ABSENT, is_new_folder=True))

    def _settle_renames(self, in_flight: Collection[str]) -> None:
        if not self._ledger.renames:
            return
        settled = PathIndex(self._ledger.settled)
        for rename in dict.fromkeys(self._ledger.renames.values()):
            if self.has_happened(rename):
                entry = Entry(rename.path, ABSENT, self.version(rename.path), rename.source, rename.time)
                self._ledger.settle_rename(entry, [*settled.within(rename.source), *settled.within(rename.path)])
            elif rename.path in in_flight:
                self.spell_out(rename)

    def _find_new_files(self, in_flight: Collection[str]) -> dict[str, Version]:
        ledger, found = self._ledger, {}

        def enters(path: str) -> bool:
            return path not in ledger.renames and self.covers(path)

        for top in [folder for folder in ledger.new_folders if not ledger.is_new(folder)]:
            for path, status in self.disk.walk(top, enters):
                if enters(path):
                    ledger.add(Note(path, ABSENT, time=ledger.new_folders[top]))
                    found[path] = self.version_of(path, status)
        for path in filter(ledger.is_new, filter(enters, in_flight)):
            ledger.add(Note(path, ABSENT, time=self._noted_at))
        return found

    def _distinguished(self, path: str, version: Version) -> Version:
        """A program can write other content and put the old size and time back."""
        saved = self._saver.path_of(version.stamp) if version.is_file else None
        if saved and not self._saver.is_copy(version.stamp):
            self._saver.release(version.stamp)  # a link to a file that is still there, and so may change
        elif saved and not self._holds(path, saved):
            self._superseded.add(version.stamp)
            return self._completed(path, version)
        return version

    def _holds(self, path: str, saved: str) -> bool:
        return have_same_content(lambda: self.disk.open(path), lambda: FileIO(saved))

    def _has_changed(self, entry: Entry) -> bool:
        before, after = entry.before, entry.after
        if before == after:
            return False
        is_alike = before.is_file and before.mode == after.mode and before.size == after.size
        return not (is_alike and (saved := self._saver.path_of(before.stamp)) and self._holds(entry.path, saved))

    def _has_changed_log(self, entry: Entry) -> bool:
        """SQLite writes to a log, and whoever closes the database last moves that into it. So the two go together."""
        return entry.before.is_file and entry.path + SQLITE_LOG in self._ledger.settled

    def _is_rewritten(self, unchanged: Entry) -> bool:
        """Caches are left out, since they make no conflict."""
        return unchanged.before != unchanged.after and not is_cache(unchanged.path, self.step.project)

    def _keep_new_version(self, entry: Entry) -> None:
        path, after = entry.path, entry.after
        if not after.is_file:
            return
        if (kind := kind_of(path)) in (Kind.INDEX, Kind.PACKED_REFS):
            limit = _MAX_NEW_INDEX
        else:
            limit = _MAX_NEW_VERSION if self._new_versions < _NEW_VERSIONS and kind is not Kind.OBJECT else -1
        if after.size <= limit and not self._coverage.is_generated(path.rpartition("/")[0]):
            self._new_versions += 1
            with suppress(NotSavedError, OSError):
                status = self.disk.status(path)
                if status and after.stamp.startswith(stamp_of(status)) and self._saver.has_spare_room(after.size):
                    self._saver.save(path, status, after.stamp, is_generated=False, stays=True)

    def _release(self, dropped: list[Entry], unfinished: list[Entry]) -> None:
        if stamps := {entry.before.stamp for entry in dropped if entry.before.is_file}:
            for entry in (*self._ledger.entries(), *unfinished):
                stamps.difference_update((entry.before.stamp, entry.after.stamp))
            for stamp in stamps:
                self._saver.release(stamp)
                self.old_versions.forget(stamp)

    def _write(self, is_listed_anyway: bool) -> None:
        entries = self._ledger.entries()
        summary = self._summary(entries)
        if summary.git == ["index"] and summary.are_files_caches:
            entries = [entry for entry in entries if not self._only_refreshes(entry)]
            summary = self._summary(entries)
        self.is_listed = is_listed_anyway or summary.created + summary.changed + summary.deleted > 0
        files, generated = self._saver.files, self._saver.generated
        self.step = replace(
            self.step,
            last_time=self._noted_at,
            size=files.size,
            generated_size=generated.size,
            entries=len(entries),
            summary=summary,
        )
        if self.is_listed:
            self.store.write(self.step, entries)
        else:
            self.store.withdraw(self.step.id)

    def _summary(self, entries: list[Entry]) -> Summary:
        return summarize(
            net(entries) if self._ledger.earlier else entries, self.old_versions.gaps(entries), self.step.project
        )

    def _only_refreshes(self, entry: Entry) -> bool:
        """As `git status` does to the index."""
        file, saved = git_file(entry.path), self._saver.path_of(entry.before.stamp)
        if not (file and file.kind is Kind.INDEX and saved):
            return False
        with open(saved, "rb") as old:
            return stage_the_same(file.git_dir, old.read(), self.disk.read(entry.path))

    def prune(self, *, by_age: bool) -> None:
        """If what has been saved takes the store past a limit. With `by_age`, also if it was last done a while ago."""
        if not self.is_listed:
            return
        size, settings = self.step.size + self.step.generated_size, self.scope.settings
        added, self._counted = size - self._counted, size
        with suppress(OSError):
            if pruning.count_in(self.store, settings, added) or (by_age and pruning.is_due(self.store, settings)):
                pruning.prune(self.store, settings)

    def leave(self) -> None:
        """Let go of a step that is still open. Whoever comes next finishes it."""
        if self._log:
            self._log.close()
        self._log = None
        self.disk.close()

    def close(self) -> None:
        """After the last `settle`."""
        if self._log:
            with suppress(OSError):
                self._log.remove()
                if not self.is_listed:
                    self.store.remove(self.step.id)
        self.leave()

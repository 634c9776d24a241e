"""What some steps have changed, as a patch."""

import stat
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import IO

from shellguard.system.paths import is_within
from shellguard.undo.contents import Content, Contents
from shellguard.undo.diffing import Differ, Pair
from shellguard.undo.disk import Disk
from shellguard.undo.git import Kind, git_file
from shellguard.undo.history import History
from shellguard.undo.recording.summaries import net
from shellguard.undo.store import Step
from shellguard.undo.versions import Entry, Version
from shellguard.undo.wording import short_path

_MAX_SHOWN = 64 << 20  # bytes of one file, which git would hold in memory


class Patch:
    """`remarks` has what a patch cannot say. Raises JournalError and OSError."""

    def __init__(self, history: History, steps: list[Step], paths: Sequence[str], disk: Disk) -> None:
        self._history = history
        self._first = steps[0]
        self._project = steps[0].project
        self._disk = disk
        self._contents = Contents(history, disk, steps[0])
        recorded = (entry for step in steps for entry in history.store.entries(step.id))
        entries = net(sorted(recorded, key=lambda entry: entry.time))
        self._made = {entry.after.stamp: entry.path for entry in entries if entry.after.is_file}
        self._last = steps[-1]
        self._parents = {entry.path.rpartition("/")[0] for entry in entries}
        self._pairs: list[Pair] = []
        self.remarks: list[str] = []
        for entry in sorted(entries, key=lambda entry: entry.path):
            if not paths or any(is_within(each, path) for path in paths for each in (entry.path, entry.source)):
                self._add(entry)
        self.remarks = list(dict.fromkeys(self.remarks))

    def _add(self, entry: Entry) -> None:
        before, after, name = entry.before, entry.after, short_path(entry.path, self._project)
        if entry.source:
            self.remarks.append(f"renamed the folder {short_path(entry.source, self._project)} to {name}")
            return
        if ".git" in name.lower().split("/"):
            self.remarks += _git_remarks(entry, self._project)
            return
        if before.mode != after.mode and stat.S_IFMT(before.mode) == stat.S_IFMT(after.mode):
            self.remarks.append(f"mode of {name}: {stat.S_IMODE(before.mode):o} to {stat.S_IMODE(after.mode):o}")
        elif before.is_folder != after.is_folder and entry.path not in self._parents:
            self.remarks.append(f"{'made' if after.is_folder else 'removed'} the empty folder {name}")
        if before.stamp == after.stamp and not (before.mode ^ after.mode) & stat.S_IXUSR:
            return
        old, new = self._content(self._first, before), self._content(self._last, after)
        if old.is_lost or new.is_lost:
            why = "its old content was not saved" if old.is_lost else "it has changed again since, outside any step"
            self.remarks.append(f"{name} is left out: {why}")
        elif any(each.is_file and each.size > _MAX_SHOWN for each in (before, after)):
            self.remarks.append(f"{name} is left out: it is too large to show")
        else:
            self._pairs.append(Pair(name if name[0] != "/" else "(outside)" + name, old, new))

    def _content(self, step: Step, version: Version) -> Content:
        content = self._contents.anywhere(step, version)
        if content.is_lost and (path := self._made.get(version.stamp)):
            is_still_there = self._disk.version(path).stamp in self._contents.stamps_of(version)
            return Content(version, live=path) if is_still_there else content
        return content

    def lines(self, *options: str) -> AbstractContextManager[IO[bytes]]:
        """The output of `git diff` with these options."""
        differ = Differ(self._contents, self._history.store.state_dir, self._project)
        return differ.lines(self._pairs, "--find-renames", *options)


def _git_remarks(entry: Entry, project: str) -> list[str]:
    file, before, after = git_file(entry.path), entry.before, entry.after
    if file is None:
        return [f"{'made' if after.mode else 'removed'} {short_path(entry.path, project)}"]
    where = "git" if file.git_dir == project + "/.git" else short_path(file.git_dir, project)
    if file.kind is Kind.REF:
        moved = f"{before.ref[:12] or 'nothing'} to {after.ref[:12] or 'nothing'}"
        return [f"{where}: {file.name} from {moved}"] if before.ref != after.ref else []
    if file.kind is Kind.TRACE or (file.kind is Kind.OBJECT and not before.mode):
        return []
    return [f"{where}: {'changed' if after.mode else 'removed'} {file.name.partition('/')[0]}"]

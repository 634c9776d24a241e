"""The net change in files over some steps."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import chain
from operator import attrgetter
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from shellguard.policy.git.index import entries_if_readable
from shellguard.policy.git.repositories import Repository
from shellguard.policy.rules.generated import LIKELY_GENERATED, MARKERS, GeneratedFolders
from shellguard.system.paths import ancestors, is_within
from shellguard.undo.contents import Content, Contents
from shellguard.undo.disk import Disk
from shellguard.undo.history import History
from shellguard.undo.path_index import PathIndex
from shellguard.undo.store import JournalError, Step
from shellguard.undo.versions import ABSENT, Entry, Version
from shellguard.undo.wording import short_path

Status = Literal["created", "changed", "deleted"]
_MAX_PATHSPECS = 2000
_BARE_REPOSITORY = re.compile(r"(?s)(.*[^/]\.git)/(?:objects/[0-9a-f]{2}/|objects/pack/|refs/(?:heads|tags)/)")


class StepEntry(Struct, frozen=True, gc=False):
    step: Step
    entry: Entry


class FileChange(Struct, kw_only=True, gc=False):
    """From a path's first version to its last. A folder counts as nothing."""

    path: str
    before: Version
    after: Version
    steps: list[Step]  # that have changed it, in order

    @classmethod
    def of(cls, step: Step, entry: Entry) -> Self:
        return cls(path=entry.path, before=_as_file(entry.before), after=_as_file(entry.after), steps=[step])

    @property
    def status(self) -> Status:
        return "created" if not self.before.mode else "changed" if self.after.mode else "deleted"

    @property
    def name(self) -> str:
        return short_path(self.path, self.steps[0].project)


class Changes:
    """Raises OSError. `is_notable` tells the files that are listed even if a folder above them can be made again."""

    def __init__(self, history: History, steps: Sequence[Step], disk: Disk, is_notable: Callable[[str], bool]) -> None:
        self.problems: list[str] = []
        self.entries: dict[str, list[Entry]] = {}  # by step
        self.renames: list[StepEntry] = []  # of folders that were there before
        self.generated: defaultdict[str, Counter[Status]] = defaultdict(Counter)  # by folder
        self.files: list[FileChange] = []
        self.lost_repositories: list[StepEntry] = []  # by the HEAD of each that was there before, and is gone
        self._unfolded: set[str] = set()
        self._checkouts: dict[str, Step] = {}  # the step that made each new worktree or repository
        self.disk = disk
        self._steps = steps
        self._is_notable = is_notable
        if not steps:
            return
        self.contents = Contents(history, disk, steps[0])
        self._generated = GeneratedFolders([steps[0].project], LIKELY_GENERATED)
        for step in steps:
            try:
                self.entries[step.id] = history.store.entries(step.id)
            except (JournalError, FileNotFoundError) as error:  # it may have expired just now
                self.problems.append(f"step {step.id} is left out: {error}")
        recorded = [StepEntry(step, entry) for step in steps for entry in self.entries.get(step.id, ())]
        for each in recorded:
            if each.entry.path.endswith(MARKERS):
                self._generated.notice(each.entry.path)
        recorded.sort(key=attrgetter("entry.time"))
        self.lost_repositories = _lost_repositories(recorded)
        self._checkouts = {
            os.path.dirname(each.entry.path): each.step
            for each in recorded
            if each.entry.path.endswith("/.git") and not each.entry.before.mode
        }
        net = self._net(recorded)
        self._unfolded = self._holding_sources(net, steps[0].project)
        for change in net:
            if top := self.generated_around(change.path):
                self.generated[top][change.status] += 1
            elif not self._has_same_content(change):
                self.files.append(change)
        self.files.sort(key=attrgetter("path"))

    def generated_around(self, path: str) -> str:
        """The folder that stands for it in a report, if any. A bare repository is one too."""
        if bare := _BARE_REPOSITORY.match(path):
            return bare[1]
        top = self._generated.top(path.rpartition("/")[0])
        return "" if top and (top in self._unfolded or self._is_notable(path)) else top

    def is_only_checked_out(self, change: FileChange) -> bool:
        """It came with a new worktree or clone inside the project, and no later step has changed it."""
        step, project = change.steps[-1], change.steps[-1].project
        is_new_root = (self._checkouts.get(each) is step for each in ancestors(change.path) if each != project)
        return bool(self._checkouts) and any(is_new_root)

    def _holding_sources(self, net: Sequence[FileChange], project: str) -> set[str]:
        """The folders that only look generated: git tracks a file there, or a step has marked one that was there."""
        by_top: defaultdict[str, list[FileChange]] = defaultdict(list)
        for change in net:
            by_top[self._generated.top(change.path.rpartition("/")[0])].append(change)
        by_top.pop("", None)
        found = {
            top
            for top, changes in by_top.items()
            if top.rpartition("/")[2] not in LIKELY_GENERATED
            and any(not each.before.mode and each.path in (f"{top}/{name}" for name in MARKERS) for each in changes)
            and any(each.before.mode for each in changes)
        }
        if by_top:
            repository = Repository.around(project, project)
            names = [repository.name_of(top) for top in by_top if is_within(top, repository.root)][:_MAX_PATHSPECS]
            tracked = (
                entries_if_readable(repository.git_dir, tuple(f":(literal){name}" for name in names)) if names else {}
            )
            found.update(self._generated.top(f"{repository.root}/{name}".rpartition("/")[0]) for name in tracked)
        return found

    def _net(self, recorded: Sequence[StepEntry]) -> list[FileChange]:
        merged: dict[str, FileChange] = {}
        new_folders: set[str] = set()
        renames: defaultdict[str, list[StepEntry]] = defaultdict(list)  # by the new name
        has_renames = any(each.entry.source and self._carries(each.entry) for each in recorded)
        index = PathIndex(each.entry.path for each in recorded if has_renames)
        for each in recorded:
            step, entry = each.step, each.entry
            if is_gits(entry.path):
                continue
            if entry.source:
                if self._carries(entry):
                    _carry(merged, index, each)
                if entry.source in new_folders:
                    new_folders.add(entry.path)
                elif not self._generated.top(entry.source):
                    _add_rename(renames, each)
                continue
            if entry.after.is_folder and not entry.before.is_folder:
                new_folders.add(entry.path)
            if change := merged.get(entry.path):
                change.after = _as_file(entry.after)
                if change.steps[-1] is not step:
                    change.steps.append(step)
            else:
                merged[entry.path] = FileChange.of(step, entry)
        self.renames = sorted(chain.from_iterable(renames.values()), key=attrgetter("entry.time"))
        return [change for change in merged.values() if change.before != change.after]

    def _carries(self, rename: Entry) -> bool:
        """Installers rename generated folders thousands of times, and only counts come of it."""
        return not (self._generated.top(rename.source) and self._generated.top(rename.path))

    def _has_same_content(self, change: FileChange) -> bool:
        before, after = change.before, change.after
        is_alike = before.is_file and before.mode == after.mode and before.size == after.size
        return is_alike and self.contents.are_same(self.old(change), self.new(change))

    def by_step(self, paths: Collection[str]) -> dict[str, list[FileChange]]:
        """For each of these paths, what each step alone has done to it."""
        found: dict[str, list[FileChange]] = {path: [] for path in paths}
        for step in self._steps if found else ():
            for entry in self.entries.get(step.id, ()):
                if entry.path in found:
                    change = FileChange(path=entry.path, before=entry.before, after=entry.after, steps=[step])
                    found[entry.path].append(change)
        return found

    def old(self, change: FileChange) -> Content:
        return self.content(change.steps[0], change.path, change.before)

    def new(self, change: FileChange) -> Content:
        return self.content(change.steps[-1], change.path, change.after)

    def content(self, step: Step, path: str, version: Version) -> Content:
        if not (saved := self.contents.of_step(step, version)).is_lost:
            return saved
        if self.disk.version(path).stamp == version.stamp and version.mode & 0o400:
            return Content(version, live=path)
        return self.contents.anywhere(step, version)


def _add_rename(renames: defaultdict[str, list[StepEntry]], rename: StepEntry) -> None:
    """Two in a row become one."""
    source, target = rename.entry.source, rename.entry.path
    if earlier := renames.get(source):
        source = earlier.pop(0).entry.source
    if source != target:
        renames[target].append(StepEntry(rename.step, replace(rename.entry, source=source)))


def _carry(merged: dict[str, FileChange], index: PathIndex, rename: StepEntry) -> None:
    """What a renamed folder holds has no entries, so earlier changes go along. `index` has all of `merged`."""
    source, target = rename.entry.source, rename.entry.path
    for path in [path for path in index.within(source) if path in merged and merged[path].after.mode]:
        change = merged.pop(path)
        change.path = target + path.removeprefix(source)
        if replaced := merged.get(change.path):
            change.before, change.steps = replaced.before, replaced.steps + change.steps
        change.steps.append(rename.step)
        merged[change.path] = change
        index.add(change.path)


def _lost_repositories(recorded: Sequence[StepEntry]) -> list[StepEntry]:
    heads = [each for each in recorded if each.entry.path.endswith("/.git/HEAD")]
    first = {each.entry.path: each.entry.before for each in reversed(heads)}
    last = {each.entry.path: each for each in heads}
    moved = {each.entry.after.stamp for each in last.values()}
    return [
        each
        for path, each in last.items()
        if first[path].is_file and not each.entry.after.mode and each.entry.before.stamp not in moved
    ]


def is_gits(path: str) -> bool:
    return "/.git/" in path or path.endswith("/.git")


def _as_file(version: Version) -> Version:
    return ABSENT if version.is_folder else version

"""Works out what each path is to be, once some steps are taken back. It changes nothing.

The steps are played backwards over a picture of the tree. An entry whose path is then neither as the step left it nor
as the step found it is a conflict.
"""

import itertools
import os
import stat
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from shellguard.policy.model import Undo
from shellguard.system.paths import ancestors, is_within
from shellguard.undo.contents import Content, Contents
from shellguard.undo.disk import Disk
from shellguard.undo.git import GitFile, Kind, git_file, stage_the_same
from shellguard.undo.history import History
from shellguard.undo.path_index import PathIndex
from shellguard.undo.restoring.index import revert_entries
from shellguard.undo.restoring.objects import ObjectPlan
from shellguard.undo.restoring.refs import RefMove, RefPlan
from shellguard.undo.scope import Coverage, Scope
from shellguard.undo.store import Step
from shellguard.undo.versions import ABSENT, UNSEEN, Entry, Version

_MAX_HEAD = 4096
_NOTHING = Content(ABSENT)
_NEW_FOLDER = Content(Version(stat.S_IFDIR | 0o755))


class Rename(Struct, frozen=True):
    source: str
    path: str


class Plan(Struct, kw_only=True):
    """It is as `--force` would have it. Without that, any conflict means that nothing is done."""

    steps: list[Step]
    wanted: dict[str, Content] = {}  # only what differs
    now: dict[str, Version] = {}  # of those paths, and some others
    renames: list[Rename] = []  # of folders that go back whole
    refs: list[RefMove] = []
    conflicts: set[str] = set()
    exposed: set[str] = set()  # those of the conflicts that are hidden files, and would not be afterwards
    lost: set[str] = set()  # whose old version was not saved
    pruned: set[str] = set()  # git's files whose old version names an object that is gone
    kept: set[str] = set()  # folders that a step made, and that hold other files by now
    remnants: set[str] = set()  # files that stay, as all that is left of a lost one
    locked: set[str] = set()  # paths in a folder that its owner may not enter
    is_any_chosen: bool = True  # the steps changed some of the paths that were asked for
    is_whole: bool = True  # every path of the steps was asked for

    @property
    def is_empty(self) -> bool:
        return not (self.wanted or self.renames)

    def release(self) -> None:
        """It has been carried out. Recording that takes as much memory again."""
        self.wanted.clear()
        self.now.clear()


def plan_undo(
    history: History, steps: list[Step], paths: Sequence[str] = (), is_hidden: Callable[[str], bool] = lambda _: False
) -> Plan:
    """`steps` are oldest first. With `paths`, only what lies at or beneath them. Raises JournalError and OSError."""
    with closing(Disk()) as disk:
        plan = _Planner(history, disk, steps, paths).plan
        plan.exposed = {path for path, target in _moves(plan, disk) if is_hidden(path) and not is_hidden(target)}
        plan.conflicts |= plan.exposed | _checked_out_since(plan, disk)
        return plan


def _moves(plan: Plan, disk: Disk) -> Iterator[tuple[str, str]]:
    """From where to where each of the user's present files goes."""
    yield from ((content.live, path) for path, content in plan.wanted.items() if content.live not in ("", path))
    for rename in plan.renames:
        yield from ((path, rename.path + path.removeprefix(rename.source)) for path, _ in disk.walk(rename.source))


def _checked_out_since(plan: Plan, disk: Disk) -> set[str]:
    """The branches that are to go, and that HEAD has been switched to afterwards."""
    return {
        move.file.path
        for move in plan.refs
        if not move.target and (head := move.file.git_dir + "/HEAD") not in plan.now
        if os.fsdecode(disk.read(head, _MAX_HEAD)).strip() == f"ref: {move.file.name}"
        if (status := disk.status(head)) and status.st_mtime_ns > plan.steps[-1].last_time
    }


class _Planner:
    def __init__(self, history: History, disk: Disk, steps: list[Step], paths: Sequence[str]) -> None:
        self.plan = Plan(steps=steps)
        self._disk = disk
        self._paths = paths
        self._contents = Contents(history, disk, steps[0])
        self._coverage = Coverage(Scope(settings=Undo(), places=[steps[0].project]))
        self._refs = RefPlan(disk, self._contents)
        self._wanted = self.plan.wanted
        entries = [history.store.entries(step.id) for step in steps]
        _join_crossed(entries, self._live)
        self._new_object_folders = {
            entry.path
            for entry in itertools.chain(*entries)
            if entry.path.endswith("/objects") and entry.before == ABSENT
        }
        self._whole_renames = _whole_renames(list(itertools.chain(*entries)), paths)
        has_renames = any(entry.source for entry in itertools.chain(*entries))
        # Every path that may be in `_wanted` when a rename is taken back.
        self._index = PathIndex(entry.path for entry in itertools.chain(*entries) if has_renames)
        for step in reversed(steps):
            self._take_back(step, entries.pop())
        unchosen = self._choose()
        self._mend_repositories(ObjectPlan(history, steps[0], disk, self._contents, self._wanted))
        self._drop_needless()
        self._add_folders_above(unchosen)
        self._spare_others_files()
        self._part_hard_links()

    def _live(self, path: str) -> Version:
        if (version := self.plan.now.get(path)) is None:
            version = self.plan.now[path] = self._disk.version(path)
        return version

    def _current(self, path: str) -> Content:
        if (content := self._wanted.get(path)) is None:
            version = self._live(path)
            content = Content(version, live=path) if version.is_file else Content(version)
        return content

    def _take_back(self, step: Step, entries: list[Entry]) -> None:
        olds = [self._contents.of_step(step, entry.before) for entry in entries]
        # A file that was only renamed or given a new mode was not saved, since it is still there.
        unsaved = {old.version.stamp for old in olds if old.is_lost}
        moved = {each.after.stamp: self._current(each.path) for each in entries if each.after.stamp in unsaved}
        with_refs = {file.git_dir for each in entries if (file := git_file(each.path)) and file.kind is Kind.REF}
        remnants = self._remnants(step, entries, olds, moved)
        while entries:
            entry, old = entries.pop(), olds.pop()
            if entry.source:
                self._rename_back(entry)
                continue
            if entry.path in remnants:
                self.plan.remnants.add(entry.path)
                continue
            if old.is_lost:
                old = self._found_elsewhere(step, entry.before, moved.get(entry.before.stamp))
            current, file = self._current(entry.path), git_file(entry.path)
            if current.version == UNSEEN:
                self.plan.locked.add(entry.path)
                continue
            is_as_left = entry.after == UNSEEN or self._contents.is_version(current, step, entry.after)
            if file and self._is_left_alone(file, step, entry, is_as_left, has_refs=file.git_dir in with_refs):
                continue
            if not is_as_left and not self._is_harmless(file, step, entry):
                if file and file.kind is Kind.INDEX and (index := self._index_without(file, step, entry)):
                    self._wanted[entry.path] = index
                    continue
                self.plan.conflicts.add(entry.path)
            versions = (entry.before, entry.after, self._live(entry.path))
            is_same_file = all(each.is_file and each.inode == entry.before.inode for each in versions)
            self._wanted[entry.path] = replace(old, is_in_place=True) if is_same_file else old

    def _remnants(self, step: Step, entries: list[Entry], olds: list[Content], moved: Container[str]) -> set[str]:
        """Where a file that could not be saved was both moved and written. A much smaller one only has its inode."""
        lost = {
            entry.before.inode: entry
            for entry, old in zip(entries, olds, strict=True)
            if old.is_lost and entry.before.stamp not in moved and self._contents.anywhere(step, entry.before).is_lost
            if not self._coverage.is_generated(entry.path.rpartition("/")[0])
        }
        return {
            entry.path
            for entry in (entries if lost else ())
            if entry.after.is_file and (source := lost.get(entry.after.inode)) and source.path != entry.path
            if 2 * entry.after.size >= source.before.size
        }

    def _found_elsewhere(self, step: Step, version: Version, moved: Content | None) -> Content:
        if moved and moved.version.is_file and moved.version.stamp == version.stamp and not moved.is_lost:
            return replace(moved, version=version)
        saved = self._contents.anywhere(step, version)
        if saved.is_lost and moved and moved.version.is_file:
            return replace(moved, version=replace(moved.version, mode=version.mode))
        return saved

    def _is_left_alone(self, file: GitFile, step: Step, entry: Entry, is_as_left: bool, *, has_refs: bool) -> bool:
        """For git's own files."""
        match file.kind:
            case Kind.OBJECT if entry.before == ABSENT:
                return file.git_dir + "/objects" not in self._new_object_folders  # else the whole repository goes
            case Kind.OBJECT if entry.before.stamp == entry.after.stamp:  # only its mode changed
                return not is_as_left  # git gives an object a new time whenever it would write it again
            case Kind.OBJECT:
                return entry.after == ABSENT and self._current(entry.path).version != ABSENT
            case Kind.REF if entry.before.ref or entry.after.ref:
                if not self._refs.take_back(file, entry):
                    self.plan.conflicts.add(entry.path)
                return not is_as_left
            case Kind.REF | Kind.TRACE:
                return not is_as_left
            case Kind.PACKED_REFS:
                return not is_as_left and has_refs
            case Kind.INDEX if not is_as_left:
                old, new = (self._contents.anywhere(step, version) for version in (entry.before, entry.after))
                return self._stage_the_same(file, old, new)
        return False

    def _is_harmless(self, file: GitFile | None, step: Step, entry: Entry) -> bool:
        """Whether a path that has changed since can be put back all the same."""
        current = self._current(entry.path)
        if file and file.kind is Kind.INDEX:
            versions = (self._contents.anywhere(step, version) for version in (entry.after, entry.before))
            return any(self._stage_the_same(file, current, each) for each in versions)
        if entry.after.is_file and not file and self._coverage.is_disposable(entry.path, step.project):
            return True
        return self._contents.is_version(current, step, entry.before)

    def _index_without(self, file: GitFile, step: Step, entry: Entry) -> Content | None:
        """The present index, with only the step's own entries put back. None if that cannot be."""
        current = self._current(entry.path)
        old, new = (self._contents.anywhere(step, version) for version in (entry.before, entry.after))
        if not current.version.is_file or any(each.is_lost for each in (old, new, current)):
            return None
        before, after, now = map(self._contents.read, (old, new, current))
        index = revert_entries(file.git_dir, before=before, after=after, now=now)
        return Content.of_bytes(index, current.version.mode) if index else None

    def _stage_the_same(self, file: GitFile, one: Content, other: Content) -> bool:
        return stage_the_same(file.git_dir, self._contents.read(one), self._contents.read(other))

    def _rename_back(self, entry: Entry) -> None:
        source, path = entry.source, entry.path
        here, there = self._current(path), self._current(source)
        if not here.version.is_folder:
            if not there.version.is_folder:
                self.plan.conflicts.add(path)
                self.plan.lost.add(source)
            return
        if there.version != ABSENT:
            self.plan.conflicts.add(source)
        elif path in self._whole_renames:
            self.plan.renames.append(Rename(path, source))
            return
        beneath = {each for each, _ in self._disk.walk(path)}
        beneath.update(each for each in self._index.within(path) if each != path and each in self._wanted)
        for each in (path, *beneath):
            if (content := self._current(each)).version != ABSENT:
                old_path = source + each.removeprefix(path)
                self._wanted[old_path] = replace(content, is_in_place=False)
                self._wanted[each] = _NOTHING
                self._index.add(old_path)
                self._index.add(each)

    def _is_chosen(self, path: str) -> bool:
        return not self._paths or any(is_within(path, each) for each in self._paths)

    def _choose(self) -> dict[str, Content]:
        """Returns the rest."""
        plan = self.plan
        unchosen = {path: self._wanted.pop(path) for path in list(self._wanted) if not self._is_chosen(path)}
        plan.renames = [each for each in plan.renames if self._is_chosen(each.path) or self._is_chosen(each.source)]
        plan.is_any_chosen = any(map(self._is_chosen, plan.now))
        plan.is_whole = not unchosen and (not self._paths or len(plan.renames) == len(self._whole_renames))
        plan.conflicts, plan.lost, plan.locked, plan.remnants = (
            set(filter(self._is_chosen, paths)) for paths in (plan.conflicts, plan.lost, plan.locked, plan.remnants)
        )
        return unchosen

    def _mend_repositories(self, objects: ObjectPlan) -> None:
        targets = self._refs.targets
        for file in [each for each in targets if not self._is_chosen(each.path)]:
            del targets[file]
        for file in list(objects.mend(targets)):
            self._wanted.pop(file.path, None)
            targets.pop(file, None)
            if file.kind is not Kind.TRACE:
                self.plan.pruned.add(file.path)
        self._refs.mend(self._wanted)
        self.plan.refs = self._refs.moves()

    def _drop_needless(self) -> None:
        for path, content in list(self._wanted.items()):
            version, now = content.version, self._live(path)
            if version.is_file and now.is_file and content.data is None:
                here = Content(now, live=path)
                if self._contents.are_same(here, content):
                    content = self._wanted[path] = replace(here, version=replace(now, mode=version.mode))
                    version = content.version
            if (
                content.data is None
                and (version.mode, version.stamp) == (now.mode, now.stamp)
                and (content.live == path or not version.is_file)
            ):
                del self._wanted[path]
            elif content.is_lost or (version.mode and not (version.is_file or version.is_folder or version.is_link)):
                self.plan.lost.add(path)
                del self._wanted[path]

    def _add_folders_above(self, unchosen: dict[str, Content]) -> None:
        needed = [path for path, content in self._wanted.items() if content.version.mode]
        parents = {path.rpartition("/")[0] for path in (*needed, *(each.path for each in self.plan.renames))}
        for folder in sorted({each for parent in parents for each in ancestors(parent)} - {"", "/"}):
            live, known = self._live(folder), self._wanted.get(folder) or unchosen.get(folder)
            if live.is_folder and not (known and known.version.is_folder):
                self._wanted.pop(folder, None)
            elif known and known.version.is_folder:
                if not live.is_folder:
                    self._wanted[folder] = known
            else:
                if live != ABSENT and not (known and known.version == ABSENT):
                    self.plan.conflicts.add(folder)
                self._wanted[folder] = _NEW_FOLDER

    def _spare_others_files(self) -> None:
        """A folder goes only if all that it holds does."""
        leaving = [path for path, content in self._wanted.items() if self._live(path).is_folder]
        renamed = {each.source for each in self.plan.renames}
        for folder in sorted(leaving, reverse=True):
            version = self._wanted[folder].version
            if version.is_folder:
                continue
            inside = (path for path, _ in self._disk.listing(folder) if path not in renamed)
            if all((content := self._wanted.get(path)) and not content.version.mode for path in inside):
                continue
            is_repository = folder + "/objects" in self._new_object_folders and folder + "/HEAD" in self.plan.now
            if version.mode or is_repository:  # half of a repository would be of no use
                self.plan.conflicts.add(folder)
                for path, _ in self._disk.walk(folder):
                    self._live(path)
                    self.plan.kept.discard(path)
                    self._wanted[path] = _NOTHING
            else:
                del self._wanted[folder]
                self.plan.kept.add(folder)

    def _part_hard_links(self) -> None:
        """A file is changed in place only if all of its names are to have the same."""
        files = {path: now for path in self._wanted if (now := self._live(path)).is_file}
        in_place = {now.stamp for path, now in files.items() if self._wanted[path].is_in_place}
        futures: dict[str, set[Version]] = {stamp: set() for stamp in in_place}
        for path, now in files.items():
            if now.stamp in futures:
                futures[now.stamp].add(self._wanted[path].version if self._wanted[path].is_in_place else ABSENT)
        for path, now in files.items():
            if len(futures.get(now.stamp, ())) > 1:
                self._wanted[path] = replace(self._wanted[path], is_in_place=False)


def _join_crossed(entries: list[list[Entry]], live: Callable[[str], Version]) -> None:
    """Steps that ran at once may have written to a path in any order. Its first entry then stands for them all."""
    times: dict[str, int] = {}
    crossed: dict[str, list[Entry]] = {}
    for entry in itertools.chain(*entries) if len(entries) > 1 else ():
        if entry.time < times.get(entry.path, 0) and not entry.source:
            crossed[entry.path] = []
        times[entry.path] = max(entry.time, entry.open_until)
    if not crossed:
        return
    for entry in itertools.chain(*entries):
        if entry.path in crossed and not entry.source:
            crossed[entry.path].append(entry)
    joined: set[int] = set()
    for path, group in crossed.items():
        group.sort(key=lambda entry: entry.time)
        now = live(path)
        afters = [each.after for each in group if (each.after.mode, each.after.stamp) == (now.mode, now.stamp)]
        group[0].after = afters[0] if afters else group[-1].after
        joined.update(map(id, group[1:]))
    for each in entries:
        each[:] = [entry for entry in each if id(entry) not in joined]


def _whole_renames(entries: list[Entry], chosen: Sequence[str]) -> dict[str, Entry]:
    """Those that can go back in one move, since nothing else touches either name. By the new name."""
    renames = [entry for entry in entries if entry.source]
    if not renames:
        return {}
    uses = Counter(path for entry in entries for path in (entry.path, entry.source) if path)
    parents = {path.rpartition("/")[0] for path in (*uses, *chosen)}
    above = {folder for parent in parents for folder in ancestors(parent)}
    # A folder above may have been made for the rename, or removed after it.
    changed = {each.path for each in entries if each.before.mode and each.after.mode}
    changed.update(path for each in renames for path in (each.path, each.source))
    changed.update(path for path, count in uses.items() if count > 1)
    return {
        entry.path: entry
        for entry in renames
        if all(
            uses[path] == 1 and path not in above and changed.isdisjoint(ancestors(path.rpartition("/")[0]))
            for path in (entry.path, entry.source)
        )
    }

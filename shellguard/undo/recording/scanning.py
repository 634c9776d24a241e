"""Finds a step's changes where no gate tells of them, by comparing the project before and after.

It covers the files that git does not ignore, and git's own state but for the objects. The mirror holds a copy of each
of those as it was at the latest scan, so that only the first scan copies them all.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from shellguard.policy.git.index import scratch_repository
from shellguard.policy.git.repositories import Repository
from shellguard.system.errors import ShellguardError
from shellguard.system.paths import ancestors, is_within
from shellguard.undo.git import Kind, Refs, git_file, kind_of
from shellguard.undo.recording.open_step import OpenStep
from shellguard.undo.recording.saving import NotSavedError, copy_file, too_large
from shellguard.undo.space import Space, on_disk
from shellguard.undo.store import json_line, names_in, private
from shellguard.undo.versions import ABSENT, Version, stamp_of

MAX_FILES = 100_000


class ScanError(ShellguardError):
    """The project cannot be scanned. The message says why."""


class Seen(Struct, frozen=True, array_like=True, gc=False):
    version: Version
    changed_at: int = 0  # a file's ctime, which no program can put back

    @property
    def name(self) -> str:
        """Of its copy in the mirror."""
        return f"{self.version.stamp}.{self.changed_at}"


class Snapshot(Struct, frozen=True):
    files: dict[str, Seen]
    ignored: set[str]


def _ignored_in(folder: str, project: str) -> set[str]:
    """By the repository around `folder`. Where git cannot say, nothing is."""
    repository = Repository.around(folder, project)
    try:
        with scratch_repository(repository.git_dir, repository.read_index()) as scratch:
            names = scratch.ignored_in(repository.root)
    except (ShellguardError, OSError):
        return set()
    # Git also lists a folder that is not ignored itself, if all that it holds is.
    holders = {name.rstrip("/").rpartition("/")[0] for name in names}
    return {f"{repository.root}/{name}" for name in (each.rstrip("/") for each in names) if name not in holders}


def _scan(step: OpenStep) -> Snapshot:
    project, files = step.step.project, {}
    ignored = _ignored_in(project, project)

    def is_wanted(path: str) -> bool:
        return path not in ignored and step.covers(path) and kind_of(path) is not Kind.OBJECT

    def enters(folder: str) -> bool:
        if is_wanted(folder) and os.path.lexists(folder + "/.git"):
            ignored.update(_ignored_in(folder, project))
        return is_wanted(folder)

    git_dirs = [place for place in step.scope.places if "/.git/" in place + "/" and not is_within(place, project)]
    for top in (project, *git_dirs):
        for path, status in step.disk.walk(top, enters):
            if is_wanted(path):
                version = step.version_of(path, status)
                files[path] = Seen(version, status.st_ctime_ns if version.is_file else 0)
                if len(files) > MAX_FILES:
                    raise ScanError(f"the project has more than {MAX_FILES:,} files that git does not ignore")
    for file in filter(None, [git_file(path) for path in files if path.endswith("/packed-refs")]):
        for name, target in Refs(step.disk).packed(file.git_dir).items():
            files.setdefault(f"{file.git_dir}/{name}", Seen(Version(ref=target)))
    return Snapshot(files, ignored)


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    os.makedirs(folder, 0o700, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.utime(folder)  # it is still in use
        yield
    finally:
        os.close(descriptor)


def _renew_mirror(step: OpenStep, snapshot: Snapshot) -> None:
    """Smallest first, until the mirror has half of the store."""
    mirror, settings = step.store.mirror, step.scope.settings
    wanted = {seen.name: path for path, seen in snapshot.files.items() if seen.version.is_file}
    room = settings.max_size // 2

    def check(size: int) -> None:
        if size > settings.max_copy or Space.at(mirror).headroom < size:
            raise NotSavedError

    with _locked(mirror):
        present = set(names_in(mirror))
        for name in present - wanted.keys() if len(names_in(step.store.logs)) == 1 else ():
            os.unlink(f"{mirror}/{name}")
        room -= sum(on_disk(snapshot.files[wanted[name]].version.size) for name in present & wanted.keys())
        for name in sorted(wanted.keys() - present, key=lambda name: snapshot.files[wanted[name]].version.size):
            with suppress(NotSavedError, OSError):
                if (status := step.disk.status(wanted[name])) and (room := room - on_disk(status.st_size)) >= 0:
                    copy_file(step.disk, wanted[name], stamp_of(status), mirror + "/draft", check)
                    os.rename(mirror + "/draft", f"{mirror}/{name}")


def _snapshot_path(step: OpenStep) -> str:
    return step.store.step_folder(step.step.id) + "/snapshot"


def begin(step: OpenStep) -> Snapshot:
    """Raises ScanError and OSError."""
    step.begin()
    snapshot = _scan(step)
    _renew_mirror(step, snapshot)
    with open(_snapshot_path(step) + ".new", "wb", opener=private) as file:
        file.write(json_line(snapshot))
    os.rename(file.name, _snapshot_path(step))
    return snapshot


def end(step: OpenStep, before: Snapshot) -> None:
    """Notes each path that differs, ready for `settle`. Raises ScanError and OSError."""
    settings, nothing = step.scope.settings, Seen(ABSENT)
    after = _scan(step)
    for path in sorted(before.files.keys() | after.files.keys()):
        old = before.files.get(path, nothing)
        if old != after.files.get(path, nothing) and (old is not nothing or before.ignored.isdisjoint(ancestors(path))):
            is_too_large = old.version.is_file and old.version.size > settings.max_copy
            reason = too_large(settings) if is_too_large else "there was no room for a copy of the whole project"
            step.adopt(path, old.version, f"{step.store.mirror}/{old.name}", reason)
    os.unlink(_snapshot_path(step))


def resume(step: OpenStep) -> None:
    """For a step whose process was killed. Raises JournalError and OSError."""
    with suppress(FileNotFoundError, ScanError):
        with open(_snapshot_path(step), "rb") as file, step.store.reading(step.step.id):
            before = msgspec.convert(json.load(file), Snapshot)
        end(step, before)

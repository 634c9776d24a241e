"""Sees to it that no restored ref, log or index names an object that a `git gc` has pruned since."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from shellguard.policy.git.index import scratch_repository
from shellguard.system.errors import ShellguardError
from shellguard.undo.contents import Content, Contents
from shellguard.undo.disk import Disk
from shellguard.undo.git import GitFile, Kind, common_dir, git_file
from shellguard.undo.history import History
from shellguard.undo.store import JournalError, Step
from shellguard.undo.versions import ABSENT

_ID = r"([0-9a-f]{64}|[0-9a-f]{40})\b"
_IN_TEXT = re.compile(rf"(?m)^{_ID}(?: {_ID})?")  # a ref has one to a line, and a log has two
_IN_INDEX = re.compile(rf"(?:^|\0). (?!160000)\d+ {_ID}")  # a submodule's commit is in another repository
_OBJECT = re.compile(r"[0-9a-f]{2}/[0-9a-f]+|pack/pack-.+")


class ObjectPlan:
    def __init__(
        self, history: History, oldest: Step, disk: Disk, contents: Contents, wanted: dict[str, Content]
    ) -> None:
        self._history = history
        self._oldest = oldest
        self._disk = disk
        self._contents = contents
        self._wanted = wanted

    def mend(self, targets: Mapping[GitFile, str]) -> Iterator[GitFile]:
        """Adds the objects that later steps have deleted, if any are needed. Yields the files that still lack some."""
        needs = {file: _named_in(file, os.fsencode(target)) for file, target in targets.items()}
        for path, content in self._wanted.items():
            if (file := git_file(path)) and content.version.is_file and _names_objects(file):
                needs[file] = _named_in(file, self._contents.read(content)) - _named_in(file, self._disk.read(path))
        for git_dir in {file.git_dir for file in needs}:
            own = {file: ids for file, ids in needs.items() if file.git_dir == git_dir}
            objects = common_dir(git_dir) + "/objects/"
            missing = self._missing(git_dir, objects, set().union(*own.values()))
            if missing and (deleted := self._deleted_from(objects)):
                self._wanted |= deleted
                missing = self._missing(git_dir, objects, missing)
            yield from (file for file, ids in own.items() if ids & missing)

    def _missing(self, git_dir: str, objects: str, ids: set[str]) -> set[str]:
        """None are if git cannot say, as when the whole repository is to come back."""
        if not (ids and self._disk.version(git_dir + "/HEAD").is_file):
            return set()
        returning = {
            path.removeprefix(objects): content.saved if content.shelf else content.live
            for path, content in self._wanted.items()
            if _is_object(path, objects) and (content.shelf or content.live)
        }
        with suppress(ShellguardError, OSError), scratch_repository(git_dir) as scratch:
            return scratch.missing(ids, returning)
        return set()

    def _deleted_from(self, objects: str) -> dict[str, Content]:
        deleted = {}
        for step in (each for each in self._history.steps if each.time >= self._oldest.time):
            with suppress(JournalError):
                for entry in self._history.store.entries(step.id):
                    if _is_object(entry.path, objects) and self._disk.version(entry.path) == ABSENT:
                        deleted[entry.path] = self._contents.of_step(step, entry.before)
        return {path: content for path, content in deleted.items() if content.shelf}


def _is_object(path: str, objects: str) -> bool:
    return path.startswith(objects) and bool(_OBJECT.fullmatch(path, len(objects)))


def _names_objects(file: GitFile) -> bool:
    return file.kind in (Kind.REF, Kind.PACKED_REFS, Kind.INDEX) or file.name.partition("/")[0] in ("HEAD", "logs")


def _named_in(file: GitFile, content: bytes) -> set[str]:
    if file.kind is not Kind.INDEX:
        return {each for ids in _IN_TEXT.findall(content.decode("latin-1")) for each in ids if each.strip("0")}
    with suppress(ShellguardError, OSError), scratch_repository(file.git_dir, content) as scratch:
        return set(_IN_INDEX.findall(scratch.listing()))
    return set()

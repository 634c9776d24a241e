"""Changes to files that later run outside the sandbox, such as CI workflows, Makefiles and package scripts."""

import json
import re
from collections.abc import Iterable, Iterator
from fnmatch import translate

import msgspec
from msgspec import Struct

from shellguard.report.changes import Changes, FileChange
from shellguard.report.findings import Finding
from shellguard.system.cache import shipped_yaml
from shellguard.undo.contents import Content
from shellguard.undo.wording import short_path

_MAX_JSON = 1 << 20


class _Kind(Struct, frozen=True):
    what: str
    paths: list[str]
    keys: list[str] = []
    only_changed: bool = False

    def steps_in(self, change: FileChange, by_step: Iterable[FileChange], changes: Changes) -> list[str]:
        """Those that have changed what runs. Empty if that is as it was. `by_step` has each step's own change."""
        if self.only_changed and change.status != "changed":
            return []
        steps = dict.fromkeys(step.id for step in change.steps)
        if not self.keys:
            return list(steps)
        if not _differs_in(self.keys, change, changes):
            return []
        own = (each for each in by_step if each.steps[0].id in steps)
        return [each.steps[0].id for each in own if _differs_in(self.keys, each, changes)] or list(steps)


def _matcher(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(translate(glob if glob[0] == "/" else f"*/{glob}") for glob in globs))


class RunsLater:
    def __init__(self, project: str) -> None:
        self._project = project
        kinds = msgspec.convert(shipped_yaml("tools/runs-later.yaml"), list[_Kind])
        self._kinds = [(kind, _matcher(kind.paths)) for kind in kinds]
        self._at_root = _matcher(glob for kind in kinds for glob in kind.paths if glob[0] == "/")

    def is_at_root(self, path: str) -> bool:
        """As a workflow is. Such a file runs whatever its folder is marked as."""
        return bool(self._at_root.match(path.removeprefix(self._project)))

    def reaches(self, path: str) -> bool:
        """Whether it is such a file, or a folder of them."""
        return any(self._kind(each) for each in (path, f"{path}/_"))

    def _kind(self, path: str) -> _Kind | None:
        name = path.removeprefix(self._project)
        return next((kind for kind, pattern in self._kinds if pattern.match(name)), None)

    def findings(self, changes: Changes) -> Iterator[Finding]:
        """In the order of the kinds."""
        found: list[tuple[_Kind, Finding]] = []
        matches = [(change, kind) for change in changes.files if (kind := self._kind(change.path))]
        by_step = changes.by_step([change.path for change, kind in matches if kind.keys])
        for change, its_kind in matches:
            if steps := its_kind.steps_in(change, by_step.get(change.path, ()), changes):
                is_minor = change.before.stamp == change.after.stamp or changes.is_only_checked_out(change)
                text = f"{change.name} {change.status}: {its_kind.what}"
                found.append((its_kind, Finding("runs-later", text, steps, [change.name], minor=is_minor)))
        listed = {change.path for change in changes.files}
        for rename in changes.renames:
            for path, _ in changes.disk.walk(rename.entry.path, lambda each: not changes.generated_around(each + "/")):
                if path not in listed and self.is_at_root(path) and (kind := self._kind(path)):
                    name = short_path(path, self._project)
                    found.append(
                        (kind, Finding("runs-later", f"{name} moved there: {kind.what}", [rename.step.id], [name]))
                    )
        for kind, _ in self._kinds:
            yield from (finding for each, finding in found if each is kind)


def _differs_in(keys: list[str], change: FileChange, changes: Changes) -> bool:
    """True too if that cannot be told."""

    def values(content: Content) -> list[object]:
        if content.is_lost or (content.version.mode and not content.version.is_file):
            raise ValueError
        if content.version.is_file and content.version.size > _MAX_JSON:
            raise ValueError
        data = json.loads(changes.contents.read(content) or b"{}")
        return [data.get(key) or None for key in keys]

    try:
        return values(changes.old(change)) != values(changes.new(change))
    except (ValueError, AttributeError, RecursionError):
        return True

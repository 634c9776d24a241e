"""How steps and their paths are named in messages. The text still needs escaping for a terminal."""

from collections import Counter
from collections.abc import Container, Iterable

from shellguard.undo.store import Step

_FOLDED_FROM = 6  # files


class Folding:
    """A folder that comes or goes whole is one line of a list, so that it does not push out the rest."""

    def __init__(self, paths: Iterable[str], whole_folders: Container[str]) -> None:
        self._whole = whole_folders
        self._tops = {"": ""}
        counts = Counter(self._top(path.rpartition("/")[0]) for path in paths)
        self.counts = {top: count for top, count in counts.items() if top and count >= _FOLDED_FROM}

    def _top(self, folder: str) -> str:
        if (top := self._tops.get(folder)) is None:
            top = self._tops[folder] = self._top(folder.rpartition("/")[0]) or (folder if folder in self._whole else "")
        return top

    def hides(self, path: str) -> bool:
        return self._top(path.rpartition("/")[0]) in self.counts


def short_path(path: str, project: str) -> str:
    return "." if path.rstrip("/") == project else path.removeprefix(project + "/")


def gaps_of(step: Step) -> str:
    first, more = step.summary.gaps[0], step.summary.unsaved - 1
    others = f" (and {more:,} more)" if more else ""
    return f"{short_path(first.path, step.project)}{others} was not saved, because {first.reason}"


def partial_warning(step: Step) -> str:
    return f"step {step.id} is partial, and cannot be wholly undone: {gaps_of(step)}."

"""Finds the paths beneath a folder without a look at all the others, which each renamed folder would otherwise take."""

from collections.abc import Iterable


class PathIndex:
    """Of absolute paths, and the folders above them."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._children: dict[str, set[str]] = {}
        for path in paths:
            self.add(path)

    def add(self, path: str) -> None:
        while path:
            parent = path.rpartition("/")[0]
            siblings = self._children.setdefault(parent, set())
            if path in siblings:
                return
            siblings.add(path)
            path = parent

    def within(self, folder: str) -> list[str]:
        """The folder itself and all that is beneath it, sorted."""
        found, waiting = [], [folder]
        while waiting:
            found.append(path := waiting.pop())
            waiting += self._children.get(path, ())
        return sorted(found)

"""The folders whose content can be made again, as dependencies, caches and build output can."""

import os
from collections.abc import Collection

from shellguard.system.paths import is_within

CACHES = frozenset((
    "__pycache__", ".cache", ".eslintcache", ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".turbo",
    ".vite", ".vitest",
))  # fmt: skip
GENERATED = CACHES | {"node_modules", ".gradle", ".next", ".nox", ".tox"}
# Enough to sum a folder's changes up, though not for undo to give its files up first.
LIKELY_GENERATED = GENERATED | {
    ".dart_tool", ".nuxt", ".parcel-cache", ".pnpm-store", ".svelte-kit", ".terraform", ".venv", "Pods",
    "bower_components", "site-packages",
}  # fmt: skip
MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")  # of a build folder, and of virtual environments


class GeneratedFolders:
    """Remembers each folder's answer, so that a marker counts even after it has been deleted."""

    def __init__(self, places: Collection[str], names: Collection[str] = GENERATED) -> None:
        """None of `places` is generated, nor is a folder above one."""
        self._places = places
        self._names = names
        self._marked: set[str] = set()
        self._tops = {"": ""}

    def top(self, folder: str) -> str:
        """The outermost one that is, or holds, this folder. Empty if there is none."""
        if (top := self._tops.get(folder)) is None:
            parent, _, name = folder.rpartition("/")
            if any(is_within(place, folder) for place in self._places):
                top = ""
            elif not (top := self.top(parent)) and (name in self._names or self._has_marker(folder)):
                top = folder
            self._tops[folder] = top
        return top

    def notice(self, path: str) -> None:
        """A file that is about to be made, or that once was there. If it is a marker, its folder is generated."""
        folder, _, name = path.rpartition("/")
        if name in MARKERS and not self.top(folder):
            self._marked.add(folder)
            self._tops = {"": ""} | {each: top for each, top in self._tops.items() if top}

    def _has_marker(self, folder: str) -> bool:
        return folder in self._marked or any(os.path.lexists(f"{folder}/{marker}") for marker in MARKERS)

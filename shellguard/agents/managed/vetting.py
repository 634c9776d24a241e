"""Sees that every user can read what the managed wiring depends on, and that only root can change it."""

import os
import stat
import sys
import sysconfig
from collections.abc import Iterable, Iterator

from shellguard.system import bootstrap, locations
from shellguard.system.paths import ancestors

_MAX_LINKS = 40


def installation_fault(bash: str) -> str | None:
    """Whoever could change shellguard, its libraries, its Python or that bash would run code as every user."""
    own = [locations.PACKAGE, locations.data_dir("grammar"), locations.data_dir("policies")]
    trees = [*own, *bootstrap.libraries(), sysconfig.get_path("stdlib")]
    programs = [bootstrap.interpreter(), bash]
    if fault := path_fault(*programs, sys.prefix, *trees):
        return fault
    if shut := next((path for path in programs if not os.stat(path).st_mode & stat.S_IXOTH), None):
        return f"not every user can run {shut}"
    return _first_fault(path for tree in dict.fromkeys(map(os.path.realpath, trees)) for path in _beneath(tree))


def path_fault(*paths: str) -> str | None:
    """Of these, and of all that leads to them. They need not exist yet."""
    return _first_fault(step for path in paths for step in _way_to(path))


def _way_to(path: str, links: int = _MAX_LINKS) -> Iterator[str]:
    for step in reversed(list(ancestors(path))):
        yield step
        if links and os.path.islink(step):
            yield from _way_to(os.path.join(os.path.dirname(step), os.readlink(step)), links - 1)


def _beneath(tree: str) -> Iterator[str]:
    for parent, folders, files in os.walk(tree):
        for path in (os.path.join(parent, name) for name in (*folders, *files)):
            yield from _way_to(path) if os.path.islink(path) else [path]


def _first_fault(paths: Iterable[str]) -> str | None:
    return next(filter(None, map(_fault, paths)), None)


def _fault(path: str) -> str | None:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    mode = stat.S_IMODE(status.st_mode)
    if stat.S_ISLNK(status.st_mode):  # its folder decides who can change it
        return None
    if status.st_uid != 0:
        return f"{path} belongs to user {status.st_uid}, not to root"
    if mode & (stat.S_IWGRP | stat.S_IWOTH):
        return f"others than root can write {path} (mode {mode:o})"
    needed = stat.S_IROTH | (stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else 0)
    if mode & needed != needed and "__pycache__" not in path.split("/"):  # Python does without its cache
        return f"not every user can read {path} (mode {mode:o})"
    return None

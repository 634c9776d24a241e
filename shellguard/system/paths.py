"""Absolute paths, as text. Nothing here looks at a file."""

import posixpath
from collections.abc import Collection, Iterator


def normalize(path: str) -> str:
    """An absolute path with `.`, `..` and doubled slashes removed as text."""
    return "/" + posixpath.normpath(path).lstrip("/")


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def overlap(one: str, other: str) -> bool:
    """Whether either is within the other."""
    return is_within(one, other) or is_within(other, one)


def outermost(paths: Collection[str]) -> list[str]:
    """Those that lie within no other."""
    return [path for path in paths if not any(is_within(path, other) and path != other for other in paths)]


def ancestors(path: str) -> Iterator[str]:
    """`path` and each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]
    yield "/"

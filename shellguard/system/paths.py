"""Absolute paths, as text. Nothing here looks at a file."""

import posixpath
from collections.abc import Iterator


def normalize(path: str) -> str:
    """An absolute path with `.`, `..` and doubled slashes removed as text."""
    return "/" + posixpath.normpath(path).lstrip("/")


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def ancestors(path: str) -> Iterator[str]:
    """`path` and each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]
    yield "/"

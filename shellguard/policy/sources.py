"""Which policy is wanted, and the files that were read to get it."""

from __future__ import annotations

import os
import stat

from msgspec import Struct

from shellguard.policy import managed
from shellguard.policy.model import PolicyError

MAX_FILE = 1024 * 1024
EXTENSIONS = (".yaml", ".yml", ".json", ".jsonc")


class Request(Struct, frozen=True):
    project: str
    home: str
    config_dir: str
    state_dir: str
    policy: str = ""  # a template, or the absolute path of a file: replaces the user's and the project's
    options: dict[str, tuple[object, str]] = {}  # settings from the command line, each with its option's name
    original: str = ""  # if the project is a review run's copy, the one whose policy applies
    is_test: bool = False
    moved_homes: dict[str, list[str]] = {}  # agents' folders that are not in their default places


def is_file_name(name: str) -> bool:
    return "/" in name or "\\" in name or name.startswith(".")


def read_file(path: str, limit: int = MAX_FILE) -> bytes | None:
    """A policy file's content, or None if there is no such file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise PolicyError(f"{path}: is a link to a file that does not exist") from None
        return None
    except (OSError, ValueError) as error:
        raise PolicyError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from None
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise PolicyError(f"{path}: is not a regular file")
    with open(descriptor, "rb") as file:
        content = file.read(min(status.st_size, limit) + 1)
    if len(content) > limit:
        raise PolicyError(f"{path}: is larger than {limit // 2**20} MiB")
    return content


Sources = dict[str, bytes | None]
MANAGED_STAMP = "the managed policy"  # the one source that is no path


def _is_missing(path: str) -> bool:
    """Most of a policy's possible files are, and this tells in half the time that `read_file` takes."""
    try:
        os.lstat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError)
    return False


def _is_unchanged(path: str, content: bytes | None) -> bool:
    if path == MANAGED_STAMP:
        return managed.stamp() == content
    return (content is None and _is_missing(path)) or read_file(path) == content


def are_unchanged(sources: Sources) -> bool:
    try:
        return all(_is_unchanged(path, content) for path, content in sources.items())
    except PolicyError:
        return False

"""What the analysis and the rules may ask about files. All paths are absolute."""

import os
import stat
import sys
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Protocol

from shellguard.system.paths import normalize

MAX_SCRIPT = 256 * 1024
MAX_MATCHES = 256
_MAX_RECURSION = 64


class Files(Protocol):
    root: str  # what to put before a path, to reach the file from this process
    ignores_case: bool
    has_gnu_tools: bool
    is_secret: Callable[[str], bool]

    def is_directory(self, path: str) -> bool: ...

    def exists(self, path: str) -> bool: ...

    def is_absent(self, path: str) -> bool:
        """Whether surely nothing is there, not even beneath a sandbox's mask."""

    def is_file(self, path: str) -> bool: ...

    def is_program(self, path: str) -> bool: ...

    def names(self, folder: str) -> list[str]:
        """Raises OSError."""

    def resolve(self, path: str) -> str:
        """`path` without symbolic links and `..`."""

    def resolver(self) -> Callable[[str], str]:
        """`resolve` for many normalized paths at one moment. It may look at each folder only once."""

    def matches(self, pattern: str) -> list[str]:
        """Some of the paths that a glob matches."""

    def script(self, path: str) -> str | None:
        """The text of a small regular file, or None."""


class ImaginaryFiles:
    """A machine that holds only some folders, so that verdicts are the same everywhere."""

    root = ""
    ignores_case = False
    has_gnu_tools = True

    def __init__(self, directories: Iterable[str]) -> None:
        self._directories = [directory + "/" for directory in directories]
        self.is_secret: Callable[[str], bool] = lambda path: False

    def is_directory(self, path: str) -> bool:
        return any(directory.startswith(path.rstrip("/") + "/") for directory in self._directories)

    exists = is_directory

    def is_absent(self, path: str) -> bool:
        return False  # a test that names a secret means one that exists

    def is_file(self, path: str) -> bool:
        return False

    def names(self, folder: str) -> list[str]:
        start = folder.rstrip("/") + "/"
        inside = (each.removeprefix(start) for each in self._directories if each.startswith(start) and each != start)
        return list(dict.fromkeys(each.partition("/")[0] for each in inside))

    def is_program(self, path: str) -> bool:
        return True

    def resolve(self, path: str) -> str:
        return normalize(path)

    def resolver(self) -> Callable[[str], str]:
        return self.resolve

    def matches(self, pattern: str) -> list[str]:
        return []

    def script(self, path: str) -> str | None:
        return None


class RealFiles:
    """This machine's files, or those of the sandbox that is mounted at `root`."""

    ignores_case = sys.platform in ("darwin", "win32")
    has_gnu_tools = sys.platform != "darwin"

    def __init__(self, root: str = "", is_secret: Callable[[str], bool] = lambda path: False) -> None:
        self.root = root
        self.is_secret = is_secret

    def _native(self, path: str) -> str:
        return self.root + path

    def _mode(self, path: str) -> int:
        try:
            return os.stat(self._native(self.resolve(path) if self.root else path)).st_mode
        except (OSError, ValueError):
            return 0

    def is_directory(self, path: str) -> bool:
        return stat.S_ISDIR(self._mode(path))

    def exists(self, path: str) -> bool:
        return bool(self._mode(path))

    def is_absent(self, path: str) -> bool:
        native = self._native(path)
        return bool(native) and all(map(_is_missing, {native, native.removeprefix(self.root)}))

    def is_file(self, path: str) -> bool:
        return stat.S_ISREG(self._mode(path))

    def names(self, folder: str) -> list[str]:
        return os.listdir(self._native(folder))

    def is_program(self, path: str) -> bool:
        mode = self._mode(path)
        return stat.S_ISREG(mode) and bool(mode & 0o111)

    def resolve(self, path: str) -> str:
        # os.path.realpath would follow an absolute link out of `root`.
        resolved, links = "", 0
        pending = path.split("/")[::-1]
        while pending:
            name = pending.pop()
            if name == "..":
                resolved = resolved.rpartition("/")[0]
            elif name not in ("", "."):
                target = self._link(f"{resolved}/{name}") if links < 40 and len(resolved) < 4096 else None
                if target is None:
                    resolved += "/" + name
                else:
                    links += 1
                    resolved = "" if target.startswith("/") else resolved
                    pending += target.split("/")[::-1]
        return resolved or "/"

    def resolver(self) -> Callable[[str], str]:
        known: dict[str, str] = {"": ""}

        def resolve(path: str) -> str:
            if path not in known:
                folder, _, name = path.rpartition("/")
                if path.count("/") > _MAX_RECURSION or self._link(last := f"{resolve(folder).rstrip('/')}/{name}"):
                    last = self.resolve(path)
                known[path] = last
            return known[path]

        return resolve

    def _link(self, path: str) -> str | None:
        if path.startswith(("/proc/", "/dev/fd", "/dev/std")):
            return None  # these lead somewhere else for each process
        try:
            return os.readlink(self.root + path)
        except (OSError, ValueError):
            return None

    def matches(self, pattern: str) -> list[str]:
        import glob

        if sum(glob.has_magic(name) for name in pattern.split("/")) > 2:
            return []  # that would be a walk of the tree
        try:
            return [path[len(self.root) :] for path in islice(glob.iglob(self.root + pattern), MAX_MATCHES)]
        except (ValueError, RecursionError):
            return []

    def script(self, path: str) -> str | None:
        path = self.resolve(path)
        if path.startswith(("/proc/", "/sys/")) or not stat.S_ISREG(self._mode(path)) or self.is_secret(path):
            return None
        try:
            with open(os.open(self._native(path), os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)), "rb") as file:
                content = file.read(MAX_SCRIPT + 1) or b""
        except OSError:
            return None
        return None if len(content) > MAX_SCRIPT or b"\0" in content else content.decode("utf-8", "surrogateescape")


def _is_missing(path: str) -> bool:
    try:
        os.lstat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False

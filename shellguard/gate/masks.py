"""What git gets in place of a hidden file, and how to tell that from real content."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from typing import IO

from shellguard.analysis.grammar import read
from shellguard.gate.events import Answer, Substitute, Watched
from shellguard.gate.memory import folder_of
from shellguard.policy.git.index import blob_ids, scratch_folder
from shellguard.policy.git.repositories import Repository, pathspecs
from shellguard.system import linux, processes
from shellguard.system.paths import ancestors

EMPTY_BLOBS = blob_ids(0, [])
_CHUNK = 1 << 20


def git_command(pid: int) -> str | None:
    """Its subcommand, if the process is git."""
    parsed = read(processes.arguments(pid))
    return "".join(parsed.subcommands[:1]) if parsed.program == "git" else None


def unnamed_file(fill: Callable[[IO[bytes]], object], flags: int) -> Substitute:
    with tempfile.TemporaryFile(dir=scratch_folder(), buffering=0) as file:
        fill(file)
        file.seek(0)
        return Substitute(os.dup(file.fileno()), None, flags & os.O_CLOEXEC)


class Masks:
    """For one command."""

    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self.sizes: dict[str, int] = {}  # of the files that git has been given zeros for

    def repository(self, pid: int) -> Repository:
        """Git works from the top of its work tree."""
        return Repository.around(folder_of(pid, linux.AT_FDCWD), self._watched.judge.path_policy.project)

    def pathspecs(self, repository: Repository) -> tuple[str, ...]:
        return pathspecs(self._watched.judge.path_policy.hidden, repository.root)

    def hidden(self, repository: Repository, names: Iterable[str]) -> dict[str, str]:
        """The paths, by name, of those that exist and that the command cannot read."""
        paths = {name: os.path.join(repository.root, name) for name in names}
        return {name: path for name, path in paths.items() if os.path.lexists(path) and self._is_hidden(path)}

    def _is_hidden(self, path: str) -> bool:
        # A .env file keeps its mount to the end of the command in which git comes to track it.
        is_mounted = self._watched.has_mounts and not self._watched.hidden_paths.isdisjoint(ancestors(path))
        return is_mounted or bool(self._watched.judge.path_policy.hiding(path))

    def zeros_for(self, path: str, flags: int) -> Answer:
        """With no mount, git has seen the real size. It gives up unless it gets that many bytes."""
        size = self.sizes[path] = os.path.getsize(path)
        return partial(unnamed_file, lambda file: file.truncate(size), flags)

    def is_mask(self, path: str, blob: str) -> bool:
        if blob in EMPTY_BLOBS:
            return os.lstat(path).st_size > 0
        size = self.sizes.get(path, 0)
        return blob in blob_ids(size, (bytes(min(_CHUNK, size - start)) for start in range(0, size, _CHUNK)))

"""What git gets in place of a hidden file, and how to tell that from real content."""

import os
import tempfile
from collections.abc import Callable, Iterable
from typing import IO

from shellguard.gate.context import GateContext
from shellguard.gate.events import Process, Read
from shellguard.gate.listener import GiveFile
from shellguard.policy.git.index import blob_ids, scratch_folder
from shellguard.policy.git.repositories import Repository, pathspecs

EMPTY_BLOBS = blob_ids(0, [])
_CHUNK = 1 << 20


def repository_of(git: Process, context: GateContext) -> Repository:
    """Git works from the top of its work tree."""
    return Repository.around(git.cwd(), context.path_policy.project)


def hidden_pathspecs(repository: Repository, context: GateContext) -> tuple[str, ...]:
    return pathspecs(context.path_policy.hidden, repository.root)


def hidden_among(names: Iterable[str], repository: Repository, context: GateContext) -> dict[str, str]:
    """The paths, by name, of those that exist and that the command cannot read."""
    paths = {name: os.path.join(repository.root, name) for name in names}
    # A .env file keeps its mount to the end of the command in which git comes to track it.
    return {
        name: path
        for name, path in paths.items()
        if os.path.lexists(path) and (context.files.was_masked(path) or context.path_policy.hiding(path))
    }


def unnamed_file(fill: Callable[[IO[bytes]], object], read: Read) -> GiveFile:
    with tempfile.TemporaryFile(dir=scratch_folder(), buffering=0) as file:
        fill(file)
        file.seek(0)
        return GiveFile(descriptor=os.dup(file.fileno()), closes_on_exec=read.closes_on_exec)


class Masks:
    """For one command."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}  # of the files that git has been given zeros for

    def zeros_for(self, read: Read) -> GiveFile:
        """With no mount, git has seen the real size. It gives up unless it gets that many bytes."""
        size = self.sizes[read.path] = os.path.getsize(read.path)
        return unnamed_file(lambda file: file.truncate(size), read)

    def is_mask(self, path: str, blob: str) -> bool:
        if blob in EMPTY_BLOBS:
            return os.lstat(path).st_size > 0
        size = self.sizes.get(path, 0)
        return blob in blob_ids(size, (bytes(min(_CHUNK, size - start)) for start in range(0, size, _CHUNK)))

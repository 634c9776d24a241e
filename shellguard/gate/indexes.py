"""Keeps a hidden file's mask out of what git records.

Git takes a mask for the file's new content. So it reads a copy of its index in which each hidden file is marked as one
to leave alone. When it writes the index, those marks are taken out again, and so is any mask that it has staged. The
index on disk never holds either.
"""

from __future__ import annotations

import errno
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO

from shellguard import cache, processes
from shellguard.analysis.grammar import read
from shellguard.gate.events import CONTINUE, Answer, Substitute, Watched
from shellguard.gate.gitconfig import open_folder, open_ordinary
from shellguard.gate.memory import folder_of
from shellguard.policy import git_index
from shellguard.policy.git_index import MAX_INDEX, Entries, IndexCopy, blob_ids, index_copy
from shellguard.policy.repositories import Repository, pathspecs
from shellguard.policy.sources import read_file
from shellguard.sandbox import linux

_SIGNATURE = b"DIRC"
_EMPTY_BLOBS = blob_ids(0, [])
# An entry's blob is followed by its flags and its name.
_EMPTY_FILE = re.compile(b"(?s)(?:%b).{4}[^\0]*" % b"|".join(re.escape(bytes.fromhex(blob)) for blob in _EMPTY_BLOBS))
_STAGE_FROM_TREES = {"reset", "read-tree", "restore", "checkout"}  # so an empty file is a real one
_CHUNK = 1 << 20


def is_git(pid: int) -> bool:
    return read(processes.arguments(pid)).program == "git"


def _unnamed_file(fill: Callable[[IO[bytes]], object], flags: int) -> Substitute:
    with tempfile.TemporaryFile(dir=git_index.scratch_folder(), buffering=0) as file:
        fill(file)
        file.seek(0)
        return Substitute(os.dup(file.fileno()), None, flags & os.O_CLOEXEC)


def _write_whole(file: IO[bytes], content: bytes, modified: int) -> None:
    """Git distrusts the entries that are as new as the index, so that keeps its time."""
    with open(file.fileno(), "wb", closefd=False) as buffered:
        buffered.seek(0)
        buffered.write(content)
        buffered.truncate()
    os.utime(file.fileno(), ns=(modified, modified))


def _zeros(size: int) -> Iterator[bytes]:
    return (bytes(min(_CHUNK, size - start)) for start in range(0, size, _CHUNK))


class Indexes:
    """For one command. Every method raises OSError or ShellguardError if it cannot do its job."""

    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._views: dict[Repository, tuple[object, bytes]] = {}  # with the stamp of the index. Empty: none is needed
        self._marked: dict[Repository, set[str]] = {}  # the blobs of the entries that a view has marked
        self._mask_sizes: dict[str, int] = {}  # of the files that git has been given zeros for

    def _repository(self, pid: int) -> Repository:
        """Git works from the top of its work tree."""
        return Repository.around(folder_of(pid, linux.AT_FDCWD), self._watched.judge.places.project)

    def _pathspecs(self, repository: Repository) -> tuple[str, ...]:
        return pathspecs(self._watched.judge.places.hidden, repository.root)

    def _hidden(self, repository: Repository, names: Iterable[str]) -> list[str]:
        paths = {name: os.path.join(repository.root, name) for name in names}
        return [
            name for name, path in paths.items() if os.path.lexists(path) and self._watched.judge.places.hiding(path)
        ]

    def reading(self, pid: int, path: str, flags: int) -> Answer:
        """A process opens a file that is named `index`."""
        repository = self._repository(pid)
        if path != repository.index or not is_git(pid) or not os.path.isfile(path):
            return CONTINUE
        stamp, modified = cache.stamp([path]), os.stat(path).st_mtime_ns
        if self._views.get(repository, (None,))[0] != stamp:
            self._views[repository] = stamp, self._view(repository)
        if view := self._views[repository][1]:
            return partial(_unnamed_file, lambda file: _write_whole(file, view, modified), flags)
        return CONTINUE

    def _view(self, repository: Repository) -> bytes:
        entries = git_index.read_entries(repository.git_dir, self._pathspecs(repository))
        names = [name for name in self._hidden(repository, entries) if entries[name][0].stage == 0]
        if not names:
            return b""
        self._marked.setdefault(repository, set()).update(entries[name][0].blob for name in names)
        with index_copy(read_file(repository.index, MAX_INDEX) or b"", repository.git_dir) as index:
            index.mark("--skip-worktree", names)
            index.mark("--assume-unchanged", names)  # a sparse checkout clears the other mark
            return index.content()

    def reading_hidden(self, pid: int, path: str, flags: int) -> Answer:
        """Git opens a hidden file, to stage it. It must get as many bytes as it has seen, or it gives up."""
        repository = self._repository(pid)
        entries = git_index.read_entries(repository.git_dir, self._pathspecs(repository))
        if any(entry.stage for entry in entries.get(repository.name_of(path), ())):
            return errno.EACCES  # an entry with a conflict takes no mark, and `commit -a` would resolve it to the mask
        if not self._watched.hides(path):
            return CONTINUE
        size = self._mask_sizes[path] = os.path.getsize(path)
        return partial(_unnamed_file, lambda file: file.truncate(size), flags)

    def replacing(self, pid: int, path: str) -> None:
        """A process is about to rename `path.lock` to `path`. If that is an index, mend it first."""
        parent, name = os.path.split(path)
        if name != "index" and (not is_git(pid) or os.path.basename(parent) in ("heads", "tags")):
            return
        repository = next((each for each in self._marked if each.index == path), None) or self._repository(pid)
        lock = getattr(self._watched.judge.places.files, "root", "") + path + ".lock"
        is_anothers = name == "index" and path != repository.index and os.path.exists(parent + "/HEAD")
        if (
            is_anothers
            or not self._pathspecs(repository)
            or not os.path.isdir(repository.git_dir)
            or not _is_index(lock)
        ):
            return
        with (
            open_folder(os.path.dirname(lock), parent) as folder,
            open(open_ordinary(folder, name + ".lock", os.O_RDWR, MAX_INDEX), "r+b", buffering=0) as file,
        ):
            modified, content = os.fstat(file.fileno()).st_mtime_ns, file.read()
            if not self._may_need_mending(repository, content):
                return
            with index_copy(content, repository.git_dir) as index:
                before = git_index.read_entries(repository.git_dir, self._pathspecs(repository))
                after = index.entries(self._pathspecs(repository))
                if _STAGE_FROM_TREES.isdisjoint(read(processes.arguments(pid)).subcommands):
                    after = self._unstage_masks(repository, index, before, after)
                if path == repository.index:  # any other is a draft, which git goes on reading
                    self._unmark(repository, index, before, after)
                if (mended := index.content()) != content:
                    _write_whole(file, mended, modified)

    def _may_need_mending(self, repository: Repository, content: bytes) -> bool:
        """Nearly always false, which saves starting git."""
        if repository in self._marked or self._mask_sizes or git_index.shared_indexes(repository.git_dir):
            return True
        empty_files = set(_EMPTY_FILE.findall(content))
        return bool(
            empty_files and empty_files - set(_EMPTY_FILE.findall(read_file(repository.index, MAX_INDEX) or b""))
        )

    def _is_mask(self, path: str, blob: str) -> bool:
        if blob in _EMPTY_BLOBS:
            return os.path.getsize(path) > 0
        return path in self._mask_sizes and blob in blob_ids(self._mask_sizes[path], _zeros(self._mask_sizes[path]))

    def _unstage_masks(self, repository: Repository, index: IndexCopy, before: Entries, after: Entries) -> Entries:
        changed = [name for name in after if [e.blob for e in after[name]] != [e.blob for e in before.get(name, ())]]
        paths = {name: os.path.join(repository.root, name) for name in self._hidden(repository, changed)}
        names = [name for name, path in paths.items() if self._is_mask(path, after[name][0].blob)]
        if not names:
            return after
        index.remove(names)
        index.add({name: before[name] for name in names if name in before})
        for name in names:
            self._watched.warn(f"{paths[name]} is hidden, so git has not staged it. Only the user can.")
        return index.entries(self._pathspecs(repository))

    def _unmark(self, repository: Repository, index: IndexCopy, before: Entries, after: Entries) -> None:
        """Git keeps an entry's marks when it gives it another blob or another name. The user's own marks stay."""
        blobs = self._marked.get(repository)
        if not blobs:
            return
        hidden = set(self._hidden(repository, after))
        names = [
            name for name, (entry, *_) in after.items() if not entry.stage and (name in hidden or entry.blob in blobs)
        ]
        own = {name: before[name][0] for name in names if name in before}
        index.mark("--no-skip-worktree", [n for n in names if not (n in own and own[n].skips_worktree)])
        index.mark("--no-assume-unchanged", [n for n in names if not (n in own and own[n].is_assumed_unchanged)])


def _is_index(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE

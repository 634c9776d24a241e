"""Reads and edits a copy of git's index.

Git does the work, in a repository of ours that holds nothing but the copy. The real one's settings may be the agent's,
and could make git run a program outside the sandbox.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache

from msgspec import Struct

from shellguard import cache, locations
from shellguard.errors import ShellguardError
from shellguard.policy.sources import read_file

MAX_INDEX = 1024 * 1024 * 1024
_SECONDS = 60


class Entry(Struct, frozen=True):
    mode: str
    blob: str
    stage: int  # 0 unless the file has a conflict
    skips_worktree: bool
    is_assumed_unchanged: bool


Entries = dict[str, list[Entry]]  # by name


def blob_ids(size: int, chunks: Iterable[bytes]) -> list[str]:
    """A content's id under each of git's hashes."""
    import hashlib

    hashes = [hashlib.new(kind, b"blob %d\0" % size) for kind in ("sha1", "sha256")]
    for chunk in chunks:
        for each in hashes:
            each.update(chunk)
    return [each.hexdigest() for each in hashes]


def scratch_folder() -> str | None:
    """Where no command can reach. Inside a sandbox that is not writable, and the temporary folder will do."""
    folder = locations.state_dir(os.environ)
    return folder if os.access(folder, os.W_OK) else None


class IndexCopy:
    """Every method raises ShellguardError if git fails."""

    def __init__(self, folder: str, git_dir: str) -> None:
        self._folder = folder
        self._git_dir = git_dir

    def _git(self, *arguments: str, given: Iterable[str] = ()) -> str:
        import subprocess

        program = locations.find_program("git", outside=os.path.dirname(self._git_dir)) or "/usr/bin/git"
        environment = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": self._folder, "GIT_WORK_TREE": self._folder + "/refs"}
        if os.path.isdir(objects := os.path.join(_common(self._git_dir), "objects")):  # a sparse index names trees
            environment["GIT_OBJECT_DIRECTORY"] = objects
        try:
            result = subprocess.run(
                [program, *arguments],
                input=b"".join(os.fsencode(line) + b"\0" for line in given),
                cwd=environment["GIT_WORK_TREE"],
                env=environment,
                capture_output=True,
                timeout=_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ShellguardError(f"cannot read the index of {self._git_dir}: {error}") from None
        if result.returncode:
            raise ShellguardError(f"cannot read the index of {self._git_dir}: {os.fsdecode(result.stderr).strip()}")
        return os.fsdecode(result.stdout)

    def entries(self, pathspecs: Sequence[str]) -> Entries:
        entries: Entries = {}
        for row in self._git("ls-files", "--stage", "-v", "-z", "--", *pathspecs).split("\0")[:-1]:
            head, _, name = row.partition("\t")
            tag, mode, blob, stage = head.split()
            entries.setdefault(name, []).append(Entry(mode, blob, int(stage), tag in "Ss", tag.islower()))
        return entries

    def mark(self, option: str, names: Sequence[str]) -> None:
        """`option` is one of update-index's, such as --skip-worktree."""
        if names:
            self._git("update-index", "--no-split-index", option, "-z", "--stdin", given=names)

    def remove(self, names: Sequence[str]) -> None:
        self.mark("--force-remove", names)

    def add(self, entries: Mapping[str, list[Entry]]) -> None:
        if rows := [f"{each.mode} {each.blob} {each.stage}\t{name}" for name in entries for each in entries[name]]:
            self._git("update-index", "-z", "--index-info", given=rows)

    def content(self) -> bytes:
        with open(self._folder + "/index", "rb") as file:
            return file.read()


def _common(git_dir: str) -> str:
    """The folder that a linked worktree shares with the main one."""
    return os.path.join(git_dir, os.fsdecode(read_file(os.path.join(git_dir, "commondir")) or b".").strip())


def shared_indexes(git_dir: str) -> list[str]:
    """The files that hold most of a split index."""
    return [name for name in os.listdir(git_dir) if name.startswith("sharedindex.")]


@contextmanager
def index_copy(content: bytes, git_dir: str) -> Iterator[IndexCopy]:
    import tempfile

    files = {name: read_file(os.path.join(git_dir, name), MAX_INDEX) or b"" for name in shared_indexes(git_dir)}
    files |= {"index": content, "HEAD": b"ref: refs/heads/main\n"}
    if re.search(rb"(?im)^\s*objectformat\s*=\s*sha256", read_file(os.path.join(_common(git_dir), "config")) or b""):
        files["config"] = b"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
    with tempfile.TemporaryDirectory(prefix="index-", dir=scratch_folder()) as folder:
        for name in ("objects", "refs"):
            os.mkdir(os.path.join(folder, name))
        for name, data in files.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.write(data)
        yield IndexCopy(folder, git_dir)


def read_entries(git_dir: str, pathspecs: tuple[str, ...]) -> Entries:
    """What a repository's index holds now. Not to be changed. Raises ShellguardError and OSError."""
    return _read_entries(git_dir, pathspecs, cache.stamp([os.path.join(git_dir, "index")]))


@lru_cache(maxsize=256)
def _read_entries(git_dir: str, pathspecs: tuple[str, ...], stamp: object) -> Entries:
    content = read_file(os.path.join(git_dir, "index"), MAX_INDEX) if pathspecs else None
    if not content:
        return {}
    with index_copy(content, git_dir) as index:
        return index.entries(pathspecs)


def entries_if_readable(git_dir: str, pathspecs: tuple[str, ...]) -> Entries:
    with suppress(ShellguardError, OSError):
        return read_entries(git_dir, pathspecs)
    return {}

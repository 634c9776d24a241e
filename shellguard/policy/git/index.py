"""Reads a repository's index and commits, and edits a copy of the index.

Git does the work, in a repository of ours that only borrows the objects. The real one's settings may be the agent's,
and could make git run a program outside the sandbox.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO

from msgspec import Struct

from shellguard.policy.sources import read_file
from shellguard.system import cache, locations
from shellguard.system.errors import ShellguardError

MAX_INDEX = 1024 * 1024 * 1024
_SECONDS = 60
_MAX_OBJECT = 64 * 1024 * 1024


class Entry(Struct, frozen=True):
    mode: str
    blob: str
    stage: int  # 0 unless the file has a conflict
    skips_worktree: bool
    is_assumed_unchanged: bool


Entries = dict[str, list[Entry]]  # by name


def parse_entries(rows: Iterable[str]) -> Entries:
    """Those of `git ls-files --stage -v`."""
    entries: Entries = {}
    for row in rows:
        head, _, name = row.partition("\t")
        tag, mode, blob, stage = head.split()
        entries.setdefault(name, []).append(Entry(mode, blob, int(stage), tag in "Ss", tag.islower()))
    return entries


def blob_ids(size: int, chunks: Iterable[bytes]) -> list[str]:
    """A content's id under each of git's hashes."""
    import hashlib

    hashes = [hashlib.new(kind, b"blob %d\0" % size) for kind in ("sha1", "sha256")]
    for chunk in chunks:
        for each in hashes:
            each.update(chunk)
    return [each.hexdigest() for each in hashes]


def git_program(*, outside: str) -> str:
    """If git is not installed, starting this fails. A bare name could find one in the folder `outside`."""
    return locations.find_program("git", outside=outside) or "/usr/bin/git"


def scratch_folder() -> str | None:
    """Where no command can reach. Inside a sandbox that is not writable, and the temporary folder will do."""
    folder = locations.state_dir(os.environ)
    return folder if os.access(folder, os.W_OK) else None


class ObjectReader:
    """A running `git cat-file --batch`."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests = requests
        self._replies = replies

    def read(self, identifier: str, *kinds: str) -> bytes | None:
        """None if it is missing, of another kind, or not what its id says: git itself does not check that."""
        import hashlib

        self._requests.write(identifier.encode() + b"\n")
        self._requests.flush()
        match self._replies.readline().decode().split():
            case [_, "missing" | "ambiguous"]:
                return None
            case [_, kind, size] if int(size) <= _MAX_OBJECT:
                content = self._replies.read(int(size) + 1)[:-1]
                digest = hashlib.new("sha1" if len(identifier) == 40 else "sha256", f"{kind} {size}\0".encode())
                digest.update(content)
                return content if kind in kinds and digest.hexdigest() == identifier else None
        raise ShellguardError(f"git cannot read the object {identifier}")


class ScratchRepository:
    """Every method raises ShellguardError if git fails."""

    def __init__(self, folder: str, git_dir: str) -> None:
        self._folder = folder
        self._git_dir = git_dir

    def _environment(self, work_tree: str = "") -> dict[str, str]:
        environment = {
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_DIR": self._folder,
            "GIT_WORK_TREE": work_tree or self._folder + "/refs",
        }
        if os.path.isdir(objects := os.path.join(common_dir(self._git_dir), "objects")):
            environment["GIT_OBJECT_DIRECTORY"] = objects
        return environment

    @contextmanager
    def objects(self) -> Iterator[ObjectReader]:
        import subprocess
        import threading

        argv = [git_program(outside=os.path.dirname(self._git_dir)), "cat-file", "--batch"]
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        with subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=nowhere, cwd=self._folder, env=self._environment()
        ) as git:
            assert git.stdin and git.stdout
            timer = threading.Timer(_SECONDS, git.kill)  # an object may be a pipe
            timer.start()
            try:
                yield ObjectReader(git.stdin, git.stdout)
            finally:
                timer.cancel()
                git.kill()

    def _git(
        self,
        *arguments: str,
        given: Iterable[str] = (),
        end: bytes = b"\0",
        work_tree: str = "",
        more: Mapping[str, str] | None = None,
    ) -> str:
        import subprocess

        program = git_program(outside=os.path.dirname(self._git_dir))
        environment = self._environment(work_tree)
        try:
            result = subprocess.run(
                [program, "-c", "splitIndex.maxPercentChange=100", *arguments],
                input=b"".join(os.fsencode(line) + end for line in given),
                cwd=environment["GIT_WORK_TREE"],
                env={**environment, **(more or {})},
                capture_output=True,
                timeout=_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ShellguardError(f"cannot read {self._git_dir}: {error}") from None
        if result.returncode:
            raise ShellguardError(f"cannot read {self._git_dir}: {os.fsdecode(result.stderr).strip()}")
        return os.fsdecode(result.stdout)

    def entries(self, pathspecs: Sequence[str]) -> Entries:
        return parse_entries(self._git("ls-files", "--stage", "-v", "-z", "--", *pathspecs).split("\0")[:-1])

    def staged_entries(self) -> Entries:
        """All but those of `git add --intent-to-add`, which look like empty files."""
        nothing = self._git("hash-object", "-t", "tree", "--stdin").strip()
        options = ("--cached", "--ita-invisible-in-index", "--name-only", "-z")
        staged = set(self._git("diff-index", *options, nothing).split("\0"))
        return {name: entries for name, entries in self.entries(()).items() if name in staged}

    def listing(self) -> str:
        """Every entry, as text that is only to be compared."""
        return self._git("ls-files", "--stage", "-v", "-z")

    def reftable_commits(self) -> str:
        """Those that the refs and their logs name, one to a line, in a repository that keeps its refs in tables."""
        os.symlink(os.path.join(common_dir(self._git_dir), "reftable"), self._folder + "/reftable")
        with open(self._folder + "/config", "a") as config:
            config.write("[core]\nrepositoryformatversion = 1\n[extensions]\nrefstorage = reftable\n")
        return self._git("rev-list", "--no-walk", "--ignore-missing", "--all", "--reflog")

    def has_any(self, blobs: Iterable[str]) -> bool:
        return " blob " in self._git("cat-file", "--batch-check", given=blobs, end=b"\n")

    def missing(self, ids: set[str], others: Mapping[str, str]) -> set[str]:
        """The objects that neither the repository has, nor `others`: files, by the names they would have in it."""
        own = self._folder + "/objects"
        for name, path in others.items():
            os.makedirs(os.path.dirname(f"{own}/{name}"), exist_ok=True)
            os.symlink(path, f"{own}/{name}")
        for more in ({}, {"GIT_OBJECT_DIRECTORY": own}):
            answers = self._git("cat-file", "--batch-check", given=ids, end=b"\n", more=more)
            ids = set(re.findall(r"(?m)^(\S+) missing$", answers))
        return ids

    def ignored_in(self, work_tree: str) -> list[str]:
        """The untracked files and folders that the user's settings and the repository's ignore."""
        own = os.path.join(common_dir(self._git_dir), "info/exclude")
        options = ["--others", "--ignored", "--directory", "--exclude-standard"]
        options += [f"--exclude-from={own}"] if os.path.isfile(own) else []
        user = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}
        listing = self._git("-c", "core.fsmonitor=false", "ls-files", "-z", *options, work_tree=work_tree, more=user)
        return listing.split("\0")[:-1]

    def mark(self, option: str, names: Sequence[str]) -> None:
        """`option` is one of update-index's, such as --skip-worktree."""
        if names:
            self._git("update-index", option, "-z", "--stdin", given=names)

    def replace(self, entries: Mapping[str, list[Entry]]) -> None:
        self.mark("--force-remove", list(entries))
        if rows := [f"{each.mode} {each.blob} {each.stage}\t{name}" for name in entries for each in entries[name]]:
            self._git("update-index", "-z", "--index-info", given=rows)

    def changed_by(self, commit: str, pathspecs: Sequence[str]) -> list[str]:
        """The files in which a commit differs from each of its parents."""
        options = ("-r", "-c", "--root", "--no-commit-id", "--name-only", "-z")
        return list(filter(None, self._git("diff-tree", *options, commit, "--", *pathspecs).split("\0")))

    def touched_in(self, work_tree: str, pathspecs: Sequence[str]) -> list[str]:
        """The files whose times or sizes are not those of their entries."""
        listing = self._git(
            "diff-files", "--ignore-submodules", "--name-only", "-z", "--", *pathspecs, work_tree=work_tree
        )
        return listing.split("\0")[:-1]

    def refresh(self, work_tree: str) -> None:
        """Note the times and inodes of the files that hold what their entries do."""
        options = ("-q", "--unmerged", "--ignore-submodules", "--ignore-missing", "--refresh")
        self._git("update-index", *options, work_tree=work_tree)

    def staged_since(self, commit: str, pathspecs: Sequence[str]) -> list[str]:
        return self._git("diff-index", "--cached", "--name-only", "-z", commit, "--", *pathspecs).split("\0")[:-1]

    def blobs_in(self, commit: str, names: Sequence[str]) -> dict[str, str]:
        listing = self._git("--literal-pathspecs", "ls-tree", "-z", "--full-tree", commit, "--", *names)
        rows = (row.partition("\t") for row in listing.split("\0")[:-1])
        return {name: head.split()[2] for head, _, name in rows}

    def index(self) -> bytes:
        with open(self._folder + "/index", "rb") as file:
            return file.read()


def head_of(root: str) -> str | None:
    """The commit that a repository is at. Finding a ref runs no program of the repository's."""
    import subprocess

    argv = [git_program(outside=root), "rev-parse", "-q", "--verify", "HEAD"]
    result = subprocess.run(
        argv, cwd=root, env={"GIT_ALLOW_PROTOCOL": ""}, input=b"", capture_output=True, timeout=_SECONDS
    )
    return result.stdout.decode().strip() or None


def common_dir(git_dir: str) -> str:
    """The folder that a linked worktree shares with the main one."""
    return os.path.join(git_dir, os.fsdecode(read_file(os.path.join(git_dir, "commondir")) or b".").strip())


def shared_indexes(git_dir: str, index: bytes) -> list[str]:
    """The file that holds the rest of `index`, if that is split. It is named by a hash that `index` holds."""
    named = filter(None, (re.fullmatch(r"sharedindex\.((?:[0-9a-f]{2})+)", name) for name in os.listdir(git_dir)))
    return [match[0] for match in named if bytes.fromhex(match[1]) in index]


@contextmanager
def scratch_repository(git_dir: str, index: bytes = b"") -> Iterator[ScratchRepository]:
    import tempfile

    shared = shared_indexes(git_dir, index) if index else []
    files = {name: read_file(os.path.join(git_dir, name), MAX_INDEX) or b"" for name in shared}
    files |= {"HEAD": b"ref: refs/heads/main\n"} | ({"index": index} if index else {})
    if re.search(rb"(?im)^\s*objectformat\s*=\s*sha256", read_file(os.path.join(common_dir(git_dir), "config")) or b""):
        files["config"] = b"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
    with tempfile.TemporaryDirectory(prefix="git-", dir=scratch_folder()) as folder:
        for name in ("objects", "refs"):
            os.mkdir(os.path.join(folder, name))
        for name, data in files.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.write(data)
        yield ScratchRepository(folder, git_dir)


def read_entries(git_dir: str, pathspecs: tuple[str, ...]) -> Entries:
    """What a repository's index holds now. Not to be changed. Raises ShellguardError and OSError."""
    return _read_entries(git_dir, pathspecs, cache.stamp([os.path.join(git_dir, "index")]))


@lru_cache(maxsize=256)
def _read_entries(git_dir: str, pathspecs: tuple[str, ...], stamp: object) -> Entries:
    content = read_file(os.path.join(git_dir, "index"), MAX_INDEX) if pathspecs else None
    if not content:
        return {}
    with scratch_repository(git_dir, content) as scratch:
        return scratch.entries(pathspecs)


def entries_if_readable(git_dir: str, pathspecs: tuple[str, ...]) -> Entries:
    with suppress(ShellguardError, OSError):
        return read_entries(git_dir, pathspecs)
    return {}

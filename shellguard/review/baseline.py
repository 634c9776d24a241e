"""The state of the copy before the run, in a repository that the agent cannot reach.

Git is told which files to look at and reads no configuration but ours, so nothing in the copy can make it run a
program, skip a file or change one's bytes.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from typing import IO, Any

from shellguard.review.copying import Copied
from shellguard.review.listing import find_git
from shellguard.system.errors import ShellguardError

LARGE = 8 << 20  # git streams a file of more bytes than this, and we ask it for nothing that would load one
_CHUNK = 1 << 20
_SETTINGS = (
    f"core.bigFileThreshold={LARGE}",
    "core.packedGitWindowSize=1m",
    "core.packedGitLimit=16m",
    "fastimport.unpackLimit=0",  # a loose object is mapped whole
    "pack.compression=0",
)
_ATTRIBUTES = "* -text -filter -ident !eol !diff !working-tree-encoding\n"
_ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_ATTR_NOSYSTEM": "1", "LC_ALL": "C",
    "GIT_AUTHOR_NAME": "shellguard", "GIT_AUTHOR_EMAIL": "shellguard@localhost",
    "GIT_COMMITTER_NAME": "shellguard", "GIT_COMMITTER_EMAIL": "shellguard@localhost",
    "MALLOC_TOP_PAD_": "4194304",  # or glibc returns zlib's buffers to the kernel after every file
}  # fmt: skip
_BLOBS = (
    "-c",
    "core.compression=0",
    "-c",
    "core.fsync=none",
    "fast-import",
    "--quiet",
    "--depth=0",
    "--big-file-threshold=1m",
)
_INDEX = ("update-index", "--add", "--info-only", "-z", "--stdin")


def _joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("\0".join([*paths, ""]))


def _lines(identifiers: Iterable[str]) -> bytes:
    """For cat-file, which has no -z before git 2.38."""
    return "\n".join([*identifiers, ""]).encode()


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _failure(said: bytes) -> ShellguardError:
    cause = said.partition(b"fast-import: dumping")[0].decode(errors="replace").strip()
    return ShellguardError(f"git failed: {cause}")


class Baseline:
    def __init__(self, git_dir: str, worktree: str, project: str, index: str = "") -> None:
        self._git_dir = git_dir
        self._index = index or git_dir + "/index"
        self._worktree = worktree
        self._project = project

    def _launch(self, arguments: tuple[str, ...], in_copy: bool = False) -> dict[str, Any]:
        """Unless `in_copy`, git is kept from the copy, or it would read files there in place of their blobs."""
        tree = self._worktree if in_copy else self._git_dir
        environment = _ENVIRONMENT | {"GIT_DIR": self._git_dir, "GIT_WORK_TREE": tree, "GIT_INDEX_FILE": self._index}
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        return {"args": [find_git(self._project), *settings, *arguments], "env": environment, "cwd": tree}

    def git(
        self,
        *arguments: str,
        given: bytes = b"",
        output: IO[bytes] | None = None,
        in_copy: bool = False,
        accepts: Container[int] = (0,),
    ) -> subprocess.CompletedProcess[bytes]:
        result = subprocess.run(
            **self._launch(arguments, in_copy), input=given, stdout=output or subprocess.PIPE, stderr=subprocess.PIPE
        )
        if result.returncode not in accepts:
            raise _failure(result.stderr)
        return result

    @contextmanager
    def _feeding(self, *arguments: str) -> Iterator[IO[bytes]]:
        """The stdin of a git that works while we do."""
        with tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(
                **self._launch(arguments, in_copy=True), stdin=subprocess.PIPE, stderr=errors, bufsize=1 << 16
            )
            assert process.stdin
            if sys.platform == "linux":
                with suppress(OSError):  # so that neither side waits for the other
                    fcntl.fcntl(process.stdin, fcntl.F_SETPIPE_SZ, 1 << 20)
            try:
                yield process.stdin
            except BrokenPipeError:
                with suppress(BrokenPipeError):
                    process.stdin.close()
                if not process.wait():
                    raise  # it is another git's pipe
            finally:
                with suppress(BrokenPipeError):
                    process.stdin.close()
                process.wait()
            if process.returncode:
                errors.seek(0)
                raise _failure(errors.read() or b"status %d" % process.returncode)

    def create(self, files: Iterable[Copied]) -> None:
        """Commit each file as it is copied, and give the copy a repository of its own with the same commit.

        `git add` would take time that grows with the square of the number of files, or else make a file for each.
        """
        self.git("init", "-q", "--template=", "--initial-branch=main", in_copy=True)
        self.git("config", "--unset", "core.worktree", accepts=(0, 5))
        os.mkdir(self._git_dir + "/info")
        with open(self._git_dir + "/info/attributes", "w") as attributes:
            attributes.write(_ATTRIBUTES)
        with self._feeding(*_INDEX) as index, self._feeding(*_BLOBS) as blobs:
            for path, content in files:
                index.write(os.fsencode(path) + b"\0")
                if content is not None:
                    blobs.write(b"blob\ndata %d\n%b" % (len(content), content))
                    continue
                with open(f"{self._worktree}/{path}", "rb") as file:
                    blobs.write(b"blob\ndata %d\n" % os.fstat(file.fileno()).st_size)
                    shutil.copyfileobj(file, blobs)
        tree = self.git("write-tree").stdout.decode().strip()
        self.git("update-ref", "HEAD", self.git("commit-tree", "-m", "Baseline", tree).stdout.decode().strip())
        shutil.copytree(self._git_dir, self._worktree + "/.git")

    def files(self) -> dict[str, str]:
        """Those that the run began with, and the id of each one's blob."""
        rows = (row.partition("\t") for row in _split(self.git("ls-tree", "-r", "-z", "HEAD").stdout))
        return {path: header.rpartition(" ")[2] for header, _, path in rows}

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Those of `paths` that the copy's .gitignore files name."""
        asked = _joined("./" + path for path in paths)
        if not asked:
            return set()
        answer = self.git("check-ignore", "--no-index", "-z", "--stdin", given=asked, accepts=(0, 1), in_copy=True)
        return {path.removeprefix("./") for path in _split(answer.stdout)}

    def record(self, files: set[str], unchanged: set[str]) -> set[str]:
        """Take `files` and `unchanged` as the state after the run. Returns those whose names git refuses."""
        with suppress(FileNotFoundError):
            os.unlink(self._git_dir + "/index.lock")  # left by a kill
        if gone := self._indexed() - files - unchanged:
            self.git("update-index", "--force-remove", "-z", "--stdin", given=_joined(gone))
        given = _joined(sorted(files))
        self.git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=given, in_copy=True)
        return files - self._indexed()

    def _indexed(self) -> set[str]:
        return set(_split(self.git("ls-files", "-z").stdout))

    def with_patch(self, patch: str, index: str) -> Baseline:
        """The same baseline, with the outcome of `patch` as the state after the run, in the new file `index`."""
        other = Baseline(self._git_dir, self._worktree, self._project, index)
        other.git("read-tree", "HEAD")
        other.git("apply", "--cached", "--whitespace=nowarn", patch)
        return other

    def sizes(self, identifiers: Iterable[str]) -> dict[str, int]:
        """Of the blobs with these ids."""
        rows = self.git("cat-file", "--batch-check", given=_lines(identifiers)).stdout.decode().splitlines()
        return {identifier: int(size) for identifier, _, size in map(str.split, rows)}

    def extract(self, identifiers: Iterable[str], folder: str) -> None:
        """Write each of these blobs to a file in `folder` that is named by its id."""
        with tempfile.TemporaryFile(dir=folder) as asked:
            asked.write(_lines(identifiers))
            asked.seek(0)
            launch = self._launch(("cat-file", "--batch"))
            with subprocess.Popen(**launch, stdin=asked, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
                assert process.stdout and process.stderr
                while header := process.stdout.readline().split():
                    if header[1] != b"blob":
                        raise ShellguardError(f"{self._git_dir} is damaged: it lacks {header[0].decode()}")
                    with open(f"{folder}/{header[0].decode()}", "wb") as file:
                        left = int(header[2])
                        while chunk := process.stdout.read(min(left, _CHUNK)):
                            left -= file.write(chunk)
                    process.stdout.read(1)
                said = process.stderr.read()
        if process.returncode:
            raise _failure(said or b"status %d" % process.returncode)

    def diff(self, *options: str, paths: Iterable[str] = (), output: IO[bytes] | None = None) -> bytes:
        arguments = ("diff-index", "--cached", "--no-ext-diff", "--no-textconv", *options, "HEAD", "--", *paths)
        return self.git(*arguments, output=output).stdout


def blob_id(file: BufferedReader, like: str) -> str:
    """Git's id for a file's content, of the same kind as the id `like`."""
    header = b"blob %d\0" % os.fstat(file.fileno()).st_size
    return hashlib.file_digest(file, lambda: hashlib.new("sha1" if len(like) == 40 else "sha256", header)).hexdigest()

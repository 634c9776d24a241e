"""What some steps have changed, as a patch. Git writes it, from two trees in a repository of ours."""

import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from msgspec import Struct

from shellguard.policy.git.index import git_program
from shellguard.system.errors import ShellguardError
from shellguard.system.paths import is_within
from shellguard.undo.contents import Content, Contents
from shellguard.undo.disk import Disk
from shellguard.undo.git import Kind, git_file
from shellguard.undo.history import History
from shellguard.undo.recording.summaries import net
from shellguard.undo.store import Step
from shellguard.undo.versions import Entry, Version
from shellguard.undo.wording import short_path

_MAX_SHOWN = 64 << 20  # bytes of one file, which git would hold in memory
_ENVIRONMENT = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_ATTR_NOSYSTEM": "1", "LC_ALL": "C"}


class _Pair(Struct, frozen=True):
    name: str
    old: Content
    new: Content


class Patch:
    """`remarks` has what a patch cannot say. Raises JournalError and OSError."""

    def __init__(self, history: History, steps: list[Step], paths: Sequence[str], disk: Disk) -> None:
        self._history = history
        self._first = steps[0]
        self._project = steps[0].project
        self._disk = disk
        self._contents = Contents(history, disk, steps[0])
        recorded = (entry for step in steps for entry in history.store.entries(step.id))
        entries = net(sorted(recorded, key=lambda entry: entry.time))
        self._made = {entry.after.stamp: entry.path for entry in entries if entry.after.is_file}
        self._last = steps[-1]
        self._parents = {entry.path.rpartition("/")[0] for entry in entries}
        self._pairs: list[_Pair] = []
        self.remarks: list[str] = []
        for entry in sorted(entries, key=lambda entry: entry.path):
            if not paths or any(is_within(each, path) for path in paths for each in (entry.path, entry.source)):
                self._add(entry)
        self.remarks = list(dict.fromkeys(self.remarks))

    def _add(self, entry: Entry) -> None:
        before, after, name = entry.before, entry.after, short_path(entry.path, self._project)
        if entry.source:
            self.remarks.append(f"renamed the folder {short_path(entry.source, self._project)} to {name}")
            return
        if ".git" in name.lower().split("/"):
            self.remarks += _git_remarks(entry, self._project)
            return
        if before.mode != after.mode and stat.S_IFMT(before.mode) == stat.S_IFMT(after.mode):
            self.remarks.append(f"mode of {name}: {stat.S_IMODE(before.mode):o} to {stat.S_IMODE(after.mode):o}")
        elif before.is_folder != after.is_folder and entry.path not in self._parents:
            self.remarks.append(f"{'made' if after.is_folder else 'removed'} the empty folder {name}")
        if before.stamp == after.stamp and not (before.mode ^ after.mode) & stat.S_IXUSR:
            return
        old, new = self._content(self._first, before), self._content(self._last, after)
        if old.is_lost or new.is_lost:
            why = "its old content was not saved" if old.is_lost else "it has changed again since, outside any step"
            self.remarks.append(f"{name} is left out: {why}")
        elif any(each.is_file and each.size > _MAX_SHOWN for each in (before, after)):
            self.remarks.append(f"{name} is left out: it is too large to show")
        else:
            self._pairs.append(_Pair(name if name[0] != "/" else "(outside)" + name, old, new))

    def _content(self, step: Step, version: Version) -> Content:
        content = self._contents.anywhere(step, version)
        if content.is_lost and (path := self._made.get(version.stamp)):
            return Content(version, live=path) if self._disk.version(path).stamp == version.stamp else content
        return content

    @contextmanager
    def lines(self, *options: str) -> Iterator[IO[bytes]]:
        """The output of `git diff` with these options."""
        with tempfile.TemporaryDirectory(prefix="git-", dir=self._history.store.state_dir) as folder:
            git = [git_program(outside=self._project), "--git-dir", folder, "-c", "core.quotePath=false"]
            try:
                subprocess.run([*git, "init", "-q", "--bare", "--template="], env=_ENVIRONMENT, check=True)
                self._import([*git, "-c", "core.compression=0", "-c", "core.fsync=none", "fast-import", "--quiet"])
            except (FileNotFoundError, BrokenPipeError, subprocess.CalledProcessError) as error:
                raise ShellguardError(f"git could not make the patch: {error}") from None
            argv = [*git, "diff-tree", "-r", "--find-renames", *options, "refs/old", "refs/new"]
            with subprocess.Popen(argv, env=_ENVIRONMENT, cwd=folder, stdout=subprocess.PIPE) as process:
                assert process.stdout
                yield process.stdout

    def _import(self, argv: list[str]) -> None:
        with subprocess.Popen(argv, env=_ENVIRONMENT, cwd="/", stdin=subprocess.PIPE) as process:
            assert process.stdin
            for side in ("old", "new"):
                process.stdin.write(f"commit refs/{side}\ncommitter shellguard <> 0 +0000\ndata 0\n".encode())
                for pair in self._pairs:
                    self._write(pair.name, pair.old if side == "old" else pair.new, process.stdin)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, "git fast-import")

    def _write(self, name: str, content: Content, stream: IO[bytes]) -> None:
        version = content.version
        quoted = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % match[0][0], os.fsencode(name))
        if version.is_link:
            target = os.fsencode(version.stamp)
            stream.write(b'M 120000 inline "%b"\ndata %d\n%b\n' % (quoted, len(target), target))
        elif version.is_file:
            data = self._contents.read(content)
            mode = b"100755" if version.mode & stat.S_IXUSR else b"100644"
            stream.write(b'M %b inline "%b"\ndata %d\n%b\n' % (mode, quoted, len(data), data))


def _git_remarks(entry: Entry, project: str) -> list[str]:
    file, before, after = git_file(entry.path), entry.before, entry.after
    if file is None:
        return [f"{'made' if after.mode else 'removed'} {short_path(entry.path, project)}"]
    where = "git" if file.git_dir == project + "/.git" else short_path(file.git_dir, project)
    if file.kind is Kind.REF:
        moved = f"{before.ref[:12] or 'nothing'} to {after.ref[:12] or 'nothing'}"
        return [f"{where}: {file.name} from {moved}"] if before.ref != after.ref else []
    if file.kind is Kind.TRACE or (file.kind is Kind.OBJECT and not before.mode):
        return []
    return [f"{where}: {'changed' if after.mode else 'removed'} {file.name.partition('/')[0]}"]

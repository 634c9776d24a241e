"""A project to commit transactions to, and faults to put before any of their system calls."""

import itertools
import os
import pickle
import shutil
import signal
import stat
from pathlib import Path

from world import ORDINARY

from shellguard.system.transactions.operations import (
    Delete,
    DeleteTree,
    MakeFolder,
    Move,
    PutFile,
    PutLink,
    PutTree,
    Receipt,
    RemoveFolder,
    SetMode,
)
from shellguard.system.transactions.recovery import recover
from shellguard.system.transactions.transaction import Transaction

CALLS = ("rename", "replace", "link", "unlink", "rmdir", "mkdir", "symlink", "fchmod", "fsync")
KILLED = "killed"
ODD = "odd \udcff\n"
BEFORE = {
    "edited": (0o600, "old"),
    "deleted": (0o644, "old"),
    "link": "edited",
    "script": (0o644, "old"),
    "to-folder": (0o644, "old"),
    "to-file": 0o750,
    "to-file/deep": 0o755,
    "to-file/deep/a": (0o644, "old"),
    "emptied": 0o700,
    "emptied/a": (0o644, "old"),
    "locked": 0o555,
    "shared": (0o640, "old, and longer"),
    "twin": (0o640, "old, and longer"),
    "whole": 0o755,
    "whole/deep": 0o755,
    "whole/deep/a": (0o644, "old"),
    "left": 0o755,
    "left/folder": 0o750,
    "left/folder/a": (0o644, "old"),
    "left/file": (0o644, "old"),
}
AFTER = {
    "edited": (0o600, "new"),
    "link": "script",
    "script": (0o755, "old"),
    "to-folder": 0o755,
    "to-folder/a": (0o644, "new"),
    "to-file": (0o644, "new"),
    "locked": 0o755,
    "locked/a": (0o644, "new"),
    "made": 0o555,
    f"made/{ODD}": (0o666, "new"),
    "shared": (0o640, "new"),
    "twin": (0o640, "new"),
    "tree": 0o750,
    "tree/deep": 0o555,
    "tree/deep/a": (0o600, "new"),
    "tree/link": "deep",
    "made/folder": 0o750,
    "made/folder/a": (0o644, "old"),
    "file": (0o644, "old"),
}


def in_child(work, at=None, fault=None):
    """What `work` returns or raises. `fault` is called before the system call whose number is `at`."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            if ORDINARY:
                os.setgid(ORDINARY.pw_gid)
                os.setuid(ORDINARY.pw_uid)
            os.umask(0o022)
            numbers = itertools.count()

            def counted(call):
                def instead(*arguments, **options):
                    if next(numbers) == at:
                        fault()
                    return call(*arguments, **options)

                return instead

            os.fsync = lambda descriptor: None  # a kill loses nothing that was written
            for name in CALLS:
                setattr(os, name, counted(getattr(os, name)))
            try:
                result = work()
            except BaseException as error:
                result = (type(error), str(error))
            os.write(writing, pickle.dumps((result, next(numbers))))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(pid, 0)
    result, in_child.calls = pickle.loads(answer) if answer else (KILLED, None)
    return result


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def failing(number):
    def fault(*_, **__):
        raise OSError(number, os.strerror(number))

    return fault


class Bench:
    def __init__(self, root):
        self.root, self.project, self.state = root, root / "project", str(root / "state")
        self.source, self.receipt = str(root / "source"), root / "receipt"
        self.reset()

    def reset(self):
        for folder in self.root.iterdir():
            if folder.is_dir():
                for path in folder.glob("**/"):
                    path.chmod(0o700)
                shutil.rmtree(folder)
            else:
                folder.unlink()
        assert in_child(self._fill) is None

    def _fill(self):
        self.project.mkdir()
        Path(self.source).write_text("new")
        self.receipt.write_text("before")
        for name, entry in BEFORE.items():
            path = self.project / name
            if name == "twin":
                path.hardlink_to(self.project / "shared")
            elif isinstance(entry, str):
                path.symlink_to(entry)
            elif isinstance(entry, int):
                path.mkdir(entry)
            else:
                path.write_text(entry[1])
                path.chmod(entry[0])

    def commit(self, *operations):
        new = self.source
        content = [
            MakeFolder("tree/deep"), PutLink("tree/link", "deep"), PutFile("tree/deep/a", new, 0o600),
            SetMode("tree/deep", 0o555),
        ]  # fmt: skip
        everything = [
            PutFile("edited", new), Delete("deleted"), PutLink("link", "script"), SetMode("script", 0o755),
            Delete("to-folder"), PutFile("to-folder/a", new),
            Delete("to-file/deep/a"), RemoveFolder("to-file/deep"), RemoveFolder("to-file"), PutFile("to-file", new),
            Delete("emptied/a"), RemoveFolder("emptied"), SetMode("locked", 0o755), PutFile("locked/a", new),
            MakeFolder("made"), SetMode("made", 0o555), PutFile(f"made/{ODD}", new, 0o666),
            PutFile("shared", new, keeps_hard_links=True),
            DeleteTree("whole"), PutTree("tree", content=content, count=2), SetMode("tree", 0o750),
            Move("made/folder", "left/folder"), Move("file", "left/file"), RemoveFolder("left"),
        ]  # fmt: skip
        with Transaction(self.state, str(self.project), "the test") as transaction:
            transaction.commit(operations or everything, Receipt(str(self.receipt), b"after"))
        return transaction.notices

    def recover(self):
        return recover(self.state, str(self.project))

    def snapshot(self):
        entries = {}
        for path in self.project.rglob("*"):
            mode = stat.S_IMODE(path.lstat().st_mode)
            entry = os.readlink(path) if path.is_symlink() else mode if path.is_dir() else (mode, path.read_text())
            entries[str(path.relative_to(self.project))] = entry
        return entries

    def is_committed(self):
        """Asserts that everything is as before, or everything as after, with nothing left over."""
        is_committed = self.receipt.read_text() == "after"
        assert self.snapshot() == (AFTER if is_committed else BEFORE)
        assert [*self.root.glob("receipt.*"), *Path(self.state).rglob("*.json")] == []
        return is_committed

    def each_call(self):
        assert in_child(self.commit) == []
        assert self.is_committed()
        for number in range(in_child.calls):
            self.reset()
            yield number

    def edit(self, name, how):
        path = self.project / name
        if how == "renames":  # as most editors do
            (self.root / "buffer").write_text("the user's")
            (self.root / "buffer").rename(path)
        else:
            path.write_text("the user's")

"""The transactional writer, with a fault at each of its system calls in turn, as an ordinary user."""

import errno
import itertools
import json
import os
import pickle
import shutil
import signal
import stat
import tempfile
from pathlib import Path

import pytest
from world import HOMES, ORDINARY

from shellguard.system.files import replace_file
from shellguard.system.signals import SignalError
from shellguard.system.transactions.operations import (
    ConflictError,
    Delete,
    MakeFolder,
    PutFile,
    PutLink,
    Receipt,
    RemoveFolder,
    SetMode,
    TransactionError,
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
        everything = [
            PutFile("edited", new), Delete("deleted"), PutLink("link", "script"), SetMode("script", 0o755),
            Delete("to-folder"), PutFile("to-folder/a", new),
            Delete("to-file/deep/a"), RemoveFolder("to-file/deep"), RemoveFolder("to-file"), PutFile("to-file", new),
            Delete("emptied/a"), RemoveFolder("emptied"), SetMode("locked", 0o755), PutFile("locked/a", new),
            MakeFolder("made"), SetMode("made", 0o555), PutFile(f"made/{ODD}", new, 0o666),
            PutFile("shared", new, keeps_hard_links=True),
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


@pytest.fixture
def bench():
    with tempfile.TemporaryDirectory(prefix="sg-", dir=HOMES) as root:
        if ORDINARY:
            os.chown(root, ORDINARY.pw_uid, ORDINARY.pw_gid)
        yield Bench(Path(root))


@pytest.mark.parametrize("has_links", [True, False], ids=["hard-links", "none"])
def test_a_kill_anywhere_and_kills_during_recovery(bench, has_links):
    def without_links(work):
        def run():
            os.link = os.link if has_links else failing(errno.EPERM)
            return work()

        return run

    outcomes = []
    for number in bench.each_call():
        in_child(without_links(bench.commit), number, kill)
        for later in itertools.count():
            if in_child(without_links(bench.recover), later, kill) != KILLED:
                break
        outcomes.append(bench.is_committed())
    assert outcomes == sorted(outcomes) and set(outcomes) == {False, True}


def test_an_error_anywhere_rolls_back(bench):
    failures = 0
    for number in bench.each_call():
        result = in_child(bench.commit, number, failing(errno.ENOSPC))
        if isinstance(result, tuple):
            failures += 1
            assert ("No space left" in result[1], bench.is_committed()) == (True, False)
        elif "could not be removed" not in str(result):  # it may be too late, with only tidying left to do
            in_child(bench.recover)
            assert bench.is_committed()
    assert failures > 20


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_anywhere_needs_no_recovery(bench, number):
    def commit():
        signal.signal(number, signal.default_int_handler)
        return bench.commit()

    results = set()
    for call in bench.each_call():
        kind, _ = in_child(commit, call, lambda: os.kill(os.getpid(), number))
        results.add((kind, bench.is_committed()))
    assert results == {(KeyboardInterrupt, False), (SignalError, False), (KeyboardInterrupt, True)}


def test_an_ignored_signal_stops_nothing(bench):
    def commit():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        return bench.commit()

    assert in_child(commit, 12, lambda: os.kill(os.getpid(), signal.SIGHUP)) == []
    assert bench.is_committed()


@pytest.mark.parametrize("how", ["renames", "writes"])
@pytest.mark.parametrize("name", ["edited", "deleted"])
def test_an_edit_during_the_commit_is_never_lost(bench, name, how):
    conflicts = 0
    for number in bench.each_call():
        result = in_child(bench.commit, number, lambda: bench.edit(name, how))
        entries = bench.snapshot()
        if number < 3:  # before the transaction has looked
            continue
        assert entries.pop(name)[1] == "the user's"
        expected = BEFORE if isinstance(result, tuple) else AFTER
        assert entries == {path: entry for path, entry in expected.items() if path != name}
        conflicts += isinstance(result, tuple) and result[0] is ConflictError
    assert conflicts > 10


@pytest.mark.parametrize("how", ["renames", "writes"])
@pytest.mark.parametrize("names", [["edited"], ["deleted"], ["edited", "to-folder"], ["shared"]], ids="+".join)
def test_an_edit_after_a_kill_is_never_lost(bench, names, how):
    for number in bench.each_call():
        in_child(bench.commit, number, kill)
        edited = [name for name in names if not (bench.project / name).is_dir()]
        for name in edited:
            assert in_child(lambda name=name: bench.edit(name, how)) is None
        notices = in_child(bench.recover)
        entries = bench.snapshot()
        assert [entries[name][1] for name in edited] == ["the user's"] * len(edited)
        expected = AFTER if bench.receipt.read_text() == "after" else BEFORE
        differing = {path for path in {*entries, *expected} if entries.get(path) != expected.get(path)}
        assert differing <= {*edited, *(["twin"] if "shared" in names else [])}, notices
        for saved in Path(bench.state).glob("transactions/*/saved-*/before/*"):
            assert (saved.read_text(), str(saved.parent.parent) in notices[-1]) == (BEFORE[saved.name][1], True)


def kill_after_replacing(bench, *operations):
    """Kill as soon as the first of these operations has taken effect."""
    for number in itertools.count():
        bench.reset()
        assert in_child(lambda: bench.commit(*operations), number, kill) == KILLED
        if bench.snapshot().get(operations[0].path) == (0o600, "new"):
            return


def test_work_on_a_new_version_is_kept_by_finishing_or_else_by_saving_the_old(bench):
    operations = PutFile("edited", bench.source), PutFile("script", bench.source)
    kill_after_replacing(bench, *operations)
    bench.edit("edited", "writes")
    assert in_child(bench.recover) == [f"the test in {bench.project} was interrupted, and has now been finished"]
    assert bench.snapshot() == BEFORE | {"edited": (0o600, "the user's"), "script": (0o644, "new")}
    kill_after_replacing(bench, *operations)
    bench.edit("edited", "writes")
    bench.edit("script", "writes")
    assert in_child(bench.recover)[1].endswith("are left as they are: edited, script")
    assert [path.read_text() for path in Path(bench.state).rglob("edited")] == ["old"]


def test_losing_the_spare_files_loses_nothing_more(bench):
    kill_after_replacing(bench, PutFile("edited", bench.source), PutFile("new", bench.source))
    for path in bench.project.glob(".shellguard-*"):  # as `git clean` would
        path.unlink()
    assert in_child(bench.recover)[1].endswith("are left as they are: edited")
    assert (bench.snapshot(), bench.receipt.read_text()) == (BEFORE | {"edited": (0o600, "new")}, "before")


def test_an_overwrite_that_was_cut_short_is_rolled_back(bench):
    def commit():
        shutil.copyfileobj = lambda source, file, size: (file.write(source.read(2)), file.flush(), kill())
        bench.commit()

    assert in_child(commit) == KILLED
    assert (bench.project / "twin").read_text() == "ned, and longer"
    in_child(bench.recover)
    assert not bench.is_committed()


def test_other_hard_links_keep_the_old_content_by_default(bench):
    in_child(lambda: bench.commit(PutFile("shared", bench.source)))
    assert bench.snapshot() == BEFORE | {"shared": (0o640, "new")}


def test_no_link_is_followed_whenever_it_appears(bench):
    outside = bench.root / "outside"

    def swap():
        outside.mkdir()
        (outside / "a").write_text("old")
        (bench.project / "emptied").rename(bench.root / "moved")
        (bench.project / "emptied").symlink_to(outside)

    def commit():
        return bench.commit(PutFile("emptied/a", bench.source), PutFile("emptied/b/c", bench.source))

    in_child(commit)
    for number in range(in_child.calls):
        bench.reset()
        in_child(commit, number, swap)
        assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("a", "old")]


@pytest.mark.parametrize("path", ["../source", "/etc/passwd", "emptied/../../source", ""])
def test_a_path_cannot_leave_the_project(bench, path):
    assert in_child(lambda: bench.commit(Delete(path)))[0] is ValueError
    assert not bench.is_committed()


def test_what_is_in_the_way_is_named(bench):
    operations = PutFile("link/a", bench.source), PutFile("locked", bench.source), RemoveFolder("to-file")
    assert in_child(lambda: bench.commit(*operations, RemoveFolder("emptied", if_empty=True))) == (
        ConflictError,
        "these files have changed, or are in the way: link, locked, to-file",
    )
    assert in_child(lambda: bench.commit(PutFile("edited", bench.source), PutFile("locked/a", bench.source))) == (
        TransactionError,
        "locked/a: Permission denied",
    )
    assert not bench.is_committed()


@pytest.mark.linux
def test_extended_attributes_are_kept(bench):
    os.setxattr(bench.project / "edited", "user.note", b"mine")
    in_child(bench.commit)
    assert (bench.is_committed(), os.getxattr(bench.project / "edited", "user.note")) == (True, b"mine")


def test_recovery_leaves_a_live_transaction_alone(bench):
    def recover_meanwhile():
        assert bench.recover() == []

    assert in_child(bench.commit, 40, recover_meanwhile) == []
    assert bench.is_committed()


def test_a_journal_that_cannot_be_used_stays_and_is_named(bench):
    kill_after_replacing(bench, PutFile("edited", bench.source))
    (journal,) = Path(bench.state).rglob("*.json")
    content = journal.read_text()
    for text, cause in (("{", "it is damaged"), (json.dumps({"version": 2}), "it has version 2")):
        journal.write_text(text)
        for result in (in_child(bench.recover)[0], in_child(bench.commit)[1]):
            assert cause in result and f"delete {journal}" in result
    journal.write_text(content)
    bench.project.rename(bench.root / "moved")
    bench.project.mkdir()
    assert "another folder has taken" in in_child(bench.recover)[0]
    (bench.root / "moved").rename(bench.project)
    in_child(lambda: recover(bench.state))
    assert not bench.is_committed()


@pytest.mark.parametrize(
    "fault", [failing(errno.ENOSPC), lambda: os.kill(os.getpid(), signal.SIGTERM)], ids=["error", "signal"]
)
def test_one_file_is_replaced_whole_with_its_mode(bench, fault):
    def replace():
        os.umask(0o077)
        replace_file(str(bench.project / "script"), b"new")

    after = BEFORE | {"script": (0o644, "new")}
    assert (in_child(replace), bench.snapshot()) == (None, after)
    for number in range(in_child.calls):
        bench.reset()
        result = in_child(replace, number, fault)
        assert bench.snapshot() == (after if result == KILLED else BEFORE)

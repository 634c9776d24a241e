"""The transactional writer, as an ordinary user."""

import errno
import itertools
import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from faults import BEFORE, KILLED, Bench, failing, in_child, kill
from world import HOMES, ORDINARY

from shellguard.system.files import replace_file
from shellguard.system.transactions.operations import (
    ConflictError,
    Delete,
    PutFile,
    RemoveFolder,
    TransactionError,
)
from shellguard.system.transactions.recovery import recover


@pytest.fixture
def bench():
    with tempfile.TemporaryDirectory(prefix="sg-", dir=HOMES) as root:
        if ORDINARY:
            os.chown(root, ORDINARY.pw_uid, ORDINARY.pw_gid)
        yield Bench(Path(root))


def test_an_ignored_signal_stops_nothing(bench):
    def commit():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        return bench.commit()

    assert in_child(commit, 12, lambda: os.kill(os.getpid(), signal.SIGHUP)) == []
    assert bench.is_committed()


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

"""The transactional writer, with a fault at each of its system calls in turn, as an ordinary user."""

import errno
import itertools
import os
import signal
import tempfile
from pathlib import Path

import pytest
from faults import AFTER, BEFORE, KILLED, Bench, failing, in_child, kill
from world import HOMES, ORDINARY

from shellguard.system.signals import SignalError
from shellguard.system.transactions.operations import (
    ConflictError,
    PutFile,
)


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

"""Brings a transaction to its end from whichever phase it is in, in its own process or in a later one."""

import errno
import os
import shutil
from contextlib import closing, suppress

from msgspec import Struct

from shellguard.system import signals
from shellguard.system.messages import describe, first_few
from shellguard.system.transactions import steps
from shellguard.system.transactions.journal import (
    Journal,
    JournalStore,
    Phase,
    journal_folder,
    journals_folder,
    phase_in,
)
from shellguard.system.transactions.operations import ConflictError, TransactionError
from shellguard.system.transactions.syncing import flush_folders
from shellguard.system.transactions.tree import Tree


class Outcome(Struct, frozen=True):
    is_committed: bool
    notices: list[str]


def recover(state_dir: str, project: str | None = None) -> list[str]:
    """End the interrupted transaction of `project`, or those of every project. Returns what to tell the user.

    With nothing to do this costs a few calls of stat. It neither waits for a live transaction nor raises. The notices
    hold file names, so they need escaping for a terminal.
    """
    if project is not None:
        folders = [journal_folder(state_dir, project)]
    else:
        try:
            folders = [entry.path for entry in os.scandir(journals_folder(state_dir))]
        except OSError:
            return []
    notices = []
    for folder in filter(phase_in, folders):
        try:
            with closing(JournalStore(folder, waits=False)) as store:
                notices += recover_locked(store)
        except BlockingIOError:
            continue
        except (OSError, TransactionError) as error:
            notices.append(describe(error))
    return notices


def recover_locked(store: JournalStore) -> list[str]:
    """Raises TransactionError if the journal has to stay."""
    if store.phase is None:
        return []
    subject = "a change to a project"
    try:
        journal = store.read()
        subject = f"{journal.title} in {journal.project}"
        with signals.held(), closing(Tree(journal.project)) as tree:
            if tree.inode != journal.inode:
                raise TransactionError("another folder has taken the project's place")
            outcome = settle(store, journal, tree)
    except (OSError, TransactionError) as error:
        raise TransactionError(
            f"{subject} was interrupted, and cannot be finished or rolled back: {describe(error)}. "
            f"Mend that, or delete {store.path} to leave the project as it is."
        ) from None
    ending = "finished" if outcome.is_committed else "rolled back"
    return [f"{subject} was interrupted, and has now been {ending}", *outcome.notices]


def settle(store: JournalStore, journal: Journal, tree: Tree) -> Outcome:
    """Roll back, unless somebody has built on the new files and finishing would displace nothing. Then tidy up."""
    if store.phase is Phase.MOVING:
        is_finished = not _roll_back(journal, tree) and _finish(journal, tree)
        flush_folders(tree, journal.folders, len(journal.steps))
        store.enter(Phase.COMMITTED if is_finished else Phase.ROLLED_BACK)
    phase = store.phase
    if journal.receipt and os.path.lexists(journal.receipt_draft):
        if phase is Phase.COMMITTED:
            os.rename(journal.receipt_draft, journal.receipt)
            with closing(Tree(os.path.dirname(journal.receipt))) as beside:
                flush_folders(beside, [""], 1)
        else:
            os.unlink(journal.receipt_draft)
    if phase is Phase.PREPARING:
        notices = []
        for step in journal.steps_with_spares:
            tree.remove_whole(step.draft)
            tree.remove(step.backup)
    else:
        notices = _tidy(journal, tree, os.path.join(store.folder, f"saved-{journal.id}"), phase is Phase.COMMITTED)
    with suppress(OSError):  # so that the spare files do not outlive the journal
        flush_folders(tree, journal.folders, len(journal.steps))
    store.remove()
    return Outcome(phase is Phase.COMMITTED, notices)


def _roll_back(journal: Journal, tree: Tree) -> bool:
    """Take back each step that can be. Returns whether that was all of them."""
    is_whole = True
    for step in reversed(journal.steps):
        try:
            steps.take_back(tree, step)
        except ConflictError:
            is_whole = False
    return is_whole


def _finish(journal: Journal, tree: Tree) -> bool:
    try:
        for step in journal.steps:
            steps.take(tree, step)
    except (ConflictError, OSError):
        _roll_back(journal, tree)
        return False
    return True


def _tidy(journal: Journal, tree: Tree, saved: str, is_committed: bool) -> list[str]:
    """Remove the spare files. One that may be the only copy of somebody's work goes to the folder `saved` first."""
    differing = []
    for step in journal.steps_with_spares:
        is_stranded = not is_committed and tree.state(step.path, whole=step.is_whole) != step.old
        differing += [step.path] if is_stranded else []
        for spare, expected, side in ((step.backup, step.old, "before"), (step.draft, step.new, "after")):
            if state := tree.state(spare, whole=step.is_whole):
                is_edited = expected is None or state.content != expected.content
                if is_edited or (is_stranded and spare == step.backup):
                    _save(tree, spare, os.path.join(saved, side, step.path))
                (tree.remove_whole if step.is_whole else tree.remove)(spare)
    notices = []
    for path in journal.emptied if is_committed else ():
        try:
            with tree.entry(path) as (folder, name):
                os.rmdir(name, dir_fd=folder)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                notices.append(f"the empty folder {path} could not be removed: {error.strerror}")
    if differing:
        notices.append(f"these were changed meanwhile, and are left as they are: {first_few(differing)}")
    if os.path.exists(saved):
        notices.append(f"versions of files that would have been lost are in {saved}")
    return notices


def _save(tree: Tree, spare: str, target: str) -> None:
    state = tree.state(spare)
    for name in tree.names(spare) if state and state.is_folder else ():
        _save(tree, f"{spare}/{name}", f"{target}/{name}")
    if state is None or not (state.is_file or state.is_link):
        return
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with suppress(FileNotFoundError):
        os.unlink(target)  # from an attempt that was cut short
    if state.is_link:
        os.symlink(state.content, target)
        return
    with tree.open(spare) as source, open(target, "xb") as file:
        shutil.copyfileobj(source, file)
        file.flush()
        os.fchmod(file.fileno(), state.mode & 0o777)
        os.fsync(file.fileno())

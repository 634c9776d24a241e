"""Changes many files of a project, all or none.

    with Transaction(state_dir, project, "the undo of k3f9") as transaction:
        if transaction.look("a.txt") == expected:
            transaction.commit([PutFile("a.txt", saved), Delete("b.txt")])

1. A journal in the state folder names every spare file that will be made in the project.
2. Each new version is written under a spare name. Only this needs free space.
3. Step by step, the old version is renamed aside, checked to be what was looked at, and replaced.
4. Renaming the journal commits. Then the receipt is put in place and the old versions are deleted.

An error or a signal before the commit takes the steps back. After a kill, `recovery` does.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from io import BufferedReader

from shellguard.system import signals
from shellguard.system.messages import describe
from shellguard.system.transactions import steps
from shellguard.system.transactions.drafting import write_drafts
from shellguard.system.transactions.journal import (
    VERSION,
    Journal,
    JournalStore,
    Phase,
    journal_folder,
    journals_folder,
)
from shellguard.system.transactions.operations import ConflictError, DeleteTree, Operation, Receipt, TransactionError
from shellguard.system.transactions.planning import Plan
from shellguard.system.transactions.recovery import recover_locked, settle
from shellguard.system.transactions.syncing import flush_folders
from shellguard.system.transactions.tree import FileState, Tree


class UnsettledError(TransactionError):
    """The project is left partly changed. The journal stays, so the next use tries again."""


class Transaction:
    """Entering waits for any other transaction on the project, and ends an interrupted one."""

    def __init__(self, state_dir: str, project: str, title: str, *, root: str = "") -> None:
        """`title` names the transaction in notices, as the subject of "was interrupted".

        Paths are relative to `root`, which is the project or a folder above it.
        """
        self._state_dir = state_dir
        self._project = os.path.realpath(project)
        self._root = root or self._project
        self._title = title
        self._seen: dict[str, FileState | None] = {}
        self.notices: list[str] = []  # for the user, whether or not the commit succeeds

    def __enter__(self) -> Transaction:
        folder = journal_folder(self._state_dir, self._project)
        for each in (self._state_dir, journals_folder(self._state_dir), folder):
            os.makedirs(each, mode=0o700, exist_ok=True)
        with ExitStack() as stack:
            self._store = stack.enter_context(closing(JournalStore(folder, waits=True)))
            self.notices += recover_locked(self._store)
            self._tree = stack.enter_context(closing(Tree(self._root)))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def look(self, path: str, *, whole: bool = False) -> FileState | None:
        """What stands at `path`. The commit changes that path only if the same still stands there.

        `whole` is for a folder that is to go by `DeleteTree`.
        """
        seen = self._seen.get(path)
        if path not in self._seen or (whole and seen and seen.is_folder and not seen.content):
            try:
                self._seen[path] = self._tree.state(path, whole=whole)
            except OSError as error:
                raise TransactionError(f"{path}: {error.strerror}") from None
        return self._seen[path]

    def open(self, path: str) -> BufferedReader:
        """Look at a file, and open it for reading."""
        self.look(path)
        try:
            return self._tree.open(path)
        except OSError as error:
            raise TransactionError(f"{path}: {error.strerror}") from None

    def commit(
        self,
        operations: Sequence[Operation],
        receipt: Receipt | None = None,
        *,
        progress: Callable[[], None] = lambda: None,
    ) -> None:
        """Do it all, or raise ConflictError, SignalError or TransactionError with nothing done.

        The exception is UnsettledError, for when the rollback fails too.
        """
        identifier = os.urandom(4).hex()
        for operation in operations:
            if isinstance(operation, DeleteTree):
                self.look(operation.path, whole=True)
        try:
            plan = Plan(self._tree, self.look, operations, identifier)
        except OSError as error:
            raise TransactionError(describe(error)) from None
        journal = Journal(
            VERSION, identifier, self._title, self._root, self._tree.inode, plan.steps, plan.emptied,
            receipt.path if receipt else None,
        )  # fmt: skip
        with signals.held():
            try:
                self._prepare(journal, plan, receipt, progress)
                self._move(journal)
            except BaseException as error:
                if self._store.phase is not None and self._settle(journal):
                    return
                if isinstance(error, OSError):
                    raise TransactionError(describe(error)) from None
                raise
            finally:
                self._seen.clear()
            self._settle(journal)

    def _prepare(self, journal: Journal, plan: Plan, receipt: Receipt | None, progress: Callable[[], None]) -> None:
        self._store.write(journal)
        write_drafts(self._tree, plan, progress)
        if receipt:
            with open(journal.receipt_draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(receipt.content)
                file.flush()
                os.fsync(file.fileno())
        flush_folders(self._tree, journal.folders, len(journal.steps))
        self._store.write(journal)

    def _move(self, journal: Journal) -> None:
        now = {step.path: self._tree.state(step.path, whole=step.is_whole) for step in journal.steps}
        if changed := [path for path, state in now.items() if state != self.look(path)]:
            raise ConflictError(*sorted(changed))
        self._store.enter(Phase.MOVING)
        for step in journal.steps:
            signals.check()
            steps.take(self._tree, step)
        flush_folders(self._tree, journal.folders, len(journal.steps))
        signals.check()
        self._store.enter(Phase.COMMITTED)

    def _settle(self, journal: Journal) -> bool:
        """Returns whether the transaction has taken effect."""
        try:
            outcome = settle(self._store, journal, self._tree)
        except OSError as error:
            problem = f"{describe(error)}. Mend that, and `shellguard status` will try again"
            if self._store.phase is Phase.MOVING:
                raise UnsettledError(f"{self._title} failed, and is only partly rolled back: {problem}") from None
            self.notices.append(f"files named .shellguard-{journal.id}-* may be left in the project: {problem}")
            return self._store.phase is Phase.COMMITTED
        self.notices += outcome.notices
        return outcome.is_committed

"""Ends the steps that nobody is attending to: those of a killed process, and those of an agent's file tool."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress

from msgspec.structs import replace

from shellguard.system.transactions.journal import journal_folder, phase_in
from shellguard.undo.recording import scanning
from shellguard.undo.recording.logs import Log
from shellguard.undo.recording.open_step import OpenStep
from shellguard.undo.store import JournalError, Store, names_in

_WAIT_SECONDS = 24 * 3600  # for a tool that has yet to write, as while its agent asks the user


class Leftovers:
    """Making one does the work. It raises nothing: what cannot be read is left, and named in `problems`."""

    def __init__(self, store: Store, *, written: Collection[str] = ()) -> None:
        """`written` are the files of a tool that has just ended."""
        self._store = store
        self._waiting: dict[str, str] = {}  # the id of each tool's step that has changed nothing so far, by path
        self.problems: dict[str, JournalError] = {}  # by id
        with suppress(OSError):
            for identifier in names_in(store.logs):
                try:
                    self._finish(identifier, written)
                except JournalError as error:
                    self.problems[identifier] = error
                except OSError:
                    continue  # a full disk, say. It can be tried again

    def _resume(self, identifier: str) -> OpenStep | None:
        if (log := Log.abandoned(self._store, identifier)) is None:
            return None
        try:
            return OpenStep.resume(self._store, log)
        except BaseException:
            log.close()
            raise

    def _finish(self, identifier: str, written: Collection[str]) -> None:
        if (step := self._resume(identifier)) is None:
            return
        try:
            kind, age = step.step.kind, time.time() - step.step.time / 1e9
            if kind in ("apply", "undo") and phase_in(journal_folder(self._store.state_dir, step.step.project)):
                return  # its transaction has to be finished or rolled back first
            if kind == "tool" and age < _WAIT_SECONDS and not step.has_changes():
                self._waiting |= dict.fromkeys(step.pending_paths(), identifier)
                return
            if step.step.is_scanned:
                scanning.resume(step)
            is_end_seen = kind == "tool" and any(path in written for path in step.pending_paths())
            step.step = replace(step.step, is_end_unseen=not is_end_seen)
            step.settle()
            step.close()
            step.prune(by_age=True)
        finally:
            step.leave()

    def claim(self, is_changed: Callable[[str], bool]) -> None:
        """Where a later step has changed a path, a tool that was to write it has been refused, or is joined by that."""
        claimed = {path: self._waiting.pop(path) for path in list(filter(is_changed, self._waiting))}
        for identifier in set(claimed.values()):
            with suppress(OSError, JournalError):
                if step := self._resume(identifier):
                    try:
                        step.strike(claimed)
                        if not step.pending_paths():
                            step.close()
                    finally:
                        step.leave()

"""A project's steps, and which of them stand."""

import os
from contextlib import suppress

from shellguard.system.errors import ShellguardError
from shellguard.undo.recording.leftovers import Leftovers
from shellguard.undo.store import JournalError, Step, Store, names_in


class NoSuchStepError(ShellguardError):
    pass


class History:
    """As it is when this is made. Raises OSError."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.problems = Leftovers(store).problems  # by id: the steps that cannot be read
        steps = []
        for identifier in store.identifiers():
            try:
                steps.append(store.step(identifier))
            except JournalError as error:
                self.problems[identifier] = error
        self.steps = sorted(filter(None, steps), key=lambda step: step.time)  # oldest first
        self.running = set(names_in(store.logs))
        self.undone: set[str] = set()
        last_times = {step.id: step.last_time for step in self.steps}
        for step in reversed(self.steps):
            if step.id not in self.undone:  # a background job may have gone on after its undo
                self.undone.update(each for each in step.undoes if last_times.get(each, 0) < step.time)

    def is_partial(self, step: Step) -> bool:
        return step.summary.unsaved > 0 or self.store.has_lost_generated(step)

    def named(self, identifier: str) -> Step:
        if identifier in self.problems:
            raise self.problems[identifier]
        if step := next((each for each in self.steps if each.id == identifier), None):
            return step
        raise NoSuchStepError(
            f'this project has no step "{identifier}". `shellguard history` lists them. '
            "A path goes after --, and a time is such as 10m or 2d."
        )

    def since(self, time: int) -> list[Step]:
        """Raises JournalError if a damaged step may be among them."""
        for identifier, error in self.problems.items():
            with suppress(OSError):
                if os.stat(self.store.step_folder(identifier)).st_mtime_ns >= time:
                    raise error
        return [step for step in self.steps if step.time >= time]

    def latest(self) -> Step | None:
        """Of any kind."""
        return self._last(self.steps)

    def to_undo(self, before: Step | None = None) -> Step | None:
        """Undos are passed over, so that one undo after another goes further back."""
        steps = [step for step in self._standing() if before is None or step.time < before.time]
        return self._last([step for step in steps if step.kind != "undo" and not step.summary.is_minor])

    def to_redo(self) -> Step | None:
        return self._last([step for step in self._standing() if step.kind == "undo" and not step.is_redo])

    def _standing(self) -> list[Step]:
        return [step for step in self.steps if step.id not in self.undone]

    def _last(self, steps: list[Step]) -> Step | None:
        self.since(steps[-1].time if steps else 0)
        return steps[-1] if steps else None

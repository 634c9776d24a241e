"""The console's list of steps."""

import os
import subprocess
import sys
import time
from contextlib import suppress

from msgspec import Struct
from prompt_toolkit.formatted_text import StyleAndTextTuples

from shellguard.system import bootstrap, locations
from shellguard.system.messages import plain
from shellguard.undo.history import History
from shellguard.undo.store import Step, Store

_SHOWN, _KEPT = 5, 200
_POLL_SECONDS = 0.5


class _Row(Struct, frozen=True):
    step: Step
    is_undone: bool
    is_partial: bool


class StepsPane:
    """Of this folder's project, and of every project that has had a session. Each attribute is replaced whole."""

    def __init__(self) -> None:
        self._projects = {locations.project_root(os.getcwd())}
        self._rows: list[_Row] = []
        self._chosen: Step | None = None  # None: the newest

    def follow(self, projects: list[str]) -> None:
        self._projects = self._projects | set(projects)

    def poll(self) -> None:
        seen = None
        while True:
            stores = [Store.of(locations.state_dir(os.environ), project) for project in sorted(self._projects)]
            with suppress(OSError):
                # An open step may be written at any time.
                if (stamps := [store.stamp() for store in stores]) != seen or any(map(Store.has_open_steps, stores)):
                    rows = [
                        _Row(step, step.id in history.undone, history.is_partial(step))
                        for history in map(History, stores)
                        for step in history.steps[-_KEPT:]
                    ]
                    self._rows, seen = sorted(rows, key=lambda row: -row.step.time), stamps
            time.sleep(_POLL_SECONDS)

    def _position(self, rows: list[_Row]) -> int:
        chosen = self._chosen
        return next((n for n, row in enumerate(rows) if chosen and row.step.time == chosen.time), 0)

    def move(self, distance: int) -> None:
        if rows := self._rows:
            position = min(max(self._position(rows) + distance, 0), len(rows) - 1)
            self._chosen = rows[position].step if position else None

    def text(self) -> StyleAndTextTuples:
        rows = self._rows
        position = self._position(rows)
        first = max(position - _SHOWN + 1, 0)
        text: StyleAndTextTuples = []
        for number, row in enumerate(rows[first : first + _SHOWN], first):
            step, summary = row.step, row.step.summary
            state = " undone" if row.is_undone else " partial" if row.is_partial else ""
            counts = f"+{summary.created} ~{summary.changed} -{summary.deleted}{state}"
            line = f"{step.id} {plain(os.path.basename(step.project), 20)}  {counts}  {plain(step.text, 200)}\n"
            text.append(
                ("bold", f"> {line}") if number == position else ("class:dim" if row.is_undone else "", f"  {line}")
            )
        return text or [("class:dim", "  No step so far.\n")]

    def undo_chosen(self) -> None:
        """With the terminal to itself. `shellguard undo` lists what it will do, and asks."""
        if rows := self._rows:
            step = rows[self._position(rows)].step
            with suppress(KeyboardInterrupt):
                subprocess.run([*bootstrap.launcher(), "shellguard.cli", "undo", step.id, "--project", step.project])
                print("Press Enter to go back.", end="", flush=True)
                sys.stdin.readline()

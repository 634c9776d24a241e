"""`shellguard console`: live activity, the latest steps, and the requests that wait for an answer."""

from __future__ import annotations

import os
import threading
import time
from argparse import ArgumentParser, Namespace
from collections import deque
from typing import Any

from prompt_toolkit import Application
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.styles import Style

from shellguard.audit.reading import read_trail
from shellguard.audit.sinks import timestamp
from shellguard.cli import common
from shellguard.cli.console_steps import StepsPane
from shellguard.cli.log_lines import describe
from shellguard.client import sessions
from shellguard.protocol.commands import CHOICE_BY_KEY
from shellguard.protocol.control import PendingRequest
from shellguard.protocol.presence import ConsolePresence
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import counted, plain
from shellguard.system.threads import in_background

_CHOICES = CHOICE_BY_KEY | {"n": "deny"}
_QUIT = ("q", "c-c", "c-d")
_SETTLE_SECONDS = 0.3  # a key that was meant for one request must not answer the next


def console_parser() -> ArgumentParser:
    return common.new_parser("console", "shellguard console")


class _Console:
    def __init__(self) -> None:
        self.activity: deque[dict[str, Any]] = deque(maxlen=200)
        self.pending: list[tuple[str, PendingRequest]] = []  # each with its session's folder
        self.selected = ""
        self._selected_at = 0.0
        self._sessions = 0
        self.steps = StepsPane()
        self.presence = ConsolePresence(os.environ)
        self._outcome = ""  # of the latest answer, if there is something to say
        self._lock = threading.Lock()

    def follow_trail(self) -> None:
        since = timestamp()
        for record in read_trail(os.environ, follows=True, from_end=True):
            if record.get("time", "") >= since and (record.get("verdict") != "allow" or record.get("event") != "file"):
                self.activity.append(record)

    def poll(self) -> None:
        while True:
            live = list(sessions.live_sessions(os.environ))
            pending = [(session.folder, question) for session in live for question in session.status.pending]
            self._sessions = len(live)
            self.steps.follow([session.status.project for session in live])
            with self._lock:
                self._follow(pending)
            time.sleep(0.1)

    def _follow(self, pending: list[tuple[str, PendingRequest]]) -> None:
        """A request that has just begun to hold a command up goes before one that does not."""
        held_before = {question.id for _, question in self.pending if question.holds_command}
        holding = [question.id for _, question in pending if question.holds_command]
        self.pending = pending
        if self.selected not in holding and (new := [each for each in holding if each not in held_before]):
            self.selected, self._selected_at = new[0], time.monotonic()
        elif self.selected not in (question.id for _, question in pending):
            newest = [question.id for _, question in pending[-1:]]
            self.selected, self._selected_at = next(iter(holding + newest), ""), time.monotonic()

    def move(self, step: int) -> None:
        with self._lock:
            identifiers = [question.id for _, question in self.pending]
            if self.selected in identifiers:
                self.selected = identifiers[(identifiers.index(self.selected) + step) % len(identifiers)]

    def answer(self, key: str) -> None:
        with self._lock:
            chosen = [each for each in self.pending if each[1].id == self.selected]
            wait = self._selected_at + _SETTLE_SECONDS - time.monotonic()
        if chosen and (wait <= 0 or len(self.pending) == 1):
            approved = sessions.answer(chosen[0][0], self.selected, _CHOICES[key])
            stored = f"Added {', '.join(approved.entries)} to {approved.file}" if approved.file else ""
            self._outcome = f"Not approved: {approved.problem}" if approved.problem else stored

    def title(self) -> str:
        return f" shellguard console: {counted(self._sessions, 'session')}, {len(self.pending)} waiting. q quits"

    def requests(self) -> StyleAndTextTuples:
        text: StyleAndTextTuples = []
        for _, question in self.pending[-8:] if self.selected in [q.id for _, q in self.pending[-8:]] else self.pending:
            if question.id != self.selected:
                text.append(("class:dim", f"  {plain(question.subject, 76)}\n"))
                continue
            keys = ", ".join(f"[{key}] {label}" for key, label in {**question.choices, "n": "deny"}.items())
            more = [f"and: {each}" for each in question.other_reasons]
            more += [f"[a] stores {each}" for each in question.always]
            text += [
                ("class:ask bold", f"> {plain(question.subject, 1200)}\n"),
                (
                    "",
                    f"    in:  {plain(question.cwd)}\n"
                    f"    why: {plain(question.reason or '')} ({plain(question.rule or '')})\n",
                ),
                ("", "".join(f"    {plain(each, 600)}\n" for each in more)),
                ("bold", f"    {keys}\n"),
            ]
        text = text or [("class:dim", "  No request is waiting.\n")]
        if self.presence.is_away():
            text.append(("bold", "  A request has timed out, so none waits for you until you press a key.\n"))
        return [*text, ("", f"  {plain(self._outcome)}\n")] if self._outcome else text

    def recent(self) -> StyleAndTextTuples:
        return [
            (
                f"class:{verdict}" if verdict != "allow" else "",
                f"{common.local_time(record['time'], '%H:%M:%S')} {verdict:<5} {describe(record)}\n",
            )
            for record in reversed(list(self.activity))
            if (verdict := record.get("verdict", ""))
        ]


def console(options: Namespace) -> int:
    if not (os.isatty(0) and os.isatty(1)):
        raise ShellguardError(
            "the console needs a terminal. Without one, use `shellguard status` and `shellguard approve ID`."
        )
    view = _Console()
    view.presence.announce()
    keys = KeyBindings()

    def press(event: KeyPressEvent) -> None:
        key = event.key_sequence[0].key
        view.presence.come_back()
        if key in _CHOICES:
            view.answer(key)
        elif key in ("up", "down"):
            view.move(1 if key == "down" else -1)
        elif key in ("j", "k"):
            view.steps.move(1 if key == "j" else -1)
        elif key == "z":
            run_in_terminal(view.steps.undo_chosen)
        elif key in _QUIT:
            event.app.exit()

    for name in (*_CHOICES, "up", "down", "j", "k", "z", *_QUIT, "<any>"):
        keys.add(name)(press)
    windows = [
        Window(FormattedTextControl(view.title), height=1, style="reverse"),
        Window(FormattedTextControl(view.requests), wrap_lines=True, dont_extend_height=True),
        Window(FormattedTextControl(" Steps, newest first. j and k choose, z undoes"), height=1, style="reverse"),
        Window(FormattedTextControl(view.steps.text), dont_extend_height=True),
        Window(FormattedTextControl(" Activity, newest first"), height=1, style="reverse"),
        Window(FormattedTextControl(view.recent)),
    ]
    in_background("trail reader", view.follow_trail)
    in_background("session poller", view.poll)
    in_background("step reader", view.steps.poll)
    style = Style.from_dict(common.TERMINAL_STYLES)
    Application[None](Layout(HSplit(windows)), style, key_bindings=keys, full_screen=True, refresh_interval=0.1).run()
    return 0

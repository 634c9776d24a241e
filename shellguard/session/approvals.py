"""Requests for a person's approval, and the grants that answer them. Grants live in this process's memory only."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any

from msgspec import Struct, field

from shellguard.audit.trail import Trail
from shellguard.policy.verdict import Ruling
from shellguard.session.asking import MEANINGS
from shellguard.system.redaction import redact

_MAX_PENDING = 256
CHOICES = {"y": "allow once", "s": "allow for the session"}


class Question(Struct):
    key: Hashable  # what a grant covers
    subject: str
    ruling: Ruling
    cwd: str
    choices: dict[str, str] = field(default_factory=CHOICES.copy)
    detail: Any = None  # comes back with the grant
    command: str = ""  # the id of the one that first asked
    id: str = field(default_factory=lambda: "r" + os.urandom(4).hex())
    is_answered: threading.Event = field(default_factory=threading.Event)


class Grant(Struct, frozen=True):
    choice: str
    detail: Any


class Approvals:
    def __init__(self, trail: Trail, has_console: Callable[[], bool]) -> None:
        self._trail = trail
        self._lock = threading.Lock()
        self._grants: dict[Hashable, Grant] = {}
        self._pending: dict[Hashable, Question] = {}
        self._has_console = has_console

    def is_empty(self) -> bool:
        return not self._grants and not self._pending

    def take(self, key: Hashable, *, keeps: bool = False) -> Grant | None:
        """The grant for `key`, which is used up unless it is for the session."""
        with self._lock:
            grant = self._grants.get(key)
            return self._grants.pop(key) if grant and grant.choice != "session" and not keeps else grant

    def pose(self, question: Question) -> Question:
        """List a question for `console` and `approve`. One that is listed already keeps its id."""
        with self._lock:
            if question.key not in self._pending and len(self._pending) >= _MAX_PENDING:
                del self._pending[next(iter(self._pending))]
            listed = self._pending.setdefault(question.key, question)
        if listed is question:
            self._record(question, "ask", "requested")
        return listed

    def wait(self, question: Question, seconds: float, is_wanted: Callable[[], bool]) -> None:
        """Wait for an answer while a console is attached."""
        while seconds > 0 and self._has_console() and is_wanted() and not question.is_answered.wait(min(seconds, 0.1)):
            seconds -= 0.1

    def answer(self, identifier: str, choice: str) -> str | None:
        """Returns what was asked, or None if no such question waits or it lacks that choice."""
        with self._lock:
            question = next((each for each in self._pending.values() if each.id == identifier), None)
            if question is None or choice not in ("deny", *map(MEANINGS.get, question.choices)):
                return None
            del self._pending[question.key]
            if choice != "deny":
                self._grants[question.key] = Grant(choice, question.detail)
        self._record(question, "deny" if choice == "deny" else "allow", choice)
        question.is_answered.set()
        return question.subject

    def pending(self) -> list[dict[str, Any]]:
        with self._lock:
            return [
                {
                    "id": q.id,
                    "subject": q.subject,
                    "cwd": q.cwd,
                    "rule": q.ruling.rule,
                    "reason": q.ruling.reason,
                    "choices": q.choices,
                }
                for q in self._pending.values()
            ]

    def _record(self, question: Question, verdict: str, choice: str) -> None:
        fields = {
            "command": question.command,
            "request": question.id,
            "subject": redact(question.subject),
            "choice": choice,
        }
        self._trail.add("approval", **fields, verdict=verdict, rule=question.ruling.rule)

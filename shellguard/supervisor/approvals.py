"""Requests for a person's approval, and the grants that answer them. Grants live in this process's memory only."""

import os
import threading
from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field

from shellguard.audit.events import ApprovalEvent
from shellguard.audit.trail import Trail
from shellguard.policy.model import Decision
from shellguard.policy.verdict import Ruling
from shellguard.protocol.commands import CHOICE_BY_KEY, USUAL_CHOICES
from shellguard.protocol.control import PendingRequest

_MAX_PENDING = 256


class Scope(Struct, frozen=True):
    """What a grant covers."""

    kind: Literal["line", "directory", "exec", "host", "retry"]
    text: str
    cwd: str = ""
    commands: tuple[str, ...] = ()  # of a line: what a wrapper sets can change what the same text does


class NewPlace(Struct, frozen=True):
    """What a retry would be allowed to write."""

    path: str
    is_folder: bool


class Question(Struct, frozen=True, kw_only=True):
    scope: Scope
    subject: str
    ruling: Ruling
    cwd: str
    command: str  # the id of the one that first asked
    choices: dict[str, str] = field(default_factory=USUAL_CHOICES.copy)
    place: NewPlace | None = None  # comes back with the grant
    id: str = field(default_factory=lambda: "r" + os.urandom(4).hex())
    is_answered: threading.Event = field(default_factory=threading.Event)


class Grant(Struct, frozen=True):
    choice: str
    place: NewPlace | None


class Approvals:
    """One session's. Any thread may use it."""

    def __init__(self, trail: Trail, has_console: Callable[[], bool]) -> None:
        self._trail = trail
        self._has_console = has_console
        self._lock = threading.Lock()
        self._grants: dict[Scope, Grant] = {}
        self._pending: dict[Scope, Question] = {}

    def is_empty(self) -> bool:
        with self._lock:
            return not self._grants and not self._pending

    def take(self, scope: Scope, *, keeps: bool = False) -> Grant | None:
        """The grant for `scope`, which is used up unless it is for the session."""
        with self._lock:
            grant = self._grants.get(scope)
            return self._grants.pop(scope) if grant and grant.choice != "session" and not keeps else grant

    def pose(self, question: Question) -> Question:
        """List a question for `console` and `approve`. One that is listed already keeps its id."""
        with self._lock:
            if question.scope not in self._pending and len(self._pending) >= _MAX_PENDING:
                del self._pending[next(iter(self._pending))]
            listed = self._pending.setdefault(question.scope, question)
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
            if question is None or choice not in ("deny", *map(CHOICE_BY_KEY.get, question.choices)):
                return None
            del self._pending[question.scope]
            if choice != "deny":
                self._grants[question.scope] = Grant(choice, question.place)
        self._record(question, "deny" if choice == "deny" else "allow", choice)
        question.is_answered.set()
        return question.subject

    def pending(self) -> list[PendingRequest]:
        with self._lock:
            return [
                PendingRequest(
                    id=each.id,
                    subject=each.subject,
                    cwd=each.cwd,
                    rule=each.ruling.rule,
                    reason=each.ruling.reason,
                    choices=each.choices,
                )
                for each in self._pending.values()
            ]

    def _record(self, question: Question, verdict: Decision, choice: str) -> None:
        event = ApprovalEvent(
            request=question.id, subject=question.subject, choice=choice, verdict=verdict, rule=question.ruling.rule
        )
        self._trail.write([event], question.command)

"""Requests for a person's approval, and the grants that answer them. Only `always` outlives this process."""

import os
import threading
from collections.abc import Callable, Iterable
from typing import Literal, Protocol

from msgspec import UNSET, Struct, field

from shellguard.audit.events import ApprovalEvent
from shellguard.audit.trail import Trail
from shellguard.policy import display
from shellguard.policy.model import Decision
from shellguard.policy.permissions import NewPlace, Proposal
from shellguard.policy.verdict import Permission, Ruling
from shellguard.protocol.commands import CHOICE_BY_KEY, USUAL_CHOICES
from shellguard.protocol.control import Approved, PendingRequest
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import describe

_MAX_PENDING = 256


class Scope(Struct, frozen=True):
    """What a grant covers."""

    kind: Literal["line", "directory", "exec", "checkout", "host", "retry"]
    text: str
    cwd: str = ""
    commands: tuple[str, ...] = ()  # of a line: what a wrapper sets can change what the same text does
    remedy: str = ""  # of a retry: one line may have met several obstacles


class Question(Struct, frozen=True, kw_only=True):
    scope: Scope
    subject: str
    ruling: Ruling
    cwd: str
    command: str  # the id of the one that first asked
    choices: dict[str, str] = field(default_factory=USUAL_CHOICES.copy)
    permissions: tuple[Permission, ...] = ()  # that `always` stores, and that a retry runs with
    store: "Callable[[Question], str] | None" = None  # returns the file's path
    policy: str = ""  # that `--policy` has named
    lasts: bool = False  # `once` would be of no use, so it counts as `session`
    # Of a retry.
    place: NewPlace | None = None
    earlier: tuple[Permission, ...] = ()  # approved once for this line, which has not got through yet
    id: str = field(default_factory=lambda: "r" + os.urandom(4).hex())
    is_answered: threading.Event = field(default_factory=threading.Event)

    @property
    def proposal(self) -> Proposal:
        return Proposal(self.permissions, self.cwd, self.policy, self.place)

    @property
    def rules(self) -> str:
        return " and ".join(dict.fromkeys(str(each.rule) for each in (self.ruling, *self.ruling.others)))


class Grant(Struct, frozen=True):
    choice: str
    question: Question


class Console(Protocol):
    def is_attended(self) -> bool: ...

    def give_up(self) -> None:
        """A request has timed out, so none is to wait until somebody shows up."""


class Approvals:
    """One session's. Any thread may use it."""

    def __init__(self, trail: Trail, console: Console) -> None:
        self._trail = trail
        self._console = console
        self._lock = threading.Lock()
        self._grants: dict[Scope, Grant] = {}
        self._pending: dict[Scope, Question] = {}
        self._waited_for: list[str] = []  # each use of it is one step, which takes no lock
        self._places: list[NewPlace] = []
        self._noted: set[Permission] = set()
        self.permissions: tuple[Permission, ...] = ()  # that every command gets. Replaced whole

    def is_empty(self) -> bool:
        with self._lock:
            return not self._grants and not self._pending and not self.permissions

    def take(self, scope: Scope, *, keeps: bool = False) -> Grant | None:
        """The grant for `scope`, which is used up unless it is for the session."""
        with self._lock:
            grant = self._grants.get(scope)
            return self._grants.pop(scope) if grant and grant.choice != "session" and not keeps else grant

    def take_retries(self, text: str, cwd: str) -> list[Grant]:
        """Those of this line, and those that are for whichever command comes next."""
        wanted = (("retry", text, cwd), ("retry", "", ""))
        with self._lock:
            scopes = [each for each in self._grants if (each.kind, each.text, each.cwd) in wanted]
            return [self._grants.pop(each) for each in scopes]

    def take_places(self) -> list[NewPlace]:
        """Those that a grant has made writable for every command, and that the next one is to create."""
        with self._lock:
            places, self._places = self._places, []
            return places

    def is_noted(self, cause: Permission) -> bool:
        return cause in self._noted

    def mark_noted(self, causes: Iterable[Permission]) -> None:
        """No second note speaks of the lack of these, unless one is approved, used up and lacking again."""
        with self._lock:
            self._noted.update(causes)

    def pose(self, question: Question) -> Question:
        """List a question for `console` and `approve`. One that is listed already keeps its id."""
        with self._lock:
            if question.scope not in self._pending and len(self._pending) >= _MAX_PENDING:
                del self._pending[next(iter(self._pending))]
            listed = self._pending.setdefault(question.scope, question)
        if listed is question:
            self._record(question, "ask", "requested")
        return listed

    def pass_over(self, question: Question) -> None:
        """Nobody is to be asked, but `report` and `policy suggest` can still tell what would allow it."""
        self._record(question, "ask", "requested")

    def wait(self, question: Question, seconds: float, is_wanted: Callable[[], bool]) -> None:
        """Wait for an answer while somebody may be at a console."""
        self._waited_for.append(question.id)
        try:
            while seconds > 0 and self._console.is_attended() and is_wanted():
                if question.is_answered.wait(min(seconds, 0.1)):
                    return
                if (seconds := seconds - 0.1) <= 0:
                    self._console.give_up()
        finally:
            self._waited_for.remove(question.id)

    def answer(self, identifier: str, choice: str) -> Approved:
        """With a `problem`, the question goes on waiting."""
        with self._lock:
            question = next((each for each in self._pending.values() if each.id == identifier), None)
        if question is None:
            return Approved()
        stored = {}
        try:
            if choice not in ("deny", *map(CHOICE_BY_KEY.get, question.choices)):
                return Approved(problem=_why_not_offered(question, choice))
            if choice == "always" and question.store:
                stored = {"file": question.store(question), "entries": list(map(display.entry, question.permissions))}
        except (ShellguardError, OSError) as error:
            return Approved(problem=f"it cannot be stored: {describe(error)}. --session lasts until the agent ends.")
        choice = "session" if choice == "once" and question.lasts else choice
        if not self._settle(question, choice):
            return Approved()
        return Approved(subject=question.subject, choice=choice).replace(**stored)

    def _settle(self, question: Question, choice: str) -> bool:
        with self._lock:
            if self._pending.pop(question.scope, None) is None:  # somebody else was quicker
                return False
            if choice != "deny":
                self._grants[question.scope] = Grant(choice, question)
                self._noted.difference_update(question.permissions)
            if choice in ("session", "always") and question.place:
                self._places.append(question.place)
            if choice == "session" and question.scope.kind == "retry":
                self.permissions = tuple(dict.fromkeys((*self.permissions, *question.permissions)))
        self._record(question, "deny" if choice == "deny" else "allow", choice)
        question.is_answered.set()
        return True

    def pending(self) -> list[PendingRequest]:
        with self._lock:
            return [
                PendingRequest(
                    id=each.id,
                    subject=each.subject,
                    cwd=each.cwd,
                    rule=each.ruling.rule,
                    reason=each.ruling.reason,
                    other_reasons=list(map(display.reason_of, each.ruling.others)),
                    choices=each.choices,
                    holds_command=each.id in self._waited_for,
                    always=list(map(display.entry, each.permissions)),
                )
                for each in self._pending.values()
            ]

    def _record(self, question: Question, verdict: Decision, choice: str) -> None:
        event = ApprovalEvent(
            request=question.id,
            subject=question.subject,
            choice=choice,
            verdict=verdict,
            rule=question.ruling.rule,
            proposal=question.proposal if question.permissions and choice == "requested" else UNSET,
        )
        self._trail.write([event], question.command)


def _why_not_offered(question: Question, choice: str) -> str:
    if "y" not in question.choices:
        return "it can only be approved with --unsandboxed."
    if choice == "always":
        rule = f"{question.ruling.rule} ({question.ruling.origin})"
        return f"no entry of a policy would allow just this. Use --session, or change the rule {rule}."
    return "it cannot be retried without the sandbox."

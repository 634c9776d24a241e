"""Gets a person's approval for one command: for its line, and for the programs and hosts that it comes to."""

import threading
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from shellguard.audit.admission import Approval
from shellguard.audit.events import ApprovalEvent
from shellguard.audit.trail import Recorder
from shellguard.gate.events import Exec
from shellguard.policy import display
from shellguard.policy.display import Row
from shellguard.policy.judge import spell
from shellguard.policy.verdict import Ruling
from shellguard.protocol.commands import Ask
from shellguard.supervisor.approvals import Approvals, Question, Scope
from shellguard.supervisor.channel import Channel
from shellguard.supervisor.command.notes import Notes, via


class Asked(Struct, frozen=True):
    """A program or a host that needs no second answer while this line runs."""

    rule: str | None  # None for a host
    subject: str | None  # None: whatever that rule stops


class Consent:
    """Any thread may use it. Programs and hosts are asked about one at a time."""

    def __init__(
        self,
        approvals: Approvals,
        channel: Channel,
        recorder: Recorder,
        notes: Notes,
        *,
        source: str,
        can_wait: bool,
        vouch: Callable[[Question], bool],
    ) -> None:
        """`source` is who answers: console, tty, stdin or deny. `can_wait`: the session outlives this command.

        `vouch` may let an undoable `ask` pass without a person.
        """
        self.id = recorder.command
        self._approvals = approvals
        self._channel = channel
        self._recorder = recorder
        self._notes = notes
        self._source = source
        self._can_wait = can_wait
        self._vouch = vouch
        self._asking = threading.Lock()
        self._answers: dict[Asked, bool] = {}  # replaced with each line
        self._cwd = ""
        self._wait = 0.0

    def next_line(self, cwd: str, wait: float) -> None:
        """One is about to be judged, in this directory. `wait` is the seconds that a console gets."""
        self._cwd, self._wait = cwd, wait

    def begin_line(self, approved: Iterable[Asked]) -> None:
        """It is about to run. What was approved with it is not asked again at the gate."""
        self._answers = dict.fromkeys(approved, True)

    def ask(self, question: Question, headline: str, rows: Sequence[Row], *, for_later: bool = False) -> Approval:
        """With `for_later`, a person is always asked, and the grant is kept for the next run."""
        approvals = self._approvals
        if not for_later and approvals.take(question.scope):
            return Approval(True)
        if question.ruling.is_undoable and self._vouch(question):
            subject, rule = question.subject, question.ruling.rule
            self._recorder.add(
                ApprovalEvent(request="", subject=subject, choice="undoable", verdict="allow", rule=rule)
            )
            return Approval(True)
        if self._source == "deny":
            return Approval(False)
        question = approvals.pose(question)
        self._recorder.flush()
        if self._source == "console":
            approvals.wait(question, self._wait, self._channel.is_waiting)
        else:
            text = display.block(headline, [*display.details(question.ruling), *rows])
            approvals.answer(
                question.id, self._channel.ask(Ask(source=self._source, text=text, choices=question.choices))
            )
        if question.is_answered.is_set():
            is_granted = approvals.take(question.scope, keeps=for_later) is not None
            return Approval(is_granted, [Row("answer", "The user did not approve it.")])
        command = f"shellguard approve {question.id}" + ("" if "y" in question.choices else " --unsandboxed")
        offer = Row("approve", f"The user can run `{command}` in another terminal. Then repeat the command.")
        return Approval(False, [offer] if self._can_wait else [])

    def permits(self, start: Exec, ruling: Ruling) -> bool:
        if self._answers.get(Asked(ruling.rule, None)):
            return True
        subject = spell(start.command)
        scope = Scope("exec", subject, start.cwd)
        question = Question(scope=scope, subject=subject, ruling=ruling, cwd=start.cwd, command=self.id)
        return self._ask_once(Asked(ruling.rule, subject), question, [via(start)])

    def permits_host(self, host: str, subject: str, ruling: Ruling) -> bool:
        if ruling.verdict == "deny":
            self.note(display.refusal(subject, ruling))
            return False
        question = Question(scope=Scope("host", host), subject=subject, ruling=ruling, cwd=self._cwd, command=self.id)
        return self._ask_once(Asked(None, host), question, [])

    def note(self, text: str) -> None:
        self._notes.say(text)

    def _ask_once(self, asked: Asked, question: Question, rows: list[Row]) -> bool:
        with self._asking:
            answers = self._answers
            if asked not in answers:
                approval = self.ask(question, f"needs approval: {question.subject}", rows)
                answers[asked] = approval.is_granted
                if not approval.is_granted:
                    self.note(display.refusal(question.subject, question.ruling, rows + approval.advice))
            return answers[asked]

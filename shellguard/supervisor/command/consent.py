"""Gets a person's approval for one command: for its line, and for the programs and hosts that it comes to."""

import threading
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from shellguard.audit.admission import Approval
from shellguard.audit.events import ApprovalEvent
from shellguard.audit.trail import Recorder
from shellguard.gate.decisions import Launched
from shellguard.gate.events import Exec
from shellguard.policy import display
from shellguard.policy.display import Row
from shellguard.policy.judge import spell
from shellguard.policy.permissions import allowing, permissions_for
from shellguard.policy.rules.paths import has_glob
from shellguard.policy.sources import Request
from shellguard.policy.verdict import CommandVerdict, Ruling
from shellguard.protocol.commands import ALWAYS, USUAL_CHOICES, Ask
from shellguard.supervisor.approvals import Approvals, Question, Scope
from shellguard.supervisor.channel import Channel
from shellguard.supervisor.command.lines import JudgedLine, exact_spelling
from shellguard.supervisor.command.notes import Notes, via

_REPEAT = "Then repeat the command."


def _is_sent_by(command: CommandVerdict, start: Exec) -> bool:
    """The program's name does not count, since `docker compose` hands its words on to `docker-compose`."""
    shown, given = command.sent_by[1:], list(start.command[1:])
    known = [word for word in shown if word is not None and not has_glob(word)]
    if len(known) == len(shown):
        return known == given
    remaining = iter(given)
    return all(word in remaining for word in known)


class Asked(Struct, frozen=True):
    """A program or a host that needs no second answer while this line runs."""

    rule: str | None  # None for a host
    subject: str | None  # None: whatever that rule stops


class Grants(Struct, frozen=True):
    """Where an approval for good goes."""

    request: Callable[[], Request]  # for the policy that the client asks for, without what has been approved since
    environ: Mapping[str, str]
    is_locked: Callable[[str], object] = lambda key: False  # by the managed policy

    def store(self, question: Question) -> str:
        from shellguard.policy import granting  # it reads policies anew, which most sessions never do

        return granting.store([granting.Addition(question.proposal, question.rules)], self.request(), self.environ)


class Consent:
    """Any thread may use it. Programs and hosts are asked about one at a time."""

    remembers_refusals = True  # until the line ends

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
        grants: Grants,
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
        self._grants = grants
        self._asking = threading.Lock()
        self._answers: dict[Asked, bool] = {}  # replaced with each line
        self._remote: list[CommandVerdict] = []  # those approved with the line that run elsewhere
        self._cwd = ""
        self._wait = 0.0

    def next_line(self, cwd: str, wait: float) -> None:
        """One is about to be judged, in this directory. `wait` is the seconds that a console gets."""
        self._cwd, self._wait = cwd, wait

    def begin_line(self, line: JudgedLine) -> None:
        """It is about to run. What was approved with it is not asked again at the gate."""
        asking = [each for each in line.commands if each.verdict == "ask"]
        self._answers = {Asked(each.rule, exact_spelling(each)): True for each in asking if not each.sent_by}
        self._remote = [each for each in asking if each.sent_by]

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
            return self.offer(question)
        question = self._pose(question)
        if self._source == "console":
            approvals.wait(question, self._wait, self._channel.is_waiting)
        else:
            self._ask_client(question, headline, rows)
        if question.is_answered.is_set():
            is_granted = approvals.take(question.scope, keeps=for_later) is not None
            return Approval(is_granted, [Row("answer", "The user did not approve it.")])
        return self._unanswered(question)

    def offer(self, question: Question, then: str = _REPEAT) -> Approval:
        """Leave a request for `shellguard approve`, and do not wait. `then` says what to do once it is approved."""
        if self._source != "deny":
            return self._unanswered(self._pose(question), then)
        self._approvals.pass_over(replace(question, policy=self._grants.request().policy))
        return Approval(False)

    def _pose(self, question: Question) -> Question:
        if any(self._grants.is_locked(each.key) for each in question.permissions):
            question = replace(question, permissions=())
        if question.permissions:
            choices, policy = question.choices | {"a": ALWAYS}, self._grants.request().policy
            question = replace(question, store=self._grants.store, policy=policy, choices=choices)
        question = self._approvals.pose(question)
        self._recorder.flush()
        return question

    def _ask_client(self, question: Question, headline: str, rows: Sequence[Row]) -> None:
        stored = [Row("always", display.entry(each)) for each in question.permissions if self._source == "tty"]
        text = display.block(headline, [*display.details(question.ruling), *rows, *stored])
        choices = question.choices
        while problem := self._approvals.answer(
            question.id, self._channel.ask(Ask(source=self._source, text=text, choices=choices))
        ).problem:
            if "a" not in choices:
                return
            text, choices = display.warning(problem), {key: label for key, label in choices.items() if key != "a"}

    def _unanswered(self, question: Question, then: str = _REPEAT) -> Approval:
        command = f"shellguard approve {question.id}" + ("" if "y" in question.choices else " --unsandboxed")
        lasting = ", with --always to make it last" if "a" in question.choices else ""
        offer = Row("approve", f"The user can run `{command}` in another terminal{lasting}. {then}")
        return Approval(False, [offer] if self._can_wait else [])

    def permits_line(self, line: JudgedLine) -> Approval:
        submission = line.submission
        text, subject = submission.text, submission.subject
        question = Question(
            scope=line.scope,
            subject=text,
            ruling=submission.ruling,
            cwd=submission.cwd,
            command=self.id,
            permissions=permissions_for(line.commands, submission.ruling),
        )
        whole = [Row("line", each) for each in text.strip().split("\n", 19)] if text.strip() != subject else []
        return self.ask(question, f"needs approval: {subject}", submission.rows + whole)

    def _is_approved(self, launched: Launched, start: Exec, ruling: Ruling) -> bool:
        if launched.is_remote:
            sent = [(each.rule, exact_spelling(each)) for each in self._remote if _is_sent_by(each, start)]
            return (ruling.rule, None) in sent or any(command == launched.command for _, command in sent)
        answers = list(self._answers.items())
        return any(is_granted and each.rule and each.subject == launched.command for each, is_granted in answers)

    def permits(self, start: Exec, ruling: Ruling, launched: Sequence[Launched]) -> bool:
        are_approved = launched and all(self._is_approved(each, start, ruling) for each in launched)
        if are_approved or self._answers.get(Asked(ruling.rule, None)):
            return True
        subject = spell(start.command)
        scope = Scope("exec", subject, start.cwd)
        question = Question(
            scope=scope,
            subject=subject,
            ruling=ruling,
            cwd=start.cwd,
            command=self.id,
            permissions=(allowing(start.command),),
        )
        return self._ask_once(Asked(ruling.rule, subject), question, [via(start)])

    def permits_host(self, host: str, subject: str, ruling: Ruling) -> bool:
        if ruling.verdict == "deny":
            ports = [int(each.value) for each in ruling.permissions if each.key == "network.forward_ports"]
            if (met := self._notes.encounters) and ports:
                met.meet_port(ports[0])
            if not (ports and met and met.is_told_soon):
                self.note(display.refusal(subject, ruling))
            return False
        question = Question(
            scope=Scope("host", host),
            subject=subject,
            ruling=ruling,
            cwd=self._cwd,
            command=self.id,
            choices=USUAL_CHOICES | ({"y": USUAL_CHOICES["s"]} if ruling.lasts else {}),
            permissions=ruling.permissions,
            lasts=ruling.lasts,
        )
        return self._ask_once(Asked(None, host), question, [])

    def note(self, text: str) -> None:
        self._notes.say(text)

    def _ask_once(self, asked: Asked, question: Question, rows: list[Row]) -> bool:
        with self._asking:
            answers = self._answers
            if asked not in answers or not (answers[asked] or self.remembers_refusals):
                approval = self.ask(question, f"needs approval: {question.subject}", rows)
                answers[asked] = approval.is_granted
                if not approval.is_granted:
                    self.note(display.refusal(question.subject, question.ruling, rows + approval.advice))
            return answers[asked]

"""What the records of some sessions say: the lines, what they reached, and what was asked."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from shellguard.audit.pushes import as_push
from shellguard.audit.records import Record
from shellguard.policy.judge import spell
from shellguard.policy.permissions import Proposal
from shellguard.report.period import is_agents_own
from shellguard.undo.store import Step

_COMPARED = 1000  # characters of a line's text, which a record and a step cut at different lengths


class Line(Struct, eq=False, gc=False):
    """A command line, or a call of a tool that the hook has stopped."""

    record: Record
    time: float
    status: int | None = None  # None until it has ended
    seconds: float | None = None
    step: Step | None = None
    passed: str | None = None  # the rule whose `ask` was approved, or was let pass as undoable

    @property
    def is_refused(self) -> bool:
        return self.record.verdict != "allow" and not self.record.approved


class Stop(Struct, frozen=True, gc=False):
    """A record of something that was not allowed."""

    record: Record
    line: Line | None


class ApprovalRequest(Struct, eq=False):
    id: str
    subject: str
    rule: str | None
    line: Line | None
    proposal: Proposal | None
    choice: str = ""  # the answer, if there was one

    @property
    def is_approved(self) -> bool:
        return self.choice not in ("", "deny")


class Connection(Struct, frozen=True):
    host: str
    port: int | None


class CredentialUse(Struct, frozen=True):
    name: str
    host: str


class PushAttempt(Struct, frozen=True):
    text: str
    remote: str  # as it was given, if it was
    line: Line | None


class Activity:
    def __init__(self, records: Iterable[Record], steps: Sequence[Step] = ()) -> None:
        self.lines: list[Line] = []  # a confined agent's own start is not one
        self.stops: list[Stop] = []
        self.requests: dict[str, ApprovalRequest] = {}
        self.connections: Counter[Connection] = Counter()
        self.credentials: Counter[CredentialUse] = Counter()
        self.pushes: dict[PushAttempt, None] = {}
        self._by_command: defaultdict[str, list[Line]] = defaultdict(list)  # a shell that is held open has many
        approvals = []
        for record in records:
            if record.event == "approval":  # it may be written before its command's record
                approvals.append(record)
            else:
                self._add(record)
        for record in approvals:
            self._add_approval(record, self._line_of(record))
        self._join(steps)

    def _add(self, record: Record) -> None:
        if record.event == "command":
            passed = record.rule if record.approved else None
            begun = Line(record, record.time.timestamp(), passed=passed)
            self._by_command[record.command].append(begun)
            if not is_agents_own(record.session):
                self.lines.append(begun)
        line = lines[-1] if (lines := self._by_command.get(record.command)) else None
        if record.event == "exit":
            if line:
                line.status, line.seconds = record.status, record.seconds
        elif record.verdict != "allow" and not record.approved:
            self.stops.append(Stop(record, line))
        elif record.event == "connect" and not record.error:
            if record.credential:
                self.credentials[CredentialUse(record.credential, record.host)] += 1
            elif record.host:
                self.connections[Connection(record.host, record.port)] += 1
        elif record.event == "exec":
            self._add_push(record.argv, line)

    def _add_push(self, argv: Sequence[str], line: Line | None) -> None:
        if parsed := as_push(argv):
            self.pushes[PushAttempt(spell(["git", *argv[1:]]), "".join(parsed.operands[:1]), line)] = None

    def _line_of(self, approval: Record) -> Line | None:
        """A line is recorded once it has been asked about. What its programs meet is asked about afterwards."""
        lines = self._by_command.get(approval.command, [])
        time = approval.time.timestamp()
        following = bisect_left(lines, time, key=lambda line: line.time)
        if following < len(lines) and (not following or lines[following].record.text == approval.subject):
            return lines[following]
        return lines[bisect_right(lines, time, key=lambda line: line.time) - 1] if lines else None

    def _add_approval(self, record: Record, line: Line | None) -> None:
        if record.choice == "requested":
            request = ApprovalRequest(record.request, record.subject, record.rule, line, record.proposal)
            self.requests[record.request] = request
        elif record.request in self.requests:
            self.requests[record.request].choice = record.choice
        if line and record.verdict == "allow" and not line.is_refused:
            line.passed = line.passed or record.rule

    def _join(self, steps: Sequence[Step]) -> None:
        """A step is of the last line with its text to have begun before it."""
        alike: defaultdict[tuple[str, str], list[Line]] = defaultdict(list)
        for line in self.lines if steps else ():
            if not line.is_refused:
                alike[line.record.session, line.record.text[:_COMPARED]].append(line)
        with_pushes = {push.line for push in self.pushes}
        for step in steps:
            lines = alike.get((step.session, step.text[:_COMPARED]), [])
            if index := bisect_right(lines, step.time / 1e9, key=lambda line: line.time):
                line = lines[index - 1]
                line.step = step
                if step.is_scanned and line not in with_pushes:  # without a gate, only the step knows of them
                    for text in step.outside:
                        if text.startswith("git "):
                            self.pushes[PushAttempt(text, "", line)] = None
                            with_pushes.add(line)

"""Puts a report together."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from shellguard.api import Checker
from shellguard.audit.events import Safeguard
from shellguard.audit.records import Record
from shellguard.policy.model import PolicyError
from shellguard.policy.sources import Request
from shellguard.report import losses
from shellguard.report.activity import Activity, ApprovalRequest, Line
from shellguard.report.changes import Changes, FileChange, is_gits
from shellguard.report.commits import commits_of, remote_branches_moved
from shellguard.report.diffs import MAX_COUNTED, Diffs
from shellguard.report.findings import Finding
from shellguard.report.later import RunsLater
from shellguard.report.period import Period, is_agents_own
from shellguard.report.refusals import refusals_of
from shellguard.report.remedies import Remedies
from shellguard.system.messages import counted
from shellguard.undo.disk import Disk
from shellguard.undo.history import History
from shellguard.undo.store import Step


class Push(Struct, frozen=True):
    text: str
    step: str | None
    status: int | None  # of its whole line
    updated: list[str]  # the remote-tracking branches that its step has moved


def _standing(steps: list[Step], history: History) -> list[Step]:
    """An undo is left out along with what it has taken back. One of only some paths counts, whoever ran it."""
    ids = {step.id for step in steps}

    def counts(step: Step) -> bool:
        if step.kind != "undo":
            return step.id in ids
        if step.undoes:
            return step.id in ids and not ids.issuperset(step.undoes)
        return step.id in ids or not ids.isdisjoint(re.findall(r"\w+", step.text.partition(":")[0]))

    return [step for step in history.steps if step.id not in history.undone and counts(step)]


class Report:
    """Raises OSError. `disk` must stay open for as long as it is used."""

    def __init__(
        self,
        request: Request,
        environ: Mapping[str, str],
        records: Iterable[Record],
        history: History,
        period: Period,
        disk: Disk,
    ) -> None:
        self.project = request.project
        self.notes: list[str] = []  # on what it cannot tell
        self._history = history
        self.all_steps = [step for step in history.steps if period(step.session, step.time / 1e9)]
        self.undone = history.undone
        self.steps = _standing(self.all_steps, history)
        self.began = self.ended = 0.0
        self._sessions: dict[str, None] = {}
        self._other_sessions: set[str] = set()
        self.activity = activity = Activity(self._within(period, records), self.all_steps)
        for step in self.all_steps:
            self._include(step.session, step.time / 1e9)
        self.sessions = list(filter(None, self._sessions))
        self.agents = list(filter(None, dict.fromkeys(line.record.agent for line in activity.lines)))
        self.refusals = refusals_of(activity, self.project)
        self._default = Checker(replace(request, policy="code"), environ)
        try:
            self._checker = Checker(request, environ)
        except PolicyError as error:
            self._checker = self._default
            self.notes.append(f"the policy does not load: {error}")
        self.remedies = Remedies(self._checker, environ)
        self._later = RunsLater(self.project)
        self.changes = changes = Changes(history, self.steps, disk, self._later.is_at_root)
        self.diffs = Diffs(changes, request.state_dir, [self._checker.path_policy, self._default.path_policy])
        self.line_counts = self.diffs.counts(changes.files)
        self.commits = commits_of(self.steps, changes)
        self.pushes = list(self._pushes())
        self.findings = sorted(self._findings(), key=lambda each: each.minor)
        self.notes += [*changes.problems, *map(str, history.problems.values()), *self._gaps()]

    def _within(self, period: Period, records: Iterable[Record]) -> Iterator[Record]:
        """One at a time, since a project's records may be far more than the period's."""
        for record in records:
            if period(record.session, time := record.time.timestamp()):
                self._include(record.session, time)
                yield record
            else:
                self._other_sessions.add(record.session)

    def _include(self, session: str, time: float) -> None:
        self._sessions[session] = None
        self.began, self.ended = min(self.began or time, time), max(self.ended, time)

    @property
    def has_others(self) -> bool:
        """Whether the project has records of more sessions than these."""
        return bool(self._other_sessions - {"", *self.sessions})

    @property
    def is_empty(self) -> bool:
        return not self.sessions and not self.all_steps

    @property
    def commands(self) -> int:
        """Refused ones too, and the calls of tools that the hook has stopped."""
        return len(self.activity.lines)

    @property
    def hosts(self) -> dict[str, int]:
        """How many connections each has had, the most first."""
        counts: Counter[str] = Counter()
        for connection, count in self.activity.connections.items():
            counts[connection.host] += count
        for use in self.activity.credentials:
            if use.host and use.host not in counts:
                counts[use.host] = 1
        return dict(counts.most_common())

    @property
    def approved(self) -> list[ApprovalRequest]:
        return [each for each in self.activity.requests.values() if each.is_approved]

    @property
    def undo_all(self) -> str | None:
        """The command that takes back these steps, unless it would take other sessions' too."""
        own = {step.id for step in self.all_steps}
        later = self._history.since(self.steps[0].time) if self.steps and not self._history.problems else []
        is_alone = all(step.id in own or step.kind == "undo" or step.id in self.undone for step in later)
        return f"shellguard undo --since {self.steps[0].id}" if later and is_alone else None

    def _pushes(self) -> Iterator[Push]:
        for attempt in self.activity.pushes:
            step, status = (attempt.line.step, attempt.line.status) if attempt.line else (None, None)
            yield Push(
                attempt.text,
                step.id if step else None,
                status,
                remote_branches_moved(step, attempt.remote, self.changes),
            )

    def _findings(self) -> Iterator[Finding]:
        lines = self.activity.lines
        discarding = {rule.id for rule in self._default.policy.builtin_rules if rule.undoable}
        yield from losses.discards(self.steps, lines, self.changes, discarding)
        for line in lines:
            if line.passed in discarding and "undo" in line.record.without:
                yield Finding("discarded", f"may have discarded work ({line.passed})", [], [], line.record.text)
        yield from losses.left_in_stash(self.steps, self.changes)
        yield from losses.partial_steps(self.steps, self._history)
        if unsandboxed := self._lacking("sandbox"):
            more = f" (and {len(unsandboxed) - 1:,} more)" if unsandboxed[1:] else ""
            steps = [line.step.id for line in unsandboxed if line.step]
            yield Finding("unsandboxed", f"ran without the sandbox{more}", steps, [], unsandboxed[-1].record.text)
        yield from self._later.findings(self.changes)

    def _lacking(self, safeguard: Safeguard) -> list[Line]:
        return [line for line in self.activity.lines if safeguard in line.record.without and not line.is_refused]

    def _gaps(self) -> Iterator[str]:
        if count := len(self._lacking("undo")):
            yield f"files and commits are not recorded for {counted(count, 'command')}: undo was off, or a review run"
        if self.began and self._history.store.given_up_at() / 1e9 >= self.began:
            yield "some of its steps have been given up, for their age or to make room, so their changes are missing"
        is_watched = any(map(is_agents_own, self.sessions)) or any(step.kind == "tool" for step in self.all_steps)
        if self.agents and not is_watched:
            yield f"no edit by {self.agents[0]}'s own file tools is on record. Without a hook or --confine, none can be"
        if count := len(self._lacking("network-filter")):
            yield f"hosts are not recorded for {counted(count, 'command')}: the network was not filtered"
        if len(self.changes.files) > MAX_COUNTED:
            yield f"lines are counted in only the first {MAX_COUNTED:,} files"

    def files_of(self, step: Step) -> list[FileChange]:
        """What this step alone has changed, outside git's folders and those that can be made again."""
        entries = (each for each in self.changes.entries.get(step.id, ()) if not each.source and not is_gits(each.path))
        changes = (FileChange.of(step, each) for each in entries if not self.changes.generated_around(each.path))
        return sorted((each for each in changes if each.before != each.after), key=lambda each: each.path)

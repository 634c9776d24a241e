"""Says why a line has failed, if the sandbox may be the cause, and offers the retry that would get past it."""

import os
import signal
from collections.abc import Mapping
from itertools import chain, islice

from msgspec import Struct
from msgspec.structs import replace

from shellguard.policy import display
from shellguard.policy.display import Row
from shellguard.policy.rules.paths import split_glob
from shellguard.policy.verdict import Ruling
from shellguard.protocol.commands import ALWAYS
from shellguard.sandbox.masks import OpenedMasks
from shellguard.supervisor.approvals import Approvals, Question, Scope
from shellguard.supervisor.channel import Channel
from shellguard.supervisor.command import variables
from shellguard.supervisor.command.consent import Consent
from shellguard.supervisor.command.encounters import Encounters
from shellguard.supervisor.command.obstacles import Obstacle, Obstacles
from shellguard.supervisor.command.retries import ApprovedRetry
from shellguard.supervisor.contexts import PolicyContext
from shellguard.system.messages import plain

_MAX_NOTES = 4  # for one failure
_INTERRUPTED = (-signal.SIGINT, 128 + signal.SIGINT)
_UNSANDBOXED = "retry WITHOUT THE SANDBOX"


class ExplainedLine(Struct, frozen=True):
    """What an explanation needs to know of a line."""

    command: str  # by which its retry is known
    source: str  # the same, or the text of a script
    only_reads: bool = False
    is_held: bool = False  # its shell is held open, and can neither run it again by itself nor change its sandbox


class Explainer(Struct, frozen=True, kw_only=True):
    """For one run of one command."""

    cwd: str
    environ: Mapping[str, str]
    dropped_variables: list[str]
    context: PolicyContext
    retry: ApprovedRetry  # what it runs with
    approvals: Approvals
    opened_masks: OpenedMasks
    consent: Consent
    channel: Channel

    def explain_failure(self, line: ExplainedLine, status: int, met: Encounters, output: bytes) -> bool:
        """Whether a retry has been approved just now."""
        finder = Obstacles(self.context, self.environ, self.approvals.is_noted)
        obstacles = finder.reported_errors(met)
        if status not in (0, *_INTERRUPTED):
            masked = self.opened_masks.since(met.began, self.context.sandbox.files().hidden_paths)
            if line.only_reads and line.command:  # `grep -r` opens every file, and fails if it finds nothing
                masked, met.hidden = [], {}
            error = output.decode(errors="replace")
            named = variables.named_in(self.dropped_variables, line.source, error, only_reads=line.only_reads)
            if not line.only_reads:
                named += [name for name in finder.missed(self.dropped_variables, error) if name not in named]
            obstacles = chain(obstacles, finder.disguised(met, masked, named, error))
        for obstacle in map(self._within_locks, islice(obstacles, _MAX_NOTES)):
            self.approvals.mark_noted(obstacle.causes)
            if (rows := self._offer(line, obstacle, waits=bool(status) and not obstacle.is_doubtful)) is None:
                return True
            if obstacle.advice and not (obstacle.remedy and any(row.label == "approve" for row in rows)):
                rows.insert(0, Row("grant", obstacle.advice))
            self.channel.note(display.block(obstacle.headline, display.details(obstacle.ruling) + rows))
        return False

    def follow_refusal(self, command: str, ruling: Ruling) -> None:
        """`source .env` is refused where a program that reads the file gets a request. Give it the same."""
        paths = [split_glob(str(each.value))[0] for each in ruling.permissions if each.key == "filesystem.allow_read"]
        finder = Obstacles(self.context, self.environ, lambda _: False)
        for obstacle in map(self._within_locks, finder.hidden_in_project(list(filter(os.path.isfile, paths)))):
            rows = self._offer(ExplainedLine(command, command), obstacle, waits=False) or []
            self.channel.note("".join(each + "\n" for each in display.lines(rows)))

    def _within_locks(self, obstacle: Obstacle) -> Obstacle:
        """Without the remedies that the managed policy would override."""
        policy = self.context.policy
        if policy.lock_on("sandbox.backend"):
            obstacle = replace(obstacle, offers_unsandboxed=False)
        for key in (each.key for each in (*obstacle.permissions, *obstacle.causes)):
            if lock := policy.lock_on(key):
                advice = f"Only an administrator can change that: the managed policy locks {key} ({lock})."
                return replace(obstacle, remedy="", permissions=(), place=None, advice=advice)
        return obstacle

    def _offer(self, line: ExplainedLine, obstacle: Obstacle, *, waits: bool) -> list[Row] | None:
        """How a retry can be had, or None if it has been approved just now."""
        if line.is_held:
            obstacle = replace(obstacle, offers_unsandboxed=False, lasts=True)
        if not (obstacle.remedy or obstacle.offers_unsandboxed):
            return []
        label = f"retry with {plain(obstacle.remedy)}" if obstacle.remedy else _UNSANDBOXED
        for_session = f"{label} for the session"
        usual = for_session if obstacle.lasts else label
        choices = {"y": usual, "s": for_session, "a": ALWAYS} if obstacle.remedy else {}
        question = Question(
            scope=Scope("retry", "", remedy=label)
            if line.is_held
            else Scope("retry", line.command, self.cwd, remedy=label),
            subject=f"{line.command} ({label})",
            ruling=obstacle.ruling,
            cwd=self.cwd,
            command=self.consent.id,
            choices=choices | ({"u": _UNSANDBOXED} if obstacle.offers_unsandboxed else {}),
            permissions=obstacle.permissions,
            place=obstacle.place,
            earlier=self.retry.permissions,
            lasts=obstacle.lasts,
        )
        if line.is_held:
            approval = self.consent.offer(question, "Then repeat it in a new shell.")
        elif waits:
            approval = self.consent.ask(question, obstacle.headline, [], for_later=True)
        else:
            approval = self.consent.offer(question)
        if approval.is_granted:
            return None
        return [
            Row(row.label, f"To {usual}, {row.text[0].lower()}{row.text[1:]}") if row.label == "approve" else row
            for row in approval.advice
        ]

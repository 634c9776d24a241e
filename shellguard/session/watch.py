"""What the gate and the network report to while one command runs, and what it tells the command's caller."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Hashable
from typing import Any

from shellguard.audit.trail import Event, Trail
from shellguard.gate.events import Answer
from shellguard.policy import display
from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.judge import Judge, spell
from shellguard.policy.rules.paths import has_glob
from shellguard.policy.verdict import Ruling, Verdict
from shellguard.sandbox.plan import SandboxError
from shellguard.session.approvals import Approvals, Grant, Question
from shellguard.session.channel import Channel
from shellguard.session.connections import Connections
from shellguard.session.setup import Setup
from shellguard.system.redaction import redact_words

_MAX_NOTES = 20
_MAX_BUFFERED = 512
_DONE_WITHOUT = ("/tmp/hsperfdata_", "/run/nscd/", "/var/run/nscd/")  # every JVM and glibc try these, and carry on


class Watch:
    def __init__(
        self, setup: Setup, channel: Channel, trail: Trail, approvals: Approvals, approve: str, cwd: str
    ) -> None:
        """`approve` says who answers an `ask`: console, tty, stdin or deny."""
        self.id = os.urandom(6).hex()
        self.setup = setup
        self.judge: Judge = setup.judge(has_gate=True, at_gate=True)
        self.channel = channel
        self.cwd = cwd
        self.approve = approve
        self.agent: str | None = None
        self.outlives = True  # whether the session will still be there to take `shellguard approve`
        self.last_blocked: tuple[str, str, Ruling] | None = None
        self.written: list[str] = []  # lately, if there is a limit on the size of files
        self.hidden_paths = setup.hidden_paths
        self.hint_on_failure = ""
        self._sees_reads = setup.sees_reads
        self.probes: list[list[str | None]] = []
        self.connections = Connections(self)
        self._trail = trail
        self._approvals = approvals
        self._events: list[Event] = []
        self._lock = threading.Lock()
        self._asking = threading.Lock()
        self._said: set[str] = set()
        self._decided: dict[Hashable, bool] = {}
        self._foreseen: set[str] = set()

    @property
    def has_mounts(self) -> bool:
        return self.setup.sandbox.backend.has_mounts

    @property
    def may_lack_masks(self) -> bool:
        return not self.has_mounts or bool(self.setup.survey.shortfall)

    @property
    def unstaged(self) -> Unstaged:
        return self.setup.unstaged

    def hides(self, path: str) -> bool:
        return not self.has_mounts or (self.may_lack_masks and path not in self.hidden_paths)

    def follow(self, setup: Setup) -> None:
        """Go by an edited policy from now on. A shell that is open cannot move into another sandbox."""
        old, new = self.setup.sandbox, setup.sandbox
        sees_more = setup.sees_reads and not self.setup.sees_reads and setup.policy == self.setup.policy
        if new is not old and not (sees_more and new.confinement == old.confinement):
            raise SandboxError("the policy now asks for another sandbox, so this shell must end. Start a new one.")
        self.setup, self.judge, self.hidden_paths = setup, setup.judge(has_gate=True, at_gate=True), setup.hidden_paths
        if setup.survey.shortfall and not self._sees_reads:
            gap = f"some hidden files may be READABLE until you start a new shell: {setup.survey.shortfall}."
            self.channel.send("note", display.warning(gap))

    def record(self, event: str, **fields: Any) -> None:
        self._events.append((time.time_ns(), event, fields))
        if len(self._events) >= _MAX_BUFFERED:
            self.flush()

    def changed(self, action: str, path: str) -> None:
        self._events.append((time.time_ns(), action, path))
        if len(self._events) >= _MAX_BUFFERED:
            self.flush()

    def flush(self) -> None:
        with self._lock:
            if events := self._events[:]:
                del self._events[: len(events)]  # another thread may be appending
                for _, kind, fields in events:  # here, not while a program waits to start
                    if kind == "exec" and isinstance(fields, dict) and "argv" in fields:
                        fields["argv"] = redact_words(fields["argv"])
                self._trail.write(events, command=self.id)
        if self.setup.policy.limits.file_size:
            self.written = [*self.written, *(path for _, _, path in events if isinstance(path, str))][-64:]
        if warning := self._trail.warning():
            self.warn(warning)

    def note(self, text: str) -> None:
        if text not in self._said and len(self._said) < _MAX_NOTES:
            self._said.add(text)
            self.channel.send("note", text)

    def hint(self, text: str) -> None:
        self.hint_on_failure = text

    def warn(self, text: str) -> None:
        self.note(display.warning(text))

    def refuse(self, subject: str, ruling: Ruling, rows: list[tuple[str, str]]) -> None:
        self.note(display.refusal(subject, ruling, rows))

    def blocked(self, action: str, path: str, ruling: Ruling) -> None:
        if not path.startswith(_DONE_WITHOUT) and "__pycache__" not in path.split("/"):  # and so does Python
            self.last_blocked = action, path, ruling

    def begin(self, verdict: Verdict) -> None:
        """A line is about to run. What was approved for it is not asked again at the gate."""
        self._said.clear()
        self._decided.clear()
        self._foreseen.clear()
        self.last_blocked = None
        for command in verdict.commands:
            argv = [word for word in command.argv if word is not None]
            is_exact = bool(argv) and len(argv) == len(command.argv) and not any(map(has_glob, argv))
            subject = spell([os.path.basename(argv[0]), *argv[1:]]) if is_exact else None
            self._foreseen.add(subject or "")
            for gap in self.setup.git_gaps() if argv[:1] == ["git"] else ():
                self.warn(gap)
            if command.verdict == "ask":
                self._decided[command.rule, subject] = True

    def was_foreseen(self, argv: list[str]) -> bool:
        return spell([os.path.basename(argv[0]), *argv[1:]]) in self._foreseen

    def ask(
        self, question: Question, rows: list[tuple[str, str]], headline: str = "", *, keeps_grant: bool = False
    ) -> tuple[Grant | None, list[tuple[str, str]]]:
        """A grant, or else the rows that tell the agent how one can be had. `keeps_grant` is for a later run."""
        if not keeps_grant and (grant := self._approvals.take(question.key)):
            return grant, []
        if self.approve == "deny":
            return None, []
        question.command = self.id
        question = self._approvals.pose(question)
        self.flush()
        if self.approve == "console":
            self._approvals.wait(question, self.setup.policy.approvals.wait, self.channel.is_waiting)
        else:
            text = display.block(
                headline or f"needs approval: {question.subject}", display.details(question.ruling) + rows
            )
            self._approvals.answer(
                question.id, self.channel.request("ask", self.approve, text, question.choices) or "deny"
            )
        if question.is_answered.is_set():
            return self._approvals.take(question.key, keeps=keeps_grant), [("answer", "The user did not approve it.")]
        option = " --unsandboxed" * ("y" not in question.choices)
        offer = (
            f"The user can run `shellguard approve {question.id}{option}` in another terminal. Then repeat the command."
        )
        return None, [("approve", offer)] * self.outlives

    def _permits(
        self, key: Hashable, remembered: Hashable, subject: str, ruling: Ruling, rows: list[tuple[str, str]], cwd: str
    ) -> bool:
        with self._asking:
            if remembered not in self._decided:
                grant, offer = self.ask(Question(key, subject, ruling, cwd), rows)
                self._decided[remembered] = grant is not None
                if grant is None:
                    self.refuse(subject, ruling, rows + offer)
            return self._decided[remembered]

    def permits(self, subject: str, ruling: Ruling, rows: list[tuple[str, str]], cwd: str) -> bool:
        is_covered = self._decided.get((ruling.rule, None), False)
        return is_covered or self._permits(("exec", subject, cwd), (ruling.rule, subject), subject, ruling, rows, cwd)

    def permits_host(self, host: str, subject: str, ruling: Ruling) -> bool:
        if ruling.verdict == "deny":
            self.refuse(subject, ruling, [])
            return False
        return self._permits(("host", host), host, subject, ruling, [], self.cwd)

    def connecting(self, pid: int, descriptor: int, address: bytes) -> Answer:
        return self.connections.judge(pid, descriptor, address)

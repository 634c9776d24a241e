"""Makes an undo step of each line that a command runs."""

import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from shellguard.gate.context import GateContext
from shellguard.gate.events import Change, ConnectInet, Event, Exec, Unjudged, git_command
from shellguard.gate.observers import ObjectionError
from shellguard.policy.model import Policy
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling
from shellguard.supervisor.command.lines import JudgedLine
from shellguard.supervisor.command.notes import UNDOABLE, Notes
from shellguard.supervisor.outreach import Outreach, Reach
from shellguard.system.messages import describe, plain
from shellguard.undo.recording import scanning
from shellguard.undo.recording.old_versions import CannotSaveError
from shellguard.undo.recording.watching import Recording
from shellguard.undo.scope import Scope
from shellguard.undo.store import Step, Store
from shellguard.undo.wording import partial_warning

_QUIET_SECONDS = 1.0  # without a change, after which a step that goes on is written as far as it has come
_BUSY_SECONDS = 10.0  # the same, for one that never rests
_CLOCK_TICK = 10**7  # nanoseconds by which a file's time may lag


class SessionUndo(Struct, kw_only=True):
    """What a session's steps share."""

    store: Store
    session: str
    project: str
    outreach: Outreach
    scan_failure: str = ""  # set once, after which nothing more is scanned


class _Line:
    def __init__(self, recording: Recording, policy: Policy, reach: Reach) -> None:
        self.recording = recording
        self.policy = policy
        self.reach = reach
        self.snapshot: scanning.Snapshot | None = None  # without a gate: the project as the line found it
        self.vouched_for = ""  # what has passed because it can be undone
        self.last_calls: dict[int, Change] = {}  # by thread, since the step was last written
        self.changed_at = self.written_at = time.monotonic()
        self.write_seconds = 0.0
        self.began = time.time_ns()


def _discards_elsewhere(change: Change, line: _Line, context: GateContext) -> bool:
    """Whether git is about to destroy a file in /tmp or a cache, other than one that this line has made."""
    if change.action not in ("delete", "write", "rename") or line.recording.is_in_places(change.path):
        return False
    try:
        status = os.lstat(context.files.root + change.path)
    except OSError:
        return False
    is_older = stat.S_ISREG(status.st_mode) and status.st_ctime_ns < line.began - _CLOCK_TICK
    return is_older and git_command(change.process) is not None


def is_protected(change: Change, path_policy: PathPolicy) -> bool:
    """Such a file is saved by a copy. Once it is deleted, a command that has it open could write to a link."""
    return not change.is_plain and path_policy.protecting(change.path) is not None


class Steps:
    """The gate's observer. Any thread may use it. With no `undo`, or a policy that has it off, it does nothing."""

    def __init__(self, undo: SessionUndo | None, notes: Notes, command: str, *, sees_files: bool) -> None:
        self._undo = undo
        self._notes = notes
        self._command = command
        self._sees_files = sees_files
        self._lock = threading.RLock()
        self._line: _Line | None = None
        self._open: list[_Line] = []  # that one, and earlier ones whose files are still being written
        self._vouched_for = ""  # in the line that is about to begin
        self._listed: Recording | None = None  # the latest that has become a step
        self._after_pause: Callable[[], None] | None = None  # begins a confined agent's next step

    def vouch(self, subject: str, policy: Policy, *, is_running: bool) -> bool:
        """Whether an undoable `ask` may pass. If so, its step refuses any change that it cannot save."""
        if not (self._undo and self._sees_files and policy.undo.enabled and policy.approvals.undoable == "allow"):
            return False
        with self._lock:
            if not self._undo.store.is_writable():
                return False
            if not is_running:
                self._vouched_for = subject
            elif self._line:
                self._line.vouched_for, self._line.recording.is_strict = subject, True
            return not is_running or self._line is not None

    def begin_line(self, line: JudgedLine, policy: Policy, scope: Scope) -> None:
        with self._lock:
            vouched_for, self._vouched_for, self._line = self._vouched_for, "", None
            self._close_finished()
            undo = self._undo
            if not (undo and policy.undo.enabled) or (not self._sees_files and (line.only_reads or undo.scan_failure)):
                return
            text, is_scanned = line.submission.text, not self._sees_files
            step = Step(project=undo.project, session=undo.session, kind="command", text=text, is_scanned=is_scanned)
            recording = Recording(undo.store, scope, step, is_strict=bool(vouched_for))
            self._line = begun = _Line(recording, policy, undo.outreach.follow(self._command))
            begun.vouched_for = vouched_for
            self._open.append(begun)
            if is_scanned:
                for command in line.commands:
                    begun.reach.add_program([word or "" for word in command.argv])
                with self._reporting():
                    begun.snapshot = scanning.begin(recording)

    def begin_edits(self, text: str, usual_text: str, policy: Policy, scope: Scope) -> None:
        """Of a confined agent's own process. They are a step until the next call, or until the agent pauses."""
        with self._lock:
            if self._line:
                self._line.last_calls.clear()  # it has gone on to something else, so they are over
            self.end_line(lives_on=True)
            self._line, self._after_pause = None, partial(self.begin_edits, "", usual_text, policy, scope)
            self._close_finished()
            if (undo := self._undo) and policy.undo.enabled and self._sees_files:
                step = Step(project=undo.project, session=undo.session, kind="tool", text=text or usual_text)
                self._line = _Line(Recording(undo.store, scope, step), policy, Reach())
                self._open.append(self._line)

    def observe(self, event: Event | Unjudged, ruling: Ruling, context: GateContext) -> None:
        if self._line is None or ruling.verdict != "allow":
            return
        with self._lock:
            if self._after_pause and self._line and isinstance(event, Change):
                if context.path_policy.covers(self._line.policy.confined_state, event.path):
                    return
                has_changes = self._line.recording.is_listed or not self._line.recording.is_settled
                if has_changes and time.monotonic() - self._line.changed_at > _QUIET_SECONDS:
                    self._after_pause()
            if (line := self._line) is None:
                return
            if isinstance(event, Change):
                line.last_calls[event.process.pid], line.changed_at = event, time.monotonic()
                self._save_for(event, line, context)
            elif isinstance(event, Exec):
                line.reach.add_program(event.command)
            elif isinstance(event, ConnectInet) and line.policy.network.mode == "open":  # else the gateway knows more
                line.reach.add_connection(str(event.host), event.port)

    def _save_for(self, change: Change, line: _Line, context: GateContext) -> None:
        recording = line.recording
        try:
            if recording.is_strict and _discards_elsewhere(change, line, context):
                raise CannotSaveError(f"{change.path} is outside the places that undo covers")
            match change.action:
                case "delete" if is_protected(change, context.path_policy):
                    recording.writing(change.path)
                case "delete":
                    recording.removing(change.path)
                case "write":
                    recording.writing(change.path)
                case "mkdir":
                    recording.making_folder(change.path)
                case "rename" if change.commits_git_config:
                    recording.writing(change.path)  # the gate may write it in place, in git's stead
                case "rename":
                    recording.renaming(change.source, change.path, swaps=change.swaps)
                case "link":
                    recording.linking(change.source, change.path)
                case "chmod" | "symlink":
                    recording.altering(change.path)
        except (CannotSaveError, OSError) as error:
            if not recording.is_strict:
                self._notes.warn(f"a change of {change.path} cannot be undone: {describe(error)}")
                return
            reason = f"`{line.vouched_for}` passed only because it can be undone, and this cannot: {describe(error)}."
            instead = "Leave that file out, or ask the user to run the command."
            raise ObjectionError(Ruling("deny", UNDOABLE, line.policy.origin(UNDOABLE), reason, instead)) from None

    def end_line(self, *, lives_on: bool, idle: int = 0) -> None:
        """Its bash has finished. `lives_on`: some process has not. `idle` is one that is sure to be in no call."""
        with self._lock:
            if line := self._line:
                line.last_calls.pop(idle, None)
            for each in self._open:
                self._settle(each, lives_on=lives_on and self._sees_files)
            if line and line.vouched_for and line.recording.is_listed:
                self._notes.say(
                    f"shellguard: `{plain(line.vouched_for, 80)}` passed because it can be undone: "
                    f"the user can run `shellguard undo {line.recording.step.id}`.\n"
                )
            if not self._sees_files:
                self._line = None
            self._close_finished()

    def tick(self) -> bool:
        """Write the steps that have come to rest. Returns whether any has more to write."""
        with self._lock:
            now, pending = time.monotonic(), [line for line in self._open if not line.recording.is_settled]
            for line in pending:
                wait = _QUIET_SECONDS if now - line.changed_at > _QUIET_SECONDS else _BUSY_SECONDS
                if now - line.written_at > max(wait, 20 * line.write_seconds):
                    self._settle(line, lives_on=True)
            self._close_finished()
            return bool(pending)

    def write(self) -> None:
        """As far as they have come, for somebody who is about to read them."""
        with self._lock:
            for line in self._open if self._sees_files else ():
                self._settle(line, lives_on=True)

    def close(self) -> None:
        """No process is left, or the session is ending."""
        with self._lock:
            self._line = None
            for line in self._open:
                self._settle(line, lives_on=False)
            self._close_finished()
            while self._open:  # that could not be written. Whoever comes next tries again, from its log
                self._open.pop().recording.leave()

    def prune(self) -> None:
        """By age. It may take a while, so it is for when no caller waits."""
        if recording := self._listed:
            recording.prune(by_age=True)

    def _settle(self, line: _Line, *, lives_on: bool) -> None:
        recording, started = line.recording, time.monotonic()
        in_flight = set(self._in_flight(line.last_calls, line.changed_at)) if lives_on else None
        line.last_calls.clear()
        with self._reporting():
            if snapshot := line.snapshot:
                line.snapshot = None
                scanning.end(recording, snapshot)
            if recording.is_settled:
                if recording.is_listed and (outside := line.reach.described()) != recording.step.outside:
                    recording.step = replace(recording.step, outside=outside)
                    recording.settle(is_listed_anyway=True)
                return
            recording.step = replace(recording.step, outside=line.reach.described())
            recording.settle(in_flight)
            if recording.is_listed and recording.step.summary.unsaved:
                self._notes.warn(partial_warning(recording.step))
            recording.prune(by_age=False)
            self._listed = recording if recording.is_listed else self._listed
        line.written_at = time.monotonic()
        line.write_seconds = line.written_at - started

    @staticmethod
    def _in_flight(calls: dict[int, Change], changed_at: float) -> Iterator[str]:
        """A thread is in one call at most."""
        for thread, change in calls.items() if time.monotonic() - changed_at < _QUIET_SECONDS else ():
            if os.path.exists(f"/proc/{thread}"):
                yield from filter(None, (change.path, change.source if change.action == "rename" else ""))

    def _close_finished(self) -> None:
        for line in self._open[:]:
            if line is not self._line and not line.snapshot and line.recording.is_settled:
                self._open.remove(line)
                line.recording.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except scanning.ScanError as error:
            assert self._undo
            self._undo.scan_failure = f"nothing can be undone in this session: no gate watches files here, and {error}."
            self._notes.warn(self._undo.scan_failure)
        except OSError as error:
            self._notes.warn(f"this command may not be undoable: {describe(error)}")

"""One client's request, from the verdict to the exit status.

`Command` admits a line, runs bash under the gate, and explains a failure. Where its lines come from is up to a
subclass: `whole` for `-c` and a script file, `line_by_line` for stdin and a prompt, and `agents` for a confined
agent's own process.
"""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress

from shellguard.agents.wrappers import Wrapper
from shellguard.audit.admission import admit
from shellguard.audit.events import ExitEvent
from shellguard.audit.trail import Recorder
from shellguard.gate.context import GateContext, MovedFiles
from shellguard.gate.emulation import Emulator
from shellguard.gate.git.reverting import partial_revert
from shellguard.gate.loop import Gate
from shellguard.gate.observers import AuditObserver, HiddenFilesObserver, SocketObserver
from shellguard.gate.pace import Pace
from shellguard.policy.verdict import CommandVerdict
from shellguard.protocol.commands import Exit, Retry, TerminalState
from shellguard.protocol.spawning import Spawn
from shellguard.supervisor.approvals import Question
from shellguard.supervisor.channel import Channel
from shellguard.supervisor.command.checkouts import Checkouts
from shellguard.supervisor.command.consent import Consent, Grants
from shellguard.supervisor.command.explaining import ExplainedLine, Explainer
from shellguard.supervisor.command.job import Job
from shellguard.supervisor.command.limits import FileSizeObserver
from shellguard.supervisor.command.lines import JudgedLine, exact_spelling
from shellguard.supervisor.command.notes import Notes
from shellguard.supervisor.command.output import UNWATCHED, Output, watch_errors
from shellguard.supervisor.command.parts import SessionParts
from shellguard.supervisor.command.retries import ApprovedRetry
from shellguard.supervisor.command.shellargs import ShellArguments
from shellguard.supervisor.command.steps import Steps
from shellguard.supervisor.contexts import PolicyContext
from shellguard.supervisor.request import ClientRequest
from shellguard.supervisor.resources import Resources
from shellguard.system import logs, processes
from shellguard.system.messages import plain

_READER_SECONDS = 1.0  # that a caller gets to read the output of a command which it has just signalled

Descriptors = dict[int, int]  # ours, by the number that bash is to have each under
Refresh = Callable[[], PolicyContext]  # by the policy as it is now


class Command(ABC):
    """Its connection's thread runs it. The gateway's threads use `consent`, and ask whose a socket is."""

    consent_type = Consent
    audit_type = AuditObserver

    def __init__(
        self,
        request: ClientRequest,
        resources: Resources,
        channel: Channel,
        session: SessionParts,
        context: PolicyContext,
        *,
        retry: ApprovedRetry,
        grants: Grants,
    ) -> None:
        self._request = request
        self._resources = resources
        self._channel = channel
        self._session = session
        self._context = context
        self._retry = retry
        self.dropped_variables: list[str] = []
        self._moved = MovedFiles()
        self._notes = notes = Notes(channel)
        self.recorder = Recorder(session.trail, notes.warn)
        self.consent = self.consent_type(
            session.approvals,
            channel,
            self.recorder,
            notes,
            source=request.approve,
            can_wait=session.outlives_command,
            vouch=self._vouch,
            grants=grants,
        )
        self.consent.next_line(request.run.cwd, context.policy.approvals.wait)
        self._sockets, self._file_sizes = SocketObserver(), FileSizeObserver()
        slot = context.sandbox.slot()
        self.steps = Steps(session.undo, notes, self.recorder.command, sees_files=context.sandbox.sees_files)
        self._checkouts = Checkouts(session.checkouts, channel, self.consent, self.recorder, self.steps)
        self._gate = None
        if slot.listener is not None:
            self._gate = Gate(
                slot,
                self._gate_context([], []),
                approver=self.consent,
                emulator=Emulator(session.unstaged, notes, self.consent, self._checkouts),
                observers=[
                    notes,  # it may object, before anyone has recorded the call as allowed
                    HiddenFilesObserver(),  # it goes by a file's ctime, which saving by a link changes
                    self.steps,
                    self.audit_type(self.recorder),
                    self._sockets,
                    self._file_sizes,
                    self._checkouts,
                ],
                pace=Pace(slot.listener, session.traffic, self.recorder.flush),
            )
        self._job = Job(slot, self._gate, channel, self.recorder, self.steps, context.policy)

    @property
    def has_client(self) -> bool:
        return self._channel.is_open

    def has_connected(self, inode: str) -> bool:
        return inode in self._sockets

    def holds_socket(self, inode: str) -> bool:
        return any(inode in processes.socket_inodes(pid) for pid in self._job.members())

    @abstractmethod
    def run(self, shell: ShellArguments, wrapper: Wrapper, descriptors: Descriptors, refresh: Refresh) -> Exit | Retry:
        """Takes from `descriptors` those that it has closed."""

    def give_up_waiting(self) -> None:
        """The session is ending, which must not leave git half done."""
        self._checkouts.close()

    def linger(self) -> None:
        """Get the sandbox ready for the next command, and go on judging what this one has left running."""
        self._context.sandbox.prepare()
        self._job.linger()

    def _environment(self) -> dict[str, str]:
        added = self._request.run.options.agents_variables
        environ = self._request.environ | added if added else self._request.environ
        environment = self._context.environment.of(self._request.environ, self._request.variables, added)
        with suppress(OSError):  # bash keeps the spelling of a directory that was reached through a link
            if "PWD" in environ and os.path.samefile(environ["PWD"], self._request.run.cwd):
                environment["PWD"] = environ["PWD"]
        return environment

    def _gate_context(self, foreseen: Sequence[str], probes: Sequence[CommandVerdict]) -> GateContext:
        return GateContext(
            judge=self._context.gate_judge,
            files=self._context.sandbox.files(),
            network=self._context.sandbox.network,
            foreseen=frozenset(foreseen),
            probes=[probe.argv for probe in probes],
            premade=self._retry.premade,
            moved=self._moved,
            partial_revert=partial_revert,
            is_checking_out=self._checkouts.is_checking_out,
            before_git_setting=self._session.remotes.before_setting,
        )

    def _admit(self, line: JudgedLine, probes: Sequence[CommandVerdict] = ()) -> Exit | None:
        """None if the line may run now. `probes` are those of a prelude that was judged apart."""
        has_sandbox, undo = self._context.sandbox.is_boundary, self._session.undo
        submission = line.submission.running_under(
            self._context.policy, has_sandbox=has_sandbox, has_undo=undo is not None and not undo.scan_failure
        )
        refusal = admit(submission, self.recorder, lambda _: self.consent.permits_line(line))
        if self._channel.fatal_signal:
            return Exit(status=-self._channel.fatal_signal)
        if refusal:
            self._channel.note(refusal.message)
            self.recorder.add(ExitEvent(status=refusal.status))
            return Exit(status=refusal.status)
        self._notes.begin_line()
        self.steps.begin_line(line, self._context.policy, self._context.undo_scope)
        self.consent.begin_line(line)
        if self._gate:
            foreseen = list(filter(None, map(exact_spelling, line.commands)))
            self._gate.context = self._gate_context(foreseen, [*probes, *line.probes])
        if any(each.argv[:1] == ["git"] for each in line.commands):
            for gap in self._context.sandbox.git_gaps():
                self._notes.warn(gap)
        return None

    def _vouch(self, question: Question) -> bool:
        return self.steps.vouch(question.subject, self._context.policy, is_running=question.scope.kind == "exec")

    def _execute(
        self,
        shell: ShellArguments,
        operands: list[str],
        environment: dict[str, str],
        descriptors: Descriptors,
        terminal: TerminalState | None = None,
    ) -> int:
        run, resources = self._request.run, self._resources
        terminal = terminal or run.terminal
        passed = {
            number: each for number, each in descriptors.items() if not terminal or number not in terminal.numbers
        }
        # Bash reads .bashrc when stdin is a socket, as it often is under an agent.
        options = [*([] if shell.is_interactive else ["--norc"]), *shell.options]
        if shell.is_login and not shell.is_interactive:
            environment = self._context.environment.for_login_shell(environment)
        self._job.start(
            Spawn(
                program=self._context.bash,
                argv=["bash", *options, *operands],
                environment=processes.pack_environment(environment),
                cwd=run.cwd,
                umask=run.umask,
                numbers=list(passed),
                descriptors=list(passed.values()),
                terminal=terminal,
                ignored_signals=run.ignored_signals,
                limits=resources.limits_to_set(self._context.policy.limits.file_size),
                niceness=resources.niceness,
                processors=resources.processors,
            )
        )
        while descriptors:
            os.close(descriptors.popitem()[1])
        if self._session.outlives_command:
            self._context.sandbox.prepare_slot()  # on another processor, while bash starts
        try:
            return self._checkouts.status(self._job.wait())
        finally:
            if self._gate:
                self._checkouts.catch_up(None, self._gate.context)
            self.steps.end_line(lives_on=self._gate is not None and self._gate.has_processes())

    def _watch_errors(self, descriptors: Descriptors, line: str = "") -> Output:
        if not self.dropped_variables:
            return UNWATCHED
        return watch_errors(descriptors, self._request.on_terminal, self._channel.terminal_output, line)

    def _after_output(self, status: int, output: Output) -> int:
        """Wait until the caller has read it. A signal ends that, as it would have ended a bash that was writing."""
        give_up_at = time.monotonic() + _READER_SECONDS

        def is_wanted() -> bool:
            if self._job.late_signal and time.monotonic() > give_up_at:
                self._channel.fatal_signal = self._job.late_signal
            return status >= 0 and self._channel.is_waiting()

        output.finish(is_wanted)
        return -self._channel.fatal_signal or status

    def _explainer(self) -> Explainer:
        return Explainer(
            cwd=self._request.run.cwd,
            environ=self._request.environ,
            dropped_variables=self.dropped_variables,
            context=self._context,
            retry=self._retry,
            approvals=self._session.approvals,
            opened_masks=self._session.opened_masks,
            consent=self.consent,
            channel=self._channel,
        )

    def _end_line(self, status: int, line: ExplainedLine, output: Output) -> bool:
        """Say what may explain a failure. Returns whether a retry has been approved just now."""
        met, self._notes.encounters = self._notes.encounters, None
        if met is None or not (status or met.hides_failure):
            return False
        self.recorder.flush()
        if note := self._file_sizes.note(self._context.policy, status):
            self._notes.say(note)
        if status and (hint := self._notes.hint_on_failure):
            self._notes.say(f"shellguard: {plain(hint)}\n")
        try:
            return self._explainer().explain_failure(line, status, met, output.tail())
        except OSError as error:  # the command has run, so its status stands
            logs.failure(error, "a failure could not be explained")
            return False

"""One client's request, from the verdict to the exit status."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from msgspec import Struct
from msgspec.structs import replace

from shellguard.agents.preludes import Preludes
from shellguard.agents.wrappers import Wrapper, unwrapped
from shellguard.analysis.state import State
from shellguard.analysis.walker import start_state
from shellguard.audit.admission import admit
from shellguard.audit.events import ExitEvent
from shellguard.audit.trail import Recorder, Trail
from shellguard.gate.context import GateContext, MovedFiles
from shellguard.gate.emulation import Emulator
from shellguard.gate.git.reverting import partial_revert
from shellguard.gate.loop import FLUSH_SECONDS, Gate
from shellguard.gate.observers import AuditObserver, HiddenFilesObserver, SocketObserver
from shellguard.gate.pace import Pace
from shellguard.gate.traffic import Traffic
from shellguard.policy import display
from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.permissions import NewPlace
from shellguard.policy.verdict import CommandVerdict
from shellguard.protocol.commands import FAILED, Exit, Retry, TerminalState
from shellguard.protocol.spawning import Spawn
from shellguard.sandbox.masks import OpenedMasks
from shellguard.sandbox.plan import SandboxError
from shellguard.supervisor.approvals import Approvals, Question
from shellguard.supervisor.channel import Channel
from shellguard.supervisor.command import variables
from shellguard.supervisor.command.checkouts import Checkouts, SessionCheckouts
from shellguard.supervisor.command.consent import Consent, Grants
from shellguard.supervisor.command.encounters import Encounters
from shellguard.supervisor.command.explaining import Explainer, Line
from shellguard.supervisor.command.held_shells import HeldShell, hold
from shellguard.supervisor.command.job import Job
from shellguard.supervisor.command.limits import FileSizeObserver
from shellguard.supervisor.command.lines import JudgedLine, exact_spelling, judge_if_inert, judge_line
from shellguard.supervisor.command.notes import Notes
from shellguard.supervisor.command.output import UNWATCHED, Output, watch_errors
from shellguard.supervisor.command.retries import ApprovedRetry, make_place
from shellguard.supervisor.command.scripts import read_script
from shellguard.supervisor.command.shellargs import ShellArguments
from shellguard.supervisor.command.steps import SessionUndo, Steps
from shellguard.supervisor.command.worktrees import worktree_command
from shellguard.supervisor.contexts import PolicyContext
from shellguard.supervisor.failures import failure_note
from shellguard.supervisor.logins.remotes import SessionRemotes
from shellguard.supervisor.request import ClientRequest
from shellguard.supervisor.resources import Resources
from shellguard.system import logs, processes
from shellguard.system.messages import plain
from shellguard.system.threads import in_background

_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # bash's statuses for a script
_READER_SECONDS = 1.0  # that a caller gets to read the output of a command which it has just signalled

Descriptors = dict[int, int]  # ours, by the number that bash is to have each under
Refresh = Callable[[], PolicyContext]  # by the policy as it is now


class SessionParts(Struct, frozen=True, kw_only=True):
    """What a session's commands share. Each part locks itself."""

    trail: Trail
    approvals: Approvals
    preludes: Preludes
    unstaged: Unstaged
    opened_masks: OpenedMasks
    checkouts: SessionCheckouts
    remotes: SessionRemotes
    traffic: Traffic
    undo: SessionUndo | None  # None in a review run, whose copy is its own undo
    agent: str | None
    outlives_command: bool  # so that there is time for `shellguard approve`


class Command:
    """Its connection's thread runs it.

    A shell that is held open has a second thread, which judges each line and gives it to bash. From then on only that
    one replaces `_context`. The gateway's threads use `consent`, and ask whose a socket is.
    """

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
        self._first_sandbox = context.sandbox
        self._retry = retry
        self._held_line = Line("", "", only_reads=True, is_held=True)  # the latest, of a shell that is held open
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

    def run(self, shell: ShellArguments, wrapper: Wrapper, descriptors: Descriptors, refresh: Refresh) -> Exit | Retry:
        """Takes from `descriptors` those that it has closed."""
        cwd, environment = self._request.run.cwd, self._environment()
        self.dropped_variables = variables.dropped(self._request.environ, environment)
        if shell.runs_nothing:
            return Exit(status=self._execute(shell, [], environment, descriptors))
        state = start_state(environment, cwd, shell.arguments)
        state = replace(
            state, exits_on_error=shell.exits_on_error, is_open=shell.is_interactive or "-l" in shell.options
        )
        if shell.script in ("/dev/stdin", "/dev/fd/0") or (shell.text is None and shell.script is None):
            return Exit(status=self._run_line_by_line(shell, state, environment, descriptors, refresh))
        files, judge = self._context.sandbox.files(), self._context.judge
        line, operands = wrapper, ["-c", "--", shell.text or "", *shell.arguments]
        probes: list[CommandVerdict] = []
        if shell.script is not None:
            try:
                script = read_script(
                    os.path.join(cwd, shell.script), shell.arguments, descriptors, files, judge.path_policy
                )
            except OSError as error:
                self._notes.say(f"bash: {plain(shell.script)}: {error.strerror}\n")
                return Exit(status=_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE)
            line, operands = unwrapped(script.text), script.operands
        elif prelude := self._session.preludes.of(wrapper, state, judge):
            line, state, probes = unwrapped(wrapper.command), prelude.state, prelude.probes
            state = self._context.environment.state_after_snapshot(state, wrapper)
        judged = judge_line(line, state, cwd, judge, self._session.agent)
        if judged.submission.ruling.verdict == "allow" and self._makes_room_for_worktree(judged):
            return Retry()
        if refused := self._admit(judged, probes):
            self._explainer().follow_refusal(wrapper.command, judged.submission.ruling)
            return refused
        self._notes.met = Encounters(self._session.opened_masks.catch_up())
        with closing(UNWATCHED if judged.only_reads else self._watch_errors(descriptors, line.command)) as output:
            status = self._run_whole(shell, wrapper, operands, environment, descriptors)
            status = self._after_output(status, output)
            is_retried = self._end_line(status, Line(wrapper.command, line.command, judged.only_reads), output)
        return Retry() if is_retried else Exit(status=status)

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

    def _makes_room_for_worktree(self, line: JudgedLine) -> bool:
        """Create its folder, if the policy has made just that writable. The line must then start anew."""
        run, paths = self._request.run, self._context.host_paths
        for each in line.commands:
            command = worktree_command([word or "" for word in each.argv], run.cwd, paths)
            if command and command.path in paths.writable and not os.path.lexists(command.path):
                make_place(NewPlace(command.path, is_folder=True), run.umask)
                return os.path.isdir(command.path)
        return False

    def _vouch(self, question: Question) -> bool:
        return self.steps.vouch(question.subject, self._context.policy, is_running=question.scope.kind == "exec")

    def _run_whole(
        self,
        shell: ShellArguments,
        wrapper: Wrapper,
        operands: list[str],
        environment: dict[str, str],
        descriptors: Descriptors,
    ) -> int:
        """A text or a script that has been admitted."""
        files, is_as_given = self._context.sandbox.files(), not self._request.run.options.judged_as
        started, temporary = time.monotonic(), files.confinement.temporary
        is_moved = is_as_given and wrapper.needs_room(temporary, self._request.environ)
        if is_moved:
            operands[2] = wrapper.moved(temporary, files.temporary)
        if shell.text and is_as_given:
            operands[2] = self._context.environment.after_snapshot(operands[2], wrapper)
        status = self._execute(shell, operands, environment, descriptors)
        if is_moved:
            wrapper.hand_back(temporary)
        seconds = round(time.monotonic() - started, 3)
        self.recorder.add(ExitEvent(status=processes.shell_status(status), seconds=seconds))
        return status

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
        if ("-l" in options or "--login" in options) and not shell.is_interactive:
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

    def _end_line(self, status: int, line: Line, output: Output) -> bool:
        """Say what may explain a failure. Returns whether a retry has been approved just now."""
        met, self._notes.met = self._notes.met, None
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

    def _run_line_by_line(
        self,
        shell: ShellArguments,
        state: State,
        environment: dict[str, str],
        descriptors: Descriptors,
        refresh: Refresh,
    ) -> int:
        """A script on stdin, or an interactive shell. Only the latter tells how each line has ended."""
        with closing(self._watch_errors(descriptors)) as output:
            held = hold(shell, self._request, descriptors, self._channel)
            if not held.reports_status:
                self._notes.met = Encounters(self._session.opened_masks.catch_up(), is_told_soon=False)
            in_background("feeder", self._feed, held, state, refresh, output)
            try:
                status = self._execute(
                    held.arguments, held.operands, environment | held.variables, descriptors, held.terminal
                )
            finally:
                held.stop()
            status = self._after_output(status, output)
            if not held.reports_status:
                self._end_line(status, self._held_line, output)
        return status

    def _feed(self, shell: HeldShell, state: State, refresh: Refresh, output: Output) -> None:
        fresh_until = 0.0  # till then, a line that only assigns goes by the policy and the sandbox as they were
        try:
            while shell.wait_until_idle():
                self._job.meter.pause()
                self.steps.end_line(lives_on=True, idle=self._job.leader)
                self.recorder.sum_up()
                if shell.reports_status and self._notes.met:
                    output.finish(self._channel.is_waiting)
                    self._end_line(shell.last_status(), self._held_line, output)
                cwd = self._shell_directory(state)
                if not (text := shell.next_command(cwd)):
                    return
                state, line = replace(state, cwds=(cwd,)), None
                if time.monotonic() < fresh_until:
                    line = judge_if_inert(text, state, cwd, self._context.judge, self._session.agent)
                is_inert = line is not None
                if line is None:
                    self._follow(refresh(), cwd)
                    fresh_until = time.monotonic() + FLUSH_SECONDS
                    line = judge_line(unwrapped(text), state, cwd, self._context.judge, self._session.agent)
                refused = self._admit(line)
                self._job.meter.restart()
                if refused:
                    shell.refuse(text, refused.status)
                    continue
                if not is_inert:
                    self.recorder.flush()
                state, self._held_line = line.after, Line(text.strip(), text, line.only_reads, is_held=True)
                if shell.reports_status:
                    self._notes.met = Encounters(self._session.opened_masks.catch_up())
                shell.run(text)
        except Exception as error:  # a policy that broke, for one: nothing more may run
            self._channel.note(failure_note(error))
            shell.exit(FAILED)
        finally:
            shell.close()

    def _follow(self, context: PolicyContext, cwd: str) -> None:
        """Go by an edited policy from now on. A shell that is open cannot move into another sandbox."""
        old, new = self._context.sandbox, context.sandbox
        if not (new.is_same_as(old) or (context.policy == self._context.policy and new.only_sees_more_than(old))):
            raise SandboxError("the policy now asks for another sandbox, so this shell must end. Start a new one.")
        self._context = context
        self.consent.next_line(cwd, context.policy.approvals.wait)
        if self._gate:  # for what runs in the background, even if this line is refused
            self._gate.context = replace(self._gate.context, judge=context.gate_judge, files=new.files())
        context.environment.of(self._request.environ, self._request.variables)  # renews git's files
        for gap in new.gaps_for_shell_in(self._first_sandbox):
            self._channel.note(display.warning(gap))

    def _shell_directory(self, state: State) -> str:
        try:
            return os.readlink(f"/proc/{self._job.leader}/cwd")
        except OSError:
            return state.cwds[0]

"""One client's request, from the verdict to the exit status."""

import os
import resource
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from shellguard.agents.preludes import Preludes
from shellguard.agents.wrappers import Wrapper, unwrapped
from shellguard.analysis.state import State
from shellguard.analysis.walker import start_state
from shellguard.audit.admission import Approval, Submission, admit
from shellguard.audit.events import ExitEvent
from shellguard.audit.trail import Recorder, Trail
from shellguard.gate.context import GateContext, MovedFiles
from shellguard.gate.emulation import Emulator
from shellguard.gate.git.reverting import partial_revert
from shellguard.gate.loop import Gate
from shellguard.gate.observers import AuditObserver, HiddenFilesObserver, SocketObserver
from shellguard.policy import display
from shellguard.policy.display import Row
from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.verdict import CommandVerdict
from shellguard.protocol.commands import FAILED, REFUSED, Exit, Retry
from shellguard.protocol.spawning import Spawn
from shellguard.sandbox.plan import SandboxError
from shellguard.supervisor.approvals import Approvals, Question, Scope
from shellguard.supervisor.channel import Channel
from shellguard.supervisor.command import retries
from shellguard.supervisor.command.consent import Asked, Consent
from shellguard.supervisor.command.job import Job
from shellguard.supervisor.command.limits import FileSizeObserver
from shellguard.supervisor.command.lines import JudgedLine, exact_spelling, judge_line
from shellguard.supervisor.command.notes import Notes
from shellguard.supervisor.command.script_pipe import ScriptPipe
from shellguard.supervisor.command.scripts import read_script
from shellguard.supervisor.command.shellargs import ShellArguments
from shellguard.supervisor.command.steps import SessionUndo, Steps
from shellguard.supervisor.contexts import PolicyContext
from shellguard.supervisor.failures import failure_note
from shellguard.supervisor.request import ClientRequest
from shellguard.supervisor.resources import Resources
from shellguard.syntax.lines import read_command
from shellguard.system import processes
from shellguard.system.messages import plain
from shellguard.system.threads import in_background

_SCRIPT_DESCRIPTOR = 200  # or the first free one below it
_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # bash's statuses for a script

Descriptors = dict[int, int]  # ours, by the number that bash is to have each under
Refresh = Callable[[], PolicyContext]  # by the policy as it is now


class SessionParts(Struct, frozen=True, kw_only=True):
    """What a session's commands share. Each part locks itself."""

    trail: Trail
    approvals: Approvals
    preludes: Preludes
    unstaged: Unstaged
    undo: SessionUndo | None  # None in a review run, whose copy is its own undo
    agent: str | None
    outlives_command: bool  # so that there is time for `shellguard approve`


class Command:
    """Its connection's thread runs it.

    A shell that is held open has a second thread, which judges each line and gives it to bash. From then on only that
    one replaces `_context`. The gateway's threads use `consent`, and ask whose a socket is.
    """

    def __init__(
        self,
        request: ClientRequest,
        resources: Resources,
        channel: Channel,
        session: SessionParts,
        context: PolicyContext,
        *,
        premade: Sequence[str],
    ) -> None:
        self._request = request
        self._resources = resources
        self._channel = channel
        self._session = session
        self._context = context
        self._first_sandbox = context.sandbox
        self._premade = premade
        self._moved = MovedFiles()
        self._notes = notes = Notes(channel)
        self.recorder = Recorder(session.trail, notes.warn)
        self.consent = Consent(
            session.approvals,
            channel,
            self.recorder,
            notes,
            source=request.approve,
            can_wait=session.outlives_command,
            vouch=self._vouch,
        )
        self.consent.next_line(request.run.cwd, context.policy.approvals.wait)
        self._sockets, self._file_sizes = SocketObserver(), FileSizeObserver()
        slot = context.sandbox.slot()
        self.steps = Steps(session.undo, notes, self.recorder.command, has_gate=slot.listener is not None)
        self._gate = None
        if slot.listener is not None:
            self._gate = Gate(
                slot,
                self._gate_context([], []),
                approver=self.consent,
                emulator=Emulator(session.unstaged, notes, self.consent),
                observers=[
                    HiddenFilesObserver(),  # it goes by a file's ctime, which saving by a link changes
                    self.steps,
                    AuditObserver(self.recorder),
                    notes,
                    self._sockets,
                    self._file_sizes,
                ],
            )
        self._job = Job(slot, self._gate, channel, self.recorder, self.steps, context.policy)

    @property
    def has_client(self) -> bool:
        return self._channel.is_open

    def has_connected(self, inode: str) -> bool:
        return inode in self._sockets

    def holds_socket(self, inode: str) -> bool:
        return any(f"socket:[{inode}]" in processes.open_files(pid) for pid in self._job.members())

    def run(self, shell: ShellArguments, wrapper: Wrapper, descriptors: Descriptors, refresh: Refresh) -> Exit | Retry:
        """Takes from `descriptors` those that it has closed."""
        cwd, environment = self._request.run.cwd, self._environment()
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
        if refused := self._admit(judge_line(line, state, cwd, judge, self._session.agent), probes):
            return refused
        started, temporary = time.monotonic(), files.confinement.temporary
        is_moved = not self._request.run.options.judged_as and wrapper.needs_room(temporary, self._request.environ)
        if is_moved:
            operands[2] = wrapper.moved(temporary, files.temporary)
        status = self._execute(shell, operands, environment, descriptors)
        if is_moved:
            wrapper.hand_back(temporary)
        seconds = round(time.monotonic() - started, 3)
        self.recorder.add(ExitEvent(status=status if status >= 0 else 128 - status, seconds=seconds))
        return self._explain_failure(status, wrapper.command) if status else Exit(status=0)

    def linger(self) -> None:
        """Have the next command's slot made, and go on judging what this one has left running."""
        with suppress(OSError):  # the next command asks again, and says what is wrong
            self._context.sandbox.prepare()
        self._job.linger()

    def _environment(self) -> dict[str, str]:
        environ = self._request.environ
        environment = self._context.environment.of(environ, self._request.variables)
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
            premade=self._premade,
            moved=self._moved,
            partial_revert=partial_revert,
        )

    def _admit(self, line: JudgedLine, probes: Sequence[CommandVerdict] = ()) -> Exit | None:
        """None if the line may run now. `probes` are those of a prelude that was judged apart."""
        refusal = admit(line.submission, self.recorder, lambda submission: self._ask(submission, line.scope))
        if self._channel.fatal_signal:
            return Exit(status=-self._channel.fatal_signal)
        if refusal:
            self._channel.note(refusal.message)
            self.recorder.add(ExitEvent(status=refusal.status))
            return Exit(status=refusal.status)
        self._notes.begin_line()
        self.steps.begin_line(line, self._context.policy, self._context.undo_scope)
        self.consent.begin_line(
            Asked(each.rule, exact_spelling(each)) for each in line.commands if each.verdict == "ask"
        )
        if self._gate:
            foreseen = list(filter(None, map(exact_spelling, line.commands)))
            self._gate.context = self._gate_context(foreseen, [*probes, *line.probes])
        if any(each.argv[:1] == ["git"] for each in line.commands):
            for gap in self._context.sandbox.git_gaps():
                self._notes.warn(gap)
        return None

    def _vouch(self, question: Question) -> bool:
        return self.steps.vouch(question.subject, self._context.policy, is_running=question.scope.kind == "exec")

    def _ask(self, submission: Submission, scope: Scope) -> Approval:
        text, subject = submission.text, submission.subject
        question = Question(
            scope=scope, subject=text, ruling=submission.ruling, cwd=submission.cwd, command=self.consent.id
        )
        whole = [Row("line", text)] if text.strip() != subject else []
        return self.consent.ask(question, f"needs approval: {subject}", submission.rows + whole)

    def _execute(
        self, shell: ShellArguments, operands: list[str], environment: dict[str, str], descriptors: Descriptors
    ) -> int:
        run, resources = self._request.run, self._resources
        passed = {number: each for number, each in descriptors.items() if number not in self._request.on_terminal}
        # Bash reads .bashrc when stdin is a socket, as it often is under an agent.
        options = [*([] if shell.is_interactive else ["--norc"]), *shell.options]
        self._job.start(
            Spawn(
                program=self._context.bash,
                argv=["bash", *options, *operands],
                environment=processes.pack_environment(environment),
                cwd=run.cwd,
                umask=run.umask,
                numbers=list(passed),
                descriptors=list(passed.values()),
                terminal=run.terminal,
                ignored_signals=run.ignored_signals,
                limits=resources.limits_to_set(self._context.policy.limits.file_size),
                niceness=resources.niceness,
                processors=resources.processors,
            )
        )
        while descriptors:
            os.close(descriptors.popitem()[1])
        try:
            return self._job.wait()
        finally:
            self.steps.end_line(lives_on=self._gate is not None and self._gate.has_processes())

    def _explain_failure(self, status: int, text: str) -> Exit | Retry:
        self.recorder.flush()
        if note := self._file_sizes.note(self._context.policy, status):
            self._notes.say(note)
        if hint := self._notes.hint_on_failure:
            self._notes.say(f"shellguard: {plain(hint)}\n")
        if blocked := self._notes.last_blocked:
            explanation = retries.explain_failure(blocked, text, self._request.run.cwd, self._context, self.consent)
            if explanation is None:
                return Retry()
            self._channel.note(explanation)
        return Exit(status=status)

    def _run_line_by_line(
        self,
        shell: ShellArguments,
        state: State,
        environment: dict[str, str],
        descriptors: Descriptors,
        refresh: Refresh,
    ) -> int:
        """A script on stdin, or an interactive shell."""
        pipe = ScriptPipe()
        stdin = os.dup(descriptors[0]) if 0 in descriptors else os.open(os.devnull, os.O_RDONLY)
        highest = min(_SCRIPT_DESCRIPTOR, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 1)
        number = next((each for each in range(highest, 2, -1) if each not in descriptors), highest + 1)
        descriptors[number] = pipe.script
        in_background("feeder", self._feed, pipe, number, stdin, state, refresh)
        try:
            return self._execute(shell, ["--", f"/dev/fd/{number}", *shell.arguments[1:]], environment, descriptors)
        finally:
            pipe.stop()

    def _feed(self, pipe: ScriptPipe, number: int, stdin: int, state: State, refresh: Refresh) -> None:
        prompts = self._request.run.options.prompts or 0 in self._request.on_terminal
        given = f"exec {number}<&-; BASH_ARGV0=bash; " + ("trap 'break 999 2>/dev/null' INT; " if prompts else "")
        try:
            # The first command shares its line with that, so that line numbers hold. Until then bash only waits.
            while pipe.give(given if given.endswith(" ") else given + " "):
                self._job.meter.pause()
                self.steps.end_line(lives_on=True, idle=self._job.leader)
                cwd = self._shell_directory(state)
                text = self._channel.read_line(cwd) if prompts else read_command(lambda: pipe.read_line(stdin))
                if not text:
                    return
                self._follow(refresh(), cwd)
                state = replace(state, cwds=(cwd,))
                line = judge_line(unwrapped(text), state, cwd, self._context.judge, self._session.agent)
                refused = self._admit(line)
                self._job.meter.restart()
                if refused:
                    leave = f"builtin exit {refused.status}"
                    given = leave if refused.status != REFUSED and not prompts else f"({leave})"
                    given += "\n" * max(text.count("\n"), 1)
                else:
                    self.recorder.flush()
                    state, given = line.after, text if text.endswith("\n") else text + "\n"
        except Exception as error:  # a policy that broke, for one: nothing more may run
            self._channel.note(failure_note(error))
            pipe.give(f"builtin exit {FAILED}\n")
        finally:
            pipe.close()
            os.close(stdin)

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

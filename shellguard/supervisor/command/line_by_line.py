"""A command whose lines are judged as they come: a script on stdin, or an interactive shell."""

import os
import time
from contextlib import closing

from msgspec.structs import replace

from shellguard.agents.wrappers import Wrapper, unwrapped
from shellguard.analysis.state import State
from shellguard.gate.loop import FLUSH_SECONDS
from shellguard.policy import display
from shellguard.protocol.commands import FAILED, Exit
from shellguard.sandbox.plan import SandboxError
from shellguard.supervisor.command import variables
from shellguard.supervisor.command.command import Command, Descriptors, Refresh
from shellguard.supervisor.command.encounters import Encounters
from shellguard.supervisor.command.explaining import ExplainedLine
from shellguard.supervisor.command.held_shells import HeldShell, hold
from shellguard.supervisor.command.lines import first_state, judge_if_inert, judge_line
from shellguard.supervisor.command.output import Output
from shellguard.supervisor.command.shellargs import ShellArguments
from shellguard.supervisor.contexts import PolicyContext
from shellguard.supervisor.failures import failure_note
from shellguard.system.threads import in_background


class LineByLineCommand(Command):
    """A second thread, the feeder, judges each line and gives it to bash. Only that thread replaces `_context`."""

    def run(self, shell: ShellArguments, wrapper: Wrapper, descriptors: Descriptors, refresh: Refresh) -> Exit:
        """Only an interactive shell tells how each line has ended."""
        self._first_sandbox = self._context.sandbox
        self._held_line = ExplainedLine("", "", only_reads=True, is_held=True)  # the latest
        environment = self._environment()
        self.dropped_variables = variables.dropped(self._request.environ, environment)
        state = first_state(shell, environment, self._request.run.cwd)
        with closing(self._watch_errors(descriptors)) as output:
            held = hold(shell, self._request, descriptors, self._channel)
            if not held.reports_status:
                self._notes.encounters = Encounters(self._session.opened_masks.catch_up(), is_told_soon=False)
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
        return Exit(status=status)

    def _feed(self, shell: HeldShell, state: State, refresh: Refresh, output: Output) -> None:
        fresh_until = 0.0  # till then, a line that only assigns goes by the policy and the sandbox as they were
        try:
            while shell.wait_until_idle():
                self._job.meter.pause()
                self.steps.end_line(lives_on=True, idle=self._job.leader)
                self.recorder.sum_up()
                if shell.reports_status and self._notes.encounters:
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
                state, self._held_line = line.after, ExplainedLine(text.strip(), text, line.only_reads, is_held=True)
                if shell.reports_status:
                    self._notes.encounters = Encounters(self._session.opened_masks.catch_up())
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

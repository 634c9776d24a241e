"""A command whose text is judged whole before any of it runs: that of `-c`, or a script file."""

import os
import time
from contextlib import closing

from shellguard.agents.wrappers import Wrapper, unwrapped
from shellguard.audit.events import ExitEvent
from shellguard.policy.permissions import NewPlace
from shellguard.policy.verdict import CommandVerdict
from shellguard.protocol.commands import Exit, Retry
from shellguard.supervisor.command import variables
from shellguard.supervisor.command.command import Command, Descriptors, Refresh
from shellguard.supervisor.command.encounters import Encounters
from shellguard.supervisor.command.explaining import ExplainedLine
from shellguard.supervisor.command.lines import JudgedLine, first_state, judge_line
from shellguard.supervisor.command.output import UNWATCHED
from shellguard.supervisor.command.retries import make_place
from shellguard.supervisor.command.scripts import read_script
from shellguard.supervisor.command.shellargs import ShellArguments
from shellguard.supervisor.command.worktrees import worktree_command
from shellguard.system import processes
from shellguard.system.messages import plain

_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # bash's statuses for a script


class WholeCommand(Command):
    def run(self, shell: ShellArguments, wrapper: Wrapper, descriptors: Descriptors, refresh: Refresh) -> Exit | Retry:
        cwd, environment = self._request.run.cwd, self._environment()
        self.dropped_variables = variables.dropped(self._request.environ, environment)
        if shell.runs_nothing:
            return Exit(status=self._execute(shell, [], environment, descriptors))
        state = first_state(shell, environment, cwd)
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
        self._notes.encounters = Encounters(self._session.opened_masks.catch_up())
        with closing(UNWATCHED if judged.only_reads else self._watch_errors(descriptors, line.command)) as output:
            status = self._run_admitted(shell, wrapper, operands, environment, descriptors)
            status = self._after_output(status, output)
            is_retried = self._end_line(status, ExplainedLine(wrapper.command, line.command, judged.only_reads), output)
        return Retry() if is_retried else Exit(status=status)

    def _makes_room_for_worktree(self, line: JudgedLine) -> bool:
        """Create its folder, if the policy has made just that writable. The line must then start anew."""
        run, paths = self._request.run, self._context.host_paths
        for each in line.commands:
            command = worktree_command([word or "" for word in each.argv], run.cwd, paths)
            if command and command.path in paths.writable and not os.path.lexists(command.path):
                make_place(NewPlace(command.path, is_folder=True), run.umask)
                return os.path.isdir(command.path)
        return False

    def _run_admitted(
        self,
        shell: ShellArguments,
        wrapper: Wrapper,
        operands: list[str],
        environment: dict[str, str],
        descriptors: Descriptors,
    ) -> int:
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

"""One client's request, from the verdict to the exit status."""

from __future__ import annotations

import os
import re
import resource
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from shellguard.analysis.builtins import BUILTINS
from shellguard.analysis.state import State
from shellguard.analysis.walker import start_state
from shellguard.policy import display
from shellguard.policy.judge import Judge
from shellguard.policy.verdict import Ruling, Verdict
from shellguard.session import limits, retries, wrappers
from shellguard.session.approvals import Question
from shellguard.session.feed import Feed, read_command
from shellguard.session.job import Job
from shellguard.session.preludes import Preludes, probes_in, without
from shellguard.session.request import ClientRequest
from shellguard.session.shellargs import ShellArguments
from shellguard.session.watch import Watch
from shellguard.syntax import MAX_TEXT
from shellguard.system.messages import plain
from shellguard.system.paths import is_within
from shellguard.system.redaction import redact
from shellguard.system.threads import in_background

REFUSED, SYNTAX_ERROR, FAILED = 126, 2, 125
_MAX_ARGUMENT = 128 * 1024 - 1
_SCRIPT_DESCRIPTOR = 200  # or the first free one below it


def _shown(line: wrappers.Wrapper, verdict: Verdict) -> str:
    """The model's command. Whatever else in its wrapper is stopped must not hide behind that."""
    stopped = [each.shown for each in verdict.commands if each.verdict != "allow" and not line.holds(each.span)]
    return f"{line.command}  # and in its wrapper: {'; '.join(stopped)}" if stopped else line.command


def _wrappers_programs(line: wrappers.Wrapper, verdict: Verdict) -> list[str]:
    """A model can write a wrapper too, so the trail must say what one starts."""
    around = [each for each in verdict.commands if not line.holds(each.span)]
    return [redact(each.shown) for each in around if each.argv and each.argv[0] not in BUILTINS][:16]


class Command:
    def __init__(
        self,
        request: ClientRequest,
        shell: ShellArguments,
        descriptors: dict[int, int],
        job: Job,
        refresh: Callable[[], None],
    ) -> None:
        """`refresh` brings the job's setup up to date, for a shell that stays open."""
        self.request = request
        self.shell = shell
        self.descriptors = descriptors
        self.job = job
        self.watch: Watch = job.watch
        self.refresh = refresh
        environ = request.environ
        self.environment = self.watch.setup.environment(environ, request.variables)
        with suppress(OSError):  # bash keeps the spelling of a directory that was reached through a link
            if "PWD" in environ and os.path.samefile(environ["PWD"], request.cwd):
                self.environment["PWD"] = environ["PWD"]
        self.wants_retry = False

    @property
    def judge(self) -> Judge:
        return self.watch.setup.judge(has_gate=self.job.has_gate)

    def run(self, wrapper: wrappers.Wrapper, preludes: Preludes) -> int:
        shell = self.shell
        state = start_state(self.environment, self.request.cwd, shell.arguments)
        state = msgspec.structs.replace(
            state, exits_on_error=shell.exits_on_error, is_open=shell.is_interactive or "-l" in shell.options
        )
        if shell.runs_nothing:
            return self._execute([])
        if shell.script in ("/dev/stdin", "/dev/fd/0") or (shell.text is None and shell.script is None):
            return self._run_fed(state)
        text, operands = shell.text, ["-c", "--", shell.text or "", *shell.arguments]
        if text is None:
            try:
                text, operands = self._script(shell.script or "")
            except OSError as error:
                self.watch.note(f"bash: {plain(shell.script or '')}: {error.strerror}\n")
                return 127 if isinstance(error, FileNotFoundError) else 126
            line = wrappers.unwrapped(text)
        elif prelude := preludes.of(wrapper, state, self.judge):
            line, state = wrappers.unwrapped(wrapper.command), prelude.state
            self.watch.probes = [probe.argv for probe in prelude.probes]
        else:
            line = wrapper
        status, _ = self._admit(line, state, self.request.cwd)
        if status is not None:
            return status
        started = time.monotonic()
        temporary = self.watch.setup.sandbox.confinement.temporary
        is_moved = not self.request.judged_as and wrapper.needs_room(temporary, self.request.environ)
        if is_moved:
            operands[2] = wrapper.moved(temporary, "/tmp" if self.watch.has_mounts else temporary)
        status = self._execute(operands)
        if is_moved:
            wrapper.hand_back(temporary)
        self.watch.record(
            "exit", status=status if status >= 0 else 128 - status, seconds=round(time.monotonic() - started, 3)
        )
        if status != 0:
            self.watch.flush()
            root = self.watch.setup.sandbox.root
            if note := limits.file_size_note(
                self.watch.setup.policy, status, [root + path for path in self.watch.written]
            ):
                self.watch.note(note)
            if self.watch.hint_on_failure:
                self.watch.note(f"shellguard: {plain(self.watch.hint_on_failure)}\n")
            self.wants_retry = retries.explain_failure(self.watch, wrapper.command)
        return status

    def _script(self, name: str) -> tuple[str, list[str]]:
        """A script's text, and the operands that make bash run that text."""
        path = os.path.join(self.request.cwd, name)
        inherited = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", path)
        inside = self.watch.setup.sandbox.root + os.path.realpath(path)
        if not inherited and self.judge.path_policy.hiding(os.path.realpath(path)):
            raise PermissionError(13, "the policy hides this file")
        source = (
            os.dup(self.descriptors[int(inherited[1])]) if inherited and int(inherited[1]) in self.descriptors else None
        )
        if inherited and source is None:
            raise FileNotFoundError(2, os.strerror(2))
        is_visible = source is None and os.path.isfile(inside)
        with open(source if source is not None else inside if is_visible else path, "rb") as file:
            content = file.read(MAX_TEXT + 1)
        text = os.fsdecode(content)
        if is_visible:
            return text, ["--", *self.shell.arguments]
        if len(content) <= _MAX_ARGUMENT:
            return text, ["-c", "--", text, *self.shell.arguments]
        outside, inside = self.watch.setup.shared_path(f"script-{self.watch.id}")
        with open(outside, "wb") as copy:
            copy.write(content)
        return text, ["--", inside, *self.shell.arguments[1:]]

    def _admit(self, line: wrappers.Wrapper, state: State, cwd: str) -> tuple[int | None, State]:
        """Judge a line and get it approved. Returns the status of its refusal, or None, and the state after it."""
        verdict, after = self.judge.follow(line.whole, state)
        if probes := [probe for probe in probes_in(verdict, self.judge) if not line.holds(probe.span)]:
            verdict, self.watch.probes = without(verdict, probes), [probe.argv for probe in probes]
        text = _shown(line, verdict)
        subject, ruling, via = display.deciding(verdict, text)
        rows = [("via", " > ".join(via))] if via else []
        asked = [command.shown for command in verdict.commands if command.verdict == "ask"]
        key: tuple[str, ...] = ("line", text, cwd, *asked)  # what a wrapper sets can change what the same text does
        if verdict.verdict == "allow" and (stray := self._stray_directory(verdict, line, cwd, after)):
            subject, ruling, key = text, stray, ("directory", cwd)
        is_admitted = ruling.verdict == "allow"
        if ruling.verdict == "ask":
            rows += [("also", other) for other in asked if other != subject][:8]
            whole = [("line", text)] if text.strip() != subject else []
            grant, offer = self.watch.ask(Question(key, text, ruling, cwd), rows + whole, f"needs approval: {subject}")
            is_admitted, rows = grant is not None, rows + offer
        outcome = {
            "verdict": ruling.verdict,
            "rule": ruling.rule,
            **({"approved": is_admitted} if ruling.verdict == "ask" else {}),
            **({"wrapper": programs} if (programs := _wrappers_programs(line, verdict)) else {}),
        }
        self.watch.record(
            "command", text=redact(text), cwd=cwd, agent=self.watch.agent, deferred=verdict.deferred, **outcome
        )
        if self.watch.channel.fatal_signal:
            return -self.watch.channel.fatal_signal, state
        if is_admitted:
            self.watch.begin(verdict)
            return None, after
        status = {"syntax": SYNTAX_ERROR, "internal": FAILED}.get(verdict.error.kind if verdict.error else "", REFUSED)
        self.watch.channel.send("note", display.refusal(subject, ruling, rows))
        self.watch.record("exit", status=status)
        return status, state

    def _stray_directory(self, verdict: Verdict, line: wrappers.Wrapper, cwd: str, after: State) -> Ruling | None:
        path_policy = self.judge.path_policy
        if (
            not path_policy.policy.filesystem.project_root_only
            or is_within(cwd, path_policy.project)
            or path_policy.is_writable(cwd)
        ):
            return None
        commands = [command for command in verdict.commands if line.holds(command.span)]
        first = commands[0].argv if commands else ["cd"]
        is_back = any(is_within(each, path_policy.project) for each in after.cwds)
        if first[:1] == ["cd"] and (len(commands) <= 1 or is_back):
            return None
        key = "filesystem.project_root_only"
        reason = f"The working directory {cwd} is outside the project."
        return Ruling("ask", key, path_policy.policy.origin(key), reason, f"Go back first: cd {path_policy.project}")

    def _execute(self, operands: list[str], more: dict[int, int] | None = None) -> int:
        request, setup = self.request, self.watch.setup
        descriptors = {n: fd for n, fd in self.descriptors.items() if n not in request.on_terminal} | (more or {})
        # Bash reads .bashrc when stdin is a socket, as it often is under an agent.
        options = [*([] if self.shell.is_interactive else ["--norc"]), *self.shell.options]
        job = {
            "program": setup.bash,
            "argv": ["bash", *options, *operands],
            "environment": self.environment,
            "cwd": request.cwd,
            "umask": request.umask,
            "numbers": list(descriptors),
            "on_terminal": request.on_terminal,
            "terminal_modes": request.terminal_modes,
            "terminal_size": request.terminal_size,
            "ignored_signals": request.ignored_signals,
            "limits": request.resources.limits_under(setup.policy),
            "niceness": request.resources.niceness,
            "processors": request.resources.processors,
        }
        self.job.meter.restart()
        self.job.start(job, list(descriptors.values()))
        for descriptor in [*(more or {}).values(), *self.descriptors.values()]:
            os.close(descriptor)
        self.descriptors.clear()
        return self.job.wait()

    def _run_fed(self, state: State) -> int:
        """A script on stdin, or an interactive shell."""
        feed = Feed()
        stdin = os.dup(self.descriptors[0]) if 0 in self.descriptors else os.open(os.devnull, os.O_RDONLY)
        highest = min(_SCRIPT_DESCRIPTOR, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 1)
        number = next((each for each in range(highest, 2, -1) if each not in self.descriptors), highest + 1)
        in_background(self._feed, feed, number, stdin, state)
        try:
            return self._execute(["--", f"/dev/fd/{number}", *self.shell.arguments[1:]], {number: feed.script})
        finally:
            feed.stop()

    def _feed(self, feed: Feed, number: int, stdin: int, state: State) -> None:
        prompts = self.request.prompts or 0 in self.request.on_terminal
        given = f"exec {number}<&-; BASH_ARGV0=bash; " + "trap 'break 999 2>/dev/null' INT; " * prompts
        try:
            # The first command shares its line with that, so that line numbers hold. Until then bash only waits.
            while feed.give(given if given.endswith(" ") else given + " "):
                self.job.meter.pause()
                cwd = self._shell_directory(state)
                text = (
                    self.watch.channel.request("prompt", cwd)
                    if prompts
                    else read_command(lambda: feed.read_line(stdin))
                )
                if not text:
                    return
                self.refresh()
                self.watch.setup.environment(self.request.environ, self.request.variables)  # renews git's files
                self.watch.cwd = cwd
                status, state = self._admit(wrappers.unwrapped(text), msgspec.structs.replace(state, cwds=(cwd,)), cwd)
                self.job.meter.restart()
                if status is None:
                    self.watch.flush()
                    given = text if text.endswith("\n") else text + "\n"
                else:
                    ends = status != REFUSED and not prompts
                    given = (f"builtin exit {status}" if ends else f"(builtin exit {status})") + "\n" * max(
                        text.count("\n"), 1
                    )
        except Exception as error:  # a policy that broke, for one: nothing more may run
            self.watch.channel.send("note", f"shellguard: {error}\n")
            feed.give(f"builtin exit {FAILED}\n")
        finally:
            feed.close()
            os.close(stdin)

    def _shell_directory(self, state: State) -> str:
        try:
            return os.readlink(f"/proc/{self.job.leader}/cwd")
        except OSError:
            return state.cwds[0]

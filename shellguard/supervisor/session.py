"""A session: one project, its sandboxes, its grants, and the commands that run in it."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import Struct

from shellguard import __version__
from shellguard.agents import recognition
from shellguard.agents.adapters import claude
from shellguard.agents.preludes import Preludes
from shellguard.agents.wrappers import Wrapper
from shellguard.audit.otlp.sink import OtlpSink
from shellguard.audit.sinks import TrailFile, timestamp
from shellguard.audit.trail import Trail
from shellguard.gate.traffic import Traffic
from shellguard.network.callers import Caller
from shellguard.policy import display
from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.loading import request_for, require_narrow_root
from shellguard.policy.rules.authorship import Authorship
from shellguard.policy.sources import Request
from shellguard.policy.verdict import Ruling
from shellguard.protocol import folders
from shellguard.protocol.commands import FAILED, SYNTAX_ERROR, Begun, Exit, Retry, Run
from shellguard.protocol.control import Start, Status
from shellguard.protocol.launches import launch_of
from shellguard.protocol.presence import ConsolePresence
from shellguard.sandbox.masks import OpenedMasks
from shellguard.sandbox.pool import SandboxPool
from shellguard.sandbox.spawner.handle import has_commands
from shellguard.supervisor.approvals import Approvals
from shellguard.supervisor.channel import Channel
from shellguard.supervisor.command import retries
from shellguard.supervisor.command.agents import AgentCommand
from shellguard.supervisor.command.checkouts import SessionCheckouts
from shellguard.supervisor.command.command import Command
from shellguard.supervisor.command.consent import Grants
from shellguard.supervisor.command.job import SandboxEndedError
from shellguard.supervisor.command.line_by_line import LineByLineCommand
from shellguard.supervisor.command.parts import SessionParts
from shellguard.supervisor.command.shellargs import ShellArguments, UsageError, read_shell_arguments
from shellguard.supervisor.command.steps import SessionUndo
from shellguard.supervisor.command.whole import WholeCommand
from shellguard.supervisor.contexts import ContextCache, PolicyContext
from shellguard.supervisor.credentials import SessionCredentials, SessionLogin
from shellguard.supervisor.failures import failure_note
from shellguard.supervisor.logins.https import HttpsLogins
from shellguard.supervisor.logins.remotes import SessionRemotes
from shellguard.supervisor.logins.ssh import SshLogins
from shellguard.supervisor.outreach import Outreach
from shellguard.supervisor.request import ClientRequest, Options, environ_of
from shellguard.supervisor.resources import Resources
from shellguard.system import processes
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import plain
from shellguard.system.transactions.recovery import recover
from shellguard.undo.store import Store


class _Nobody:
    """Stands for the command behind a connection when none is running."""

    id = ""

    def permits_host(self, host: str, subject: str, ruling: Ruling) -> bool:
        return False

    def note(self, text: str) -> None:
        """There is no stderr to write to. The audit trail has the refusal."""


class Served(Struct, frozen=True):
    reply: Exit | Retry | None  # the client's last message. With none, the client says that the session has ended
    command: Command | None  # if it got as far as the sandbox, where it may have left something running


class Session:
    """Every connection's thread comes here.

    `_preparing` is for the contexts and the pool, and may be held for as long as a sandbox takes to start. `_lock` is
    for the counts and the list of commands, and is never held across a wait. The rest is constant, or locks itself.
    """

    def __init__(self, start: Start, earlier: folders.Identity | None) -> None:
        """`earlier` is of the session that this one carries on."""
        first, name, environ = start.first, start.name, environ_of(start.first.environment)
        wanted = request_for(environ, first.cwd, project=earlier.project if earlier else first.options.project)
        require_narrow_root(wanted)
        launch = launch_of(environ)
        identifier = f"{name}-{os.urandom(3).hex()}" if name else os.urandom(5).hex()
        if agent := launch.confined if first.options.is_agent else None:
            name = environ["SHELLGUARD_SESSION"]
            identifier = folders.agents_id(name)
        self._is_confined_agent = agent is not None
        self.identity = folders.Identity(
            id=earlier.id if earlier else identifier,
            name=name,
            pid=os.getpid(),
            project=wanted.project,
            # A relative SHELLGUARD_POLICY must not follow a later `cd`.
            first_directory=earlier.first_directory if earlier else first.cwd,
        )
        self.owner = first.options.parent or launch.owner or start.owner
        self.is_private = first.options.is_private
        self._is_review = bool(first.options.parent)  # then the project's path may lead to the copy
        original = first.options.original or launch.original or wanted.project
        is_copy = self._is_review or original != wanted.project
        outreach = Outreach()
        self._otlp = OtlpSink()
        trail = Trail([TrailFile(environ), self._otlp, outreach], session=self.identity.id, project=original)
        store = Store.of(wanted.state_dir, wanted.project)
        undo = SessionUndo(store=store, session=self.identity.id, project=wanted.project, outreach=outreach)
        self.approvals = Approvals(trail, ConsolePresence(environ))
        self.traffic = Traffic()
        self._authorship = Authorship()
        self._remotes = SessionRemotes(wanted.project, environ, is_copy=is_copy)
        self._parts = SessionParts(
            trail=trail,
            approvals=self.approvals,
            preludes=Preludes(),
            unstaged=Unstaged(),
            opened_masks=OpenedMasks(os.path.join(start.folder, "shared")),
            checkouts=SessionCheckouts.begin(wanted.project, start.folder, wanted.state_dir),
            remotes=self._remotes,
            traffic=self.traffic,
            undo=None if is_copy else undo,
            agent=recognition.agent_named([name, *processes.arguments(self.owner)[:3]]),
            outlives_command=agent is not None or not self.is_private,
        )
        self._preparing = threading.Lock()
        self._pool = SandboxPool(start.folder, trail, self._caller_of, launch.temporary)
        logins: list[SessionLogin] = [HttpsLogins(self._remotes), SshLogins(self._remotes, trail, self._caller_of)]
        self._credentials = SessionCredentials(trail, logins)
        self._contexts = ContextCache(self._pool, self._authorship, self._parts.unstaged, self._credentials, agent)
        self._named_limits: set[str] = set()  # that a caller has been warned of
        self._lock = threading.RLock()  # a signal may end the session in a thread that holds it
        self._commands: list[Command] = []  # that run, or have left something running
        self._latest: Command | None = None
        self._clients = 0  # that wait
        self._count = 0
        self._has_run_for_model = False
        self._is_closing = False
        self._started = self._last_command = timestamp()
        self.last_active = time.monotonic()

    def add_client(self) -> None:
        """One whose request is about to be `run`."""
        with self._lock:
            self._clients += 1
            self._count += 1
            self._last_command = timestamp()

    def idle_seconds(self) -> float:
        with self._lock:
            return 0 if self._clients else time.monotonic() - self.last_active

    def can_hand_over(self) -> bool:
        """Whether another supervisor could carry on with nothing lost."""
        with self._lock:
            if self._clients or not self._count:
                return False
        with self._preparing:
            holds_files = self._pool.holds_files_in_memory()
        return self.approvals.is_empty() and self._authorship.is_empty() and not holds_files and not has_commands()

    def check_ahead(self) -> PolicyContext | None:
        """The last command's context, if it needs no change. It then serves the client that has just connected."""
        if not self._preparing.acquire(blocking=False):
            return None
        try:
            return self._contexts.unchanged_latest()
        except OSError:
            return None  # `run` meets it again, and says so
        finally:
            self._preparing.release()

    def run(self, run: Run, resources: Resources, channel: Channel, checked: PolicyContext | None) -> Served:
        """Serve a request until its bash has ended. Whatever goes wrong becomes a note and a status."""
        channel.send(Begun())
        descriptors = dict(zip(run.numbers, run.descriptors, strict=True))
        command = None
        reply: Exit | Retry | None
        try:
            shell = read_shell_arguments(run.arguments)
            request = ClientRequest.of(run)
            wrapper = recognition.recognize(run.options.judged_as or shell.text or "")
            retry = retries.approved_retry(self.approvals, wrapper.command, run.cwd, run.umask)
            options = request.options | self._start_up_options(request, wrapper)
            options = retries.with_approvals(options, self.approvals.permissions, retry)

            def prepare(unchanged: PolicyContext | None = None) -> PolicyContext:
                return self._prepare(request, options, resources, channel, unchanged)

            context = prepare(None if retry.places else checked)
            grants = Grants(
                partial(self._policy_request, request, request.options), request.environ, context.policy.lock_on
            )
            kind = self._command_type(shell)
            command = kind(request, resources, channel, self._parts, context, retry=retry, grants=grants)
            self._otlp.send_to(context.policy.audit.otlp_endpoint, request.environ, command=command.recorder.command)
            with self._lock:
                self._commands.append(command)
                self._latest = command
            reply = command.run(shell, wrapper, descriptors, prepare)
        except UsageError as error:
            channel.note(f"shellguard: {plain(str(error))}\n")
            reply = Exit(status=SYNTAX_ERROR)
        except Exception as error:
            if self._is_closing and isinstance(error, SandboxEndedError):
                reply = None  # the process may exit between a note and a reply, and the caller would be told twice
            else:
                channel.note(failure_note(error))
                reply = Exit(status=FAILED)
        for descriptor in descriptors.values():
            os.close(descriptor)
        if command:
            command.recorder.flush()
            self._authorship.settle()
        with self._lock:
            self._clients -= 1
            self.last_active = time.monotonic()
        return Served(reply, command)

    def linger(self, command: Command) -> None:
        """Go on judging what a command has left running, once its client has been let go."""
        try:
            command.linger()
        finally:
            self._otlp.forget(command.recorder.command)
            with self._lock:
                self._commands.remove(command)

    def close(self) -> None:
        self._is_closing = True
        for command in self._running():
            command.give_up_waiting()
        self._pool.close()
        self._credentials.close()
        self._remotes.close()
        for command in self._running():
            command.recorder.sum_up()
            command.recorder.flush()
            command.steps.close()
            command.steps.prune()

    def write_steps(self) -> None:
        for command in self._running():
            command.steps.write()

    def begin_step(self, text: str) -> bytes:
        """The confined agent is about to run a command or a tool. Returns the environment that it began with."""
        if not isinstance(agent := self._latest, AgentCommand):
            return b""
        with self._preparing, suppress(ShellguardError):  # its commands say what is wrong with the policy
            request = self._policy_request(agent.request, agent.request.options)
            for warning in self._contexts.keep_up(request, agent.request.environ):
                agent.consent.note(display.warning(warning))
        agent.begin_step(text)
        return processes.pack_environment(agent.environment)

    def status(self) -> Status:
        identity = self.identity
        with self._lock:
            status = Status(
                id=identity.id,
                name=identity.name or None,
                pid=identity.pid,
                owner=self.owner or None,
                project=identity.project,
                shellguard=__version__,
                started=self._started,
                last_command=self._last_command,
                commands=self._count,
                running=len(self._commands),
                pending=self.approvals.pending(),
                dropped_variables=self._latest.dropped_variables if self._latest else [],
            )
        if (context := self._contexts.latest) is None:
            return status
        sandbox, undo = context.sandbox, self._parts.undo
        scan_failures = [undo.scan_failure] if undo and undo.scan_failure else []
        return status.replace(
            backend=sandbox.name,
            mode=context.policy.sandbox.mode,
            network=context.policy.network.mode,
            gate=sandbox.has_gate,
            gate_sees_files=sandbox.sees_files,
            capture=sandbox.network.capture_failure == "",
            capture_failure=sandbox.network.capture_failure,
            warnings=[*sandbox.warnings, *sandbox.gaps(), *sandbox.git_gaps(), *scan_failures],
        )

    def _command_type(self, shell: ShellArguments) -> type[Command]:
        if self._is_confined_agent:
            return AgentCommand
        return LineByLineCommand if shell.reads_stdin else WholeCommand

    def _running(self) -> list[Command]:
        """Newest first."""
        with self._lock:
            return self._commands[::-1]

    def _caller_of(self, find_inode: Callable[[], str]) -> Caller:
        commands = self._running()
        if len(commands) > 1:  # finding a socket takes milliseconds
            inode = find_inode()
            commands = (
                [each for each in commands if each.has_connected(inode)]
                or [each for each in commands if each.holds_socket(inode)]
                or [each for each in commands if each.has_client]
            )
        return commands[0].consent if commands else _Nobody()

    def _start_up_options(self, request: ClientRequest, wrapper: Wrapper) -> Options:
        with self._lock:
            is_starting_up = not self._has_run_for_model
            self._has_run_for_model |= wrapper.command != wrapper.whole
        return claude.start_up_options(request.run.arguments, request.environ) if is_starting_up else {}

    def _policy_request(self, request: ClientRequest, options: Options) -> Request:
        return request_for(
            request.environ,
            request.run.cwd,
            policy=request.policy,
            base=self.identity.first_directory,
            project=self.identity.project,
            options=options,
            original=request.original,
        )

    def _prepare(
        self,
        request: ClientRequest,
        options: Options,
        resources: Resources,
        channel: Channel,
        checked: PolicyContext | None,
    ) -> PolicyContext:
        project = self.identity.project
        if not os.path.isdir(project):
            raise ShellguardError(
                f"the project {project} has been moved or deleted since this session began. Ask the user to run "
                "`shellguard stop`, and to start the agent again in the project's new place."
            )
        wanted = self._policy_request(request, options)
        with self._preparing:
            for notice in [] if self._is_review else recover(wanted.state_dir, project):
                channel.note(display.warning(notice))
            prepared = self._contexts.prepare(wanted, request.environ, checked)
            self._otlp.send_to(prepared.context.policy.audit.otlp_endpoint, request.environ)
            self._remotes.before_command(prepared.context.host_paths, prepared.context.sandbox)
            stricter = [name for name in resources.out_of_reach() if name not in self._named_limits]
            self._named_limits.update(stricter)
        kept = "commands keep the stricter `{}` of this session's first, until nothing else runs in it."
        for warning in (*prepared.warnings, *map(kept.format, stricter)):
            channel.note(display.warning(warning))
        return prepared.context

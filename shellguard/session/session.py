"""A session: one project, its sandboxes, its grants, and the commands that run in it."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from typing import Any

from shellguard import __version__
from shellguard.audit.trail import Trail, timestamp
from shellguard.network.gateway import Caller
from shellguard.policy import display
from shellguard.policy.loading import request_for, require_narrow_root
from shellguard.policy.verdict import Ruling
from shellguard.sandbox.running import has_commands
from shellguard.session import folders, limits, retries, wrappers
from shellguard.session.approvals import Approvals
from shellguard.session.channel import Channel
from shellguard.session.command import FAILED, SYNTAX_ERROR, Command
from shellguard.session.job import Job
from shellguard.session.launches import launch_of
from shellguard.session.preludes import Preludes
from shellguard.session.request import ClientRequest
from shellguard.session.setup import Setup
from shellguard.session.setups import Setups
from shellguard.session.shellargs import UsageError, read_shell_arguments
from shellguard.session.watch import Watch
from shellguard.system import processes
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import plain
from shellguard.system.transactions.recovery import recover

_YIELD_SECONDS = 0.002  # the client and its caller get the processors before the next slot is forked


class _Nobody:
    """Stands for the command behind a connection when none is running."""

    id = ""

    def permits_host(self, host: str, subject: str, ruling: Ruling) -> bool:
        return False

    def note(self, text: str) -> None:
        """There is no stderr to write to. The audit trail has the refusal."""


def _cause(error: Exception) -> str:
    if isinstance(error, OSError):
        return limits.explained(error)
    return str(error) if isinstance(error, ShellguardError) else f"internal error: {error!r}"


class Session:
    def __init__(
        self, folder: str, name: str, owner: int, first: ClientRequest, earlier: folders.Identity | None = None
    ) -> None:
        """`earlier` is of the session that this one carries on."""
        self.id = earlier.id if earlier else f"{name}-{os.urandom(3).hex()}" if name else os.urandom(5).hex()
        self.name = name
        wanted = request_for(first.environ, first.cwd, project=earlier.project if earlier else first.project)
        require_narrow_root(wanted)
        self.project = wanted.project
        launch = launch_of(first.environ)
        self.owner = first.parent or launch.owner or owner
        self._agent = wrappers.agent_named([name, *processes.arguments(self.owner)[:3]])
        self._preludes = Preludes()
        self._has_run_for_model = False
        # A relative SHELLGUARD_POLICY must not follow a later `cd`.
        first_directory = earlier.first_directory if earlier else first.cwd
        self.identity = folders.Identity(self.id, name, os.getpid(), self.project, first_directory)
        self.is_private = first.is_private
        self.trail = Trail(first.environ, self.id)
        self.approvals = Approvals(self.trail, lambda: folders.has_console(first.environ))
        self.setups = Setups(folder, self.trail, self._caller_of, launch.temporary)
        self.requests: list[ClientRequest] = []  # whose clients wait
        self._jobs: list[Job] = []  # that run, or have left something running
        self._said: set[str] = set()
        self._is_review = bool(first.parent)  # then the project's path may lead to the copy
        self.last_active = time.monotonic()
        self._lock = threading.Lock()
        self._started = self._last_command = timestamp()
        self._count = 0

    @property
    def watches(self) -> list[Watch]:
        return [job.watch for job in self._jobs[:]]

    def _caller_of(self, find_inode: Callable[[], str]) -> Caller:
        jobs = self._jobs[::-1]
        if len(jobs) < 2:  # finding a socket takes milliseconds
            return jobs[0].watch if jobs else _Nobody()
        inode = find_inode()
        owners = (
            [job for job in jobs if inode in job.watch.connections.sockets]
            or [job for job in jobs if any(f"socket:[{inode}]" in processes.open_files(pid) for pid in job.members())]
            or [job for job in jobs if job.watch.channel.is_open]
        )
        return owners[0].watch if owners else _Nobody()

    def can_hand_over(self) -> bool:
        """Whether another supervisor could carry on with nothing lost."""
        remembers = not self.approvals.is_empty() or not self.setups.authorship.is_empty()
        return bool(self._count) and not (
            self.requests or remembers or self.setups.hold_files_in_memory() or has_commands()
        )

    def check_ahead(self) -> Setup | None:
        """The last command's setup, if it needs no change. It then serves the client that has just connected."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            return self.setups.unchanged_latest()
        finally:
            self._lock.release()

    def _setup(
        self, request: ClientRequest, channel: Channel, more: dict[str, tuple[Any, str]], checked: Setup | None = None
    ) -> Setup:
        if not os.path.isdir(self.project):
            raise ShellguardError(
                f"the project {self.project} has been moved or deleted since this session began. Ask the user to run "
                "`shellguard stop`, and to start the agent again in the project's new place."
            )
        environ = request.environ
        options = {**request.options, **more}
        wanted = request_for(
            environ,
            request.cwd,
            policy=request.policy,
            base=self.identity.first_directory,
            project=self.project,
            options=options,
            original=request.original,
        )
        with self._lock:
            recovered = [] if self._is_review else recover(wanted.state_dir, self.project)
            for notice in recovered:
                channel.send("note", display.warning(notice))
            setup, notices = self.setups.get(wanted, environ, checked)
        for name in set(request.resources.out_of_reach()) - self._said:
            self._said.add(name)
            notices.append(
                f"commands keep the stricter `{name}` of this session's first, until nothing else runs in it."
            )
        for notice in notices:
            channel.send("note", display.warning(notice))
        return setup

    def run(
        self,
        request: ClientRequest,
        descriptors: dict[int, int],
        channel: Channel,
        finish: Callable[[], None],
        checked: Setup | None,
    ) -> None:
        """Serve a request to its end. `finish` is called before the client is let go."""
        self._count += 1
        self._last_command = timestamp()
        channel.send("begun")
        job, received = None, request
        wants_retry = False
        try:
            shell = read_shell_arguments(request.arguments)
            request = request.as_launched()
            wrapper = wrappers.recognize(request.judged_as or shell.text or "")
            more = retries.granted_options(self.approvals, wrapper.command, request.cwd, request.umask)
            if not self._has_run_for_model:
                more = more or wrappers.start_up_options(request.arguments, request.environ)
                self._has_run_for_model = wrapper.command != wrapper.whole
            setup = self._setup(request, channel, more, checked)
            watch = Watch(setup, channel, self.trail, self.approvals, request.approve, request.cwd)
            watch.outlives, watch.agent = not self.is_private, self._agent
            job = Job(setup.sandbox.slot(), watch, bool(request.on_terminal))
            self._jobs.append(job)
            command = Command(
                request, shell, descriptors, job, lambda: watch.follow(self._setup(request, channel, more))
            )
            status = command.run(wrapper, self._preludes)
            wants_retry = command.wants_retry
        except UsageError as error:
            status = SYNTAX_ERROR
            channel.send("note", f"shellguard: {plain(str(error))}\n")
        except Exception as error:
            status = FAILED
            channel.send("note", f"shellguard: {plain(_cause(error))}\n")
        for descriptor in descriptors.values():
            os.close(descriptor)
        if job:
            job.watch.flush()
            self.setups.authorship.settle()
        self.requests.remove(received)
        if not wants_retry:
            finish()
        channel.send(*(["retry"] if wants_retry else ["exit", status]))
        channel.close()
        self.last_active = time.monotonic()
        if job:
            time.sleep(_YIELD_SECONDS)
            job.watch.setup.sandbox.prepare()
            job.linger()
            self._jobs.remove(job)

    def status(self) -> dict[str, Any]:
        setup = self.setups.latest
        return {
            "id": self.id,
            "name": self.name or None,
            "pid": os.getpid(),
            "owner": self.owner or None,
            "project": self.project,
            "shellguard": __version__,
            "started": self._started,
            "last_command": self._last_command,
            "commands": self._count,
            "running": len(self.watches),
            "backend": setup and setup.sandbox.backend.name,
            "mode": setup and setup.policy.sandbox.mode,
            "network": setup and setup.policy.network.mode,
            "gate": bool(setup and setup.sandbox.has_gate),
            "capture": bool(setup and setup.gateway and not setup.gateway.capture_failure),
            "capture_failure": setup and setup.gateway and setup.gateway.capture_failure,
            "warnings": [*setup.warnings, *setup.gaps(), *setup.git_gaps()] if setup else [],
            "pending": self.approvals.pending(),
        }

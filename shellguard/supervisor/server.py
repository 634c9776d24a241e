"""The supervisor's process: it owns a session's folder and socket, and ends with the agent that it belongs to."""

from __future__ import annotations

import errno
import gc
import os
import select
import signal
import socket
import stat
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from msgspec.structs import replace

from shellguard.client import shim
from shellguard.protocol import control, folders, wire
from shellguard.protocol.commands import FAILED, Exit, Note, Retry, Run
from shellguard.protocol.hooks import CallHook
from shellguard.supervisor.channel import Channel
from shellguard.supervisor.contexts import PolicyContext
from shellguard.supervisor.failures import failure_note
from shellguard.supervisor.peers import is_trusted_peer, peer_pid
from shellguard.supervisor.request import environ_of
from shellguard.supervisor.resources import Resources, lift_soft_limits
from shellguard.supervisor.session import Session
from shellguard.system import linux, locations, logs, processes
from shellguard.system.errors import ShellguardError
from shellguard.system.managed_programs import hook_arguments
from shellguard.system.threads import in_background

IDLE_SECONDS = 8 * 3600
_REQUESTS = (Run, CallHook, control.GetStatus, control.Approve, control.WriteSteps, control.BeginStep, control.Stop)
_SPARE_THREADS = 3
_SWEEP_AFTER_SECONDS = 2  # so that it does not slow the first command


def main() -> None:
    """Reads `Start` from the socket on stdin, and answers there."""
    supervisor = None
    with socket.socket(fileno=os.dup(0)) as starter:
        if (start := wire.receive(starter, control.Start)) is None:
            return
        try:
            supervisor = Supervisor.claim(start)
            started = control.Started(is_taken=supervisor is None)
        except (OSError, ShellguardError) as error:
            started = control.Started(failure=str(error))
        except Exception as error:
            started = control.Started(failure=logs.internal_error(error, "a supervisor could not start"))
        null = os.open(os.devnull, os.O_RDWR)
        for number in (0, 1, 2):
            os.dup2(null, number)
        with suppress(OSError):
            wire.send(starter, started)
    if supervisor:
        supervisor.serve()


class Supervisor:
    """The main thread waits for the end. Each connection has a thread, which is then its command's own."""

    def __init__(self, folder: str, session: Session) -> None:
        self._folder = folder
        self._session = session
        self._ending = threading.RLock()  # no command is taken on while the session ends
        self._is_ending = False
        self._counting = threading.Lock()
        self._accepting = 0  # threads
        self._listener = socket.socket(socket.AF_UNIX)
        os.chdir(folder)  # a socket's address is short
        self._listener.bind("socket")
        os.chmod("socket", 0o600)
        os.chdir("/")
        self._listener.listen(1024)

    @classmethod
    def claim(cls, start: control.Start) -> Supervisor | None:
        """None if another supervisor has the session."""
        os.umask(0o077)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        lift_soft_limits()
        earlier = folders.read_identity(start.folder)
        earlier = earlier if earlier and earlier.is_handed_over else None
        session = Session(start, earlier)
        kept = (folders.OWN_TEMPORARY, folders.HOST_TEMPORARY) if earlier else ()
        if not session.is_private:
            with suppress(ShellguardError):  # the command says that there is no bash
                shim.renew_existing(environ_of(start.first.environment), start.first.cwd)
        try:
            return cls._occupy(start.folder, session, kept)
        except OSError as error:
            state = os.path.dirname(os.path.dirname(start.folder))
            raise ShellguardError(
                f"cannot write in {state}: {error.strerror}. Ask the user to mend that, or to set XDG_STATE_HOME."
            ) from None

    @classmethod
    def _occupy(cls, folder: str, session: Session, kept: tuple[str, ...]) -> Supervisor | None:
        if folders.lock(locations.make_private_dir(folder)) is None:
            with suppress(FileNotFoundError):
                if not os.stat(folder + "/socket").st_mode & stat.S_IWUSR:  # so waiting for its holder is no use
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            return None
        folders.empty(folder, kept)  # of what a supervisor that crashed has left
        folders.write_identity(folder, session.identity)
        return cls(folder, session)

    def serve(self) -> NoReturn:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._exit())
        gc.freeze()
        try:
            in_background("connection", self._accept)
            in_background("sweeper", self._sweep)
            self._wait_for_end()
        except Exception as error:
            logs.internal_error(error, "the supervisor has failed")
        self._exit()

    def _sweep(self) -> None:
        time.sleep(_SWEEP_AFTER_SECONDS)
        with suppress(OSError):
            folders.sweep(os.path.dirname(self._folder))

    def _wait_for_end(self) -> None:
        session, poller = self._session, select.poll()
        if session.owner and sys.platform == "linux":
            with suppress(OSError):  # a Python that is built for old systems, as conda's is, has no os.pidfd_open
                poller.register(linux.syscall(linux.SYS_PIDFD_OPEN, session.owner, 0), select.POLLIN)
        tidied_at = session.last_active
        while not poller.poll(1000) and not self._is_over():
            if session.last_active != tidied_at and sys.platform == "linux":
                tidied_at = session.last_active
                linux.release_memory()

    def _is_over(self) -> bool:
        if self._session.owner and not processes.is_alive(self._session.owner):
            return True
        return self._session.idle_seconds() > IDLE_SECONDS or not os.path.exists(self._folder + "/socket")

    def _accept(self) -> None:
        """Serve connections in turn. One thread always waits in `accept`, so that no command waits for a new one."""
        while True:
            with self._counting:
                self._accepting += 1
            connection = None
            with suppress(OSError):
                connection = self._listener.accept()[0]
            with self._counting:
                self._accepting -= 1
                is_last = not self._accepting
            if is_last:
                in_background("connection", self._accept)
            if connection:
                self._session.traffic.arrive()
                with connection:
                    self._handle(connection)
                self._session.traffic.settle()
            else:
                time.sleep(0.05)  # out of descriptors for now
            if self._accepting >= _SPARE_THREADS:
                return

    def _handle(self, connection: socket.socket) -> None:
        try:
            if not is_trusted_peer(connection):
                return
            is_early = not wire.has_input(connection)  # the shim connects before it puts its request together
            checked = self._session.check_ahead() if is_early else None
            request = wire.receive(connection, *_REQUESTS)
            if isinstance(request, Run):
                _require_numbered(request)
        except Exception as error:
            if not isinstance(error, FileNotFoundError | ProcessLookupError):  # else the peer has gone
                _tell(connection, Note(text=failure_note(error)), Exit(status=FAILED))
            return
        match request:
            case Run() if hook_arguments(request.arguments):
                _close_descriptors(request)
                _tell(connection, Retry())  # the native client leaves the administrator's hook to Python's
            case Run():
                self._run(request, Channel(connection), checked)
            case CallHook():
                from shellguard.supervisor import hooks  # not on the first command's path

                if answer := hooks.answer(request, peer_pid(connection)):
                    _tell(connection, answer)
            case control.GetStatus():
                _tell(connection, self._session.status())
            case control.Approve():
                _tell(connection, self._session.approvals.answer(request.request, request.choice))
            case control.WriteSteps():
                self._session.write_steps()
                _tell(connection, control.StepsWritten())
            case control.BeginStep():
                _tell(connection, control.StepBegun(environment=self._session.begin_step(request.text)))
            case control.Stop():
                with self._ending:
                    self._end()
                    _tell(connection, control.Stopped())
                self._exit()

    def _run(self, run: Run, channel: Channel, checked: PolicyContext | None) -> None:
        session, resources = self._session, Resources.of(run)
        with self._ending:
            if self._is_ending:
                return  # and the client starts another
            if resources.out_of_reach() and session.can_hand_over():
                self._hand_over()
            session.add_client()
        served = session.run(run, resources, channel, checked)
        if served.reply is None:
            self._exit()  # once the session has ended, in whichever thread is ending it
        if session.is_private and not isinstance(served.reply, Retry):
            with self._ending:  # or the main thread, which finds the socket gone, could exit before the reply
                self._end()  # before the client is let go, so that nothing of the command outlives it
                channel.send(served.reply)
        else:
            channel.send(served.reply)
        channel.close()
        session.traffic.settle()
        if served.command:
            session.linger(served.command)
        if self._is_ending:
            self._exit()

    def _hand_over(self) -> None:
        """End, and leave the session to a supervisor that the client starts, and that so has the client's limits."""
        with suppress(OSError):
            folders.write_identity(self._folder, replace(self._session.identity, is_handed_over=True))
            self._end(hands_over=True)
            self._exit()

    def _end(self, *, hands_over: bool = False) -> None:
        with self._ending:
            if not self._is_ending:
                self._is_ending = True
                with suppress(OSError):
                    os.unlink(self._folder + "/socket")
                self._session.close()
                if not hands_over:
                    folders.remove(self._folder)

    def _exit(self) -> NoReturn:
        try:
            self._end()
        except Exception as error:
            logs.internal_error(error, "the session did not end cleanly")
        finally:
            os._exit(0)


def _close_descriptors(run: Run) -> None:
    for descriptor in run.descriptors:
        os.close(descriptor)


def _require_numbered(run: Run) -> None:
    if len(set(run.numbers)) != len(run.numbers) or len(run.numbers) != len(run.descriptors):
        _close_descriptors(run)
        raise wire.ProtocolError("a request does not give each of its descriptors a number of its own")


def _tell(connection: socket.socket, *messages: wire.Message) -> None:
    with suppress(OSError):  # it has gone
        for message in messages:
            wire.send(connection, message)

"""The supervisor process: owns a session's folder and socket, and ends with the agent that it belongs to."""

from __future__ import annotations

import errno
import gc
import os
import select
import signal
import socket
import stat
import struct
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

import msgspec

from shellguard import wire
from shellguard.session import folders, limits
from shellguard.session.channel import Channel, has_spoken
from shellguard.session.request import ClientRequest
from shellguard.session.session import Session
from shellguard.session.setup import Setup
from shellguard.system import linux, locations
from shellguard.system.errors import ShellguardError
from shellguard.system.threads import in_background

IDLE_SECONDS = 8 * 3600
_SPARE_THREADS = 3


def main() -> None:
    """Reads its settings from the socket on stdin, and says there whether it is ready."""
    starter = socket.socket(fileno=os.dup(0))
    (_, settings), _ = wire.receive(starter)
    supervisor = None
    try:
        supervisor = Supervisor.claim(settings)
        said = "ready" if supervisor else "taken"
    except (OSError, ShellguardError) as error:
        said = str(error)
    null = os.open(os.devnull, os.O_RDWR)
    for number in (0, 1, 2):
        os.dup2(null, number)
    with starter, suppress(OSError):
        starter.sendall(os.fsencode(said))
    if supervisor:
        supervisor.serve()


class Supervisor:
    def __init__(self, folder: str, session: Session) -> None:
        self._folder = folder
        self._session = session
        self._ending = threading.RLock()
        self._is_ending = False
        self._counting = threading.Lock()
        self._accepting = 0
        self._listener = socket.socket(socket.AF_UNIX)
        os.chdir(folder)  # a socket's address is short
        self._listener.bind("socket")
        os.chmod("socket", 0o600)
        os.chdir("/")
        self._listener.listen(1024)

    @classmethod
    def claim(cls, settings: dict[str, Any]) -> Supervisor | None:
        """None if another supervisor has the session."""
        folder = settings["folder"]
        os.umask(0o077)
        limits.lift_soft_limits()
        earlier = folders.read_identity(folder)
        earlier = earlier if earlier and earlier.is_handed_over else None
        first = msgspec.convert(settings["request"], ClientRequest)
        session = Session(folder, settings["name"], settings["owner"], first, earlier)
        try:
            return cls._occupy(folder, session, folders.TEMPORARY if earlier else ())
        except OSError as error:
            state = os.path.dirname(os.path.dirname(folder))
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
        session = self._session
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._exit())
        gc.freeze()
        poller = select.poll()
        in_background(self._accept)
        if session.owner and sys.platform == "linux":
            with suppress(OSError):  # a Python that is built for old systems, as conda's is, has no os.pidfd_open
                poller.register(linux.syscall(linux.SYS_PIDFD_OPEN, session.owner, 0), select.POLLIN)
        threading.Timer(2, folders.sweep, [os.path.dirname(self._folder)]).start()
        tidied_at = session.last_active
        while not poller.poll(1000) and not self._is_over():
            if session.last_active != tidied_at and sys.platform == "linux":
                tidied_at = session.last_active
                linux.release_memory()
        self._exit()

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
                in_background(self._accept)
            self._handle(connection) if connection else time.sleep(0.05)
            if self._accepting >= _SPARE_THREADS:
                return

    def _is_over(self) -> bool:
        session = self._session
        try:
            if session.owner:
                os.kill(session.owner, 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
        is_idle = (
            not any(watch.channel.is_open for watch in session.watches)
            and time.monotonic() - session.last_active > IDLE_SECONDS
        )
        return is_idle or not os.path.exists(self._folder + "/socket")

    def _end(self, *, hands_over: bool = False) -> None:
        with self._ending:
            if not self._is_ending:
                self._is_ending = True
                with suppress(OSError):
                    os.unlink(self._folder + "/socket")
                self._session.setups.close()
                for watch in self._session.watches:
                    watch.flush()
                if not hands_over:
                    folders.remove(self._folder)

    def _exit(self) -> NoReturn:
        try:
            self._end()
        finally:
            os._exit(0)

    def _handle(self, connection: socket.socket) -> None:
        with connection, suppress(OSError, ValueError, TypeError):
            try:
                if not _is_outsider(connection):
                    return
                is_early = not has_spoken(connection)  # the shim connects before it puts its request together
                checked = self._session.check_ahead() if is_early else None
                (kind, *details), received = wire.receive(connection)
            except OSError as error:
                if error.errno == errno.EMFILE:
                    _turn_away(connection, limits.explained(error))
                return
            if kind == "run":
                self._run(connection, details, received, checked)
            elif kind == "stop":
                self._end()
                wire.send(connection, ("stopped",))
                self._exit()
            else:
                self._answer(connection, kind, details)

    def _run(self, connection: socket.socket, details: list[Any], received: list[int], checked: Setup | None) -> None:
        try:
            request = msgspec.convert(next(iter(details), None), ClientRequest)
            descriptors = dict(zip(request.numbers, received, strict=True))
        except (ValueError, TypeError, msgspec.ValidationError) as error:
            for descriptor in received:
                os.close(descriptor)
            _turn_away(connection, f"the supervisor cannot read the request: {error}")
            return
        with self._ending:
            if self._is_ending:
                return  # and the client starts another
            if request.resources.out_of_reach() and self._session.can_hand_over():
                self._hand_over()
            self._session.requests.append(request)
        finish = self._end if self._session.is_private else lambda: None
        self._session.run(request, descriptors, Channel(connection), finish, checked)
        if self._is_ending:
            self._exit()

    def _hand_over(self) -> None:
        """End, and leave the session to a supervisor that the client starts, and that so has the client's limits."""
        with suppress(OSError):
            folders.write_identity(self._folder, msgspec.structs.replace(self._session.identity, is_handed_over=True))
            self._end(hands_over=True)
            self._exit()

    def _answer(self, connection: socket.socket, kind: str, details: list[Any]) -> None:
        if kind == "status":
            wire.send(connection, ("status", self._session.status()))
        elif kind == "answer":
            wire.send(connection, ("answered", self._session.approvals.answer(*details)))


def _turn_away(connection: socket.socket, why: str) -> None:
    wire.send(connection, ("note", f"shellguard: {why}\n"))
    wire.send(connection, ("exit", 125))


def _is_outsider(connection: socket.socket) -> bool:
    """Whether the peer is our user, outside every sandbox. A second defence, after hiding the socket."""
    if sys.platform != "linux":
        return True
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return uid == os.getuid() and _confinement(str(pid)) == _own_confinement()


@cache
def _own_confinement() -> tuple[str, bytes]:
    return _confinement("self")


def _confinement(pid: str) -> tuple[str, bytes]:
    with open(f"/proc/{pid}/status", "rb", buffering=0) as file:
        status = file.read()
    filters = status.partition(b"Seccomp_filters:")[2].partition(b"\n")[0]
    return os.readlink(f"/proc/{pid}/ns/pid"), filters

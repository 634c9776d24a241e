"""The supervisor process: owns a session's folder and socket, and ends with the agent that it belongs to."""

from __future__ import annotations

import gc
import os
import resource
import select
import signal
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

import msgspec

from shellguard import locations, wire
from shellguard.errors import ShellguardError
from shellguard.network.relay import in_background
from shellguard.sandbox import linux
from shellguard.session import folders
from shellguard.session.channel import Channel
from shellguard.session.request import ClientRequest
from shellguard.session.session import Session
from shellguard.session.setup import Setup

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
        session = Session(
            folder, settings["name"], settings["owner"], msgspec.convert(settings["request"], ClientRequest)
        )
        lock = folders.lock(locations.make_private_dir(folder))
        if lock is None:
            return None
        folders.empty(folder)  # of what a supervisor that crashed has left
        for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE, resource.RLIMIT_CPU, resource.RLIMIT_AS):
            with suppress(ValueError, OSError):  # the first client's soft limits are its command's only
                resource.setrlimit(kind, (resource.getrlimit(kind)[1],) * 2)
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

    def _end(self) -> None:
        with self._ending:
            if not self._is_ending:
                self._is_ending = True
                with suppress(OSError):
                    os.unlink(self._folder + "/socket")
                self._session.setups.close()
                for watch in list(self._session.watches):
                    watch.flush()
                folders.remove(self._folder)

    def _exit(self) -> NoReturn:
        try:
            self._end()
        finally:
            os._exit(0)

    def _handle(self, connection: socket.socket) -> None:
        with connection, suppress(OSError, ValueError, TypeError):
            if not _is_outsider(connection):
                return
            is_early = not _has_spoken(connection)  # the shim connects before it puts its request together
            checked = self._session.check_ahead() if is_early else None
            (kind, *details), received = wire.receive(connection)
            if kind == "run" and not self._is_ending:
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
            wire.send(connection, ("note", f"shellguard: the supervisor cannot read the request: {error}\n"))
            wire.send(connection, ("exit", 125))
            return
        finish = self._end if self._session.is_private else lambda: None
        self._session.run(request, descriptors, Channel(connection), finish, checked)
        if self._is_ending:
            self._exit()

    def _answer(self, connection: socket.socket, kind: str, details: list[Any]) -> None:
        if kind == "status":
            wire.send(connection, ("status", self._session.status()))
        elif kind == "answer":
            wire.send(connection, ("answered", self._session.approvals.answer(*details)))


def _has_spoken(connection: socket.socket) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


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

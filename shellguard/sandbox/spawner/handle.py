"""A spawner, as the supervisor holds it. What comes from the other end is a sandboxed process's word."""

from __future__ import annotations

import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from msgspec import Struct

from shellguard.protocol import spawning, wire
from shellguard.sandbox.backend import Backend, Placement
from shellguard.sandbox.plan import Confinement, Guard, SandboxError, UnavailableError
from shellguard.sandbox.seccomp import Filters
from shellguard.system import bootstrap, cache, processes
from shellguard.system.threads import in_background

SPAWNER = "shellguard.sandbox.spawner.server"
_START_SECONDS = 30

Introduction = TypeVar("Introduction", spawning.Ready, spawning.SlotReady)


def has_commands() -> bool:
    """Whether anything lives in this process's sandboxes but their own parts. Only Linux can tell."""
    below = processes.descendants([os.getpid()])[1:]
    return sys.platform != "linux" or any(SPAWNER not in processes.arguments(pid) for pid in below)


class Slot(Struct, frozen=True, kw_only=True):
    """A process inside that waits to become a command."""

    connection: socket.socket
    pid: int
    spawner_pid: int
    listener: int | None  # of the gate
    call_names: dict[int, str]  # of the system calls that reach the listener, by number

    def close(self) -> None:
        self.connection.close()
        if self.listener is not None:
            os.close(self.listener)


def _pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair()
    if sys.platform == "linux":
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    return ours, theirs


def _introduction(connection: socket.socket, kind: type[Introduction]) -> Introduction | None:
    """With the process's id as the host knows it, which comes with a byte before the message."""
    connection.settimeout(_START_SECONDS)
    try:
        first, credentials, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(12))
        message = wire.receive(connection, kind) if first == b"!" else None
    except (TimeoutError, ConnectionError):
        return None
    connection.settimeout(None)
    return message.replace(pid=struct.unpack("iII", credentials[0][2])[0]) if message and credentials else message


class Spawner:
    """Any thread may call its methods. `guards` belongs to the pool."""

    def __init__(
        self,
        backend: Backend,
        confinement: Confinement,
        guards: Sequence[Guard],
        filters: Filters,
        placement: Placement,
    ) -> None:
        """Raises SandboxError."""
        self.backend = backend
        self.confinement = confinement
        self._filters = filters
        self._lock = threading.Lock()  # for writing to `_control`, and for `_spare`
        self._spare: socket.socket | None = None
        self._held: list[int] = []
        self._control, theirs = _pair()
        with theirs, tempfile.TemporaryFile(dir=confinement.shared) as errors:
            wrapping = backend.wrap(confinement, guards, [*bootstrap.command(SPAWNER), str(theirs.fileno())], placement)
            try:
                self._process = subprocess.Popen(
                    wrapping.argv,
                    env={},
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    pass_fds=[theirs.fileno(), *wrapping.descriptors],
                    start_new_session=True,
                )
            except OSError as error:
                raise UnavailableError(f"cannot start {wrapping.argv[0]}: {error.strerror}") from None
            finally:
                for descriptor in wrapping.descriptors:
                    os.close(descriptor)
            theirs.close()
            self._tell(spawning.SetUp(static_filter=filters.static, gate_filter=filters.gate))
            ready = _introduction(self._control, spawning.Ready)
            if ready is None:
                self.close()
                errors.seek(0)
                raise backend.explain(errors.read().decode(errors="replace"), confinement)
        self.pid = ready.pid
        self.has_gate = ready.has_gate
        self.sees_files = ready.has_gate and filters.sees_files
        self.has_only_mounts = backend.has_mounts and not self.sees_files
        self.root = ""
        if backend.has_mounts:  # commands are judged by the files that they see
            self._held = [os.open(f"/proc/{self.pid}/{name}", os.O_RDONLY) for name in ("root", "ns/mnt")]
            self.root = f"/proc/{os.getpid()}/fd/{self._held[0]}"
        self._tell(spawning.Proceed())
        self.guards = set(guards[: backend.max_guards])
        self._listed = wrapping.listed
        self._listed_at = cache.stamp(wrapping.listed)
        self.prepare()

    def is_alive(self) -> bool:
        try:
            return self._control.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT) != b""
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def is_current(self) -> bool:
        return self.is_alive() and cache.stamp(self._listed) == self._listed_at

    def serves(self, backend: Backend, confinement: Confinement, filters: Filters) -> bool:
        """Whether a new one would be no different."""
        is_same = (self.backend.name, self.confinement, self._filters) == (backend.name, confinement, filters)
        return is_same and self.is_current()

    def _tell(self, message: wire.Message) -> None:
        with self._lock, suppress(OSError):  # a failure shows as the end of the socket that the reply is to come on
            wire.send(self._control, message)

    def _ask(self, request: spawning.NewSlot | spawning.NewSocket) -> socket.socket:
        """Returns the socket that the replies come on."""
        ours, theirs = _pair()
        self._tell(request.replace(descriptors=[theirs.fileno()]))
        if sys.platform == "darwin":  # it may drop a socket that is closed on its way
            threading.Timer(1, theirs.close).start()
        else:
            theirs.close()
        return ours

    def _swap_spare(self, new: socket.socket | None) -> socket.socket | None:
        with self._lock:
            old, self._spare = self._spare, new
        return old

    def prepare(self) -> None:
        if self._spare is None and (surplus := self._swap_spare(self._ask(spawning.NewSlot()))):
            surplus.close()

    def slot(self) -> Slot:
        """It has a listener if, and only if, there is a gate. Raises SandboxError."""
        for spare in (self._swap_spare(None), None):  # a command may have killed the spare one
            connection = spare or self._ask(spawning.NewSlot())
            if (ready := _introduction(connection, spawning.SlotReady)) is None:
                connection.close()
                continue
            listener = ready.descriptors[0] if ready.descriptors else None
            slot = Slot(
                connection=connection,
                pid=ready.pid,
                spawner_pid=self.pid,
                listener=listener,
                call_names=self._filters.names,
            )
            if (listener is not None) == self.has_gate and not wire.has_input(connection):
                processes.send_signal(slot.pid, signal.SIGCONT)
                return slot
            slot.close()
        raise SandboxError("the sandbox cannot start another process. Run the command again.")

    def socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        """A new socket on the sandbox's network."""
        with self._ask(spawning.NewSocket(family=family, kind=kind, protocol=protocol)) as replies:
            match wire.receive(replies, spawning.SocketMade, spawning.Failed):
                case spawning.SocketMade(descriptors=[made]):
                    return socket.socket(fileno=made)
                case spawning.Failed(reason=reason):
                    raise OSError(reason)
        raise OSError("the sandbox has ended")

    def retire(self) -> None:
        """Take no more commands, and end when those that run here have."""
        if spare := self._swap_spare(None):
            spare.close()
        self._tell(spawning.Retire())

    def close(self) -> None:
        self.backend.close()
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            processes.kill_all(lambda: processes.descendants([self._process.pid]))
            self._process.wait()
        for connection in filter(None, (self._control, self._spare)):
            connection.close()
        # Whoever lets go of the mounts last waits for an overlay to flush the whole disk. No command should.
        while self._held:
            in_background("unmount", os.close, self._held.pop())

"""A started sandbox, as the supervisor holds it: its spawner, and slots for commands."""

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

from msgspec import Struct

from shellguard import wire
from shellguard.sandbox.plan import Backend, Confinement, Guard, SandboxError, UnavailableError
from shellguard.system import bootstrap, cache, processes

_START_SECONDS = 30
_SPAWNER = "shellguard.sandbox.spawner"


def has_commands() -> bool:
    """Whether anything lives in this process's sandboxes but their own parts. Only Linux can tell."""
    below = processes.descendants([os.getpid()])[1:]
    return sys.platform != "linux" or any(_SPAWNER not in " ".join(processes.arguments(pid)) for pid in below)


class Slot(Struct):
    """A process inside that waits to become a command."""

    connection: socket.socket
    pid: int
    listener: int | None  # of the gate

    def close(self) -> None:
        self.connection.close()
        if self.listener is not None:
            os.close(self.listener)


def _pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair()
    if sys.platform == "linux":
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    return ours, theirs


def _introduction(connection: socket.socket, word: str) -> tuple[int, list[int]] | None:
    connection.settimeout(_START_SECONDS)
    try:
        first, credentials, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(12))
    except OSError:
        return None
    message, descriptors = wire.receive(connection) if first == b"!" else (("closed",), [])
    connection.settimeout(None)
    if message[0] != word:
        return None
    return struct.unpack("iII", credentials[0][2])[0] if credentials else message[1], descriptors


class Sandbox:
    def __init__(
        self,
        backend: Backend,
        confinement: Confinement,
        guards: Sequence[Guard],
        filters: tuple[bytes, bytes],
        beside: int | None = None,
    ) -> None:
        """Raises SandboxError. `filters` are the seccomp programs for the whole sandbox and for the gate."""
        self.backend = backend
        self.confinement = confinement
        self.filters = filters
        self._lock = threading.Lock()
        self._spare: socket.socket | None = None
        self._held: list[int] = []
        self._control, theirs = _pair()
        with theirs, tempfile.TemporaryFile(dir=confinement.shared) as errors:
            program = [*bootstrap.command(_SPAWNER), str(theirs.fileno())]
            wrapping = backend.wrap(confinement, guards, program, beside)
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
            with suppress(OSError):
                wire.send(self._control, ("setup", *filters))
            introduction = _introduction(self._control, "ready")
            if introduction is None:
                self.close()
                errors.seek(0)
                raise backend.explain(errors.read().decode(errors="replace"))
        self.pid = introduction[0]
        # Commands are judged by the files that they see. The spawner is about to close itself to inspection.
        self._held = [
            os.open(f"/proc/{self.pid}/{name}", os.O_RDONLY) for name in ("root", "ns/mnt") if backend.has_mounts
        ]
        self.root = f"/proc/{os.getpid()}/fd/{self._held[0]}" if self._held else ""
        wire.send(self._control, ("go",))
        self.guards = set(guards[: backend.max_guards])
        self.has_gate = False
        self._listed = wrapping.listed
        self._listed_at = cache.stamp(wrapping.listed)
        self.prepare()

    def is_alive(self) -> bool:
        try:
            return self._control.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT) != b""
        except BlockingIOError:
            return True
        except OSError:
            return False

    def is_current(self) -> bool:
        return self.is_alive() and cache.stamp(self._listed) == self._listed_at

    def _ask(self, *message: object) -> socket.socket:
        ours, theirs = _pair()
        with self._lock, suppress(OSError):  # a failure shows as the end of `ours`
            wire.send(self._control, message, [theirs.fileno()])
        if sys.platform == "darwin":  # it may drop a socket that is closed on its way
            threading.Timer(1, theirs.close).start()
        else:
            theirs.close()
        return ours

    def prepare(self) -> None:
        """Have a slot made for the next command."""
        if self._spare is None:
            spare = self._ask("slot")
            with self._lock:
                spare, self._spare = self._spare, spare  # type: ignore[assignment]
            if spare is not None:
                spare.close()

    def slot(self) -> Slot:
        with self._lock:
            spare, self._spare = self._spare, None
        for connection in (spare, None):
            connection = connection or self._ask("slot")
            if introduction := _introduction(connection, "slot"):
                slot = Slot(connection, introduction[0], next(iter(introduction[1]), None))
                try:
                    connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)  # a command has killed it
                except BlockingIOError:
                    processes.send_signal(slot.pid, signal.SIGCONT)
                    self.has_gate = slot.listener is not None
                    return slot
                slot.close()
            connection.close()
        raise SandboxError("the sandbox cannot start another process. Run the command again.")

    def socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        """A new socket on the sandbox's network."""
        with self._ask("socket", int(family), int(kind), protocol) as reply:
            (_, *cause), descriptors = wire.receive(reply)
        if not descriptors:
            raise OSError(cause[0] if cause else "the sandbox has ended")
        return socket.socket(fileno=descriptors[0])

    def retire(self) -> None:
        """Take no more commands, and end when those that run here have."""
        with self._lock, suppress(OSError):
            if self._spare:
                self._spare.close()
            wire.send(self._control, ("retire",))

    def close(self) -> None:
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
            threading.Thread(target=os.close, args=(self._held.pop(),), daemon=True).start()

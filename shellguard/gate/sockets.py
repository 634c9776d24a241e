"""Makes and connects a process's sockets from the supervisor, because Landlock knows ports and no addresses."""

import errno
import os
import socket

from shellguard.gate.events import ConnectInet, NewSocket
from shellguard.gate.listener import End, GiveFile, SwapFile
from shellguard.system import linux, processes


def give_loopback_socket(wanted: NewSocket) -> GiveFile | End:
    """Tying it at `listen` would mean borrowing it, which Docker's default filter refuses."""
    try:
        descriptor = linux.checked(linux.libc.socket(wanted.family, wanted.kind | os.O_CLOEXEC, wanted.protocol))
    except OSError as error:
        return End(error.errno or errno.EPERM)  # as it would have anyway, such as where there is no IPv6
    return GiveFile(descriptor=_tied_to_loopback(descriptor), closes_on_exec=bool(wanted.kind & os.O_CLOEXEC))


def _tied_to_loopback(descriptor: int) -> int:
    """Anyone may tie a socket to an interface once, and to set that option again takes CAP_NET_RAW."""
    try:
        linux.checked(linux.libc.setsockopt(descriptor, socket.SOL_SOCKET, linux.SO_BINDTODEVICE, b"lo", 2))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


class BorrowedSocket:
    """Made before anyone is asked: by the time that a person has answered, the id may be another process's."""

    def __init__(self, connect: ConnectInet) -> None:
        pid, descriptor = connect.process.pid, connect.descriptor
        self._connect = connect
        self._flags: int | None = None
        try:
            process = linux.syscall(linux.SYS_PIDFD_OPEN, _number(f"/proc/{pid}/status", b"Tgid", 10), 0)
            try:
                self._copy = linux.syscall(linux.SYS_PIDFD_GETFD, process, descriptor, 0)
            finally:
                os.close(process)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOSYS):
                raise
            # Docker's default filter refuses to lend a descriptor. A new socket takes its place, without its options.
            self._flags = _number(f"/proc/{pid}/fdinfo/{descriptor}", b"flags", 8)
            self._copy = _tied_to_loopback(socket.socket(int.from_bytes(connect.packed_address[:2], "little")).detach())
            os.set_blocking(self._copy, not self._flags & os.O_NONBLOCK)

    def connect(self) -> End | SwapFile:
        error = linux.connect(self._copy, self._connect.packed_address)
        if self._flags is None or error not in (0, errno.EINPROGRESS):
            return End(error)
        return SwapFile(
            descriptor=os.dup(self._copy),
            closes_on_exec=bool(self._flags & os.O_CLOEXEC),
            number=self._connect.descriptor,
            error=error,
        )

    def close(self) -> None:
        os.close(self._copy)


def _number(path: str, name: bytes, base: int) -> int:
    if not (value := processes.field(path, name)):
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    return int(value, base)

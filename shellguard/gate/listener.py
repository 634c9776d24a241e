"""A seccomp listener: the calls that come from it, and the replies that it takes."""

import errno
import fcntl
import os
import struct

from msgspec import Struct

from shellguard.system import linux

_NOTIFICATION = struct.Struct(linux.SECCOMP_NOTIF)
_RESPONSE = struct.Struct(linux.SECCOMP_NOTIF_RESP)


class Call(Struct, frozen=True):
    id: int
    pid: int
    number: int
    arguments: list[int]


class Proceed(Struct, frozen=True):
    """The kernel carries the call out."""


class End(Struct, frozen=True):
    """The call ends with this errno, or with success for 0."""

    error: int


class GiveFile(Struct, frozen=True, kw_only=True):
    """The call returns a copy of one of our descriptors, and ours is closed."""

    descriptor: int
    closes_on_exec: bool


class SwapFile(Struct, frozen=True, kw_only=True):
    """Likewise, but the copy replaces the caller's `number`, and the call ends with `error`."""

    descriptor: int
    closes_on_exec: bool
    number: int
    error: int


Reply = Proceed | End | GiveFile | SwapFile
PROCEED = Proceed()


def receive(listener: int) -> Call | None:
    """None if the caller was interrupted, or if the last process has ended."""
    buffer = bytearray(_NOTIFICATION.size)
    try:
        fcntl.ioctl(listener, linux.SECCOMP_IOCTL_NOTIF_RECV, buffer)
    except OSError:
        return None
    identifier, pid, number, *arguments = _NOTIFICATION.unpack(buffer)
    return Call(identifier, pid, number, arguments)


def respond(listener: int, call: Call, reply: Reply) -> None:
    match reply:
        case Proceed():
            _send(listener, _RESPONSE.pack(call.id, 0, 0, linux.SECCOMP_USER_NOTIF_FLAG_CONTINUE))
        case End(error):
            _send(listener, _RESPONSE.pack(call.id, 0, -error, 0))
        case GiveFile():
            if error := _add_descriptor(listener, call, reply, linux.SECCOMP_ADDFD_FLAG_SEND, 0):
                respond(listener, call, End(error))
        case SwapFile():
            error = _add_descriptor(listener, call, reply, linux.SECCOMP_ADDFD_FLAG_SETFD, reply.number)
            respond(listener, call, End(error or reply.error))


def discard(reply: Reply) -> None:
    """For one that will not be sent."""
    if isinstance(reply, GiveFile | SwapFile):
        os.close(reply.descriptor)


def _send(listener: int, response: bytes) -> None:
    try:
        fcntl.ioctl(listener, linux.SECCOMP_IOCTL_NOTIF_SEND, response)
    except OSError:
        return  # the caller has gone, so whatever was read of it counts for nothing


def _add_descriptor(listener: int, call: Call, file: GiveFile | SwapFile, way: int, number: int) -> int:
    """Returns the errno for the caller, or 0."""
    fields = (call.id, way, file.descriptor, number, os.O_CLOEXEC if file.closes_on_exec else 0)
    try:
        fcntl.ioctl(listener, linux.SECCOMP_IOCTL_NOTIF_ADDFD, struct.pack(linux.SECCOMP_NOTIF_ADDFD, *fields))
        return 0
    except OSError as error:
        return errno.EMFILE if error.errno == errno.EMFILE else errno.EPERM
    finally:
        os.close(file.descriptor)

"""Messages between client, supervisor and spawner: a length, a checksum, marshalled data, and descriptors.

The client imports this before every command, so it uses only modules that are built into the interpreter.
"""

import _socket
import marshal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

MAX_MESSAGE = 16 * 1024 * 1024
_MAX_DESCRIPTORS = 208  # in one message. Linux takes 253
_EMFILE = 24


def send(connection: _socket.socket, message: "tuple[Any, ...]", descriptors: "Sequence[int]" = ()) -> None:
    payload = marshal.dumps(message)
    data = len(payload).to_bytes(4, "big") + _checksum(payload) + payload
    rights = b"".join(descriptor.to_bytes(4, "little") for descriptor in descriptors)
    sent = connection.sendmsg([data], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)] if rights else [])
    if sent < len(data):
        connection.sendall(data[sent:])


def receive(connection: _socket.socket) -> "tuple[tuple[Any, ...], list[int]]":
    """The next message and its descriptors. The message is `("closed",)` at the end, and for anything malformed.

    Raises OSError if this process has no room for the descriptors. The message is then lost.
    """
    descriptors: list[int] = []
    is_cut = False
    try:
        flags = getattr(_socket, "MSG_CMSG_CLOEXEC", 0)
        head, ancillary, flags, _ = connection.recvmsg(4, _socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS), flags)
        is_cut = bool(flags & _socket.MSG_CTRUNC)
        for _, kind, data in ancillary:
            if kind == _socket.SCM_RIGHTS:
                descriptors += memoryview(data).cast("i")
        size = int.from_bytes(head + _read(connection, 4 - len(head)), "big")
        data = _read(connection, 4 + size) if size <= MAX_MESSAGE else b""
        message = marshal.loads(data[4:]) if data[:4] == _checksum(data[4:]) else None
        if isinstance(message, tuple) and message and isinstance(message[0], str) and not is_cut:
            return message, descriptors
    except (OSError, EOFError, ValueError, TypeError, MemoryError):
        pass
    for descriptor in descriptors:
        _socket.close(descriptor)
    if is_cut:
        raise OSError(_EMFILE, "Too many open files")
    return ("closed",), []


def _checksum(payload: bytes) -> bytes:
    """marshal believes the sizes in what it reads, so it is given only what `send` has made."""
    return (1 + int.from_bytes(payload, "big") % 1_000_000_007).to_bytes(4, "big")


def _read(connection: _socket.socket, size: int) -> bytes:
    chunks = []
    while size:
        chunks.append(connection.recv(min(size, 1 << 20)))
        if not chunks[-1]:
            raise EOFError
        size -= len(chunks[-1])
    return b"".join(chunks)

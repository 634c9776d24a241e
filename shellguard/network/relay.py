"""Accepts connections and copies bytes between them."""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from shellguard.system.threads import in_background

CHUNK = 64 * 1024
_FREE_CONNECTIONS = threading.BoundedSemaphore(4096)


def serve(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    """Handle each connection in a thread of its own until `stop` is called."""

    def one(connection: socket.socket) -> None:
        try:
            with suppress(OSError), connection:
                if connection.family != socket.AF_UNIX:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                handle(connection)
        finally:
            _FREE_CONNECTIONS.release()

    def accept() -> None:
        while listener.fileno() >= 0:
            try:
                connection, _ = listener.accept()
            except OSError:
                time.sleep(0.05)  # stopped, or out of descriptors for now
                continue
            if _FREE_CONNECTIONS.acquire(blocking=False):
                in_background("relay", one, connection)
            else:
                reset(connection)

    listener.listen(4096)
    in_background("listener", accept)


def stop(listener: socket.socket) -> None:
    with suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)
    listener.close()


def reset(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def _copy(source: socket.socket, target: socket.socket) -> None:
    try:
        while data := source.recv(CHUNK):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def relay(near: socket.socket, far: socket.socket) -> None:
    """Copy both ways until both have ended, and close `far`. One side may end long before the other."""
    with far:
        for end in (near, far):
            end.settimeout(None)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        back = in_background("relay", _copy, far, near)
        _copy(near, far)
        back.join()


@contextmanager
def rewound(connection: socket.socket, read: bytes) -> Iterator[socket.socket]:
    """A socket that stands for `connection`, and first gives what has been `read` of that."""
    if not read:
        yield connection
        return
    near, far = socket.socketpair()

    def carry() -> None:
        with suppress(OSError), near:
            near.sendall(read)
            relay(connection, near)

    carrier = in_background("relay", carry)
    try:
        with far:
            yield far
    finally:
        carrier.join()


def read_exactly(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        chunk = connection.recv(size - len(data))
        if not chunk:
            raise ConnectionError("the connection ended early")
        data += chunk
    return data

"""The supervisor's end of the connection to one client."""

from __future__ import annotations

import queue
import select
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from shellguard import wire


def has_spoken(connection: socket.socket) -> bool:
    poller = select.poll()  # `select` takes no descriptor above 1023
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.is_open = True
        self.fatal_signal = 0  # that came while nothing ran
        self._reader = threading.get_ident()
        self._sending = threading.Lock()
        self._asking = threading.Lock()
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def send(self, *message: Any, descriptors: Sequence[int] = ()) -> None:
        with self._sending, suppress(OSError):  # the reader notices that it has gone
            wire.send(self.connection, message, descriptors)

    def receive(self) -> int | None:
        """Read one message. Returns the signal to pass on, if it was that. Only the first thread may call this."""
        (kind, *details), _ = wire.receive(self.connection)
        if kind == "signal":
            return int(details[0])
        self.is_open = kind != "closed"
        self._replies.put(details[0] if details else None)
        return None

    def _receive_while_idle(self) -> None:
        if (number := self.receive()) in (1, 2, 3, 15):
            self.fatal_signal = number

    def is_waiting(self) -> bool:
        """Whether the client still wants its command."""
        if threading.get_ident() == self._reader and self.is_open and has_spoken(self.connection):
            self._receive_while_idle()
        return self.is_open and not self.fatal_signal

    def request(self, *message: Any) -> Any:
        """Send a message and wait for the reply. None if the client has gone."""
        with self._asking:
            if not self.is_open:
                return None
            self.send(*message)
            while threading.get_ident() == self._reader and self._replies.empty():
                self._receive_while_idle()
            return self._replies.get()

    def close(self) -> None:
        self.is_open = False
        self._replies.put(None)
        with self._sending:
            self.connection.close()

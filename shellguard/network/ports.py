"""Ports that are carried between the host's loopback and the sandbox's."""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from msgspec import Struct

from shellguard.network.relay import relay, reset, serve, stop
from shellguard.system import processes

NewSocket = Callable[[int, int, int], socket.socket]
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_LISTENING = "0A"


class SocketRow(Struct, frozen=True):
    port: int
    is_listening: bool
    inode: str


def socket_table(pid: int | str, protocol: str) -> list[SocketRow]:
    """Each `tcp` or `udp` socket on the network of a process."""
    rows: list[list[str]] = []
    for name in (protocol, protocol + "6"):
        with suppress(OSError), open(f"/proc/{pid}/net/{name}") as file:
            rows += [line.split() for line in file.readlines()[1:]]
    return [SocketRow(int(row[1].rpartition(":")[2], 16), row[3] == _LISTENING, row[9]) for row in rows]


def unix_sockets_named(pid: int, name: str) -> list[str]:
    """The inodes of the sockets with this file name, on the network of a process."""
    with open(f"/proc/{pid}/net/unix", errors="surrogateescape") as file:
        rows = [line.rstrip("\n").split(None, 7) for line in file]
    return [row[6] for row in rows if len(row) == 8 and row[7].rpartition("/")[2] == name]


def listening_ports(pid: int | str) -> set[int]:
    return {row.port for row in socket_table(pid, "tcp") if row.is_listening}


def is_held_in_session(inodes: Iterable[str]) -> bool:
    """Whether a process beneath this one has one of these sockets open."""
    links = {f"socket:[{inode}]" for inode in inodes}
    return bool(links) and any(links & processes.open_files(pid) for pid in processes.descendants([os.getpid()])[1:])


def is_listened_on_in_session(port: int) -> bool:
    return is_held_in_session(row.inode for row in socket_table("self", "tcp") if row.port == port)


class Bridge:
    """Listens on one side's loopback, and connects each client to the same port on the other side's."""

    def __init__(self, listen_with: NewSocket, connect_with: NewSocket, report: Callable[[int, int], None]) -> None:
        """`report` gets the port and the client's own."""
        self._listen_with = listen_with
        self._connect_with = connect_with
        self._report = report
        self._lock = threading.Lock()
        self.open: dict[int, list[socket.socket]] = {}

    def update(self, ports: Collection[int]) -> dict[int, str]:
        """Carry exactly these ports. Returns why each of those that could not be opened was not."""
        failures = {}
        with self._lock:
            for port in self.open.keys() - set(ports):
                for listener in self.open.pop(port):
                    stop(listener)
            for port in set(ports) - self.open.keys():
                try:
                    self.open[port] = [self._listen(*_LOOPBACKS[0], port)]
                except OSError as error:
                    failures[port] = error.strerror or str(error)
                    continue
                with suppress(OSError):
                    self.open[port].append(self._listen(*_LOOPBACKS[1], port))
        return failures

    def _listen(self, family: int, address: str, port: int) -> socket.socket:
        listener = self._listen_with(family, socket.SOCK_STREAM, 0)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((address, port))
            serve(listener, lambda client: self._carry(client, port))
        except OSError:
            listener.close()
            raise
        return listener

    def _carry(self, client: socket.socket, port: int) -> None:
        self._report(port, client.getpeername()[1])
        for family, address in _LOOPBACKS:
            with self._connect_with(family, socket.SOCK_STREAM, 0) as server:
                if server.connect_ex((address, port)) == 0:
                    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    relay(client, server)
                    return
        reset(client)

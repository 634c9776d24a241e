"""Who may talk to the supervisor. A second defence, after hiding the socket from the sandbox."""

import os
import socket
import sys
from functools import cache

from msgspec import Struct

from shellguard.system import processes


class _Isolation(Struct, frozen=True):
    """Each of our sandboxes differs from the host in one of these."""

    pid_namespace: str
    seccomp_filters: bytes


def is_trusted_peer(connection: socket.socket) -> bool:
    """Whether it is our user, outside every sandbox. Raises OSError if that cannot be told."""
    if sys.platform != "linux":
        return True
    peer = processes.peer_of(connection)
    return peer.uid == os.getuid() and _isolation(str(peer.pid)) == _own_isolation()


def peer_pid(connection: socket.socket) -> int:
    """0 where there is no /proc to look it up in."""
    return processes.peer_of(connection).pid if sys.platform == "linux" else 0


@cache
def _own_isolation() -> _Isolation:
    return _isolation("self")


def _isolation(pid: str) -> _Isolation:
    with open(f"/proc/{pid}/status", "rb", buffering=0) as file:
        status = file.read()
    filters = status.partition(b"Seccomp_filters:")[2].partition(b"\n")[0]
    return _Isolation(os.readlink(f"/proc/{pid}/ns/pid"), filters)

"""A helper process, tied to a container by the socket on its stdin.

    PID ENGINE NAME    (PID is 0 if the container is no process of this machine)

It makes sockets on the container's network. When the socket closes, even by a SIGKILL, it kills the container.
"""

import _socket
import os
import sys

from shellguard.protocol import wire
from shellguard.protocol.spawning import NewSocket, SocketMade


def _serve(connection: _socket.socket, pid: str) -> None:
    from shellguard.sandbox.bwrap.entering import enter

    has_entered = True
    try:
        enter(pid, ["net"])
    except (OSError, AttributeError):
        has_entered = False
    while request := wire.receive(connection, NewSocket):
        made = _socket.socket(request.family, request.kind, request.protocol) if has_entered else None
        wire.send(connection, SocketMade(descriptors=[made.fileno()] if made else []))
        if made:
            made.close()


def main() -> None:
    pid, engine, name = sys.argv[1:]
    if os.fork() == 0:  # the engine must be run from outside the namespaces
        try:
            _serve(_socket.socket(fileno=0), pid)
        finally:
            os._exit(0)
    os.wait()
    if pid == "0" or os.path.exists(f"/proc/{pid}"):
        os.execv(engine, [engine, "kill", name])

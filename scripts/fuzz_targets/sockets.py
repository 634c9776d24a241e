"""Sockets whose peer is a script. Each is one end of a pair, so it leads nowhere."""

import socket


class ScriptedSocket(socket.socket):
    """Keeps all that it is sent, and reads what its peer has been told to `say`, at most `piece` bytes at a time."""

    def __init__(self, piece: int = 1 << 16) -> None:
        ours, self._peer = socket.socketpair()
        super().__init__(fileno=ours.detach())
        self._piece = piece
        self.sent = b""

    def say(self, data: bytes) -> "ScriptedSocket":
        """The stream ends after it."""
        self._peer.sendall(data)
        self._peer.shutdown(socket.SHUT_WR)
        return self

    def recv(self, size: int, flags: int = 0) -> bytes:
        return super().recv(size if flags & socket.MSG_PEEK else min(size, self._piece), flags)

    def send(self, data: bytes) -> int:
        self.sent += data
        return len(data)

    def sendall(self, data: bytes) -> None:
        self.send(data)

    def close(self) -> None:
        self._peer.close()
        super().close()

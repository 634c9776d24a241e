"""Carries one HTTP request to its server, and the answer back. Either connection may be TLS.

The two directions run side by side. A server may answer before it has the body, as it does to `Expect: 100-continue`,
or to refuse an upload, and that answer must reach the client even if the rest of the body has nowhere to go.
"""

import selectors
import socket
import ssl
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus

import h11

from shellguard.network.relay import CHUNK, relay

NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_RECEIVING = (h11.SEND_RESPONSE, h11.SEND_BODY)
_MAX_AHEAD = 1 << 20
_MAX_AT_ONCE = 4 * CHUNK
_DRAIN_SECONDS = 5


class NoAnswerError(OSError):
    """The server has closed the connection without one."""


class Passage:
    """What becomes of an exchange on its way. This one changes nothing."""

    def uploaded(self, data: bytes) -> None:
        """Sees the request's body."""

    def answered(self, event: h11.Event) -> Iterable[h11.Event]:
        """What the client gets for each part of the answer."""
        return (event,)

    def switched(self, client: socket.socket, server: socket.socket, from_client: bytes, from_server: bytes) -> None:
        """Carry what follows a change of protocol. The bytes have been read already."""
        server.setblocking(True)
        client.sendall(from_server)
        server.sendall(from_client)
        relay(client, server)


def next_event(connection: socket.socket, parser: h11.Connection) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(connection.recv(CHUNK))
    return event


def requests_from(client: socket.socket, parser: h11.Connection) -> Iterator[h11.Request]:
    """The head of each, for as long as the exchange before it has left the connection usable."""
    while isinstance(request := next_event(client, parser), h11.Request):
        yield request
        if (parser.our_state, parser.their_state) != (h11.DONE, h11.DONE):
            return
        parser.start_next_cycle()


class Exchange:
    def __init__(self, client: socket.socket, client_parser: h11.Connection) -> None:
        """`client_parser` has read the request's head, and nothing after it."""
        self._client = client
        self._client_parser = client_parser
        self._is_tls = isinstance(client, ssl.SSLSocket)
        self._ahead: deque[h11.Event] = deque()  # of the body: read, and not passed on yet
        self._server_parser = h11.Connection(h11.CLIENT)
        self._unsent = b""  # for the server

    def body(self) -> bytes | None:
        """All of it, before it is carried. None if it is over 1 MiB."""
        if self._client_parser.they_are_waiting_for_100_continue:
            self._tell(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray().join(each.data for each in self._ahead if isinstance(each, h11.Data))
        while self._is_uploading and len(body) <= _MAX_AHEAD:
            if isinstance(event := next_event(self._client, self._client_parser), h11.Event):
                self._ahead.append(event)
                body += event.data if isinstance(event, h11.Data) else b""
        return bytes(body) if len(body) <= _MAX_AHEAD else None

    def refuse(self, status: int, text: str) -> None:
        """Answer in the server's place, unless it has begun to. The connection is of no more use."""
        if self._client_parser.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        self._client_parser.send_failed()
        body = text.encode(errors="replace")
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
            f"Content-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
        )
        challenge = 'Proxy-Authenticate: Basic realm="shellguard"\r\n' if status == 407 else ""
        self._client.sendall(f"{head}{challenge}Connection: close\r\n\r\n".encode() + body)
        self._stop_writing()
        self._client.settimeout(1)
        deadline = time.monotonic() + _DRAIN_SECONDS
        with suppress(OSError):  # closing with input unread would reset the connection before the reply is read
            while time.monotonic() < deadline and self._client.recv(CHUNK):
                pass

    def carry(self, request: h11.Request, server: socket.socket, passage: Passage) -> None:
        """Raises OSError and h11.ProtocolError."""
        server.setblocking(False)
        self._unsent = self._server_parser.send(request) or b""
        while True:
            self._pass_body(passage)
            self._pass_answer(passage)
            if not (self._is_uploading or self._is_answering or self._unsent):
                break
            self._move_bytes(server)
        if self._server_parser.their_state is h11.SWITCHED_PROTOCOL:  # to WebSocket, for one
            read = (parser.trailing_data[0] for parser in (self._client_parser, self._server_parser))
            passage.switched(self._client, server, *read)

    @property
    def leaves_server_ready(self) -> bool:
        """For another request."""
        parser = self._server_parser
        return (parser.our_state, parser.their_state, parser.trailing_data) == (h11.DONE, h11.DONE, (b"", False))

    @property
    def _is_uploading(self) -> bool:
        return self._client_parser.their_state is h11.SEND_BODY

    @property
    def _is_answering(self) -> bool:
        return self._server_parser.their_state in _RECEIVING

    def _tell(self, event: h11.Event) -> None:
        self._client.sendall(self._client_parser.send(event) or b"")

    def _stop_writing(self) -> None:
        if not self._is_tls:  # which has no way to close half
            self._client.shutdown(socket.SHUT_WR)

    def _pass_body(self, passage: Passage) -> None:
        while self._ahead or self._is_uploading:
            event = self._ahead.popleft() if self._ahead else self._client_parser.next_event()
            if not isinstance(event, h11.Event):
                break
            if isinstance(event, h11.Data):
                passage.uploaded(event.data)
            self._unsent += self._server_parser.send(event) or b""

    def _pass_answer(self, passage: Passage) -> None:
        while self._is_answering and isinstance(event := self._server_parser.next_event(), h11.Event):
            if isinstance(event, h11.Response | h11.InformationalResponse):
                headers = event.headers.raw_items()
                if isinstance(event, h11.Response) and self._client_parser.they_are_waiting_for_100_continue:
                    headers.append((b"Connection", b"close"))  # nobody can tell whether the body will still come
                event = type(event)(status_code=event.status_code, headers=headers, reason=event.reason)
            for each in passage.answered(event):
                self._tell(each)
            if self._client_parser.our_state is h11.MUST_CLOSE:
                self._stop_writing()

    def _move_bytes(self, server: socket.socket) -> None:
        """Wait until a socket is ready. The client is read no faster than the server takes its bytes."""
        reads = selectors.EVENT_READ if self._is_answering else 0
        writes = selectors.EVENT_WRITE if self._unsent else 0
        may_hang_up = self._is_tls and not self._client_parser.trailing_data[0]
        with selectors.PollSelector() as selector:
            if (self._is_uploading or may_hang_up) and not self._unsent:
                selector.register(self._client, selectors.EVENT_READ)
            if reads or writes:
                selector.register(server, reads | writes)
            # A server may take as long as it likes to answer, and a client may not to send.
            is_servers_turn = self._is_answering and (self._unsent or not self._is_uploading)
            ready = selector.select(None if is_servers_turn else self._client.gettimeout())
        if not ready:
            raise TimeoutError("the request's body stopped coming")
        for key, events in ready:
            with suppress(*NOT_READY):
                if key.fileobj is self._client:
                    self._receive_from_client()
                elif events & selectors.EVENT_READ:
                    self._receive(server)
                else:
                    self._send(server)

    def _receive_from_client(self) -> None:
        data = self._client.recv(CHUNK)
        if not data and not self._is_uploading:
            raise ConnectionAbortedError("the client has hung up")
        self._client_parser.receive_data(data)

    def _receive(self, server: socket.socket) -> None:
        """TLS gives 16 KiB at a time, and each piece that is passed on has its cost. So take what else is there."""
        try:
            pieces = [server.recv(CHUNK)]
        except ConnectionResetError:
            if not self._is_uploading:
                raise
            pieces = [b""]  # how a connection ends that was closed with the body unread
        while self._is_tls and pieces[-1] and sum(map(len, pieces)) < _MAX_AT_ONCE:
            try:
                pieces.append(server.recv(CHUNK))
            except (*NOT_READY, ConnectionResetError):
                break
        if not pieces[0] and self._server_parser.their_state is h11.SEND_RESPONSE:
            raise NoAnswerError("the server closed the connection without an answer")
        self._server_parser.receive_data(b"".join(pieces))
        if not pieces[-1]:  # TLS says so only once, and the server may then wait for us to close
            self._server_parser.receive_data(b"")

    def _send(self, server: socket.socket) -> None:
        try:
            self._unsent = self._unsent[server.send(self._unsent[:_MAX_AT_ONCE]) :]
        except (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
            self._unsent = b""  # it wants no more, and may have said why

"""The proxy that commands talk to: HTTP, CONNECT and SOCKS5 on one port."""

from __future__ import annotations

import base64
import hmac
import socket
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

import h11

from shellguard.network.exits import Exit, Opener, RefusedError
from shellguard.network.relay import CHUNK, read_exactly, relay
from shellguard.policy.rules.hosts import Host, normalize_host, split_host_port

IDLE_SECONDS = 120
_NOT_FORWARDED = (b"host", b"proxy-authorization", b"proxy-connection", b"expect")
_SOCKS_REFUSED, _SOCKS_UNREACHABLE, _SOCKS_UNSUPPORTED = 2, 4, 7


def handle(client: socket.socket, open_exit: Opener, secret: str) -> None:
    """Serve one client. Where other sessions can reach the port, a client must give `secret` as its password."""
    client.settimeout(IDLE_SECONDS)
    if client.recv(1, socket.MSG_PEEK) == b"\x05":
        _socks(client, open_exit, secret)
    else:
        _Http(client, open_exit, secret).serve()


def _socks(client: socket.socket, open_exit: Opener, secret: str) -> None:
    def counted() -> bytes:
        return read_exactly(client, read_exactly(client, 1)[0])

    def reply(status: int) -> None:
        client.sendall(bytes([5, status, 0, 1]) + bytes(6))

    read_exactly(client, 1)
    methods = counted()
    method = 0 if 0 in methods and not secret else 2 if 2 in methods else 0xFF
    client.sendall(bytes([5, method]))
    if method == 2:
        read_exactly(client, 1)
        _, password = counted(), counted()
        method = 0 if not secret or hmac.compare_digest(password, secret.encode()) else 0xFF
        client.sendall(bytes([1, method]))
    if method:
        return
    _, command, _, kind = read_exactly(client, 4)
    try:
        raw_host = counted().decode() if kind == 3 else str(ip_address(read_exactly(client, {1: 4, 4: 16}[kind])))
        host, port = normalize_host(raw_host), int.from_bytes(read_exactly(client, 2), "big")
    except (ValueError, KeyError):
        command = 0
    if command != 1:
        reply(_SOCKS_UNSUPPORTED)
        return
    try:
        server = open_exit(host, port, False).connection
    except OSError as error:
        reply(_SOCKS_REFUSED if isinstance(error, RefusedError) else _SOCKS_UNREACHABLE)
        return
    with server:
        reply(0)
        relay(client, server)


def _next(connection: socket.socket, parser: h11.Connection) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(connection.recv(CHUNK))
    return event


class _Http:
    def __init__(self, client: socket.socket, open_exit: Opener, secret: str) -> None:
        self.client = client
        self.open_exit = open_exit
        self.secret = secret
        self.parser = h11.Connection(h11.SERVER)

    def serve(self) -> None:
        try:
            while isinstance(request := _next(self.client, self.parser), h11.Request):
                self._request(request)
                if (self.parser.our_state, self.parser.their_state) != (h11.DONE, h11.DONE):
                    return
                self.parser.start_next_cycle()
        except h11.ProtocolError as error:
            is_clients = self.parser.their_state is h11.ERROR
            self._fail(error.error_status_hint if is_clients else 502, f"shellguard: not valid HTTP: {error}\n")
        except ValueError as error:
            self._fail(400, f"shellguard: a proxy request names a host, as in http://example.com/: {error}\n")
        except RefusedError as error:
            self._fail(403, str(error))
        except OSError as error:
            self._fail(502, f"shellguard: {error}\n")

    def _send(self, event: h11.Event) -> None:
        self.client.sendall(self.parser.send(event) or b"")

    def _fail(self, status: int, text: str) -> None:
        if self.parser.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        body = text.encode(errors="replace")
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
            f"Content-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
        )
        challenge = 'Proxy-Authenticate: Basic realm="shellguard"\r\n' if status == 407 else ""
        self.client.sendall(f"{head}{challenge}Connection: close\r\n\r\n".encode() + body)
        self.client.shutdown(socket.SHUT_WR)
        self.client.settimeout(1)
        with suppress(OSError):  # closing with input unread would reset the connection before the reply is read
            for _ in range(64):
                if not self.client.recv(CHUNK):
                    break

    def _request(self, request: h11.Request) -> None:
        expected = b"Basic " + base64.b64encode(f"shellguard:{self.secret}".encode())
        if self.secret and not hmac.compare_digest(dict(request.headers).get(b"proxy-authorization", b""), expected):
            self._fail(407, "shellguard: this proxy belongs to another session\n")
            return
        target = request.target.decode()
        url = urlsplit("//" + target if request.method == b"CONNECT" else target)
        authority = url.netloc.rpartition("@")[2]
        host, port = split_host_port(authority)
        if request.method == b"CONNECT":
            self._tunnel(host, port or 443)
        elif url.scheme != "http":
            raise ValueError("other schemes need CONNECT")
        else:
            way_out = self.open_exit(host, port or 80, True)
            with way_out.connection:
                path = "/" + target.split(url.netloc, 1)[1].removeprefix("/")
                self._forward(request, way_out, authority, f"http://{authority}{path}" if way_out.is_proxy else path)

    def _tunnel(self, host: Host, port: int) -> None:
        with self.open_exit(host, port, False).connection as server:
            _next(self.client, self.parser)
            self._send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
            server.sendall(self.parser.trailing_data[0])
            relay(self.client, server)

    def _forward(self, request: h11.Request, way_out: Exit, authority: str, target: str) -> None:
        server, upstream = way_out.connection, h11.Connection(h11.CLIENT)
        server.settimeout(None)
        # The Host header is rewritten, so that it cannot name a site other than the one that was judged.
        headers = [(name, value) for name, value in request.headers.raw_items() if name.lower() not in _NOT_FORWARDED]
        headers = [(b"Host", authority.encode()), *headers, *way_out.headers]
        server.sendall(upstream.send(h11.Request(method=request.method, target=target, headers=headers)) or b"")
        if self.parser.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while upstream.our_state is h11.SEND_BODY and isinstance(event := _next(self.client, self.parser), h11.Event):
            server.sendall(upstream.send(event) or b"")
        while isinstance(event := _next(server, upstream), h11.Event):
            if isinstance(event, h11.ConnectionClosed):
                raise OSError("the server closed the connection without an answer")
            if isinstance(event, h11.Response | h11.InformationalResponse):
                event = type(event)(
                    status_code=event.status_code, headers=event.headers.raw_items(), reason=event.reason
                )
            self._send(event)
            if isinstance(event, h11.EndOfMessage):
                return
        self.client.sendall(upstream.trailing_data[0])  # the protocol has switched, to WebSocket for one
        server.sendall(self.parser.trailing_data[0])
        relay(self.client, server)

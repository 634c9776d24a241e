"""The proxy that commands talk to: HTTP, CONNECT and SOCKS5 on one port."""

from __future__ import annotations

import base64
import hmac
import socket
from ipaddress import ip_address
from urllib.parse import urlsplit

import h11

from shellguard.network.exchange import Exchange, Passage, next_event, requests_from
from shellguard.network.exits import Exit, Opener, RefusedError
from shellguard.network.interception import GIT_PROXY_USER, Destination
from shellguard.network.relay import read_exactly, rewound
from shellguard.policy.rules.hosts import normalize_host, split_host_port

IDLE_SECONDS = 120
_NOT_FORWARDED = (b"host", b"proxy-authorization", b"proxy-connection")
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
        way_out = open_exit(Destination(host, port), False)
    except OSError as error:
        reply(_SOCKS_REFUSED if isinstance(error, RefusedError) else _SOCKS_UNREACHABLE)
        return
    with way_out.connection:
        reply(0)
        way_out.relay(client)


class _Http:
    def __init__(self, client: socket.socket, open_exit: Opener, secret: str) -> None:
        self.client = client
        self.open_exit = open_exit
        self.secret = secret
        self.parser = h11.Connection(h11.SERVER)

    def serve(self) -> None:
        try:
            for request in requests_from(self.client, self.parser):
                self._request(request)
        except h11.ProtocolError as error:
            is_clients = self.parser.their_state is h11.ERROR
            self._fail(error.error_status_hint if is_clients else 502, f"shellguard: not valid HTTP: {error}\n")
        except ValueError as error:
            self._fail(400, f"shellguard: a proxy request names a host, as in http://example.com/: {error}\n")
        except RefusedError as error:
            self._fail(403, str(error))
        except OSError as error:
            self._fail(502, f"shellguard: {error}\n")

    def _fail(self, status: int, text: str) -> None:
        Exchange(self.client, self.parser).refuse(status, text)

    def _request(self, request: h11.Request) -> None:
        given = dict(request.headers).get(b"proxy-authorization", b"")
        is_git = self._is_login_of(GIT_PROXY_USER, given)
        if self.secret and not (is_git or self._is_login_of("shellguard", given)):
            self._fail(407, "shellguard: this proxy belongs to another session\n")
            return
        target = request.target.decode()
        url = urlsplit("//" + target if request.method == b"CONNECT" else target)
        authority = url.netloc.rpartition("@")[2]
        host, port = split_host_port(authority)
        if request.method == b"CONNECT":
            self._tunnel(Destination(host, port or 443, is_git))
        elif url.scheme != "http":
            raise ValueError("other schemes need CONNECT")
        else:
            way_out = self.open_exit(Destination(host, port or 80, is_git), True)
            with way_out.connection:
                path = "/" + target.split(url.netloc, 1)[1].removeprefix("/")
                self._forward(request, way_out, authority, f"http://{authority}{path}" if way_out.is_proxy else path)

    def _is_login_of(self, user: str, given: bytes) -> bool:
        return hmac.compare_digest(given, b"Basic " + base64.b64encode(f"{user}:{self.secret or 'none'}".encode()))

    def _tunnel(self, destination: Destination) -> None:
        way_out = self.open_exit(destination, False)
        with way_out.connection:
            next_event(self.client, self.parser)
            established = h11.Response(status_code=200, headers=[], reason=b"Connection established")
            self.client.sendall(self.parser.send(established) or b"")
            early = self.parser.trailing_data[0]  # few clients do not wait
            with rewound(self.client, early) as client:
                way_out.relay(client)

    def _forward(self, request: h11.Request, way_out: Exit, authority: str, target: str) -> None:
        # The Host header is rewritten, so that it cannot name a site other than the one that was judged.
        headers = [(name, value) for name, value in request.headers.raw_items() if name.lower() not in _NOT_FORWARDED]
        headers = [(b"Host", authority.encode()), *headers, *way_out.headers]
        exchange = Exchange(self.client, self.parser)
        forwarded = h11.Request(method=request.method, target=target, headers=headers)
        if way_out.inspector:
            way_out.inspector.forward(exchange, forwarded, way_out.connection)
        else:
            exchange.carry(forwarded, way_out.connection, Passage())

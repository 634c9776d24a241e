"""Opens a command's connection to a host that has a credential, and carries its requests one by one."""

import re
import selectors
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from urllib.parse import urlsplit

import h11

from shellguard.credentials.answers import ScrubbedAnswer, UnreadableAnswerError, readable_codings
from shellguard.credentials.bindings import Binding
from shellguard.credentials.broker import Broker
from shellguard.credentials.servers import Server
from shellguard.credentials.strays import Strays
from shellguard.credentials.swapping import Head, Header
from shellguard.credentials.trust import Roots
from shellguard.credentials.uses import StoppedError, Uses
from shellguard.network.callers import Client
from shellguard.network.exchange import Exchange, NoAnswerError, Passage, requests_from
from shellguard.network.interception import Destination, Reconnect
from shellguard.network.relay import CHUNK, relay
from shellguard.policy import display
from shellguard.policy.display import Row
from shellguard.policy.rules.hosts import spell_host
from shellguard.policy.rules.requests import HttpRequest

_TLS_HANDSHAKE = b"\x16"
_REQUEST_LINE = re.compile(rb"[A-Z]+ (/|http://)")
_HANDSHAKE_SECONDS = 120
_REPLACED = (b"host", b"accept-encoding", b"sec-websocket-extensions", b"http2-settings")


class Inspection:
    """An `Inspector`. Where no secret may go, it only looks out for placeholders."""

    def __init__(
        self,
        destination: Destination,
        client: Client,
        reconnect: Reconnect,
        *,
        bindings: Callable[[], Sequence[Binding]],
        roots: Callable[[], Roots],
        broker: Broker,
    ) -> None:
        """`bindings` gives all that the latest policy has, because a connection may outlast its own."""
        self._destination = destination
        self._where = spell_host(destination.host, destination.port)
        self._client = client
        self._reconnect = reconnect
        self._bindings = bindings
        self._roots = roots
        self._broker = broker
        self._strays = Strays(bindings(), destination, client)
        self._is_tls = False

    def relay(self, client: socket.socket, server: socket.socket) -> None:
        first = _first_bytes(client, server)
        self._is_tls = first.startswith(_TLS_HANDSHAKE)
        if self._is_tls and self._served():
            with closing(self._accept(client)) as opened:
                self._serve(opened, Server(server, self._reconnect, self._verify))
                opened.setblocking(False)
                with suppress(OSError):  # says goodbye, and does not wait for the client's
                    opened.unwrap()
        elif _REQUEST_LINE.match(first) and self._served():
            self._serve(client, Server(server, self._reconnect, lambda plain: plain))
        else:
            self._strays.in_unopened(first)
            relay(client, server)

    def forward(self, exchange: Exchange, request: h11.Request, server: socket.socket) -> None:
        if self._served():
            with closing(Server(server, self._reconnect, lambda plain: plain)) as ready:
                self._answer(exchange, request, ready, is_proxied=True)
        else:
            self._strays.in_head(Head(request.target, request.headers.raw_items()), ())
            exchange.carry(request, server, Passage())

    def _served(self) -> list[Binding]:
        host, port = self._destination.host, self._destination.port
        serving = [each for each in self._bindings() if each.serves(host, port)]
        return [each for each in serving if self._is_tls or each.serves_in_clear(host, port)]

    def _note(self, headline: str, why: str, instead: str) -> str:
        text = display.block(headline, [Row("why", why), Row("instead", instead)])
        self._client.caller().note(text)
        return text

    def _accept(self, client: socket.socket) -> ssl.SSLSocket:
        client.settimeout(_HANDSHAKE_SECONDS)
        context = self._broker.authority.server_context(self._destination.host)
        try:
            opened = context.wrap_socket(client, server_side=True)
        except ssl.SSLError as error:
            if "ALERT" in (error.reason or ""):
                self._note(
                    f"a program has turned down shellguard's certificate for {self._where}",
                    f"The host has the credential {self._served()[0].name}, so its TLS is opened outside the sandbox. "
                    "The program has roots of its own, or pins the host's certificate.",
                    "Make it trust the file that $SSL_CERT_FILE names.",
                )
            raise
        opened.settimeout(None)
        return opened

    def _verify(self, connection: socket.socket) -> socket.socket:
        more = [file for each in self._served() for file in each.extra_roots]
        return self._roots().context(more).wrap_socket(connection, server_hostname=str(self._destination.host))

    def _serve(self, client: socket.socket, server: Server) -> None:
        parser = h11.Connection(h11.SERVER)
        with closing(server):
            try:
                for request in requests_from(client, parser):
                    self._answer(Exchange(client, parser), request, server)
            except h11.RemoteProtocolError as error:
                Exchange(client, parser).refuse(error.error_status_hint, f"shellguard: not valid HTTP: {error}\n")

    def _answer(self, exchange: Exchange, sent: h11.Request, server: Server, *, is_proxied: bool = False) -> None:
        """With `is_proxied`, the proxy has made the target, which is a whole URL if it is for another proxy."""
        try:
            self._carry(exchange, sent, server, is_proxied)
        except StoppedError as error:
            exchange.refuse(error.status, error.text)
        except UnreadableAnswerError as error:
            headline = f"withheld the answer of {self._where}, which could hold a secret"
            exchange.refuse(502, self._note(headline, str(error), "Tell the user that this request cannot work."))
        except NoAnswerError:
            if not server.is_reused:  # or else the client sees the same, and knows whether to try again
                exchange.refuse(502, f"shellguard: {self._where} closed the connection without an answer\n")
        except h11.ProtocolError:  # its message may quote a header
            exchange.refuse(502, f"shellguard: the exchange with {self._where} was not valid HTTP\n")
        if not exchange.leaves_server_ready:
            server.close()

    def _carry(self, exchange: Exchange, sent: h11.Request, server: Server, is_proxied: bool) -> None:
        target, separator, query = sent.target.partition(b"?")
        path = urlsplit(target).path if is_proxied and not target.startswith(b"/") else target
        self._require_http_1(sent, path)
        request = HttpRequest(
            method=sent.method.decode(),
            host=self._destination.host,
            port=self._destination.port,
            path=path.decode("latin-1"),
            query=query.decode("latin-1"),
            headers=_joined(sent),
            body=cache(exchange.body),
        )
        served, head = self._served(), Head(query, _passed_on(sent))
        self._strays.in_head(head, served)
        self._strays.in_part("path", path)
        uses = Uses(request, head, served, self._client.caller(), self._broker)
        uses.admit()
        connection = self._connection(server, uses)
        answer = ScrubbedAnswer(request, uses.fill_in(), partial(self._strays.in_part, "body"), uses.rejected)
        # Whatever site the client's own header names, the secret is for the one that was connected to.
        host = self._where.removesuffix(":443" if self._is_tls else ":80")
        headers = [(b"Host", host.encode()), *head.headers, (b"Accept-Encoding", readable_codings(request).encode())]
        forwarded = h11.Request(method=sent.method, target=target + separator + head.query, headers=headers)
        exchange.carry(forwarded, connection, answer)

    def _require_http_1(self, sent: h11.Request, path: bytes) -> None:
        headline = f"not sent: a request to {self._where}, which has a credential"
        if sent.http_version >= b"2":
            why = "The program speaks only HTTP/2, as gRPC does, and secrets are added only to HTTP/1.1."
            raise StoppedError(505, self._note(headline, why, "Use the service's REST interface."))
        if sent.method == b"CONNECT" or not path.startswith(b"/") or b"#" in sent.target:
            why = "Its target is not a path on that host."
            raise StoppedError(400, self._note(headline, why, "Connect to the host that the request is for."))

    def _connection(self, server: Server, uses: Uses) -> socket.socket:
        try:
            return server.connection()
        except ssl.SSLCertVerificationError as error:
            why = f"Its certificate is not trusted: {error.verify_message.rstrip('.')}."
            why += "".join(
                f" {each} does not count, since commands can write it." for each in self._roots().ignored[:3]
            )
            instead = "Tell the user. They can name the host's authority in SSL_CERT_FILE, outside the sandbox."
        except OSError as error:
            why, instead = f"There is no connection: {error.strerror or error}.", "Check the address, and try again."
        uses.failed(why)
        raise StoppedError(502, self._note(f"nothing was sent to {self._where}", why, instead))


def _first_bytes(client: socket.socket, server: socket.socket) -> bytes:
    """They stay unread. Nothing, if the server speaks first."""
    with selectors.PollSelector() as selector:
        for end in (client, server):
            selector.register(end, selectors.EVENT_READ)
        ready = [key.fileobj for key, _ in selector.select()]
    return client.recv(CHUNK, socket.MSG_PEEK) if client in ready else b""


def _joined(sent: h11.Request) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for name, value in sent.headers:
        values.setdefault(name.decode(), []).append(value.decode("latin-1"))
    return {name: ", ".join(each) for name, each in values.items()}


def _passed_on(sent: h11.Request) -> list[Header]:
    """Without the offers that would make the answer unreadable."""
    is_chunked = any(name == b"transfer-encoding" for name, _ in sent.headers)
    return [
        (name, value)
        for name, value in sent.headers.raw_items()
        if name.lower() not in _REPLACED
        and not (name.lower() == b"upgrade" and value.lower() != b"websocket")
        and not (name.lower() == b"content-length" and is_chunked)  # or the server could see two requests in one
    ]

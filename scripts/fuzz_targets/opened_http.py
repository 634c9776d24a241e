"""Requests to a host that has a credential, and that host's answers. The secret is a dummy, and TLS is left out."""

import base64
import gzip
import io
import json
import zlib
from contextlib import ExitStack, suppress
from http.client import HTTPException, HTTPResponse, IncompleteRead
from pathlib import Path
from types import SimpleNamespace

import h11
from graphql import GraphQLError
from graphql.language import ast, parse
from users import User
from wsproto import events
from wsproto.connection import Connection, ConnectionType

from fuzz_targets import Target
from fuzz_targets.sockets import ScriptedSocket
from shellguard.audit.trail import Trail
from shellguard.credentials.broker import Broker
from shellguard.credentials.declared import DeclaredBinding
from shellguard.credentials.inspector import Inspection
from shellguard.credentials.scrubbing import Scrubber, disguises_of
from shellguard.credentials.websocket import WebSocket
from shellguard.network import proxy
from shellguard.network.callers import Client
from shellguard.network.exits import Exit, RefusedError
from shellguard.network.interception import Destination
from shellguard.policy.rules.requests import HttpRequest, RequestJudge

_SECRET, _PLACEHOLDER = b"dummy0Secret0for0Fuzz", b"placeholder0123456789abc"
_DISGUISES = disguises_of(_SECRET.decode(), _PLACEHOLDER.decode())
_API = Destination("api.test", 80)
_POLICY = """
credentials:
  api:
    from: {env: KEY}
    hosts: ["http://api.test"]
    env: [KEY]
    header: "Authorization: Bearer {}"
    allow: ["GET *", "HEAD *", "POST /v1/*", "POST /graphql query.*", "POST /graphql mutation.addComment"]
    ask: ["PUT *"]
    deny: ["DELETE *", "* /admin/*"]
"""
# An input is a byte for the size of each read, the client's bytes, _ANSWER, and the server's bytes.
_ANSWER = b"<answer>"
_ECHO = b"<the secret, echoed!>"  # as long as the secret, which a server puts in its place once it has been sent it
_GZIP = b"<gzip>"  # the server compresses what follows


class _Caller:
    id, notes = "command", ""

    def permits_host(self, host: str, subject: str, ruling: object) -> bool:
        return False

    def note(self, text: str) -> None:
        self.notes += text


class _Server(ScriptedSocket):
    """Answers once it has been sent something."""

    def __init__(self, answer: bytes, piece: int) -> None:
        super().__init__(piece)
        self._answer = answer

    def send(self, data: bytes) -> int:
        if data and not self.sent:
            answer = self._answer.replace(_ECHO, _SECRET) if _SECRET in data else self._answer
            plain, is_packed, rest = answer.partition(_GZIP)
            self.say(plain + gzip.compress(rest, mtime=0) if is_packed else plain)
        return super().send(data)


def _first_body(received: bytes) -> bytes:
    """As a client would read it."""
    response, body = HTTPResponse(SimpleNamespace(makefile=lambda mode: io.BytesIO(received))), b""
    try:
        response.begin()
        body = response.read(1 << 24)
    except IncompleteRead as error:
        body = error.partial
    except HTTPException:
        return b""
    codings = [each.strip().lower() for each in response.getheader("content-encoding", "").split(",")]
    with suppress(zlib.error):
        return body + zlib.decompressobj(31).decompress(body) if "gzip" in codings else body
    return body


def _check_use(sent: bytes) -> None:
    """Of what a server has been sent with the secret."""
    parser = h11.Connection(h11.SERVER)
    parser.receive_data(sent)
    request = parser.next_event()
    assert dict(request.headers)[b"host"] == b"api.test"
    assert request.method.upper() in (b"GET", b"HEAD", b"POST") and not request.target.startswith(b"/admin/")


def _http_seeds() -> list[bytes]:
    def request(line: bytes, *headers: bytes, body: bytes = b"") -> bytes:
        return b"\r\n".join([line + b" HTTP/1.1", b"Host: api.test", *headers, b"", body])

    def answer(*headers: bytes, body: bytes = b"", status: bytes = b"200 OK") -> bytes:
        return b"\r\n".join([b"HTTP/1.1 " + status, *headers, b"", body])

    query, packed, chunked = b'{"query": "{ a }"}', b"Content-Encoding: gzip", b"Transfer-Encoding: chunked"
    upgrade = (b"Connection: Upgrade", b"Upgrade: websocket")
    echo = answer(b"Content-Length: %d" % len(_ECHO), b"X-Echo: " + _ECHO, body=_ECHO)
    named = io.BytesIO()
    with gzip.GzipFile(_ECHO, "wb", fileobj=named, mtime=0) as file:
        file.write(b"text")
    exchanges = [
        (request(b"GET /v1/a?key=" + _PLACEHOLDER) + request(b"DELETE /v1/a") + request(b"GET /admin/a"), echo),
        (request(b"GET http://api.test/v1/a", b"X-Key: " + _PLACEHOLDER), echo),
        (request(b"HEAD /", b"X-Login: Basic " + base64.b64encode(b"me:" + _PLACEHOLDER)), answer(status=b"401 No")),
        (request(b"POST /graphql", b"Content-Length: %d" % len(query), body=query), echo),
        (
            request(b"POST /v1/a", chunked, b"Expect: 100-continue", body=b"b\r\n_method=GET\r\n0\r\n\r\n"),
            answer(status=b"100 Continue") + answer(chunked, body=b"15\r\n%b\r\n0\r\nX: %b\r\n\r\n" % (_ECHO, _ECHO)),
        ),
        (request(b"GET /", b"Accept-Encoding: gzip, br"), answer(packed, body=_GZIP + _ECHO * 3)),
        (
            request(b"GET /", b"Accept-Encoding: gzip"),
            answer(b"Content-Encoding: identity,\tgzip", body=_GZIP + _ECHO * 3),
        ),
        (request(b"GET /", b"Range: bytes=1-"), answer(packed, b"Content-Type: text/plain", body=_GZIP + _ECHO * 3)),
        (request(b"GET /"), answer(packed, body=named.getvalue())),
        (request(b"GET /", *upgrade), answer(*upgrade, status=b"101 Switching", body=b"\x81\x15" + _ECHO)),
    ]
    return [piece + sent + _ANSWER + answered for sent, answered in exchanges for piece in (b"\x10", b"\xff")]


def http(folder: Path) -> Target:
    """The secret goes only with an allowed request, and is in nothing that the client gets or is told."""
    paths = User(folder).path_policy(_POLICY)
    trail = Trail([], session="fuzz", project=str(folder))
    binding = DeclaredBinding("api", paths.policy.credentials["api"], Broker(trail), paths, {"KEY": _SECRET.decode()})
    binding.placeholder = _PLACEHOLDER.decode()

    def run(data: bytes) -> bool:
        sent, _, answer = data[1:].partition(_ANSWER)
        if not sent[:1].isalpha() or _SECRET[:12] in data:  # the fuzzer learns it from comparisons
            return False
        piece, caller, servers = data[0] + 1, _Caller(), []

        def connect() -> _Server:
            servers.append(sockets.enter_context(_Server(answer, piece)))
            return servers[-1]

        def open_exit(destination: Destination, is_http: bool) -> Exit:
            if destination != _API or not is_http:
                raise RefusedError("refused")
            return Exit(connect(), inspector=inspection)

        inspection = Inspection(
            _API, Client(lambda: caller), connect, bindings=lambda: [binding], roots=None, broker=Broker(trail)
        )
        with ExitStack() as sockets, ScriptedSocket(piece).say(sent) as client, suppress(OSError):
            if b" http://" in sent.partition(b"\n")[0]:
                proxy.handle(client, open_exit, "")
            else:
                inspection.relay(client, connect())
        assert _SECRET not in client.sent + _first_body(client.sent) + caller.notes.encode(errors="replace")
        uses = [server.sent for server in servers if any(spelling in server.sent for spelling in _DISGUISES)]
        for each in uses:
            _check_use(each)
        return bool(uses)

    return Target(run, _http_seeds())


def _plain_mutations(body: bytes) -> set[str]:
    """Those that any server would find in it."""
    try:
        document = parse(json.loads(body)["query"])
    except (ValueError, TypeError, KeyError, RecursionError, GraphQLError):
        return set()
    return {
        field.name.value
        for each in document.definitions
        if isinstance(each, ast.OperationDefinitionNode) and each.operation is ast.OperationType.MUTATION
        for field in each.selection_set.selections
        if isinstance(field, ast.FieldNode)
    }


def graphql(folder: Path) -> Target:
    """An input is the query string, the content type and the body, a line each. No unlisted mutation is allowed."""
    judge = RequestJudge("api", User(folder).path_policy(_POLICY).policy.credentials["api"])

    def run(data: bytes) -> bool:
        query, kind, body = [*data.split(b"\n", 2), b"", b""][:3]
        request = HttpRequest(
            method="POST",
            host=_API.host,
            port=_API.port,
            path="/graphql",
            query=query.decode("latin-1"),
            headers={"content-type": kind.decode("latin-1")},
            body=lambda: body,
        )
        is_allowed = judge.request(request).verdict == "allow"
        assert not is_allowed or _plain_mutations(body) <= {"addComment", "__typename"}
        return is_allowed

    documents = [
        'query A($n: [Int!] = [1]) { a(b: {c: "\\u00e9", d: """e"""}) @f { g } ...H } fragment H on Q { i: j }',
        "mutation { addComment(id: 1.5e3) { id } ... on M { __typename } } # end",
    ]
    requests = [{"query": each, "variables": {}, "operationName": None} for each in documents]
    bodies = [json.dumps(each).encode() for each in (*requests, requests)]
    return Target(run, [b"query=%7Ba%7D\n\n", *(b"\napplication/json\n" + body for body in bodies)])


def websocket(folder: Path) -> Target:
    """An input is a byte for the size of each read, and the server's frames."""

    def run(data: bytes) -> bool:
        if not data:
            return False
        with ScriptedSocket() as client, ScriptedSocket(data[0] + 1).say(data[1:]) as server, suppress(OSError):
            WebSocket(client, server, Scrubber(_DISGUISES)).carry(b"", b"")
        reader, message, is_accepted = Connection(ConnectionType.CLIENT), b"", False
        reader.receive_data(client.sent)
        for event in reader.events():
            match event:
                case events.Message():
                    message += event.data.encode() if isinstance(event.data, str) else event.data
                    assert _SECRET not in message
                    if event.message_finished:
                        message, is_accepted = b"", True
                case events.Ping() | events.Pong():
                    assert _SECRET not in event.payload
                case events.CloseConnection():
                    assert _SECRET.decode() not in event.reason
        return is_accepted

    text = _SECRET.decode()
    conversations = [
        [events.TextMessage(f"é {text}"), events.Pong(_SECRET), events.CloseConnection(1000, text)],
        [events.TextMessage(text[:9], message_finished=False), events.Ping(_SECRET), events.TextMessage(text[9:])],
        [events.BytesMessage(_SECRET * 7 + _SECRET[:3], message_finished=False), events.BytesMessage(_SECRET[3:])],
    ]
    streams = [b"".join(map(Connection(ConnectionType.SERVER).send, each)) for each in conversations]
    return Target(run, [piece + stream for stream in streams for piece in (b"\3", b"\xff")])

"""Takes the secrets out of a server's answer as it passes."""

import re
import socket
import zlib
from collections.abc import Callable, Iterable, Iterator

import h11

from shellguard.credentials.scrubbing import SHORT, Disguises, Scrubber
from shellguard.network.exchange import Passage
from shellguard.network.relay import CHUNK
from shellguard.policy.rules.requests import HttpRequest
from shellguard.system.errors import ShellguardError

_WINDOWS = {"gzip": 31, "x-gzip": 31, "deflate": 15}  # zlib's `wbits` for each coding
_UNREADABLE = {"br", "zstd", "compress", "x-compress", "dcb", "dcz"}
_TEXT = re.compile(r"^$|^text/|json|xml|yaml|javascript|urlencoded")
_MAX_HELD = 1 << 20


class UnreadableAnswerError(ShellguardError):
    """It cannot be searched for secrets, or they cannot be taken out."""


def readable_codings(request: HttpRequest) -> str:
    """The Accept-Encoding for the server. A range of something compressed cannot be unpacked."""
    return "gzip" if _accepts(request, "gzip") and "range" not in request.headers else "identity"


def _items(value: str) -> list[str]:
    """Of a header that is a list. Tabs may surround them, as spaces may."""
    return "".join(value.lower().split()).split(",")


def _accepts(request: HttpRequest, coding: str) -> bool:
    offers = _items(request.headers.get("accept-encoding", ""))
    return any(each.partition(";")[0] == coding and not re.search(r";q=0[.0]*$", each) for each in offers)


class _Body:
    def __init__(self, disguises: Disguises) -> None:
        self._scrubber = Scrubber(disguises)

    @property
    def keeps_length(self) -> bool:
        return self._scrubber.keeps_length

    def feed(self, data: bytes) -> Iterator[bytes]:
        yield self._scrubber.feed(data)

    def flush(self) -> bytes:
        return self._scrubber.flush()


class _CompressedBody(_Body):
    def __init__(self, disguises: Disguises, window: int) -> None:
        super().__init__(disguises)
        self._window = window
        self._unpacker = zlib.decompressobj(window)

    def _unpacked(self, data: bytes) -> Iterator[bytes]:
        """In pieces, because a little can unpack to a great deal."""
        piece = b""
        while data or (len(piece) == CHUNK and not self._unpacker.eof):
            if self._unpacker.eof:  # gzip may have several members
                self._unpacker = zlib.decompressobj(self._window)
            try:
                piece = self._unpacker.decompress(data, CHUNK)
            except zlib.error:
                raise UnreadableAnswerError("It is not compressed as its Content-Encoding says.") from None
            data = self._unpacker.unused_data if self._unpacker.eof else self._unpacker.unconsumed_tail
            yield piece


class _RepackedBody(_CompressedBody):
    """For a client that will unpack it. It has not far to go, so it is packed without compression."""

    def __init__(self, disguises: Disguises, window: int) -> None:
        super().__init__(disguises, window)
        self._packer = zlib.compressobj(0, wbits=window)
        self._has_begun = False

    @property
    def keeps_length(self) -> bool:
        return False

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._has_begun = True
        for piece in self._unpacked(data):
            yield self._packer.compress(self._scrubber.feed(piece)) + self._packer.flush(zlib.Z_SYNC_FLUSH)

    def flush(self) -> bytes:
        if not self._has_begun:
            return b""
        return self._packer.compress(self._scrubber.flush()) + self._packer.flush()


class _WatchedBody(_CompressedBody):
    """For a client that did not ask for compression, and so may check the bytes, as pip does those of a .tar.gz."""

    def __init__(self, disguises: Disguises, window: int) -> None:
        super().__init__(disguises, window)
        self._held = b""
        # For the bytes as they are: gzip's header has a file name and a comment, which unpacking passes over.
        self._packed = Scrubber({key: value for key, value in disguises.items() if len(key) >= SHORT})

    @property
    def keeps_length(self) -> bool:
        return True

    def feed(self, data: bytes) -> Iterator[bytes]:
        for piece in self._unpacked(data):
            self._scrubber.feed(piece)
        self._held += self._packed.feed(data)
        has_met_secret = self._scrubber.has_met_secret or self._packed.has_met_secret
        if has_met_secret or (self._scrubber.is_holding and len(self._held) > _MAX_HELD):
            raise UnreadableAnswerError(
                "It holds the secret, and is compressed although the client did not ask for it."
            )
        if not self._scrubber.is_holding:
            held, self._held = self._held, b""
            yield held

    def flush(self) -> bytes:
        return self._held + self._packed.flush()


class ScrubbedAnswer(Passage):
    """For one exchange. Raises UnreadableAnswerError."""

    def __init__(
        self,
        request: HttpRequest,
        disguises: Disguises,
        watch_upload: Callable[[bytes], None],
        rejected: Callable[[], None],
    ) -> None:
        """`rejected` is called for a 401, before the client can try again."""
        self._request = request
        self._disguises = disguises
        self._watch_upload = watch_upload
        self._scrubber = Scrubber(disguises)  # for what comes whole
        self._body = _Body(disguises)
        self._rejected = rejected

    def uploaded(self, data: bytes) -> None:
        self._watch_upload(data)

    def answered(self, event: h11.Event) -> Iterable[h11.Event]:
        match event:
            case h11.Data():
                yield from (h11.Data(data=each) for each in self._body.feed(bytes(event.data)) if each)
            case h11.EndOfMessage():
                if rest := self._body.flush():
                    yield h11.Data(data=rest)
                yield h11.EndOfMessage(headers=self._scrubbed(event.headers.raw_items()))
            case h11.Response() | h11.InformationalResponse():
                yield self._head(event)

    def switched(self, client: socket.socket, server: socket.socket, from_client: bytes, from_server: bytes) -> None:
        from shellguard.credentials.websocket import WebSocket

        WebSocket(client, server, Scrubber(self._disguises)).carry(from_client, from_server)

    def _scrubbed(self, headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        whole = self._scrubber.whole
        return [(name, whole(value)) for name, value in headers if whole(name) == name]

    def _head(self, head: h11.Response | h11.InformationalResponse) -> h11.Event:
        status = head.status_code
        if status == 401:
            self._rejected()
        headers = self._scrubbed(head.headers.raw_items())
        if status == 101 and (_header(head, b"upgrade") != "websocket" or _header(head, b"sec-websocket-extensions")):
            raise UnreadableAnswerError("It changes to a protocol, or a WebSocket extension, that was not offered.")
        if status >= 200 and status not in (204, 304) and self._request.method != "HEAD":
            self._body = self._body_for(head)
            if not self._body.keeps_length:
                headers = [(name, value) for name, value in headers if name.lower() != b"content-length"]
        return type(head)(status_code=status, headers=headers, reason=self._scrubber.whole(head.reason))

    def _body_for(self, head: h11.Response | h11.InformationalResponse) -> _Body:
        is_text = _TEXT.search(_header(head, b"content-type").partition(";")[0])
        disguises = {key: value for key, value in self._disguises.items() if is_text or len(key) >= SHORT}
        names = _items(_header(head, b"content-encoding"))
        codings = [each for each in names if each in _WINDOWS or each in _UNREADABLE]
        if not (codings and disguises):
            return _Body(disguises)
        if len(codings) > 1 or codings[0] in _UNREADABLE:
            raise UnreadableAnswerError(f"It is compressed with {' and '.join(codings)}, which was not offered.")
        kind = _RepackedBody if _accepts(self._request, codings[0].removeprefix("x-")) else _WatchedBody
        return kind(disguises, _WINDOWS[codings[0]])


def _header(head: h11.Response | h11.InformationalResponse, name: bytes) -> str:
    return b",".join(value for key, value in head.headers if key == name).decode("latin-1").lower()

"""Typed messages, and how they travel over a Unix socket.

A frame is a length of four bytes, big-endian, and then a bencoded list: the protocol's version, the message's tag, and
a dictionary of its fields. Descriptors travel with the frame's first byte.

    li1e6:signald6:numberi15eee

Text is UTF-8, but any other byte in it is kept. A boolean is 0 or 1. A field with a default may be left out, and
fields may come in any order.

The peer may be a sandboxed process. So the reader goes by the fields that it expects, never by what the bytes claim:
it makes nothing else, nests no deeper than they do, and allocates no more than it has been sent.
"""

import _socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

    M = TypeVar("M", bound="Message")
else:

    def dataclass_transform(**_):
        return lambda cls: cls


VERSION = 1
MAX_MESSAGE = 16 * 1024 * 1024
_MAX_DESCRIPTORS = 208  # in one message. Linux takes 253
_MAX_DIGITS = 21
_EMFILE = 24


class ProtocolError(ConnectionError):
    """The peer has sent something that is no message, or none that was expected. Nothing more can be read from it."""


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Record:
    """Annotated fields, as in a dataclass, which would take longer to import than a command takes to run.

    A field is an int, bool, str, bytes or Record, a list or a dict by str of one of those, or one of those or None.
    """

    fields: "ClassVar[dict[str, Any]]" = {}

    def __init_subclass__(cls) -> None:
        cls.fields = dict(cls.__annotations__)

    def __init__(self, **values: object) -> None:
        for name in self.fields.keys() ^ values.keys():
            if name in values or not hasattr(self, name):
                raise TypeError(f"{type(self).__name__} {'has no' if name in values else 'needs its'} field {name}")
        vars(self).update(values)

    def replace(self, **changes: object) -> "Self":
        return type(self)(**vars(self) | changes)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(getattr(self, name) == getattr(other, name) for name in self.fields)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # the fields may hold an environment, which no log should


class Message(Record):
    """A record that is sent by itself. A field named `descriptors` holds the open files that travel with it."""

    tag: "ClassVar[str]"

    def __init_subclass__(cls, tag: str) -> None:
        super().__init_subclass__()
        cls.tag = tag


def encode(message: Message) -> bytes:
    return _encode([VERSION, message.tag, message])


def _encode(value: object) -> bytes:
    if isinstance(value, str):
        value = value.encode("utf-8", "surrogateescape")
    if isinstance(value, bytes):
        return b"%d:%b" % (len(value), value)
    if isinstance(value, int):
        return b"i%de" % value
    if isinstance(value, list):
        return b"l%be" % b"".join(map(_encode, value))
    if isinstance(value, Record):
        value = {name: each for name, each in vars(value).items() if each is not None and name != "descriptors"}
    if isinstance(value, dict):
        return b"d%be" % b"".join([_encode(name) + _encode(each) for name, each in value.items()])
    raise TypeError(f"a message cannot hold a {type(value).__name__}")


def decode(data: bytes, *expected: "type[M]") -> "M":
    """Raises ProtocolError unless `data` is exactly one of the `expected` messages."""
    reader = _Reader(data)
    reader.expect(b"l")
    if (version := reader.read(int)) != VERSION:
        raise ProtocolError(f"the peer speaks version {version} of the protocol, not {VERSION}")
    tag = reader.read(str)
    for kind in expected:
        if kind.tag == tag:
            message: M = reader.read(kind)
            reader.expect(b"e")
            if reader.position != len(data):
                raise reader.error("nothing more")
            return message
    raise ProtocolError(f"the message {tag[:40]!r} is not expected here")


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    def error(self, wanted: str) -> ProtocolError:
        return ProtocolError(f"a message is malformed: expected {wanted} at byte {self.position}")

    def expect(self, mark: bytes) -> None:
        if not self._skip(mark):
            raise self.error(repr(mark.decode()))

    def _skip(self, mark: bytes) -> bool:
        is_there = self._data.startswith(mark, self.position)
        self.position += is_there
        return is_there

    def _number(self, until: bytes) -> int:
        end = self._data.find(until, self.position, self.position + _MAX_DIGITS + 1)
        digits = self._data[self.position : max(end, 0)]
        if not digits.removeprefix(b"-").isdigit():
            raise self.error("a number")
        self.position = end + 1
        return int(digits)

    def read(self, kind: "Any") -> "Any":
        if kind is str or kind is bytes:
            size = self._number(b":")
            data = self._data[self.position : self.position + size]
            if len(data) != size:
                raise self.error(f"{size} bytes")
            self.position += size
            return data if kind is bytes else data.decode("utf-8", "surrogateescape")
        if kind is int or kind is bool:
            self.expect(b"i")
            return kind(self._number(b"e"))
        if isinstance(kind, type):
            return self._record(kind)
        container = getattr(kind, "__origin__", None)
        if container is not list and container is not dict:  # `X | None`, and None is never sent
            return self.read(kind.__args__[0])
        self.expect(b"l" if container is list else b"d")
        items, item = [], kind.__args__[-1]
        while not self._skip(b"e"):
            items.append(self.read(item) if container is list else (self.read(str), self.read(item)))
        return container(items)

    def _record(self, kind: "type[Record]") -> Record:
        self.expect(b"d")
        values = {}
        while not self._skip(b"e"):
            name = self.read(str)
            if name not in kind.fields or name in values or name == "descriptors":
                raise self.error(f"another field of {kind.__name__}")
            values[name] = self.read(kind.fields[name])
        try:
            return kind(**values)
        except TypeError as error:
            raise ProtocolError(f"a message is malformed: {error}") from None


def send(connection: _socket.socket, message: Message) -> None:
    payload = encode(message)
    data = len(payload).to_bytes(4, "big") + payload
    rights = b"".join([descriptor.to_bytes(4, "little") for descriptor in getattr(message, "descriptors", ())])
    sent = connection.sendmsg([data], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)] if rights else [])
    if sent < len(data):
        connection.sendall(data[sent:])


def receive(connection: _socket.socket, *expected: "type[M]") -> "M | None":
    """The next message, or None if the peer has gone. The caller owns the message's descriptors.

    Raises ProtocolError, TimeoutError if the socket has a timeout, and OSError if we have no room for the descriptors.
    """
    descriptors: list[int] = []
    try:
        flags = getattr(_socket, "MSG_CMSG_CLOEXEC", 0)
        head, ancillary, flags, _ = connection.recvmsg(4, _socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS), flags)
        for _, kind, data in ancillary:
            if kind == _socket.SCM_RIGHTS:
                descriptors += memoryview(data).cast("i")
        size = int.from_bytes(head + _read(connection, 4 - len(head)), "big")
        if size > MAX_MESSAGE:
            raise ProtocolError(f"a message is larger than {MAX_MESSAGE // 2**20} MiB")
        message = decode(_read(connection, size), *expected)
        if flags & _socket.MSG_CTRUNC:
            raise OSError(_EMFILE, "Too many open files")
        if "descriptors" in message.fields:
            vars(message)["descriptors"], descriptors = descriptors, []
        return message
    except (EOFError, ConnectionResetError):
        return None
    finally:
        for descriptor in descriptors:
            _socket.close(descriptor)


def has_input(connection: _socket.socket) -> bool:
    """Whether `receive` would find a message, or the end."""
    try:
        connection.recv(1, _socket.MSG_PEEK | _socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _read(connection: _socket.socket, size: int) -> bytes:
    chunks = []
    while size:
        chunks.append(connection.recv(min(size, 1 << 20)))
        if not chunks[-1]:
            raise EOFError
        size -= len(chunks[-1])
    return b"".join(chunks)

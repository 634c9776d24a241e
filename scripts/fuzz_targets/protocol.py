"""Frames between our processes, as the Python reader and the native client's take them."""

import ctypes
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wire_messages import MESSAGES, example, has_type

from fuzz_targets import REPOSITORY, Target
from fuzz_targets.sockets import ScriptedSocket
from shellguard.protocol import wire
from shellguard.protocol.commands import Note
from shellguard.protocol.hooks import HookAnswered

# Only the client's readers are called. Its `main`, which starts programs, never is.
_EXPORTS = """
#include "native.c"
Bytes exported_receive(int connection) { return receive_message(connection, NULL); }
Bytes exported_field(Bytes message, const char *tag, const char *name) { return text_field(message, tag, name); }
"""


def _framed(payload: bytes) -> bytes:
    return len(payload).to_bytes(4, "big") + payload


def _streams(data: bytes) -> list[bytes]:
    """An input is tried as a payload, and as frames. A mutation seldom keeps a frame's length right."""
    return [_framed(data), data]


def _received(stream: bytes) -> Iterator[wire.Message]:
    with ScriptedSocket(piece=61).say(stream) as connection, suppress(wire.ProtocolError):
        while message := wire.receive(connection, *MESSAGES):
            yield message


def protocol(folder: Path) -> Target:
    def run(data: bytes) -> bool:
        messages = [message for stream in _streams(data) for message in _received(stream)]
        for message in messages:
            assert has_type(message, type(message))
            assert wire.decode(wire.encode(message), type(message)) == message
        return bool(messages)

    payloads = [wire.encode(example(kind)) for kind in MESSAGES]
    return Target(run, [*payloads, _framed(payloads[0]) + _framed(payloads[1])])


class _Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))

    def content(self) -> bytes | None:
        return ctypes.string_at(self.data, self.size) if self.data else None


def _native_readers(folder: Path) -> ctypes.CDLL:
    options = ["-shared", "-fPIC", "-fsanitize=undefined", "-fno-sanitize-recover=all"]
    source = ["-I", REPOSITORY / "shellguard/client", "-x", "c", "-"]
    subprocess.run(["cc", *options, *source, "-o", folder / "native.so"], input=_EXPORTS, text=True, check=True)
    library = ctypes.CDLL(str(folder / "native.so"))
    library.exported_receive.restype = library.exported_field.restype = _Bytes
    return library


def native(folder: Path) -> Target:
    """It takes exactly the frame, points only inside it, and reads what we send as Python does."""
    library, kinds = _native_readers(folder), (Note, HookAnswered)

    def texts_in(frame: _Bytes, kind: type[wire.Message]) -> dict[str, bytes | None]:
        start = b"li1e%d:%bd" % (len(kind.tag), kind.tag.encode())
        found = {name: library.exported_field(frame, start, name.encode()) for name in kind.fields}
        for text in found.values():
            assert not text.data or frame.data <= text.data <= text.data + text.size <= frame.data + frame.size
        return {name: text.content() for name, text in found.items()}

    def is_read(stream: bytes) -> bool:
        with ScriptedSocket().say(stream) as connection:
            frame = library.exported_receive(connection.fileno())
        payload, texts = frame.content(), {kind: texts_in(frame, kind) for kind in kinds}
        library.free(ctypes.c_void_p(frame.data))
        size = int.from_bytes(stream[:4], "big")
        assert payload == (stream[4 : 4 + size] if len(stream) >= 4 + size else b"")
        try:
            message = wire.decode(payload, *kinds)
        except wire.ProtocolError:
            return False
        if wire.encode(message) == payload:  # Python also takes spellings that it never sends, such as `i01e`
            sent = {name: text.encode(errors="surrogateescape") for name, text in vars(message).items()}
            assert texts[type(message)] == sent
        return True

    payloads = [wire.encode(example(kind)) for kind in kinds]
    return Target(lambda data: sum(map(is_read, _streams(data))) > 0, [*payloads, *map(_framed, payloads)])

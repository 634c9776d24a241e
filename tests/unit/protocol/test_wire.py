"""Messages and frames, as a peer that may be sandboxed can send them."""

import os
import socket
import threading
import tracemalloc
import types
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wire_messages import MESSAGES

from shellguard.protocol import wire
from shellguard.protocol.commands import Ask, AttachTerminal, Exit, Note, Run, Signal

RUN = Run(arguments=["-c", "é \udcff"], environment=b"A=\xff\0", cwd="/", umask=0o22, pid=7, numbers=[])
PLAIN = {
    int: st.integers(-(2**63), 2**64 - 1),
    bool: st.booleans(),
    bytes: st.binary(max_size=8),
    str: st.binary(max_size=8).map(os.fsdecode),
}


def values(kind):
    if kind in PLAIN:
        return PLAIN[kind]
    if isinstance(kind, types.UnionType):
        return st.none() | values(kind.__args__[0])
    if isinstance(kind, types.GenericAlias):
        items = values(kind.__args__[-1])
        return (
            st.lists(items, max_size=3) if kind.__origin__ is list else st.dictionaries(PLAIN[str], items, max_size=3)
        )
    return st.builds(kind, **{name: values(each) for name, each in kind.fields.items() if name != "descriptors"})


@pytest.fixture
def pair():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield ours, theirs


def open_descriptors():
    return set(os.listdir("/dev/fd"))


def test_the_bytes_are_those_that_the_manual_shows(pair):
    wire.send(pair[0], Signal(number=15))
    assert pair[1].recv(100) == b"\0\0\0\x1bli1e6:signald6:numberi15eee"


def test_no_two_messages_share_a_tag():
    assert len({kind.tag for kind in MESSAGES}) == len(MESSAGES) > 30


@pytest.mark.parametrize("kind", MESSAGES, ids=lambda kind: kind.tag)
@settings(max_examples=8)
@given(data=st.data())
def test_every_message_arrives_as_it_was_sent(kind, data):
    message = data.draw(values(kind))
    assert wire.decode(wire.encode(message), *MESSAGES) == message


@settings(max_examples=400)
@given(
    st.integers(0, 130), st.integers(0, 4), st.binary(max_size=4) | st.sampled_from([b"l", b"d", b"e", b"-", b"9" * 30])
)
def test_a_damaged_message_is_refused_or_has_the_declared_types(start, length, other):
    data = wire.encode(RUN)
    with suppress(wire.ProtocolError):
        run = wire.decode(data[:start] + other + data[start + length :], Run)
        assert {*map(type, (*run.arguments, run.cwd))} == {str}
        assert (type(run.environment), type(run.umask), type(run.pid)) == (bytes, int, int)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "malformed"),
        (b"li2e4:exitd6:statusi0eee", "version 2"),
        (b"li1e6:signald6:numberi9eee", "'signal' is not expected"),
        (b"li1e4:exitdee", "needs its field status"),
        (b"li1e4:exitd6:status1:0ee", "expected 'i'"),
        (b"li1e4:exitd6:statusi0e6:statusi1eee", "another field"),
        (b"li1e4:exitd9:__class__i0eee", "another field"),
        (b"li1e4:exitd6:statusi" + b"9" * 5000 + b"eee", "a number"),
        (b"li1e4:exitd6:statusi0eeee", "nothing more"),
        (b"li1e4:noted4:text99999999999999999999:aee", "bytes"),
        (b"li1e4:noted4:text-3:ee", "bytes"),
        (b"li1e3:askd7:choices" + b"d" * 100_000, "a number"),
        (b"li1e15:attach-terminald11:descriptorsli0eeee", "another field"),
    ],
    ids=lambda each: repr(each)[:40],
)
def test_what_is_no_expected_message_is_refused_with_its_cause(data, cause):
    with pytest.raises(wire.ProtocolError, match=cause):
        wire.decode(data, Exit, Note, Ask, AttachTerminal)


def test_a_claimed_size_allocates_nothing(pair):
    pair[0].sendall(wire.MAX_MESSAGE.to_bytes(4, "big") + b"l")
    pair[0].shutdown(socket.SHUT_WR)
    tracemalloc.start()
    try:
        assert wire.receive(pair[1], Note) is None
        assert tracemalloc.get_traced_memory()[1] < wire.MAX_MESSAGE / 4
    finally:
        tracemalloc.stop()


def test_a_frame_past_the_limit_is_refused_unread(pair):
    pair[0].sendall((wire.MAX_MESSAGE + 1).to_bytes(4, "big"))
    with pytest.raises(wire.ProtocolError, match="larger than 16 MiB"):
        wire.receive(pair[1], Note)


def test_a_message_larger_than_the_sockets_buffer_and_the_next_arrive_whole(pair):
    notes = [Note(text="a" * 3_000_000), Note(text="b")]
    sender = threading.Thread(target=lambda: [wire.send(pair[0], note) for note in notes])
    sender.start()
    assert [wire.receive(pair[1], Note) for _ in notes] == notes
    sender.join()


def test_descriptors_arrive_with_their_own_message(pair, tmp_path):
    with open(tmp_path / "a", "w") as file:
        wire.send(pair[0], Note(text="first"))
        wire.send(pair[0], AttachTerminal(descriptors=[file.fileno()]))
    assert wire.receive(pair[1], Note).text == "first"
    with open(*wire.receive(pair[1], AttachTerminal).descriptors, "w") as file:
        file.write("through")
    assert (tmp_path / "a").read_text() == "through"


@pytest.mark.parametrize("payload", [wire.encode(Exit(status=0)), b"garbage"])
def test_descriptors_that_nobody_asked_for_are_closed(pair, payload):
    before = open_descriptors()
    socket.send_fds(pair[0], [len(payload).to_bytes(4, "big") + payload], [pair[0].fileno()] * 3)
    with suppress(wire.ProtocolError):
        wire.receive(pair[1], Exit)
    assert open_descriptors() == before


def test_a_message_does_not_show_its_fields():
    assert "A=" not in repr(RUN)

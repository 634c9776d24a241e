"""Where events go."""

import json
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Protocol

import msgspec
from msgspec import Struct

from shellguard.audit.events import Event
from shellguard.audit.retention import ROTATED_FILES, keep_from, trail_path
from shellguard.system.appending import append_lines

VERSION = 1
MAX_SIZE = 16 * 1024 * 1024


class Source(Struct, frozen=True, kw_only=True):
    """What the events of one batch have in common."""

    session: str
    project: str
    command: str = ""  # the id that ties a line's events together


class Sink(Protocol):
    @property
    def name(self) -> str:
        """For a warning, after "cannot write"."""

    def write(self, source: Source, events: Sequence[Event]) -> None:
        """The events are redacted already. Called from one thread at a time, while a command waits. Raises OSError."""


@lru_cache(maxsize=4)
def _formatted(milliseconds: int) -> str:
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(milliseconds // 1000))}.{milliseconds % 1000:03d}Z"


def timestamp(nanoseconds: int = 0) -> str:
    return _formatted((nanoseconds or time.time_ns()) // 1_000_000)


def as_lines(source: Source, events: Sequence[Event]) -> bytes:
    """Their records, as JSON."""
    head = {"version": VERSION, "time": "", "session": source.session, "event": "", "project": source.project}
    if source.command:
        head["command"] = source.command
    records = [
        {**head, **fields, "time": _formatted(fields["time"] // 1_000_000)} for fields in msgspec.to_builtins(events)
    ]
    try:
        return msgspec.json.Encoder().encode_lines(records)
    except UnicodeEncodeError:  # a name that is not UTF-8
        return "".join(json.dumps(record) + "\n" for record in records).encode()


class TrailFile:
    """The JSON lines that `shellguard log` reads."""

    def __init__(self, environ: Mapping[str, str], max_size: int = MAX_SIZE) -> None:
        self.path = trail_path(environ)
        self.name = f"the audit trail {self.path}"
        self._max_size = max_size

    def write(self, source: Source, events: Sequence[Event]) -> None:
        data = as_lines(source, events)
        keep = partial(keep_from, max_size=ROTATED_FILES * self._max_size)
        append_lines(self.path, data, max_size=self._max_size, kept_files=ROTATED_FILES, before_dropping=keep)

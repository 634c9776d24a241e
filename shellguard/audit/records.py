"""Records as they are read back: one type for every event, since a trail also holds those of other versions."""

import sys
from collections.abc import Iterator, Mapping
from datetime import datetime

import msgspec
from msgspec import Struct

from shellguard.audit.reading import read_trail
from shellguard.policy.permissions import Proposal

_REPEATED = ("session", "event", "project", "cwd", "agent", "verdict")  # so that many records share one string


class Record(Struct, frozen=True, kw_only=True, gc=False):
    """`events.py` says which event has which fields."""

    time: datetime
    session: str
    event: str
    project: str = ""
    command: str = ""
    verdict: str | None = None
    rule: str | None = None
    text: str = ""
    cwd: str = ""
    agent: str | None = None
    approved: bool = False
    tool: str = ""
    without: tuple[str, ...] = ()
    argv: tuple[str, ...] = ()
    action: str = ""
    path: str = ""
    host: str = ""
    port: int | None = None
    credential: str = ""
    method: str = ""
    error: str = ""
    request: str = ""
    subject: str = ""
    choice: str = ""
    proposal: Proposal | None = None
    status: int | None = None
    seconds: float | None = None


def read_records(
    environ: Mapping[str, str], project: str | None = None, *, only_commands: bool = False
) -> Iterator[Record]:
    """All but the details, oldest first."""
    for fields in read_trail(environ, details=False, only_commands=only_commands, project=project):
        for name in _REPEATED:
            if isinstance(value := fields.get(name), str):
                fields[name] = sys.intern(value)
        try:
            yield msgspec.convert(fields, Record)
        except msgspec.ValidationError:
            continue

"""Appends records to the audit trail: JSON lines that stay whole under concurrent writers and after a kill."""

from __future__ import annotations

import fcntl
import json
import os
import threading
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from shellguard.audit.reading import KEPT_FILES, trail_path
from shellguard.system import locations

VERSION = 1
MAX_SIZE = 16 * 1024 * 1024

Record = dict[str, Any]
# The time in nanoseconds, the kind and the other fields. Or, for an allowed change of a file: the action and the path.
Event = tuple[int, str, Record | str]


@lru_cache(maxsize=4)
def _spelt(milliseconds: int) -> str:
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(milliseconds // 1000))}.{milliseconds % 1000:03d}Z"


def timestamp(nanoseconds: int = 0) -> str:
    return _spelt((nanoseconds or time.time_ns()) // 1_000_000)


class _Change(msgspec.Struct, gc=False):
    """The commonest record by far. As a struct it costs a third of what a dict does."""

    version: int
    time: str
    session: str
    event: str
    command: str
    action: str
    path: str
    verdict: str


def _encode(records: list[Record | _Change]) -> bytes:
    try:
        return msgspec.json.Encoder().encode_lines(records)
    except UnicodeEncodeError:  # a name that is not UTF-8
        return "".join(
            json.dumps(msgspec.structs.asdict(record) if isinstance(record, _Change) else record) + "\n"
            for record in records
        ).encode()


class Trail:
    def __init__(self, environ: Mapping[str, str], session: str, max_size: int = MAX_SIZE) -> None:
        self.path = trail_path(environ)
        self._session = session
        self._max_size = max_size
        self._lock = threading.Lock()
        self._failure = ""
        self._has_warned = False

    def add(self, event: str, **fields: Any) -> None:
        self.write([(time.time_ns(), event, fields)])

    def write(self, events: Sequence[Event], command: str = "") -> None:
        """A failure is kept for `warning`, and does not stop the work."""
        head = {
            "version": VERSION,
            "time": "",
            "session": self._session,
            "event": "",
            **({"command": command} if command else {}),
        }
        data = _encode(
            [
                _Change(VERSION, _spelt(when // 1_000_000), self._session, "file", command, kind, fields, "allow")
                if isinstance(fields, str)
                else {**head, "time": timestamp(when), "event": kind, **fields}
                for when, kind, fields in events
            ]
        )
        with self._lock:
            try:
                while data and not self._append(data):
                    pass
                self._has_warned &= bool(self._failure) or not data
            except OSError as error:
                self._failure = f"cannot write the audit trail {self.path}: {error.strerror}. Records are being lost."

    def warning(self) -> str:
        """What has gone wrong, said once until writing works again."""
        failure, self._failure = self._failure, ""
        if not failure or self._has_warned:
            return ""
        self._has_warned = True
        return failure

    def _append(self, data: bytes) -> bool:
        try:
            descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        except FileNotFoundError:
            locations.make_private_dir(os.path.dirname(self.path))
            descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            status = os.fstat(descriptor)
            if _inode(self.path) != status.st_ino:
                return False  # another writer has rotated it
            size = _whole_size(descriptor, status.st_size)
            if size >= self._max_size:
                self._rotate()
                return False
            if os.write(descriptor, data) < len(data):
                os.ftruncate(descriptor, size)
                raise OSError(28, os.strerror(28))
            return True
        finally:
            os.close(descriptor)

    def _rotate(self) -> None:
        for number in range(KEPT_FILES - 1, 0, -1):
            older = f"{self.path}.{number - 1}" if number > 1 else self.path
            if os.path.exists(older):
                os.replace(older, f"{self.path}.{number}")


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None


def _whole_size(descriptor: int, size: int) -> int:
    """Cut off the half record that a killed writer may have left."""
    if size == 0 or os.pread(descriptor, 1, size - 1) == b"\n":
        return size
    whole = os.pread(descriptor, size, 0).rfind(b"\n") + 1
    os.ftruncate(descriptor, whole)
    return whole

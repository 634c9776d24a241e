"""The records that wait for one collector, and the counts of what became of the others.

    endpoint       the collector's URL
    queue.jsonl    lines as in the trail, which any process appends
    taken.jsonl    what the queue was when the sender last took it
    progress.json  how far the sender has come in that
    overflow       the number of records for which the queue had no room

Whoever holds the lock on the folder is the sender, and alone may write `taken.jsonl` and `progress.json`.
"""

import fcntl
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shellguard.audit.retention import is_detail, trail_path
from shellguard.system import locations, processes
from shellguard.system.appending import append_lines
from shellguard.system.digests import digest_of
from shellguard.system.files import replace_file

MAX_SIZE = 32 * 1024 * 1024  # of the queue. Details get only the first half
_BATCH_SIZE = 256 * 1024  # on the wire it stays below the 1 MiB that web servers accept by default


class Progress(Struct, frozen=True, kw_only=True):
    version: int = 1
    taken_id: str = ""  # with its offset, this names a record
    offset: int = 0
    sent: int = 0
    rejected: int = 0
    failure: str = ""  # of the latest attempt


class Batch(Struct, frozen=True):
    lines: dict[str, bytes]  # by an id that is the same each time that the line is sent
    end: int


def _parent_folder(environ: Mapping[str, str]) -> str:
    return os.path.join(os.path.dirname(trail_path(environ)), "outbox")


class Outbox:
    """What changes it raises OSError."""

    def __init__(self, folder: str, endpoint: str, max_size: int = MAX_SIZE) -> None:
        self.folder = folder
        self.endpoint = endpoint
        self._max_size = max_size
        self._queue = folder + "/queue.jsonl"
        self._taken = folder + "/taken.jsonl"

    @classmethod
    def of(cls, environ: Mapping[str, str], endpoint: str) -> Self:
        return cls(os.path.join(_parent_folder(environ), digest_of(endpoint, 12)), endpoint)

    @classmethod
    def existing(cls, environ: Mapping[str, str]) -> list[Self]:
        try:
            folders = sorted(entry.path for entry in os.scandir(_parent_folder(environ)))
        except OSError:
            return []
        endpoints = {folder: os.fsdecode(processes.read(folder + "/endpoint")) for folder in folders}
        return [cls(folder, endpoint) for folder, endpoint in endpoints.items() if endpoint]

    def add(self, data: bytes) -> None:
        """Queue these lines, and count those for which there is no room."""
        size = _size(self._queue)
        if not size and not os.path.exists(self.folder + "/endpoint"):
            locations.write_atomically(self.folder + "/endpoint", os.fsencode(self.endpoint), syncs=False)
        if size >= self._max_size // 2:
            lines = data.splitlines(keepends=True)
            kept = [line for line in lines if not is_detail(line)] if size < self._max_size else []
            if len(kept) < len(lines):
                self._count_overflow(len(lines) - len(kept))
            data = b"".join(kept)
        if data:
            append_lines(self._queue, data, max_size=sys.maxsize, kept_files=1)

    def _count_overflow(self, count: int) -> None:
        descriptor = os.open(self.folder + "/overflow", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.pwrite(descriptor, b"%d" % (self.overflow() + count), 0)
        finally:
            os.close(descriptor)

    def overflow(self) -> int:
        text = processes.read(self.folder + "/overflow")
        return int(text) if text.isdigit() else 0

    def progress(self) -> Progress:
        try:
            return msgspec.json.decode(processes.read(self.folder + "/progress.json"), type=Progress)
        except msgspec.DecodeError:  # none yet, or damaged, and then some records are sent twice
            return Progress()

    def waiting(self) -> int:
        """The queue is counted first, so that records which the sender takes meanwhile are not missed."""
        return _count_lines(self._queue, 0) + _count_lines(self._taken, self.progress().offset)

    def next_batch(self) -> Batch | None:
        """The oldest lines, until `settle` is called for them. For the sender only, like the two that follow."""
        while os.path.exists(self._taken) or self._take_queue():
            progress, lines = self.progress(), {}
            with open(self._taken, "rb") as file:
                end = file.seek(progress.offset)
                for line in file.readlines(_BATCH_SIZE):
                    if line.endswith(b"\n"):  # else its writer was killed
                        lines[f"{progress.taken_id}-{end}"] = line
                        end += len(line)
            if lines:
                return Batch(lines, end)
            os.unlink(self._taken)
        return None

    def settle(self, batch: Batch, *, rejected: int) -> None:
        before = self.progress()
        sent = before.sent + len(batch.lines) - rejected
        self._save(replace(before, offset=batch.end, sent=sent, rejected=before.rejected + rejected, failure=""))

    def note_failure(self, failure: str) -> None:
        self._save(replace(self.progress(), failure=failure))

    def _take_queue(self) -> bool:
        if not _size(self._queue):
            return False
        self._save(replace(self.progress(), taken_id=os.urandom(8).hex(), offset=0))
        with open(self._queue, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # as a writer does, which then sees that the file has moved
            os.replace(self._queue, self._taken)
        return True

    def _save(self, progress: Progress) -> None:
        replace_file(self.folder + "/progress.json", msgspec.json.encode(progress), syncs=False)


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


def _count_lines(path: str, offset: int) -> int:
    with suppress(OSError), open(path, "rb") as file:
        file.seek(offset)
        return sum(block.count(b"\n") for block in iter(partial(file.read, _BATCH_SIZE), b""))
    return 0

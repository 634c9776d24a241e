"""Takes events to the sinks. Any thread may use either class."""

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from shellguard.audit.events import Event, ExitEvent, FileEvent
from shellguard.audit.otlp.sink import OtlpSink
from shellguard.audit.sinks import Sink, Source, TrailFile

_MAX_BUFFERED = 512


class Trail:
    """One session's."""

    def __init__(self, sinks: Sequence[Sink], *, session: str, project: str) -> None:
        self._sinks = sinks
        self._session = session
        self._project = project
        self._lock = threading.Lock()
        self._failing: set[Sink] = set()
        self._warnings: list[str] = []

    @classmethod
    def of_user(cls, environ: Mapping[str, str], *, session: str, project: str, otlp_endpoint: str = "") -> Self:
        otlp = OtlpSink()
        otlp.send_to(otlp_endpoint, environ)
        return cls([TrailFile(environ), otlp], session=session, project=project)

    def write(self, events: Sequence[Event], command: str = "") -> None:
        """A sink's failure is kept for `take_warnings`, and stops neither the work nor another sink."""
        source = Source(session=self._session, project=self._project, command=command)
        redacted = [event.redacted() for event in events]
        with self._lock:
            for sink in self._sinks:
                try:
                    sink.write(source, redacted)
                    self._failing.discard(sink)
                except OSError as error:
                    warning = f"cannot write {sink.name}: {error.strerror}. Records are being lost."
                    if sink not in self._failing and warning not in self._warnings:
                        self._warnings.append(warning)
                    self._failing.add(sink)

    def take_warnings(self) -> list[str]:
        """Each failure comes once, until that sink has worked again."""
        with self._lock:
            warnings, self._warnings = self._warnings, []
        return warnings


class Recorder:
    """Collects one command's events, so that no system call waits for the disk."""

    def __init__(self, trail: Trail, warn: Callable[[str], None] = lambda text: None) -> None:
        self.command = os.urandom(6).hex()
        self._trail = trail
        self._warn = warn
        self._events: list[Event] = []  # appended to without the lock, and shortened only from the front, under it
        self._flushing = threading.Lock()
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._counting = threading.Lock()

    def add(self, event: Event) -> None:
        if isinstance(event, ExitEvent):
            self.sum_up()
        self._events.append(event)
        if len(self._events) >= _MAX_BUFFERED:
            self.flush()

    def count(self, folder: str, action: str) -> None:
        """A change that gets no record of its own."""
        with self._counting:
            self._counts[folder][action] += 1

    def sum_up(self) -> None:
        """Add a record for each folder in which changes have been counted since the last time."""
        with self._counting:
            counted, self._counts = self._counts, defaultdict(Counter)
        for folder, counts in counted.items():
            self.add(FileEvent(action="summary", path=folder, counts=dict(counts), verdict="allow"))

    def flush(self) -> None:
        with self._flushing:
            if events := self._events[:]:
                del self._events[: len(events)]
                self._trail.write(events, self.command)
        for warning in self._trail.take_warnings():
            self._warn(warning)

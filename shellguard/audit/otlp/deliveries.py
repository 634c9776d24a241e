"""What has become of the records for each collector, for `status` and `doctor`."""

import time
from collections.abc import Mapping
from typing import Self

from msgspec import Struct

from shellguard.audit.otlp.failures import NO_SDK, has_sdk
from shellguard.audit.otlp.outbox import Outbox
from shellguard.audit.otlp.starting import start_sender
from shellguard.system.messages import counted

_POLL_SECONDS = 0.2


class Delivery(Struct, frozen=True, kw_only=True):
    """Its fields are those of an entry of `otlp` in `shellguard status --json`."""

    endpoint: str
    path: str
    sent: int
    waiting: int
    dropped: int  # for lack of room, or by the collector
    problem: str | None

    @classmethod
    def of(cls, outbox: Outbox) -> Self:
        waiting, progress = outbox.waiting(), outbox.progress()
        failure = "" if progress.failure == NO_SDK else progress.failure  # it may have been installed since
        return cls(
            endpoint=outbox.endpoint,
            path=outbox.folder,
            sent=progress.sent,
            waiting=waiting,
            dropped=progress.rejected + outbox.overflow(),
            problem=(failure or None) if has_sdk() else NO_SDK,
        )

    def summary(self) -> str:
        counts = f"{counted(self.sent, 'record')} sent, {self.waiting:,} waiting, {self.dropped:,} dropped"
        return f"{self.endpoint}; {counts}" + (f"; {self.problem}" if self.problem else "")


def deliveries(environ: Mapping[str, str], endpoint: str) -> list[Delivery]:
    """That of `endpoint`, if there is one, and then those of other policies' collectors that lack records."""
    own = [Delivery.of(Outbox.of(environ, endpoint))] if endpoint else []
    others = [Delivery.of(outbox) for outbox in Outbox.existing(environ) if outbox.endpoint != endpoint]
    return own + [each for each in others if each.waiting or each.dropped]


def flush(environ: Mapping[str, str], endpoint: str, seconds: float) -> bool:
    """Wait for every outbox to empty. False if some record still waits after `seconds`. Raises OSError.

    It starts a sender only for `endpoint`, since the caller's headers may not be meant for another collector.
    """
    deadline = time.monotonic() + seconds
    while waiting := [outbox for outbox in Outbox.existing(environ) if outbox.waiting()]:
        if not has_sdk():
            return False
        for outbox in waiting:
            if outbox.endpoint == endpoint:
                start_sender(outbox, environ)
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True

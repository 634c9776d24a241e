"""The sink that puts records in a collector's outbox."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from shellguard.audit.events import Event
from shellguard.audit.sinks import Source, as_lines


class _Destination(Struct, frozen=True):
    endpoint: str
    environ: Mapping[str, str]  # for the sender


class OtlpSink:
    """Does nothing until it is given an endpoint. Any thread may use it: each use of its dictionary is one step."""

    name = "the outbox of audit.otlp_endpoint"

    def __init__(self) -> None:
        self._destinations: dict[str, _Destination] = {}  # by command, and under "" for all others

    def send_to(self, endpoint: str, environ: Mapping[str, str], *, command: str = "") -> None:
        """A `command` keeps its endpoint until `forget`, though the session's later ones have another policy."""
        if endpoint:
            self._destinations[command] = _Destination(endpoint, environ)
        else:
            self.forget(command)

    def forget(self, command: str) -> None:
        self._destinations.pop(command, None)

    def write(self, source: Source, events: Sequence[Event]) -> None:
        if (destination := self._destinations.get(source.command) or self._destinations.get("")) is None:
            return
        from shellguard.audit.otlp.outbox import Outbox  # most users have no endpoint
        from shellguard.audit.otlp.starting import start_sender

        outbox = Outbox.of(destination.environ, destination.endpoint)
        outbox.add(as_lines(source, events))
        with suppress(OSError):  # they wait, and the next write tries again
            start_sender(outbox, destination.environ)

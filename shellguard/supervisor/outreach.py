"""What a command has done beyond the machine's files, which no undo can take back."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

from msgspec import UNSET

from shellguard.audit.events import ConnectEvent, Event
from shellguard.audit.pushes import as_push
from shellguard.audit.sinks import Source
from shellguard.policy.judge import spell
from shellguard.system.redaction import redact_words

_MAX_ITEMS = 20


class Reach:
    """Of one line. Any thread may use it: each use of the dictionary is one step."""

    def __init__(self) -> None:
        self._items: dict[str, None] = {}

    def add_program(self, argv: Sequence[str]) -> None:
        if as_push(argv):
            self._items[spell(redact_words(list(argv)))[:200]] = None

    def add_connection(self, host: str, port: int) -> None:
        if len(self._items) < _MAX_ITEMS:
            self._items[f"a connection to {host}:{port}"] = None

    def described(self) -> list[str]:
        return list(self._items)[: 2 * _MAX_ITEMS]


class Outreach:
    """A sink of the audit trail, which is where the gateway tells of each command's connections."""

    name = "the list of connections"

    def __init__(self) -> None:
        self._by_command: WeakValueDictionary[str, Reach] = WeakValueDictionary()

    def follow(self, command: str) -> Reach:
        """From now on, and for as long as the caller keeps it."""
        reach = self._by_command[command] = Reach()
        return reach

    def write(self, source: Source, events: Sequence[Event]) -> None:
        if len(events) == 1 and isinstance(event := events[0], ConnectEvent):  # the gateway writes them singly
            reach = self._by_command.get(source.command)
            if reach and event.verdict == "allow" and event.error is UNSET and event.host and event.port:
                reach.add_connection(event.host, event.port)

"""The trail's records as lines for a person."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from shellguard.cli.common import local_time, paint
from shellguard.policy.judge import spell
from shellguard.system.messages import counted, plain

SHOWN_PER_COMMAND = 10  # of each kind of allowed event
_MAX_TEXT = 300
_MAX_REMEMBERED = 1000  # commands


def describe(record: dict[str, Any], limit: int = _MAX_TEXT) -> str:
    """What a record is about, as one line."""
    get = record.get
    match get("event"):
        case "command":
            text = f"$ {get('text')}" + (f"  ({get('passed_as', 'approved')})" if get("approved") else "")
        case "exec":
            text = f"exec {spell(get('argv', []))}"
        case "file" if isinstance(counts := get("counts"), dict):
            text = f"in {get('path')}: " + ", ".join(f"{action} {count}" for action, count in counts.items())
        case "file" if get("source") and get("action") == "rename":
            text = f"rename {get('source')} -> {get('path')}"
        case "file":
            text = f"{get('action')} {get('path')}"
        case "connect" if get("credential") and not get("port"):  # a signature, or what the SSH agent has refused
            text = " ".join(filter(None, (f"use of {get('credential')}", get("host"), get("error"))))
        case "connect" if get("credential"):
            request = f"{get('method', 'connect')} {get('host')}:{get('port')}{get('path', '')}"
            text = f"{request} with {get('credential')} {get('error', '')}"
        case "connect" | "dns":
            text = (
                f"{get('event')} {get('host') or get('path')}"
                f"{f':{port}' if (port := get('port')) else ''} {get('error', '')}"
            )
        case "approval":
            text = f"approval {get('request')} {get('choice')}: {get('subject')}"
        case _:
            text = f"{get('event')} {get('status', '')}"
    return plain(text.rstrip(), limit) + (
        f"  [{plain(str(get('rule') or 'not judged'))}]" if get("verdict") in ("ask", "deny") else ""
    )


def _heading(command: dict[str, Any], limit: int = _MAX_TEXT) -> str:
    label = paint(f"{command['verdict']:<5}", command["verdict"])
    when_and_where = paint(f"{local_time(command['time'])} {plain(command['session'])}", "dim")
    return f"{when_and_where} {label} {describe(command, limit)}"


def _is_plain(connection: dict[str, Any]) -> bool:
    """A confined agent makes such a one for each turn of its model."""
    return not connection.get("credential") and not connection.get("error")


class RecentCommands:
    """The latest commands' own records. It is to see every record, also those that are not shown."""

    def __init__(self) -> None:
        self._commands: dict[str, dict[str, Any]] = {}
        self._undoable: str | None = None

    def remember(self, record: dict[str, Any]) -> None:
        if record.get("choice") == "undoable":  # it comes just before its command's record
            self._undoable = record.get("subject")
        if record.get("event") == "command":
            is_undoable, self._undoable = self._undoable == record.get("text"), None
            self._commands[record.get("command", "")] = record | {"passed_as": "undoable"} if is_undoable else record
            if len(self._commands) > _MAX_REMEMBERED:
                del self._commands[next(iter(self._commands))]

    def get(self, identifier: str) -> dict[str, Any] | None:
        return self._commands.get(identifier)


class Printer:
    """Shows each record under its command, whose line is repeated if another has come between."""

    def __init__(self, commands: RecentCommands, *, shows_all: bool) -> None:
        self._shows_all = shows_all
        self._commands = commands
        self._counts: dict[tuple[str, str], int] = {}
        self._connections: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._current = ""

    def show(self, record: dict[str, Any]) -> None:
        identifier, event, verdict = record.get("command", ""), record.get("event", ""), record.get("verdict")
        if event in ("exec", "file") and verdict == "allow" and not self._shows_all:
            count = self._counts[identifier, event] = self._counts.get((identifier, event), 0) + 1
            if count > SHOWN_PER_COMMAND:
                return
        if event == "connect" and verdict == "allow" and identifier and not self._shows_all and _is_plain(record):
            seen, text = self._connections[identifier], describe(record)
            seen[text] += 1
            if seen[text] > 1:
                return
        heading = self._commands.get(identifier) if event == "command" or identifier != self._current else None
        if heading:
            self._current = identifier
            print(_heading(heading))
        for kind, noun in (("exec", "programs"), ("file", "file changes")) if event == "exit" else ():
            if (more := self._counts.pop((identifier, kind), 0) - SHOWN_PER_COMMAND) > 0:
                print(f"          and {more} more {noun}")
        if event == "exit" and (seen := self._connections.pop(identifier, Counter())).total() > len(seen):
            print(f"          and {counted(seen.total() - len(seen), 'repeated connection')}")
        if event != "command":
            print(
                f"    {paint(f'{verdict:<5}', verdict) if verdict in ('ask', 'deny') else ' ' * 5} {describe(record)}"
            )

    def close(self) -> None:
        """There are no more records."""


class _Brief(Struct):
    """What is known of one command."""

    command: dict[str, Any] | None  # None if its record is gone
    status: int | None = None
    changes: int = 0
    hosts: dict[str, None] = {}
    refused: dict[str, None] = {}
    is_over: bool = False

    def add(self, record: dict[str, Any]) -> None:
        event = record.get("event")
        if _is_refusal(record):
            self.refused[f"    {paint(format(record['verdict'], '<5'), record['verdict'])} {describe(record)}"] = None
        elif event == "file" and record.get("action") != "read" and "/.git/" not in record.get("path", ""):
            self.changes += sum(record["counts"].values()) if "counts" in record else 1
        elif event == "connect" and record.get("host"):
            self.hosts[plain(record["host"])] = None
        elif event == "exit":
            self.status, self.is_over = record.get("status"), True

    def lines(self) -> Iterator[str]:
        if self.command:
            has_run = self.command.get("verdict") == "allow" or self.command.get("approved")
            facts = [f"exit {self.status}"] if self.status and has_run else []
            facts += [counted(self.changes, "file change")] if self.changes else []
            facts += list(self.hosts)[:3] + (["and more"] if len(self.hosts) > 3 else [])
            yield _heading(self.command, 120) + (paint(f"  ({', '.join(facts)})", "dim") if facts else "")
        yield from list(self.refused)[:SHOWN_PER_COMMAND]
        if (more := len(self.refused) - SHOWN_PER_COMMAND) > 0:
            yield f"          and {more:,} more refusals"


def _is_refusal(record: dict[str, Any]) -> bool:
    return record.get("verdict") in ("ask", "deny") and record.get("event") not in ("command", "approval")


class BriefPrinter:
    """One line for each command, in the order of their starts. If it `waits`, that line tells of the command's end."""

    def __init__(self, commands: RecentCommands, *, waits: bool) -> None:
        self._commands = commands
        self._max_waiting = _MAX_REMEMBERED if waits else 0
        self._waiting: deque[_Brief] = deque()
        self._latest: dict[str, _Brief] = {}  # by command

    def show(self, record: dict[str, Any]) -> None:
        identifier, event = record.get("command", ""), record.get("event")
        brief = self._latest.get(identifier)
        if event == "approval":
            return
        if brief is None or event == "command" or (brief.is_over and _is_refusal(record)):
            if brief:  # a shell that is held open has gone on to its next line
                brief.is_over = True
            brief = self._latest[identifier] = _Brief(self._commands.get(identifier))
            self._waiting.append(brief)
            if len(self._latest) > 2 * _MAX_REMEMBERED:
                del self._latest[next(iter(self._latest))]
        brief.add(record)
        while self._waiting and (self._waiting[0].is_over or len(self._waiting) > self._max_waiting):
            self._print_first()

    def close(self) -> None:
        while self._waiting:
            self._print_first()

    def _print_first(self) -> None:
        brief = self._waiting.popleft()
        brief.is_over = True
        for line in brief.lines():
            print(line)

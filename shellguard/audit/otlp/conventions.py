"""A record of the trail in OpenTelemetry's terms, with the semantic conventions' names where they have one."""

import json
import shlex
from datetime import datetime
from typing import Any, Literal, Self

from msgspec import Struct

Severity = Literal["INFO", "WARN"]

_NAMES = {
    "session": "session.id",
    "command": "shellguard.command.id",
    "rule": "security_rule.name",
    "agent": "gen_ai.agent.name",
    "tool": "gen_ai.tool.name",
    "text": "process.command_line",
    "argv": "process.command_args",
    "cwd": "process.working_directory",
    "status": "process.exit.code",
    "host": "server.address",
    "port": "server.port",
    "method": "http.request.method",
}
_NAMES_BY_EVENT = {
    ("exec", "path"): "process.executable.path",
    ("file", "path"): "file.path",
    ("dns", "host"): "dns.question.name",
}
_BODY_FIELDS = ("action", "method", "host", "port", "path")


class LogEvent(Struct, frozen=True, kw_only=True):
    name: str
    time: int  # in nanoseconds
    severity: Severity
    body: str
    attributes: dict[str, Any]

    @classmethod
    def of(cls, line: bytes) -> Self | None:
        """None if the line is damaged."""
        try:
            record = _as_unicode(json.loads(line))
            event, time = record.pop("event"), datetime.fromisoformat(record.pop("time"))
            body = _body(event, record)
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
        is_stopped = record.get("verdict", "allow") != "allow" and not record.get("approved")
        return cls(
            name=f"shellguard.{event}",
            time=round(time.timestamp() * 1000) * 1_000_000,
            severity="WARN" if is_stopped else "INFO",
            body=body,
            attributes={_name(event, field, record): value for field, value in record.items() if value is not None},
        )


def _name(event: str, field: str, record: dict[str, Any]) -> str:
    if (event, field) == ("connect", "path"):
        return "url.path" if "method" in record else "shellguard.path"
    return _NAMES_BY_EVENT.get((event, field)) or _NAMES.get(field) or f"shellguard.{field}"


def _body(event: str, record: dict[str, Any]) -> str:
    """The line that a log viewer shows."""
    if event == "exit":
        return f"exit {record['status']}"
    subject = (
        record.get("text")
        or record.get("subject")
        or shlex.join(record.get("argv", []))
        or " ".join(str(record[field]) for field in _BODY_FIELDS if record.get(field))
    )
    return f"{record.get('verdict')} {event}: {subject}"


def _as_unicode(value: Any) -> Any:
    """Protobuf takes only UTF-8, so any other byte of a name is written as `\\xff`."""
    match value:
        case str() if not value.isascii():
            try:
                return value.encode(errors="surrogateescape").decode(errors="backslashreplace")
            except UnicodeEncodeError:  # half a character, from an agent's JSON
                return value.encode(errors="backslashreplace").decode()
        case list():
            return [_as_unicode(each) for each in value]
        case dict():
            return {name: _as_unicode(each) for name, each in value.items()}
    return value

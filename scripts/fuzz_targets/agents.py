"""Each agent's transcripts, and our own audit trail, as `replay` reads them."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import transcripts as made
from msgspec.structs import fields

from fuzz_targets import Target
from shellguard.agents.transcripts.codex_scripts import tool_arguments
from shellguard.agents.transcripts.model import ShellCall
from shellguard.agents.transcripts.reading import NotATranscriptError, UnreadableError, read_transcript
from shellguard.agents.transcripts.thinning import thinned

_SCRIPT = r"""/'/.test(a); await tools.exec_command({cmd: `l\x73` + ' \u{41}', "workdir": b}) // c"""
_FIELD_TYPES = {field.name: field.type for field in fields(ShellCall)}


def _has_calls(path: Path) -> bool:
    try:
        calls = [each for each in read_transcript(str(path)) if isinstance(each, ShellCall)]
    except (NotATranscriptError, UnreadableError):
        return False
    for call in calls:
        assert call.text and all(isinstance(getattr(call, name), kind) for name, kind in _FIELD_TYPES.items())
    return bool(calls)


def _file_target(folder: Path, seeds: list[bytes]) -> Target:
    def run(data: bytes) -> bool:
        middle = len(data) // 2
        assert list(thinned([data[:middle], data[middle:]], 1024)) == list(thinned([data], 1024))
        return _has_calls(made.write(folder / "transcript", data))

    return Target(run, seeds)


def claude(folder: Path) -> Target:
    calls = [made.claude_call("ls", "/p"), made.claude_call("é", "/q", tool="Monitor", requestSessionId="t")]
    return _file_target(folder, [made.lines([call, made.claude_result("a")]) for call in calls])


def codex(folder: Path) -> Target:
    calls = [
        made.codex_call({"cmd": "ls", "workdir": "a"}),
        made.codex_call({"command": ["bash", "-lc", "ls"]}, name="shell"),
        made.codex_item("local_shell_call", action={"command": ["ls", "a b"], "working_directory": "/q"}),
        made.codex_item("custom_tool_call", name="exec", input=_SCRIPT),
    ]
    return _file_target(folder, [made.lines([made.codex_start("/p"), call]) for call in calls])


def script(folder: Path) -> Target:
    """The JavaScript of Codex's `exec`."""

    def run(data: bytes) -> bool:
        calls = list(tool_arguments(data.decode(errors="surrogateescape"), ["exec_command"]))
        assert all(isinstance(value, str | None) for call in calls for value in call.values())
        return bool(calls)

    return Target(run, [_SCRIPT.encode(), b'tools["exec_command"]({cmd: String.raw`a`, b: [{}]}) /* c */'])


def gemini(folder: Path) -> Target:
    start, message = {"sessionId": "s", "projectHash": "0"}, made.gemini_message("ls", dir_path="a")
    seeds = [made.lines([start, each]) for each in (message, {"$set": {"messages": [message]}})]
    return _file_target(folder, [*seeds, json.dumps(start | {"messages": [message]}, indent=1).encode()])


def trail(folder: Path) -> Target:
    records = [made.trail_record("ls", "/p", tool="Bash", verdict="ask"), made.trail_record("ls", "/p", project="/p")]
    return _file_target(folder, [made.lines(records)])


def _opencode_database(path: Path) -> sqlite3.Connection:
    """With a row of each version. It has small pages and no log, so that it is one small file."""
    connection = sqlite3.connect(path)
    connection.executescript("PRAGMA page_size = 512; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    made.add_opencode_1(connection, "old", "/p", [made.opencode_part("ls")])
    made.add_opencode_2(connection, "new", "/p", [made.opencode_part("ls")])
    return connection


def opencode(folder: Path) -> Target:
    """An input is the content of a row."""
    path = folder / "opencode.db"
    _opencode_database(path).close()

    def run(data: bytes) -> bool:
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            for table in ("part", "session_message"):
                connection.execute(f"UPDATE {table} SET data = ?", [data])
        return _has_calls(path)

    part = made.opencode_part("ls", workdir="a")
    return Target(run, [json.dumps(each).encode() for each in (part, {"content": [part]})])


def database(folder: Path) -> Target:
    """An input is opencode's whole file."""
    path = folder / "opencode.db"
    _opencode_database(path).close()
    return Target(lambda data: _has_calls(made.write(path, data)), [path.read_bytes()])

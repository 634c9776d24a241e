"""Reads the audit trail back, oldest record first."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO

from shellguard.audit.retention import ROTATED_FILES, is_detail, kept_path, kept_paths, trail_path
from shellguard.system.paths import is_within

_POLL_SECONDS = 0.1
_COMMAND = re.compile(rb'"event": ?"command"')


def read_trail(
    environ: Mapping[str, str],
    *,
    follows: bool = False,
    from_end: bool = False,
    details: bool = True,
    only_commands: bool = False,
    project: str | None = None,
) -> Iterator[dict[str, Any]]:
    """Without `details`, allowed changes of files and starts of programs are passed over unparsed."""
    chosen = None if project is None else _ProjectFilter(project)
    for line in _lines(trail_path(environ), follows=follows, from_end=from_end):
        if only_commands and not _COMMAND.search(line):
            continue
        if (chosen and chosen.rules_out(line)) or (not details and is_detail(line)):
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(record, dict) and (chosen is None or chosen.accepts(record)):
            yield record


class _ProjectFilter:
    """Tells the records of one project. It must be shown every command, in order, since release 0.1 named none."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._field = b'"project":' + json.dumps(project, ensure_ascii=False).encode(errors="surrogatepass")
        self._sessions: set[str] = set()  # of 0.1, that have had a command in the project

    def rules_out(self, line: bytes) -> bool:
        """Without parsing it, which is what takes the time."""
        return self._field not in line and b'"project":"' in line

    def accepts(self, record: dict[str, Any]) -> bool:
        if "project" in record:
            return bool(record["project"] == self._project)
        session = str(record.get("session"))
        if record.get("event") == "command":
            is_inside = is_within(str(record.get("cwd")), self._project)
            if "tool" in record:  # a hook's session goes by the agent's name, in every project
                return is_inside
            if is_inside:
                self._sessions.add(session)
        return session in self._sessions


def _lines(path: str, *, follows: bool, from_end: bool) -> Iterator[bytes]:
    with ExitStack() as stack:
        # Newest first, since rotation moves a file only to a later name. So none is missed, and one met twice shows.
        files: dict[int, BinaryIO] = {}
        for name in [path, *(f"{path}.{number}" for number in range(1, 0 if from_end else ROTATED_FILES))]:
            with suppress(FileNotFoundError):
                file = stack.enter_context(open(name, "rb"))
                files.setdefault(os.fstat(file.fileno()).st_ino, file)
        if from_end:
            for each in files.values():
                each.seek(0, os.SEEK_END)
        else:
            yield from _kept_lines(path, files.values())
        for each in reversed(files.values()):
            yield from _whole_lines(each)
        if follows and files:
            yield from _until_rotated(path, next(iter(files.values())))
    while follows:
        with suppress(FileNotFoundError), open(path, "rb") as file:
            yield from _until_rotated(path, file)
        time.sleep(_POLL_SECONDS)


def _kept_lines(path: str, opened: Iterable[BinaryIO]) -> Iterator[bytes]:
    whole = {kept_path(path, os.fstat(file.fileno())) for file in opened}
    for name in kept_paths(path):
        if name not in whole:
            with suppress(FileNotFoundError), open(name, "rb") as file:
                yield from file


def _until_rotated(path: str, file: BinaryIO) -> Iterator[bytes]:
    is_current = True
    while is_current:
        is_current = False
        with suppress(FileNotFoundError):
            is_current = os.path.samestat(os.stat(path), os.fstat(file.fileno()))
        yield from _whole_lines(file)
        time.sleep(_POLL_SECONDS if is_current else 0)


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    for line in file:
        if not line.endswith(b"\n"):  # still being written
            file.seek(-len(line), os.SEEK_CUR)
            return
        yield line

"""Reads the audit trail back, oldest record first."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, BinaryIO

from shellguard.system import locations

KEPT_FILES = 5


def trail_path(environ: Mapping[str, str]) -> str:
    return os.path.join(locations.state_dir(environ), "audit", "audit.jsonl")


def _records(file: BinaryIO) -> Iterator[dict[str, Any]]:
    while line := file.readline():
        if not line.endswith(b"\n"):  # still being written
            file.seek(-len(line), os.SEEK_CUR)
            return
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict):
            yield record


def read_trail(
    environ: Mapping[str, str], *, follows: bool = False, from_end: bool = False
) -> Iterator[dict[str, Any]]:
    path = trail_path(environ)
    for number in () if from_end else range(KEPT_FILES - 1, 0, -1):
        with suppress(FileNotFoundError), open(f"{path}.{number}", "rb") as file:
            yield from _records(file)
    while True:
        with suppress(FileNotFoundError), open(path, "rb") as file:
            file.seek(0, os.SEEK_END if from_end else os.SEEK_SET)
            is_current = True
            while is_current:
                is_current = (
                    follows and os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(file.fileno()))
                )
                yield from _records(file)
                time.sleep(0.1 * is_current)
        from_end = False
        if not follows:
            return
        time.sleep(0.1)

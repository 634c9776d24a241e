"""The log of an open step. Each note is written before its change happens, so that a kill loses none."""

import fcntl
import json
import os
from contextlib import suppress
from typing import Self

import msgspec
from msgspec import Struct

from shellguard.undo.scope import Scope
from shellguard.undo.store import Step, Store, json_line
from shellguard.undo.versions import Version

_encode = msgspec.json.Encoder().encode


class Note(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A path is about to change."""

    path: str
    before: Version
    is_new_folder: bool = False  # so whatever turns up beneath it, and has no note of its own, is new too
    source: str = ""  # a folder that is about to be renamed to it
    inode: int = 0  # of that folder
    time: int = 0


class Logged(Struct, frozen=True):
    step: Step
    scope: Scope
    notes: list[Note]
    time: int  # of the latest note


class Log:
    """Whoever has one holds its lock. Every method may raise OSError."""

    def __init__(self, store: Store, identifier: str, descriptor: int) -> None:
        self._store = store
        self._identifier = identifier
        self._descriptor = descriptor
        self._head = 0  # bytes before the first note

    @classmethod
    def create(cls, store: Store, step: Step, scope: Scope) -> Self:
        """It gets its name once it is locked, so that nobody takes it for abandoned."""
        draft = store.step_folder(step.id) + "/log"
        log = cls(store, step.id, os.open(draft, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600))
        try:
            fcntl.flock(log._descriptor, fcntl.LOCK_EX)
            log._head = os.write(log._descriptor, json_line(step) + json_line(scope))
            os.rename(draft, f"{store.logs}/{step.id}")
        except OSError:
            log.close()
            raise
        return log

    @classmethod
    def abandoned(cls, store: Store, identifier: str) -> Self | None:
        """None if its writer lives, or if it has been finished."""
        try:
            log = cls(store, identifier, os.open(f"{store.logs}/{identifier}", os.O_RDWR | os.O_APPEND))
        except FileNotFoundError:
            return None
        with suppress(BlockingIOError):
            fcntl.flock(log._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(log._descriptor).st_nlink:
                return log
        log.close()
        return None

    def read(self) -> Logged:
        """Raises JournalError. A line that a full disk has cut short is passed over."""
        with open(self._descriptor, "rb", closefd=False) as file, self._store.reading(self._identifier):
            step = self._store.step_from(self._identifier, file.readline())
            scope = msgspec.convert(json.loads(file.readline()), Scope)
            self._head, notes = file.tell(), []
            for line in file:
                with suppress(ValueError):
                    notes.append(msgspec.convert(json.loads(line), Note))
        return Logged(step, scope, notes, os.fstat(self._descriptor).st_mtime_ns if notes else 0)

    def append(self, note: Note) -> None:
        try:
            line = _encode(note)
        except UnicodeEncodeError:
            line = json_line(note)
        os.write(self._descriptor, b"\n" + line)

    def clear(self) -> None:
        """The step's own file now has all that was noted."""
        os.ftruncate(self._descriptor, self._head)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self._store.logs}/{self._identifier}")

    def close(self) -> None:
        os.close(self._descriptor)

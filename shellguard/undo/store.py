"""The journal and the saved files, in the state folder.

    undo/usage                           the store's size, as last counted
    undo/PROJECT/steps/ID/step           JSON lines: a `Step`, then lists of its entries
    undo/PROJECT/steps/ID/files/STAMP    saved content
    undo/PROJECT/steps/ID/generated/...  likewise, of files that can be made again. It is given up first
    undo/PROJECT/open/ID                 the log of a step that has not ended. Its writer holds a lock on it
    undo/PROJECT/given-up                empty. Its time is that of the latest step that was given up
    undo/PROJECT/rewrites, rewrites.old  lines of two stamps: a file's before and after it was written with no change
    undo/PROJECT/mirror/                 without a gate: a copy of each file as it is now

A step is a folder of its own, so damage stays within one, and giving one up needs no free space.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, Self

import msgspec
from msgspec import Struct

from shellguard.system import cache
from shellguard.system.digests import digest_of
from shellguard.system.errors import ShellguardError
from shellguard.system.files import remove_tree
from shellguard.system.locations import make_private_dir
from shellguard.undo.versions import Entry, is_intact

VERSION = 1
FILES, GENERATED = "files", "generated"
_BATCH = 1000
_ID_LENGTH, _TRIES_PER_LENGTH = 4, 20

StepKind = Literal["command", "tool", "apply", "undo"]


class JournalError(ShellguardError):
    """A step cannot be read. The message names its folder."""


class Listed(Struct, frozen=True, array_like=True):
    status: Literal["A", "M", "D", "R"]  # as git has them
    path: str
    source: str = ""
    count: int = 0  # of the files in a folder that stands for them


class Gap(Struct, frozen=True, array_like=True):
    path: str
    reason: str


class Summary(Struct, frozen=True, kw_only=True):
    """What `history` shows, so that it need not read any entries."""

    created: int = 0
    changed: int = 0
    deleted: int = 0
    listed: list[Listed] = []  # the first few outside git's folders
    unlisted: int = 0
    git: list[str] = []  # the first few names in git's folders
    are_files_caches: bool = False
    unsaved: int = 0
    gaps: list[Gap] = []  # the first few of those

    @property
    def is_minor(self) -> bool:
        return self.are_files_caches and not self.git


class Step(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    id: str = ""
    time: int = 0  # of its first change, in nanoseconds
    last_time: int = 0  # of the latest path that it touched
    project: str
    session: str
    kind: StepKind
    text: str
    undoes: list[str] = []  # the steps that it takes back whole
    is_redo: bool = False
    outside: list[str] = []  # what it did that no undo can take back
    excluded: list[str] = []  # the first few files that it wrote or removed, and that `undo.exclude` leaves out
    is_scanned: bool = False
    is_end_unseen: bool = False  # so its new versions were noted some time afterwards
    keep: float = 0  # seconds
    size: int = 0  # of its saved files
    generated_size: int = 0
    entries: int = 0
    summary: Summary = Summary()


def store_folder(state_dir: str) -> str:
    return os.path.join(state_dir, "undo")


def json_line(value: object) -> bytes:
    """Unlike msgspec's, this JSON carries names that are not UTF-8."""
    return json.dumps(msgspec.to_builtins(value)).encode() + b"\n"


def private(path: str, flags: int) -> int:
    """An `opener` for a file that only its owner may read."""
    return os.open(path, flags, 0o600)


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


class Store:
    """One project's part. Every method may raise OSError."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.root = os.path.dirname(folder)
        self.state_dir = os.path.dirname(self.root)
        self.logs = folder + "/open"
        self._steps = folder + "/steps"
        self._given_up = folder + "/given-up"
        self.rewrites = folder + "/rewrites"
        self.mirror = folder + "/mirror"

    @classmethod
    def of(cls, state_dir: str, project: str) -> Self:
        return cls(os.path.join(store_folder(state_dir), digest_of(project, 16)))

    def step_folder(self, identifier: str) -> str:
        return f"{self._steps}/{identifier}"

    def identifiers(self) -> list[str]:
        return names_in(self._steps)

    def stamp(self) -> object:
        """Changes whenever a step begins, ends or is given up."""
        return cache.stamp([self._steps, self.logs])

    def has_open_steps(self) -> bool:
        return bool(names_in(self.logs))

    def is_writable(self) -> bool:
        """Raises nothing."""
        with suppress(OSError):
            return all(os.access(make_private_dir(folder), os.W_OK) for folder in (self.logs, self._steps))
        return False

    def new_step(self) -> str:
        """Makes its folder, and returns its id. That has four characters, or more once those are nearly used up."""
        for folder in (self.logs, self._steps):
            make_private_dir(folder)
        tries = 0
        while True:
            identifier = _random_id(_ID_LENGTH + tries // _TRIES_PER_LENGTH)
            tries += 1
            with suppress(FileExistsError):
                os.mkdir(self.step_folder(identifier), 0o700)
                return identifier

    def write(self, step: Step, entries: Sequence[Entry]) -> None:
        path = self.step_folder(step.id) + "/step"
        with open(path + ".new", "wb", opener=private) as file:
            file.write(json_line(step))
            for start in range(0, len(entries), _BATCH):
                file.write(json_line(entries[start : start + _BATCH]))
        os.rename(path + ".new", path)

    def withdraw(self, identifier: str) -> None:
        """It is a step no longer, though its files stay."""
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(self.step_folder(identifier) + "/step")

    def remove(self, identifier: str) -> None:
        self.withdraw(identifier)
        remove_tree(self.step_folder(identifier))

    def give_up(self, identifier: str, time: int) -> None:
        self.remove(identifier)
        latest = max(time, self.given_up_at())
        with suppress(OSError), open(self._given_up, "ab", opener=private) as mark:
            os.utime(mark.fileno(), ns=(latest, latest))

    def given_up_at(self) -> int:
        with suppress(FileNotFoundError):
            return os.stat(self._given_up).st_mtime_ns
        return 0

    @contextmanager
    def reading(self, identifier: str) -> Iterator[None]:
        """Turns whatever a damaged file raises into a JournalError."""
        try:
            yield
        except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError):
            folder = self.step_folder(identifier)
            raise JournalError(f"the journal of step {identifier} is damaged. Delete {folder} to drop it") from None

    def step_from(self, identifier: str, line: bytes) -> Step:
        with self.reading(identifier):
            data = json.loads(line)
            if data["version"] != VERSION:
                raise JournalError(
                    f"the journal of step {identifier} has version {data['version']}, and this shellguard reads "
                    f"version {VERSION}. Upgrade, or delete {self.step_folder(identifier)} to drop it"
                )
            step = msgspec.convert(data, Step)
            if step.id != identifier:
                raise ValueError(step.id)
            return step

    def step(self, identifier: str) -> Step | None:
        """None if it has changed nothing so far. Raises JournalError."""
        try:
            with open(self.step_folder(identifier) + "/step", "rb") as file:
                return self.step_from(identifier, file.readline())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def entries(self, identifier: str) -> list[Entry]:
        """Oldest first. Raises JournalError."""
        with open(self.step_folder(identifier) + "/step", "rb") as file, self.reading(identifier):
            step = self.step_from(identifier, file.readline())
            entries = [entry for line in file for entry in msgspec.convert(json.loads(line), list[Entry])]
            if len(entries) != step.entries or not all(map(_is_well_formed, entries)):
                raise ValueError(identifier)
        return entries

    def has_lost_generated(self, step: Step) -> bool:
        return bool(step.generated_size) and not os.path.isdir(f"{self.step_folder(step.id)}/{GENERATED}")

    def saved(self, identifier: str, stamp: str) -> str | None:
        """The file that holds this content for a step."""
        for shelf in (FILES, GENERATED):
            path = f"{self.step_folder(identifier)}/{shelf}/{stamp}"
            try:
                status = os.lstat(path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            if not is_intact(status, stamp):
                return None
            if not status.st_mode & 0o400 and status.st_nlink == 1:
                os.chmod(path, 0o400)
            return path
        return None


def _random_id(length: int) -> str:
    """It begins with a letter, so that it is never a time such as 10m."""
    letters, digits = "abcdefghjkmnpqrstuvwxyz", "23456789"
    alphabets = [letters, digits, *[letters + digits] * (length - 2)]
    return "".join(each[byte % len(each)] for each, byte in zip(alphabets, os.urandom(length), strict=True))


def _is_well_formed(entry: Entry) -> bool:
    path = entry.path
    stamps = [version.stamp for version in (entry.before, entry.after) if version.is_file]
    is_named = all("/" not in stamp and stamp.count("_") >= 2 for stamp in stamps)
    return is_named and path.startswith("/") and os.path.normpath(path) == path

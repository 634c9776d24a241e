"""Tells the user's own remotes from those that a session's commands may have added.

A command may add a remote, so the repository cannot say whose one is. The state folder has a record for each folder
that sessions have worked in. A session signs in there before its first command, and out after its last. Before a
command can change the remotes, its session becomes a writer. A URL counts as added if it is first seen while there is a
writer, after a supervisor was killed, or in a repository that has replaced the one that a session began with.
"""

from __future__ import annotations

import fcntl
import os
import re
import shlex
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from shellguard.policy.git.remotes import Remote, RepositoryConfig
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling
from shellguard.sandbox.started import Sandbox
from shellguard.system import cache, locations, processes
from shellguard.system.digests import digest_of
from shellguard.system.errors import ShellguardError
from shellguard.system.inodes import birth_of
from shellguard.system.paths import ancestors

_MOVES_REMOTE = re.compile(r"(?s)remote\..+\.(?:push)?url|url\..+")


class _Record(Struct):
    own: set[str] = set()  # remotes by their `_key`, like the next
    added: set[str] = set()
    supervisors: set[int] = set()  # that are signed in
    writers: set[int] = set()  # of those
    repository: str = ""  # the git folder that they began with
    first_used: float = 0
    last_used: float = 0

    def is_suspicious(self, repository: str) -> bool:
        """Whether a remote that is new may be a command's."""
        is_replaced = bool(self.supervisors) and self.repository != repository
        return bool(self.writers) or is_replaced or not all(map(processes.is_alive, self.supervisors))


class Remotes(Struct, frozen=True):
    own: tuple[Remote, ...] = ()  # that may use the user's login
    added: tuple[Remote, ...] = ()


def refusal_of_added(remote: Remote) -> Ruling:
    reason = f"The remote {remote.name} may have got the address {remote.url} from an agent, so it gets no login."
    command = shlex.join(["shellguard", "policy", "trust", "--remote", remote.name])
    instead = f"Use a remote that the project had before. If this one is the user's, they can run `{command}`."
    return Ruling("deny", "git.login", "shellguard", reason, instead)


def _key(remote: Remote) -> str:
    """Another user is another login. The name is not stored, since it may be a token."""
    return f"{remote.url} {digest_of(remote.user, 16)}" if remote.user else remote.url


def _identity(folder: str) -> str:
    with suppress(OSError):
        return f"{os.lstat(folder).st_ino} {birth_of(folder) or folder}"
    return folder


def _read(path: str) -> _Record | None:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=_Record)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        return _Record(writers={os.getpid()})  # it vouches for nothing


class RemoteStore:
    """The records that concern one project. Its methods raise OSError and ShellguardError."""

    def __init__(self, project: str, environ: Mapping[str, str]) -> None:
        self._project = project
        self._environ = environ
        self._folder = os.path.join(locations.state_dir(environ), "remotes")
        self.config = RepositoryConfig.of(project)
        self.files = self._files_of(self._folders())

    def _folders(self) -> set[str]:
        """Work trees share their remotes."""
        shared = self.config.common_dir
        return {self._project, self.config.root, shared.removesuffix("/.git")}

    def _files_of(self, folders: Iterable[str]) -> list[str]:
        """A folder is known by its path and by its inode, so neither moving nor replacing it loses its record."""
        keys = {key for folder in folders for key in (folder, _identity(folder))}
        return [os.path.join(self._folder, digest_of(key)) for key in sorted(keys)]

    @contextmanager
    def _editing(self) -> Iterator[list[_Record]]:
        lock = os.open(locations.make_private_dir(self._folder), os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            records = {path: _read(path) or _Record() for path in self.files}
            yield list(records.values())
            for path, record in records.items():
                locations.write_atomically(path, msgspec.json.encode(record), syncs=False)
        finally:
            os.close(lock)

    def _was_in_reach(self, since: float) -> bool:
        """Whether a session in a folder above may have written the repository's settings."""
        above = {each for folder in self._folders() for each in ancestors(folder)} - self._folders()
        changed = os.stat(self.config.file).st_ctime
        since = max(since, (birth_of(self.config.common_dir) or 0) / 1e9)
        return any(
            changed >= record.first_used and (record.supervisors or record.last_used >= since)
            for record in filter(None, map(_read, self._files_of(above)))
        )

    def _classify(self, records: list[_Record]) -> list[Remote]:
        """Notes whose each new remote is. Returns all that there are."""
        self.config = RepositoryConfig.of(self._project)  # a command may have made the repository
        remotes, repository = self.config.remotes(self._environ), _identity(os.path.realpath(self.config.common_dir))
        keys = set(map(_key, remotes))
        own = {key for record in records for key in record.own}
        added = {key for record in records for key in record.added}
        if (new := keys - own - added) and (
            any(record.is_suspicious(repository) for record in records)
            or self._was_in_reach(max(record.last_used for record in records))
        ):
            added |= new
        own = own | keys if any(record.supervisors for record in records) else keys
        for record in records:
            record.own, record.added = own - added, added
            record.repository = record.repository if record.supervisors else repository
            record.supervisors = set(filter(processes.is_alive, record.supervisors))
            record.writers &= record.supervisors
            record.last_used = time.time()
            record.first_used = record.first_used or record.last_used
        return remotes

    def sign_in(self, *, is_writer: bool) -> list[Remote]:
        """Also for one who is signed in already. Returns the remotes that there are."""
        with self._editing() as records:
            remotes = []
            try:
                remotes = self._classify(records)
            except ShellguardError:  # nobody can tell what the settings held before a command mended them
                is_writer = True
            for record in records:
                record.supervisors.add(os.getpid())
                record.writers |= {os.getpid()} if is_writer else set()
        return remotes

    def sign_out(self, *, is_writer: bool) -> None:
        with self._editing() as records:
            records[0].writers |= {os.getpid()} if is_writer else set()  # in case that could not be written before
            self._classify(records)
            for record in records:
                record.supervisors.discard(os.getpid())
                record.writers.discard(os.getpid())

    def own(self) -> set[str]:
        records = [_read(path) or _Record() for path in self.files]
        return set.intersection(*(record.own - record.added for record in records))

    def trust(self, name: str) -> list[Remote]:
        """The user vouches for a remote as it is now. Returns its URLs."""
        remotes = [each for each in self.config.remotes(self._environ) if each.name == name]
        if not remotes:
            raise ShellguardError(f"{self.config.root} has no HTTP, HTTPS or SSH remote named {name!r}.")
        with self._editing() as records:
            for record in records:
                record.own |= {_key(each) for each in remotes}
                record.added -= {_key(each) for each in remotes}
        return remotes


class SessionRemotes:
    """Made before the session's first command. Any thread may use it."""

    def __init__(self, project: str, environ: Mapping[str, str], *, is_copy: bool) -> None:
        """A review's copy gets no login. Its path may be the original's, whose records are not its to change."""
        self._store = store = RemoteStore(project, environ)
        self.config = store.config
        self._is_copy = is_copy
        self._watched = [store.config.file, store.files[0]]
        self._lock = threading.Lock()
        self._is_writer = False
        self._checked: Sandbox | None = None
        self._stamp: tuple[object, ...] = (None, None)
        self._present: list[Remote] = []
        self._remotes = Remotes()
        self.current()

    def current(self) -> Remotes:
        """The same object until the repository's settings or the user's word change. It costs two `stat`s."""
        with self._lock:
            if not self._is_copy and (stamp := cache.stamp(self._watched)) != self._stamp:
                is_edited, self._stamp = stamp[0] != self._stamp[0], stamp
                with suppress(OSError, ShellguardError):
                    self._present = self._store.sign_in(is_writer=self._is_writer) if is_edited else self._present
                    own = self._store.own()
                    remotes = Remotes(
                        own=tuple(each for each in self._present if _key(each) in own),
                        added=tuple(each for each in self._present if _key(each) not in own),
                    )
                    self._remotes = self._remotes if remotes == self._remotes else remotes
            return self._remotes

    def _become_writer(self) -> None:
        with self._lock:
            if not (self._is_writer or self._is_copy):
                self._store.sign_in(is_writer=True)
                self._is_writer = True

    def before_command(self, host_paths: PathPolicy, sandbox: Sandbox) -> None:
        """Unless the gate will tell of every change to the repository's settings, the command may make any."""
        if sandbox is not self._checked:
            file = self.config.file
            is_guarded = host_paths.protecting(file) or not host_paths.is_writable(file)
            if not (sandbox.sees_files and is_guarded and sandbox.is_boundary):
                try:
                    self._become_writer()
                except OSError:  # the command may be the one that frees the disk
                    self._is_writer = True
            self._checked = sandbox

    def before_setting(self, keys: Collection[str]) -> None:
        """A command's git is about to change these keys. Raises OSError, and then it must not."""
        if any(map(_MOVES_REMOTE.fullmatch, keys)):
            self._become_writer()

    def close(self) -> None:
        """No command runs any longer. If this fails, the next session finds this one still signed in."""
        with suppress(OSError, ShellguardError):
            if not self._is_copy:
                self._store.sign_out(is_writer=self._is_writer)

"""The files as a sandbox's commands see them, and what is left for the gate to enforce.

A view is a snapshot that is taken as a command begins. Nothing in it changes, so any thread may use it.
"""

import errno
import os
import zlib
from abc import ABC, abstractmethod
from functools import cached_property
from posixpath import dirname

from msgspec import Struct

from shellguard.analysis.files import RealFiles
from shellguard.policy.rules.paths import SCRATCH, PathPolicy
from shellguard.protocol.inside import SHARED_MOUNT
from shellguard.sandbox.plan import Confinement
from shellguard.system import locations
from shellguard.system.paths import ancestors, is_within

_LIBC_SOCKET_FOLDERS = ("/run/nscd/", "/var/run/nscd/", "/run/systemd/")


class SharedFile(Struct, frozen=True):
    """A file that the supervisor writes and commands read."""

    on_host: str
    inside: str


class FileView(ABC):
    root = ""  # what to put before a command's path, to reach the same file from the supervisor
    masks_all: bool  # the sandbox hides every hidden file without the gate's help
    guards_by_file: bool  # a guard holds by whichever name or link its file is opened
    refusal: int | None  # the errno for a path that the policy refuses. None if the call fails by itself

    def __init__(self, confinement: Confinement, hidden_paths: frozenset[str]) -> None:
        self.confinement = confinement
        self.hidden_paths = hidden_paths  # the files and folders that were found to be hidden

    @cached_property
    def folders_with_hidden(self) -> frozenset[str]:
        return frozenset(folder for path in self.hidden_paths for folder in ancestors(dirname(path)))

    @property
    @abstractmethod
    def temporary(self) -> str:
        """The session's temporary folder, as commands name it."""

    @abstractmethod
    def shared_file(self, name: str) -> SharedFile: ...

    def share(self, name: str, content: bytes) -> str:
        """Write a shared file. Returns its path as commands name it."""
        file = self.shared_file(name)
        locations.write_atomically(file.on_host, content, syncs=False)
        return file.inside

    @property
    @abstractmethod
    def agent_socket(self) -> SharedFile:
        """Where the supervisor's SSH agent listens, if the session has one."""

    @abstractmethod
    def adapt(self, path_policy: PathPolicy, *, at_gate: bool) -> PathPolicy:
        """The policy for paths as commands name them. At the gate, tools may also tidy their own caches."""

    @abstractmethod
    def masks(self, path: str) -> bool:
        """Whether the sandbox itself hides this hidden path."""

    @abstractmethod
    def was_masked(self, path: str) -> bool:
        """Whether a mask lay over it as the command began. That stays even if the path is hidden no longer."""

    @abstractmethod
    def reads_as_empty(self, path: str) -> bool:
        """Whether a hidden file that has no mask should still look empty, and not unreadable."""

    @abstractmethod
    def self_guarded_folders(self, path_policy: PathPolicy) -> tuple[str, ...]:
        """Those in which no read needs the gate, each ending in a slash."""

    @abstractmethod
    def lacks_boundary(self, source: str, target: str) -> bool:
        """Whether a rename would cross the project's edge, with no mount there to stop it."""

    @abstractmethod
    def is_own_socket(self, raw_path: str) -> bool:
        """Whether a socket of this name is one that libc tries, and can only be one that was let in."""

    def _caches(self, path_policy: PathPolicy) -> list[str]:
        return [path for path in self.confinement.writable if path not in path_policy.writable]


class MountedView(FileView):
    """The sandbox has a tree of its own, in which mounts guard what existed as the command began."""

    guards_by_file = True
    refusal = None

    def __init__(self, confinement: Confinement, hidden_paths: frozenset[str], *, root: str, masks_all: bool) -> None:
        super().__init__(confinement, hidden_paths)
        self.root = root
        self.masks_all = masks_all

    @property
    def temporary(self) -> str:
        return SCRATCH

    def shared_file(self, name: str) -> SharedFile:
        return SharedFile(f"{self.confinement.shared}/{name}", f"{SHARED_MOUNT}/{name}")

    @property
    def agent_socket(self) -> SharedFile:
        return self.shared_file("agent.sock")

    def adapt(self, path_policy: PathPolicy, *, at_gate: bool) -> PathPolicy:
        confinement = self.confinement
        replaced = [*confinement.stand_ins, *confinement.layered, "/dev/shm", "/var/tmp", "/run"]
        private = [*self._caches(path_policy), *replaced] if at_gate else []
        return path_policy.seen_through(
            RealFiles(self.root), sessions_own=confinement.private, private=private, sealed=confinement.sealed
        )

    def masks(self, path: str) -> bool:
        return self.masks_all or path in self.hidden_paths

    def was_masked(self, path: str) -> bool:
        return not self.hidden_paths.isdisjoint(ancestors(path))

    def reads_as_empty(self, path: str) -> bool:
        return True

    def self_guarded_folders(self, path_policy: PathPolicy) -> tuple[str, ...]:
        return ()

    def lacks_boundary(self, source: str, target: str) -> bool:
        return False

    def is_own_socket(self, raw_path: str) -> bool:
        return raw_path.startswith(_LIBC_SOCKET_FOLDERS) and ".." not in raw_path.split("/")


class HostView(FileView):
    """Commands see the host's own tree. Inside the writable places, only the gate guards a path."""

    masks_all = False
    guards_by_file = False
    refusal = errno.EACCES  # Landlock would give that too, but it does not see chmod

    @property
    def temporary(self) -> str:
        return self.confinement.temporary

    def shared_file(self, name: str) -> SharedFile:
        path = f"{self.confinement.shared}/{name}"
        return SharedFile(path, path)

    @property
    def agent_socket(self) -> SharedFile:
        """The shared folder's path may be too long for an address. Sessions may have the same temporary folder."""
        path = f"{self.temporary}/.agent-{zlib.crc32(os.fsencode(self.confinement.shared)):08x}.sock"
        return SharedFile(path, path)

    def adapt(self, path_policy: PathPolicy, *, at_gate: bool) -> PathPolicy:
        shared, caches = self.confinement.shared, self._caches(path_policy)
        return path_policy.seen_through(
            RealFiles(),
            scratch=self.temporary,
            sessions_own=[shared, *caches],
            readable=[shared],
            private=[*caches, "/dev/shm"] if at_gate else [],
        )

    def masks(self, path: str) -> bool:
        return False

    def was_masked(self, path: str) -> bool:
        return False

    def reads_as_empty(self, path: str) -> bool:
        return is_within(path, self.confinement.project)

    def self_guarded_folders(self, path_policy: PathPolicy) -> tuple[str, ...]:
        return path_policy.unwritable_system

    def lacks_boundary(self, source: str, target: str) -> bool:
        project = self.confinement.project
        return is_within(source, project) != is_within(target, project)

    def is_own_socket(self, raw_path: str) -> bool:
        return False

"""What a sandbox must enforce, in terms that no back end owns, and what a back end must offer."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

from shellguard.policy.model import Policy
from shellguard.system.errors import ShellguardError

INSIDE = "/run/shellguard"  # where a back end with mounts shows the session's shared folder


class SandboxError(ShellguardError):
    """The sandbox cannot be had as the policy asks. The message gives the cause and the remedy."""


class UnavailableError(SandboxError):
    """This machine cannot run the back end at all."""


class Guard(Struct, frozen=True, order=True):
    """An existing path that is hidden, read-only, or pinned so that it cannot be renamed."""

    path: str
    kind: Literal["pinned", "protected", "hidden"]
    is_directory: bool
    identity: int = 0  # its inode: a mount is lost when the host replaces the file
    shown: tuple[str, ...] = ()  # what stays readable in a hidden folder
    is_unreadable: bool = False  # a hidden path that must not even look empty


class Confinement(Struct, frozen=True):
    """Every path is absolute and free of links. Hidden beats protected, and both beat writable."""

    project: str
    home: str
    shared: str  # a folder of the session's that commands may read
    temporary: str  # the folder that serves as /tmp
    network: Literal["filtered", "open", "off"]
    readable: list[str]  # holds "/" unless reads are denied by default
    writable: list[str]
    stand_ins: dict[str, str] = {}  # a folder of the user's, and the private one that replaces it
    layered: dict[str, str] = {}  # a folder of the user's, and the private one that takes its changes
    replaced: dict[str, str] = {}  # a file, and the one that is shown in its place
    sockets: list[str] = []  # of the host's, that commands may connect to
    hidden_patterns: list[tuple[str, list[str]]] = []  # globs with their exceptions, for paths that may not exist yet
    protected_patterns: list[tuple[str, list[str]]] = []
    ports: list[int] = []  # on the host's loopback, that commands may connect to
    exposed_ports: list[int] = []
    allows_local_binding: bool = False
    allows_local_outbound: bool = False


class Wrapping(Struct):
    """A command that starts a program confined."""

    argv: list[str]
    descriptors: list[int] = []  # to pass to it, and then close
    listed: list[str] = []  # folders whose entries it names one by one, so that it is stale once they change


def passed_file(content: bytes, confinement: Confinement) -> int:
    """A descriptor from which a helper reads `content`, which may be too long for an argument."""
    with tempfile.TemporaryFile(dir=confinement.shared) as file:
        file.write(content)
        file.seek(0)
        return os.dup(file.fileno())


class Backend(Protocol):
    name: str
    has_mounts: bool  # it can give /tmp, caches and hidden files another content
    has_network_namespace: bool
    proxy_port: int  # set before `wrap` where there is no network namespace
    max_guards: int | None  # that `wrap` applies; `tighten` gets the rest

    def gaps(self, policy: Policy) -> list[tuple[str, str]]:
        """The keys that the policy states and that it cannot enforce, each with the reason."""

    def profile(self, confinement: Confinement, guards: Sequence[Guard]) -> str:
        """What it would enforce, as text. Works on any system."""

    def wrap(
        self, confinement: Confinement, guards: Sequence[Guard], program: list[str], beside: int | None
    ) -> Wrapping:
        """`beside` is a process of the session's first sandbox, whose network and processes the new one shares."""

    def tighten(
        self, inside: int, confinement: Confinement, guards: Sequence[Guard], uncovered: Sequence[str] = ()
    ) -> bool:
        """Add guards to the running sandbox that holds the process `inside`. False if that takes a new sandbox.

        `uncovered` are files that are hidden no longer.
        """

    def explain(self, stderr: str) -> SandboxError:
        """Why the sandbox did not start, and what to do."""

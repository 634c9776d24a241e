"""What a back end must offer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from shellguard.policy.model import Policy
from shellguard.sandbox.plan import Confinement, Guard, SandboxError

if TYPE_CHECKING:
    from shellguard.audit.trail import Trail


class Gap(Struct, frozen=True):
    """A key that the policy states, and that a back end cannot enforce."""

    key: str
    why: str


def gaps_without_mounts(policy: Policy) -> list[Gap]:
    if policy.origins.get("sandbox.tmp") and policy.sandbox.tmp == "session":
        return [Gap("sandbox.tmp", "without mounts the session's folder is $TMPDIR, and /tmp is read-only")]
    return []


class Placement(Struct, frozen=True, kw_only=True):
    """How a new sandbox joins its session."""

    beside: int | None = None  # a process of the first sandbox, whose network and processes it shares
    proxy_port: int = 0  # on the host's loopback, where there is no network namespace


class Wrapping(Struct, frozen=True):
    """A command that starts a program confined."""

    argv: list[str]
    descriptors: list[int] = []  # to pass to it, and then close
    listed: list[str] = []  # folders whose entries it names one by one, so that it is stale once they change


class Backend(ABC):
    """Each sandbox has an instance of its own."""

    name: str
    confines = True
    has_mounts = False  # it can give /tmp, caches and hidden files another content
    has_network_namespace = False
    max_guards: int | None = None  # that `wrap` applies; `tighten` gets the rest

    def gaps(self, policy: Policy) -> list[Gap]:
        return []

    def lay_over(self, confinement: Confinement, earlier: Backend | None) -> dict[str, str]:
        """Get the layered folders ready for `wrap`. Gives those that can have no overlay, each with the reason.

        `earlier` is the session's last instance of this back end. Raises SandboxError.
        """
        return {}

    def refresh(self) -> None:  # noqa: B027
        """A command has ended. Any thread may call this."""

    @abstractmethod
    def profile(self, confinement: Confinement, guards: Sequence[Guard]) -> str:
        """What it would enforce, as text. Works on any system."""

    @abstractmethod
    def wrap(
        self, confinement: Confinement, guards: Sequence[Guard], program: list[str], placement: Placement
    ) -> Wrapping:
        """Raises SandboxError."""

    @abstractmethod
    def tighten(
        self, inside: int, confinement: Confinement, guards: Sequence[Guard], uncovered: Sequence[str] = ()
    ) -> bool:
        """Add guards to the running sandbox that holds the process `inside`. False if that takes a new sandbox.

        `uncovered` are files that are hidden no longer.
        """

    @abstractmethod
    def explain(self, stderr: str, confinement: Confinement) -> SandboxError:
        """Why the sandbox did not start, and what to do."""

    def fall_back(self, confinement: Confinement) -> bool:
        """After a failed start: do without something optional from now on. False if there is nothing to try."""
        return False

    def started(self, trail: Trail, *, has_gate: bool) -> None:  # noqa: B027 - most have nothing to do
        """The sandbox is running. Raises UnavailableError if it would not hold as it is."""

    def close(self) -> None:  # noqa: B027
        """The session is ending."""

"""`limits.*`, and the caller's own resource limits, which a command inherits."""

import errno
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from shellguard.policy import display
from shellguard.policy.model import Policy
from shellguard.system import processes

TIMED_OUT = 124
_INHERITED = {  # with the option of `ulimit`
    resource.RLIMIT_CPU: "t", resource.RLIMIT_FSIZE: "f", resource.RLIMIT_DATA: "d", resource.RLIMIT_STACK: "s",
    resource.RLIMIT_CORE: "c", resource.RLIMIT_NOFILE: "n", resource.RLIMIT_AS: "v", resource.RLIMIT_NPROC: "u",
    resource.RLIMIT_MEMLOCK: "l",
}  # fmt: skip
_POLL_SECONDS = 0.02
_OPEN_MAX = 10240  # the most that older versions of macOS take


class Resources(Struct, frozen=True):
    """What a child of the client would have inherited."""

    limits: dict[int, tuple[int, int]]
    niceness: int = 0
    processors: list[int] = []

    @classmethod
    def of(cls, client: int, stated: dict[int, tuple[int, int]]) -> "Resources":
        try:
            niceness = os.getpriority(os.PRIO_PROCESS, client)
            if sys.platform == "linux":
                limits = {kind: resource.prlimit(client, kind) for kind in _INHERITED}
                return cls(limits, niceness, list(os.sched_getaffinity(client)))
            return cls(stated, niceness)
        except OSError:
            return cls(stated)

    def out_of_reach(self) -> list[str]:
        """What this process cannot give a command, since only root can take back a hard limit or a nice value."""
        names = [
            f"ulimit -H{_INHERITED[kind]}"
            for kind, (_, hard) in self.limits.items()
            if (own := resource.getrlimit(kind)[1]) >= 0 and not 0 <= hard <= own
        ]
        return [*names, "nice"] if self.limits and self.niceness < os.getpriority(os.PRIO_PROCESS, 0) else names

    def limits_under(self, policy: Policy) -> dict[int, tuple[int, int]]:
        if not (size := policy.limits.file_size):
            return self.limits
        soft, hard = (
            size if each < 0 else min(each, size) for each in self.limits.get(resource.RLIMIT_FSIZE, (-1, -1))
        )
        return self.limits | {resource.RLIMIT_FSIZE: (soft, hard)}


def lift_soft_limits() -> None:
    """The first client's are meant for its command, not for the supervisor."""
    for kind in _INHERITED.keys() - {resource.RLIMIT_STACK, resource.RLIMIT_CORE}:
        soft, hard = resource.getrlimit(kind)
        try:
            resource.setrlimit(kind, (hard, hard))
        except (ValueError, OSError):
            if kind == resource.RLIMIT_NOFILE:
                with suppress(ValueError, OSError):
                    resource.setrlimit(kind, (max(soft, _OPEN_MAX), hard))


def explained(error: OSError) -> str:
    if error.errno != errno.EMFILE:
        return str(error)
    return (
        f"the session has too many files open: `ulimit -Hn` was {resource.getrlimit(resource.RLIMIT_NOFILE)[1]} when "
        "it began. Let some commands end, or start the agent with a higher limit."
    )


def breach(policy: Policy, name: str, what: str) -> str:
    key = f"limits.{name}"
    return display.block(f"{key} ended the command: {what}", [("rule", f"{key} ({policy.origin(key)})")])


class Meter:
    """Watches one command's time, memory and number of processes."""

    def __init__(self, policy: Policy, members: Callable[[], list[int]]) -> None:
        self._policy = policy
        self._members = members
        self._next_poll = 0.0
        self._deadline = 0.0
        self.restart()

    def restart(self) -> None:
        timeout = self._policy.limits.timeout
        self._deadline = time.monotonic() + timeout if timeout else float("inf")

    def pause(self) -> None:
        self._deadline = float("inf")

    def seconds_to_next_check(self) -> float:
        limits = self._policy.limits
        return (
            min(self._deadline, self._next_poll if limits.memory or limits.processes else float("inf"))
            - time.monotonic()
        )

    def check(self) -> tuple[int, str] | None:
        """The exit status and the message, if a limit has been passed."""
        policy, limits = self._policy, self._policy.limits
        now = time.monotonic()
        if now >= self._deadline:
            return TIMED_OUT, breach(policy, "timeout", f"it ran for more than {limits.timeout:g} s")
        members = self._members()
        self._next_poll = time.monotonic() + max(_POLL_SECONDS, 4 * (time.monotonic() - now))
        if limits.processes and len(members) > limits.processes:
            return 128 + signal.SIGKILL, breach(policy, "processes", f"it had more than {limits.processes} processes")
        if limits.memory and sum(map(processes.private_memory, members)) > limits.memory:
            return 128 + signal.SIGKILL, breach(policy, "memory", f"it used more than {limits.memory / 2**20:g} MiB")
        return None


def file_size_note(policy: Policy, status: int, written: list[str]) -> str:
    size = policy.limits.file_size
    is_full = any(os.path.isfile(path) and os.path.getsize(path) == size for path in written)
    if size and (is_full or status in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ)):
        return breach(policy, "file_size", f"a file reached {size:,} bytes")
    return ""

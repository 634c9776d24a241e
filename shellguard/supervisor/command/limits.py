"""Enforces `limits.*` on one command."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable

from msgspec import Struct

from shellguard.gate.context import GateContext
from shellguard.gate.events import Change, Event, Unjudged
from shellguard.policy import display
from shellguard.policy.model import Policy
from shellguard.policy.verdict import Ruling
from shellguard.protocol.commands import TIMED_OUT
from shellguard.system import processes

_KILLED = 128 + signal.SIGKILL
_POLL_SECONDS = 0.02
_NEVER = float("inf")


class Breach(Struct, frozen=True):
    status: int
    note: str


class Meter:
    """Watches time, memory and the number of processes. A script's feeder may restart or pause it at any time."""

    def __init__(self, policy: Policy, members: Callable[[], list[int]]) -> None:
        self._policy = policy
        self._members = members
        self._next_poll = 0.0 if policy.limits.memory or policy.limits.processes else _NEVER
        self._deadline = _NEVER

    def restart(self) -> None:
        timeout = self._policy.limits.timeout
        self._deadline = time.monotonic() + timeout if timeout else _NEVER

    def pause(self) -> None:
        self._deadline = _NEVER

    def seconds_to_next_check(self) -> float:
        return min(self._deadline, self._next_poll) - time.monotonic()

    def check(self) -> Breach | None:
        policy, limits = self._policy, self._policy.limits
        now = time.monotonic()
        if now >= self._deadline:
            return Breach(TIMED_OUT, display.breach(policy, "timeout", f"it ran for more than {limits.timeout:g} s"))
        if now < self._next_poll:
            return None
        members = self._members()
        self._next_poll = time.monotonic() + max(_POLL_SECONDS, 4 * (time.monotonic() - now))
        if limits.processes and len(members) > limits.processes:
            return Breach(
                _KILLED, display.breach(policy, "processes", f"it had more than {limits.processes} processes")
            )
        if limits.memory and sum(map(processes.private_memory, members)) > limits.memory:
            return Breach(_KILLED, display.breach(policy, "memory", f"it used more than {limits.memory / 2**20:g} MiB"))
        return None


class FileSizeObserver:
    """Remembers the latest files that were written, to tell afterwards whether `limits.file_size` was the trouble."""

    def __init__(self) -> None:
        self._written: deque[str] = deque(maxlen=64)

    def observe(self, event: Event | Unjudged, ruling: Ruling, context: GateContext) -> None:
        if context.judge.policy.limits.file_size and isinstance(event, Change) and ruling.verdict == "allow":
            self._written.append(context.files.root + event.path)

    def note(self, policy: Policy, status: int) -> str:
        size = policy.limits.file_size
        is_full = any(os.path.isfile(path) and os.path.getsize(path) == size for path in self._written)
        if size and (is_full or status in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ)):
            return display.breach(policy, "file_size", f"a file reached {size:,} bytes")
        return ""

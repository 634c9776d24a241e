"""The caller's own resource limits, priority and processors, which its command inherits."""

import os
import resource
import sys
from contextlib import suppress
from typing import Self

from msgspec import Struct

from shellguard.protocol.commands import Limit, Run

_INHERITED = {  # with the option of `ulimit`
    resource.RLIMIT_CPU: "t", resource.RLIMIT_FSIZE: "f", resource.RLIMIT_DATA: "d", resource.RLIMIT_STACK: "s",
    resource.RLIMIT_CORE: "c", resource.RLIMIT_NOFILE: "n", resource.RLIMIT_AS: "v", resource.RLIMIT_NPROC: "u",
    resource.RLIMIT_MEMLOCK: "l",
}  # fmt: skip
_OPEN_MAX = 10240  # the most that older versions of macOS take


class Resources(Struct, frozen=True):
    """What a child of the client would have inherited. A negative limit is none."""

    limits: dict[int, tuple[int, int]]  # soft and hard, as the `resource` module has them
    niceness: int = 0
    processors: list[int] = []

    @classmethod
    def of(cls, run: Run) -> Self:
        stated = {each.resource: (each.soft, each.hard) for each in run.limits if each.resource in _INHERITED}
        try:
            niceness = os.getpriority(os.PRIO_PROCESS, run.pid)
            if sys.platform == "linux":
                limits = {kind: resource.prlimit(run.pid, kind) for kind in _INHERITED}
                return cls(limits, niceness, list(os.sched_getaffinity(run.pid)))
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

    def limits_to_set(self, file_size: int) -> list[Limit]:
        """Those that a command would not have from us anyway. `file_size` is the policy's, or 0."""
        limits = dict(self.limits)
        if file_size:
            inherited = limits.get(resource.RLIMIT_FSIZE, (-1, -1))
            soft, hard = (file_size if each < 0 else min(each, file_size) for each in inherited)
            limits[resource.RLIMIT_FSIZE] = soft, hard
        return [
            Limit(resource=kind, soft=pair[0], hard=pair[1])
            for kind, pair in limits.items()
            if pair != resource.getrlimit(kind)
        ]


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

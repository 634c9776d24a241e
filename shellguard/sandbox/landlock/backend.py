"""The Landlock back end: no package, privilege or namespace needed.

Landlock only grants, so a hidden path is left out by granting each of its siblings. It cannot carve anything out of
a writable folder. There, hidden and protected paths rest on the gate, and so do the user's terminals in /dev/pts.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from shellguard.policy.model import Policy
from shellguard.protocol import wire
from shellguard.protocol.spawning import LandlockRule, LandlockRules
from shellguard.sandbox.backend import Backend, Gap, Placement, Wrapping, gaps_without_mounts
from shellguard.sandbox.plan import Confinement, Guard, SandboxError, UnavailableError
from shellguard.system import bootstrap, linux
from shellguard.system.paths import is_within, outermost

if TYPE_CHECKING:
    from shellguard.audit.trail import Trail

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")


class Landlock(Backend):
    name = "landlock"

    def gaps(self, policy: Policy) -> list[Gap]:
        abi = linux.landlock_abi() if sys.platform == "linux" else 0
        gaps = []
        if abi < 3:
            gaps.append(Gap("filesystem", "it needs Linux 6.2 with Landlock enabled"))
        if abi < 4 and policy.network.mode != "open":
            gaps.append(Gap("network.mode", "Landlock has network rules from Linux 6.7 on"))
        if policy.origins.get("network.allow_local_binding") and not policy.network.allow_local_binding:
            gaps.append(
                Gap("network.allow_local_binding", "a server in the session listens on the host's own loopback")
            )
        gaps += gaps_without_mounts(policy)
        if policy.sandbox.gate == "programs":
            gaps.append(Gap("sandbox.gate", "without mounts, only the gate guards the project's own files"))
        return gaps

    def _rules(self, confinement: Confinement, guards: Sequence[Guard], split: list[str]) -> list[LandlockRule]:
        outside = [guard for guard in guards if not any(is_within(guard.path, place) for place in confinement.writable)]
        hidden = [guard for guard in outside if guard.kind == "hidden"]
        left_out = [*(guard.path for guard in hidden), "/dev"]

        def around(path: str) -> Iterator[str]:
            below = [each for each in left_out if is_within(each, path)]
            if not below:
                yield path
            elif path not in below:
                split.append(path)
                with suppress(OSError):
                    for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
                        yield from () if entry.is_symlink() else around(entry.path)

        tops = outermost([*confinement.readable, "/proc"])
        shown = [confinement.shared, *(path for guard in hidden for path in guard.shown)]
        writable = [*confinement.writable, confinement.temporary, *(f"/dev/{name}" for name in _DEVICES)]
        writable += confinement.devices
        return [
            *(LandlockRule(access="list", path=path) for path in tops),
            *(LandlockRule(access="read", path=path) for top in tops for path in around(top)),
            *(LandlockRule(access="read", path=path) for top in shown for path in around(top)),
            *(LandlockRule(access="write", path=path) for path in writable),
        ]

    def profile(self, confinement: Confinement, guards: Sequence[Guard]) -> str:
        lines = [f"{rule.access:<8}{rule.path!r}" for rule in self._rules(confinement, guards, [])]
        reach = {"open": "anywhere", "off": "nowhere", "filtered": "the proxy's port"}[confinement.network]
        return "\n".join([*lines, f"connect {reach}"]) + "\n"

    def wrap(
        self, confinement: Confinement, guards: Sequence[Guard], program: list[str], placement: Placement
    ) -> Wrapping:
        split: list[str] = []
        ports = {"open": None, "off": [], "filtered": [placement.proxy_port]}[confinement.network]
        rules = LandlockRules(paths=self._rules(confinement, guards, split), ports=ports)
        descriptor = bootstrap.passed_file(wire.encode(rules), confinement.shared)
        argv = [*bootstrap.command("shellguard.sandbox.landlock.locking"), str(descriptor), *program]
        busy = ("/tmp", confinement.state)  # what appears in those is not for commands to read
        return Wrapping(argv, [descriptor], [path for path in split if not any(is_within(path, each) for each in busy)])

    def started(self, trail: Trail, *, has_gate: bool) -> None:
        if not has_gate:
            raise UnavailableError(
                "Landlock needs the gate to guard the project's own files, and there is no seccomp listener here."
            )

    def tighten(
        self, inside: int, confinement: Confinement, guards: Sequence[Guard], uncovered: Sequence[str] = ()
    ) -> bool:
        return all(any(is_within(guard.path, place) for place in confinement.writable) for guard in guards)

    def explain(self, stderr: str, confinement: Confinement) -> SandboxError:
        said = stderr.strip().rpartition("\n")[2]
        return UnavailableError(f"Landlock did not start ({said}).")

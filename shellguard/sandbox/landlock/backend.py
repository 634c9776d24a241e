"""The Landlock back end: no package, privilege or namespace needed.

Landlock only grants, so a hidden path is left out by granting each of its siblings. It cannot carve anything out of
a writable folder. There, hidden and protected paths rest on the gate.
"""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from shellguard.policy.model import Policy
from shellguard.sandbox.plan import Confinement, Guard, SandboxError, UnavailableError, Wrapping, passed_file
from shellguard.system import bootstrap, linux
from shellguard.system.paths import is_within

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")


class Landlock:
    name = "landlock"
    has_mounts = False
    has_network_namespace = False
    proxy_port = 0
    max_guards: int | None = None

    def gaps(self, policy: Policy) -> list[tuple[str, str]]:
        abi = linux.landlock_abi() if sys.platform == "linux" else 0
        gaps = []
        if abi < 3:
            gaps.append(("filesystem", "it needs Linux 6.2 with Landlock enabled"))
        if abi < 4 and policy.network.mode != "open":
            gaps.append(("network.mode", "Landlock has network rules from Linux 6.7 on"))
        if policy.origins.get("network.allow_local_binding") and not policy.network.allow_local_binding:
            gaps.append(("network.allow_local_binding", "a server in the session listens on the host's own network"))
        if policy.origins.get("sandbox.tmp") and policy.sandbox.tmp == "session":
            gaps.append(("sandbox.tmp", "without mounts the session's folder is $TMPDIR, and /tmp is read-only"))
        return gaps

    def _rules(self, confinement: Confinement, guards: Sequence[Guard], split: list[str]) -> list[tuple[str, str]]:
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

        readable = [*confinement.readable, "/proc"]
        tops = [path for path in readable if not any(is_within(path, other) and path != other for other in readable)]
        shown = [confinement.shared, *(path for guard in hidden for path in guard.shown)]
        writable = [*confinement.writable, confinement.temporary, *(f"/dev/{name}" for name in _DEVICES)]
        return [
            *(("list", path) for path in tops),
            *(("read", path) for top in tops for path in around(top)),
            *(("read", path) for path in shown),
            *(("write", path) for path in writable),
        ]

    def _ports(self, confinement: Confinement) -> list[int] | None:
        return None if confinement.network == "open" else [self.proxy_port] * (confinement.network == "filtered")

    def profile(self, confinement: Confinement, guards: Sequence[Guard]) -> str:
        lines = [f"{access:<8}{path!r}" for access, path in self._rules(confinement, guards, [])]
        return (
            "\n".join(
                [
                    *lines,
                    "connect " + {"open": "anywhere", "off": "nowhere"}.get(confinement.network, "the proxy's port"),
                ]
            )
            + "\n"
        )

    def wrap(
        self, confinement: Confinement, guards: Sequence[Guard], program: list[str], beside: int | None
    ) -> Wrapping:
        split: list[str] = []
        rules = marshal.dumps((self._rules(confinement, guards, split), self._ports(confinement)))
        descriptor = passed_file(rules, confinement)
        argv = [*bootstrap.command("shellguard.sandbox.landlock.locking"), str(descriptor), *program]
        return Wrapping(
            argv, [descriptor], [path for path in split if not is_within(path, "/tmp") and "shellguard" not in path]
        )

    def tighten(
        self, inside: int, confinement: Confinement, guards: Sequence[Guard], uncovered: Sequence[str] = ()
    ) -> bool:
        return all(any(is_within(guard.path, place) for place in confinement.writable) for guard in guards)

    def explain(self, stderr: str) -> SandboxError:
        return UnavailableError(f"Landlock did not start ({stderr.strip().rpartition(chr(10))[2]}).")

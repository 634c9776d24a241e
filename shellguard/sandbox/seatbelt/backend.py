"""The macOS back end: a Seatbelt profile for sandbox-exec. It has not been run on a Mac.

For one operation the last matching rule wins, so denials come last. A rule for a named operation outranks one for a
wildcard, so every operation is named. Paths are parameters, never profile text.
"""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from typing import TYPE_CHECKING

from shellguard.analysis.values import escape_glob
from shellguard.policy.model import Policy
from shellguard.policy.rules.paths import split_glob
from shellguard.protocol.inside import INSIDE_MARK
from shellguard.sandbox.backend import Backend, Gap, Placement, Wrapping, gaps_without_mounts
from shellguard.sandbox.plan import Confinement, Guard, GuardPattern, SandboxError, UnavailableError
from shellguard.sandbox.seatbelt.denials import follow_denials
from shellguard.system.paths import ancestors, is_within

if TYPE_CHECKING:
    from shellguard.audit.trail import Trail

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_READ = "file-read-data file-read-xattr file-map-executable"
_WRITE = (
    "file-write* file-write-create file-write-data file-write-unlink file-write-mode file-write-owner "
    "file-write-flags file-write-times file-write-xattr file-link"
)
_SYSTEM = ("/System", "/Library", "/Applications", "/private/etc", "/private/var/db", "/private/var/select", "/dev")
# Not the security daemons, which serve the Keychain, nor launchservicesd, which starts programs outside.
_MACH_SERVICES = {
    "com.apple.system.opendirectoryd.libinfo": "user and group names",
    "com.apple.system.opendirectoryd.membership": "a user's groups",
    "com.apple.system.notification_center": "libc's time zone and name caches",
    "com.apple.PowerManagement.control": "runtimes ask it as they start",
    "com.apple.bsd.dirhelper": "mktemp and Xcode's shims ask it for the temporary folder",
    "com.apple.logd": "system libraries log to it",
    "com.apple.FSEvents": "file watchers",
}
_NETWORK_SERVICES = {
    "off": [],
    "filtered": ["com.apple.trustd.agent"],  # checks TLS certificates, for Go among others
    "open": [
        "com.apple.trustd.agent",
        "com.apple.SystemConfiguration.configd",
        "com.apple.SystemConfiguration.DNSConfiguration",
    ],
}
# Never kern.procargs2, which gives any process's environment.
_SYSCTLS = """hw. machdep.cpu. sysctl. vm.loadavg net.routetable. security.mac.lockdown kern.os kern.version kern.max
kern.hostname kern.argmax kern.boottime kern.ngroups kern.usrstack kern.secure_kernel kern.sysv. kern.ipc.somaxconn
kern.iossupportversion kern.tcsm_ kern.proc.pid. kern.proc.pgrp."""
_BASE = f"""\
(version 1)
(deny default (with message (param "TAG")))
(allow process-fork process-exec)
; The default does not cover this, and it too would give the agent's environment.
(deny process-info*)
(allow process-info* (target same-sandbox))
(allow signal (target same-sandbox))
(allow ipc-posix-sem ipc-posix-shm file-read-metadata)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow file-read-data (literal "/"))
(allow pseudo-tty)
(allow file-read-data file-write-data file-ioctl (subpath "/dev/fd")
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (literal "/dev/dtracehelper"))
(allow file-read-data file-write-data file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
; Bash 3.2 keeps heredocs here whatever TMPDIR says, once it has found the folder writable.
(allow file-write-data (literal "/private/var/tmp"))
(allow file-read-data {_WRITE} (regex #"^/private/var/tmp/sh-thd[^/]*$"))
(allow system-socket (socket-domain AF_UNIX) (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
; These two change a file through a read-only descriptor.
(deny system-fcntl (fcntl-command 80 110))
; Cloning a folder checks none of the files in it.
(deny file-clone (vnode-type DIRECTORY))
; How the shim knows that it is inside.
(deny file-read-metadata (literal "{INSIDE_MARK}"))"""


def _real(path: str) -> str:
    """/tmp, /var and /etc are links into /private, and rules see only where a link leads."""
    return "/private" + path if re.match(r"/(?:tmp|var|etc)(?:/|$)", path) else path


def _pins(guarded: Sequence[str], writable: Sequence[str]) -> set[str]:
    """The folders that could carry a guarded file to where no rule names it."""
    above = {folder for path in guarded for folder in list(ancestors(path))[1:]}
    return {folder for folder in above if any(is_within(folder, place) and folder != place for place in writable)}


def _regex(glob: str, *, beneath: bool = True) -> str:
    """A POSIX expression for a glob in any case, as the usual file system takes names."""
    pieces = []
    for token in re.findall(r"/\*\*(?=/)|\[!?.[^]]*\]|.", glob, re.DOTALL):
        if token in ("/**", "*", "?"):
            pieces.append({"/**": "(/.*)?", "*": "[^/]*", "?": "[^/]"}[token])
        elif len(token) > 1:
            pieces.append(token.replace("[!", "[^", 1) if token != "[[]" else r"\[")
        elif token.isascii() and token.isalpha():
            pieces.append(f"[{token.lower()}{token.upper()}]")
        else:
            pieces.append("\\" + token if token in r"\.^$+(){}|[]" else token)
    return f"^{''.join(pieces)}{'(/.*)?' if beneath else ''}$"


class _Profile:
    def __init__(self) -> None:
        self.lines = [_BASE]
        self.parameters: dict[str, str] = {}

    def parameter(self, value: str) -> str:
        return f'(param "{self.parameters.setdefault(value, f"P{len(self.parameters)}")}")'

    def trees(self, paths: Sequence[str]) -> list[str]:
        return [f"(subpath {self.parameter(path)})" for path in dict.fromkeys(map(_real, paths))]

    def globs(self, globs: Sequence[str], *, beneath: bool = True) -> list[str]:
        return [f"(regex {self.parameter(_regex(glob, beneath=beneath))})" for glob in dict.fromkeys(map(_real, globs))]

    def rule(self, decision: str, operations: str, filters: Sequence[str]) -> None:
        if filters:  # a rule with no filter would match everything
            tag = ' (with message (param "TAG"))' if decision == "deny" else ""
            self.lines.append(f"({decision} {operations}{tag}\n  " + "\n  ".join(dict.fromkeys(filters)) + ")")

    def patterns(self, patterns: Sequence[GuardPattern], spared: Sequence[str]) -> list[str]:
        filters = []
        for pattern in patterns:
            glob = pattern.glob
            own = self.trees([path for path in spared if is_within(path, glob) and path != glob])
            exempt = "".join(f" (require-not {each})" for each in [*self.globs(pattern.exceptions), *own])
            filters += [f"(require-all {each}{exempt})" if exempt else each for each in self.globs([glob])]
        return filters


class Seatbelt(Backend):
    name = "seatbelt"

    def __init__(self) -> None:
        self._pinned: set[str] = set()
        self._log_tag = f"shellguard-{os.urandom(4).hex()}"  # ends each of its denials in the system log
        self._log_reader: subprocess.Popen[str] | None = None

    def gaps(self, policy: Policy) -> list[Gap]:
        gaps = [Gap("limits.memory", "macOS has no /proc to measure it by")] if policy.limits.memory else []
        return gaps + gaps_without_mounts(policy)

    def build(self, confinement: Confinement, guards: Sequence[Guard], proxy_port: int) -> tuple[str, dict[str, str]]:
        """The profile's text and its parameters."""
        profile = _Profile()
        writable = [*confinement.writable, confinement.temporary]
        services = [*_MACH_SERVICES, *_NETWORK_SERVICES[confinement.network]]
        profile.rule("allow", "mach-lookup", [f'(global-name "{name}")' for name in services])
        profile.rule("allow", "sysctl-read", [f'(sysctl-name-prefix "{name}")' for name in _SYSCTLS.split()])
        profile.rule("allow", _READ, profile.trees([*confinement.readable, *_SYSTEM, confinement.shared, *writable]))
        profile.rule("allow", _WRITE, profile.trees(writable))
        devices = [f"(literal {profile.parameter(path)})" for path in confinement.devices]
        profile.rule("allow", "file-read-data file-write-data file-ioctl", devices)
        own = [confinement.shared, *confinement.private]
        hidden = profile.patterns(confinement.hidden_patterns, own)
        self._network(profile, confinement, hidden, proxy_port)
        profile.rule("deny", f"{_READ} {_WRITE} file-clone", hidden)
        profile.rule("deny", _WRITE, profile.patterns(confinement.protected_patterns, confinement.private))
        # A folder above a guarded path must not be moved away, nor a prepared one into its place.
        patterns = [*confinement.hidden_patterns, *confinement.protected_patterns]
        split = [split_glob(each.glob) for each in patterns]
        named = [folder + "/*" if globs else folder for folder, globs in split]
        self._pinned = _pins([*named, *(guard.path for guard in guards)], writable)
        pinned = [escape_glob(folder) for folder in sorted({*self._pinned, *writable})]
        profile.rule("deny", "file-write-unlink file-write-create", profile.globs(pinned, beneath=False))
        profile.rule(
            "deny",
            "file-read-data",
            ['(require-all (regex #"^/dev/(r?disk|ttys)") (require-not (extension "com.apple.sandbox.pty")))'],
        )
        parameters = {name: value for value, name in profile.parameters.items()}
        return "\n".join(profile.lines) + "\n", {"TAG": self._log_tag, **parameters}

    def _network(self, profile: _Profile, confinement: Confinement, hidden: list[str], proxy_port: int) -> None:
        places = [*confinement.writable, confinement.temporary]
        profile.rule(
            "allow", "network-bind network-inbound", [f"(local unix-socket {p})" for p in profile.trees(places)]
        )
        # The host's /tmp holds the sockets of the SSH agent and of tmux.
        own = profile.trees([place for place in places if _real(place) != "/private/tmp"])
        profile.rule("allow", "network-outbound", [f"(remote unix-socket {each})" for each in own])
        profile.rule("deny", "network-outbound", hidden)
        named = [f"(literal {profile.parameter(_real(path))})" for path in confinement.sockets]
        if confinement.network == "open":
            named.append('(literal "/private/var/run/mDNSResponder")')
            profile.rule("allow", "network-outbound", ['(remote ip "*:*")'])
            profile.rule("allow", "network-bind network-inbound", ['(local ip "*:*")'])
        profile.rule("allow", "network-outbound", [f"(remote unix-socket {each})" for each in named])
        # Outbound rules go by the remote address alone. One by the local address would open every destination.
        is_filtered = confinement.network == "filtered"
        ports = [
            *([proxy_port or "PROXY"] if is_filtered else []),
            *confinement.ports,
            *(["*"] if confinement.allows_local_outbound and is_filtered else []),
        ]
        profile.rule("allow", "network-outbound", [f'(remote ip "localhost:{port}")' for port in ports])
        listening = ["*"] if confinement.allows_local_binding else confinement.exposed_ports
        profile.rule("allow", "network-bind network-inbound", [f'(local ip "localhost:{port}")' for port in listening])

    def profile(self, confinement: Confinement, guards: Sequence[Guard]) -> str:
        text, parameters = self.build(confinement, guards, 0)
        return text + "".join(f"; -D {shlex.quote(f'{name}={value}')!a}\n" for name, value in parameters.items())

    def wrap(
        self, confinement: Confinement, guards: Sequence[Guard], program: list[str], placement: Placement
    ) -> Wrapping:
        text, parameters = self.build(confinement, guards, placement.proxy_port)
        definitions = [word for name, value in parameters.items() for word in ("-D", f"{name}={value}")]
        return Wrapping([SANDBOX_EXEC, "-p", text, *definitions, "--", *program])

    def tighten(
        self, inside: int, confinement: Confinement, guards: Sequence[Guard], uncovered: Sequence[str] = ()
    ) -> bool:
        """Its rules go by name, so they cover what appears later. Only the folders above that need a new one."""
        return _pins([guard.path for guard in guards], [*confinement.writable, confinement.temporary]) <= self._pinned

    def explain(self, stderr: str, confinement: Confinement) -> SandboxError:
        said = stderr.strip().rpartition("\n")[2]
        nested = " It cannot run inside another Seatbelt sandbox." if "not permitted" in said else ""
        return UnavailableError(f"sandbox-exec did not start ({said}).{nested}")

    def started(self, trail: Trail, *, has_gate: bool) -> None:
        self._log_reader = follow_denials(self._log_tag, trail)

    def close(self) -> None:
        if self._log_reader:
            self._log_reader.terminate()

"""Answers the gate when a command calls `connect`."""

from __future__ import annotations

import errno
import os
import socket
import sys
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import closing, suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING

from shellguard.gate.events import CONTINUE, Answer, Substitute
from shellguard.gate.memory import folder_of
from shellguard.gate.paths import ProcessFiles
from shellguard.gate.sockets import Borrowed
from shellguard.network.ports import socket_table, unix_sockets_named
from shellguard.policy.rules.hosts import is_loopback
from shellguard.policy.verdict import Ruling
from shellguard.system import linux, processes

if TYPE_CHECKING:
    from shellguard.session.watch import Watch

_MAX_SOCKETS = 4096


class Connections:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.sockets: OrderedDict[str, None] = OrderedDict()  # inodes of those that the command has connected

    def judge(self, pid: int, descriptor: int, address: bytes) -> Answer:
        family = int.from_bytes(address[:2], "little")
        if family == socket.AF_UNIX:
            return self._connecting_locally(pid, os.fsdecode(address[2:].partition(b"\0")[0]))
        gateway = self._watch.setup.gateway
        if gateway is None or len(address) < {socket.AF_INET: 8, socket.AF_INET6: 24}.get(family, 999):  # type: ignore[call-overload]
            return CONTINUE
        host = ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
        host, port = getattr(host, "ipv4_mapped", None) or host, int.from_bytes(address[2:4], "big")
        link = f"/proc/{pid}/fd/{descriptor}"
        is_tcp = False
        with suppress(OSError):
            self.sockets[os.readlink(link)[8:-1]] = None
            if len(self.sockets) > _MAX_SOCKETS:
                self.sockets.popitem(last=False)
            if sys.platform == "linux":
                is_tcp = not is_loopback(host) and os.getxattr(link, "system.sockprotoname").startswith(b"TCP")
        if not self._watch.setup.sandbox.backend.has_network_namespace:
            if is_loopback(host) and port == gateway.proxy_port:
                return CONTINUE
            borrowed = Borrowed(pid, descriptor, family)

            def decide() -> int | Substitute:
                with closing(borrowed):
                    passes = gateway.passes_directly(host, port, self._listens_on, self._watch)
                    return borrowed.connect(address) if passes else errno.ECONNREFUSED

            return decide
        if not is_tcp:
            return CONTINUE
        return lambda: CONTINUE if gateway.foresee(host, port, self._watch) else errno.ECONNREFUSED

    def _listens_on(self, port: int) -> bool:
        return _is_held(inode for each, _, inode in socket_table("self", "tcp") if each == port)

    def _connecting_locally(self, pid: int, name: str) -> int:
        """A mask covers only the sockets that the host's table listed before the command began."""
        if self._watch.has_mounts and name.startswith(("/run/", "/var/run/")) and "/.." not in name:
            return CONTINUE  # libc looks there in nearly every command, and it holds only what was let in
        if not name:
            return CONTINUE
        path_policy = self._watch.judge.path_policy
        raw_path = name if name.startswith("/") else f"{folder_of(pid, linux.AT_FDCWD)}/{name}"
        path = ProcessFiles(path_policy.files, pid).resolve(raw_path)
        if path in self._watch.setup.sandbox.confinement.sockets or not path_policy.files.exists(path):
            return CONTINUE
        is_private = path_policy.is_scratch(path) and path_policy.policy.sandbox.tmp == "session"
        if is_private:
            return CONTINUE
        if _is_held(unix_sockets_named(pid, os.path.basename(path))):
            return CONTINUE
        key = "network.allow_unix_sockets"
        ruling = Ruling(
            "deny",
            key,
            self._watch.setup.policy.origin(key),
            f"{path} is a socket of the host's.",
            "Ask the user to list it.",
        )
        self._watch.record("connect", path=path, verdict="deny", rule=key)
        self._watch.blocked("connect", path, ruling)
        return errno.EACCES


def _is_held(inodes: Iterable[str]) -> bool:
    """Whether a process of this session has one of these sockets open."""
    links = {f"socket:[{inode}]" for inode in inodes}
    return bool(links) and any(links & processes.open_files(pid) for pid in processes.descendants([os.getpid()])[1:])

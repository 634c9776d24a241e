"""Sends each call to its decoder."""

import os
import socket
import sys
from contextlib import suppress
from ctypes import c_int
from ipaddress import IPv4Address, IPv6Address

from shellguard.gate.context import GateContext
from shellguard.gate.decoding.files import FileDecoder
from shellguard.gate.decoding.memory import Memory
from shellguard.gate.decoding.programs import ProgramDecoder
from shellguard.gate.events import BindLinkLocal, ConnectInet, ConnectUnix, Event, NewSocket, Process
from shellguard.sandbox.syscalls import FILE_CALLS
from shellguard.system import linux

_INT = 0xFFFFFFFF
_MAX_ADDRESS = 128


def _new_socket(process: Process, arguments: list[int]) -> NewSocket | None:
    if not os.path.samefile(f"/proc/{process.pid}/ns/net", "/proc/self/ns/net"):
        return None  # it has made a network of its own, which leads nowhere
    family, kind, protocol = (c_int(each).value for each in arguments[:3])
    return NewSocket(process=process, family=family, kind=kind, protocol=protocol)


def _names_interface(address: bytes) -> bool:
    """Whether it is a link-local `struct sockaddr_in6` with a scope id."""
    if int.from_bytes(address[:2], "little") != socket.AF_INET6 or not any(address[24:28]):
        return False
    return IPv6Address(address[8:24]).is_link_local


class Decoder:
    """Remembers folders and programs, for one context."""

    def __init__(self, context: GateContext, memory: Memory) -> None:
        self.context = context
        self._memory = memory
        self._files = FileDecoder(context, memory)
        self._programs = ProgramDecoder(context, memory)

    def decode(self, process: Process, name: str, arguments: list[int]) -> Event | None:
        """None if the call touches nothing that a policy speaks of, or will fail by itself. Raises OSError."""
        if call := FILE_CALLS.get(name):
            return self._files.decode(process, call, arguments)
        if name == "execve":
            return self._programs.decode(process, linux.AT_FDCWD, *arguments[:3])
        if name == "execveat":
            return self._programs.decode(process, *arguments[:4])
        if name == "socket":
            return _new_socket(process, arguments)
        address = self._memory.read(process.pid, arguments[1], min(arguments[2] & _INT, _MAX_ADDRESS))
        if name == "bind":
            return BindLinkLocal(process=process) if _names_interface(address) else None
        return self._connect(process, arguments[0] & _INT, address)

    def _connect(self, process: Process, descriptor: int, address: bytes) -> ConnectUnix | ConnectInet | None:
        family = int.from_bytes(address[:2], "little")
        host: IPv4Address | IPv6Address
        if family == socket.AF_UNIX:
            return self._connect_unix(process, os.fsdecode(address[2:].partition(b"\0")[0]))
        if family == socket.AF_INET and len(address) >= 8:
            host = IPv4Address(address[4:8])
        elif family == socket.AF_INET6 and len(address) >= 24:
            host = IPv6Address(address[8:24])
            host = host.ipv4_mapped or host
        else:
            return None
        link, inode, is_tcp = f"/proc/{process.pid}/fd/{descriptor}", "", False
        with suppress(OSError):
            inode = os.readlink(link).removeprefix("socket:[").removesuffix("]")
            if sys.platform == "linux":
                is_tcp = os.getxattr(link, "system.sockprotoname").startswith(b"TCP")
        return ConnectInet(
            process=process,
            host=host,
            port=int.from_bytes(address[2:4], "big"),
            is_tcp=is_tcp,
            inode=inode,
            descriptor=descriptor,
            packed_address=address,
        )

    def _connect_unix(self, process: Process, name: str) -> ConnectUnix | None:
        if not name or self.context.files.is_own_socket(name):  # libc looks in /run in nearly every command
            return None
        raw_path = name if name.startswith("/") else f"{process.cwd()}/{name}"
        return ConnectUnix(process=process, path=process.view_of(self.context.path_policy.files).resolve(raw_path))

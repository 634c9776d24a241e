"""The two seccomp filters: one refuses what no build needs, the other sends calls to the gate."""

import errno
import os
import sys
import tempfile
from typing import Any

from msgspec import Struct

from shellguard.protocol.inside import INSIDE_ERRNO, INSIDE_PROBE
from shellguard.sandbox import syscalls
from shellguard.sandbox.syscalls import FILE_CALLS, WRITE_FLAGS
from shellguard.system import cache, linux

_REFUSED = """init_module finit_module delete_module kexec_load kexec_file_load bpf add_key request_key keyctl reboot
swapon swapoff acct open_by_handle_at iopl ioperm settimeofday clock_settime"""


class Filters(Struct, frozen=True):
    static: bytes = b""
    gate: bytes = b""
    names: dict[int, str] = {}  # of the calls that reach the gate, by number

    @property
    def sees_files(self) -> bool:
        return "openat" in self.names.values()


def _export(rules: Any) -> bytes:
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def _build(has_mounts: bool, sees_reads: bool, only_tcp: bool, sees_files: bool) -> tuple[bytes, bytes, dict[int, str]]:
    import pyseccomp as seccomp

    def new() -> Any:
        rules = seccomp.SyscallFilter(seccomp.ALLOW)
        rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.ERRNO(errno.ENOSYS))  # i386, x32 and 32-bit ARM
        return rules

    def number(name: str) -> int:
        return int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))

    def low_bits(position: int, value: int, mask: int = 0xFFFFFFFF) -> Any:
        return seccomp.Arg(position, seccomp.MASKED_EQ, mask, value)

    static = new()
    for name in _REFUSED.split():
        if number(name) >= 0:
            static.add_rule(seccomp.ERRNO(errno.EPERM), name)
    static.add_rule(seccomp.ERRNO(errno.ENOSYS), "io_uring_setup")  # its operations pass no filter
    for request in (linux.TIOCSTI, linux.TIOCLINUX):
        static.add_rule(seccomp.ERRNO(errno.EPERM), "ioctl", low_bits(1, request))
    static.add_rule(seccomp.ERRNO(INSIDE_ERRNO), "getpriority", low_bits(0, INSIDE_PROBE))
    if only_tcp:  # Landlock has rules for nothing else
        refusal = seccomp.ERRNO(errno.EACCES)
        for family in set(range(linux.AF_MAX)) - {linux.AF_UNIX, linux.AF_INET, linux.AF_INET6, linux.AF_NETLINK}:
            static.add_rule(refusal, "socket", low_bits(0, family))
        for family in (linux.AF_INET, linux.AF_INET6):
            for kind in linux.SOCK_TYPES_BUT_STREAM:
                static.add_rule(refusal, "socket", low_bits(0, family), low_bits(1, kind, linux.SOCK_TYPE_MASK))
            static.add_rule(refusal, "socket", low_bits(0, family), seccomp.Arg(2, seccomp.GT, linux.IPPROTO_TCP))
        for name, position in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # TCP Fast Open connects unseen
            fast_open = low_bits(position, linux.MSG_FASTOPEN, linux.MSG_FASTOPEN)
            static.add_rule(seccomp.ERRNO(errno.EOPNOTSUPP), name, fast_open)
    gate = new()
    names = {number(name): name for name in ("execve", "execveat", "connect")}
    for each in names:
        gate.add_rule(seccomp.NOTIFY, each)
    if only_tcp:  # and no rule for the address that a server listens on
        names |= {number(name): name for name in ("socket", "bind")}
        stream = low_bits(1, linux.SOCK_STREAM, linux.SOCK_TYPE_MASK)
        for family in (linux.AF_INET, linux.AF_INET6):
            gate.add_rule(seccomp.NOTIFY, "socket", low_bits(0, family), stream)
        gate.add_rule(seccomp.NOTIFY, "bind", seccomp.Arg(2, seccomp.GE, linux.SOCKADDR_IN6_SIZE))
    for name, call in FILE_CALLS.items() if sees_files else ():
        if (each := call.number or number(name)) < 0 or (call.action == "attributes" and has_mounts):
            continue
        names[each] = name
        if name in ("open", "openat") and call.flags and not sees_reads:
            for flag in WRITE_FLAGS:
                gate.add_rule(seccomp.NOTIFY, each, low_bits(call.flags, flag, flag))
        else:
            gate.add_rule(seccomp.NOTIFY, each)
    # That would keep the gate from reading the process's calls.
    gate.add_rule(seccomp.ERRNO(0), "prctl", low_bits(0, linux.PR_SET_DUMPABLE), low_bits(1, 0))
    return _export(static), _export(gate), names


def filters(*, has_mounts: bool, sees_reads: bool, only_tcp: bool, sees_files: bool = True) -> Filters:
    """Empty where there is no seccomp or no libseccomp."""
    if sys.platform != "linux" or os.uname().machine not in linux.SYS_SECCOMP:
        return Filters()
    try:
        key = (cache.stamp([__file__, syscalls.__file__, linux.__file__]), os.uname().machine)
        kind = (has_mounts, sees_reads, only_tcp, sees_files)
        return Filters(*cache.cached(f"seccomp {kind}", key, lambda: _build(*kind)))
    except (ImportError, RuntimeError, OSError, AttributeError):
        return Filters()

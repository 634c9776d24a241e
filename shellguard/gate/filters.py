"""The two seccomp filters: one refuses what no build needs, the other sends calls to the gate."""

import errno
import os
import sys
import tempfile
from typing import Any

from msgspec import Struct

from shellguard import cache
from shellguard.sandbox import linux
from shellguard.whereabouts import INSIDE_ERRNO, INSIDE_PROBE

Where = tuple[int | None, int]  # the arguments that hold a path's folder and its name
# For each call that changes a file: what it does, and where each of its paths is.
# "open" has its flags in the argument after the name.
FILE_CALLS: dict[str, tuple[str, tuple[Where, ...]]] = {
    "open": ("open", ((None, 0),)),
    "openat": ("open", ((0, 1),)),
    "openat2": ("open2", ((0, 1),)),
    "creat": ("write", ((None, 0),)),
    "truncate": ("write", ((None, 0),)),
    "mkdir": ("mkdir", ((None, 0),)),
    "mkdirat": ("mkdir", ((0, 1),)),
    "mknod": ("write", ((None, 0),)),
    "mknodat": ("write", ((0, 1),)),
    "unlink": ("delete", ((None, 0),)),
    "rmdir": ("delete", ((None, 0),)),
    "unlinkat": ("delete", ((0, 1),)),
    "chmod": ("chmod", ((None, 0),)),
    "fchmodat": ("chmod", ((0, 1),)),
    "symlink": ("symlink", ((None, 1),)),
    "symlinkat": ("symlink", ((1, 2),)),
    "link": ("link", ((None, 1), (None, 0))),
    "linkat": ("link", ((2, 3), (0, 1))),
    "rename": ("rename", ((None, 1), (None, 0))),
    "renameat": ("rename", ((2, 3), (0, 1))),
    "renameat2": ("rename2", ((2, 3), (0, 1))),
}
WRITE_FLAGS = (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC)
_REFUSED = """init_module finit_module delete_module kexec_load kexec_file_load bpf add_key request_key keyctl reboot
swapon swapoff acct open_by_handle_at iopl ioperm settimeofday clock_settime"""
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16


class Filters(Struct, frozen=True):
    static: bytes = b""
    gate: bytes = b""
    names: dict[int, str] = {}  # of the calls that reach the gate, by number


def _export(rules: Any) -> bytes:
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def _build(sees_reads: bool, only_tcp: bool) -> tuple[bytes, bytes, dict[int, str]]:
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
    for request in (_TIOCSTI, _TIOCLINUX):
        static.add_rule(seccomp.ERRNO(errno.EPERM), "ioctl", low_bits(1, request))
    static.add_rule(seccomp.ERRNO(INSIDE_ERRNO), "getpriority", low_bits(0, INSIDE_PROBE))
    if only_tcp:  # Landlock has rules for nothing else
        refusal = seccomp.ERRNO(errno.EACCES)
        for family in set(range(46)) - {_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK}:
            static.add_rule(refusal, "socket", low_bits(0, family))
        for family in (_AF_INET, _AF_INET6):
            for kind in (2, 3, 4, 5, 6, 10):
                static.add_rule(refusal, "socket", low_bits(0, family), low_bits(1, kind, 0xF))
            static.add_rule(refusal, "socket", low_bits(0, family), seccomp.Arg(2, seccomp.GT, 6))
        for name, position in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # TCP Fast Open connects unseen
            static.add_rule(seccomp.ERRNO(errno.EOPNOTSUPP), name, low_bits(position, 0x20000000, 0x20000000))
    gate = new()
    names = {number(name): name for name in (*FILE_CALLS, "execve", "execveat", "connect") if number(name) >= 0}
    for name in names.values():
        if name in ("open", "openat") and not sees_reads:
            for flag in WRITE_FLAGS:
                gate.add_rule(seccomp.NOTIFY, name, low_bits(FILE_CALLS[name][1][0][1] + 1, flag, flag))
        else:
            gate.add_rule(seccomp.NOTIFY, name)
    return _export(static), _export(gate), names


def filters(*, sees_reads: bool, only_tcp: bool) -> Filters:
    """Empty where there is no seccomp or no libseccomp."""
    if sys.platform != "linux" or os.uname().machine not in linux.SYS_SECCOMP:
        return Filters()
    try:
        key = (cache.stamp([__file__]), os.uname().machine)
        return Filters(*cache.cached(f"seccomp {sees_reads} {only_tcp}", key, lambda: _build(sees_reads, only_tcp)))
    except (ImportError, RuntimeError, OSError, AttributeError):
        return Filters()

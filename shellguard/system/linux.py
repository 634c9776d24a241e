"""Linux's constants and the calls that Python lacks. The spawner imports this, so it stays light."""

import ctypes
import os

_LIBC = "msvcrt" if os.name == "nt" else None  # there, only the constants are used
libc = ctypes.CDLL(_LIBC, use_errno=True)
quick_libc = ctypes.PyDLL(_LIBC, use_errno=True)  # keeps the interpreter's lock, for calls that return at once

PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 4, 15, 36, 38
MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REMOUNT, MS_BIND, MS_REC = 1, 2, 4, 8, 32, 4096, 16384
NS_GET_USERNS = 0xB701
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_SYMLINK_FOLLOW = -100, 0x100, 0x400
RENAME_EXCHANGE, RESOLVE_IN_ROOT, MNT_DETACH = 2, 0x10, 2
FICLONE = 0x40049409
O_PATH, SO_BINDTODEVICE, SO_ORIGINAL_DST = 0o10000000, 25, 80
TIOCSTI, TIOCLINUX = 0x5412, 0x541C
AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_MAX = 1, 2, 10, 16, 46
SOCK_TYPES_BUT_STREAM = (2, 3, 4, 5, 6, 10)  # DGRAM, RAW, RDM, SEQPACKET, DCCP and PACKET
SOCK_STREAM, SOCK_TYPE_MASK, IPPROTO_TCP, MSG_FASTOPEN = 1, 0xF, 6, 0x20000000
SOCKADDR_IN6_SIZE = 28
CAPABILITY_VERSION_3 = 0x20080522
SYS_PIDFD_OPEN, SYS_PIDFD_GETFD = 434, 438
SYS_OPENAT2, SYS_FCHMODAT2, SYS_SETXATTRAT, SYS_REMOVEXATTRAT = 437, 452, 463, 466
SYS_FSCONFIG, SYS_FSPICK, FSCONFIG_CMD_RECONFIGURE, FSPICK_CLOEXEC = 431, 433, 7, 1
SYS_OPEN_TREE, SYS_MOVE_MOUNT, OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH = 428, 429, 1, 4
CLONE_NEWNS = 0x20000
OPEN_HOW = "=QQQ"  # flags, mode, how to resolve

SECCOMP_SET_MODE_FILTER = 1
SECCOMP_FILTER_FLAG_SPEC_ALLOW, SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV = 4, 8, 32
SECCOMP_USER_NOTIF_FLAG_CONTINUE = SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP = 1
SECCOMP_IOCTL_NOTIF_RECV, SECCOMP_IOCTL_NOTIF_SEND = 0xC0502100, 0xC0182101
SECCOMP_IOCTL_NOTIF_ADDFD, SECCOMP_IOCTL_NOTIF_SET_FLAGS = 0x40182103, 0x40082104
SECCOMP_ADDFD_FLAG_SETFD, SECCOMP_ADDFD_FLAG_SEND = 1, 2
SECCOMP_NOTIF_ADDFD = "=QIIII"  # id, flags, our descriptor, its number there, its flags there
SECCOMP_NOTIF = "=QI4xi12x6Q"  # id, pid, system call, arguments. The ioctl's number fixes the size.
SECCOMP_NOTIF_RESP = "=QqiI"  # id, value, error, flags
SYS_SECCOMP = {"x86_64": 317, "aarch64": 277}

SYS_LANDLOCK_CREATE_RULESET, SYS_LANDLOCK_ADD_RULE, SYS_LANDLOCK_RESTRICT_SELF = 444, 445, 446
LANDLOCK_RULE_PATH_BENEATH, LANDLOCK_RULE_NET_PORT = 1, 2
LANDLOCK_FS_EXECUTE, LANDLOCK_FS_WRITE_FILE, LANDLOCK_FS_READ_FILE, LANDLOCK_FS_READ_DIR = 1, 2, 4, 8
LANDLOCK_FS_MAKE_DEVICES, LANDLOCK_FS_TRUNCATE = (1 << 6) | (1 << 11), 1 << 14
LANDLOCK_NET_CONNECT_TCP = 2
LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET, LANDLOCK_SCOPE_SIGNAL = 1, 2


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(number: int, *arguments: object) -> int:
    return checked(
        libc.syscall(number, *(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    )


def prctl(option: int, value: int | bytes) -> None:
    zero = ctypes.c_ulong(0)
    checked(libc.prctl(option, value if isinstance(value, bytes) else ctypes.c_ulong(value), zero, zero, zero))


def mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    data = options.encode() or None
    checked(libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), data))


def connect(descriptor: int, address: bytes) -> int:
    """Connect a socket to a packed address. Returns the errno, or 0."""
    return ctypes.get_errno() if libc.connect(descriptor, address, len(address)) else 0


def release_memory() -> None:
    """glibc keeps what a burst of threads has freed, until it is asked."""
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


def install_filter(program: bytes, flags: int) -> int:
    """Install a seccomp filter. With the flag for a listener, returns its descriptor."""
    instructions = ctypes.create_string_buffer(program, len(program))
    header = (ctypes.c_ulong * 2)(len(program) // 8, ctypes.addressof(instructions))
    return syscall(
        SYS_SECCOMP[os.uname().machine], SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW, header
    )


def landlock_abi() -> int:
    """The version of Landlock that the kernel offers, or 0."""
    try:
        return syscall(SYS_LANDLOCK_CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0

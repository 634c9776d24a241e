"""Looks at other processes, and ends trees of them."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket

_LOCAL_PEERPID = 2  # macOS
helpers: set[int] = set()  # children outside any sandbox, each leading a group, that must not outlive this process


def read(path: str) -> bytes:
    """A small file's content, or nothing if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def field(path: str, name: bytes) -> bytes:
    """The value in a line `name: value` of a file in /proc, other than its first line. Nothing if there is none."""
    return read(path).partition(b"\n%b:" % name)[2].partition(b"\n")[0].strip()


def _status(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on, or none."""
    return read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()


def parent(pid: int) -> int:
    fields = _status(pid)
    return int(fields[1]) if fields else 0


def arguments(pid: int) -> list[str]:
    return [os.fsdecode(word) for word in read(f"/proc/{pid}/cmdline").split(b"\0")[:-1]]


def environment(pid: int) -> dict[str, str]:
    """The variables that a process was started with."""
    return unpack_environment(read(f"/proc/{pid}/environ"))


def unpack_environment(block: bytes) -> dict[str, str]:
    """From the kernel's form: NAME=VALUE, each followed by a NUL."""
    entries = (entry.partition("=") for entry in os.fsdecode(block).split("\0"))
    return {name: value for name, equals, value in entries if equals}


def pack_environment(variables: Mapping[str, str]) -> bytes:
    if any("\0" in name + value for name, value in variables.items()):
        raise ValueError("a variable holds a NUL character")
    return os.fsencode("".join([f"{name}={value}\0" for name, value in variables.items()]))


class Peer:
    """The process at the other end of a Unix socket."""

    def __init__(self, pid: int, uid: int | None) -> None:
        self.pid = pid
        self.uid = uid  # only Linux tells


def peer_of(connection: "_socket.socket") -> Peer:
    import socket

    if sys.platform != "linux":
        return Peer(connection.getsockopt(0, _LOCAL_PEERPID), None)
    credentials = memoryview(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)).cast("I")
    return Peer(credentials[0], credentials[1])


def private_memory(pid: int) -> int:
    fields = read(f"/proc/{pid}/statm").split()
    return (int(fields[1]) - int(fields[2])) * os.sysconf("SC_PAGESIZE") if fields else 0


def open_files(pid: int) -> set[str]:
    links = set()
    try:
        for name in os.listdir(f"/proc/{pid}/fd"):
            try:
                links.add(os.readlink(f"/proc/{pid}/fd/{name}"))
            except FileNotFoundError:
                continue
    except OSError:
        return set()
    return links


def session(pid: int) -> int:
    try:
        return os.getsid(pid)
    except OSError:
        return 0


def _parents() -> dict[int, int]:
    """The parent of every living process."""
    if sys.platform == "linux":
        statuses = ((int(name), _status(int(name))) for name in os.listdir("/proc") if name.isdigit())
        return {pid: int(fields[1]) for pid, fields in statuses if fields and fields[0] != b"Z"}
    import subprocess

    listing = subprocess.run(["/bin/ps", "-axo", "pid=,ppid=,state="], capture_output=True, text=True).stdout
    return {int(row[0]): int(row[1]) for row in map(str.split, listing.splitlines()) if not row[2].startswith("Z")}


def descendants(roots: Iterable[int], belongs: Callable[[int], bool] | None = None) -> list[int]:
    """The living `roots` and all beneath them. With `belongs`, only the subtrees of the processes that it picks."""
    parents = _parents()
    children: dict[int, list[int]] = {}
    for pid, parent_pid in parents.items():
        children.setdefault(parent_pid, []).append(pid)
    found = []
    pending = [(pid, belongs is None) for pid in roots if pid in parents]
    while pending:
        pid, is_picked = pending.pop()
        is_picked = is_picked or bool(belongs and belongs(pid))
        found += [pid] if is_picked else []
        pending += [(child, is_picked) for child in children.get(pid, ())]
    return found


def is_alive(pid: int) -> bool:
    """Whether any user's process has this id."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def send_signal(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        return  # it has gone


def kill_all(find: Callable[[], list[int]]) -> None:
    """Stop the processes until no new one appears, so that none forks or is orphaned out of sight, then kill them."""
    stopped: set[int] = set()
    while fresh := set(find()) - stopped:
        for pid in fresh:
            send_signal(pid, signal.SIGSTOP)
        stopped |= fresh
    for pid in stopped:
        send_signal(pid, signal.SIGKILL)


def kill_group(leader: int) -> None:
    """With those beneath it that have left its group."""
    kill_all(lambda: descendants([leader]))
    send_signal(-leader, signal.SIGKILL)


def socket_inodes(pid: int) -> set[str]:
    return {link[8:-1] for link in open_files(pid) if link.startswith("socket:[")}


def shell_status(status: int) -> int:
    """As a shell reports one that is negative for a signal."""
    return status if status >= 0 else 128 - status

"""Runs inside the sandbox and starts each command. It ends everything there when the supervisor goes.

The supervisor asks for a slot ahead of time: a forked child that has its seccomp filter and waits for a command, so
that a command pays for neither.
"""

import _signal
import _socket
import fcntl
import gc
import os
import resource
import select
import sys
import termios

from shellguard import wire

if sys.platform == "linux":
    from shellguard.system import linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_IGNORED = (_signal.SIGHUP, _signal.SIGINT, _signal.SIGTERM, _signal.SIGQUIT, _signal.SIGTTOU, _signal.SIGTSTP)


def main() -> None:
    control = _socket.socket(fileno=int(sys.argv[1]))
    os.set_inheritable(control.fileno(), False)
    for number in _IGNORED:  # `pkill python` must not end the session
        _signal.signal(number, _signal.SIG_IGN)
    (_, static_filter, gate_filter), _ = wire.receive(control)
    if sys.platform == "linux":
        linux.prctl(linux.PR_SET_NAME, b"shellguard")
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        if static_filter:
            linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
            linux.install_filter(static_filter, 0)
    _introduce(control, "ready", [])
    wire.receive(control)  # the supervisor has opened what it needs of this process
    if sys.platform == "linux":
        linux.prctl(linux.PR_SET_DUMPABLE, 0)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 2)
    gc.freeze()
    gc.disable()  # it makes no cycles, and a collection in a child would copy every page
    sessions: set[int] = set()
    _serve(control, gate_filter, sessions)
    if os.getpid() != 1:  # else the kernel ends them
        from shellguard.system import processes

        try:
            processes.kill_all(lambda: processes.descendants([os.getpid()])[1:])
        except PermissionError:  # Seatbelt refuses ps. It also keeps our signals from whatever has reused an id.
            processes.kill_all(lambda: [pid for pid in range(2, 100_000) if processes.session(pid) in sessions])
    os._exit(0)


def _introduce(connection: _socket.socket, word: str, descriptors: list[int]) -> None:
    """Send a byte, from which the supervisor learns this process's id as the host knows it, and then a message."""
    connection.send(b"!")
    wire.send(connection, (word, os.getpid()), descriptors)


def _serve(control: _socket.socket, gate_filter: bytes, sessions: set[int]) -> None:
    """On macOS, `sessions` collects the id of each command's."""
    slots: dict[int, _socket.socket] = {}
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    poller = select.poll()
    poller.register(control, select.POLLIN)
    poller.register(woken, select.POLLIN)
    is_retired = False
    while True:
        for descriptor, _ in poller.poll():
            if descriptor == woken:
                os.read(woken, 4096)
                continue
            try:
                (kind, *details), received = wire.receive(control)
            except OSError:
                continue  # there was no room for its socket, so the supervisor sees that end
            if kind == "closed":
                return
            is_retired |= kind == "retire"
            if kind == "socket":
                _lend_socket(_socket.socket(fileno=received[0]), details)
            elif kind == "slot":
                _fork(_socket.socket(fileno=received[0]), slots, gate_filter)
                sessions.update(() if sys.platform == "linux" else slots)
        # On macOS, what a command has left running is no child of ours, and must still end with the session.
        if not _reap(slots) and is_retired and os.getpid() != 1 and not sessions:
            return


def _lend_socket(reply: _socket.socket, kind: list[int]) -> None:
    try:
        made = _socket.socket(*kind)
        _tell(reply, ("socket",), [made.fileno()])
        made.close()
    except OSError as error:  # a kernel without IPv6, for one
        _tell(reply, ("failed", error.strerror))
    reply.close()


def _fork(slot: _socket.socket, slots: dict[int, _socket.socket], gate_filter: bytes) -> None:
    try:
        pid = os.fork()
    except OSError as error:
        _tell(slot, ("failed", f"cannot start a process: {error.strerror}"))
        slot.close()
        return
    if pid == 0:
        try:
            _signal.set_wakeup_fd(-1)
            os.closerange(3, slot.fileno())
            os.closerange(slot.fileno() + 1, 1 << 16)
            _wait_for_command(slot, gate_filter)
        except BaseException as error:
            _tell(slot, ("failed", str(error)))
        finally:
            os._exit(125)
    slots[pid] = slot
    _rehearse_message(("exit", 0), [])
    os.kill(os.getpid(), _signal.SIGCHLD)  # and go once through `_reap`


def _tell(connection: _socket.socket, message: "tuple[Any, ...]", descriptors: "list[int] | None" = None) -> None:
    try:
        wire.send(connection, message, descriptors or [])
    except OSError:
        return  # nobody is waiting any more


def _reap(slots: dict[int, _socket.socket]) -> bool:
    """Report the commands that have ended. Returns whether any child is left."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return False
        if not pid:
            return True
        if slot := slots.pop(pid, None):
            _tell(slot, ("exit", os.waitstatus_to_exitcode(status)))
            slot.close()


def _listener(gate_filter: bytes) -> list[int]:
    if sys.platform == "linux" and gate_filter:
        # Without the first flag, a signal makes a call that the gate holds fail with EINTR. Linux 5.19 has it.
        for flags in (linux.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0):
            try:
                return [linux.install_filter(gate_filter, flags | linux.SECCOMP_FILTER_FLAG_NEW_LISTENER)]
            except OSError:
                continue
    return []


def _wait_for_command(slot: _socket.socket, gate_filter: bytes) -> "NoReturn":
    os.setsid()
    listener = _listener(gate_filter)
    _introduce(slot, "slot", listener)
    for descriptor in listener:
        os.close(descriptor)
    _rehearse()
    (kind, *details), received = wire.receive(slot)
    if kind != "run":
        os._exit(0)
    job = details[0]
    wanted = {0, 1, 2, *job["numbers"]}
    sources = {number: _set_aside(each, wanted) for number, each in zip(job["numbers"], received, strict=True)}
    moved = _socket.socket(fileno=_set_aside(os.dup(slot.fileno()), wanted))
    slot.close()
    try:
        _become(job, moved, sources)
    except BaseException as error:
        _tell(moved, ("failed", str(error)))
    os._exit(125)


def _set_aside(descriptor: int, wanted: set[int]) -> int:
    """The same file under a low number that the command has no use for. High ones may be past the limit."""
    number, floor = descriptor, 3
    while number in wanted:
        number = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, floor)
        os.close(number if number in wanted else descriptor)
        floor = number + 1
    os.set_inheritable(number, False)
    return number


def _become(job: "dict[str, Any]", slot: _socket.socket, sources: dict[int, int]) -> None:
    try:
        os.chdir(job["cwd"])
    except OSError as error:
        raise OSError(f"cannot work in {job['cwd']} inside the sandbox: {error.strerror}") from None
    if job["on_terminal"]:
        sources |= dict.fromkeys(job["on_terminal"], _attach_terminal(slot, job, list(sources.values())))
    for number in range(3):
        if number not in sources:
            os.close(number)
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    for number, source in sources.items():
        if 0 <= limit <= number:
            raise OSError(f"cannot pass on descriptor {number}, because `ulimit -Hn` is {limit}. Close it first.")
        os.dup2(source, number)
    _inherit(job)
    try:
        os.execve(job["program"], job["argv"], job["environment"])
    except OSError as error:
        raise OSError(f"cannot start {job['program']}: {error.strerror}") from None


def _rehearse_message(message: "tuple[Any, ...]", descriptors: list[int]) -> "tuple[Any, ...]":
    """After a fork, the first write to each page copies it. Take those faults now, while nobody waits."""
    ours, theirs = _socket.socketpair()
    _tell(ours, message, descriptors)
    message, received = wire.receive(theirs)
    for descriptor in (*received, ours.detach(), theirs.detach()):
        os.close(descriptor)
    return message


def _rehearse() -> None:
    limits = {resource.RLIMIT_CORE: resource.getrlimit(resource.RLIMIT_CORE)}
    job = {"umask": 0o077, "ignored_signals": list(_IGNORED), "limits": limits, "niceness": -20, "processors": []}
    _inherit(_rehearse_message(("run", job, {str(number): str(number) * 40 for number in range(64)}), [0])[1])
    os.close(fcntl.fcntl(0, fcntl.F_DUPFD_CLOEXEC, 3))


def _inherit(job: "dict[str, Any]") -> None:
    os.umask(job["umask"])
    for number in {*_IGNORED, _signal.SIGPIPE, _signal.SIGXFSZ, _signal.SIGCHLD, *job["ignored_signals"]}:
        _signal.signal(number, _signal.SIG_IGN if number in job["ignored_signals"] else _signal.SIG_DFL)
    for kind, limits in job["limits"].items():
        current = resource.getrlimit(kind)
        soft, hard = (limit if current[1] < 0 or 0 <= limit <= current[1] else current[1] for limit in limits)
        try:
            if (soft, hard) != current:
                resource.setrlimit(kind, (soft, hard))
        except (ValueError, OSError) as error:  # macOS refuses any stack limit to Python, and some for memory
            if kind == resource.RLIMIT_FSIZE:  # the policy may have set this one
                raise OSError(f"cannot limit the size of files: {error}") from None
    try:
        if job["niceness"] > os.getpriority(os.PRIO_PROCESS, 0):
            os.setpriority(os.PRIO_PROCESS, 0, job["niceness"])
        if sys.platform == "linux" and job["processors"]:
            os.sched_setaffinity(0, job["processors"])
    except OSError:
        return  # Seatbelt or a cgroup has a say in these too


def _attach_terminal(slot: _socket.socket, job: "dict[str, Any]", others: list[int]) -> int:
    """Give the command a terminal of its own, so that it can never type into the caller's. Returns in the command."""
    master, opened = os.openpty()
    terminal = _set_aside(opened, {0, 1, 2, *job["numbers"]})
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    termios.tcsetattr(terminal, termios.TCSANOW, job["terminal_modes"])
    termios.tcsetwinsize(terminal, job["terminal_size"])
    wire.send(slot, ("terminal",), [master])
    os.close(master)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    if (pid := os.fork()) == 0:
        os.setpgid(0, 0)
        os.tcsetpgrp(terminal, os.getpid())
        return terminal
    # This process stays as the session's leader. Without one, Ctrl-Z does nothing, and an exit hangs up on `server &`.
    for descriptor in others:
        os.close(descriptor)
    while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
        _tell(slot, ("stopped",))
    try:  # first, since the client's exit hangs up on whichever group is in the foreground
        os.tcsetpgrp(terminal, os.getpid())
    finally:
        _tell(slot, ("exit", os.waitstatus_to_exitcode(status)))
        os._exit(0)

"""The spawner's process. It ends everything in the sandbox when the supervisor goes.

The supervisor asks for a slot ahead of time: a forked child that has its seccomp filter and waits for a command, so
that a command pays for neither. A small process forks sooner, so this one imports little.
"""

import _signal
import _socket
import gc
import os
import select
import sys

from shellguard.protocol import spawning, wire
from shellguard.protocol.commands import FAILED, Exit
from shellguard.sandbox.spawner import slot
from shellguard.sandbox.spawner.slot import introduce, tell

if sys.platform == "linux":
    from shellguard.system import linux


def main() -> None:
    control = _socket.socket(fileno=int(sys.argv[1]))
    os.set_inheritable(control.fileno(), False)
    for number in slot.IGNORED_SIGNALS:  # `pkill python` must not end the session
        _signal.signal(number, _signal.SIG_IGN)
    if (set_up := wire.receive(control, spawning.SetUp)) is None:
        return
    if sys.platform == "linux":
        linux.prctl(linux.PR_SET_NAME, b"shellguard")
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        if set_up.static_filter:
            linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
            linux.install_filter(set_up.static_filter, 0)
    gate_filter = set_up.gate_filter if _can_listen(set_up.gate_filter) else b""
    introduce(control, spawning.Ready(pid=os.getpid(), has_gate=bool(gate_filter)))
    wire.receive(control, spawning.Proceed)
    if sys.platform == "linux":
        linux.prctl(linux.PR_SET_DUMPABLE, 0)
    os.dup2(os.open(os.devnull, os.O_RDWR), 2)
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


def _can_listen(gate_filter: bytes) -> bool:
    """A process can be under only one seccomp listener, and may be already. A child tries, since it cannot undo it."""
    if not gate_filter:
        return False
    if (pid := os.fork()) == 0:
        os._exit(0 if slot.new_listener(gate_filter) else 1)
    return os.waitpid(pid, 0)[1] == 0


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
                request = wire.receive(control, spawning.NewSlot, spawning.NewSocket, spawning.Retire)
            except ConnectionError:
                return
            except OSError:
                continue  # there was no room for its socket, so the supervisor sees that end
            match request:
                case spawning.NewSlot(descriptors=[replies]):
                    _fork(_socket.socket(fileno=replies), slots, gate_filter)
                    sessions.update(() if sys.platform == "linux" else slots)
                case spawning.NewSocket(descriptors=[replies]):
                    _lend_socket(_socket.socket(fileno=replies), request)
                case spawning.Retire():
                    is_retired = True
                case _:
                    return
        # On macOS, what a command has left running is no child of ours, and must still end with the session.
        if not _reap(slots) and is_retired and os.getpid() != 1 and not sessions:
            return


def _lend_socket(replies: _socket.socket, request: spawning.NewSocket) -> None:
    try:
        made = _socket.socket(request.family, request.kind, request.protocol)
        tell(replies, spawning.SocketMade(descriptors=[made.fileno()]))
        made.close()
    except OSError as error:  # a kernel without IPv6, for one
        tell(replies, spawning.Failed(reason=str(error.strerror)))
    replies.close()


def _fork(connection: _socket.socket, slots: dict[int, _socket.socket], gate_filter: bytes) -> None:
    try:
        pid = os.fork()
    except OSError as error:
        tell(connection, spawning.Failed(reason=f"cannot start a process: {error.strerror}"))
        connection.close()
        return
    if pid == 0:
        try:
            _signal.set_wakeup_fd(-1)
            os.closerange(3, connection.fileno())
            os.closerange(connection.fileno() + 1, 1 << 16)
            slot.wait_for_command(connection, gate_filter)
        except BaseException as error:
            tell(connection, spawning.Failed(reason=str(error)))
        finally:
            os._exit(FAILED)
    slots[pid] = connection
    slot.rehearse(Exit(status=0))
    os.kill(os.getpid(), _signal.SIGCHLD)  # and go once through `_reap`


def _reap(slots: dict[int, _socket.socket]) -> bool:
    """Report the commands that have ended. Returns whether any child is left."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return False
        if not pid:
            return True
        if connection := slots.pop(pid, None):
            tell(connection, Exit(status=os.waitstatus_to_exitcode(status)))
            connection.close()

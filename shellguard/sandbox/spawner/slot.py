"""A slot's process: a child of the spawner that waits for a command, and becomes its bash."""

import _signal
import _socket
import fcntl
import os
import resource
import sys
import termios

from shellguard.protocol import commands, wire
from shellguard.protocol.commands import FAILED, Limit, TerminalState
from shellguard.protocol.spawning import Failed, Ready, SlotReady, Spawn

if sys.platform == "linux":
    from shellguard.system import linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

IGNORED_SIGNALS = (_signal.SIGHUP, _signal.SIGINT, _signal.SIGTERM, _signal.SIGQUIT, _signal.SIGTTOU, _signal.SIGTSTP)


def tell(connection: _socket.socket, message: wire.Message) -> None:
    try:
        wire.send(connection, message)
    except OSError:
        return  # nobody is waiting any more


def introduce(connection: _socket.socket, message: Ready | SlotReady) -> None:
    """Send a byte, from which the supervisor learns this process's id as the host knows it, and then the message."""
    connection.send(b"!")
    wire.send(connection, message)


def new_listener(gate_filter: bytes) -> list[int]:
    """Put this process under the gate's filter. Returns the listener, if there can be one."""
    if sys.platform == "linux" and gate_filter:
        # Without the first flag, a signal makes a call that the gate holds fail with EINTR. Linux 5.19 has it.
        for flags in (linux.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0):
            try:
                return [linux.install_filter(gate_filter, flags | linux.SECCOMP_FILTER_FLAG_NEW_LISTENER)]
            except OSError:
                continue
    return []


def wait_for_command(connection: _socket.socket, gate_filter: bytes) -> "NoReturn":
    os.setsid()
    listener = new_listener(gate_filter)
    introduce(connection, SlotReady(pid=os.getpid(), descriptors=listener))
    for descriptor in listener:
        os.close(descriptor)
    _rehearse_spawn()
    if (spawn := wire.receive(connection, Spawn)) is None:
        os._exit(0)
    wanted = {0, 1, 2, *spawn.numbers}
    sources = {number: _set_aside(each, wanted) for number, each in zip(spawn.numbers, spawn.descriptors, strict=True)}
    moved = _socket.socket(fileno=_set_aside(os.dup(connection.fileno()), wanted))
    connection.close()
    try:
        _become(spawn, moved, sources)
    except BaseException as error:
        tell(moved, Failed(reason=str(error)))
    os._exit(FAILED)


def rehearse(message: wire.Message) -> None:
    """After a fork, the first write to each page copies it. Take a message's faults now, while nobody waits."""
    ours, theirs = _socket.socketpair()
    tell(ours, message)
    received = wire.receive(theirs, type(message))
    for descriptor in (*getattr(received, "descriptors", ()), ours.detach(), theirs.detach()):
        os.close(descriptor)


def _rehearse_spawn() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_CORE)
    spawn = Spawn(
        program="bash",
        argv=["bash"] * 8,
        environment=b"".join([b"%d=%b\0" % (number, b"x" * 40) for number in range(64)]),
        cwd="/",
        umask=0o077,
        numbers=[0],
        descriptors=[0],
        ignored_signals=list(IGNORED_SIGNALS),
        limits=[Limit(resource=resource.RLIMIT_CORE, soft=soft, hard=hard)] * 9,
        niceness=-20,
        processors=[],
    )
    rehearse(spawn)
    _inherit(spawn)
    _environment(spawn)
    os.close(fcntl.fcntl(0, fcntl.F_DUPFD_CLOEXEC, 3))


def _set_aside(descriptor: int, wanted: set[int]) -> int:
    """The same file under a low number that the command has no use for. High ones may be past the limit."""
    number, floor = descriptor, 3
    while number in wanted:
        number = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, floor)
        os.close(number if number in wanted else descriptor)
        floor = number + 1
    os.set_inheritable(number, False)
    return number


def _environment(spawn: Spawn) -> dict[bytes, bytes]:
    entries = (entry.partition(b"=") for entry in spawn.environment.split(b"\0")[:-1])
    return {name: value for name, _, value in entries}


def _become(spawn: Spawn, connection: _socket.socket, sources: dict[int, int]) -> None:
    try:
        os.chdir(spawn.cwd)
    except OSError as error:
        raise OSError(f"cannot work in {spawn.cwd} inside the sandbox: {error.strerror}") from None
    if spawn.terminal:
        sources |= dict.fromkeys(spawn.terminal.numbers, _attach_terminal(connection, spawn.terminal, sources))
    for number in range(3):
        if number not in sources:
            os.close(number)
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    for number, source in sources.items():
        if 0 <= limit <= number:
            raise OSError(f"cannot pass on descriptor {number}, because `ulimit -Hn` is {limit}. Close it first.")
        os.dup2(source, number)
    _inherit(spawn)
    try:
        os.execve(spawn.program, spawn.argv, _environment(spawn))
    except OSError as error:
        raise OSError(f"cannot start {spawn.program}: {error.strerror}") from None


def _inherit(spawn: Spawn) -> None:
    os.umask(spawn.umask)
    for number in {*IGNORED_SIGNALS, _signal.SIGPIPE, _signal.SIGXFSZ, _signal.SIGCHLD, *spawn.ignored_signals}:
        _signal.signal(number, _signal.SIG_IGN if number in spawn.ignored_signals else _signal.SIG_DFL)
    for limit in spawn.limits:
        current = resource.getrlimit(limit.resource)
        ceiling = current[1]
        soft, hard = (each if ceiling < 0 or 0 <= each <= ceiling else ceiling for each in (limit.soft, limit.hard))
        try:
            if (soft, hard) != current:
                resource.setrlimit(limit.resource, (soft, hard))
        except (ValueError, OSError) as error:  # macOS refuses any stack limit to Python, and some for memory
            if limit.resource == resource.RLIMIT_FSIZE:  # the policy may have set this one
                raise OSError(f"cannot limit the size of files: {error}") from None
    try:
        if spawn.niceness > os.getpriority(os.PRIO_PROCESS, 0):
            os.setpriority(os.PRIO_PROCESS, 0, spawn.niceness)
        if sys.platform == "linux" and spawn.processors:
            os.sched_setaffinity(0, spawn.processors)
    except OSError:
        return  # Seatbelt or a cgroup has a say in these too


def _attach_terminal(connection: _socket.socket, state: TerminalState, sources: dict[int, int]) -> int:
    """Give the command a terminal of its own, so that it can never type into the caller's. Returns in the command."""
    master, opened = os.openpty()
    terminal = _set_aside(opened, {0, 1, 2, *sources})
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    modes: list[int | list[int]] = [*state.modes, list(state.control_characters)]
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
    termios.tcsetwinsize(terminal, (state.rows, state.columns))
    wire.send(connection, commands.AttachTerminal(descriptors=[master]))
    os.close(master)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    if (pid := os.fork()) == 0:
        os.setpgid(0, 0)
        os.tcsetpgrp(terminal, os.getpid())
        return terminal
    # This process stays as the session's leader. Without one, Ctrl-Z does nothing, and an exit hangs up on `server &`.
    for descriptor in sources.values():
        os.close(descriptor)
    while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
        tell(connection, commands.Suspended())
    try:  # first, since the client's exit hangs up on whichever group is in the foreground
        os.tcsetpgrp(terminal, os.getpid())
    finally:
        tell(connection, commands.Exit(status=os.waitstatus_to_exitcode(status)))
        os._exit(0)

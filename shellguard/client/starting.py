"""How the client starts a supervisor, for the first command of a session."""

import _socket
import posix
import time

from shellguard.protocol import wire
from shellguard.protocol.control import SUPERVISOR, Start, Started


def start_supervisor(python: "list[str]", start: Start, attempt: int) -> str:
    """Returns why it cannot start, if so. While another holds the session, each `attempt` waits longer."""
    ours, theirs = _socket.socketpair()
    errors, their_errors = posix.pipe()  # for Python's own words, if it never gets as far as our code
    if (child := posix.fork()) == 0:
        try:
            posix.setsid()
            if posix.fork() == 0:
                for number, source in enumerate((theirs.fileno(), their_errors, their_errors)):
                    posix.dup2(source, number)
                posix.closerange(3, 1 << 16)
                posix.chdir("/")
                posix.execv(python[0], [*python, SUPERVISOR])
        finally:
            posix._exit(0)
    theirs.close()
    posix.close(their_errors)
    try:  # noqa: SIM105 - contextlib is too slow to import
        posix.waitpid(child, 0)
    except ChildProcessError:
        pass  # the caller ignores SIGCHLD
    try:
        wire.send(ours, start)
        started = wire.receive(ours, Started)
    except OSError:
        started = None
    ours.close()
    with open(errors, "rb") as file:
        if started is None:
            return file.read().decode("utf-8", "surrogateescape").strip().rpartition("\n")[2] or "it ended at once"
    if started.is_taken:
        time.sleep(0.002 * attempt)
    return started.failure

"""How the client starts a supervisor, for the first command of a session."""

import _socket
import posix
import time

from shellguard import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start_supervisor(command: "list[str]", settings: "dict[str, Any]", attempt: int) -> str:
    """Returns why it cannot start, if so. While another holds the session, each `attempt` waits longer."""
    ours, theirs = _socket.socketpair()
    if (child := posix.fork()) == 0:
        try:
            posix.setsid()
            if posix.fork() == 0:
                for number in (0, 1, 2):
                    posix.dup2(theirs.fileno(), number)
                posix.closerange(3, 1 << 16)
                posix.chdir("/")
                posix.execv(command[0], command)
        finally:
            posix._exit(0)
    theirs.close()
    try:  # noqa: SIM105 - contextlib is too slow to import
        posix.waitpid(child, 0)
    except ChildProcessError:
        pass  # the caller ignores SIGCHLD
    said = b""
    try:
        wire.send(ours, ("start", settings))
        while chunk := ours.recv(65536):
            said += chunk
    except OSError:
        said = said or b"it ended at once"
    ours.close()
    if said == b"taken":
        time.sleep(0.002 * attempt)
    if said in (b"ready", b"taken"):
        return ""
    return said.decode("utf-8", "surrogateescape").strip().rpartition("\n")[2] or "it ended at once"

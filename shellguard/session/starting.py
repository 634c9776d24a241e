"""How the client starts a supervisor, for the first command of a session."""

import _socket
import posix
import time

from shellguard import wire
from shellguard.session.client import fail

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start_supervisor(command: "list[str]", settings: "dict[str, Any]", attempt: int) -> None:
    """If another has the session, or is just ending, this waits a little longer with each `attempt`."""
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
    elif said != b"ready":
        cause = said.decode("utf-8", "surrogateescape").strip().rpartition("\n")[2]
        fail(f"cannot start a session: {cause or 'it ended at once'}")

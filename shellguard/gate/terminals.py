"""Tells a session's own pseudo-terminals from the user's, where commands see the host's /dev/pts."""

import os
import re
from contextlib import suppress

from shellguard.system import processes

_TERMINAL = re.compile(r"/dev/pts/[0-9]+")
_MASTERS = ("/dev/ptmx", "/dev/pts/ptmx")


def is_terminal(path: str) -> bool:
    return bool(_TERMINAL.fullmatch(path))


def is_held_by(pid: int, terminal: str) -> bool:
    """Whether the process has either end of it open."""
    index = os.fsencode(os.path.basename(terminal))
    with suppress(OSError):  # the process may have ended
        for number in os.listdir(f"/proc/{pid}/fd"):
            with suppress(FileNotFoundError):
                link = os.readlink(f"/proc/{pid}/fd/{number}")
                if link == terminal:
                    return True
                if link in _MASTERS and processes.field(f"/proc/{pid}/fdinfo/{number}", b"tty-index") == index:
                    return True
    return False


def is_held_in_session(terminal: str) -> bool:
    return any(is_held_by(pid, terminal) for pid in processes.descendants([os.getpid()])[1:])

"""The empty files that are mounted over hidden ones, and which of them commands have opened.

The gate does not see reads under mounts, since that would slow every command. So each hidden file gets the one empty
file under a name of its own, and inotify reports that name when a command opens the mask.
"""

import os
import sys
import threading
import time
from collections.abc import Iterable

from shellguard.system import linux
from shellguard.system.digests import digest_of

if sys.platform == "linux":
    from inotify_simple import flags

    from shellguard.sandbox.search import waiting_events

_FOLDER = "masks"


def mask_for(path: str, shared: str) -> str:
    """The file to mount over `path`, relative to the session's shared folder."""
    mask = f"{_FOLDER}/{digest_of(path)}"
    try:
        if not os.path.isdir(f"{shared}/{_FOLDER}"):
            os.mkdir(f"{shared}/{_FOLDER}", 0o700)
        os.link(f"{shared}/empty", f"{shared}/{mask}")
    except OSError:
        return mask if os.path.exists(f"{shared}/{mask}") else "empty"  # that hides just as well
    return mask


class OpenedMasks:
    """One session's. Any thread may use it."""

    def __init__(self, shared: str) -> None:
        self._lock = threading.Lock()
        self._heard: dict[str, float] = {}  # by name: when the latest opening was reported
        self._folder = f"{shared}/{_FOLDER}"
        self._inotify = -1

    def catch_up(self) -> float:
        """Returns a time that is later than every opening so far. It hears of those after its first call."""
        with self._lock:
            if sys.platform == "linux":
                if self._inotify < 0 and os.path.isdir(self._folder):
                    self._inotify = linux.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
                    linux.libc.inotify_add_watch(self._inotify, os.fsencode(self._folder), flags.OPEN)
                self._heard |= {event.name: time.monotonic() for event in waiting_events(self._inotify)}
            return time.monotonic()

    def since(self, moment: float, hidden: Iterable[str]) -> list[str]:
        """Those of the `hidden` paths whose masks have been opened after `moment`, by whichever command."""
        self.catch_up()
        with self._lock:
            names = {name for name, heard in self._heard.items() if heard > moment}
        return sorted(path for path in hidden if digest_of(path) in names) if names else []

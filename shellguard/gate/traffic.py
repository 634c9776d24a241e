"""Keeps the commands that make call after call from delaying one that has just come.

All of a session's threads need the interpreter's lock, and a request lets go of it hundreds of times.
"""

import threading
import time

_HEAD_START_SECONDS = 0.03  # in which a short command, or a hook's call, is done


class Traffic:
    """One session's. Any thread may use it, and each stands for its own request."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.newcomers: dict[int, float] = {}  # by thread: when its head start ends

    def arrive(self) -> None:
        with self._changed:
            self.newcomers[threading.get_ident()] = time.monotonic() + _HEAD_START_SECONDS

    def settle(self) -> None:
        """It has been served, or has become a busy command itself."""
        with self._changed:
            self.newcomers.pop(threading.get_ident(), None)
            self._changed.notify_all()

    def give_way(self) -> None:
        """Wait for the newcomers, though for one head start at most."""
        with self._changed:
            now = time.monotonic()
            self.newcomers = {thread: end for thread, end in self.newcomers.items() if end > now}
            if self.newcomers.pop(threading.get_ident(), None):
                self._changed.notify_all()
            self._changed.wait_for(lambda: not self.newcomers, max(self.newcomers.values(), default=now) - now)

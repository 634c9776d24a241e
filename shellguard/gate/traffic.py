"""Shares a supervisor between the commands that make call after call, and the requests that have just come.

All of a session's threads need the interpreter's lock, and let go of it at each system call. Passing it on that often
costs more than the work between. So a storm of calls gives way to a newcomer, and several storms take whole slices.
"""

import threading
import time

_HEAD_START_SECONDS = 0.03  # in which a short command, or a hook's call, is done
SLICE_SECONDS = 0.005


class Traffic:
    """One session's. Any thread may use it, and each stands for its own request."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.newcomers: dict[int, float] = {}  # by thread: when its head start ends
        self._booked_until = 0.0

    def wait_for_slice(self) -> None:
        """The next that is not booked. Nothing is held, so one that is stuck in a call delays nobody."""
        with self._changed:
            now = time.monotonic()
            start = max(now, self._booked_until)
            self._booked_until = start + SLICE_SECONDS
        if start > now:
            time.sleep(start - now)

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

"""Gives a live bash its commands one at a time, each only when the last has ended and the next has been judged.

Bash reads from a pipe of ours, and we wait for that to run empty.
"""

from __future__ import annotations

import fcntl
import os
import select
import sys
import termios
import time

from shellguard.syntax import MAX_TEXT

_PAGE = 4096


class ScriptPipe:
    """The feeder's thread uses it. The command's own only calls `stop`."""

    def __init__(self) -> None:
        self.script, self._pipe = os.pipe()
        self._stopped, self._stop = os.pipe()
        if sys.platform == "linux":  # with room for one buffer, the pipe is writable only when it is empty
            fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PAGE)

    def stop(self) -> None:
        """Make every wait end. The feeding thread then calls `close`."""
        os.close(self._stop)

    def close(self) -> None:
        os.close(self._pipe)
        os.close(self._stopped)

    def _wait(self, descriptor: int, event: int) -> bool:
        poller = select.poll()
        poller.register(self._pipe, select.POLLHUP)
        poller.register(descriptor, event)
        poller.register(self._stopped, select.POLLIN)
        events = dict(poller.poll())
        # The pipe has no reader once bash has ended, or has become another program that now owns stdin.
        return self._stopped not in events and not events.get(self._pipe, 0) & (select.POLLERR | select.POLLHUP)

    def give(self, text: str) -> bool:
        """Hand over text and wait until bash has read it. False if it never will."""
        data = os.fsencode(text)
        try:
            for start in range(0, len(data), _PAGE):
                if not self._wait(self._pipe, select.POLLOUT):
                    return False
                os.write(self._pipe, data[start : start + _PAGE])
            # There a pipe's size is what has not been read yet.
            while sys.platform != "linux" and os.fstat(self._pipe).st_size and self._wait(self._pipe, select.POLLOUT):
                time.sleep(0.005)
        except BrokenPipeError:
            return False
        return self._wait(self._pipe, select.POLLOUT)

    def read_line(self, descriptor: int) -> str:
        """One line and not a byte more."""
        line = bytearray()
        while not line.endswith(b"\n") and len(line) <= MAX_TEXT and self._wait(descriptor, select.POLLIN):
            try:
                for _ in range(_waiting_bytes(descriptor)):
                    line += (byte := os.read(descriptor, 1))
                    if byte in (b"", b"\n"):
                        return os.fsdecode(bytes(line))
            except BlockingIOError:
                continue
            except OSError:
                break
        return os.fsdecode(bytes(line))


def _waiting_bytes(descriptor: int) -> int:
    """How many reads of one byte will not block, on a descriptor that is ready."""
    try:
        count = int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
    except OSError:
        return 1
    return min(max(count, 1), _PAGE)

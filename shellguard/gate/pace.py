"""How the gate waits for the next call of a command that makes one after another.

A lone caller is served soonest if the gate takes turns with it on its own processor, since no other has to be woken.
But that makes several callers queue for one processor. And until a call is received, a signal can interrupt it. So for
several callers, or one that handles signals, the gate stays awake on a processor of its own if there is room.
"""

import fcntl
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from shellguard.gate.traffic import Traffic
from shellguard.system import linux, processes

_WARM_UP = 50  # calls, which most commands never reach
_AWAKE_SECONDS = 0.003
_LOOK_SECONDS = 0.02
_QUOTAS = ("/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us")
_ROUTINE_SIGNALS = (signal.SIGCHLD, signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF, signal.SIGIO)
_awake = threading.Lock()  # two that stayed awake would only pass the interpreter's lock to and fro


def _has_room() -> bool:
    """Whether at most one runnable task lacks a processor. This thread is one of them."""
    has_quota = any(processes.read(path)[:1].isdigit() for path in _QUOTAS)  # staying awake would use it up
    load = processes.read("/proc/loadavg").split()[3:4]
    processors = 1
    if sys.platform == "linux":
        processors = len(os.sched_getaffinity(0))
    if has_quota or not load or processors < 2:
        return False
    return int(load[0].partition(b"/")[0]) <= processors + 1


def _handles_signals(pid: int) -> bool:
    caught = int(processes.field(f"/proc/{pid}/status", b"SigCgt") or b"0", 16)
    return any(caught >> (number - 1) & 1 for number in _ROUTINE_SIGNALS)


class Pace:
    def __init__(self, listener: int, traffic: Traffic, flush: Callable[[], None]) -> None:
        """`flush` writes the command's records."""
        self._listener = listener
        self._traffic = traffic
        self._flush = flush
        self._poller = select.poll()
        self._poller.register(listener, select.POLLIN)
        self._calls = 0
        self._callers: set[int] = set()  # since the last look
        self._next_look = self._next_yield = 0.0
        self._stays_awake = False
        self._has_looked = False
        self._take_turns(True)

    def _take_turns(self, wanted: bool) -> None:
        with suppress(OSError):  # Linux 6.6
            flags = linux.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP if wanted else 0
            fcntl.ioctl(self._listener, linux.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags)

    def received(self, pid: int) -> None:
        """All that takes time is done now, while no signal can interrupt this caller."""
        self._calls += 1
        if self._calls < _WARM_UP:
            return
        self._callers.add(pid)
        now = time.monotonic()
        if self._traffic.newcomers and now >= self._next_yield:
            self._traffic.give_way()
            self._next_yield = 2 * time.monotonic() - now  # so that it keeps half of its time
        if now >= self._next_look:
            stays_awake = (len(self._callers) > 1 or _handles_signals(pid)) and _has_room()
            if stays_awake != self._stays_awake:
                self._stays_awake = stays_awake
                self._take_turns(not stays_awake)
            if stays_awake:
                self._flush()
            self._callers.clear()
            self._next_look, self._has_looked = now + _LOOK_SECONDS, True

    def expects_another(self) -> bool:
        """After an answer: whether the next call has come. False every so often, so that other work gets its turn."""
        has_looked, self._has_looked = self._has_looked, False
        if has_looked or not self._stays_awake or not _awake.acquire(blocking=False):
            return False
        try:
            poll, give_up_at = self._poller.poll, time.monotonic() + _AWAKE_SECONDS
            while not (events := poll(0)):
                if time.monotonic() > give_up_at or self._traffic.newcomers:
                    return False
            return events[0][1] == select.POLLIN
        finally:
            _awake.release()

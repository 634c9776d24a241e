"""How the gate waits for the next call of a command that makes one after another.

Waking a sleeping supervisor costs several times what judging a call does. So while calls keep coming and a processor
is idle, it stays awake there. Otherwise it takes turns with the caller on the caller's processor.
"""

import fcntl
import os
import select
import sys
import time
from contextlib import suppress

from shellguard.system import linux, processes

_WARM_UP = 50  # calls, which most commands never reach
_AWAKE_SECONDS = 0.003
_LOOK_SECONDS = 0.02
_QUOTAS = ("/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us")


def _has_idle_processor() -> bool:
    """Whether every runnable task would have a processor, counting both this thread and the caller."""
    has_quota = any(processes.read(path)[:1].isdigit() for path in _QUOTAS)  # staying awake would use it up
    load = processes.read("/proc/loadavg").split()[3:4]
    if sys.platform != "linux" or has_quota or not load:
        return False
    return max(int(load[0].partition(b"/")[0]), 2) <= len(os.sched_getaffinity(0))


class Pace:
    def __init__(self, listener: int) -> None:
        self._listener = listener
        self._poller = select.poll()
        self._poller.register(listener, select.POLLIN)
        self._calls = 0
        self._next_look = 0.0
        self._stays_awake = False
        self._take_turns(True)

    def _take_turns(self, wanted: bool) -> None:
        with suppress(OSError):  # Linux 6.6
            flags = linux.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP if wanted else 0
            fcntl.ioctl(self._listener, linux.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags)

    def expects_another(self) -> bool:
        """After an answer: whether the next call has come. False every so often, so that other work gets its turn."""
        self._calls += 1
        if self._calls < _WARM_UP:
            return False
        now = time.monotonic()
        if now >= self._next_look:
            self._next_look = now + _LOOK_SECONDS
            if _has_idle_processor() != self._stays_awake:
                self._stays_awake = not self._stays_awake
                self._take_turns(not self._stays_awake)
            return False
        poll = self._poller.poll
        while not (events := poll(0 if self._stays_awake else 1)):
            if time.monotonic() - now > _AWAKE_SECONDS:
                return False
        return events[0][1] == select.POLLIN

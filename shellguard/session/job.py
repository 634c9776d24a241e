"""Runs one bash in a slot and stays with it: signals, the gate, limits, and its end."""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from contextlib import suppress
from typing import Any

from shellguard import wire
from shellguard.gate.loop import FLUSH_SECONDS, Gate
from shellguard.sandbox.plan import SandboxError
from shellguard.sandbox.running import Slot
from shellguard.session.limits import Meter
from shellguard.session.watch import Watch
from shellguard.system import processes

_GRACE_SECONDS = 1.0
_LONG_SECONDS = 0.02  # from then on a command may be streaming, and its pipes are widened


class Job:
    def __init__(self, slot: Slot, watch: Watch, on_terminal: bool) -> None:
        self.slot = slot
        self.watch = watch
        self.meter = Meter(watch.setup.policy, self.members)
        self.has_gate = slot.listener is not None
        self._gate: Gate | None = None  # from the start on
        self._on_terminal = on_terminal
        self._leader = 0 if on_terminal else slot.pid

    @property
    def leader(self) -> int:
        """The command's bash. On a terminal, the slot's process stays as its parent."""
        self._leader = self._leader or next(iter(processes.descendants([self.slot.pid])[1:]), 0)
        return self._leader or self.slot.pid

    def members(self) -> list[int]:
        """The command's processes, and the daemons that it has started."""
        started = self._gate.pids if self._gate else ()
        root = os.getpid() if sys.platform == "linux" else 1  # only on Linux does the spawner adopt orphans
        found = processes.descendants([root], lambda pid: pid in started or processes.session(pid) == self.slot.pid)
        return [pid for pid in found if pid != self.slot.pid or not self._on_terminal]

    def signal(self, number: int) -> None:
        # The client cannot tell whether its whole group was meant. For all but these two, it usually is.
        processes.send_signal(self.leader if number in (signal.SIGUSR1, signal.SIGUSR2) else -self.leader, number)

    def start(self, job: dict[str, Any], descriptors: list[int]) -> None:
        """Nothing runs before its record is written. A gate holds bash back, so the slot can get ready meanwhile."""
        watch, listener = self.watch, self.slot.listener
        if listener is None:
            watch.flush()
        with suppress(OSError):  # shows as the end of the slot
            wire.send(self.slot.connection, ("run", job), descriptors)
        if listener is not None:
            self._gate = Gate(listener, watch.setup.names, watch, watch.setup.sandbox.pid)
            watch.flush()

    def wait(self) -> int:
        """The exit status, negative for a signal. Raises SandboxError if bash could not start."""
        channel, gate = self.watch.channel, self._gate
        listener = gate.listener if gate else -1
        poller = select.poll()
        for source in (self.slot.connection.fileno(), channel.connection.fileno(), *([listener] if gate else [])):
            poller.register(source, select.POLLIN)
        imposed: int | None = None
        kill_at = float("inf")
        started, is_long = time.monotonic(), False
        next_check = time.monotonic() + min(self.meter.seconds_to_next_check(), _LONG_SECONDS)
        while True:
            for descriptor, event in poller.poll(max(next_check - time.monotonic(), 0) * 1000):
                if gate and descriptor == listener:
                    if event & select.POLLIN:
                        gate.answer()
                    else:
                        poller.unregister(listener)
                elif descriptor == self.slot.connection.fileno():
                    if (status := self._from_slot()) is not None:
                        if imposed is not None:
                            processes.kill_all(self.members)
                        return status if imposed is None else imposed
                elif (number := channel.receive()) is not None:
                    self.signal(number)
                elif not channel.is_open:
                    poller.unregister(descriptor)
                    processes.kill_all(self.members)
            if (now := time.monotonic()) >= next_check:
                self.watch.flush()
                if not is_long and now - started >= _LONG_SECONDS:
                    is_long = True
                    channel.send("widen")
                if imposed is None and self.meter.seconds_to_next_check() <= 0 and (breach := self.meter.check()):
                    imposed, message = breach
                    channel.send("note", message)
                    kill_at = now + _GRACE_SECONDS * (imposed == 124)
                    self.signal(signal.SIGTERM)
                if now >= kill_at:
                    processes.kill_all(self.members)
                wait = self.meter.seconds_to_next_check() if imposed is None else 0.05
                next_check = time.monotonic() + min(wait, FLUSH_SECONDS)

    def _from_slot(self) -> int | None:
        (kind, *details), descriptors = wire.receive(self.slot.connection)
        if kind == "exit":
            return int(details[0])
        if kind == "failed":
            raise SandboxError(details[0])
        if kind == "closed":
            processes.kill_all(self.members)
            raise SandboxError("the sandbox ended while the command ran, and so did the command.")
        self.watch.channel.send(kind, descriptors=descriptors)  # its terminal, or that it has stopped
        for descriptor in descriptors:
            os.close(descriptor)
        return None

    def linger(self) -> None:
        """Go on judging whatever the command has left running."""
        try:
            if self._gate:
                self._gate.serve(self.watch.flush)
        finally:
            self.watch.flush()
            self.slot.close()

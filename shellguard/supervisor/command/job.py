"""Runs one bash in a slot and stays with it: signals, the gate, limits, and its end."""

import os
import select
import signal
import sys
import time
from contextlib import suppress

from shellguard.audit.trail import Recorder
from shellguard.gate.loop import FLUSH_SECONDS, Gate
from shellguard.policy.model import Policy
from shellguard.protocol import wire
from shellguard.protocol.commands import TIMED_OUT, AttachTerminal, Exit, Suspended, WidenPipes
from shellguard.protocol.spawning import Failed, Spawn
from shellguard.sandbox.plan import SandboxError
from shellguard.sandbox.spawner.handle import Slot
from shellguard.supervisor.channel import FATAL_SIGNALS, Channel
from shellguard.supervisor.command.limits import Breach, Meter
from shellguard.supervisor.command.steps import Steps
from shellguard.system import logs, processes

_GRACE_SECONDS = 1.0
_LONG_SECONDS = 0.02  # from then on a command may be streaming, and its pipes are widened


class SandboxEndedError(SandboxError):
    def __init__(self) -> None:
        super().__init__("the sandbox ended while the command ran, and so did the command.")


class Job:
    """Belongs to its command's thread. Any thread may ask for its `leader` and its `members`."""

    def __init__(
        self, slot: Slot, gate: Gate | None, channel: Channel, recorder: Recorder, steps: Steps, policy: Policy
    ) -> None:
        self.meter = Meter(policy, self.members)
        self._slot = slot
        self._gate = gate
        self._channel = channel
        self._recorder = recorder
        self._steps = steps
        self._has_started = False
        self._on_terminal = False  # then the slot's process stays, as the parent of bash
        self._bash = 0
        self.late_signal = 0  # a fatal one, sent so shortly before the end that bash may have been exiting already

    @property
    def leader(self) -> int:
        """The command's bash."""
        if self._on_terminal and not self._bash:
            self._bash = next(iter(processes.descendants([self._slot.pid])[1:]), 0)
        return self._bash or self._slot.pid

    def members(self) -> list[int]:
        """The command's processes, and the daemons that it has started."""
        own, started = self._slot.pid, self._gate.pids if self._gate else ()
        root = os.getpid() if sys.platform == "linux" else 1  # only on Linux does the spawner adopt orphans
        found = processes.descendants([root], lambda pid: pid in started or processes.session(pid) == own)
        return [pid for pid in found if pid != own or not self._on_terminal]

    def start(self, spawn: Spawn) -> None:
        """Nothing runs before its record is written. A gate holds bash back, so the slot can get ready meanwhile."""
        self._has_started, self._on_terminal = True, spawn.terminal is not None
        self.meter.restart()
        if self._gate is None:
            self._recorder.flush()
        with suppress(OSError):  # shows as the end of the slot
            wire.send(self._slot.connection, spawn)
        self._recorder.flush()

    def wait(self) -> int:
        """The exit status, negative for a signal. Raises SandboxError if bash could not start."""
        channel, gate = self._channel, self._gate
        poller = select.poll()
        for source in (self._slot.connection.fileno(), channel.connection.fileno(), *([gate.listener] if gate else [])):
            poller.register(source, select.POLLIN)
        breach: Breach | None = None
        fatal, fatal_at = 0, 0.0
        kill_at, widen_at = float("inf"), time.monotonic() + _LONG_SECONDS
        next_check = time.monotonic() + min(self.meter.seconds_to_next_check(), _LONG_SECONDS)
        while True:
            for descriptor, event in poller.poll(max(next_check - time.monotonic(), 0) * 1000):
                if gate and descriptor == gate.listener:
                    if event & select.POLLIN:
                        gate.answer()
                    else:
                        poller.unregister(descriptor)
                elif descriptor == self._slot.connection.fileno():
                    if ended := self._from_slot():
                        if breach:
                            processes.kill_all(self.members)
                        self.late_signal = fatal if time.monotonic() - fatal_at < _GRACE_SECONDS else 0
                        return breach.status if breach else ended.status
                elif received := channel.receive():
                    self._signal(received.number)
                    if received.number in FATAL_SIGNALS:
                        fatal, fatal_at = received.number, time.monotonic()
                elif not channel.is_open:
                    poller.unregister(descriptor)
                    processes.kill_all(self.members)
            if (now := time.monotonic()) >= next_check:
                self._flush()
                if now >= widen_at:
                    widen_at = float("inf")
                    channel.send(WidenPipes())
                if breach is None and (breach := self.meter.check()):
                    channel.note(breach.note)
                    kill_at = now + _GRACE_SECONDS if breach.status == TIMED_OUT else now
                    self._signal(signal.SIGTERM)
                if now >= kill_at:
                    processes.kill_all(self.members)
                next_check = time.monotonic() + min(
                    0.05 if breach else self.meter.seconds_to_next_check(), FLUSH_SECONDS
                )

    def linger(self) -> None:
        """Go on judging whatever the command has left running."""
        try:
            if self._gate and self._has_started:
                self._gate.serve(self._flush)
        finally:
            self._recorder.sum_up()
            self._recorder.flush()
            self._slot.close()
            self._steps.close()
        self._steps.prune()

    def _flush(self) -> bool:
        """Returns whether there will be more to write, even if nothing more happens."""
        self._recorder.flush()
        return self._steps.tick()

    def _signal(self, number: int) -> None:
        # The client cannot tell whether its whole group was meant. For all but these two, it usually is.
        processes.send_signal(self.leader if number in (signal.SIGUSR1, signal.SIGUSR2) else -self.leader, number)

    def _from_slot(self) -> Exit | None:
        try:
            message = wire.receive(self._slot.connection, Exit, Failed, AttachTerminal, Suspended)
        except wire.ProtocolError as error:
            logs.failure(error, "a slot cannot be read")
            message = None
        match message:
            case Exit():
                return message
            case Failed(reason=reason):
                raise SandboxError(reason)
            case None:
                processes.kill_all(self.members)
                raise SandboxEndedError
        self._channel.send(message)
        for descriptor in message.descriptors if isinstance(message, AttachTerminal) else ():
            os.close(descriptor)
        return None

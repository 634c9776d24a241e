"""Takes each call of one command through decoding, deciding and observing, until its last process has ended."""

import errno
import os
import select
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Protocol

from msgspec.structs import replace

from shellguard.gate import listener
from shellguard.gate.context import GateContext
from shellguard.gate.deciding import decide
from shellguard.gate.decisions import ALLOW, Allow, Ask, Connect, Decision, Deny, Emulate, Launched
from shellguard.gate.decoding.decoder import Decoder
from shellguard.gate.decoding.memory import Memory
from shellguard.gate.decoding.paths import NoSuchFileError
from shellguard.gate.decoding.process import LiveProcess
from shellguard.gate.emulation import Emulator, GitStoppedError
from shellguard.gate.events import Event, Exec, Unjudged
from shellguard.gate.listener import PROCEED, Call, End, Reply
from shellguard.gate.observers import ObjectionError, Observer
from shellguard.gate.pace import Pace
from shellguard.policy.verdict import Ruling
from shellguard.sandbox.spawner.handle import Slot
from shellguard.sandbox.syscalls import FILE_CALLS
from shellguard.system import logs, processes
from shellguard.system.errors import ShellguardError
from shellguard.system.threads import in_background

FLUSH_SECONDS = 0.1  # the longest that a record waits to be written
_MAX_PIDS = 100_000


class Approver(Protocol):
    def permits(self, start: Exec, ruling: Ruling, launched: Sequence[Launched]) -> bool:
        """Get an `ask` approved, or else tell the command's caller how it can be. It may wait for a person."""


class Gate:
    """Belongs to its command's thread. Others may read `pids`, and replace `context`."""

    def __init__(
        self,
        slot: Slot,
        context: GateContext,
        *,
        approver: Approver,
        emulator: Emulator,
        observers: Sequence[Observer],
        pace: Pace,
    ) -> None:
        assert slot.listener is not None
        self.listener = slot.listener
        self.context = context
        self.pids: set[int] = set()  # that have started a program
        self._slot = slot
        self._approver = approver
        self._emulator = emulator
        self._observers = observers
        self._memory = Memory()
        self._decoder: Decoder | None = None
        self._has_started = False
        self._pace = pace

    def answer(self) -> None:
        """Answer the call that is waiting, and those that follow close behind it."""
        self._answer_one()
        while self._pace.expects_another():
            self._answer_one()

    def has_processes(self) -> bool:
        poller = select.poll()
        poller.register(self.listener, select.POLLIN)
        return not any(event & select.POLLHUP for _, event in poller.poll(0))

    def serve(self, flush: Callable[[], bool]) -> None:
        """Answer until no process is left, for those that outlive their command. `flush` says if it has more to do."""
        poller = select.poll()
        poller.register(self.listener, select.POLLIN)
        flushed_at = time.monotonic()
        while True:
            events = poller.poll(FLUSH_SECONDS * 1000)
            if not events or time.monotonic() - flushed_at > FLUSH_SECONDS:
                has_more = flush()
                events, flushed_at = events or ([] if has_more else poller.poll()), time.monotonic()
                if not events:
                    continue
            if not events[0][1] & select.POLLIN:
                self._emulator.checkouts.catch_up(None, self.context)
                self._memory.close()
                return
            self.answer()

    def _answer_one(self) -> None:
        if (call := listener.receive(self.listener)) is None:
            return
        self._pace.received(call.pid)
        context = self.context
        reply: Reply
        try:
            event = self._decode(call, context)
            self._emulator.checkouts.catch_up(event, context)
            if event is None:
                reply = PROCEED
            elif (decision := decide(event, context)) is not ALLOW and _may_wait(decision):
                in_background("held call", self._answer_later, os.dup(self.listener), call, event, decision, context)
                return
            else:
                reply = self._carry_out(event, decision, context)
        except NoSuchFileError:
            reply = End(errno.ENOENT)
        except GitStoppedError:
            reply = End(errno.EPERM)
        except Exception as error:
            reply = self._cannot_judge(call, error, context)
        listener.respond(self.listener, call, reply)

    def _answer_later(
        self, own_listener: int, call: Call, event: Event, decision: Decision, context: GateContext
    ) -> None:
        reply: Reply = End(errno.EPERM)
        try:
            reply = self._carry_out(event, decision, context)
        except Exception as error:
            reply = self._cannot_judge(call, error, context)
        finally:
            listener.respond(own_listener, call, reply)
            os.close(own_listener)

    def _decode(self, call: Call, context: GateContext) -> Event | None:
        name = self._slot.call_names[call.number]
        if not self._has_started:  # still the slot, on its way to the command that was judged
            self._has_started = name == "execve"
            return None
        if name in ("execve", "execveat"):
            if len(self.pids) > _MAX_PIDS:
                self.pids = {each for each in self.pids if os.path.exists(f"/proc/{each}")}
            self.pids.add(call.pid)
        if self._decoder is None or self._decoder.context is not context:
            self._decoder = Decoder(context, self._memory)
        return self._decoder.decode(LiveProcess(call.pid, self._slot.spawner_pid), name, call.arguments)

    def _carry_out(self, event: Event, decision: Decision, context: GateContext) -> Reply:
        try:
            if decision is ALLOW:  # as nearly every call is
                self._tell(event, ALLOW.ruling, context)
                return PROCEED
            return self._act(event, decision, context)
        except ObjectionError as objection:
            return self._act(event, Deny(objection.ruling, errno.EPERM), context)

    def _act(self, event: Event, decision: Decision, context: GateContext) -> Reply:
        reply: Reply = PROCEED
        match decision:
            case Allow(ruling):
                pass
            case Deny(ruling, error):
                reply = PROCEED if error is None else End(error)
            case Ask(start, ruling, launched):
                if self._approver.permits(start, ruling, launched):
                    ruling = replace(ruling, verdict="allow")
                else:
                    reply = End(errno.EPERM)
            case Emulate():
                return self._emulate(event, decision, context)
        self._tell(event, ruling, context)
        return reply

    def _emulate(self, event: Event, decision: Emulate, context: GateContext) -> Reply:
        announce = cache(lambda: self._tell(event, decision.ruling, context))  # so that they are told once
        reply = self._emulator.carry_out(decision.emulation, context, announce)
        if isinstance(reply, Deny):
            return self._carry_out(event, reply, context)
        try:
            announce()
        except Exception:
            listener.discard(reply)
            raise
        return reply

    def _tell(self, event: Event, ruling: Ruling | None, context: GateContext) -> None:
        if ruling is not None:
            for observer in self._observers:
                observer.observe(event, ruling, context)

    def _cannot_judge(self, call: Call, error: Exception, context: GateContext) -> Reply:
        """The call fails, whatever the cause."""
        if isinstance(error, OSError) and error.errno in (errno.EFAULT, errno.EBADF, errno.ESRCH):
            return End(error.errno)  # as it would have anyway
        if not (argv := processes.arguments(call.pid)):
            return End(errno.EPERM)  # it has ended
        name = self._slot.call_names[call.number]
        unjudged = Unjudged(
            kind="file" if name in FILE_CALLS else "exec" if name.startswith("exec") else "connect",
            call=name,
            program=os.path.basename(argv[0]),
            cause=_cause(error, call, name),
        )
        ruling = Ruling("deny", reason=f"The gate cannot judge it: {unjudged.cause}.", instead="Tell the user.")
        for observer in self._observers:
            with suppress(Exception):  # it may be the one that has just failed, and the others must still hear
                observer.observe(unjudged, ruling, context)
        return End(errno.EPERM)


def _may_wait(decision: Decision) -> bool:
    return isinstance(decision, Ask) or (isinstance(decision, Emulate) and isinstance(decision.emulation, Connect))


def _cause(error: Exception, call: Call, name: str) -> str:
    what = f"the gate cannot judge a call of {name}"
    if not isinstance(error, OSError | ShellguardError):
        return logs.internal_error(error, what)
    logs.failure(error, what)
    if isinstance(error, PermissionError) and str(error.filename).startswith(f"/proc/{call.pid}"):
        return "the process cannot be inspected, as happens when its program's file is not readable"
    return str(error)

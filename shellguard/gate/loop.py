"""Answers the notifications of one command's listener until its last process has ended."""

from __future__ import annotations

import errno
import fcntl
import os
import select
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from shellguard.gate.calls import FILE_CALLS
from shellguard.gate.changes import Changes
from shellguard.gate.events import CONTINUE, Answer, Substitute, Watched
from shellguard.gate.memory import Memory
from shellguard.gate.pace import Pace
from shellguard.gate.programs import Programs
from shellguard.policy.verdict import Ruling
from shellguard.system import linux, processes
from shellguard.system.errors import ShellguardError

_NOTIFICATION = struct.Struct(linux.SECCOMP_NOTIF)
FLUSH_SECONDS = 0.1  # the longest that a record waits to be written
_CONTINUATION = struct.Struct("=Q")
_RESPONSE = struct.Struct(linux.SECCOMP_NOTIF_RESP)


class Gate:
    def __init__(self, listener: int, names: dict[int, str], watched: Watched, stop_at: int) -> None:
        """`stop_at` is the process above which there are no callers."""
        self.listener = listener
        self.pids: set[int] = set()  # that have started a program
        self._names = names
        self._watched = watched
        self._memory = Memory()
        self._programs = Programs(watched, self._memory, stop_at)
        self._changes = Changes(watched, self._memory)
        self._has_started = False
        self._continuation = bytearray(_RESPONSE.pack(0, 0, 0, linux.SECCOMP_USER_NOTIF_FLAG_CONTINUE))
        self._pace = Pace(listener)

    def answer(self) -> None:
        """Answer the call that is waiting, and those that follow close behind it."""
        self._answer_one()
        while self._pace.expects_another():
            self._answer_one()

    def _answer_one(self) -> None:
        buffer = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.listener, linux.SECCOMP_IOCTL_NOTIF_RECV, buffer)
        except OSError:
            return  # the caller was interrupted, or the last process has ended
        identifier, pid, number, *arguments = _NOTIFICATION.unpack(buffer)
        name = self._names[number]
        answer: Answer = CONTINUE
        if not self._has_started:  # still the spawner, on its way to the command that was judged
            self._has_started = name == "execve"
        else:
            try:
                call = FILE_CALLS.get(name)
                answer = self._changes.judge(pid, call, arguments) if call else self._judge_other(pid, name, arguments)
            except Exception as error:
                answer = self._cannot_judge(pid, name, error)
        if answer == CONTINUE:  # `_respond`, without its overhead
            _CONTINUATION.pack_into(self._continuation, 0, identifier)
            try:
                fcntl.ioctl(self.listener, linux.SECCOMP_IOCTL_NOTIF_SEND, self._continuation)
            except OSError:
                return
        elif isinstance(answer, int):
            _respond(self.listener, identifier, answer)
        else:
            threading.Thread(
                target=_respond_later, args=(os.dup(self.listener), identifier, answer), daemon=True
            ).start()

    def _judge_other(self, pid: int, name: str, arguments: list[int]) -> Answer:
        if name == "connect":
            address = self._memory.read(pid, arguments[1], min(arguments[2] & 0xFFFFFFFF, 128))
            return self._watched.connecting(pid, arguments[0] & 0xFFFFFFFF, address)
        if len(self.pids) > 100_000:
            self.pids = {each for each in self.pids if os.path.exists(f"/proc/{each}")}
        self.pids.add(pid)
        return self._programs.judge(pid, arguments if name == "execveat" else [linux.AT_FDCWD, *arguments[:3], 0])

    def _cannot_judge(self, pid: int, name: str, error: Exception) -> int:
        """The call fails, whatever the cause."""
        if isinstance(error, OSError) and error.errno in (errno.EFAULT, errno.EBADF, errno.ESRCH):
            return error.errno  # as it would have anyway
        argv = processes.arguments(pid)
        if not argv:
            return errno.EPERM  # it has ended
        cause = str(error) if isinstance(error, OSError | ShellguardError) else f"internal error: {error!r}"
        if isinstance(error, PermissionError) and str(error.filename).startswith(f"/proc/{pid}"):
            cause = "the process cannot be inspected, as happens when its program's file is not readable"
        event = "file" if name in FILE_CALLS else "connect" if name == "connect" else "exec"
        self._watched.record(event, verdict="deny", rule=None, error=f"{name}: {cause}")
        ruling = Ruling("deny", reason=f"The gate cannot judge it: {cause}.", instead="Tell the user.")
        self._watched.refuse(f"a call of {name} by {os.path.basename(argv[0])}", ruling, [])
        return errno.EPERM

    def serve(self, flush: Callable[[], None]) -> None:
        """Answer until no process is left, for those that outlive their command."""
        poller = select.poll()
        poller.register(self.listener, select.POLLIN)
        flushed_at = time.monotonic()
        while True:
            events = poller.poll(FLUSH_SECONDS * 1000)
            if not events or time.monotonic() - flushed_at > FLUSH_SECONDS:
                flush()
                events, flushed_at = events or poller.poll(), time.monotonic()
            if not events[0][1] & select.POLLIN:
                self._memory.close()
                return
            self.answer()


def _respond(listener: int, identifier: int, answer: int) -> None:
    continues = answer == CONTINUE
    response = _RESPONSE.pack(
        identifier, 0, 0 if continues else -answer, linux.SECCOMP_USER_NOTIF_FLAG_CONTINUE * continues
    )
    with suppress(OSError):  # the caller has gone, so whatever was read of it counts for nothing
        fcntl.ioctl(listener, linux.SECCOMP_IOCTL_NOTIF_SEND, bytearray(response))


def _substitute(listener: int, identifier: int, new: Substitute) -> int:
    way = linux.SECCOMP_ADDFD_FLAG_SEND if new.number is None else linux.SECCOMP_ADDFD_FLAG_SETFD
    fields = (identifier, way, new.descriptor, new.number or 0, new.flags)
    try:
        fcntl.ioctl(listener, linux.SECCOMP_IOCTL_NOTIF_ADDFD, struct.pack(linux.SECCOMP_NOTIF_ADDFD, *fields))
    except OSError:
        return errno.EPERM
    finally:
        os.close(new.descriptor)
    return new.error


def _respond_later(listener: int, identifier: int, decide: Callable[[], int | Substitute]) -> None:
    answer = errno.EPERM
    try:
        outcome = decide()
        answer = outcome if isinstance(outcome, int) else _substitute(listener, identifier, outcome)
    finally:
        _respond(listener, identifier, answer)
        os.close(listener)

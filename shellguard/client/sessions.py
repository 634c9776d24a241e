"""Asks running sessions about themselves, answers their requests, and ends them."""

import os
import signal
import socket
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import TypeVar

from msgspec import Struct

from shellguard.client.locating import connect, hooks_link, locate
from shellguard.protocol import folders, wire
from shellguard.protocol.control import (
    SUPERVISOR,
    Approve,
    Approved,
    BeginStep,
    GetStatus,
    Status,
    StepBegun,
    StepsWritten,
    Stop,
    Stopped,
    WriteSteps,
)
from shellguard.protocol.folders import Identity
from shellguard.system import locations, processes

_ANSWER_SECONDS = 5
_START_SECONDS = 3600  # from a hook to the session of its command, which a person may have to approve
_STEP_SECONDS = 120  # one of many files takes long to write

Reply = TypeVar("Reply", bound=wire.Message)


class LiveSession(Struct, frozen=True):
    folder: str
    status: Status


def _ask(folder: str, request: wire.Message, reply: type[Reply], seconds: float = _ANSWER_SECONDS) -> Reply | None:
    if (connection := connect(folder)) is None:
        return None
    with closing(connection), suppress(OSError):
        connection.settimeout(seconds)
        wire.send(connection, request)
        connection.shutdown(socket.SHUT_WR)  # a supervisor of release 0.1 would wait for more
        return wire.receive(connection, reply)
    return None


def live_sessions(environ: Mapping[str, str]) -> Iterator[LiveSession]:
    for folder in folders.session_folders(environ):
        if status := _ask(folder, GetStatus(), Status):
            yield LiveSession(folder, status)


def answer(folder: str, request: str, choice: str) -> Approved:
    return _ask(folder, Approve(request=request, choice=choice), Approved) or Approved()


def begin_step(folder: str, text: str) -> StepBegun | None:
    return _ask(folder, BeginStep(text=text), StepBegun, _STEP_SECONDS)


def write_steps(environ: Mapping[str, str], project: str) -> None:
    for folder in folders.session_folders(environ):
        if (identity := folders.read_identity(folder)) and identity.project == project:
            _ask(folder, WriteSteps(), StepsWritten)


def send_hooks_to(folder: str) -> None:
    """Let this session answer the calling agent's later hooks. Its name is in their input, which no client reads."""
    if (own := locate().folder) == folder:
        return
    link = hooks_link(own)
    with suppress(OSError):  # then they judge by themselves
        for entry in os.scandir(locations.make_private_dir(os.path.dirname(link))):
            is_old = time.time() - entry.stat(follow_symlinks=False).st_mtime > _START_SECONDS
            if entry.path == link or (is_old and not os.path.exists(entry.path)):
                os.unlink(entry.path)
        os.symlink(folder, link)


def _listening_process(folder: str) -> int:
    """The supervisor as the kernel knows it, or 0. It need not answer, nor speak our protocol."""
    if (connection := connect(folder)) is None:
        return 0
    with closing(connection), suppress(OSError):
        return processes.peer_of(connection).pid
    return 0


def identify(folder: str) -> Identity | None:
    """None if it has ended, or is stuck. A folder is held without an identity for a moment as it begins and ends."""
    deadline = time.monotonic() + _ANSWER_SECONDS
    while (identity := _identity_now(folder)) is None and folders.is_held(folder) and time.monotonic() < deadline:
        time.sleep(0.01)
    return identity


def _identity_now(folder: str) -> Identity | None:
    """A supervisor of release 0.1 left no identity, but it has the environment of the command that started it."""
    if (identity := folders.read_identity(folder)) or not (pid := _listening_process(folder)):
        return identity
    environ = processes.environment(pid)
    start = environ.get("PWD", "")
    project = environ.get("SHELLGUARD_PROJECT") or (start and locations.project_root(start))
    return Identity(
        id=f"{pid} (of an earlier version)",
        name=environ.get("SHELLGUARD_SESSION", ""),
        pid=pid,
        project=project and os.path.realpath(os.path.join(start, project)),
        first_directory=start,
    )


def _is_let_go(folder: str, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while (is_alive := folders.is_held(folder)) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not is_alive


def _supervisor_of(folder: str) -> int:
    identity = folders.read_identity(folder)
    if identity and (sys.platform != "linux" or SUPERVISOR in processes.arguments(identity.pid)):
        return identity.pid
    return _listening_process(folder)


def stop(folder: str) -> bool:
    """End a session, by force if its supervisor is stuck. Its sandbox dies with it. False if it lives on."""
    pid = _supervisor_of(folder)
    if not _ask(folder, Stop(), Stopped) and pid and folders.is_held(folder):
        processes.send_signal(pid, signal.SIGTERM)
    if pid and not _is_let_go(folder, 1):
        processes.send_signal(pid, signal.SIGKILL)
    if not _is_let_go(folder, _ANSWER_SECONDS if pid else 0):
        return False
    with suppress(OSError):
        folders.remove_unless_held(folder)
    return True

"""Sessions' folders: who holds one, how to reach its supervisor, and how it is cleared away."""

import fcntl
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from shellguard import wire
from shellguard.system import locations, processes
from shellguard.whereabouts import connect

SUPERVISOR = "shellguard.session.supervisor"
TEMPORARY = ("tmp", "host-tmp")  # the session's /tmp, or a link to it
_CS_DARWIN_USER_TEMP_DIR = 65537
_ANSWER_SECONDS = 5


class Identity(msgspec.Struct, frozen=True):
    """What a folder says of its session, for when the supervisor cannot."""

    id: str
    name: str
    pid: int
    project: str
    first_directory: str
    is_handed_over: bool = False  # its supervisor has made way for another


def write_identity(folder: str, identity: Identity) -> None:
    locations.write_atomically(
        folder + "/session.json", json.dumps(msgspec.to_builtins(identity)).encode(), syncs=False
    )


def read_identity(folder: str) -> Identity | None:
    with suppress(ValueError, TypeError):
        return Identity(**json.loads(processes.read(folder + "/session.json")))
    return None


def lock(folder: str) -> int | None:
    """Take the folder for as long as the returned descriptor is open. None if it is taken or gone."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), os.stat(folder)):
            return descriptor
    except (BlockingIOError, FileNotFoundError):
        pass
    os.close(descriptor)
    return None


def make_temporary() -> str:
    """A new temporary folder of the host's, with a short path because programs put sockets in it."""
    parent = os.confstr(_CS_DARWIN_USER_TEMP_DIR) if sys.platform == "darwin" else None
    return os.path.realpath(tempfile.mkdtemp(prefix="sg" if parent else "shellguard-", dir=parent or "/tmp"))


def remove_tree(path: str) -> None:
    """Also what commands and overlays have left unreadable."""
    shutil.rmtree(path, ignore_errors=True)
    for parent, names, _ in os.walk(path):
        for name in names:
            if not os.path.islink(os.path.join(parent, name)):
                with suppress(OSError):
                    os.chmod(os.path.join(parent, name), 0o700)
    shutil.rmtree(path, ignore_errors=True)


def empty(folder: str, kept: Collection[str] = ()) -> None:
    for entry in os.scandir(folder):
        if entry.name in kept:
            continue
        if entry.name == "host-tmp" and entry.is_symlink():
            remove_tree(os.readlink(entry.path))
        if entry.is_dir(follow_symlinks=False):
            remove_tree(entry.path)
        else:
            os.unlink(entry.path)


def remove(folder: str) -> None:
    with suppress(OSError):
        empty(folder)
        os.rmdir(folder)


def _remove_unless_held(folder: str) -> None:
    if (descriptor := lock(folder)) is not None:
        remove(folder)
        os.close(descriptor)


def sweep(parent: str) -> None:
    """Remove the folders of supervisors that were killed."""
    for entry in os.scandir(parent):
        with suppress(OSError):
            if time.time() - entry.stat().st_mtime > 60:
                _remove_unless_held(entry.path)


def announce_console(environ: Mapping[str, str]) -> None:
    """For as long as this process lives, even a session that is only just starting waits for its answers."""
    path = os.path.join(locations.make_private_dir(locations.state_dir(environ)), "console")
    fcntl.flock(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), fcntl.LOCK_SH)


def has_console(environ: Mapping[str, str]) -> bool:
    try:
        with open(os.path.join(locations.state_dir(environ), "console")) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def session_folders(environ: Mapping[str, str]) -> list[str]:
    parent = os.path.join(locations.state_dir(environ), "sessions")
    return [os.path.join(parent, name) for name in sorted(os.listdir(parent))] if os.path.isdir(parent) else []


def ask(folder: str, *message: Any) -> Any:
    """A supervisor's reply, or None if there is none."""
    connection = connect(folder)
    if connection is None:
        return None
    try:
        connection.settimeout(_ANSWER_SECONDS)
        wire.send(connection, message)
        return next(iter(wire.receive(connection)[0][1:]), None)
    except OSError:
        return None
    finally:
        connection.close()


def live_sessions(environ: Mapping[str, str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for folder in session_folders(environ):
        if status := ask(folder, "status"):
            yield folder, status


def is_held(folder: str) -> bool:
    """Whether the process that locked it lives."""
    if (descriptor := lock(folder)) is not None:
        os.close(descriptor)
    return descriptor is None and os.path.isdir(folder)


def _is_let_go(folder: str, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while (is_alive := is_held(folder)) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not is_alive


def stop(folder: str) -> bool:
    """End a session, by force if its supervisor is stuck. Its sandbox dies with it. False if it lives on."""
    identity = read_identity(folder)
    ask(folder, "stop")
    if not _is_let_go(folder, 1) and identity:
        is_supervisor = sys.platform != "linux" or SUPERVISOR in " ".join(processes.arguments(identity.pid))
        if is_supervisor:
            processes.send_signal(identity.pid, signal.SIGKILL)
    if not _is_let_go(folder, _ANSWER_SECONDS if identity else 0):
        return False
    with suppress(OSError):
        _remove_unless_held(folder)
    return True

"""Sessions' folders: who holds one, what it says of its session, and how it is cleared away."""

import fcntl
import json
import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

import msgspec

from shellguard.system import locations, processes
from shellguard.system.files import remove_tree

OWN_TEMPORARY, HOST_TEMPORARY = "tmp", "host-tmp"  # the session's /tmp, or a link to a folder of the host's


class Identity(msgspec.Struct, frozen=True, kw_only=True):
    """What a folder says of its session, for when the supervisor cannot."""

    id: str
    name: str
    pid: int
    project: str
    first_directory: str
    is_handed_over: bool = False  # its supervisor has made way for another


def agents_id(name: str) -> str:
    """Of the session in which a confined agent itself runs. Its commands' has the same name."""
    return f"{name}-agent"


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


def empty(folder: str, kept: Collection[str] = ()) -> None:
    for entry in os.scandir(folder):
        if entry.name in kept:
            continue
        if entry.name == HOST_TEMPORARY and entry.is_symlink():
            remove_tree(os.readlink(entry.path))
        if entry.is_dir(follow_symlinks=False):
            remove_tree(entry.path)
        else:
            os.unlink(entry.path)


def remove(folder: str) -> None:
    with suppress(OSError):
        empty(folder, kept=["session.json"])  # which says whose it is, while a large /tmp takes its time
        empty(folder)
        os.rmdir(folder)


def remove_unless_held(folder: str) -> None:
    if (descriptor := lock(folder)) is not None:
        remove(folder)
        os.close(descriptor)


def sweep(parent: str) -> None:
    """Remove the folders of supervisors that were killed."""
    for entry in os.scandir(parent):
        with suppress(OSError):
            if time.time() - entry.stat().st_mtime > 60:
                remove_unless_held(entry.path)


def session_folders(environ: Mapping[str, str]) -> list[str]:
    parent = os.path.join(locations.state_dir(environ), "sessions")
    return [os.path.join(parent, name) for name in sorted(os.listdir(parent))] if os.path.isdir(parent) else []


def is_held(folder: str) -> bool:
    """Whether the process that locked it lives."""
    if (descriptor := lock(folder)) is not None:
        os.close(descriptor)
    return descriptor is None and os.path.isdir(folder)

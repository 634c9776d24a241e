"""Replaces one file safely, and makes and removes folders of our own."""

import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress

from shellguard.system import signals

_CS_DARWIN_USER_TEMP_DIR = 65537


def replace_file(path: str, content: bytes, mode: int | None = None, *, syncs: bool = True) -> None:
    """Leave `path` with its old content or the new, and no draft beside it, whatever error or signal comes.

    `mode` is exact, whatever the umask. By default a file keeps its mode, and a new one is its owner's alone.
    A file that need not outlast a power cut can do without `syncs`, which waits for the disk.
    """
    old = os.stat(path) if os.path.isfile(path) else None
    if mode is None:
        mode = stat.S_IMODE(old.st_mode) if old else 0o600
    draft = os.path.join(os.path.dirname(path), f".shellguard-{os.urandom(6).hex()}")
    with signals.held():
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(content)
                file.flush()
                if sys.platform != "win32":
                    if old:
                        copy_owner(old, file.fileno())
                    os.fchmod(file.fileno(), mode)
                if syncs:
                    os.fsync(file.fileno())
            os.replace(draft, path)
        except BaseException as error:
            with suppress(OSError):
                os.unlink(draft)
            if isinstance(error, OSError):
                raise OSError(error.errno, error.strerror, path) from None
            raise


def copy_owner(old: os.stat_result, descriptor: int) -> None:
    """As far as we may: only root can give a file away, but anyone can choose among their own groups."""
    for user, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, user, group)


def make_temporary_folder() -> str:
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


def clone(source: int, target: int) -> bool:
    """Make `target` share the blocks of `source`, where the file system can."""
    if sys.platform == "linux":
        import fcntl

        from shellguard.system import linux

        with suppress(OSError):
            fcntl.ioctl(target, linux.FICLONE, source)
            return True
    return False

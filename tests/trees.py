"""Random changes to a scratch tree, and a record of that tree that owes nothing to shellguard.

Run as a script, it makes the system calls that its argument lists, in the working directory.
"""

import ctypes
import json
import mmap
import os
import stat
import sys
from contextlib import suppress

NAMES = ("a", "b", "c", "é \udcff\n")
FILE_MODES, FOLDER_MODES = (0o644, 0o600, 0o755, 0o444), (0o755, 0o700, 0o750)


def snapshot(root, skips=(".git",)):
    entries = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in skips]
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode) and not os.access(path, os.R_OK):  # unless root runs the tests
                entries[os.path.relpath(path, root)] = oct(mode), os.path.getsize(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    entries[os.path.relpath(path, root)] = oct(mode), file.read()
            else:
                entries[os.path.relpath(path, root)] = os.readlink(path) if stat.S_ISLNK(mode) else oct(mode)
    return entries


def random_path(random, entries, kind=None):
    """Mostly one that is there. `kind` is "file", "folder" or "new"."""
    folders = [path for path, entry in entries.items() if isinstance(entry, str) and entry.startswith("0o4")]
    files = [path for path, entry in entries.items() if isinstance(entry, tuple)]
    known = {"file": files, "folder": folders, "new": [], None: list(entries)}[kind]
    if known and random.random() < 0.85:
        return random.choice(sorted(known))
    return os.path.join(
        random.choice(["", *sorted(path for path in folders if path.count("/") < 3)]), random.choice(NAMES)
    )


def random_calls(random, entries):
    """Later ones aim at the paths of earlier ones, and some fail."""
    calls, used = [], []

    def path(kind=None):
        if used and random.random() < 0.45:
            return os.path.join(random.choice(used), *random.choices(NAMES, k=random.choice((0, 0, 1))))
        used.append(random_path(random, entries, kind))
        return used[-1]

    def text():
        return f"{random.getrandbits(40):010x}"

    for _ in range(random.choice((1, 1, 2, 4, 8))):
        makers = (
            lambda: ["write", path("new"), text()],
            lambda: ["write", path("new"), text()],
            lambda: [random.choice(("write", "append", "map", "forge")), path("file"), text()],
            lambda: ["truncate", path("file")],
            lambda: ["retime", used[-1] if used else path("file"), random.getrandbits(30)],
            lambda: ["mkdir", path("new")],
            lambda: ["mkdir", path("new")],
            lambda: ["unlink", path()],
            lambda: ["rmtree", path("folder")],
            lambda: ["rename", path(), path("new")],
            lambda: ["rename", path("folder"), path("new")],
            lambda: ["rename", path(), path()],
            lambda: ["exchange", path(), path()],
            lambda: ["symlink", random.choice(NAMES), path("new")],
            lambda: ["link", path("file"), path("new")],
            lambda: [random.choice(("chmod", "fchmod")), path(), random.randrange(12)],
        )
        calls.append(random.choice(makers)())
    return calls


def perform(calls, tell=lambda action, *paths: None):
    """`tell` hears of each call first, as the gate would, with the paths resolved."""
    for name, *arguments in calls:
        with suppress(OSError, ValueError):
            _perform(name, arguments, tell)


def _named(path):
    return os.path.join(os.path.realpath(os.path.dirname(path), strict=True), os.path.basename(path))


def _perform(name, arguments, tell):
    path = arguments[0]
    if name in ("write", "append", "map", "forge", "truncate"):
        tell("write", os.path.realpath(path))
        _write(name, *arguments)
    elif name in ("chmod", "fchmod"):
        tell("chmod", os.path.realpath(path))
        modes = FOLDER_MODES if os.path.isdir(path) else FILE_MODES
        descriptor = os.open(path, os.O_RDONLY)
        os.chmod(descriptor if name == "fchmod" else path, modes[arguments[1] % len(modes)])
        os.close(descriptor)
    elif name == "retime":  # the gate does not hear of that
        os.utime(path, (arguments[1], arguments[1]))
    elif name == "rmtree":
        for folder, folders, files in os.walk(path, topdown=False) if not os.path.islink(path) else ():
            for each in [*(os.path.join(folder, each) for each in folders + files), folder]:
                tell("delete", _named(each))
                with suppress(FileNotFoundError):
                    os.rmdir(each) if os.path.isdir(each) and not os.path.islink(each) else os.unlink(each)
    elif name in ("mkdir", "unlink"):
        tell("mkdir" if name == "mkdir" else "delete", _named(path))
        getattr(os, name)(path)
    elif name == "symlink":
        tell(name, _named(arguments[1]))
        os.symlink(*arguments)
    else:
        tell(name, *map(_named, arguments))
        if name == "exchange":
            ctypes.CDLL(None).renameat2(-100, os.fsencode(path), -100, os.fsencode(arguments[1]), 2)
        elif name == "link":
            os.link(*arguments, follow_symlinks=False)
        else:
            os.rename(*arguments)


def _write(how, path, text=""):
    if how == "truncate":
        os.truncate(path, 3)
    elif how in ("write", "append"):
        with open(path, how[0]) as file:
            file.write(text)
    else:  # of the same size, and for "forge" with the same time too
        before = os.stat(path)
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[:3] = text[:3].encode()
        if how == "forge":
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def plant(root, random):
    """A tree to begin with."""
    for folder in ("", "a", "a/a", "b"):
        os.makedirs(os.path.join(root, folder), exist_ok=True)
        for name in NAMES[2:]:
            with open(os.path.join(root, folder, name), "w") as file:
                file.write(f"{random.getrandbits(40):010x}")


if __name__ == "__main__":
    perform(json.loads(sys.argv[1]))

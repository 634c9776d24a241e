"""A name for our own Python under which it starts sooner, for the shim.

A fifth of Python's start goes on loading `encodings` and `io`, which the client does not use. A `._pth` file beside a
link to the interpreter fixes its import path, and so can put a small stand-in first.
"""

import os
import sys
from contextlib import suppress

from shellguard.system import bootstrap, locations

_STARTUP = os.path.join(locations.PACKAGE, "session", "startup")
_TRIAL = "import _signal, _socket, encodings, fcntl, select, termios; print(ascii(encodings.__file__))"


def _output(python: str, source: str) -> bytes:
    import subprocess

    return subprocess.run([python, "-IS", "-c", source], stdin=subprocess.DEVNULL, capture_output=True, env={}).stdout


def _starts_with_stand_in(link: str) -> bool:
    return _output(link, _TRIAL).decode().strip() == ascii(os.path.join(_STARTUP, "encodings.py"))


def quick_interpreter(folder: str) -> str | None:
    """The link, made in `folder` if need be. None if this Python does not start that way."""
    python, link = bootstrap.interpreter(), os.path.join(folder, "python")
    if sys.platform != "linux":
        return None
    if os.path.realpath(link) == python and os.path.exists(link + "._pth"):
        return link
    trial = f"{link}-{os.getpid()}"  # no shim may use it before it has been seen to work
    try:
        library = _output(python, "import os, sys; os.write(1, os.fsencode('\\n'.join(sys.path)))")
        locations.write_atomically(trial + "._pth", os.fsencode(_STARTUP) + b"\n" + library + b"\n")
        os.symlink(python, trial)
        if not _starts_with_stand_in(trial):
            return None
        os.replace(trial + "._pth", link + "._pth")
        os.replace(trial, link)
    except OSError:
        return None
    finally:
        for path in (trial, trial + "._pth"):
            with suppress(OSError):
                os.unlink(path)
    return link

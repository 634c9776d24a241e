"""Makes a shim or a hook of the native client, which an installation has if there was a compiler."""

import os
import sys
from typing import Literal

from msgspec import Struct

from shellguard.client import locating
from shellguard.protocol.commands import FAILED
from shellguard.system import locations

PATTERN = os.path.join(locations.PACKAGE, "client", "native-client")
_MARK, _AREA_SIZE = b"shellguard: no settings yet", 32768  # of `settings_area` in native.c


class Settings(Struct, frozen=True, kw_only=True):
    role: Literal["shim", "hook"]
    bash: str
    hook: str
    quoted_hook: str
    python: list[str]  # the command that it becomes when it cannot serve


def program(settings: Settings) -> bytes | None:
    """The pattern with these written into it, so that one file holds all that it needs. None if there is none."""
    if sys.platform != "linux" or not os.access(PATTERN, os.X_OK):
        return None
    versioned = os.path.join(locations.PACKAGE, "__init__.py")
    status = os.stat(versioned)
    stamp = f"{status.st_ino} {int(status.st_mtime)}"  # an upgrade changes it
    texts = [settings.role, locating.INSTALLATION, versioned, stamp, settings.bash, settings.hook, settings.quoted_hook]
    area = b"".join(os.fsencode(text) + b"\0" for text in (*texts, *settings.python))
    with open(PATTERN, "rb") as file:
        before, blank, after = file.read().partition(_MARK.ljust(_AREA_SIZE, b"\0"))
    return before + area.ljust(_AREA_SIZE, b"\0") + after if blank and len(area) < _AREA_SIZE else None


def fault() -> str | None:
    """Why it cannot serve here, if so. It may have been built for another machine."""
    import subprocess

    if sys.platform != "linux":
        return "the native client is only for Linux"
    if not os.path.exists(PATTERN):
        return "the native client was not built. Install a C compiler, and then shellguard again"
    try:
        status = subprocess.run([PATTERN], stdin=subprocess.DEVNULL, capture_output=True).returncode
    except OSError:
        status = None
    return None if status == FAILED else "the native client does not start here. Install shellguard from its source"

"""The log of shellguard's own failures, with their tracebacks. What commands do is in the audit trail instead.

A supervisor has no stderr. All of a user's supervisors write one file, and so do the hook and the command line.
"""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress

from shellguard.system import locations, processes
from shellguard.system.redaction import redact

MAX_SIZE = 1024 * 1024
KEPT_FILES = 2


def log_path(environ: Mapping[str, str]) -> str:
    return os.path.join(locations.state_dir(environ), "logs", "supervisor.log")


def _append(text: str) -> None:
    from shellguard.system.appending import append_lines  # which Windows cannot import

    append_lines(log_path(os.environ), text.encode(), max_size=MAX_SIZE, kept_files=KEPT_FILES)


def _write(what: str, error: BaseException, *, is_ours: bool) -> bool:
    if sys.platform != "win32":
        with suppress(OSError, ImportError):  # the last if no descriptor is left
            from shellguard.system.log_handler import logger_to

            logger = logger_to(_append)
            (logger.error if is_ours else logger.warning)(what, exc_info=error)
            return True
    return False


def failure(error: BaseException, what: str) -> None:
    """Note a failure whose cause is outside shellguard."""
    _write(what, error, is_ours=False)


def internal_error(error: BaseException, what: str) -> str:
    """Note a fault of ours. Returns the words that tell the user of it."""
    where = f". The traceback is in {log_path(os.environ)}" if _write(what, error, is_ours=True) else ""
    return f"internal error: {redact(repr(error))}{where}"


def internal_error_times(environ: Mapping[str, str]) -> list[str]:
    """Of those that the log holds, oldest first."""
    text = b"".join(processes.read(log_path(environ) + suffix) for suffix in (".1", "")).decode(errors="replace")
    return re.findall(r"(?m)^(\S+) ERROR ", text)

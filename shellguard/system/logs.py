"""The log of shellguard's own failures, with their tracebacks. What commands do is in the audit trail instead.

A supervisor has no stderr. All of a user's supervisors write one file, and so do the hook and the command line.
"""

import logging
import os
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from shellguard.system import locations, processes
from shellguard.system.messages import plain
from shellguard.system.redaction import redact

MAX_SIZE = 1024 * 1024
KEPT_FILES = 2
_MAX_LINES, _MAX_WIDTH = 200, 1000  # of one entry


def log_path(environ: Mapping[str, str]) -> str:
    return os.path.join(locations.state_dir(environ), "logs", "supervisor.log")


class _CappedFile(logging.Handler):
    """The standard library's rotating handler is for one process. This one lets an OSError through."""

    def emit(self, record: logging.LogRecord) -> None:
        from shellguard.system.appending import append_lines  # which Windows cannot import

        head, *rest = (plain(redact(line), _MAX_WIDTH) for line in self.format(record).split("\n"))
        text = "\n  ".join([head, *rest[-_MAX_LINES:]]) + "\n"  # indented, so that no text can pass for an entry
        append_lines(log_path(os.environ), text.encode(), max_size=MAX_SIZE, kept_files=KEPT_FILES)


@cache
def _logger() -> logging.Logger:
    layout = "%(asctime)s %(levelname)s process %(process)d, thread %(threadName)s: %(message)s"
    formatter = logging.Formatter(layout, "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = _CappedFile()
    handler.setFormatter(formatter)
    logger = logging.getLogger("shellguard")
    logger.propagate = False  # a Python caller's own handlers would print the traceback
    logger.addHandler(handler)
    return logger


def _write(level: int, what: str, error: BaseException) -> bool:
    if sys.platform != "win32":
        with suppress(OSError):
            _logger().log(level, what, exc_info=error)
            return True
    return False


def failure(error: BaseException, what: str) -> None:
    """Note a failure whose cause is outside shellguard."""
    _write(logging.WARNING, what, error)


def internal_error(error: BaseException, what: str) -> str:
    """Note a fault of ours. Returns the words that tell the user of it."""
    where = f". The traceback is in {log_path(os.environ)}" if _write(logging.ERROR, what, error) else ""
    return f"internal error: {redact(repr(error))}{where}"


def internal_error_times(environ: Mapping[str, str]) -> list[str]:
    """Of those that the log holds, oldest first."""
    text = b"".join(processes.read(log_path(environ) + suffix) for suffix in (".1", "")).decode(errors="replace")
    return re.findall(r"(?m)^(\S+) ERROR ", text)

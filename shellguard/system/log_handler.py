"""Writes the log's entries. It is imported at the first failure, because `logging` would slow a session's start."""

import logging
import time
from collections.abc import Callable
from functools import cache

from shellguard.system.messages import plain
from shellguard.system.redaction import redact

_MAX_LINES, _MAX_WIDTH = 200, 1000  # of one entry


class _Handler(logging.Handler):
    """The standard library's rotating handler is for one process. This one lets an OSError through."""

    def __init__(self, append: Callable[[str], None]) -> None:
        super().__init__()
        self._append = append

    def emit(self, record: logging.LogRecord) -> None:
        head, *rest = (plain(redact(line), _MAX_WIDTH) for line in self.format(record).split("\n"))
        self._append("\n  ".join([head, *rest[-_MAX_LINES:]]) + "\n")  # indented, so that no text can pass for an entry


@cache
def logger_to(append: Callable[[str], None]) -> logging.Logger:
    layout = "%(asctime)s %(levelname)s process %(process)d, thread %(threadName)s: %(message)s"
    formatter = logging.Formatter(layout, "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = _Handler(append)
    handler.setFormatter(formatter)
    logger = logging.getLogger("shellguard")
    logger.propagate = False  # a Python caller's own handlers would print the traceback
    logger.addHandler(handler)
    return logger

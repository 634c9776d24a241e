"""Starts threads. Each has a name that says its job, and one that fails leaves a traceback in the log."""

import threading
from collections.abc import Callable

from shellguard.system import logs


def in_background(name: str, work: Callable[..., object], *arguments: object) -> threading.Thread:
    def run() -> None:
        try:
            work(*arguments)
        except Exception as error:
            logs.internal_error(error, "a thread has ended")

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread

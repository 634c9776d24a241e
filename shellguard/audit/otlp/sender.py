"""The process that empties one outbox. It ends once that has been empty for a while, or when it gives up."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from shellguard.audit.otlp.failures import NO_SDK, NotSentError, UnavailableError
from shellguard.audit.otlp.outbox import Batch, Outbox
from shellguard.protocol import folders
from shellguard.system import logs

_NICENESS = 10
_GATHER_SECONDS = 0.5
_IDLE_SECONDS = 30
_MAX_BACKOFF_SECONDS = 15
_GIVE_UP_SECONDS = 15 * 60
_PAUSE_SECONDS = 5  # before it makes way for the next, which may have better variables


def main() -> None:
    """Its arguments are the outbox's folder, the endpoint, and a descriptor that holds the folder's lock."""
    folder, endpoint, lock = sys.argv[1:]
    outbox = Outbox(folder, endpoint)
    with suppress(OSError):
        os.nice(_NICENESS)
    time.sleep(_GATHER_SECONDS)  # also keeps the SDK's import away from the command that has just begun
    try:
        _serve(outbox, int(lock), _connect(endpoint))
        return
    except FileNotFoundError:
        return  # the outbox has been deleted
    except NotSentError as error:
        failure = str(error)
    except OSError as error:
        failure = f"cannot use {folder}: {error.strerror}"
    except Exception as error:
        failure = logs.internal_error(error, "the audit trail could not be sent")
    with suppress(OSError):
        outbox.note_failure(failure)
        time.sleep(_PAUSE_SECONDS)


def _connect(endpoint: str) -> Callable[[Batch], int]:
    try:
        from shellguard.audit.otlp.collector import Collector

        return Collector(endpoint).send
    except ImportError:
        raise NotSentError(NO_SDK) from None


def _serve(outbox: Outbox, held: int, send: Callable[[Batch], int]) -> None:
    lock: int | None = held
    while lock is not None:
        _send_until_idle(outbox, lock, send)
        os.close(lock)
        # Whoever wrote just before that found the lock taken, and started no sender.
        lock = folders.lock(outbox.folder) if outbox.waiting() else None


def _send_until_idle(outbox: Outbox, lock: int, send: Callable[[Batch], int]) -> None:
    last_sent, backoff = time.monotonic(), _GATHER_SECONDS
    while os.path.samestat(os.fstat(lock), os.stat(outbox.folder)):
        if (batch := outbox.next_batch()) is None:
            if time.monotonic() - last_sent > _IDLE_SECONDS:
                return
            time.sleep(_GATHER_SECONDS)
            continue
        try:
            outbox.settle(batch, rejected=send(batch))
            last_sent, backoff = time.monotonic(), _GATHER_SECONDS
        except UnavailableError as error:
            if time.monotonic() - last_sent > _GIVE_UP_SECONDS:
                raise
            outbox.note_failure(str(error))
            time.sleep(backoff)
            backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)

"""Chooses which of two hooks records a call, when a user's own runs beside the administrator's.

Both judge it, since neither can be sure that the agent has started the other.
"""

import os
import time
from contextlib import suppress
from hashlib import sha256
from typing import Any

from shellguard.system import locations, managed_programs

_SECONDS = 10  # an agent starts both together
_UNIQUE_KEYS = ("tool_use_id", "timestamp")


def call_key(payload: dict[str, Any], data: bytes) -> str:
    """What the two have in common. Empty if there can be only one, or if the next call might look the same."""
    if any(payload.get(key) for key in _UNIQUE_KEYS) and os.path.exists(managed_programs.HOOK):
        return sha256(data).hexdigest()
    return ""


def is_first(key: str, state_dir: str) -> bool:
    """True for one of them. In doubt it is true for both."""
    if not key:
        return True
    with suppress(OSError):
        folder = locations.make_private_dir(os.path.join(state_dir, "cache", "hook-calls"))
        for name in os.listdir(folder):
            with suppress(FileNotFoundError):
                if abs(time.time() - os.path.getmtime(path := os.path.join(folder, name))) > _SECONDS:
                    os.unlink(path)
        try:
            os.close(os.open(os.path.join(folder, key), os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            return False
    return True

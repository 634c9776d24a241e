"""What is known of where the content of a file, such as `.env`, has come from."""

import os
import threading
import time
from contextlib import suppress

from shellguard.system import cache, locations

_WRITING_NANOSECONDS = 2 * 10**9  # from a command's opening such a file to its last write


class Authorship:
    """The files that a session's own commands have made. They hold nothing that the agent has not seen."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # every command's thread comes here
        self._opened: dict[str, int] = {}
        self._stamps: dict[str, object] = {}

    def is_empty(self) -> bool:
        with self._lock:
            return not self._opened and not any(self._stamps.values())

    def note(self, path: str) -> None:
        """A command is about to write `path`, which is new or not hidden."""
        with self._lock:
            self._opened[path] = time.time_ns()

    def forget_beneath(self, folder: str) -> None:
        """Another folder is about to take this one's place."""
        with self._lock:
            self._opened = {path: when for path, when in self._opened.items() if not path.startswith(folder + "/")}

    def settle(self) -> None:
        """A command has ended, so any later change is somebody else's."""
        with self._lock:
            self._stamps |= {path: self.covers(path) and cache.stamp([path]) for path in self._opened}
            self._opened = {}

    def covers(self, path: str) -> bool:
        """False from the first change that no command has made, since that may be the user's filling in a secret."""
        with self._lock:
            opened, stamp = self._opened.get(path), self._stamps.get(path)
        if opened is None:
            return bool(stamp) and stamp == cache.stamp([path])
        try:
            return os.lstat(path).st_ctime_ns <= opened + _WRITING_NANOSECONDS
        except OSError:
            return False


class Suspects:
    """The files that any session has seen untracked. If git tracks one now, that may be the agent's doing."""

    def __init__(self, state_dir: str) -> None:
        self._folder = os.path.join(state_dir, "untracked")

    def _mark(self, path: str) -> str:
        import hashlib

        return os.path.join(self._folder, hashlib.sha256(os.fsencode(path)).hexdigest()[:32])

    def add(self, path: str) -> None:
        with suppress(OSError):
            if path not in self:
                locations.write_atomically(self._mark(path), b"", syncs=False)

    def __contains__(self, path: str) -> bool:
        return os.path.exists(self._mark(path))

"""Windows's files under the names that Git Bash gives them: `C:\\work` is `/c/work`."""

import os
import re
from collections.abc import Callable
from itertools import islice

from shellguard.analysis.files import MAX_MATCHES, RealFiles
from shellguard.system.paths import normalize

_DRIVE = re.compile(r"(?:^|/)([A-Za-z]):(?=/|$)")  # no name holds a colon, so a drive starts a path anew
_SHARES = "/unc/"


def shell_path(path: str) -> str:
    """A path of this machine as its bash spells it."""
    return _from_windows(path) if os.name == "nt" else path


def _from_windows(path: str) -> str:
    path = path.replace("\\", "/")
    *before, rest = _DRIVE.split(path)
    return f"/{before[-1].lower()}{rest}" if before else re.sub("^//", _SHARES, path)


def _to_windows(path: str) -> str:
    """Empty for what is on no drive, such as /dev/null."""
    if path.startswith(_SHARES):
        return "//" + path.removeprefix(_SHARES)
    return f"{path[1]}:/{path[3:]}" if re.match(r"/[A-Za-z](?:/|$)", path) else ""


class WindowsFiles(RealFiles):
    def _native(self, path: str) -> str:
        return _to_windows(_from_windows(path))

    def is_program(self, path: str) -> bool:
        return any(os.path.isfile(self._native(path) + ending) for ending in ("", ".exe", ".cmd"))

    def resolve(self, path: str) -> str:
        path = normalize(_from_windows(path))
        try:
            return normalize(_from_windows(os.path.realpath(native))) if (native := _to_windows(path)) else path
        except (OSError, ValueError):
            return path

    def resolver(self) -> Callable[[str], str]:
        return self.resolve

    def matches(self, pattern: str) -> list[str]:
        import glob

        return [_from_windows(path) for path in islice(glob.iglob(self._native(pattern)), MAX_MATCHES)]

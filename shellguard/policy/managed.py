"""Where the managed policy is, and whether only root can have written it. No variable or option moves it."""

import os
import stat
from contextlib import suppress

from shellguard.policy.model import PolicyError
from shellguard.system import managed_programs
from shellguard.system.paths import ancestors

FOLDER = managed_programs.TOP
_STOPS = "Nothing runs until an administrator mends the managed policy."


def stamp() -> bytes:
    """Changes when a file comes or goes, or gets another owner or mode. Empty if there is no managed policy."""
    if os.name == "nt" or not os.path.lexists(FOLDER):
        return b""
    paths = [os.path.join(folder, name) for folder, inner, names in os.walk(FOLDER) for name in (*inner, *names)]
    paths += [os.path.join(FOLDER, "policy.d", name) for name in _names(FOLDER + "/policy.d", is_strict=False)]
    found: list[object] = []
    for path in sorted({FOLDER, *paths}):
        with suppress(OSError):
            found.append(path)
            status = os.stat(path)
            found.append((status.st_ino, status.st_uid, status.st_mode))
    return ascii(found).encode()


def files(extensions: tuple[str, ...]) -> list[str]:
    """In the order in which they apply. Raises PolicyError."""
    if os.name == "nt":
        return []
    drop_ins = FOLDER + "/policy.d"
    main = [name for name in _names(FOLDER) if name in ["policy" + extension for extension in extensions]]
    more = [name for name in _names(drop_ins) if name.endswith(extensions) and not name.startswith(".")]
    return [*(f"{FOLDER}/{name}" for name in main), *(f"{drop_ins}/{name}" for name in more)]


def broken(message: str) -> PolicyError:
    return PolicyError(
        message if message.endswith(_STOPS) else f"{message}{'' if message[-1] in '.?' else '.'} {_STOPS}"
    )


def _names(folder: str, *, is_strict: bool = True) -> list[str]:
    """A folder that others can write would let them take a file away."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        if not is_strict or (isinstance(error, FileNotFoundError) and not os.path.islink(folder)):
            return []
        raise broken(f"{folder}: cannot be read: {error.strerror}") from None
    if is_strict:
        require_roots(folder)
    return names


def require_roots(path: str) -> None:
    """The file or folder, and every folder on the way to it. Raises PolicyError."""
    real = os.path.realpath(path)
    # A sandbox's own `/` is its user's.
    for each in sorted({*ancestors(real), *ancestors(os.path.dirname(path))} - {"/"}, reverse=True):
        try:
            status = os.stat(each)
            is_sticky = each != real and status.st_mode & stat.S_ISVTX  # as the Nix store is
            is_open = status.st_mode & 0o022 and not (is_sticky or os.statvfs(each).f_flag & os.ST_RDONLY)
        except OSError as error:
            raise broken(f"{each}: cannot be read: {error.strerror}") from None
        if status.st_uid != 0 and status.st_uid != _unmapped_root():
            raise broken(f"{each}: belongs to user {status.st_uid}, not to root")
        if is_open:
            raise broken(f"{each}: others than root can write it, as its mode is {stat.S_IMODE(status.st_mode):o}")


def _unmapped_root() -> int | None:
    """Whose root's files seem to be, in a user namespace such as a sandbox's or a review run's."""
    with suppress(OSError), open("/proc/self/uid_map") as mapping, open("/proc/sys/kernel/overflowuid") as overflow:
        return None if mapping.read().split() == ["0", "0", "4294967295"] else int(overflow.read())
    return None

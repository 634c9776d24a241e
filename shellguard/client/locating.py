"""Finds the session that a caller belongs to, and connects to it. native.c does the same."""

import _socket
import posix

from shellguard import __version__

_LAUNCHERS = (b"env", b"timeout", b"nice", b"nohup", b"setsid", b"stdbuf", b"time", b"xargs", b"flock", b"strace")
_SHELLS = (b"sh", b"dash", b"bash", b"zsh")
_PF_FORKNOEXEC = 0x40
INSTALLATION = f"{__file__} {__version__}"  # each has supervisors of its own


class SessionAddress:
    def __init__(self, folder: str, name: str, owner: int) -> None:
        self.folder = folder
        self.name = name
        self.owner = owner  # the process that it ends with, or 0
        self.connection = connect(folder)  # None while it has no supervisor


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def read(path: str) -> bytes:
    """The start of a file in /proc, or nothing."""
    try:
        descriptor = posix.open(path, posix.O_RDONLY)
    except OSError:
        return b""
    try:
        return posix.read(descriptor, 4096)
    except OSError:
        return b""
    finally:
        posix.close(descriptor)


def _find_owner() -> tuple[int, str]:
    """The calling agent and its start time: the nearest ancestor that was not started for this one command."""
    pid = posix.getppid()
    while True:
        head, _, tail = read(f"/proc/{pid}/stat").rpartition(b") ")
        if not tail:
            return pid, ""
        name, fields = head.partition(b"(")[2], tail.split()
        is_passing = name in _LAUNCHERS
        if name in _SHELLS:
            words = read(f"/proc/{pid}/cmdline").split(b"\0")
            is_one_command = words[1:2] == [b"-c"] and _is_one_command(words[2])
            is_passing = is_one_command or bool(int(fields[6]) & _PF_FORKNOEXEC)
        if not is_passing or int(fields[1]) < 1:
            return pid, _text(fields[19])
        pid = int(fields[1])


def _is_one_command(text: bytes) -> bool:
    quote = 0
    for character in text.replace(b">&", b">"):
        if not quote and character in b";&|\n":
            return False
        if character in b"'\"" and quote in (0, character):
            quote ^= character
    return True


def _session_folder(environ: "dict[bytes, bytes]", identity: str) -> str:
    state = environ.get(b"XDG_STATE_HOME", b"")
    if not state.startswith(b"/"):
        home = environ.get(b"HOME", b"")
        if not home.startswith(b"/"):
            import pwd

            home = pwd.getpwuid(posix.getuid()).pw_dir.encode()
        state = home + b"/.local/state"
    settings = [environ.get(name, b"") for name in (b"HOME", b"XDG_CONFIG_HOME", b"SHELLGUARD_PROJECT")]
    key = b"\0".join([f"{identity} {INSTALLATION}".encode("utf-8", "surrogateescape"), *settings])
    return f"{_text(state)}/shellguard/sessions/{int.from_bytes(key, 'big') % (2**61 - 2373):016x}"


def connect(folder: str) -> "_socket.socket | None":
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        if len(folder.encode("utf-8", "surrogateescape")) < 90:
            connection.connect(folder + "/socket")
        else:  # a socket's address is short
            here = posix.open(".", getattr(posix, "O_PATH", posix.O_RDONLY))
            try:
                posix.chdir(folder)
                connection.connect("socket")
            finally:
                posix.fchdir(here)
                posix.close(here)
    except OSError:
        connection.close()
        return None
    return connection


def folder_named(name: str, environ: "dict[bytes, bytes]") -> str:
    return _session_folder(environ, f"{name} {(0, '')}")


def named(name: str, environ: "dict[bytes, bytes]") -> SessionAddress:
    return SessionAddress(folder_named(name, environ), name, 0)


def hooks_link(folder: str) -> str:
    """Where the hooks of a session that has not begun look next. It may lead to the one that their commands go to."""
    state, _, key = folder.rpartition("/sessions/")
    return f"{state}/hooks/{key}"


def reserve_streams() -> None:
    """So that no socket takes the number of a closed one."""
    while (spare := posix.open("/dev/null", posix.O_RDWR)) < 3:
        pass
    posix.close(spare)


def locate(*, is_private: bool = False) -> SessionAddress:
    reserve_streams()
    if name := "" if is_private else _text(posix.environ.get(b"SHELLGUARD_SESSION", b"")):
        return named(name, posix.environ)
    owner = (posix.getpid(), posix.urandom(8).hex()) if is_private else _find_owner()
    return SessionAddress(_session_folder(posix.environ, f" {owner}"), "", owner[0])

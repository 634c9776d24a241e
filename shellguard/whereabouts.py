"""Where a caller stands: inside a sandbox, or else before the socket of its own session.

The shim runs this first, before every command, so it imports only what is built into the interpreter. It holds only
what comes before connecting, because the supervisor then checks the sandbox while the rest of the client loads.
"""

import _socket
import sys

if sys.platform != "win32":  # there, only the constants are used
    import posix

TYPE_CHECKING = False
if TYPE_CHECKING:
    Arrival = tuple[str, str, int, _socket.socket | None]  # a session's folder, name and owner, and a connection to it

# Inside a sandbox, the seccomp filter answers getpriority(INSIDE_PROBE) with this error. No variable can feign that.
INSIDE_PROBE, INSIDE_ERRNO = 0x5347, 133
INSIDE_MARK = "/private/var/empty"  # on macOS: only our profile denies a look at this one folder

_PACKAGE = __file__.rpartition("/")[0]
_LAUNCHERS = (b"env", b"timeout", b"nice", b"nohup", b"setsid", b"stdbuf", b"time", b"xargs", b"flock", b"strace")
_SHELLS = (b"sh", b"dash", b"bash", b"zsh")
_PF_FORKNOEXEC = 0x40


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def read(path: str) -> bytes:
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


def is_inside() -> bool:
    try:
        posix.getpriority(INSIDE_PROBE, 0)
    except OSError as error:
        if error.errno == INSIDE_ERRNO:
            return True
    if sys.platform == "darwin":
        try:
            posix.stat(INSIDE_MARK)
        except PermissionError:
            return posix.access("/private/var/run", posix.F_OK)  # another sandbox would deny both
        except OSError:
            return False
    return posix.access("/run/shellguard/empty", posix.F_OK)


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
    version = read(_PACKAGE + "/__init__.py")  # it is in there, and reading is quicker than importing
    key = b"\0".join([f"{identity} {_PACKAGE}".encode("utf-8", "surrogateescape"), version, *settings])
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


def arrive(*, is_private: bool = False) -> "Arrival":
    while (spare := posix.open("/dev/null", posix.O_RDWR)) < 3:
        pass  # so that no socket takes the number of a closed stream
    posix.close(spare)
    name = "" if is_private else _text(posix.environ.get(b"SHELLGUARD_SESSION", b""))
    owner = (posix.getpid(), posix.urandom(8).hex()) if is_private else (0, "") if name else _find_owner()
    folder = _session_folder(posix.environ, f"{name} {owner}")
    return folder, name, owner[0], connect(folder)


def run_shim(hook: str, quoted: str, supervisor: "list[str]", bash: str) -> None:
    """The shim runs this file as its own code. The client is loaded by its path, which is quicker than a search."""
    try:
        arrival = None if is_inside() else arrive()
        from _frozen_importlib_external import SourceFileLoader

        package = sys.modules["shellguard"] = type(sys)("shellguard")
        package.__path__ = [_PACKAGE]
        sys.modules["shellguard.whereabouts"] = sys.modules[__name__]
        for name, path in (("shellguard.wire", "/wire.py"), ("shellguard.session.client", "/session/client.py")):
            module = sys.modules[name] = type(sys)(name)
            exec(SourceFileLoader(name, _PACKAGE + path).get_code(name) or "", vars(module))
    except OSError as error:
        posix.write(2, f"shellguard: the shim cannot start: {error.strerror}.\n".encode())
        posix._exit(125)
    module.run_if_hook(hook, quoted, sys.argv[1:])
    module.main(supervisor, bash, sys.argv[1:], arrival=arrival)

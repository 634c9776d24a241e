"""The thin client: finds the caller's session and connects to its supervisor.

This runs before every command, so it imports only what is built into the interpreter. Even `os` costs too much. It
holds only what comes before connecting, because the supervisor starts to check the sandbox then.
"""

import _frozen_importlib_external
import _signal
import _socket
import posix
import sys

from shellguard import __version__, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

FAILED = 125

_LAUNCHERS = (b"env", b"timeout", b"nice", b"nohup", b"setsid", b"stdbuf", b"time", b"xargs", b"flock", b"strace")
_SHELLS = (b"sh", b"dash", b"bash", b"zsh")
_PF_FORKNOEXEC = 0x40


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def say(text: str) -> None:
    try:
        posix.write(2, text.encode("utf-8", "backslashreplace"))
    except OSError:
        return  # there is no stderr


def fail(message: str) -> "NoReturn":
    say(f"shellguard: {message}\n")
    posix._exit(FAILED)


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
        posix.getpriority(wire.INSIDE_PROBE, 0)
    except OSError as error:
        if error.errno == wire.INSIDE_ERRNO:
            return True
    if sys.platform == "darwin":
        try:
            posix.stat(wire.INSIDE_MARK)
        except PermissionError:
            return posix.access("/private/var/run", posix.F_OK)  # another sandbox would deny both
        except OSError:
            return False
    return posix.access("/run/shellguard/empty", posix.F_OK)


def find_owner() -> tuple[int, str]:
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


def session_folder(environ: "dict[bytes, bytes]", identity: str) -> str:
    state = environ.get(b"XDG_STATE_HOME", b"")
    if not state.startswith(b"/"):
        home = environ.get(b"HOME", b"")
        if not home.startswith(b"/"):
            import pwd

            home = pwd.getpwuid(posix.getuid()).pw_dir.encode()
        state = home + b"/.local/state"
    settings = [environ.get(name, b"") for name in (b"HOME", b"XDG_CONFIG_HOME", b"SHELLGUARD_PROJECT")]
    key = b"\0".join([f"{identity} {__version__} {__file__}".encode("utf-8", "surrogateescape"), *settings])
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


def run_if_hook(hook: str, quoted: str, arguments: "list[str]") -> None:
    """If the command is our own hook, become that. No other part of the text runs."""
    if len(arguments) == 2 and arguments[1].startswith(quoted + " "):
        words = arguments[1][len(quoted) :].split(" ")[1:]
        if words[0] in ("codex", "gemini") and words[1:] in ([], ["--rewrite"]):
            posix.execv(hook, [hook, *words])


def _load(name: str) -> None:
    """Import a module beside this one by its path. Searching for it would take a twentieth of a whole command."""
    full_name, path = f"shellguard.session.{name}", f"{__file__.rpartition('/')[0]}/{name}.py"
    if full_name not in sys.modules:
        module = sys.modules[full_name] = type(sys)(full_name)
        exec(_frozen_importlib_external.SourceFileLoader(full_name, path).get_code(full_name) or "", vars(module))


def main(
    supervisor: "list[str]",
    bash: str,
    arguments: "list[str]",
    options: "dict[str, Any] | None" = None,
    prompt: "Callable[..., Any] | None" = None,
) -> "NoReturn":
    """Act as bash. `options` are those of `shellguard run`, and `prompt` reads an interactive shell's next line."""
    if arguments[:1] == ["--version"] or is_inside():
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        posix.execv(bash, ["bash", *arguments])
    if _signal.getsignal(_signal.SIGINT) == _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    while (spare := posix.open("/dev/null", posix.O_RDWR)) < 3:
        pass  # so that no socket takes the number of a closed stream
    posix.close(spare)
    options = options or {}
    name = "" if options.get("is_private") else _text(posix.environ.get(b"SHELLGUARD_SESSION", b""))
    owner = (posix.getpid(), posix.urandom(8).hex()) if options.get("is_private") else (0, "") if name else find_owner()
    folder = session_folder(posix.environ, f"{name} {owner}")
    connection = connect(folder)
    _load("conversation")
    from shellguard.session.conversation import converse, describe

    request = describe(arguments, options)
    for attempt in range(200):
        if connection is not None:
            converse(connection, request, prompt)
        else:
            from shellguard.session.starting import start_supervisor

            settings = {"folder": folder, "name": name, "owner": owner[0], "request": request}
            start_supervisor(supervisor, settings, attempt)
        connection = connect(folder)
    fail("cannot reach the session's supervisor. Run the command again.")

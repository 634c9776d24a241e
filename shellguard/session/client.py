"""The thin client: hands a command line and its descriptors to the supervisor, and ends as the command did.

This runs before every command, so it imports only what is built into the interpreter. Even `os` costs too much.
"""

import _signal
import _socket
import posix
import sys

from shellguard import whereabouts, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

FAILED = 125

_FORWARDED = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "ABRT", "PIPE", "CONT", "TSTP", "WINCH")
_PIPE_OR_FILE = (0o010000, 0o100000)
_DIRECTORY = 0o040000
_MAX_INHERITED = 200
_PATIENCE_SECONDS = 10  # with a session that is starting or ending


def say(text: str) -> None:
    try:
        posix.write(2, text.encode("utf-8", "backslashreplace"))
    except OSError:
        return  # there is no stderr


def fail(message: str) -> "NoReturn":
    say(f"shellguard: {message}\n")
    posix._exit(FAILED)


def _descriptors() -> list[int]:
    """What the command inherits. A socket or a folder that the agent leaked would lead out of the sandbox."""
    numbers = []
    for name in posix.listdir("/dev/fd") if posix.access("/dev/fd", posix.R_OK) else "012":
        try:
            kind = posix.fstat(int(name)).st_mode & 0o170000
            if posix.get_inheritable(int(name)) and (kind in _PIPE_OR_FILE or (int(name) < 3 and kind != _DIRECTORY)):
                numbers.append(int(name))
        except OSError:
            continue
    if len(numbers) > _MAX_INHERITED:
        say(f"shellguard: warning: the command gets only the first {_MAX_INHERITED} of {len(numbers)} open files.\n")
    return sorted(numbers)[:_MAX_INHERITED]


def _as_utf8(text: str) -> str:
    """The same bytes as the supervisor reads them, whatever this process's locale."""
    return text.encode(sys.getfilesystemencoding(), "surrogateescape").decode("utf-8", "surrogateescape")


def _request(arguments: "list[str]", options: "dict[str, Any]") -> "dict[str, Any]":
    """The request: a command line, and all that bash would have inherited."""
    try:
        cwd = posix.getcwd()
    except OSError as error:
        fail(f"cannot tell the working directory: {error.strerror}. Change to one that exists.")
    numbers = _descriptors()
    mask = posix.umask(0o077)
    # Python ignores SIGPIPE and may add LC_CTYPE as it starts, so look at what it was given.
    given = whereabouts.read("/proc/self/environ") if b"LC_CTYPE" in posix.environ else b""
    is_added = 0 < len(given) < 4096 and b"LC_CTYPE=" not in given
    ignored = [
        n
        for n in range(1, 32)
        if n not in (_signal.SIGPIPE, _signal.SIGXFSZ) and _signal.getsignal(n) == _signal.SIG_IGN
    ]
    if sys.platform != "linux":  # where the supervisor reads them itself
        import resource

        options = {"limits": {kind: resource.getrlimit(kind) for kind in range(9)}, **options}
    return {
        "arguments": [_as_utf8(argument) for argument in arguments],
        "environment": {name: value for name, value in posix.environ.items() if not (is_added and name == b"LC_CTYPE")},
        "cwd": _as_utf8(cwd),
        "umask": mask,
        "pid": posix.getpid(),
        "numbers": numbers,
        "on_terminal": [number for number in numbers if number < 3 and posix.isatty(number)],
        "ignored_signals": ignored,
        **{name: _as_utf8(value) if isinstance(value, str) else value for name, value in options.items()},
    }


def run_if_hook(hook: str, quoted: str, arguments: "list[str]") -> None:
    """If the command is our own hook, become that. No other part of the text runs.

    Gemini CLI and Codex start their hooks through their shell. A hook needs the policy, which the sandbox hides.
    """
    if len(arguments) == 2 and arguments[1].startswith(quoted + " "):
        words = arguments[1][len(quoted) :].split(" ")[1:]
        if words[0] in ("codex", "gemini") and words[1:] in ([], ["--rewrite"]):
            posix.execv(hook, [hook, *words])


def main(
    supervisor: "list[str]",
    bash: str,
    arguments: "list[str]",
    options: "dict[str, Any] | None" = None,
    prompt: "Callable[..., Any] | None" = None,
    arrival: "whereabouts.Arrival | None" = None,
) -> "NoReturn":
    """Act as bash. `options` are those of `shellguard run`, and `prompt` reads an interactive shell's next line."""
    if arguments[:1] == ["--version"] or (not arrival and whereabouts.is_inside()):
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        posix.execv(bash, ["bash", *arguments])
    if _signal.getsignal(_signal.SIGINT) == _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    try:
        request = _request(arguments, options or {})
        arrival = arrival or whereabouts.arrive(is_private=request.get("is_private", False))
        status = _run(supervisor, request, prompt, arrival)
    except OSError as error:
        fail(f"cannot hand the command to its session: {error.strerror or error}.")
    if status < 0:
        _die(-status)
    posix._exit(status)


def _run(
    supervisor: "list[str]",
    request: "dict[str, Any]",
    prompt: "Callable[..., Any] | None",
    arrival: "whereabouts.Arrival",
) -> int:
    folder, name, owner, connection = arrival
    attempt, deadline = 0, 0.0
    while connection is None or (status := _Conversation(connection, request, prompt).run()) is None:
        if connection is None:
            from shellguard.session.starting import start_supervisor

            deadline = deadline or posix.times().elapsed + _PATIENCE_SECONDS
            settings = {"folder": folder, "name": name, "owner": owner, "request": request}
            if failure := start_supervisor(supervisor, settings, attempt):
                fail(f"cannot start a session: {failure}")
        else:
            deadline = 0.0
        attempt += 1
        connection = whereabouts.connect(folder)
        if attempt > 200 or (connection is None and attempt > 4 and 0 < deadline < posix.times().elapsed):
            fail("the session takes no commands. Run this one again, or ask the user to run `shellguard stop`.")
    return status


def _widen_pipes() -> None:
    """Linux schedules each session as a group, which slows a pipe between two. Twice the buffer makes up for it."""
    import fcntl

    if sys.platform != "linux":
        return
    for number in (0, 1):
        try:
            if fcntl.fcntl(number, fcntl.F_GETPIPE_SZ) == 65536:
                fcntl.fcntl(number, fcntl.F_SETPIPE_SZ, 2 * 65536)
        except OSError:
            continue  # it is no pipe


def _die(number: int) -> "NoReturn":
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != _signal.SIGKILL:
        _signal.signal(number, _signal.SIG_DFL)
    posix.kill(posix.getpid(), number)
    posix._exit(128 + number)


class _Conversation:
    def __init__(
        self, connection: _socket.socket, request: "dict[str, Any]", prompt: "Callable[..., Any] | None"
    ) -> None:
        self.connection = connection
        self.request = request
        self.prompt = prompt
        self.terminal: Any = None
        if request["on_terminal"]:
            from shellguard.session.terminal import Terminal

            self.terminal = Terminal(request)

    def tell(self, *message: object) -> None:
        try:
            wire.send(self.connection, message)
        except OSError:
            return  # the next receive says so

    def forward(self, number: int, _frame: object) -> None:
        if self.terminal and self.terminal.absorbs(number):
            return
        self.tell("signal", _signal.SIGSTOP if number == _signal.SIGTSTP else number)
        if number == _signal.SIGTSTP:
            self.suspend()

    def suspend(self) -> None:
        if self.terminal:
            self.terminal.release()
        handler = _signal.signal(_signal.SIGTSTP, _signal.SIG_DFL)
        posix.kill(posix.getpid(), _signal.SIGTSTP)  # does nothing if no shell is there to resume us
        _signal.signal(_signal.SIGTSTP, handler)
        self.tell("signal", _signal.SIGCONT)

    def run(self) -> int | None:
        """The command's status, or None if it must be sent again because it has not begun."""
        try:
            wire.send(self.connection, ("run", self.request), self.request["numbers"])
        except OSError:
            return None
        has_begun = False
        while True:
            if self.terminal:
                self.terminal.relay_until(self.connection.fileno())
            (kind, *details), descriptors = wire.receive(self.connection)
            if kind == "begun":
                has_begun = True
                for name in _FORWARDED:
                    if getattr(_signal, "SIG" + name) not in self.request["ignored_signals"]:
                        _signal.signal(getattr(_signal, "SIG" + name), self.forward)
                continue
            if kind == "widen":
                _widen_pipes()
                continue
            if kind == "terminal":
                self.terminal.attach(descriptors[0])
                continue
            if self.terminal:
                self.terminal.release()
            if kind == "note":
                say(details[0])
            elif kind == "stopped":
                self.suspend()
            elif kind == "ask":
                from shellguard.session.asking import ask

                self.tell("answer", ask(*details))
            elif kind == "prompt" and self.prompt:
                self.tell("line", self.prompt(*details))
            elif kind == "exit":
                return int(details[0])
            elif kind == "retry" or not has_begun:
                self.connection.close()
                return None
            else:
                fail(
                    "the session ended while the command ran, and so did the command. "
                    "The next one starts a new session."
                )

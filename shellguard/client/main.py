"""The client: hands a command line and its descriptors to the supervisor, and ends as the command did.

native.c does the same for a caller without a terminal.
"""

import _signal
import _socket
import posix
import sys

from shellguard.client import locating
from shellguard.protocol import commands, wire
from shellguard.protocol.commands import FAILED, Run, RunOptions
from shellguard.protocol.inside import is_inside

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from shellguard.client.terminal import Terminal

    LineReader = Callable[[commands.Prompt, bytes], str]  # takes what was typed ahead. Returns nothing at the end

_FROM_SUPERVISOR = (
    commands.Begun, commands.Exit, commands.Note, commands.WidenPipes, commands.AttachTerminal, commands.Suspended,
    commands.Ask, commands.Prompt, commands.GetOutput, commands.Retry,
)  # fmt: skip
_FORWARDED = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "ABRT", "PIPE", "CONT", "TSTP", "WINCH")
_PIPE_OR_FILE = (0o010000, 0o100000)
_DIRECTORY = 0o040000
_MAX_INHERITED = 200
_PATIENCE_SECONDS = 10  # with a session that is starting or ending
_MAX_ATTEMPTS = 200
_NO_SESSION = "the session takes no commands. Run this one again, or ask the user to run `shellguard stop`."


def say(text: str) -> None:
    try:
        posix.write(2, text.encode("utf-8", "backslashreplace"))
    except OSError:
        return  # there is no stderr


class ClientError(OSError):
    """The message is a whole sentence."""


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


def as_utf8(text: str) -> str:
    """The same bytes as the supervisor reads them, whatever this process's locale."""
    return text.encode(sys.getfilesystemencoding(), "surrogateescape").decode("utf-8", "surrogateescape")


def environment() -> bytes:
    # Python may add LC_CTYPE as it starts, so look at what it was given.
    given = locating.read("/proc/self/environ") if b"LC_CTYPE" in posix.environ else b""
    added = b"LC_CTYPE" if 0 < len(given) < 4096 and b"LC_CTYPE=" not in given else None
    return b"".join([b"%b=%b\0" % (name, value) for name, value in posix.environ.items() if name != added])


def _limits() -> list[commands.Limit]:
    if sys.platform == "linux":
        return []
    import resource

    limits = enumerate(map(resource.getrlimit, range(9)))
    return [commands.Limit(resource=kind, soft=soft, hard=hard) for kind, (soft, hard) in limits]


def _terminal(numbers: list[int]) -> "Terminal | None":
    on_terminal = [number for number in numbers if number < 3 and posix.isatty(number)]
    if not on_terminal:
        return None
    from shellguard.client.terminal import Terminal

    return Terminal(on_terminal)


def _request(arguments: list[str], options: RunOptions, numbers: list[int], terminal: "Terminal | None") -> Run:
    try:
        cwd = posix.getcwd()
    except OSError as error:
        raise ClientError(f"cannot tell the working directory: {error.strerror}. Change to one that exists.") from None
    by_python = (_signal.SIGPIPE, _signal.SIGXFSZ)  # it ignores these whatever its caller did
    return Run(
        arguments=list(map(as_utf8, arguments)),
        environment=environment(),
        cwd=as_utf8(cwd),
        umask=posix.umask(0o077),
        pid=posix.getpid(),
        numbers=numbers,
        descriptors=numbers,
        terminal=terminal.state() if terminal else None,
        ignored_signals=[n for n in range(1, 32) if n not in by_python and _signal.getsignal(n) == _signal.SIG_IGN],
        limits=_limits(),
        options=options,
    )


def main(
    python: list[str],
    bash: str,
    arguments: list[str],
    options: RunOptions | None = None,
    *,
    read_line: "LineReader | None" = None,
    session: locating.SessionAddress | None = None,
    launcher: str = "",
) -> "NoReturn":
    """Act as bash. `python` is `bootstrap.launcher()`, and `read_line` serves an interactive shell.

    In a confined agent's sandbox, `launcher` is the folder with the socket that leads out.
    """
    if arguments[:1] == ["--version"] or (not session and not launcher and is_inside()):
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        posix.execv(bash, ["bash", *arguments])
    if _signal.getsignal(_signal.SIGINT) == _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    try:
        status = run_command(python, arguments, options, read_line=read_line, session=session, launcher=launcher)
    except OSError as error:
        cause = f"cannot hand the command to its session: {error.strerror or error}."
        say(f"shellguard: {error if isinstance(error, ClientError) else cause}\n")
        status = FAILED
    if status < 0:
        _die(-status)
    posix._exit(status)


def run_command(
    python: list[str],
    arguments: list[str],
    options: RunOptions | None,
    *,
    read_line: "LineReader | None" = None,
    session: locating.SessionAddress | None = None,
    launcher: str = "",
) -> int:
    """Returns its status, negative for a signal. From then on signals go nowhere. Raises OSError."""
    numbers = _descriptors()
    terminal = _terminal(numbers)
    request = _request(arguments, options or RunOptions(), numbers, terminal)
    conversation = _Conversation(request, terminal, read_line)
    for _ in range(_MAX_ATTEMPTS):
        if launcher:
            connection = _send_through(launcher, request)
        else:
            session = session or locating.locate(is_private=request.options.is_private)
            connection = send_request(python, session, request)
        if (status := conversation.follow(connection)) is not None:
            return status
        connection.close()
    raise ClientError(_NO_SESSION)


def _send_through(launcher: str, request: Run) -> _socket.socket:
    from shellguard.client.confined import ask_launcher
    from shellguard.protocol.confinement import Handed

    locating.reserve_streams()
    return _socket.socket(fileno=ask_launcher(launcher, request, Handed).descriptors[0])


def send_request(python: list[str], session: locating.SessionAddress, request: Run) -> _socket.socket:
    """Returns the connection. It starts a supervisor if the session has none."""
    connection, session.connection = session.connection or locating.connect(session.folder), None
    deadline = 0.0
    for attempt in range(_MAX_ATTEMPTS):
        if connection:
            try:
                wire.send(connection, request)
            except OSError:
                connection.close()
            else:
                return connection
        elif attempt > 4 and 0 < deadline < posix.times().elapsed:
            break
        else:
            from shellguard.client.starting import start_supervisor
            from shellguard.protocol.control import Start

            deadline = deadline or posix.times().elapsed + _PATIENCE_SECONDS
            start = Start(folder=session.folder, name=session.name, owner=session.owner, first=request)
            if failure := start_supervisor(python, start, attempt):
                raise ClientError(f"cannot start a session: {failure}")
        connection = locating.connect(session.folder)
    raise ClientError(_NO_SESSION)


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
    _connection: _socket.socket  # that is being followed

    def __init__(self, request: Run, terminal: "Terminal | None", read_line: "LineReader | None") -> None:
        self.request = request
        self._terminal = terminal
        self._read_line = read_line

    def follow(self, connection: _socket.socket) -> int | None:
        """Of the request that has been sent on it: the status, or None if it must be sent again."""
        self._connection = connection
        has_begun = False
        while True:
            match self._receive():
                case commands.Begun():
                    has_begun = True
                    self._forward_signals()
                case commands.Exit(status=status):
                    return status
                case commands.Note(text=text):
                    say(text)
                case commands.WidenPipes():
                    _widen_pipes()
                case commands.AttachTerminal(descriptors=[master]) if self._terminal:
                    self._terminal.attach(master)
                case commands.Suspended():
                    self._suspend()
                case commands.Ask(source=source, text=text, choices=choices):
                    from shellguard.client.asking import ask

                    self._tell(commands.Answer(choice=ask(source, text, choices)))
                case commands.GetOutput() if self._terminal:
                    self._tell(commands.Output(tail=self._terminal.tail))
                case commands.Prompt() as prompt if self._terminal:
                    self._terminal.tail = b""
                    read_line = self._read_line or self._terminal.read_line
                    self._tell(commands.Line(text=read_line(prompt, self._terminal.take_back_input())))
                case commands.Retry():
                    return None
                case _ if not has_begun:
                    return None
                case _:
                    raise ClientError(
                        "the session ended while the command ran, and so did the command. "
                        "The next one starts a new session."
                    )

    def _receive(self) -> wire.Message | None:
        """Relays the terminal meanwhile, and gives it back if the message may need it."""
        if self._terminal is None:
            return wire.receive(self._connection, *_FROM_SUPERVISOR)
        self._terminal.relay_until(self._connection.fileno())
        message = None
        try:
            message = wire.receive(self._connection, *_FROM_SUPERVISOR)
        finally:
            if not isinstance(message, commands.Begun | commands.WidenPipes | commands.AttachTerminal):
                self._terminal.release()
        return message

    def _tell(self, message: wire.Message) -> None:
        try:
            wire.send(self._connection, message)
        except OSError:
            return  # the next receive says so

    def _forward_signals(self) -> None:
        for name in _FORWARDED:
            if (number := getattr(_signal, "SIG" + name)) not in self.request.ignored_signals:
                _signal.signal(number, self._forward)

    def _forward(self, number: int, _frame: object) -> None:
        if number == _signal.SIGWINCH and self._terminal and self._terminal.copy_size():
            return
        self._tell(commands.Signal(number=_signal.SIGSTOP if number == _signal.SIGTSTP else number))
        if number == _signal.SIGTSTP:
            self._suspend()

    def _suspend(self) -> None:
        if self._terminal:
            self._terminal.release()
        handler = _signal.signal(_signal.SIGTSTP, _signal.SIG_DFL)
        posix.kill(posix.getpid(), _signal.SIGTSTP)  # does nothing if no shell is there to resume us
        _signal.signal(_signal.SIGTSTP, handler)
        self._tell(commands.Signal(number=_signal.SIGCONT))

"""What the analysis finds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from msgspec import Struct

from shellguard.analysis.grammar import ParsedArgs
from shellguard.analysis.values import HERE, SOME_NAME, UNKNOWN, Several, is_known
from shellguard.syntax.tree import Span

Action = Literal["read", "write", "delete", "alter"]


class Access(Struct, frozen=True):
    """A file that a command names. To `alter` is to change a whole tree's modes or owners."""

    action: Action
    path: str
    recursive: bool = False


class Remote(Struct, frozen=True):
    """Another machine, or a container."""

    by_ssh: bool
    is_beyond_ssh: bool = False  # what has started a command there was itself run by ssh


class Stream(Struct, frozen=True):
    """What a command finds on a descriptor."""

    text: str = UNKNOWN
    file: str | None = None
    producers: tuple[str, ...] = ()  # the programs that wrote it
    fails: bool = False  # the last of those cannot succeed


class Piped(str):
    """The file name that a process substitution becomes."""

    stream: Stream

    def __new__(cls, stream: Stream) -> Piped:
        name = super().__new__(cls, "/dev/fd/" + SOME_NAME)
        name.stream = stream
        return name


class Invocation(Struct):
    """One simple command. Without `argv` it only assigns or redirects."""

    argv: tuple[str, ...]
    parsed: ParsedArgs
    cwds: tuple[str, ...]
    span: Span = (0, 0)
    via: tuple[str, ...] = ()
    kind: Literal["program", "builtin", "function"] = "program"
    exports: dict[str, str] = {}  # variables that it puts into an environment
    search_path: str = ""
    accesses: list[Access] = []
    stdin: Stream = Stream()
    launcher: Invocation | None = None
    remote: Remote | None = None
    is_pure_launcher: bool = False  # does nothing but start the commands reported after it
    is_implied: bool = False  # another spelling of its launcher, as `pip` is of `python -m pip`
    is_alias: bool = False  # if aliases are on, it is not the program of that name
    is_doubtful: bool = False  # stands in a script file, and may not be reached
    failure: str = ""  # why it cannot succeed, where its words tell
    is_fork_bomb: bool = False
    runs_unknown_code: bool = False
    code_producers: tuple[str, ...] = ()  # the programs whose output it runs
    environment: Callable[[], Mapping[str, str]] = dict  # that it gets. Few rules ask, so it is made on demand
    knows_environment: bool = True  # false once unseen code may have set a variable
    is_in_order: bool = True  # it starts before whatever is reported after it: no loop, function or fork holds it

    @property
    def is_spelled(self) -> bool:
        """Whether its words are the very ones that the program will get."""
        return all(is_known(word) and not isinstance(word, Several) for word in self.argv)

    def launchers(self) -> Iterator[Invocation]:
        """The command that starts it, the one that starts that, and so on."""
        launcher = self.launcher
        while launcher:
            yield launcher
            launcher = launcher.launcher


class Analysis(Struct, frozen=True):
    invocations: list[Invocation]
    is_partial: bool  # some code could not be followed


def absolute(path: str, cwd: str) -> str:
    path = path.replace(HERE, cwd)
    return path if path.startswith(("/", UNKNOWN)) else f"{cwd.rstrip('/')}/{path}"

"""What a process is about to do. Paths are absolute, and as the command names them."""

from typing import Literal, Protocol

from msgspec import Struct

from shellguard.analysis.files import Files
from shellguard.analysis.grammar import read
from shellguard.policy.rules.hosts import Address

ChangeAction = Literal["write", "mkdir", "delete", "chmod", "attributes", "symlink", "link", "rename"]


class Process(Protocol):
    """The one that made a call. Each of these costs a read of /proc, so it is asked only if it matters."""

    @property
    def pid(self) -> int: ...

    def arguments(self) -> list[str]:
        """Empty once it has ended."""

    def ancestry(self) -> list[list[str]]:
        """Its own arguments, and those of each process above it in the command."""

    def environment(self) -> dict[str, str]: ...

    def cwd(self) -> str: ...

    def program(self) -> str:
        """The file that it runs."""

    def view_of(self, files: Files) -> Files:
        """With the links in /proc leading where they do for this process."""

    def is_session_serving(self, socket_path: str, *, is_writable: bool) -> bool:
        """Whether a process of its session holds the Unix socket at this path."""

    def is_session_using(self, terminal: str) -> bool:
        """Whether a process of its session has either end of this pseudo-terminal open."""


def git_command(process: Process) -> str | None:
    """Its subcommand, if the process is git."""
    parsed = read(process.arguments())
    return "".join(parsed.subcommands[:1]) if parsed.program == "git" else None


class Exec(Struct, frozen=True, kw_only=True):
    process: Process
    paths: list[str]  # as it was called, and each link's target on the way to the file
    argv: list[str]
    cwd: str
    environment: dict[str, str] = {}  # those variables that a rule can ask about

    @property
    def command(self) -> list[str]:
        """With the name of the file that is called. `argv[0]` may be anything."""
        return [self.paths[0].rpartition("/")[2], *self.argv[1:]]


class Read(Struct, frozen=True, kw_only=True):
    """Of a file that exists, or that is plain."""

    process: Process
    path: str
    is_plain: bool = False  # sure to be of no interest to the policy
    closes_on_exec: bool = False


class Change(Struct, frozen=True, kw_only=True):
    process: Process
    action: ChangeAction
    path: str
    source: str = ""  # of a rename or a link. For a symlink, its text
    is_plain: bool = False  # as for a read, and of the source too
    creates: bool = False  # a write that fails if the file exists
    mode: int = 0o666  # of the file that a write may make, before the umask
    swaps: bool = False  # a rename that exchanges the two

    @property
    def commits_lock(self) -> bool:
        """Git changes a file by writing `NAME.lock`, and then renaming that."""
        return self.action == "rename" and self.source == self.path + ".lock"

    @property
    def commits_git_config(self) -> bool:
        """The gate may then write that file in place, in git's stead."""
        return self.commits_lock and self.path.endswith(("/config", "/config.worktree"))


class ConnectUnix(Struct, frozen=True, kw_only=True):
    process: Process
    path: str


class ConnectInet(Struct, frozen=True, kw_only=True):
    process: Process
    host: Address
    port: int
    is_tcp: bool = True
    inode: str = ""  # of its socket
    descriptor: int = 0
    packed_address: bytes = b""  # the `struct sockaddr`


class NewSocket(Struct, frozen=True, kw_only=True):
    """For TCP, on the host's own network."""

    process: Process
    family: int
    kind: int  # with its flags
    protocol: int


class BindLinkLocal(Struct, frozen=True, kw_only=True):
    """To an IPv6 address that names its interface. That would replace the one which the socket is tied to."""

    process: Process


Event = Exec | Read | Change | ConnectUnix | ConnectInet | NewSocket | BindLinkLocal


class Unjudged(Struct, frozen=True, kw_only=True):
    """A call that is refused because the gate failed on it. Only observers get this."""

    kind: Literal["exec", "file", "connect"]
    call: str
    program: str
    cause: str

"""What the gate can decide to do with a call."""

from msgspec import Struct

from shellguard.gate.events import Change, ConnectInet, Exec, NewSocket, Read
from shellguard.policy.model import PathGroup
from shellguard.policy.verdict import ALLOWED, Ruling


class Return(Struct, frozen=True):
    """End the call with this errno, or with success for 0, and do nothing."""

    error: int


class ReadEmpty(Struct, frozen=True):
    """Give an empty file, as a mask would."""

    read: Read


class ReadStandIn(Struct, frozen=True):
    """Give the file that a mount would show in a hidden one's place."""

    read: Read
    source: str


class ReadGitIndex(Struct, frozen=True):
    """If it is git that opens its index, give it a copy in which the hidden files are to be left alone."""

    read: Read


class ReadMaskForGit(Struct, frozen=True):
    """Git opens a hidden file to stage it. Give it something that can later be told from real content."""

    read: Read


class CommitGitConfig(Struct, frozen=True):
    """Write a protected config file in git's place, if only harmless keys change."""

    change: Change
    group: PathGroup


class CommitGitLock(Struct, frozen=True):
    """Before the rename goes on, keep every mask out of the index or the commit that it puts in place."""

    change: Change


class CheckOut(Struct, frozen=True):
    """Change a protected path in the work tree in git's place, or else take back all that git has done."""

    change: Change


class Connect(Struct, frozen=True):
    """Let the network judge it, which may wait for a person."""

    connect: ConnectInet
    is_brokered: bool  # we then connect the socket ourselves


class MakeLoopbackSocket(Struct, frozen=True):
    """Give a socket that no other machine can reach, whichever address it is bound to."""

    socket: NewSocket


Emulation = (
    Return
    | ReadEmpty
    | ReadStandIn
    | ReadGitIndex
    | ReadMaskForGit
    | CommitGitConfig
    | CommitGitLock
    | CheckOut
    | Connect
    | MakeLoopbackSocket
)


class Allow(Struct, frozen=True):
    """Let the kernel carry the call out."""

    ruling: Ruling | None = ALLOWED  # None: it is no act of the command's, and no observer is told


class Deny(Struct, frozen=True):
    ruling: Ruling
    error: int | None  # the errno. None if the call can go on, because the sandbox fails it with its own


class Launched(Struct, frozen=True):
    """A command that a program runs in its turn, with no start that the gate would see."""

    command: str
    is_remote: bool


class Ask(Struct, frozen=True):
    """Hold the call until a person has answered."""

    exec: Exec
    ruling: Ruling
    launched: list[Launched] = []  # if it is only about such commands


class Emulate(Struct, frozen=True):
    """The supervisor acts in the caller's place, or ahead of it. That may still end in a refusal."""

    emulation: Emulation
    ruling: Ruling | None = ALLOWED  # what the observers are told otherwise, as in `Allow`


Decision = Allow | Deny | Ask | Emulate
ALLOW = Allow()

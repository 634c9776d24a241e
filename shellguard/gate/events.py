"""What the gate needs from the command that it watches."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.judge import Judge
from shellguard.policy.verdict import Ruling

CONTINUE = -1  # let the kernel carry the call out; any other answer is the errno that it ends with, 0 for success

RETRY_ORIGIN = "an approved retry"  # of the settings that one runs with


class Substitute(NamedTuple):
    """End the call with `error` once `descriptor` has replaced the caller's `number`. With none, it is the result."""

    descriptor: int
    number: int | None
    flags: int
    error: int = 0


Answer = int | Callable[[], int | Substitute]  # a callable may wait for a person


class Watched(Protocol):
    @property
    def judge(self) -> Judge:
        """Sees files as the command does."""

    @property
    def has_mounts(self) -> bool:
        """If not, the gate alone guards the hidden and protected paths inside writable places."""

    @property
    def may_lack_masks(self) -> bool:
        """Whether a hidden file may have no mount over it."""

    @property
    def hidden_paths(self) -> frozenset[str]:
        """The files and folders that were found to be hidden as the command began."""

    @property
    def unstaged(self) -> Unstaged:
        """The session's."""

    def hint(self, text: str) -> None:
        """Tell the command's caller, if the command fails."""

    def hides(self, path: str) -> bool:
        """Whether nothing but the gate hides this hidden path."""

    @property
    def probes(self) -> list[list[str | None]]:
        """The programs, with their arguments, that the agent's wrapper starts to see whether they work."""

    def record(self, event: str, **fields: Any) -> None: ...

    def changed(self, action: str, path: str) -> None:
        """Record an allowed change of a file."""

    def refuse(self, subject: str, ruling: Ruling, rows: list[tuple[str, str]]) -> None:
        """Tell the command's caller, once."""

    def warn(self, text: str) -> None:
        """Likewise, of something that is no refusal."""

    def permits(self, subject: str, ruling: Ruling, rows: list[tuple[str, str]], cwd: str) -> bool:
        """Get an `ask` approved, or refuse it."""

    def blocked(self, action: str, path: str, ruling: Ruling) -> None:
        """Note something that the sandbox is about to stop."""

    def was_foreseen(self, argv: list[str]) -> bool:
        """Whether exactly this command was judged before the run."""

    def connecting(self, pid: int, descriptor: int, address: bytes) -> Answer: ...

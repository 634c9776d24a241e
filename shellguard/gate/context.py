"""All that a decision may go by, besides its event."""

from collections.abc import Callable, Collection
from functools import cached_property
from posixpath import dirname

from msgspec import Struct, field

from shellguard.analysis.report import Invocation
from shellguard.gate.events import Process
from shellguard.policy.judge import Judge
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling
from shellguard.sandbox.networks import Network
from shellguard.sandbox.views import FileView
from shellguard.system.paths import ancestors, is_within


class MovedFiles:
    """Where a command has taken hidden files, by renaming their folders. An observer adds to it."""

    def __init__(self) -> None:
        self.paths: list[str] = []
        self.folders: set[str] = set()  # above them

    def add(self, path: str) -> None:
        self.paths.append(path)
        self.folders.update(ancestors(dirname(path)))


class GateContext(Struct, frozen=True, kw_only=True, dict=True):
    """For one command line. A shell that is held open gets a new one with each."""

    judge: Judge  # that sees files as the command does
    files: FileView
    network: Network = field(default_factory=Network)
    foreseen: Collection[str] = ()  # the commands that were judged before the run, word for word
    probes: Collection[list[str | None]] = ()  # that the agent's wrapper starts to see whether they work
    premade: Collection[str] = ()  # folders that were made for a retry, only so that there was something to mount
    moved: MovedFiles = field(default_factory=MovedFiles)
    # Why git could revert only a part of the uncommitted work, if so. That takes a look at the repository.
    partial_revert: Callable[[Invocation, PathPolicy], Ruling | None] = lambda invocation, path_policy: None
    # Whether it is git, in a checkout, a merge or the like that can be taken back.
    is_checking_out: Callable[[Process], bool] = lambda process: False
    # Git is about to change these keys of a protected config file. It may raise OSError, which stops that.
    before_git_setting: Callable[[Collection[str]], None] = lambda keys: None

    @cached_property
    def path_policy(self) -> PathPolicy:
        return self.judge.path_policy

    @cached_property
    def unmade_places(self) -> list[str]:
        """The writable places that the sandbox lacks. Only what exists can be mounted."""
        path_policy = self.path_policy
        return [
            place
            for place in path_policy.writable
            if not any(is_within(place, each) for each in self.files.confinement.writable)
            and not (path_policy.is_private(place) or path_policy.is_scratch(place))
        ]

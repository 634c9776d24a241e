"""Lets a built-in rule's command pass where, as things stand when it runs, it can do no harm.

`check` and `test` have no inspector, so that their verdicts do not hang on the moment.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Sequence
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from shellguard.analysis import order
from shellguard.analysis.report import Invocation
from shellguard.analysis.values import UNKNOWN
from shellguard.policy.git import losses
from shellguard.policy.git.repositories import Repository
from shellguard.policy.model import Rule
from shellguard.policy.rules import conditions, databases, secrets
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import ALLOWED, Ruling, ruling_of
from shellguard.system.errors import ShellguardError

Line = Sequence[Invocation]
Start = tuple[str, ...]  # a program's name and arguments

_GIT_CONDITIONS = ("real-repository", "checks-out-paths", "restores-worktree")
_REDIRECTED_INSTALLERS = ("npm", "pnpm", "yarn", "bun")
_MAX_REMEMBERED = 256


class Listener(Enum):
    """Who is at an endpoint."""

    NONE = auto()
    OWN = auto()  # a database server that the session has started
    OTHER = auto()


class Inspector:
    """One that looks at nothing."""

    def review(self, rule: Rule, invocation: Invocation, line: Line | None) -> Ruling:
        """The ruling of a built-in rule that matches. Without a `line`, the program is starting now."""
        return ruling_of(rule)

    def foresee(self, line: Line) -> None:
        """The line may be about to run."""


class GuardBehind(Inspector):
    """For a judge ahead of a guarded shell, which knows where an install goes and refuses it if need be."""

    def review(self, rule: Rule, invocation: Invocation, line: Line | None) -> Ruling:
        return ALLOWED if _is_redirectable(rule, invocation) else ruling_of(rule)


class _Finding(Struct, frozen=True):
    ruling: Ruling  # as things stand now
    may_improve: bool = False  # by the time that it starts
    may_worsen: bool = False


class LiveInspector(Inspector):
    """Looks at the machine. Any thread may use it."""

    def __init__(
        self,
        path_policy: PathPolicy,
        *,
        has_gate: bool,
        sees_files: bool = True,
        listener_at: Callable[[databases.Endpoint], Listener] = lambda endpoint: Listener.OTHER,
        install_prefix: str = "",
    ) -> None:
        """`sees_files` is of the gate. `install_prefix` is npm's, if the sandbox has a folder for global installs."""
        self._path_policy = path_policy
        self._has_gate = has_gate
        self._sees_files = has_gate and sees_files
        self._listener_at = listener_at
        self._install_prefix = install_prefix
        # Each use of these is one step, which takes no lock. A line goes by the hash of its commands.
        self._left_to_gate: dict[Start, int] = {}
        self._stopped_at_gate: deque[int] = deque(maxlen=_MAX_REMEMBERED)

    def foresee(self, line: Line) -> None:
        if not self._sees_files:  # else the gate sees each file being made
            for path in secrets.made_by(line, self._path_policy):
                self._path_policy.authorship.note(path)

    def review(self, rule: Rule, invocation: Invocation, line: Line | None) -> Ruling:
        ruling = ruling_of(rule)
        if _is_redirectable(rule, invocation):
            prefixes = set(conditions.npm_prefixes(invocation))
            return ALLOWED if prefixes == {self._install_prefix} else ruling
        if rule.when in _GIT_CONDITIONS and losses.is_understood(invocation.parsed):
            weigh = self._weigh_git
        elif rule.when == "shared-database" and databases.is_client(invocation):
            weigh = self._weigh_database
        else:
            return ruling
        start = (invocation.argv[0].rpartition("/")[2], *invocation.argv[1:])
        if line is None:
            ruling = weigh(ruling, invocation, ()).ruling
            if (stopped := self._left_to_gate.pop(start, None)) is not None and ruling.verdict != "allow":
                self._stopped_at_gate.append(stopped)
            return ruling
        if (earlier := order.before(invocation, line)) is None:
            return ruling
        finding = weigh(ruling, invocation, earlier)
        if not (self._has_gate and _gate_sees(rule, invocation)):
            if finding.may_worsen or finding.may_improve:
                instead = "Run it as a command of its own, spelled out, so that what it would lose can be weighed."
                return replace(ruling, instead=instead)
            return finding.ruling
        # The approval of what the gate has stopped is for the gate, so the same line must get there again.
        key = hash(tuple((each.argv, each.cwds) for each in line))
        if finding.ruling.verdict == "allow" or finding.may_improve or key in self._stopped_at_gate:
            if len(self._left_to_gate) >= _MAX_REMEMBERED:  # of commands that were never reached
                self._left_to_gate.clear()
            self._left_to_gate[start] = key
            return ALLOWED
        return finding.ruling

    def _weigh_git(self, ruling: Ruling, invocation: Invocation, earlier: Line) -> _Finding:
        path_policy = self._path_policy
        if not invocation.environment().keys().isdisjoint(conditions.GIT_VARIABLES):
            return _Finding(ruling)
        directories = conditions.git_directories(invocation, path_policy)
        if UNKNOWN in directories or not invocation.is_spelled:
            return _Finding(ruling, may_improve=True)
        may_improve = any(map(_may_set_work_aside, earlier))
        for directory in directories:
            try:
                if not (path_policy.files.is_directory(directory) and os.path.isdir(directory)):
                    return _Finding(ruling, may_improve=not all(map(order.is_inert, earlier)))
                repository = Repository.around(directory, path_policy.project)
                is_seen = path_policy.is_writable(repository.root) and not path_policy.hiding(repository.git_dir)
                if not is_seen or path_policy.is_scratch(directory):
                    return _Finding(ruling, may_improve)
                if loss := losses.loss_of(invocation.parsed, repository, directory):
                    return _Finding(_explained(ruling, loss), may_improve)
            except (ShellguardError, OSError, ValueError):
                return _Finding(ruling, may_improve)
        return _Finding(ALLOWED, may_worsen=not all(map(order.is_inert, earlier)))

    def _weigh_database(self, ruling: Ruling, invocation: Invocation, earlier: Line) -> _Finding:
        endpoints = databases.endpoints_of(invocation, self._path_policy)
        if endpoints is None:
            return _Finding(ruling, may_improve=not (invocation.is_spelled and invocation.knows_environment))
        listeners = set(map(self._listener_at, endpoints))
        if listeners == {Listener.OWN}:
            others = [each for each in earlier if not _is_plain_client(each, self._path_policy)]
            return _Finding(ALLOWED, may_worsen=not all(map(order.is_inert, others)))
        return _Finding(ruling, may_improve=Listener.OTHER not in listeners and not all(map(order.is_inert, earlier)))


def _is_redirectable(rule: Rule, invocation: Invocation) -> bool:
    parsed = invocation.parsed
    return rule.when == "global-prefix" and parsed.program in _REDIRECTED_INSTALLERS and not parsed.has("--prefix")


def _gate_sees(rule: Rule, invocation: Invocation) -> bool:
    """Whether the rule will match again as the program starts. The gate sees no input, and spares some callers."""
    for launcher in invocation.launchers():
        scripts = [access.path for access in launcher.accesses]
        if any(name.rpartition("/")[2] in rule.spares for name in (launcher.parsed.program, *scripts)):
            return False
    return not (rule.contains and invocation.stdin.text != UNKNOWN)


def _is_plain_client(invocation: Invocation, path_policy: PathPolicy) -> bool:
    """Such a one puts nothing else in a server's place."""
    return databases.endpoints_of(invocation, path_policy) is not None


def _may_set_work_aside(invocation: Invocation) -> bool:
    program = invocation.parsed.program
    return program in ("rm", "mv") or (program == "git" and not order.starts_nothing(invocation))


def _explained(ruling: Ruling, loss: losses.Loss) -> Ruling:
    match loss.kind:
        case "changes":
            instead = f"Run git stash in {loss.submodule} first." if loss.submodule else ruling.instead
            others = "" if loss.is_alone else ", and those to other files"
            reason = f"It would throw away the uncommitted changes to {loss.name}{others}."
            return replace(ruling, reason=reason, instead=instead)
        case "conflict":
            reason = f"It would throw away any work on the conflict in {loss.name}."
            instead = "Give up with git merge --abort or its like, or pick a side with git checkout --ours FILE."
            return replace(ruling, reason=reason, instead=instead)
        case "untracked":
            reason = f"It would overwrite {loss.name}, which git has no copy of."
            return replace(ruling, reason=reason, instead="Move that file away first.")
        case "commits":
            reason = f"It would leave the commit {loss.name} on no branch."
            return replace(ruling, reason=reason, instead="Run git branch NAME first, which keeps it.")

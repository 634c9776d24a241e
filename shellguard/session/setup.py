"""One policy, and what enforces it."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from shellguard.analysis.files import RealFiles
from shellguard.network.gateway import Gateway, Rules
from shellguard.policy import loading
from shellguard.policy.environment import PROXY_VARIABLES, clean_environment
from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.judge import Backstop, Judge
from shellguard.policy.rules.authorship import Authorship
from shellguard.policy.rules.machine import path_policy_of
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.sources import Request, are_unchanged
from shellguard.sandbox.plan import INSIDE, Guard
from shellguard.sandbox.running import Sandbox
from shellguard.sandbox.survey import Survey
from shellguard.session.git_ignore import GitIgnore
from shellguard.session.shim import real_bash
from shellguard.system import locations
from shellguard.system.paths import is_within


def identities_of(paths: Sequence[str]) -> list[int]:
    return [os.stat(path).st_ino if os.access(path, os.F_OK) else 0 for path in paths]


class Setup:
    sandbox: Sandbox
    survey: Survey
    gateway: Gateway | None = None

    def __init__(
        self, request: Request, environ: Mapping[str, str], authorship: Authorship, unstaged: Unstaged
    ) -> None:
        self.unstaged = unstaged
        self.environ = environ
        self.policy, self.sources = loading.load(request)
        self.path_policy = path_policy_of(self.policy, request, environ)
        self.path_policy.authorship = authorship
        self.bash = real_bash(environ, request.project)
        self.rules = Rules(self.path_policy, environ)
        self.notices = list(self.policy.notices)  # said once
        self.warnings: list[str] = []  # said with every command
        self.sees_reads = False  # whether the gate is told of them
        self.git_ignore = GitIgnore(self.path_policy, unstaged, self.shared_path)
        self.variables: dict[str, str] = {}
        self.names: dict[int, str] = {}
        self.mounted: list[str] = []
        self.identities: list[int] = []
        self._shims = locations.shims_dir(environ)
        self._last_cleaned: tuple[object, dict[str, str]] = None, {}
        self._judges: dict[tuple[Backstop, bool], Judge] = {}

    def is_current(self) -> bool:
        return (
            self.sandbox.is_current() and identities_of(self.mounted) == self.identities and are_unchanged(self.sources)
        )

    @property
    def hidden_paths(self) -> frozenset[str]:
        return self.survey.hidden_paths

    def needs_reads(self) -> bool:
        """Whether mounts alone would leave a hidden file readable, or let git record its mask."""
        return bool(self.survey.shortfall or self.survey.tracked)

    def guards(self) -> list[Guard]:
        """What the running sandbox should have. With no gate, only an error keeps git from recording a mask."""
        guards, tracked = self.survey.guards(), self.survey.tracked
        if tracked and self._has_only_mounts:
            return [replace(guard, is_unreadable=True) if guard.path in tracked else guard for guard in guards]
        return guards

    def gaps(self) -> list[str]:
        """What the policy asks for, and this sandbox cannot do."""
        if not (self.survey.shortfall and self._has_only_mounts):
            return []
        return [f"some hidden files may be READABLE: {self.survey.shortfall}, and there is no gate here."]

    def git_gaps(self) -> list[str]:
        if not (self.survey.tracked and self._has_only_mounts):
            return []
        return [
            f"git tracks the hidden {min(self.survey.tracked)}, and there is no gate here, so `git add -A` may "
            "fail on it. The user can mend that with `git update-index --skip-worktree`."
        ]

    @property
    def _has_only_mounts(self) -> bool:
        return self.sandbox.backend.has_mounts and not self.sandbox.has_gate

    def judge(self, *, has_gate: bool, at_gate: bool = False) -> Judge:
        """A judge that sees files as commands do."""
        backstop = (
            Backstop.GATE if has_gate else Backstop.NOTHING if self.sandbox.backend.name == "none" else Backstop.SANDBOX
        )
        if (backstop, at_gate) not in self._judges:
            self._judges[backstop, at_gate] = Judge(self._view(at_gate), backstop)
        return self._judges[backstop, at_gate]

    def _view(self, at_gate: bool) -> PathPolicy:
        confinement = self.sandbox.confinement
        view = copy.copy(self.path_policy)
        view.files = RealFiles(self.sandbox.root, lambda path: bool(view.hiding(path)) or not view.is_readable(path))
        caches = [path for path in confinement.writable if path not in view.writable]
        if not self.sandbox.backend.has_mounts:
            view.scratch = confinement.temporary
            view.sessions_own = [confinement.shared, *caches]
            view.readable = [*view.readable, confinement.shared]
        if at_gate:  # tools tidy their own caches
            private = [*confinement.stand_ins, *confinement.layered, "/var/tmp", "/run"]
            view.private = [*caches, "/dev/shm", *(private if self.sandbox.backend.has_mounts else ())]
        return view

    def shared_path(self, name: str) -> tuple[str, str]:
        """A file in the session's shared folder, as the host and as commands name it."""
        shared = self.sandbox.confinement.shared
        return f"{shared}/{name}", f"{INSIDE if self.sandbox.backend.has_mounts else shared}/{name}"

    def environment(self, environ: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
        """A command's, from its caller's and from `--env`."""
        given, cleaned = self._last_cleaned
        if given is not environ:
            cleaned = self._clean(environ)
            self._last_cleaned = environ, cleaned
        environment = {**cleaned, **self.variables, **self.policy.env.set, **variables}
        if self.sandbox.backend.name != "none":
            environment |= self.git_ignore.variables(
                self.survey.hidden_files, environment, has_gate=self.sandbox.has_gate
            )
        return environment

    def _clean(self, environ: Mapping[str, str]) -> dict[str, str]:
        cleaned = clean_environment(environ, self.policy)
        if self.policy.network.mode != "open" and self.sandbox.backend.name != "none":
            cleaned = {name: value for name, value in cleaned.items() if name not in PROXY_VARIABLES}
        if self._shims in cleaned.get("PATH", ""):  # inside, the shim would only slow bash down
            cleaned["PATH"] = ":".join(
                folder for folder in cleaned["PATH"].split(":") if not is_within(folder, self._shims)
            )
        if is_within(cleaned.get("SHELL", ""), self._shims):
            cleaned["SHELL"] = self.bash
        return cleaned

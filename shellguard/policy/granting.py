"""Stores grants for good, once it is sure that the policy will load and will then allow what was asked."""

import fcntl
import os
import time
from collections.abc import Mapping, Sequence

from msgspec import Struct

from shellguard.analysis.walker import start_state
from shellguard.policy.files.grants import grants_path, has_permission, with_permission
from shellguard.policy.files.layers import Builder
from shellguard.policy.judge import Backstop, Judge
from shellguard.policy.model import Policy, PolicyError
from shellguard.policy.permissions import Proposal
from shellguard.policy.rules.machine import path_policy_of
from shellguard.policy.sources import Request
from shellguard.policy.verdict import Permission
from shellguard.system import locations
from shellguard.system.errors import ShellguardError


class UnstorableError(ShellguardError):
    """No entry of a policy would allow just what was asked. The message says why."""


class Addition(Struct, frozen=True):
    proposal: Proposal
    rules: str  # that have asked, for the comment
    tests: tuple[str, ...] = ()  # for `tests.allow`


class Draft:
    """The file of grants as it is, and as it would be. Raises ShellguardError."""

    def __init__(self, additions: Sequence[Addition], request: Request, environ: Mapping[str, str]) -> None:
        self.path = grants_path(request)
        self._environ = environ
        before = Builder(request)
        old = before.build()
        self.old = self.new = before.sources[self.path]
        added: set[Permission] = set()
        for each in additions:
            comment = f"{time.strftime('%Y-%m-%d')}, for {each.rules}"
            tests = [Permission("tests.allow", text) for text in each.tests]
            for permission in (*each.proposal.permissions, *tests):
                if permission not in added and not has_permission(old, permission):
                    self.new = with_permission(self.new, request, permission, comment)
                    added.add(permission)
        after = Builder(request)
        after.sources[self.path] = self.new
        try:
            self._policy = after.build() if added else old
        except PolicyError as error:
            raise UnstorableError(f"the policy would not load with it ({error})") from None
        self._judges = [self._judge(policy, request) for policy in (old, self._policy)]

    def _judge(self, policy: Policy, request: Request) -> Judge:
        return Judge(path_policy_of(policy, request, self._environ), Backstop.SANDBOX)

    def objection_to(self, proposal: Proposal) -> str:
        """Why one of the additions would not do what it is for. Empty if it would."""
        for permission in proposal.permissions:
            text = str(permission.value)
            if lock := self._policy.lock_on(permission.key):
                return f"the managed policy locks {permission.key} ({lock})"
            if permission.key.startswith(("git.", "credentials.")) and not has_permission(self._policy, permission):
                return f"the policy has changed, and {permission.key} would not count"
            if permission.key == "command.allow":
                old, new = (each.text(text, start_state(self._environ, proposal.cwd)).verdict for each in self._judges)
                # As with `curl ... | sh`: an entry for `sh` would allow far more, and still not this.
                if (old, new) != ("ask", "allow"):
                    return f"no entry of command.allow would allow just `{text}`"
        return ""


def store(additions: Sequence[Addition], request: Request, environ: Mapping[str, str]) -> str:
    """All or none. Returns the file's path, or nothing if the policy has it all. Raises ShellguardError and OSError."""
    folder = os.open(locations.make_private_dir(os.path.dirname(grants_path(request))), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # against another session of the project
        draft = Draft(additions, request, environ)
        if draft.new is None or draft.new == draft.old:
            return ""
        for each in additions:
            if objection := draft.objection_to(each.proposal):
                raise UnstorableError(objection)
        locations.write_atomically(os.path.realpath(draft.path), draft.new)
    finally:
        os.close(folder)
    return draft.path

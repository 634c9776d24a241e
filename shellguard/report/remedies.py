"""What the policy, as it is now, lacks for something that was refused, and how to allow that."""

import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from urllib.parse import urlsplit

from msgspec import Struct

from shellguard.api import Checker
from shellguard.policy import display
from shellguard.policy.files.grants import has_permission
from shellguard.policy.permissions import Proposal, permissions_for
from shellguard.policy.rules.hosts import HostJudge, destination_of, split_host_port
from shellguard.policy.rules.paths import split_glob
from shellguard.policy.verdict import Permission, Verdict
from shellguard.report.activity import ApprovalRequest
from shellguard.report.objections import Objections
from shellguard.report.refusals import CONNECTION, Refusal

_SUGGEST = "shellguard policy suggest --write"


class Remedy(Struct, frozen=True):
    command: str | None  # that would allow it
    remark: str = ""


class Remedies:
    def __init__(self, checker: Checker, environ: Mapping[str, str]) -> None:
        self.checker = checker
        self._objections = Objections(checker.path_policy, environ)
        self._environ = environ

    @cached_property
    def hosts(self) -> HostJudge:
        return HostJudge(self.checker.policy)

    def of(self, refusal: Refusal) -> Remedy:
        request = refusal.request
        proposal = None
        if request or refusal.verdict == "ask":
            proposal = self.proposal(refusal.text, refusal.rule, refusal.cwd, request)
        if proposal is None:
            cause = "denied" if refusal.verdict == "deny" else "no grant fits just this"
            edit = self._edits.get(refusal.rule, f"edit {refusal.rule} in the policy")
            return Remedy(None, f"{cause}. To allow it, {edit}")
        if self.is_denied(proposal):
            return Remedy(None, "the policy denies it by now")
        if self.is_granted(proposal) or (request and request.choice == "always"):
            return Remedy(None, "it has been allowed since")
        entries = ", ".join(display.entry(each) for each in proposal.permissions if each.key != "command.allow")
        if any(each.key == "filesystem.allow_read" for each in proposal.permissions):
            entries = f"UNCOVERS A SECRET. {entries}"
        if request and request.proposal:
            return Remedy(shlex.join(["shellguard", "approve", request.id, "--always"]), entries)
        objection = self.objection_to(proposal)
        return Remedy(None, objection) if objection else Remedy(_SUGGEST, entries)

    @cached_property
    def _edits(self) -> dict[str, str]:
        """What would take each rule out of the policy, by its id."""
        policy, home = self.checker.policy, self.checker.request.home + "/"
        own = (*policy.command.ask, *policy.command.deny)
        return (
            {each.id: f"add {each.id} to command.disable" for each in policy.builtin_rules}
            | {each.id: f"add {each.id} to filesystem.disable" for each in policy.builtin_protected}
            | {each.id: "name the secret file in filesystem.allow_read" for each in policy.builtin_hidden}
            | {each.id: f"edit {each.origin.replace(home, '~/', 1)}" for each in own}
        )

    def objection_to(self, proposal: Proposal) -> str:
        """Why it is not to be suggested. A person can still grant it, by answering its own request."""
        if self.is_denied(proposal):
            return "it would lift a deny"
        return next(filter(None, map(self._objections.to, proposal.permissions)), "")

    def verdict(self, text: str, cwd: str) -> Verdict:
        return self.checker.judge.text(text, self.checker.state(self._environ, cwd))

    def proposal(self, text: str, rule: str | None, cwd: str, request: ApprovalRequest | None) -> Proposal | None:
        """The request's own. Hooks, containers and release 0.1 record none, and then `text` is judged again."""
        if request and request.proposal:
            return request.proposal
        permissions: tuple[Permission, ...] = ()
        if rule == "network.default":
            permissions = self._for_host(text)
        else:
            verdict = self.verdict(text, cwd)
            if (verdict.verdict, verdict.rule) == ("ask", rule):
                permissions = permissions_for(verdict.commands, display.deciding(verdict, text).ruling)
        proposal = Proposal(permissions, cwd, self.checker.request.policy)
        return proposal if permissions and not proposal.may_hold_secret(text) else None

    def _for_host(self, text: str) -> tuple[Permission, ...]:
        """`text` is of a connection, or is a tool's name and a URL."""
        with suppress(ValueError):
            if text.startswith(CONNECTION):
                host, port = split_host_port(text.removeprefix(CONNECTION))
            else:
                url = urlsplit(text.partition(" ")[2])
                host, port = destination_of(url.scheme, url.netloc)
            if (ruling := self.hosts.host(host, port)).verdict == "ask":
                return ruling.permissions
        return ()

    def is_denied(self, proposal: Proposal) -> bool:
        """The policy may have changed since it was made."""
        return any(self._denies(each, proposal.cwd) for each in proposal.permissions)

    def _denies(self, permission: Permission, cwd: str) -> bool:
        key, text, paths = permission.key, str(permission.value), self.checker.path_policy
        if key == "command.allow":
            return self.verdict(text, cwd).verdict == "deny"
        if key == "network.allow":
            return self.hosts.host(*split_host_port(text)).verdict == "deny"
        if key == "network.forward_ports":
            ruling = self.hosts.host("localhost", int(text))
            return ruling.verdict == "deny" and not ruling.permissions
        if key in ("filesystem.allow_write", "filesystem.allow_read"):
            path = os.path.join(paths.project, split_glob(text)[0])
            groups = [*paths.hidden.groups(path), *(paths.protected.groups(path) if key.endswith("write") else [])]
            return any(not group.pack for group in groups)
        return key.startswith("git.") and self.checker.policy.value(key) == "deny"

    def is_granted(self, proposal: Proposal) -> bool:
        return all(self._has(each, proposal.cwd) for each in proposal.permissions)

    def _has(self, permission: Permission, cwd: str) -> bool:
        text = str(permission.value)
        if permission.key == "command.allow":
            return self.verdict(text, cwd).verdict == "allow" and any(
                text in rule.match for rule in self.checker.policy.command.allow
            )
        if permission.key == "network.allow":
            return self.hosts.host(*split_host_port(text)).verdict == "allow"
        return has_permission(self.checker.policy, permission)

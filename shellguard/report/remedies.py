"""What the policy, as it is now, lacks for something that was refused."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from urllib.parse import urlsplit

from shellguard.api import Checker
from shellguard.policy import display
from shellguard.policy.files.grants import has_permission
from shellguard.policy.permissions import Proposal, permissions_for
from shellguard.policy.rules.hosts import HostJudge, destination_of, split_host_port
from shellguard.policy.rules.paths import split_glob
from shellguard.policy.verdict import Permission, Verdict
from shellguard.report.activity import ApprovalRequest
from shellguard.report.later import RunsLater
from shellguard.report.refusals import CONNECTION


class Remedies:
    def __init__(self, checker: Checker, environ: Mapping[str, str]) -> None:
        self.checker = checker
        self.search_path = environ.get("PATH", "").split(":")
        self._environ = environ

    @cached_property
    def hosts(self) -> HostJudge:
        return HostJudge(self.checker.policy)

    @cached_property
    def runs_later(self) -> RunsLater:
        """With the home folder as its root."""
        return RunsLater(self.checker.path_policy.home)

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

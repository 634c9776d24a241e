"""Finds the later entries that a managed denial leaves without effect, so that their authors are told."""

from collections.abc import Iterator
from contextlib import suppress

from shellguard.analysis.files import ImaginaryFiles
from shellguard.analysis.invocations import invocation_of
from shellguard.policy import managed
from shellguard.policy.model import Policy
from shellguard.policy.rules.budget import Budget, TooSlowError
from shellguard.policy.rules.hosts import parse_host_rule
from shellguard.policy.rules.paths import PathPolicy, split_glob
from shellguard.policy.rules.rulebook import Rulebook
from shellguard.policy.sources import Request
from shellguard.system.paths import is_within


def notices(policy: Policy, request: Request) -> Iterator[str]:
    path_policy = PathPolicy(policy, request.project, request.home, ImaginaryFiles([]))
    for origin, what, denial in (*_commands(path_policy), *_hosts(policy), *_paths(path_policy)):
        if not _is_managed(origin):
            yield f"{origin}: {what} is overridden by the managed policy ({denial})"


def _is_managed(origin: str) -> bool:
    return is_within(origin, managed.FOLDER)


def _commands(path_policy: PathPolicy) -> Iterator[tuple[str, str, str]]:
    commands = path_policy.policy.command
    denials = Rulebook([rule for rule in (*commands.deny, *commands.allow) if rule.managed], path_policy)
    for rule in (*commands.allow, *commands.ask):
        for pattern in () if rule.managed else rule.patterns[:1]:
            with suppress(TooSlowError):
                standing = denials.match(invocation_of(pattern.argv, path_policy.project), Budget()).standing
                for denial in [each for each, _ in standing if each.decision == "deny"][:1]:
                    yield rule.origin, f"command.{rule.decision}: {rule.match[0]}", denial.origin


def _hosts(policy: Policy) -> Iterator[tuple[str, str, str]]:
    for denial in policy.network.deny:
        if _is_managed(origin := policy.origin("network.deny", denial)):
            denied = parse_host_rule(denial)
            for text in policy.network.allow:
                wanted = parse_host_rule(text)
                host = wanted.target if isinstance(wanted.target, str) else wanted.target.network_address
                if denied.port in (None, wanted.port) and denied.matches(host, wanted.port, leniently=False):
                    yield policy.origin("network.allow", text), f"network.allow: {text}", origin


def _paths(path_policy: PathPolicy) -> Iterator[tuple[str, str, str]]:
    policy = path_policy.policy
    hidden, protected = path_policy.hidden, path_policy.protected
    for name, covering in (("allow_read", [hidden]), ("allow_write", [hidden, protected])):
        for text in getattr(policy.filesystem, name):
            paths = [split_glob(each)[0] for each in path_policy.patterns(text)]
            origins = [group.origin for each in covering for path in paths for group in each.groups(path)]
            if origin := next(filter(_is_managed, origins), None):
                yield policy.origin(f"filesystem.{name}", text), f"filesystem.{name}: {text}", origin

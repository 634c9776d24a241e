"""Rules on ssh's hosts, and on what runs on another machine or in a container, beyond the gate and the sandbox."""

from __future__ import annotations

from msgspec.structs import replace

from shellguard.analysis.launchers import ssh_host, ssh_options
from shellguard.analysis.report import Invocation, Remote
from shellguard.analysis.values import REMOTE_HOME, UNKNOWN, is_known, sketch
from shellguard.policy.model import Pattern
from shellguard.policy.rules.budget import Budget
from shellguard.policy.rules.matching import admits, glob_matches
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.rules.rulebook import Rulebook
from shellguard.policy.verdict import ALLOWED, Ruling, ruling_of

_GIT_TRANSPORT = ("git-upload-pack", "git-receive-pack", "git-upload-archive", "git-lfs-authenticate")


class RemoteJudge:
    def __init__(self, path_policy: PathPolicy, rules: Rulebook) -> None:
        self._path_policy, self._rules = path_policy, rules
        self._policy = path_policy.policy
        self._ssh = ssh = self._policy.ssh
        self._denied = Rulebook(ssh.denied_commands, path_policy)
        self._allowed = Rulebook(ssh.allowed_commands, path_policy)
        self._lists_commands = not ssh.allow_all_commands and bool(ssh.allowed_commands or ssh.allowed_hosts)

    def connection(self, invocation: Invocation) -> Ruling:
        """On ssh itself."""
        ssh, parsed = self._ssh, invocation.parsed
        if not parsed.operands or parsed.has("-G -V -Q"):
            return ALLOWED
        jumps = [
            hop.rpartition("@")[2].partition(":")[0].lower()
            for value in [*parsed.values("-J"), *ssh_options(parsed, "proxyjump")]
            for hop in value.split(",")
        ]
        for host in dict.fromkeys([ssh_host(parsed), parsed.operands[0].rpartition("@")[2].lower(), *jumps]):
            for glob in ssh.denied_hosts:
                if glob_matches(glob.lower(), host):
                    return self._refusal("denied_hosts", glob, f"SSH to {sketch(host)} is denied.")
        for host in (ssh_host(parsed), *jumps):
            if (
                ssh.allowed_hosts
                and is_known(host)
                and not any(glob_matches(g.lower(), host) for g in ssh.allowed_hosts)
            ):
                return self._refusal("allowed_hosts", None, f"{host} is not among the hosts that SSH may reach.")
        if invocation.runs_unknown_code and self._lists_commands:  # no gate runs on the other side
            return self._refusal("allowed_commands", None, "What this would run over SSH cannot be known.")
        return ALLOWED

    def _refusal(self, key: str, item: str | None, reason: str) -> Ruling:
        return Ruling("deny", f"ssh.{key}", self._policy.origin(f"ssh.{key}", item), reason, "Ask the user to run it.")

    def command(self, invocation: Invocation, remote: Remote, budget: Budget) -> list[Ruling]:
        """Raises TooSlowError."""
        if remote.by_ssh and (ruling := self._by_ssh_block(invocation, budget)):
            return [ruling]
        is_settled = self._ssh.allow_all_commands or self._lists_commands
        if is_settled and (remote.by_ssh or remote.is_beyond_ssh):
            return []
        asking = [rule for rule, _ in self._rules.match(invocation, budget).standing if rule.remote]
        if asking and any(self._is_spelled_out(each, budget) for each in invocation.launchers()):
            return []
        return [replace(ruling_of(rule), verdict="ask", is_undoable=False) for rule in asking]

    def _is_spelled_out(self, launcher: Invocation, budget: Budget) -> bool:
        """Whether the user allows this very command, as in `ssh db 'dropdb scratch'`."""
        return any(
            rule.decision == "allow" and rule.is_trusted and admits(pattern, launcher, self._path_policy)
            for rule, pattern in self._rules.match(launcher, budget).standing
            if pattern and _names_whole_command(pattern)
        )

    def _by_ssh_block(self, invocation: Invocation, budget: Budget) -> Ruling | None:
        if not invocation.argv and not self._ssh.inherit_deny:
            return None
        inherited = self._rules.match(_without_home(invocation), budget).standing if self._ssh.inherit_deny else []
        for rule, _ in [*self._denied.match(invocation, budget).standing, *inherited]:
            if rule.decision == "deny":
                return ruling_of(rule)
        launcher = invocation.launcher
        if (
            not self._lists_commands
            or not invocation.argv
            or (invocation.is_pure_launcher and not invocation.runs_unknown_code)
            or (invocation.parsed.program in _GIT_TRANSPORT and launcher and not launcher.remote)
        ):
            return None
        for rule, _ in self._allowed.match(invocation, budget).standing:
            return ruling_of(rule)
        if invocation.kind != "program" and not invocation.runs_unknown_code and invocation.argv[0] != "kill":
            return None
        return self._refusal("allowed_commands", None, "This is not among the commands that may run over SSH.")


def _names_whole_command(pattern: Pattern) -> bool:
    """In its operands, or in an option as with `vagrant ssh -c`."""
    words = pattern.operands or [value for values in pattern.flags.values() for value in values]
    return bool(words) and not pattern.admits_more and not words[-1].endswith("*")


def sender_of(invocation: Invocation) -> Invocation | None:
    """The command on this machine that has a remote one run."""
    return next((each for each in invocation.launchers() if not each.remote), None) if invocation.remote else None


def _without_home(invocation: Invocation) -> Invocation:
    """To the rules on this machine's files, the home over there is no known place."""
    accesses = [replace(each, path=UNKNOWN) if REMOTE_HOME in each.path else each for each in invocation.accesses]
    cwds = tuple(UNKNOWN if REMOTE_HOME in cwd else cwd for cwd in invocation.cwds)
    return replace(invocation, accesses=accesses, cwds=cwds)

"""The user's ssh settings for a host, as their own `ssh -G` works them out."""

from __future__ import annotations

import glob
import os
import pwd
import re
import shlex
import socket
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from string import Template

from msgspec import Struct

from shellguard.analysis.grammar import read
from shellguard.credentials.bindings import SourceError
from shellguard.credentials.programs import run_unchecked
from shellguard.credentials.ssh.context import ASK_USER, AgentContext
from shellguard.policy.rules.hosts import Host, normalize_host
from shellguard.policy.rules.paths import has_glob, split_glob
from shellguard.system import cache, locations

_SECONDS = 10
_SYSTEM_CONFIG = "/etc/ssh/ssh_config"
_INCLUDE = re.compile(r"(?im)^[ \t]*include[ \t=]+(.*)")
_NAME = re.compile(r"[\w.:+][\w.:+@-]*")  # `Match exec` may put a host's or a user's name into shell text
_VALUE_OPTIONS, _SWITCHES = ("-F", "-J", "-c", "-l", "-m", "-o", "-p"), ("-4", "-6", "-C")

Options = dict[str, list[str]]  # by keyword, in lower case


class HostConfig(Struct, frozen=True, kw_only=True):
    """Its paths are absolute."""

    host: Host
    port: int
    user: str
    identity_files: list[str]
    certificate_files: list[str]
    agent: str  # the path of a socket, or nothing
    known_hosts_files: list[str]
    options: Options
    chosen: Options  # those that are not ssh's defaults

    def value(self, keyword: str) -> str:
        value = self.options.get(keyword, [""])[0]
        return "" if value == "none" else value


class UserConfig:
    """Any thread may use it."""

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._command = read([locations.at_home(each, context.host_paths.home) for each in context.ssh_command])
        self._lock = threading.Lock()
        self._stamp: object = None
        self._known: dict[tuple[str, str, int | None], HostConfig] = {}

    @cached_property
    def _account(self) -> pwd.struct_passwd:
        """Ssh does not go by $HOME. A container's user may have no account, and can still sign."""
        try:
            return pwd.getpwuid(os.getuid())
        except KeyError:
            message = f"ssh does not run as the user {os.getuid()}, who has no account"
            raise SourceError(message, "Ask the user to add one to /etc/passwd.") from None

    def of(self, host: str, user: str = "", port: int | None = None) -> HostConfig:
        """Raises SourceError."""
        with self._lock:
            if (stamp := cache.stamp(self._vetted_files())) != self._stamp:
                self._stamp, self._known = stamp, {}
            if (host, user, port) not in self._known:
                self._known[host, user, port] = self._resolve(host, user, port)
            return self._known[host, user, port]

    def _vetted_files(self) -> list[str]:
        """All that ssh may read. `Match exec` in any of them runs a command."""
        folder, found = self._account.pw_dir + "/.ssh", []
        named = [self._absolute(each) for each in self._command.values("-F") if each != "none"]
        defaults = [(folder + "/config", folder), (_SYSTEM_CONFIG, os.path.dirname(_SYSTEM_CONFIG))]
        pending = [(each, folder) for each in named] if self._command.has("-F") else defaults
        while pending:
            path, base = pending.pop()
            if path not in found and path != os.devnull:
                self._vet(path)
                found.append(path)
                for pattern in (os.path.join(base, each) for each in self._included_by(path)):
                    self._vet(split_glob(pattern)[0] if has_glob(pattern) else pattern)
                    pending += [(each, base) for each in sorted(glob.glob(pattern)) or [pattern]]
        return found

    def _vet(self, path: str) -> None:
        if path != os.devnull and self._context.reach.can_write_within(path):
            raise SourceError(
                f"ssh takes settings from {path}, which the agent can write, so it is not run outside the sandbox",
                ASK_USER,
            )

    def _included_by(self, path: str) -> Iterator[str]:
        for line in _INCLUDE.findall(os.fsdecode(self._context.users_file(path))):
            try:
                names = shlex.split(line, comments=True)
            except ValueError:
                continue  # ssh will refuse the file
            for name in names:
                name = Template(name.replace("%d", self._account.pw_dir)).safe_substitute(self._context.environ)
                name = re.sub("%.", "*", name)
                # For this one keyword, ssh may go by either home.
                homes = {self._account.pw_dir, self._context.host_paths.home}
                yield from {locations.at_home(name, home) for home in homes}

    def _absolute(self, path: str) -> str:
        return os.path.join(self._context.host_paths.project, locations.at_home(path, self._account.pw_dir))

    def _dump(self, arguments: Sequence[str]) -> Options:
        context = self._context
        argv = [context.ssh_command[0], "-G", "-T", *arguments]
        finished = run_unchecked(argv, context.host_paths, context.environ, seconds=_SECONDS)
        if finished.status:
            complaint = os.fsdecode(finished.stderr).strip().partition("\n")[0].strip()
            raise SourceError(f"ssh cannot read the user's settings: {complaint}", "Ask the user to mend them.")
        options: Options = {}
        for keyword, _, value in (line.partition(" ") for line in os.fsdecode(finished.stdout).splitlines()):
            options.setdefault(keyword.lower(), []).append(value)
        return options

    def _resolve(self, alias: str, user: str, port: int | None) -> HostConfig:
        if not all(_NAME.fullmatch(each) for each in (alias, user) if each):
            raise SourceError("the remote's host or user has unusual characters", ASK_USER)
        command = self._command
        arguments = [word for flag in _VALUE_OPTIONS for value in command.values(flag) for word in (flag, value)]
        arguments += [flag for flag in _SWITCHES if command.has(flag)]
        arguments += ["-oIdentityFile=none"] if command.has("-i") else []  # as -i does, it rules the defaults out
        arguments += ["-p", str(port)] if port else []
        options = self._dump([*arguments, "--", f"{user}@{alias}" if user else alias])
        defaults = self._dump(["-F", os.devnull, "--", alias])
        try:
            name, port, user = options["hostname"][0], int(options["port"][0]), options["user"][0]
            host = normalize_host(name)
        except (KeyError, ValueError):
            raise SourceError(f"`ssh -G {alias}` names no valid host", "Ask the user to check it.") from None
        account, environ = self._account, self._context.environ
        tokens = {
            "%": "%", "d": account.pw_dir, "h": name, "i": str(account.pw_uid), "n": alias, "p": str(port), "r": user,
            "u": account.pw_name, "k": options.get("hostkeyalias", [alias])[0], "l": socket.gethostname(),
            "L": socket.gethostname().partition(".")[0],
        }  # fmt: skip

        def paths(texts: Sequence[str]) -> list[str]:
            texts = [re.sub("%(.)", lambda found: tokens.get(found[1], found[0]), each) for each in texts]
            return [self._absolute(Template(each).safe_substitute(environ)) for each in texts if each != "none"]

        agent = options.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        if variable := re.fullmatch(r"(SSH_AUTH_SOCK)|\$(\w+)", agent):
            agent = environ.get(variable[1] or variable[2]) or "none"
        lists = [*options.get("userknownhostsfile", ()), *options.get("globalknownhostsfile", ())]
        given = [locations.at_home(each, self._context.host_paths.home) for each in command.values("-i")]
        return HostConfig(
            host=host,
            port=port,
            user=user,
            identity_files=paths([*given, *options.get("identityfile", ())]),
            certificate_files=paths(options.get("certificatefile", ())),
            agent=next(iter(paths([agent])), ""),
            known_hosts_files=paths([each for line in lists for each in re.split(" (?=[/~])", line)]),
            options=options,
            chosen={keyword: values for keyword, values in options.items() if values != defaults.get(keyword)},
        )

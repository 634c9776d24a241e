"""How git's ssh is started inside: with a file of settings that says what the user's own come to for that remote."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence

from shellguard.credentials.ssh.calls import SshCall
from shellguard.credentials.ssh.context import ASK_USER, AgentContext, Launch, RefusalError, refusal
from shellguard.credentials.ssh.known_hosts import KnownHost
from shellguard.credentials.ssh.login import KEY, Logins, Server
from shellguard.credentials.ssh.wrapper import PROXY_VARIABLE
from shellguard.policy.rules.hosts import is_loopback, normalize_host
from shellguard.system import locations

# The rest names files or programs of the user's, or has no bearing on git.
_CARRIED = """addressfamily batchmode casignaturealgorithms ciphers compression connectionattempts connecttimeout
hostkeyalgorithms hostkeyalias ipqos kbdinteractiveauthentication kexalgorithms loglevel macs passwordauthentication
preferredauthentications proxycommand proxyusefdpass pubkeyacceptedalgorithms pubkeyauthentication rekeylimit
requiredrsasize sendenv serveralivecountmax serveraliveinterval stricthostkeychecking tcpkeepalive
warnweakcrypto""".split()  # noqa: SIM905


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _path(text: str) -> str:
    return _quoted(text.replace("%", "%%"))


def _is_elsewhere(host: str) -> bool:
    try:
        return not is_loopback(normalize_host(host))
    except ValueError:
        return False


class Transport:
    """Any thread may use it."""

    def __init__(self, context: AgentContext, logins: Logins) -> None:
        self._context = context
        self._logins = logins
        program = shlex.quote(context.proxy_program).replace("%", "%%")
        self._through_proxy = [f"ProxyCommand {program} '%h' %p", "ProxyUseFdpass yes"]

    def launch(self, argv: Sequence[str], foretell: Callable[[RefusalError], None]) -> Launch:
        """`foretell` gets what will keep the agent from signing. Ssh still runs, and may have another way in."""
        context, call = self._context, SshCall.of(argv)
        program, *options = (locations.at_home(word, context.host_paths.home) for word in context.ssh_command)
        variables = {PROXY_VARIABLE: context.proxy, "SHELL": "/bin/sh"}  # for our ProxyCommand
        for remote in filter(call.is_for, context.remotes()):
            try:
                server = self._logins.server_of(remote)
                known, shown_keys = self._logins.known_host(server), self._logins.shown_keys(server)
                config = context.share("config", self._config_for(server, known, shown_keys))
            except RefusalError as error:
                foretell(error)
                break
            if not known.is_listed and not shown_keys:
                foretell(self._logins.unknown_host(server, None))
            variables = {} if server.config.value("proxycommand") else variables
            return Launch([program, "-F", config, *argv[1:]], variables | {"SSH_AUTH_SOCK": context.socket})
        if context.needs_proxy and _is_elsewhere(call.host):
            return Launch([program, *options, *("-o" + each for each in self._through_proxy), *argv[1:]], variables)
        return Launch([program, *options, *argv[1:]])

    def _config_for(self, server: Server, known: KnownHost, shown_keys: Sequence[str]) -> bytes:
        context, config = self._context, server.config
        if jump := config.value("proxyjump"):
            reason = (
                f"It is reached through the jump host {jump}, and the user's key serves only the remotes' own hosts."
            )
            raise refusal(server.subject, KEY, reason, ASK_USER)
        known_hosts = context.share("known_hosts", known.as_file())
        lines = [
            f"HostName {_path(config.value('hostname'))}",
            f"Port {config.port}",
            f"User {_quoted(config.user)}",
            f"UserKnownHostsFile {_path(known_hosts)}",
            f"GlobalKnownHostsFile {os.devnull}",
            "UpdateHostKeys no",
            *(f"IdentityFile {_path(path)}" for path in shown_keys or ["none"]),
            *(f"{keyword} {value}" for keyword in _CARRIED for value in config.chosen.get(keyword, ())),
            *(f"RevokedHostKeys {_quoted(path)}" for path in config.chosen.get("revokedhostkeys", ())),
            "StrictHostKeyChecking yes",  # unless the user says otherwise: an answer could not be saved
        ]
        if variables := config.chosen.get("setenv"):
            lines.append("SetEnv " + " ".join(map(_quoted, variables)))
        if context.proxy and not config.value("proxycommand") and not is_loopback(config.host):
            lines = self._through_proxy + lines
        return os.fsencode("\n".join(lines) + "\n")

"""Which logins the agent signs: those to the project's remotes, on servers that the user knows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from shellguard.credentials.bindings import SourceError
from shellguard.credentials.ssh import keyring, keys
from shellguard.credentials.ssh.calls import SshCall
from shellguard.credentials.ssh.config import HostConfig, UserConfig
from shellguard.credentials.ssh.context import ASK_USER, AgentContext, RefusalError, refusal
from shellguard.credentials.ssh.keyring import Identity, KeyFile, UserAgent
from shellguard.credentials.ssh.known_hosts import KnownHost
from shellguard.credentials.ssh.requests import Bind
from shellguard.network.groups import HostRequest
from shellguard.policy.git.remotes import Remote
from shellguard.policy.rules.hosts import Host, spell_host

KEY = "git.login"


class Server(Struct, frozen=True):
    """Where one of the project's remotes is."""

    remote: Remote
    config: HostConfig

    @property
    def address(self) -> str:
        return spell_host(self.config.host, self.config.port)

    @property
    def subject(self) -> str:
        return f"git's login to {self.address} over SSH"


class Logins:
    """Any thread may use it. What raises RefusalError says so."""

    def __init__(self, context: AgentContext, config: UserConfig) -> None:
        self._context = context
        self._config = config

    def server_of(self, remote: Remote) -> Server:
        """Raises RefusalError."""
        try:
            return Server(remote, self._config.of(remote.raw_host, remote.user, remote.port))
        except SourceError as error:
            raise refusal(f"git's login to {remote.url}", KEY, f"{error}.", error.instead) from None

    def servers(self) -> Iterator[Server]:
        for remote in self._context.remotes():
            with suppress(RefusalError):
                yield self.server_of(remote)

    def request(self, server: Server) -> HostRequest:
        """One approval of it covers the host and the login."""
        policy = self._context.host_paths.policy
        reason = f"Git would use the user's SSH key for the project's remotes on {server.address}."
        ruling = self._context.ruling_on_key(KEY, policy.git.login, reason, ASK_USER)
        return HostRequest(f"{KEY} {server.address}", server.subject, ruling)

    def request_for(self, host: Host, port: int | None) -> HostRequest | None:
        found = (each for each in self.servers() if each.config.host == host and port in (None, each.config.port))
        return next(map(self.request, found), None)

    def known_host(self, server: Server) -> KnownHost:
        config = server.config
        contents = map(self._context.users_file, config.known_hosts_files)
        alias = config.value("hostkeyalias")
        return KnownHost(contents, alias or config.value("hostname"), None if alias else config.port)

    def unknown_host(self, server: Server, host_key: bytes | None) -> RefusalError:
        known = self.known_host(server)
        if host_key is None or not known.is_listed:
            reason = f"The host key is unknown: the user's known_hosts has none for {known.name}."
        elif known.has_revoked(host_key):
            reason = f"The host key {keys.fingerprint(host_key)} is revoked in the user's known_hosts."
        else:
            reason = f"The host key {keys.fingerprint(host_key)} is not the one that the user knows for {known.name}."
        instead = f"Ask the user to run `git ls-remote {server.remote.name}` once themselves, and to check the key."
        return refusal(server.subject, KEY, reason, instead)

    def bound_server(self, bind: Bind, call: SshCall | None) -> Server:
        """The one that a client has reached. Without `call`, its host key alone decides. Raises RefusalError."""
        proven = [each for each in self.servers() if self.known_host(each).vouches_for(bind.host_key)]
        if call is None and proven:
            return proven[0]
        if call is None:
            reason = f"The host key {keys.fingerprint(bind.host_key)} is not that of one of the project's remotes."
            raise refusal("a login over SSH", KEY, reason, ASK_USER)
        if named := [each for each in proven if call.names_repository_of(each.remote)]:
            return next((each for each in named if call.is_for(each.remote)), named[0])
        for remote in filter(call.is_for, self._context.remotes()):
            raise self.unknown_host(self.server_of(remote), bind.host_key)
        raise self._stranger(call, is_remotes_host=bool(proven))

    def _stranger(self, call: SshCall, *, is_remotes_host: bool) -> RefusalError:
        subject = f"a login to {call.host} over SSH"
        for remote, ruling in self._context.barred().items():
            if call.names_host_of(remote) and call.names_repository_of(remote):
                return RefusalError(subject, ruling)
        if call.repository is None and is_remotes_host:
            reason = "The user's key serves only git's own transfers there."
            return refusal(subject, KEY, reason, "To try the login, run `git ls-remote`. For more, ask the user.")
        place = call.host if call.repository is None else f"{call.repository} on {call.host}"
        return refusal(subject, KEY, f"{place} is not one of the project's remotes.", ASK_USER)

    def shown_keys(self, server: Server) -> list[str]:
        """The private keys that commands can read, and so use without us."""
        private = (path for path in server.config.identity_files if not path.endswith(".pub"))
        return [path for path in private if keyring.is_shown(path, self._context)]

    def identities(self, server: Server, bind: Bind | None) -> list[Identity]:
        """Raises RefusalError if ssh would be left with no key at all."""
        context, config, shown = self._context, server.config, self.shown_keys(server)
        files = [KeyFile.read(path, context) for path in config.identity_files]
        certificate_files = config.certificate_files or [each.path + "-cert.pub" for each in files]
        found = keyring.identities(
            files,
            [UserAgent(config.agent, bind)] if config.agent else [],
            keyring.certificates_in(certificate_files, context),
            only_files=config.value("identitiesonly") == "yes",
        )
        if not found and not shown:
            raise refusal(server.subject, KEY, *keyring.why_keyless(files))
        needless = {each.public for each in files if each.path in shown}
        return [each for each in found if each.blob not in needless]

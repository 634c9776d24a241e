"""Lets git use the user's login over HTTPS and plain HTTP, for the project's own remotes.

Git is told to reach those through the proxy under a name of its own, so that no other connection has its TLS opened.
When a server wants a login, a helper of ours gives git a placeholder, for which the proxy then asks the user's helper.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from shellguard.network.groups import HostRequest
from shellguard.network.interception import Destination
from shellguard.policy.git.remotes import Remote
from shellguard.policy.git.settings import including
from shellguard.policy.rules.hosts import Host, is_loopback
from shellguard.policy.verdict import Permission, Ruling
from shellguard.supervisor.logins.https_routes import Routes
from shellguard.supervisor.logins.remotes import Remotes, SessionRemotes
from shellguard.supervisor.logins.seam import Login, LoginContext
from shellguard.system import locations
from shellguard.system.digests import digest_of

if TYPE_CHECKING:
    from shellguard.credentials.bindings import Binding
    from shellguard.credentials.git_helpers import HelperLogins

_ROOTS_FILE = "git-roots.pem"
_ROOTS_VARIABLE = "GIT_SSL_CAINFO"  # it overrides git's settings


class HttpsLogins:
    """One session's. Any thread may use it."""

    def __init__(self, remotes: SessionRemotes) -> None:
        self.remotes = remotes
        self.placeholder = os.urandom(20).hex()
        self._lock = threading.Lock()
        self._from_helpers: HelperLogins | None = None

    def for_policy(self, context: LoginContext) -> Login:
        return _HttpsLogin(self, context)

    def from_helpers(self) -> HelperLogins:
        from shellguard.credentials.git_helpers import HelperLogins

        with self._lock:
            self._from_helpers = self._from_helpers or HelperLogins(self.remotes.config)
            return self._from_helpers

    def close(self) -> None:
        """Nothing outlives the process."""


class _Prepared(Struct):
    """What follows from one state of the remotes."""

    remotes: Remotes
    routes: Routes
    config: str = ""  # the path of git's, as commands name it. Empty until it is written
    is_for_lfs: bool = False
    bindings: Sequence[Binding] = ()  # none until git needs them


class _HttpsLogin(Login):
    def __init__(self, session: HttpsLogins, context: LoginContext) -> None:
        self._session = session
        self._context = context
        self._files = context.sandbox.files()
        self._lfs_folder = session.remotes.config.common_dir + "/lfs"
        self._lock = threading.Lock()
        self._prepared = _Prepared(Remotes(), Routes())

    def _current(self) -> _Prepared:
        remotes = self._session.remotes
        with self._lock:
            if (current := remotes.current()) is not self._prepared.remotes:
                self._prepared = _Prepared(current, Routes.of(current, remotes.config, self._context))
            return self._prepared

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        prepared, roots = self._current(), self._files.shared_file(_ROOTS_FILE)
        routes = prepared.routes
        if not (routes.served or routes.refused):
            return {}
        with self._lock:
            if not prepared.bindings and any(
                each.scheme == "https" and is_loopback(each.host) for each in routes.served
            ):
                prepared.bindings = self._bind(prepared)  # git reads the roots before we hear of its connection
            if routes.served and not prepared.is_for_lfs and os.path.isdir(self._lfs_folder):
                prepared.bindings = prepared.bindings or self._bind(prepared)  # LFS reads the roots before it connects
                prepared.is_for_lfs, prepared.config = True, ""
            prepared.config = prepared.config or self._write_config(prepared)
            variables = including(prepared.config, environment)
        if routes.served and (users := environment.get(_ROOTS_VARIABLE)):
            with suppress(FileExistsError):  # until a remote is first used, the user's own will do
                os.symlink(users, roots.on_host)
            variables[_ROOTS_VARIABLE] = roots.inside
        return variables

    def _write_config(self, prepared: _Prepared) -> str:
        text = prepared.routes.config(
            proxy=self._context.sandbox.network.git_proxy(),
            roots=self._files.shared_file(_ROOTS_FILE).inside,
            placeholder=self._session.placeholder,
            is_for_lfs=prepared.is_for_lfs,
        )
        return self._files.share("git-login-" + digest_of(text, 12), os.fsencode(text))

    def _request(self, served: Sequence[Remote]) -> HostRequest:
        """The one question, whether it comes up at a connection or at a login."""
        policy = self._context.host_paths.policy
        urls = " and ".join(dict.fromkeys(each.url for each in served))
        ruling = Ruling(policy.git.login, "git.login", policy.origin("git.login"))
        if ruling.verdict == "ask":
            ruling = replace(
                ruling,
                reason="Git could fetch and push there as the user, until the session ends. The login stays hidden.",
                instead="Go on with what is here, or have the user approve it or run the command.",
                lasts=True,
                permissions=(Permission("git.login", "allow"),),
            )
        return HostRequest("git.login over HTTPS", f"git's use of {urls}", ruling)

    def request_for(self, host: Host, port: int | None, ruling: Ruling, *, is_git: bool) -> HostRequest | None:
        served = self._current().routes.served if is_git and ruling.verdict == "ask" else ()
        return self._request(served) if any(each.address == (host, port) for each in served) else None

    def bindings(self, destination: Destination) -> Sequence[Binding]:
        if not destination.is_git or not (prepared := self._current()).routes.served:
            return ()
        host, port = destination.host, destination.port
        if is_loopback(host) and all(each.address != (host, port) for each in prepared.routes.served):
            return ()  # the gateway asks this of every forwarded port
        with self._lock:
            prepared.bindings = prepared.bindings or self._bind(prepared)
        return [each for each in prepared.bindings if each.serves(host, port)]

    def _bind(self, prepared: _Prepared) -> list[Binding]:
        """One for each host. It also writes the roots, without which git could not follow a remote to another."""
        from shellguard.credentials.git_binding import GitBinding
        from shellguard.credentials.trust import bundle
        from shellguard.policy.rules.reach import AgentReach

        context, served, logins = self._context, prepared.routes.served, self._session.from_helpers()
        reach = AgentReach(context.host_paths, context.environ)
        roots = [each for each in prepared.routes.roots if not reach.can_write(each)]
        content = bundle(context.authority(), context.environ, context.host_paths, roots)
        locations.write_atomically(self._files.shared_file(_ROOTS_FILE).on_host, content, 0o600, syncs=False)
        return [
            GitBinding(
                [each for each in served if each.address == address],
                placeholder=self._session.placeholder,
                asked=self._request(served),
                extra_roots=roots,
                secret_of=lambda remote: logins.get(remote, context.host_paths, context.environ),
                forget=logins.forget,
            )
            for address in dict.fromkeys(each.address for each in served)
        ]

"""Serves the agent's socket. Each refusal is a failure for the client, a note for its command, and an audit record."""

from __future__ import annotations

import socket
from collections.abc import Sequence
from contextlib import suppress

from msgspec import UNSET

from shellguard.audit.events import ConnectEvent
from shellguard.credentials.ssh import keys, login, requests, signing
from shellguard.credentials.ssh.calls import SshCall
from shellguard.credentials.ssh.config import UserConfig
from shellguard.credentials.ssh.context import ASK_USER, AgentContext, Launch, RefusalError, refusal
from shellguard.credentials.ssh.encoding import Kind, MalformedError, receive, strings, uint32, words
from shellguard.credentials.ssh.keyring import Identity
from shellguard.credentials.ssh.login import Logins, Server
from shellguard.credentials.ssh.requests import Bind, Sign, SshSig, StartProgram, UserAuth
from shellguard.credentials.ssh.signing import Signing
from shellguard.credentials.ssh.transport import Transport
from shellguard.network.callers import Caller
from shellguard.network.groups import HostRequest
from shellguard.policy import display
from shellguard.policy.model import Decision
from shellguard.policy.verdict import Ruling

_FAILURE, _SUCCESS = bytes([Kind.FAILURE]), bytes([Kind.SUCCESS])
_A_LOGIN, _A_REQUEST = "a login over SSH", "a request to the SSH agent"
_COMMENT = b"shellguard"


class Agent:
    """For one policy. Any thread may use it."""

    def __init__(self, context: AgentContext) -> None:
        config = UserConfig(context)
        self.context = context
        self.logins = Logins(context, config)
        self.signing = Signing(context, config)
        self.transport = Transport(context, self.logins)

    def serve(self, connection: socket.socket, caller: Caller, argv: Sequence[str] | None) -> None:
        """`argv` is the client's, where the system tells. It ends with an OSError once the client has gone."""
        conversation = Conversation(self, caller, argv)
        while True:
            try:
                message = receive(connection)
            except MalformedError as error:
                connection.sendall(strings(conversation.malformed(error)))
                return
            connection.sendall(strings(conversation.answer(message)))


class Conversation:
    """With one client. It can be bound to one SSH session, once."""

    def __init__(self, agent: Agent, caller: Caller, argv: Sequence[str] | None) -> None:
        self._agent = agent
        self._caller = caller
        self._call = None if argv is None else SshCall.of(argv)
        self._bind: Bind | None = None
        self._bad_bind: RefusalError | None = None
        self._server: Server | None = None

    def answer(self, message: bytes) -> bytes:
        try:
            return self._answer(requests.parse_request(message))
        except MalformedError as error:
            return self.malformed(error)
        except RefusalError as error:
            self._tell(error)
            return _FAILURE

    def malformed(self, error: MalformedError) -> bytes:
        self._tell(refusal(_A_REQUEST, login.KEY, f"The message is malformed: {error}.", "Use OpenSSH's own programs."))
        return _FAILURE

    def _answer(self, request: requests.Request) -> bytes:
        match request:
            case requests.ListKeys():
                blobs = dict.fromkeys(each.blob for each in self._listed())
                listing = b"".join(strings(blob, _COMMENT) for blob in blobs)
                return bytes([Kind.IDENTITIES_ANSWER]) + uint32(len(blobs)) + listing
            case Bind():
                return self._accept_bind(request)
            case Sign():
                return self._sign(request)
            case StartProgram():
                launch = self._launch(request)
                return _SUCCESS + words(launch.argv) + words([f"{n}={v}" for n, v in launch.variables.items()])
            case requests.SignOpenPgp(payload):
                return self._sign_with_gpg(payload)
            case requests.ChangeKeys(action):
                reason = "This agent only signs for git, and its keys cannot be changed."
                instead = "For keys of your own, start an agent: `eval $(ssh-agent)`."
                raise refusal(f"a request to {action}", login.KEY, reason, instead)
            case requests.Unsupported():
                return _FAILURE

    def _accept_bind(self, bind: Bind) -> bytes:
        """A bad one is the last word. Ssh goes on regardless, so it is explained once a key is wanted."""
        if self._bad_bind:
            return _FAILURE
        if bind.is_forwarding:
            reason = "The agent is being forwarded, and it signs nothing for another machine."
        elif self._bind not in (None, bind):
            reason = "The connection to the agent is bound to another session already."
        elif not keys.verifies(bind.host_key, bind.signature, bind.session_id):
            reason = "The server's signature of the session is not valid, or is made with SHA-1."
        else:
            self._bind = bind
            return _SUCCESS
        self._bad_bind = refusal(_A_LOGIN, login.KEY, reason, ASK_USER)
        return _FAILURE

    def _bound_server(self) -> Server:
        if self._bad_bind:
            raise self._bad_bind
        if self._bind is None:
            reason = "The client has not said which server it has reached, as OpenSSH does from 8.9 on."
            raise refusal(_A_LOGIN, login.KEY, reason, "Use git with OpenSSH 8.9 or later, or ask the user to run it.")
        self._server = self._server or self._agent.logins.bound_server(self._bind, self._call)
        return self._server

    def _listed(self) -> list[Identity]:
        logins, found = self._agent.logins, []
        if self._bind or self._bad_bind:
            try:
                return logins.identities(self._bound_server(), self._bind)
            except RefusalError as error:
                if not (self._call and self._call.has_own_key) or self._server:
                    self._tell(error)
                return []
        with suppress(RefusalError):
            found.append(self._agent.signing.identity())
        for server in logins.servers():
            with suppress(RefusalError):
                found += logins.identities(server, None)
        return found

    def _sign(self, request: Sign) -> bytes:
        match requests.parse_signed_data(request.data):
            case UserAuth() as wanted:
                identity = self._identity_for_login(wanted, request)
                permission = self._agent.logins.request(self._bound_server())
            case SshSig() as wanted:
                identity, permission = self._identity_for_commit(wanted, request), self._agent.signing.request()
            case None:
                raise refusal(_A_REQUEST, login.KEY, "The data is neither a login nor a signature of git's.", ASK_USER)
        if not self._is_permitted(permission):
            return _FAILURE
        if (signature := identity.sign(request)) is None:
            raise refusal(permission.subject, permission.ruling.rule or "", identity.why_unsigned(), ASK_USER)
        self._record("allow", permission.ruling)
        return bytes([Kind.SIGN_RESPONSE]) + strings(signature)

    def _identity_for_login(self, wanted: UserAuth, request: Sign) -> Identity:
        server, bind = self._bound_server(), self._bind
        if bind is None or wanted.session_id != bind.session_id or wanted.host_key not in (None, bind.host_key):
            reason = "The login is for another session than the one that the client has proved."
        elif wanted.user != server.config.user:
            reason = f"The project's remote logs in as {server.config.user}, not as {wanted.user}."
        else:
            for identity in self._agent.logins.identities(server, bind):
                # To log in with a certificate, ssh may ask the key behind it to sign.
                if identity.blob == request.key and keys.plain_key(wanted.key) == keys.plain_key(request.key):
                    return identity
            reason = f"The key {keys.fingerprint(request.key)} is not one that the user has for that host."
        raise refusal(server.subject, login.KEY, reason, ASK_USER)

    def _identity_for_commit(self, wanted: SshSig, request: Sign) -> Identity:
        if self._bind or self._bad_bind:
            raise signing.refused("The connection to the agent belongs to an SSH session.")
        if wanted.namespace != signing.NAMESPACE:
            raise signing.refused(f"Only git's signatures are made, and none in the namespace {wanted.namespace}.")
        identity = self._agent.signing.identity()
        if keys.plain_key(identity.blob) != keys.plain_key(request.key):
            raise signing.refused(f"The key {keys.fingerprint(request.key)} is not the user's user.signingkey.")
        return identity

    def _sign_with_gpg(self, payload: bytes) -> bytes:
        self._agent.signing.check_payload(payload)
        permission = self._agent.signing.request()
        if not self._is_permitted(permission):
            return _FAILURE
        finished = self._agent.signing.run_gpg(payload)
        self._record("allow", permission.ruling)
        return _SUCCESS + strings(finished.stdout, finished.stderr)

    def _launch(self, start: StartProgram) -> Launch:
        match start.argv[0]:
            case "ssh":
                return self._agent.transport.launch(start.argv, self._tell)
            case "ssh-keygen":
                return self._agent.signing.launch_ssh_keygen(start.argv)
            case "gpg":
                return self._agent.signing.launch_gpg(start)
        raise MalformedError("it names an unknown program")

    def _is_permitted(self, permission: HostRequest) -> bool:
        ruling = permission.ruling
        if ruling.verdict == "allow" or self._caller.permits_host(permission.scope, permission.subject, ruling):
            return True
        self._record(ruling.verdict, ruling)
        return False

    def _tell(self, error: RefusalError) -> None:
        self._caller.note(display.refusal(error.subject, error.ruling))
        self._record("deny", error.ruling, error.ruling.reason or "")

    def _record(self, verdict: Decision, ruling: Ruling, error: str = "") -> None:
        config = self._server.config if self._server else None
        event = ConnectEvent(
            host=str(config.host) if config else (self._bind and self._call and self._call.host) or UNSET,
            port=config.port if config else UNSET,
            credential=ruling.rule or UNSET,
            path=self._server.remote.path if self._server else UNSET,
            verdict=verdict,
            rule=ruling.rule,
            error=error[:300] or UNSET,
        )
        self._agent.context.trail.write([event], self._caller.id)

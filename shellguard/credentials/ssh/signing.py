"""Signs commits and tags with the key that the user's git settings name, and with no other."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from shellguard.credentials.bindings import SourceError
from shellguard.credentials.programs import Finished, run_unchecked
from shellguard.credentials.ssh import keyring, keys
from shellguard.credentials.ssh.config import UserConfig
from shellguard.credentials.ssh.context import AgentContext, Launch, RefusalError, refusal
from shellguard.credentials.ssh.keyring import Identity, KeyFile, UserAgent
from shellguard.credentials.ssh.requests import StartProgram
from shellguard.network.groups import HostRequest
from shellguard.system import locations

KEY = "git.signing"
NAMESPACE = "git"
_SUBJECT = "signing with the user's key"
_ASK_USER = "Ask the user to sign it."
_ANY_HOST = "signing.invalid"  # what holds for it is what the user has set for every host
_GPG_SECONDS = 60  # pinentry may ask for a passphrase
_GPG_SIGNS = ["--status-fd=2", "-bsau"]
_GPG_SETTINGS = ("gpg.conf", "gpg-agent.conf", "common.conf", "scdaemon.conf")
_NAMES_A_KEY = re.compile(rb"\s[\w@.-]+\s+AAAA")
_OBJECT = rb"(?:[0-9a-f]{40}|[0-9a-f]{64})"
_COMMIT_OR_TAG = re.compile(
    rb"tree %b\n(?:parent %b\n)*author .*\ncommitter .*\n|object %b\ntype \w+\ntag .*\ntagger .*\n" % ((_OBJECT,) * 3)
)


def refused(reason: str, instead: str = _ASK_USER) -> RefusalError:
    return refusal(_SUBJECT, KEY, reason, instead)


def _is_same(path: str, other: str) -> bool:
    return "\0" not in path and os.path.realpath(path) == os.path.realpath(other)


class Signing:
    """Any thread may use it."""

    def __init__(self, context: AgentContext, config: UserConfig) -> None:
        self._context = context
        self._config = config
        self._settings = settings = context.settings
        self._literal = keys.blob_in(os.fsencode(settings.signing_key.removeprefix("key::")))
        self._path = self._absolute(settings.signing_key)

    def _absolute(self, path: str) -> str:
        paths = self._context.host_paths
        return os.path.join(paths.project, locations.at_home(path, paths.home))

    def request(self) -> HostRequest:
        policy = self._context.host_paths.policy
        reason = "Git would sign commits and tags with the user's key."
        ruling = self._context.ruling_on_key(KEY, policy.git.signing, reason, _ASK_USER)
        return HostRequest(KEY, _SUBJECT, ruling)

    def identity(self) -> Identity:
        """The user's SSH key for signing. Raises RefusalError."""
        context = self._context
        if self._settings.signing_format != "ssh":
            raise refused("The user's git settings named no SSH key for signing when the session began.")
        file = KeyFile("", self._literal, None, False) if self._literal else KeyFile.read(self._path, context)
        sockets = [context.environ.get("SSH_AUTH_SOCK", "")]
        with suppress(SourceError):
            sockets.append(self._config.of(_ANY_HOST).agent)
        agents = [UserAgent(path) for path in dict.fromkeys(sockets) if path]
        certificates = [file.public] if file.public else []
        for identity in keyring.identities([file], agents, certificates, only_files=True):
            return identity
        raise refused(*keyring.why_keyless([file]))

    def launch_ssh_keygen(self, argv: Sequence[str]) -> Launch:
        """Raises RefusalError."""
        context, arguments = self._context, list(argv[1:])
        at = arguments.index("-f") + 1 if "-f" in arguments[:-1] else 0
        path = self._absolute(arguments[at]) if at else ""
        if arguments[:2] == ["-Y", "sign"]:
            # Git writes a key that its settings spell out to a file of this name.
            is_users = ".git_signing_key_tmp" in path if self._literal else _is_same(path, self._path)
            if is_users and not self._is_shown():
                public = keys.line_of(self.identity().blob) + b"\n"
                arguments[at] = arguments[at] if self._literal else context.share("signing-key", public)
                return Launch(["ssh-keygen", *arguments], {"SSH_AUTH_SOCK": context.socket})
            return Launch([self._settings.signing_program, *arguments])
        signers = self._settings.allowed_signers and self._absolute(self._settings.allowed_signers)
        group = context.host_paths.hiding(signers) if signers and _is_same(path, signers) else None
        if group and group.pack:  # it holds public keys, and lies in ~/.ssh by custom
            lines = filter(_NAMES_A_KEY.search, context.users_file(signers).splitlines())
            arguments[at] = context.share("allowed-signers", b"\n".join([*lines, b""]))
        return Launch(["ssh-keygen", *arguments])

    def _is_shown(self) -> bool:
        """Whether commands can read the private key, and so sign without us."""
        return not self._literal and keyring.is_shown(self._path.removesuffix(".pub"), self._context)

    def launch_gpg(self, start: StartProgram) -> Launch:
        """Raises RefusalError."""
        arguments, settings = start.argv[1:], self._settings
        has_own_keys = start.gnupg_home not in ("", self._context.environ.get("GNUPGHOME"))
        if arguments[:2] != _GPG_SIGNS or has_own_keys or not self._context.host_paths.hiding(self._gnupg_home()):
            return Launch([settings.signing_program, *arguments])
        if arguments[2:] != [settings.signing_key]:
            reason = f"Git asks for {' '.join(arguments[2:])}, but the user's settings name {settings.signing_key}."
            raise refused(reason, "Sign with that key, or point GNUPGHOME at keys of your own.")
        return Launch([])

    def _gnupg_home(self) -> str:
        return os.path.realpath(self._absolute(self._context.environ.get("GNUPGHOME") or "~/.gnupg"))

    def check_payload(self, payload: bytes) -> None:
        """Raises RefusalError."""
        if self._settings.signing_format != "openpgp":
            raise refused("The user's git settings name no OpenPGP key for signing.")
        if not _COMMIT_OR_TAG.match(payload):
            raise refused("Only commits and tags are signed.")
        for path in (f"{self._gnupg_home()}/{name}" for name in _GPG_SETTINGS):
            if self._context.reach.can_write(path):
                raise refused(f"gpg takes settings from {path}, which the agent can write, so it is not run outside.")

    def run_gpg(self, payload: bytes) -> Finished:
        """For a payload that has been checked and allowed. Raises RefusalError."""
        context, settings = self._context, self._settings
        argv = [settings.signing_program, *_GPG_SIGNS, settings.signing_key]
        try:
            finished = run_unchecked(argv, context.host_paths, context.environ, payload, _GPG_SECONDS)
        except SourceError as error:
            raise refused(f"{error}.", error.instead) from None
        lines = finished.stderr.splitlines(keepends=True)
        if finished.status:
            said = [os.fsdecode(line).strip() for line in lines if line.strip() and not line.startswith(b"[GNUPG:]")]
            instead = "If the key has a passphrase, ask the user to unlock it by signing something in their terminal."
            raise refused(f"The user's gpg has failed: {said[-1] if said else f'status {finished.status}'}.", instead)
        return Finished(0, finished.stdout, b"".join(line for line in lines if line.startswith(b"[GNUPG:]")))

"""Conversations with the SSH agent. Its user has no OpenPGP key, so it starts only `ssh -G`, for one fixed remote."""

from contextlib import suppress
from pathlib import Path

import ssh_messages as made
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from ssh_messages import FETCH, HOST, LOGIN, SESSION, SIGNING, STRANGER, blob

from fuzz_targets import Target
from fuzz_targets.sockets import ScriptedSocket
from shellguard.credentials.ssh import keys
from shellguard.credentials.ssh.encoding import Kind, Reader, strings, words
from shellguard.credentials.ssh.requests import Bind
from shellguard.credentials.ssh.wrapper import LAUNCH, OPENPGP_SIGN

_NEXT = b"<next>"  # separates the messages of an input
_PROOF = strings(SESSION, keys.sign(HOST, SESSION, 0)) + b"\0"  # how a bind to the remote ends, if not forwarded


def _check_signature(request: bytes, signature: bytes, binds: list[bytes]) -> None:
    """A client that has proved its server gets that login. Any other gets only a commit's signature."""
    fields = Reader(request[1:])
    fields.string()
    data = fields.string()
    if binds:
        assert all(each.endswith(_PROOF) for each in binds)
        assert data.startswith(strings(SESSION) + b"\x32" + strings(b"git", b"ssh-connection"))
    else:
        assert data.startswith(b"SSHSIG" + strings(b"git"))
    assert keys.verifies(blob(LOGIN if binds else SIGNING), signature, data)


def _seeds() -> list[list[bytes]]:
    others = [ec.generate_private_key(ec.SECP384R1()), rsa.generate_private_key(65537, 1024), STRANGER]
    proofs = [Bind(blob(key), SESSION, keys.sign(key, SESSION, 4), False).encoded() for key in others]
    certified = Bind(made.certificate(), SESSION, keys.sign(HOST, SESSION, 0), False).encoded()
    programs = [
        [*FETCH[:1], "-p", "22", "-oIdentityFile=a", *FETCH[1:]],
        FETCH,
        ["ssh-keygen", "-Y", "sign", "-f", "~/.ssh/signing"],
        ["gpg", "--status-fd=2", "-bsau", "key"],
    ]
    return [
        *([proof, made.LIST, made.login()] for proof in [made.bind(), certified, *proofs]),
        *([made.LIST, made.extension(LAUNCH, words(argv) + strings(b""))] for argv in programs),
        [made.bind(), made.login(host=None), made.commit(), made.bind(is_forwarding=True), made.login()],
        [made.LIST, made.commit(), made.login(), made.extension(OPENPGP_SIGN, strings(b"tree"))],
    ]


def ssh(folder: Path) -> Target:
    agent = made.agent_in(folder)
    private = [key.private_bytes_raw() for key in (LOGIN, SIGNING)]

    def run(data: bytes) -> bool:
        requests = data.split(_NEXT)[:6]
        with ScriptedSocket().say(strings(*requests)) as client, suppress(ConnectionError):
            agent.serve(client, made.Caller(), FETCH if len(data) % 2 else None)
        assert not any(key in client.sent and key not in data for key in private)
        answers, binds, is_accepted = Reader(client.sent), [], False
        for request in requests:
            answer = Reader(answers.string())
            kind = Kind(answer.byte())
            is_accepted |= kind != Kind.FAILURE
            if kind == Kind.SIGN_RESPONSE:
                _check_signature(request, answer.string(), binds)
            elif kind == Kind.SUCCESS and request.startswith(made.extension(b"session-bind@openssh.com", b"")):
                binds.append(request)
        answers.end()
        return is_accepted

    return Target(run, [_NEXT.join(each) for each in _seeds()])

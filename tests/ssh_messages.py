"""An SSH agent with dummy keys, and messages for it, for its tests and for the fuzzer."""

import random

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519
from users import User

from shellguard.audit.trail import Trail
from shellguard.credentials.ssh import keys
from shellguard.credentials.ssh.agent import Agent
from shellguard.credentials.ssh.context import AgentContext
from shellguard.credentials.ssh.encoding import Kind, strings, uint32
from shellguard.credentials.ssh.requests import Bind
from shellguard.policy.git.key_settings import KeySettings
from shellguard.policy.git.remotes import Remote
from shellguard.policy.rules.reach import AgentReach

HOST, STRANGER, LOGIN, SIGNING, AUTHORITY = (
    ed25519.Ed25519PrivateKey.from_private_bytes(random.Random(seed).randbytes(32)) for seed in range(5)
)
SESSION = b"s" * 32
FETCH = ["ssh", "git@forge.test", "git-upload-pack 'team/own.git'"]
FAILURE, SUCCESS, LIST = (bytes([kind]) for kind in (Kind.FAILURE, Kind.SUCCESS, Kind.REQUEST_IDENTITIES))


def blob(key):
    return keys.blob_of(key.public_key())


def line(key):
    return keys.line_of(blob(key)).decode()


def saved(key):
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    return key.private_bytes(*formats)


def bind(key=HOST, session=SESSION, *, signer=None, is_forwarding=False):
    return Bind(blob(key), session, keys.sign(signer or key, session, 0), is_forwarding).encoded()


def signing_of(key, data):
    return bytes([Kind.SIGN_REQUEST]) + strings(blob(key), data) + uint32(0)


def login(key=LOGIN, session=SESSION, user=b"git", service=b"ssh-connection", host=HOST, named=None, more=b""):
    method = b"publickey-hostbound-v00@openssh.com" if host else b"publickey"
    data = strings(session) + b"\x32" + strings(user, service, method) + b"\1"
    return signing_of(key, data + strings(b"ssh-ed25519", blob(named or key), *([blob(host)] if host else [])) + more)


def commit(key=SIGNING, namespace=b"git"):
    return signing_of(key, b"SSHSIG" + strings(namespace, b"", b"sha512", bytes(64)))


def certificate(*, names=(b"forge.test",), kind=serialization.SSHCertificateType.HOST, until=2**40, by=AUTHORITY):
    builder = serialization.SSHCertificateBuilder().public_key(HOST.public_key()).type(kind)
    builder = builder.valid_principals(list(names)).valid_after(0).valid_before(until)
    return keys.blob_in(builder.sign(by).public_bytes())


def extension(name, body):
    return bytes([Kind.EXTENSION]) + strings(name) + body


class Caller:
    id = "command"

    def __init__(self):
        self.notes = ""

    def permits_host(self, host, subject, ruling):
        return False

    def note(self, text):
        self.notes += text


def agent_in(folder):
    user = User(folder)
    known, key = user.write(".ssh/known_hosts", f"forge.test {line(HOST)}\n"), user.write(".ssh/key", saved(LOGIN))
    config = f"IdentityFile {key}\nUserKnownHostsFile {known}\nGlobalKnownHostsFile /dev/null\nIdentityAgent none\n"
    paths = user.path_policy("git: {login: allow, signing: allow}")
    context = AgentContext(
        host_paths=paths,
        reach=AgentReach(paths, user.environ),
        environ=user.environ,
        trail=Trail([], session="test", project=str(user.project)),
        settings=KeySettings(signing_format="ssh", signing_key=str(user.write(".ssh/signing", saved(SIGNING)))),
        ssh_command=["ssh", "-F", str(user.write(".ssh/config", config))],
        remotes=lambda: [Remote.parse("origin", "git@forge.test:team/own.git")],
        barred=dict,
        socket="/socket",
        proxy="",
        needs_proxy=False,
        proxy_program="/proxy",
        write_shared=lambda name, content: f"/shared/{name}",
    )
    return Agent(context)

"""The agent's answers to clients that OpenSSH would never be."""

import os
import random
import socket
import time

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from ssh_messages import (
    AUTHORITY,
    FAILURE,
    FETCH,
    HOST,
    LIST,
    LOGIN,
    SESSION,
    SIGNING,
    STRANGER,
    Caller,
    agent_in,
    bind,
    blob,
    certificate,
    commit,
    extension,
    line,
    login,
    saved,
)

from shellguard.credentials.ssh import keys
from shellguard.credentials.ssh.agent import Agent, Conversation
from shellguard.credentials.ssh.calls import SshCall
from shellguard.credentials.ssh.encoding import MAX_MESSAGE, Kind, Reader, receive, strings, uint32, words
from shellguard.credentials.ssh.known_hosts import KnownHost
from shellguard.credentials.ssh.requests import Bind
from shellguard.policy.git.key_settings import KeySettings, plain_ssh
from shellguard.policy.git.remotes import Remote
from shellguard.policy.git.settings import Setting


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    return agent_in(tmp_path_factory.mktemp("user").resolve())


def converse(agent, messages, argv=FETCH):
    """The last answer, and the notes."""
    caller = Caller()
    conversation = Conversation(agent, caller, argv)
    return [conversation.answer(each) for each in messages][-1], caller.notes


@pytest.mark.parametrize(
    ("messages", "key", "argv"),
    [
        ([bind(), login()], LOGIN, FETCH),
        ([bind(), bind(), login(host=None)], LOGIN, FETCH),
        ([bind(), login()], LOGIN, None),
        ([commit()], SIGNING, ["ssh-keygen"]),
    ],
)
def test_what_is_signed(agent, messages, key, argv):
    answer, notes = converse(agent, messages, argv)
    assert (answer[0], notes) == (Kind.SIGN_RESPONSE, "")
    signature, request = Reader(Reader(answer[1:]).string()), Reader(messages[-1][1:])
    assert (signature.string(), request.string()) == (b"ssh-ed25519", blob(key))
    key.public_key().verify(signature.string(), request.string())


REFUSED = {
    "unbound": ([login()], "has not said which server"),
    "forwarded": ([bind(is_forwarding=True), login()], "being forwarded"),
    "forwarded, then bound": ([bind(STRANGER, b"t", is_forwarding=True), bind(), login()], "being forwarded"),
    "bound, then forwarded": ([bind(), bind(is_forwarding=True), login()], "being forwarded"),
    "bound twice": ([bind(), LIST, bind(STRANGER, b"t"), login(session=b"t", host=None)], "another session already"),
    "forged proof": ([bind(signer=STRANGER), login()], "is not valid"),
    "another server": ([bind(STRANGER), login(host=STRANGER)], "not the one that the user knows"),
    "another session": ([bind(), login(session=b"t" * 32)], "for another session"),
    "another host in the data": ([bind(), login(host=STRANGER)], "for another session"),
    "another user": ([bind(), login(user=b"root")], "logs in as git, not as root"),
    "another service": ([bind(), login(service=b"other")], "neither a login"),
    "more data": ([bind(), login(more=b"x")], "neither a login"),
    "the signing key logs in": ([bind(), login(SIGNING)], "not one that the user has"),
    "another key in the data": ([bind(), login(named=SIGNING)], "not one that the user has"),
    "the login key signs": ([commit(LOGIN)], "not the user's user.signingkey"),
    "another namespace": ([commit(namespace=b"file\x1b")], "namespace file\\x1b"),
    "a commit in a session": ([bind(), commit()], "belongs to an SSH session"),
    "gpg without a key": ([extension(b"openpgp-sign@shellguard", strings(b"tree"))], "no OpenPGP key"),
    "empty": ([b""], "malformed"),
    **{f"change {kind}": ([bytes([kind])], "cannot be changed") for kind in (17, 18, 19, 20, 21, 22, 23, 25, 26)},
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_refused(agent, case):
    messages, cause = REFUSED[case]
    answer, notes = converse(agent, messages)
    assert (answer, cause in notes) == (FAILURE, True), notes


def test_a_user_without_an_account_can_still_sign(agent, monkeypatch):
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    without = Agent(agent.context)
    assert converse(without, [commit()])[0][0] == Kind.SIGN_RESPONSE
    assert "has no account" in converse(without, [bind(), login()])[1]


def test_an_unknown_server_is_shown_no_keys(agent):
    for argv in (None, ["ssh", "elsewhere.test"]):
        answer, notes = converse(agent, [bind(STRANGER), LIST], argv)
        assert (answer[1:], "one of the project's remotes" in notes) == (uint32(0), True)


def test_a_message_past_the_limit_ends_the_connection_unread(agent):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(uint32(MAX_MESSAGE + 1))
        agent.serve(ours, caller := Caller(), FETCH)
        assert (receive(theirs), "longer than 256 KiB" in caller.notes) == (FAILURE, True)


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.choice((0, 1, 1, 4, 999))] = chance.choice((b"", b"\0", b"\xff" * 4, chance.randbytes(1)))
    return bytes(data)


def test_damaged_messages_get_an_answer_and_no_other_login(agent):
    chance, others = random.Random(19), [ec.generate_private_key(ec.SECP384R1()), rsa.generate_private_key(65537, 2048)]
    proofs = [Bind(blob(key), SESSION, keys.sign(key, SESSION, 4), False).encoded() for key in others]
    proofs += [bind(), Bind(certificate(), SESSION, keys.sign(HOST, SESSION, 0), False).encoded()]
    programs = (FETCH, ["ssh-keygen", "-Y", "sign", "-f", "key"], ["gpg", "--status-fd=2", "-bsau", "key"])
    launches = [extension(b"launch@shellguard", words(argv) + strings(b"")) for argv in programs]
    for _ in range(1500):
        assert (
            converse(agent, [mutated(chance.choice([*proofs, *launches, commit(), LIST]), chance)])[0][0]
            in Kind.__members__.values()
        )
    for _ in range(500):
        damaged = mutated(login(), chance)
        answer = converse(agent, [bind(), damaged])[0]
        if answer[0] == Kind.SIGN_RESPONSE:  # the flags and the algorithm's name are the client's to choose
            assert (strings(SESSION) in damaged, strings(b"git") in damaged, blob(HOST) in damaged) == (True,) * 3
    for _ in range(300):
        if (damaged := mutated(bind(), chance)) != bind():
            assert converse(agent, [damaged, login()])[0][0] != Kind.SIGN_RESPONSE


def test_damaged_key_files_are_no_keys_or_the_same_key():
    chance = random.Random(19)
    for _ in range(500):
        content = mutated(saved(LOGIN), chance)
        keys.public_part(content)
        try:
            key = keys.load_private(content)
        except keys.PassphraseError:
            continue
        assert key is None or isinstance(key, ed25519.Ed25519PrivateKey)


def test_rsa_with_sha1_is_neither_made_nor_believed():
    key = rsa.generate_private_key(65537, 2048)
    weak = strings(b"ssh-rsa", key.sign(SESSION, padding.PKCS1v15(), hashes.SHA1()))
    assert (keys.sign(key, SESSION, 0), keys.verifies(blob(key), weak, SESSION)) == (None, False)
    assert all(keys.verifies(blob(key), keys.sign(key, SESSION, flag), SESSION) for flag in (2, 4))


@pytest.mark.parametrize(
    ("text", "port", "is_known"),
    [
        ("forge.test KEY", 22, True),
        ("\ufeffFORGE.test\tKEY a comment\r\n", 22, True),
        ("broken\n@revoked\n|1|x KEY\nother.test,*.te?t KEY", 22, True),
        ("# forge.test KEY", 22, False),
        ("*.test,!forge.* KEY", 22, False),
        ("[f]orge.test KEY", 22, False),
        ("[forge.test]:2222 KEY", 22, False),
        ("[forge.test]:2222 KEY", 2222, True),
        ("forge.test KEY", 2222, True),
        ("forge.test KEY\n[forge.test]:2222 OTHER", 2222, False),
        ("forge.test KEY\n@revoked * KEY", 22, False),
        ("@cert-authority forge.test KEY", 22, False),
        ("@unknown forge.test KEY", 22, False),
    ],
)
def test_known_hosts(text, port, is_known):
    content = text.replace("KEY", line(HOST), 2).replace("OTHER", line(STRANGER)).encode()
    assert KnownHost([content], "Forge.test", port).vouches_for(blob(HOST)) == is_known


def test_host_certificates():
    trusting = f"@cert-authority *.test {line(AUTHORITY)}\n"
    known, good = KnownHost([trusting.encode()], "forge.test", 22), certificate()
    bad = [
        certificate(names=[b"other.test"]),
        certificate(kind=serialization.SSHCertificateType.USER),
        certificate(until=int(time.time()) - 1),
        certificate(by=STRANGER),
        good.replace(strings(blob(AUTHORITY)), strings(strings(b"ssh-ed25519", b"short"))),
        certificate(names=[b"other.test"]).replace(b"other.test", b"forge.test"),
    ]
    assert [known.vouches_for(each) for each in (good, *bad)] == [True, *[False] * len(bad)]
    for key in (AUTHORITY, HOST):
        assert not KnownHost([os.fsencode(f"{trusting}@revoked * {line(key)}")], "forge.test", 22).vouches_for(good)


@pytest.mark.parametrize(
    ("arguments", "is_signed"),
    [
        (["-o", "SendEnv=GIT_PROTOCOL", "git@forge.test", "git-receive-pack '/team/own.git'"], True),
        (["git@forge.test", "git-lfs-authenticate team/own.git upload"], True),
        (["git@forge.test", "git-upload-pack 'team/other.git'"], False),
        (["git@forge.test", "git-upload-pack 'team/own.git'; id"], False),
        (["git@forge.test", "git-lfs-transfer team/own.git ;id"], False),
        (["git@forge.test", "git-upload-pack\nteam/own.git"], False),
        (["git@forge.test", "git-upload-pack 'team/own.git"], False),
        (["-L", "1:db:5432", *FETCH[1:]], False),
        (["-T", "git@forge.test"], False),
        ([], False),
    ],
)
def test_the_guard_rail_on_sshs_arguments(agent, arguments, is_signed):
    assert (converse(agent, [bind(), login()], ["ssh", *arguments])[0] != FAILURE) == is_signed


def test_a_call_is_matched_to_its_remote_as_git_spells_it():
    call = SshCall.of(["ssh", "-p", "2222", "git@::1", "git-upload-pack '~me/my own.git'"])
    assert call.is_for(Remote.parse("origin", "ssh://git@[::1]:2222/~me/my%20own.git"))
    assert not call.is_for(Remote.parse("origin", "ssh://git@[::1]/~me/my%20own.git"))


def test_settings_that_an_agent_could_write_name_no_key_and_no_program():
    def settings(*rows):
        return KeySettings.of([Setting(*row) for row in rows], lambda path: path.startswith("/project"))

    key = ("user.signingkey", "ABCD")
    assert settings(("global", "/project/dotfiles/gitconfig", *key)).signing_format == ""
    found = settings(("local", "/project/.git/config", *key), ("local", "/project/.git/config", "gpg.program", "sh"))
    assert (found.signing_format, found.signing_program) == ("openpgp", "gpg")
    assert (
        settings(("global", "/home/.gitconfig", *key), ("global", "/etc/x", "gpg.format", "x509")).signing_format == ""
    )


def test_only_ssh_with_options_is_a_plain_command():
    assert plain_ssh('/usr/bin/ssh -i "$HOME/my key"') == ["/usr/bin/ssh", "-i", "$HOME/my key"]
    assert not any(map(plain_ssh, ("", "plink", "A=1 ssh", "ssh -i $(key)", "ssh -i $KEY", "ssh; id", "ssh '")))

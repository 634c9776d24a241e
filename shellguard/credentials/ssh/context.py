"""What the agent gets from its session, and how it refuses."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from zlib import crc32

from msgspec import Struct

from shellguard.audit.trail import Trail
from shellguard.policy.git.key_settings import KeySettings
from shellguard.policy.git.remotes import Remote
from shellguard.policy.model import Decision, PolicyError
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.rules.reach import AgentReach
from shellguard.policy.sources import read_file
from shellguard.policy.verdict import Permission, Ruling

ASK_USER = "Ask the user to run this command."
_MAX_FILE = 16 * 1024 * 1024


class RefusalError(Exception):
    def __init__(self, subject: str, ruling: Ruling) -> None:
        super().__init__(subject)
        self.subject = subject
        self.ruling = ruling


def refusal(subject: str, key: str, reason: str, instead: str) -> RefusalError:
    """One that no value of the policy's `key` would lift."""
    return RefusalError(subject, Ruling("deny", key, "shellguard", reason, instead))


class Launch(Struct, frozen=True):
    """What a wrapper is to become."""

    argv: list[str]  # none: it is to hand over its input, for gpg to sign outside
    variables: dict[str, str] = {}


class AgentContext(Struct, frozen=True, kw_only=True, eq=False):
    """For one policy. The paths of `socket` and `proxy_program` are as commands name them."""

    host_paths: PathPolicy
    reach: AgentReach
    environ: Mapping[str, str]  # the caller's, as it is outside the sandbox
    trail: Trail
    settings: KeySettings
    ssh_command: Sequence[str]  # the program and the options that the user has git run
    remotes: Callable[[], Sequence[Remote]]  # those over SSH that may use the login
    barred: Callable[[], Mapping[Remote, Ruling]]  # those that have been added
    socket: str
    proxy: str  # a URL, if the network has one
    needs_proxy: bool  # nothing else gets out
    proxy_program: str
    write_shared: Callable[[str, bytes], str]  # puts a file where commands can read it, and returns their path for it

    def ruling_on_key(self, key: str, decision: Decision, reason: str, if_denied: str) -> Ruling:
        """On a use of the user's key, for which the policy's `key` says `decision`. An approval lasts the session."""
        instead = if_denied if decision == "deny" else "Ask the user to approve it."
        origin, permissions = self.host_paths.policy.origin(key), (Permission(key, "allow"),)
        return Ruling(decision, key, origin, reason, instead, lasts=True, permissions=permissions)

    def share(self, kind: str, content: bytes) -> str:
        return self.write_shared(f"{kind}-{crc32(content):08x}", content)

    def users_file(self, path: str) -> bytes:
        """Its content. Nothing if it cannot be read, or if an agent could have written it."""
        with suppress(PolicyError):
            return b"" if self.reach.can_write(path) else read_file(path, _MAX_FILE) or b""
        return b""

    def is_shown(self, path: str) -> bool:
        """Whether commands can read a file of the host's."""
        paths, real = self.host_paths, os.path.realpath(path)
        is_there = os.path.isfile(real) and not paths.is_scratch(real)
        return is_there and paths.is_readable(real) and not paths.hiding(real) and not paths.hiding(path)

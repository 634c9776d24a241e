"""What a client asks of the supervisor."""

from __future__ import annotations

import os
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from shellguard.session.launches import VARIABLE, launch_of
from shellguard.session.limits import Resources


@lru_cache(maxsize=1)  # an agent sends the same one with nearly every command
def _decoded(environment: tuple[tuple[bytes, bytes], ...]) -> dict[str, str]:
    return {os.fsdecode(name): os.fsdecode(value) for name, value in environment}


class ClientRequest(msgspec.Struct, dict=True):
    arguments: list[str]
    environment: dict[bytes, bytes]
    cwd: str
    umask: int
    pid: int
    numbers: list[int]
    on_terminal: list[int]
    ignored_signals: list[int]
    terminal_modes: Any = None
    terminal_size: Any = None
    limits: dict[int, tuple[int, int]] = {}
    # From `shellguard run` and the interactive shell.
    is_private: bool = False
    prompts: bool = False
    judged_as: str = ""
    policy: str = ""
    project: str = ""
    original: str = ""
    parent: int = 0  # a process that the session must not outlive
    options: dict[str, tuple[Any, str]] = {}
    variables: dict[str, str] = {}
    approve: str = "console"

    @cached_property
    def environ(self) -> dict[str, str]:
        """Shared between requests, so not to be changed."""
        return _decoded(tuple(self.environment.items()))

    @cached_property
    def resources(self) -> Resources:
        return Resources.of(self.pid, self.limits)

    def as_launched(self) -> ClientRequest:
        """With the options of the `shellguard launch` that started the agent, if one did."""
        if self.is_private or VARIABLE.encode() not in self.environment:
            return self
        launch = launch_of(self.environ)
        names = ("policy", "original", "options", "variables", "approve")
        return msgspec.structs.replace(self, **{name: getattr(launch, name) for name in names})

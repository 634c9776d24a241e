"""What `shellguard launch` asks of every command and hook of the agent that it has started."""

from collections.abc import Mapping
from typing import Any

import msgspec

from shellguard.system.errors import ShellguardError

VARIABLE = "SHELLGUARD_LAUNCH"  # names a file in the state folder


class LaunchSettings(msgspec.Struct, frozen=True, kw_only=True):
    """An upgrade may come while the agent runs, so the file of an earlier release must still be read."""

    policy: str = ""
    original: str = ""
    options: dict[str, tuple[Any, str]] = {}
    variables: dict[str, str] = {}
    approve: str = "console"
    temporary: str = ""  # the folder that the agent and its commands share
    owner: int = 0


def launch_of(environ: Mapping[str, str]) -> LaunchSettings:
    if not environ.get(VARIABLE):
        return LaunchSettings()
    try:
        with open(environ[VARIABLE], "rb") as file:
            return msgspec.json.decode(file.read(), type=LaunchSettings)
    except (OSError, msgspec.DecodeError):
        raise ShellguardError(
            "the `shellguard launch` that started this agent has ended. Start the agent again."
        ) from None

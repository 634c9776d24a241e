"""Chooses and starts a back end."""

import sys
from collections.abc import Sequence
from importlib import import_module

from shellguard.policy.model import Policy
from shellguard.sandbox.bwrap.backend import Bubblewrap
from shellguard.sandbox.plan import Backend, Confinement, Guard, SandboxError, UnavailableError
from shellguard.sandbox.running import Sandbox

_CLASSES = {
    "bwrap": "bwrap.backend.Bubblewrap",
    "landlock": "landlock.backend.Landlock",
    "seatbelt": "seatbelt.backend.Seatbelt",
    "none": "unconfined.Unconfined",
}


def named(name: str) -> Backend:
    if name not in _CLASSES:
        raise SandboxError(f"the {name} back end cannot serve as a shell. Use `shellguard run --backend container`.")
    module, _, class_name = _CLASSES[name].rpartition(".")
    backend: Backend = getattr(import_module(f"shellguard.sandbox.{module}"), class_name)()
    return backend


def names(setting: str) -> list[str]:
    """The back ends to try for `sandbox.backend`, in order."""
    return [setting] if setting != "auto" else ["seatbelt"] if sys.platform == "darwin" else ["bwrap", "landlock"]


def check_enforces(backend: Backend, policy: Policy) -> None:
    if gaps := backend.gaps(policy):
        key, why = gaps[0]
        raise UnavailableError(f"The {backend.name} back end cannot enforce {key} ({policy.origin(key)}): {why}.")


def start(
    backend: Backend,
    confinement: Confinement,
    guards: Sequence[Guard],
    filters: tuple[bytes, bytes],
    beside: int | None,
) -> Sandbox:
    try:
        return Sandbox(backend, confinement, guards, filters, beside)
    except SandboxError as error:
        if not isinstance(backend, Bubblewrap) or "overlay" not in str(error):
            raise
    backend.uses_overlays = False  # bwrap before 0.10, or a file system that cannot be one's upper layer
    return Sandbox(backend, confinement, guards, filters, beside)

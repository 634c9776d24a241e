"""Chooses a back end."""

import sys
from importlib import import_module

from shellguard.policy.model import Policy
from shellguard.sandbox.backend import Backend
from shellguard.sandbox.plan import SandboxError, UnavailableError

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


def can_stand_in_for_project(setting: str) -> bool:
    """Whether a session may be started with another folder mounted at the project's path."""
    return named(names(setting)[0]).has_mounts


def check_enforces(backend: Backend, policy: Policy) -> None:
    if gaps := backend.gaps(policy):
        key, why = gaps[0].key, gaps[0].why
        raise UnavailableError(f"The {backend.name} back end cannot enforce {key} ({policy.origin(key)}): {why}.")

"""The targets of `scripts/fuzz.py`. Each is a function that takes a scratch folder, and returns a `Target`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
_BY_MODULE = {
    "policies": ["bash", "arguments", "policy"],
    "protocol": ["protocol", "native"],
    "network": ["proxy", "dns"],
    "opened_http": ["http", "graphql", "websocket"],
    "ssh_agent": ["ssh"],
    "agents": ["claude", "codex", "script", "gemini", "opencode", "database", "trail"],
}
TARGETS = {name: module for module, names in _BY_MODULE.items() for name in names}


@dataclass(frozen=True)
class Target:
    run: Callable[[bytes], bool]  # returns whether the input was accepted. Any exception is a finding
    seeds: list[bytes]  # each is accepted


def load(name: str, folder: Path) -> Target:
    """It imports only what that target needs, because instrumenting a module is slow."""
    return getattr(import_module(f"{__name__}.{TARGETS[name]}"), name)(folder)

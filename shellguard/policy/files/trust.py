"""The record of which project policies their user has read and accepted."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

from shellguard.policy.model import PolicyError
from shellguard.system import locations

_VERSION = 1


def store_path(state_dir: str) -> str:
    return os.path.join(state_dir, "trust.json")


def digest(contents: Mapping[str, bytes]) -> str:
    """One hash for a project file and every file that it extends."""
    hashes = [[path, hashlib.sha256(content).hexdigest()] for path, content in sorted(contents.items())]
    return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()


def trusted_digests(content: bytes | None, path: str) -> dict[str, str]:
    try:
        store: Any = json.loads(content) if content is not None else {"version": _VERSION, "files": {}}
        if store["version"] == _VERSION:
            return dict(store["files"])
        problem = f"it has version {store['version']}, and this shellguard reads version {_VERSION}"
    except (ValueError, KeyError, TypeError, RecursionError):
        problem = "it is damaged"
    raise PolicyError(f"{path}: cannot read the trust store: {problem}. Remove it, and trust each project again.")


def record(path: str, digests: Mapping[str, str]) -> None:
    locations.write_atomically(path, json.dumps({"version": _VERSION, "files": digests}, indent=1).encode() + b"\n")

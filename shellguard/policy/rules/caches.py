"""The folders of which a sandbox has a private copy, and which their tools fill again."""

import re
from collections.abc import Sequence
from functools import cache

import msgspec

from shellguard.analysis.report import Access, absolute
from shellguard.analysis.values import UNKNOWN, sketch
from shellguard.policy.rules.deletes import locate
from shellguard.policy.rules.paths import PathPolicy
from shellguard.system.cache import shipped_yaml
from shellguard.system.paths import is_within


class _Tool(msgspec.Struct, frozen=True):
    folder: list[str]
    downloads: list[str] = []
    programs: list[str] = []


@cache
def _default_folders() -> list[str]:
    folders = ["$CACHE"]
    for tool in msgspec.convert(shipped_yaml("tools/caches.yaml"), list[_Tool]):
        if (folder := tool.folder[-1]).startswith("~/"):
            folders += [f"{folder}/{name}" for name in tool.downloads] if tool.programs else [folder]
    return folders


def clears_cache(access: Access, cwds: Sequence[str], path_policy: PathPolicy) -> bool:
    sandbox = path_policy.policy.sandbox
    may_be_real = sandbox.bind_host_cache or sandbox.backend == "none" or sandbox.unavailable != "refuse"
    if access.action not in ("delete", "alter") or may_be_real:
        return False
    paths = [absolute(access.path, cwd) for cwd in cwds]
    follows = access.action == "alter"
    return all(
        UNKNOWN not in path and _is_cache(locate(path, path_policy, follows=follows), path_policy) for path in paths
    )


def _is_cache(path: str, path_policy: PathPolicy) -> bool:
    # All that a glob or an unknown name can mean is in this folder.
    folder = re.sub(r"(?s)/[^/]*[*?[\u2026].*", "", sketch(path))
    real = (path_policy.project, *path_policy.writable)
    holds_real = any(is_within(each, folder or "/") for each in (*real, path_policy.home))
    if holds_real or any(is_within(path, each) for each in real):
        return False
    return any(is_within(path, each) for each in path_policy.sessions_own) or path_policy.covers(
        _default_folders(), path
    )

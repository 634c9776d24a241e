"""Gets the policy that applies, from the cache when none of its files has changed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache

import msgspec

from shellguard.policy import managed
from shellguard.policy.agent_homes import moved_homes
from shellguard.policy.model import Policy, PolicyError
from shellguard.policy.sources import EXTENSIONS, Request, Sources, are_unchanged, is_file_name
from shellguard.system import cache, locations
from shellguard.system.paths import is_within


def policy_name(name: str, base: str) -> str:
    """A template's name as it is, or a file's as an absolute path."""
    is_file = is_file_name(name) or name.endswith((*EXTENSIONS, ".rules"))  # Codex's, so that the error can say so
    return os.path.normpath(os.path.join(base, name)) if is_file else name


def request_for(
    environ: Mapping[str, str],
    cwd: str,
    *,
    policy: str | None = None,
    project: str | None = None,
    base: str = "",
    original: str = "",
    options: Mapping[str, tuple[object, str]] | None = None,
    may_be_gone: bool = False,
) -> Request:
    """What the arguments, or else the SHELLGUARD_ variables, ask for. `base` is where a relative policy is."""
    policy = policy_name(policy or environ.get("SHELLGUARD_POLICY", ""), base or cwd)
    project = project or environ.get("SHELLGUARD_PROJECT")
    root = os.path.realpath(os.path.join(cwd, project)) if project else locations.project_root(cwd)
    if not (may_be_gone or os.path.isdir(root)):
        raise PolicyError(
            f"the project {root} is not a folder. If it has been moved, start again in its new place, "
            "and correct --project or SHELLGUARD_PROJECT."
        )
    settings = dict(options or {})
    if mode := environ.get("SHELLGUARD_MODE", "").lower():
        if mode not in ("build", "plan"):
            raise PolicyError(f'SHELLGUARD_MODE must be build or plan, not "{mode}"')
        settings.setdefault("sandbox.mode", (mode, "SHELLGUARD_MODE"))
    folders = locations.home(environ), locations.config_dir(environ), locations.state_dir(environ)
    moved = moved_homes(environ, root, base or cwd, original)
    return Request(root, *folders, policy, settings, original, moved_homes=moved)


def require_narrow_root(request: Request) -> None:
    if is_within(os.path.realpath(request.home), request.project) or request.project == os.path.realpath("/tmp"):
        raise PolicyError(
            f"{request.project} cannot be the project, because everything in it would be writable. "
            "Start in a project's folder, or name one in SHELLGUARD_PROJECT."
        )


def load(request: Request) -> tuple[Policy, Sources]:
    """The policy, and the files whose change would change it. Raises PolicyError."""

    def build() -> tuple[bytes, Sources]:
        from shellguard.policy.files.layers import Builder

        builder = Builder(request)
        policy = builder.build()
        try:
            return msgspec.msgpack.encode(policy), builder.sources
        except UnicodeEncodeError as error:
            message = "a policy's text, and the path to it, must be valid UTF-8"
            raise managed.broken(message) if is_within(error.object, managed.FOLDER) else PolicyError(message) from None

    code = [os.path.join(os.path.dirname(__file__), name) for name in ("", "files", "rules")]
    policies = locations.data_dir("policies")
    folders = [policies, os.path.join(policies, "credentials"), locations.data_dir("grammar"), *code]
    shipped = cache.stamp(entry.path for folder in folders for entry in os.scandir(folder) if entry.is_file())
    key = f"policy {msgspec.structs.replace(request, moved_homes={})!r}"  # those are filled in after loading
    packed, sources = cache.cached(key, shipped, build, lambda stored: are_unchanged(stored[1]))
    return _unpacked(packed), sources


@lru_cache(maxsize=1)  # a supervisor loads the same one for each call of a hook
def _unpacked(packed: bytes) -> Policy:
    return msgspec.msgpack.decode(packed, type=Policy)


class BatchLoader:
    """Loads the policies of many projects, for requests that differ in nothing else.

    Building one takes as long as hundreds of verdicts, so the projects with no files of their own share it. Nothing is
    cached on disk, where each project would leave a file.
    """

    def __init__(self) -> None:
        self._shared: tuple[Policy, Sources] | None = None

    def load(self, request: Request) -> tuple[Policy, Sources]:
        """Raises PolicyError."""
        from shellguard.policy.files.layers import Builder

        is_plain = not _has_own_files(request)
        if is_plain and self._shared:
            return self._shared
        builder = Builder(request)
        policy = builder.build()
        # A credential's file is named from the project's root.
        if is_plain and not any(source.file for each in policy.credentials.values() for source in each.sources):
            self._shared = policy, builder.sources
        return policy, builder.sources


def _has_own_files(request: Request) -> bool:
    """Whether the project has a policy file that counts, grants, or a file that is kept from before git changed it."""
    from shellguard.policy.files.grants import grants_path
    from shellguard.policy.files.kept import KeptReader
    from shellguard.policy.files.layers import project_policy

    sources: Sources = {}
    KeptReader(request, sources).read(grants_path(request))
    has_state = any(content is not None for content in sources.values())
    return has_state or (not request.policy and project_policy(request.project) is not None)

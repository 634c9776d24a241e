"""The places of a real project on this machine."""

from __future__ import annotations

import os
from collections.abc import Mapping

from shellguard.analysis.files import RealFiles
from shellguard.analysis.windows import WindowsFiles, shell_path
from shellguard.policy.agent_homes import guarded_homes
from shellguard.policy.git.clones import Clones
from shellguard.policy.git.repositories import Tracked, git_directories
from shellguard.policy.model import Policy
from shellguard.policy.rules.authorship import Authorship, MarkedAuthorship, Marks, Suspects
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.rules.registry_files import files_with_logins, registry_kinds, settings_files
from shellguard.policy.sources import Request
from shellguard.system import locations
from shellguard.system.paths import ancestors, is_within

_STATE_ENTRIES = (
    "audit", "authored", "cache", "clones", "hooks", "kept", "launches", "logs", "projects", "sessions", "trust.json",
    "undo", "untracked",
)  # fmt: skip


def _around(state: str, project: str) -> list[str]:
    """The state folder or, if it holds the project as a review run's copy, all of it but that and the shims."""
    if not is_within(project, state) or project == state:
        return [state]
    later = [os.path.join(state, name) for name in _STATE_ENTRIES]
    above = [folder for folder in ancestors(os.path.dirname(project)) if is_within(folder, state)]
    beside = [entry.path for folder in above for entry in os.scandir(folder) if entry.name != "shim"]
    return [path for path in dict.fromkeys([*later, *beside]) if not is_within(project, path)]


def _exposed_installation(path_policy: PathPolicy) -> list[str]:
    """Our own folders that a command could otherwise write. One that holds the project cannot be shut."""
    folders = [shell_path(path) for path in locations.installation()]
    return [
        folder
        for folder in folders
        if any(is_within(folder, place) for place in (path_policy.project, *path_policy.writable))
        and (is_within(folder, path_policy.project) or not is_within(path_policy.project, folder))
    ]


def _is_grants(path: str, request: Request) -> bool:
    """Its folder is protected already, and so the first grant calls for no new sandbox."""
    return is_within(os.path.realpath(path), os.path.join(os.path.realpath(request.config_dir), "projects"))


def path_policy_of(
    policy: Policy, request: Request, environ: Mapping[str, str], authorship: Authorship | None = None
) -> PathPolicy:
    project = request.project
    git_dirs = git_directories(project)
    own = {
        **guarded_homes(environ, request.moved_homes),
        "GIT": git_dirs,
        "CONFIG": [locations.xdg(environ, "XDG_CONFIG_HOME", ".config")],
        "CACHE": [locations.xdg(environ, "XDG_CACHE_HOME", ".cache")],
        "DATA": [locations.xdg(environ, "XDG_DATA_HOME", ".local/share")],
        "STATE": _around(os.path.realpath(request.state_dir), project),
        "POLICY": [request.config_dir, *(path for path in policy.files if not _is_grants(path, request))],
    }
    is_tracked = Tracked(project, suspects := Suspects(request.state_dir))
    marks = Marks(request.state_dir, "authored")
    authorship = authorship or MarkedAuthorship(marks)
    authorship.marks = marks
    clones = Clones(request.state_dir, project)
    secret_keys = [
        f"network.{name}" for name in ("proxy_url", "http_proxy_url") if "@" in getattr(policy.network, name)
    ]
    own["PROXY_POLICY"] = [path for key in secret_keys if not is_tracked(path := policy.origin(key).rpartition(":")[0])]
    # All that may be hidden, for `allow_read` to uncover. Which of them are depends on what is writable.
    own["REGISTRY_LOGINS"] = [file.path for kind in registry_kinds(policy) for file in settings_files(kind, environ)]
    files = WindowsFiles() if os.name == "nt" else RealFiles()
    own = {name: [shell_path(path) for path in paths] for name, paths in own.items()}
    path_policy = PathPolicy(
        policy,
        shell_path(project),
        shell_path(request.home),
        files,
        own,
        is_tracked=is_tracked,
        suspect=suspects.add,
        authorship=authorship,
        is_cloned=clones.hold,
        note_clone=clones.note,
    )
    own["INSTALLATION"] = _exposed_installation(path_policy)
    own["REGISTRY_LOGINS"] = [shell_path(file.path) for file in files_with_logins(path_policy, environ)]
    files.is_secret = path_policy.is_secret
    return path_policy

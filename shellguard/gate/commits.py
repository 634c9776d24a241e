"""The last check that no mask is recorded: of a new commit, as git is about to move a ref to it.

Git builds some commits from an index that it never saves, or saves only afterwards.
"""

from __future__ import annotations

import os
import re

from shellguard.gate.events import Watched
from shellguard.gate.masks import Masks, git_command
from shellguard.policy.git.index import read_entries, scratch_repository
from shellguard.policy.git.repositories import Repository
from shellguard.policy.sources import read_file
from shellguard.policy.verdict import Ruling


def is_ref(path: str) -> bool:
    """An index may lie in a project whose own path has such a folder."""
    return path.endswith("/HEAD") or ("/refs/" in path and not path.endswith(("/index", "/index.lock")))


def weigh_commit(watched: Watched, masks: Masks, pid: int, path: str) -> Ruling | None:
    """Why `path.lock` may not become the ref `path`, if so."""
    if git_command(pid) not in ("commit", "stash"):
        return None
    repository = masks.repository(pid)
    if not masks.sizes and not any(each.startswith(repository.root + "/") for each in watched.hidden_paths):
        return None
    commit = (read_file(path + ".lock") or b"").strip()
    wrong = _wrongly_recorded(masks, repository, commit.decode()) if re.fullmatch(rb"[0-9a-f]{40,64}", commit) else []
    if not wrong:
        return None
    path_policy = watched.judge.path_policy
    group = next(iter(path_policy.hidden.groups(wrong[0])), None)
    reason = f"{wrong[0]} is hidden, so it would be recorded as empty or deleted. Nothing was committed."
    instead = "Stage with `git add`, then run `git commit` with neither -a nor a path."
    return Ruling("deny", group.id if group else None, group.origin if group else "", reason, instead)


def _wrongly_recorded(masks: Masks, repository: Repository, commit: str) -> list[str]:
    pathspecs = masks.pathspecs(repository)
    if not pathspecs or not os.path.isdir(repository.git_dir):
        return []
    with scratch_repository(repository.git_dir) as scratch:
        hidden = masks.hidden(repository, scratch.changed_by(commit, pathspecs))
        if not hidden:
            return []
        blobs = scratch.blobs_in(commit, list(hidden))
    staged = read_entries(repository.git_dir, pathspecs)
    return [
        path for name, path in hidden.items() if (masks.is_mask(path, blobs[name]) if name in blobs else name in staged)
    ]

"""The last check that no mask is recorded: of a new commit, as git is about to move a ref to it.

Git builds some commits from an index that it never saves, or saves only afterwards.
"""

import os
import re

from shellguard.gate.context import GateContext
from shellguard.gate.events import Change, git_command
from shellguard.gate.git.masks import Masks, hidden_among, hidden_pathspecs, repository_of
from shellguard.policy.git.index import read_entries, scratch_repository
from shellguard.policy.git.repositories import Repository
from shellguard.policy.sources import read_file
from shellguard.policy.verdict import Ruling

_MAX_REF = 65  # bytes: a SHA-256 in hexadecimal, and a newline


def refusal_of_commit(rename: Change, masks: Masks, context: GateContext) -> Ruling | None:
    """Why a lock file may not become the ref that it is for, if so."""
    if git_command(rename.process) not in ("commit", "stash"):
        return None
    repository = repository_of(rename.process, context)
    has_hidden = bool(masks.sizes) or repository.root in context.files.folders_with_hidden
    if not (has_hidden and os.path.isfile(rename.source) and os.path.getsize(rename.source) <= _MAX_REF):
        return None
    commit = (read_file(rename.source) or b"").strip()
    if not re.fullmatch(rb"[0-9a-f]{40,64}", commit):
        return None
    if not (wrong := _wrongly_recorded(commit.decode(), repository, masks, context)):
        return None
    group = next(iter(context.path_policy.hidden.groups(wrong[0])), None)
    reason = f"{wrong[0]} is hidden, so it would be recorded as empty or deleted. Nothing was committed."
    instead = "Stage with `git add`, then run `git commit` with neither -a nor a path."
    return Ruling("deny", group.id if group else None, group.origin if group else "", reason, instead)


def _wrongly_recorded(commit: str, repository: Repository, masks: Masks, context: GateContext) -> list[str]:
    pathspecs = hidden_pathspecs(repository, context)
    if not pathspecs or not os.path.isdir(repository.git_dir):
        return []
    with scratch_repository(repository.git_dir) as scratch:
        hidden = hidden_among(scratch.changed_by(commit, pathspecs), repository, context)
        if not hidden:
            return []
        blobs = scratch.blobs_in(commit, list(hidden))
    staged = read_entries(repository.git_dir, pathspecs)
    return [
        path for name, path in hidden.items() if (masks.is_mask(path, blobs[name]) if name in blobs else name in staged)
    ]

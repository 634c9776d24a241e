"""Stops git from setting uncommitted work aside when it could not bring it back.

To do that, git reverts every changed file. If one of them is read-only here, it dies after reverting the others.
"""

from __future__ import annotations

import os

from shellguard.analysis.grammar import Reading
from shellguard.analysis.report import Invocation
from shellguard.policy.git_index import head_of, scratch_repository
from shellguard.policy.places import Places
from shellguard.policy.repositories import Repository, holds, pathspecs
from shellguard.policy.verdict import Ruling


def _reverts_to_index(reading: Reading) -> bool:
    """As pre-commit does."""
    return reading.subcommands == ["checkout"] and reading.operands == ["."]


def _reverts_to_head(invocation: Invocation) -> bool:
    """As a stash does, an autostash, and a merge that has failed."""
    reading = invocation.reading
    match [*reading.subcommands, *reading.operands]:
        case ["stash", "push", _, *_] if "save" not in invocation.argv:  # whose operands are a message, not paths
            return False
        case ["stash"] | ["stash", "push", *_]:
            return not reading.has("-p --patch -S --staged --pathspec-from-file")
        case ["stash", "create", "autostash"]:
            return True
        case ["reset", *_]:
            return reading.has("--hard")
        case ["read-tree", *_]:
            return reading.has("--reset") and reading.has("-u")
    return False


def would_stop_half_way(invocation: Invocation, places: Places) -> list[Ruling]:
    reading = invocation.reading
    if reading.program != "git" or reading.is_harmless:
        return []
    to_index, to_head = _reverts_to_index(reading), _reverts_to_head(invocation)
    if not (to_index or to_head):
        return []
    work_tree = reading.values("--work-tree") or [invocation.environment().get("GIT_WORK_TREE", "")]
    folder = os.path.realpath(os.path.join(invocation.cwds[0], *reading.directories, *work_tree))
    repository = Repository.around(folder, places.project)
    if repository.root != places.project or (to_index and folder != places.project):
        return []
    for name, kind in _uncommitted(repository, places, with_staged=to_head).items():
        path = os.path.join(repository.root, name)
        if group := places.protecting(path) or (places.hiding(path) if kind == "staged" else None):
            reason = f"{path} has {kind} changes and is read-only, so git would revert only the other files."
            instead = (
                "Name the other files, as in `git stash push -- FILE...`, or ask the user to commit or stash that one."
            )
            if to_index:
                instead = "Stage that file first, or ask the user to stash it."
            return [Ruling("deny", group.id, group.origin, reason, instead)]
    return []


def _uncommitted(repository: Repository, places: Places, *, with_staged: bool) -> dict[str, str]:
    """The files that may be guarded and have changes, each with "staged" or "unstaged"."""
    entries = repository.entries(places.protected) | repository.entries(places.hidden)
    if not entries:
        return {}
    guarded = (*pathspecs(places.protected, repository.root), *pathspecs(places.hidden, repository.root))
    head = head_of(repository.root) if with_staged else None
    with scratch_repository(repository.git_dir, repository.read_index()) as scratch:
        touched = scratch.touched_in(repository.root, guarded)
        staged = scratch.staged_since(head, guarded) if head else []
    paths = {name: os.path.join(repository.root, name) for name in [*touched, *staged]}
    edited = [name for name in touched if name in entries and not holds(entries, name, paths[name])]
    changes = dict.fromkeys(edited, "unstaged") | dict.fromkeys(staged, "staged")
    return {name: kind for name, kind in changes.items() if os.path.isfile(paths[name])}

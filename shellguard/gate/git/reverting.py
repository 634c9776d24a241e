"""Stops git from setting uncommitted work aside when it could not bring it back.

To do that, git reverts every changed file. If one of them is read-only here, it dies after reverting the others.
"""

from __future__ import annotations

import os

from shellguard.analysis.grammar import ParsedArgs
from shellguard.analysis.report import Invocation
from shellguard.policy.git.index import head_of, scratch_repository
from shellguard.policy.git.repositories import Repository, holds, pathspecs
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling


def _reverts_to_index(parsed: ParsedArgs) -> bool:
    """As pre-commit does."""
    return parsed.subcommands == ["checkout"] and parsed.operands == ["."]


def _reverts_to_head(invocation: Invocation) -> bool:
    """As a stash does, an autostash, and a merge that has failed."""
    parsed = invocation.parsed
    match [*parsed.subcommands, *parsed.operands]:
        case ["stash", "push", _, *_] if "save" not in invocation.argv:  # whose operands are a message, not paths
            return False
        case ["stash"] | ["stash", "push", *_]:
            return not parsed.has("-p --patch -S --staged --pathspec-from-file")
        case ["stash", "create", "autostash"]:
            return True
        case ["reset", *_]:
            return parsed.has("--hard")
        case ["read-tree", *_]:
            return parsed.has("--reset") and parsed.has("-u")
    return False


def partial_revert(invocation: Invocation, path_policy: PathPolicy) -> Ruling | None:
    """Why this start of git would stop half way, if so."""
    parsed = invocation.parsed
    if parsed.program != "git" or parsed.is_harmless:
        return None
    to_index, to_head = _reverts_to_index(parsed), _reverts_to_head(invocation)
    if not (to_index or to_head):
        return None
    work_tree = parsed.values("--work-tree") or [invocation.environment().get("GIT_WORK_TREE", "")]
    folder = os.path.realpath(os.path.join(invocation.cwds[0], *parsed.directories, *work_tree))
    repository = Repository.around(folder, path_policy.project)
    if repository.root != path_policy.project or (to_index and folder != path_policy.project):
        return None
    for name, kind in _uncommitted(repository, path_policy, with_staged=to_head).items():
        path = os.path.join(repository.root, name)
        if group := path_policy.protecting(path) or (path_policy.hiding(path) if kind == "staged" else None):
            reason = f"{path} has {kind} changes and is read-only, so git would revert only the other files."
            instead = (
                "Name the other files, as in `git stash push -- FILE...`, or ask the user to commit or stash that one."
            )
            if to_index:
                instead = "Stage that file first, or ask the user to stash it."
            return Ruling("deny", group.id, group.origin, reason, instead)
    return None


def _uncommitted(repository: Repository, path_policy: PathPolicy, *, with_staged: bool) -> dict[str, str]:
    """The files that may be guarded and have changes, each with "staged" or "unstaged"."""
    entries = repository.entries(path_policy.protected) | repository.entries(path_policy.hidden)
    if not entries:
        return {}
    guarded = (*pathspecs(path_policy.protected, repository.root), *pathspecs(path_policy.hidden, repository.root))
    head = head_of(repository.root) if with_staged else None
    with scratch_repository(repository.git_dir, repository.read_index()) as scratch:
        touched = scratch.touched_in(repository.root, guarded)
        staged = scratch.staged_since(head, guarded) if head else []
    paths = {name: os.path.join(repository.root, name) for name in [*touched, *staged]}
    edited = [name for name in touched if name in entries and not holds(entries, name, paths[name])]
    changes = dict.fromkeys(edited, "unstaged") | dict.fromkeys(staged, "staged")
    return {name: kind for name, kind in changes.items() if os.path.isfile(paths[name])}

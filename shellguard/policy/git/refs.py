"""Whether a name is a branch, a tag or a remote's branch, read from a repository's files without running git."""

import re

from shellguard.analysis.files import Files
from shellguard.analysis.report import absolute
from shellguard.system.paths import ancestors

# What git-check-ref-format(1) forbids.
_MALFORMED = re.compile(r"(?:^|/)(?:[./]|$)|\.\.|\.lock(?:/|$)|\.$|@\{|[\x00-\x20\x7f~^:?*[\\]")
_OBJECT_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_NAMESPACES = ("refs/heads/", "refs/tags/", "refs/remotes/")


def is_well_formed(name: str) -> bool:
    return not _MALFORMED.search(name)


def is_ref(name: str, directory: str, files: Files) -> bool:
    """Whether the repository around `directory` has that ref. False too if its refs cannot be read."""
    if not is_well_formed(name) or (store := _ref_store(directory, files)) is None:
        return False
    refs = [name] if name.startswith("refs/") else [namespace + name for namespace in _NAMESPACES]
    if any(re.match(_OBJECT_ID, files.script(f"{store}/{ref}") or "") for ref in refs):
        return True
    packed = files.script(store + "/packed-refs") or ""
    return any(f" {ref}\n" in packed for ref in refs)


def _ref_store(directory: str, files: Files) -> str | None:
    """The folder that holds the refs. A submodule's or a linked worktree's `.git` only points to it."""
    for folder in ancestors(directory):
        git_dir = absolute(".git", folder)
        if pointer := files.script(git_dir):
            git_dir = absolute(pointer.removeprefix("gitdir:").strip(), folder)
        elif not files.exists(git_dir):
            git_dir = folder
            if not (files.exists(git_dir + "/HEAD") and files.is_directory(git_dir + "/refs")):
                continue
        return absolute((files.script(git_dir + "/commondir") or ".").strip(), git_dir)
    return None

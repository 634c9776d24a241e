"""What a delete, or a recursive change of modes, would hit."""

import re
from collections.abc import Iterator
from enum import Enum
from fnmatch import fnmatchcase

from shellguard.analysis.report import Access, Invocation, absolute
from shellguard.analysis.values import UNKNOWN, Glob, escape_glob, known_prefix
from shellguard.policy.rules.paths import SCRATCH, PathPolicy, has_glob
from shellguard.system.paths import is_within

_HISTORY = ("objects", "refs", "logs", "HEAD", "packed-refs")


class Target(Enum):
    EXPENDABLE = "expendable"
    UNKNOWN = "unknown"
    OUTSIDE = "outside"
    PROJECT = "project"
    HISTORY = "history"
    PROJECT_CONTENT = "project content"


def targets(invocation: Invocation, path_policy: PathPolicy) -> Iterator[Target]:
    for access in invocation.accesses:
        if access.action in ("delete", "alter"):
            follows = access.action == "alter" or invocation.parsed.program == "shred"
            for cwd in invocation.cwds:
                yield _target(access, cwd, path_policy, follows)


def locate(path: str, path_policy: PathPolicy, *, follows: bool) -> str:
    """The file that a program touches. Unless it `follows` links, that is the link itself."""
    folder, _, name = path.rpartition("/")
    if follows or name in ("", ".", "..") or ("\\" in name and path_policy.files.ignores_case):  # Windows's separator
        return path_policy.files.resolve(path)
    return f"{path_policy.files.resolve(folder or '/').rstrip('/')}/{name}"


def _target(access: Access, cwd: str, path_policy: PathPolicy, follows: bool) -> Target:
    path = absolute(access.path, cwd)
    if UNKNOWN in path:
        folder = path_policy.files.resolve(known_prefix(path).rpartition("/")[0] or "/")
        could_be_inside = path_policy.is_writable(folder) or any(
            is_within(p, folder) for p in (*path_policy.writable, SCRATCH)
        )
        return Target.UNKNOWN if could_be_inside or path.startswith(UNKNOWN) else Target.OUTSIDE
    if not isinstance(access.path, Glob):
        return _classify(locate(path, path_policy, follows=follows), [], access.recursive, path_policy)
    pattern = absolute(access.path.pattern, escape_glob(cwd))
    names, globs = path.rstrip("/").split("/"), pattern.rstrip("/").split("/")
    first = next((n for n, (name, glob) in enumerate(zip(names, globs, strict=False)) if glob != escape_glob(name)), 0)
    if ".." in globs[first:] or not first:
        return _classify(path_policy.files.resolve(path), [], access.recursive, path_policy)
    if follows or globs[first + 1 :] or path.endswith("/"):  # what it matches may be links that lead elsewhere
        for match in path_policy.files.matches(pattern):
            if not path_policy.is_writable(locate(match, path_policy, follows=follows)):
                return Target.OUTSIDE
    return _classify(
        path_policy.files.resolve("/".join(names[:first]) or "/"), globs[first:], access.recursive, path_policy
    )


def _covers(folder: str, globs: list[str], path: str) -> bool:
    """Whether `folder/globs` matches `path` or a folder above it."""
    if not is_within(path, folder):
        return False
    names = path[len(folder) :].strip("/").split("/") if path != folder else []
    return len(globs) <= len(names) and all(
        fnmatchcase(name, glob) and (glob.startswith(".") or not name.startswith("."))
        for name, glob in zip(names, globs, strict=False)
    )


def _classify(folder: str, globs: list[str], recursive: bool, path_policy: PathPolicy) -> Target:
    is_everything = bool(globs) and all(not glob.strip("*?") and "*" in glob for glob in globs)
    if _covers(folder, globs, path_policy.project):
        return Target.PROJECT if folder == path_policy.project or path_policy.is_writable(folder) else Target.OUTSIDE
    if _covers(folder, globs, path_policy.home) or (folder == SCRATCH and not globs):
        return Target.OUTSIDE
    if not path_policy.is_writable(folder) and not (has_glob("".join(globs)) and folder == SCRATCH):
        return Target.OUTSIDE
    if path_policy.files.ignores_case:
        folder = re.sub(r"(?i)/\.git(?=/|$)", "/.git", folder)
    for git in (path_policy.project + "/.git", *path_policy.git_dirs):
        if recursive and any(_covers(folder, globs, f"{git}/{name}") for name in _HISTORY):
            return Target.HISTORY
        if is_everything and folder in (f"{git}/objects", f"{git}/refs"):
            return Target.HISTORY
        if not globs and folder in (git, f"{git}/HEAD", f"{git}/packed-refs", f"{git}/objects/pack"):
            return Target.HISTORY
    return Target.PROJECT_CONTENT if is_everything and folder == path_policy.project else Target.EXPENDABLE

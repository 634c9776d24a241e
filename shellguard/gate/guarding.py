"""Whether a call may read or change a path that the policy has something to say about."""

from __future__ import annotations

import errno
import os
from functools import cached_property

from shellguard.analysis.report import absolute
from shellguard.gate import gitconfig
from shellguard.gate.events import CONTINUE, Watched
from shellguard.gate.masks import git_command
from shellguard.gate.paths import NOT_FILES, ProcessFiles
from shellguard.policy.model import PathGroup
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling, refusal_of
from shellguard.system.paths import ancestors, is_within

Outcome = tuple[int, Ruling | None]  # the gate's answer, and the rule if the call is refused
PASSES: Outcome = CONTINUE, None


def weigh_access(watched: Watched, path: str, *, writes: bool) -> Outcome:
    ruling = watched.judge.path(path, writes=writes)
    if ruling.verdict == "allow":
        return PASSES
    # Mounts give their own error. Landlock would too, but it does not see chmod.
    return CONTINUE if watched.has_mounts else errno.EACCES, ruling


def weigh_change(watched: Watched, pid: int, action: str, path: str, source: str) -> Outcome:
    path_policy = watched.judge.path_policy
    touched = _touched(pid, action, path, source, path_policy)
    minds_hiding = action != "attributes"  # tar sets the times of what it has just made
    if watched.may_lack_masks and minds_hiding:  # a mount would follow what it guards, or keep it from being moved
        literal = [*path_policy.hidden.literal, *path_policy.protected.literal] if action == "rename" else []
        touched += [each for each in literal if each.startswith(source + "/") and path_policy.files.exists(each)]
        for each in touched:
            if (group := path_policy.hiding(each)) and path_policy.files.exists(each) and watched.hides(each):
                return errno.EACCES, refusal_of(group, each, "hidden")
    for each in touched:
        group = path_policy.protecting(each)
        if group and group.id == "git-config" and action == "rename" and source == each + ".lock":
            refusal = gitconfig.commit(each, group)
            return errno.EPERM if refusal else 0, refusal
        if group and not _is_gits_own_work(pid, action, each, group, path_policy):
            return errno.EROFS, refusal_of(group, each, "read-only")
    target = touched[0]
    if target.startswith(NOT_FILES):
        return PASSES
    if path_policy.is_writable(target) and not (
        minds_hiding and path_policy.hiding(target) and path_policy.files.exists(target)
    ):
        return PASSES
    return weigh_access(watched, target, writes=True)


class Moves:
    """Keeps a folder from carrying a hidden file to where no pattern covers it. For one command."""

    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._moved: list[str] = []  # where hidden files have been taken to

    @cached_property
    def _holders(self) -> set[str]:
        return {folder for path in self._watched.hidden_paths for folder in ancestors(os.path.dirname(path))}

    def weigh(self, source: str, target: str, *, swaps: bool) -> Outcome:
        path_policy = self._watched.judge.path_policy
        for old, new in ((source, target), (target, source)) if swaps else ((source, target),):
            for path in (*self._watched.hidden_paths, *self._moved) if old in self._holders else ():
                if (
                    path.startswith(old + "/")
                    and (group := path_policy.hiding(path))
                    and path_policy.files.exists(path)
                ):
                    moved = new + path.removeprefix(old)
                    if not path_policy.hidden.groups(moved):  # out of the project, `mv` then copies as between mounts
                        is_within_project = is_within(new, path_policy.project)
                        return (
                            (errno.EACCES, refusal_of(group, path, "hidden"))
                            if is_within_project
                            else (errno.EXDEV, None)
                        )
                    self._moved.append(moved)
                    self._holders.update(ancestors(os.path.dirname(moved)))
        return PASSES


def _touched(pid: int, action: str, path: str, source: str, path_policy: PathPolicy) -> list[str]:
    """Every path that a change affects, the one that it names first."""
    if action not in ("rename", "link", "symlink"):
        return [path]
    files = ProcessFiles(path_policy.files, pid)
    # A folder that is moved into place brings its content, and a link whatever is put behind it later.
    beneath = [each for each in path_policy.protected.literal if each.startswith(path + "/")]
    if action != "symlink":
        is_link = bool(source) and files.resolve(source) != source
        brought = [each for each in beneath if is_link or files.exists(source + each[len(path) :])]
        return [path, source, *brought] if source else [path]
    target = files.resolve(absolute(source, os.path.dirname(path)))
    return [path, *([target] if not files.exists(target) and path_policy.is_writable(target) else []), *beneath]


def _is_gits_own_work(pid: int, action: str, path: str, group: PathGroup, path_policy: PathPolicy) -> bool:
    """What `git init` and `git clone` create, and what git checks out in a repository other than the project."""
    if not group.pack or (group.id == "guard-files" and not path.startswith(path_policy.project + "/.shellguard")):
        return False
    if (command := git_command(pid)) is None:
        return False
    if group.id == "git-hooks":
        return action == "mkdir" or path.endswith(".sample")
    if group.id == "git-config":
        return action in ("chmod", "attributes")  # how git probes the file system
    above = [folder for folder in ancestors(os.path.dirname(path)) if is_within(folder, path_policy.project)]
    return command == "clone" or any(path_policy.files.exists(folder + "/.git") for folder in above[:-1])

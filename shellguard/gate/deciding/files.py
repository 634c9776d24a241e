"""Whether a call may read or change a path. Mounts guard what exists; this also guards what does not yet."""

import errno
from collections.abc import Iterator
from fnmatch import fnmatchcase
from posixpath import basename, dirname

from msgspec import Struct
from msgspec.structs import replace

from shellguard.analysis.report import absolute
from shellguard.gate.context import GateContext
from shellguard.gate.decisions import (
    ALLOW,
    Allow,
    CommitGitConfig,
    CommitGitLock,
    Decision,
    Deny,
    Emulate,
    ReadEmpty,
    ReadGitIndex,
    ReadMaskForGit,
    Return,
)
from shellguard.gate.events import Change, Read, git_command
from shellguard.policy.model import PathGroup
from shellguard.policy.rules.paths import NOT_FILES, PathPolicy
from shellguard.policy.verdict import refusal_of
from shellguard.system.paths import ancestors, is_within

# As between mounts. `mv` then copies, and so takes no hidden file along.
_OTHER_DEVICE = Emulate(Return(errno.EXDEV), ruling=None)


def decide_read(read: Read, context: GateContext) -> Decision:
    path, path_policy, files = read.path, context.path_policy, context.files
    if read.is_plain or (ruling := context.judge.path(path, writes=False)).verdict == "allow":
        return Emulate(ReadGitIndex(read)) if path.endswith("/index") else ALLOW
    if path_policy.hiding(path) and path_policy.files.is_file(path):
        if git_command(read.process) is not None and path_policy.is_writable(path):
            return Emulate(ReadMaskForGit(read), ruling)
        if not files.masks(path) and files.reads_as_empty(path):
            return Emulate(ReadEmpty(read), ruling)  # Vite, for one, dies of an unreadable .env
    return Deny(ruling, files.refusal)


def decide_change(change: Change, context: GateContext) -> Decision:
    if change.action == "rename":
        return _rename(change, context)
    if change.action == "mkdir" and change.path in context.premade and not context.path_policy.files.names(change.path):
        return Emulate(Return(0), ruling=None)
    return ALLOW if change.is_plain else _weigh(change, context)


def _rename(change: Change, context: GateContext) -> Decision:
    source, target, path_policy = change.source, change.path, context.path_policy
    if context.files.lacks_boundary(source, target) and any(map(path_policy.files.is_directory, (source, target))):
        return _OTHER_DEVICE
    directions = [change, replace(change, path=source, source=target)] if change.swaps else [change]
    for each in () if change.is_plain else directions:
        if not isinstance(decision := _weigh(each, context), Allow):
            return decision
    for carried in carried_by(change, context):
        if not path_policy.hidden.groups(carried.destination):
            if not is_within(carried.destination, path_policy.project):
                return _OTHER_DEVICE
            return Deny(refusal_of(carried.group, carried.path, "hidden"), errno.EACCES)
    return Emulate(CommitGitLock(change)) if change.commits_lock else ALLOW


class Carried(Struct, frozen=True):
    path: str
    destination: str
    group: PathGroup


def carried_by(rename: Change, context: GateContext) -> Iterator[Carried]:
    """The hidden files that would move with their folder."""
    files, moved, path_policy = context.files, context.moved, context.path_policy
    forth, back = (rename.source, rename.path), (rename.path, rename.source)
    for old, new in (forth, back) if rename.swaps else (forth,):
        if old in files.folders_with_hidden or old in moved.folders:
            for path in (*files.hidden_paths, *moved.paths):
                if (
                    path.startswith(old + "/")
                    and (group := path_policy.hiding(path))
                    and path_policy.files.exists(path)
                ):
                    yield Carried(path, new + path.removeprefix(old), group)


def _weigh(change: Change, context: GateContext) -> Decision:
    path_policy, files, exists = context.path_policy, context.files, context.path_policy.files.exists
    touched = _touched(change, path_policy)
    minds_hiding = change.action != "attributes"  # tar sets the times of what it has just made
    if minds_hiding and not files.masks_all:  # a mount would follow what it guards, or keep it from being moved
        literal = [*path_policy.hidden.literal, *path_policy.protected.literal] if change.action == "rename" else []
        touched += [each for each in literal if each.startswith(change.source + "/") and exists(each)]
        for each in touched:
            if (group := path_policy.hiding(each)) and exists(each) and not files.masks(each):
                return Deny(refusal_of(group, each, "hidden"), errno.EACCES)
    for each in touched:
        group = path_policy.protecting(each)
        if group and group.git_sets_keys and change.commits_lock and each == change.path:
            return Emulate(CommitGitConfig(change, group))
        if group and not _is_gits_own_work(change, each, group, path_policy):
            return Deny(refusal_of(group, each, "read-only"), errno.EROFS)
    path = change.path
    if path.startswith(NOT_FILES):
        return ALLOW
    if path_policy.is_writable(path) and not (minds_hiding and path_policy.hiding(path) and exists(path)):
        return ALLOW
    ruling = context.judge.path(path, writes=True)
    return ALLOW if ruling.verdict == "allow" else Deny(ruling, files.refusal)


def _touched(change: Change, path_policy: PathPolicy) -> list[str]:
    """Every path that a change affects, the one that it names first."""
    path, source = change.path, change.source
    if change.action not in ("rename", "link", "symlink"):
        return [path]
    files = change.process.view_of(path_policy.files)
    # A folder that is moved into place brings its content, and a link whatever is put behind it later.
    beneath = [each for each in path_policy.protected.literal if each.startswith(path + "/")]
    if change.action != "symlink":
        is_link = bool(source) and files.resolve(source) != source
        brought = [each for each in beneath if is_link or files.exists(source + each[len(path) :])]
        return [path, source, *brought] if source else [path]
    target = files.resolve(absolute(source, dirname(path)))
    return [path, *([target] if not files.exists(target) and path_policy.is_writable(target) else []), *beneath]


def _is_gits_own_work(change: Change, path: str, group: PathGroup, path_policy: PathPolicy) -> bool:
    """What `git init` and `git clone` create, and what git checks out in a repository other than the project."""
    is_granted = change.action in group.git_actions or any(fnmatchcase(basename(path), n) for n in group.git_names)
    if not (is_granted or path_policy.covers(group.git_checks_out, path)):
        return False
    if (command := git_command(change.process)) is None:
        return False
    above = [folder for folder in ancestors(dirname(path)) if is_within(folder, path_policy.project)]
    return is_granted or command == "clone" or any(path_policy.files.exists(folder + "/.git") for folder in above[:-1])

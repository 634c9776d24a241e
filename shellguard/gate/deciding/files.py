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
    CheckOut,
    CommitGitConfig,
    CommitGitLock,
    Decision,
    Deny,
    Emulate,
    ReadEmpty,
    ReadGitIndex,
    ReadMaskForGit,
    ReadStandIn,
    Return,
)
from shellguard.gate.events import Change, Read, git_command
from shellguard.gate.terminals import is_terminal
from shellguard.policy.model import PathGroup
from shellguard.policy.rules.paths import NOT_FILES, PathPolicy
from shellguard.policy.verdict import Ruling, refusal_of
from shellguard.system.paths import is_within

# As between mounts. `mv` then copies, and so takes no hidden file along.
_OTHER_DEVICE = Emulate(Return(errno.EXDEV), ruling=None)
_INSTALLED = {"node_modules", "site-packages"}


def decide_read(read: Read, context: GateContext) -> Decision:
    path, path_policy, files = read.path, context.path_policy, context.files
    if not read.is_plain and is_terminal(path):
        return _decide_terminal(read)
    if read.is_plain or (ruling := context.judge.path(path, writes=False)).verdict == "allow":
        return Emulate(ReadGitIndex(read)) if path.endswith("/index") else ALLOW
    if path_policy.hiding(path) and path_policy.files.is_file(path):
        if git_command(read.process) is not None and path_policy.is_writable(path):
            return Emulate(ReadMaskForGit(read), ruling)
        if not files.masks(path) and path in files.confinement.replaced:
            return Emulate(ReadStandIn(read, files.confinement.replaced[path]), ruling=None)
        if not files.masks(path) and files.reads_as_empty(path):
            return Emulate(ReadEmpty(read), ruling)  # Vite, for one, dies of an unreadable .env
    return Deny(ruling, files.refusal)


def decide_change(change: Change, context: GateContext) -> Decision:
    if not change.is_plain and is_terminal(change.path):
        return _decide_terminal(change)
    if change.action == "rename":
        return _rename(change, context)
    if change.action == "mkdir" and change.path in context.premade and not context.path_policy.files.names(change.path):
        return Emulate(Return(0), ruling=None)
    return (
        ALLOW if change.is_plain else _supplied_source(change, context.path_policy) or _decide_by_paths(change, context)
    )


def _decide_terminal(event: Read | Change) -> Decision:
    """Landlock has to grant all of /dev/pts, since a terminal that a command will make has no name yet."""
    if event.process.is_session_using(event.path):
        return Allow(ruling=None)
    reason = f"{event.path} is not a terminal of this session's."
    instead = "Use the command's own terminal, or make one, as `script` does."
    return Deny(Ruling("deny", reason=reason, instead=instead), errno.EACCES)


def _rename(change: Change, context: GateContext) -> Decision:
    source, target, path_policy = change.source, change.path, context.path_policy
    if context.files.lacks_boundary(source, target) and any(map(path_policy.files.is_directory, (source, target))):
        return _OTHER_DEVICE
    directions = [change, replace(change, path=source, source=target)] if change.swaps else [change]
    for each in () if change.is_plain else directions:
        if not isinstance(decision := _decide_by_paths(each, context), Allow):
            return decision
    for each in directions:
        for path in _brought_under_protection(each, path_policy):
            if group := path_policy.protecting(path):
                return Deny(refusal_of(group, path, "read-only"), errno.EROFS)
        if refusal := _supplied_source(each, path_policy):
            return refusal
    for carried in carried_by(change, context):
        if not path_policy.hidden.groups(carried.destination):
            if not is_within(carried.destination, path_policy.project):
                return _OTHER_DEVICE
            return Deny(refusal_of(carried.group, carried.path, "hidden"), errno.EACCES)
    return Emulate(CommitGitLock(change)) if change.commits_lock else ALLOW


def _supplied_source(change: Change, path_policy: PathPolicy) -> Deny | None:
    """A credential's file is the user's to make, or else its hosts would get a secret of the agent's choosing."""
    if change.action not in ("write", "link", "symlink", "rename"):
        return None
    for credential in path_policy.policy.credentials.values():
        for path in (source.file for source in credential.sources if source.file):
            if not is_within(path, change.path) or path_policy.files.exists(path):
                continue
            moved = change.source + path.removeprefix(change.path)
            is_made = path_policy.files.exists(moved) if change.action == "rename" else path == change.path
            if is_made and (group := path_policy.hiding(path)):
                return Deny(refusal_of(group, path, "hidden"), errno.EACCES)
    return None


def _brought_under_protection(rename: Change, path_policy: PathPolicy) -> Iterator[str]:
    """Where files such as `.envrc` would land, if a folder leaves a dependency folder or a clone, which spares them."""
    source, target, files = rename.source, rename.path, path_policy.files
    if not files.is_directory(source) or files.exists(source + "/.git"):  # a whole clone stays one
        return
    names = {globs[-1] for _, globs, group in path_policy.protected.globs if group.unless or group.exempt}
    if not any(path_policy.protecting(f"{target}/{n}") and not path_policy.protecting(f"{source}/{n}") for n in names):
        return
    folders = [""]
    while folders:
        folder = folders.pop()
        for name in files.names(source + folder):
            path = f"{source}{folder}/{name}"
            if any(fnmatchcase(name, each) for each in names):
                yield f"{target}{folder}/{name}"
            elif files.is_directory(path) and files.resolve(path) == path:
                folders.append(f"{folder}/{name}")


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


def _decide_by_paths(change: Change, context: GateContext) -> Decision:
    path_policy, files, exists = context.path_policy, context.files, context.path_policy.files.exists
    touched = _touched(change, path_policy)
    # tar sets the times of what it has just made
    minds_hiding = change.action != "attributes" and not _removes_dependency(change, context)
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
        if group and not _is_gits_own_work(change, each, group):
            if _is_checkout(change, context):
                return Emulate(CheckOut(change))
            return Deny(refusal_of(group, each, "read-only"), errno.EROFS)
    path = change.path
    if change.action == "delete" and _may_be_pinned(path, path_policy) and _is_checkout(change, context):
        return Emulate(CheckOut(change))
    if path.startswith(NOT_FILES):
        return ALLOW
    if path_policy.is_writable(path) and not (minds_hiding and path_policy.hiding(path) and exists(path)):
        return ALLOW
    ruling = context.judge.path(path, writes=True)
    return ALLOW if ruling.verdict == "allow" else Deny(ruling, files.refusal)


def _removes_dependency(change: Change, context: GateContext) -> bool:
    """A package may come with a `.env`. That is not the user's, and must not keep the package from going."""
    path, path_policy = change.path, context.path_policy
    if change.action != "delete" or not is_within(path, path_policy.project) or path in context.moved.paths:
        return False
    is_installed = not _INSTALLED.isdisjoint(path.removeprefix(path_policy.project).split("/"))
    return is_installed and all(group.pack for group in path_policy.hidden.groups(path))


def _is_checkout(change: Change, context: GateContext) -> bool:
    path, path_policy = change.path, context.path_policy
    is_in_work_tree = is_within(path, path_policy.project) and not any(
        is_within(path, path_policy.files.resolve(folder)) for folder in path_policy.git_dirs
    )
    is_open = is_in_work_tree and path_policy.is_writable(path) and not path_policy.hiding(path)
    return is_open and context.is_checking_out(change.process)


def _may_be_pinned(path: str, path_policy: PathPolicy) -> bool:
    """The folder above a protected path is a mount point too, so that it cannot be moved."""
    return any(each.startswith(path + "/") for each in path_policy.protected.literal)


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


def _is_gits_own_work(change: Change, path: str, group: PathGroup) -> bool:
    """What `git init` and `git clone` create in a git folder."""
    is_granted = change.action in group.git_actions or any(fnmatchcase(basename(path), n) for n in group.git_names)
    return is_granted and git_command(change.process) is not None

"""Takes one step of a transaction, or takes it back.

The two directions mirror each other. Each works from what is on the disk, so it can be repeated after a kill at any
point, and neither deletes anything: the version that leaves a path is only renamed.
"""

import os
import shutil
import stat
from itertools import zip_longest

from msgspec import Struct

from shellguard.system.transactions.journal import Method, Step
from shellguard.system.transactions.operations import ConflictError
from shellguard.system.transactions.tree import NO_SUCH_PATH, FileState, Tree

CHUNK = 1 << 20


class _Version(Struct, frozen=True):
    state: FileState | None
    spare: str
    is_whole: bool


def take(tree: Tree, step: Step) -> None:
    """Raises ConflictError if that would displace somebody else's change. So does `take_back`."""
    if step.method is Method.MOVE:
        _relocate(tree, step.spare, step.path)
    else:
        _move(tree, step, _Version(step.old, step.backup, step.is_whole), _Version(step.new, step.draft, step.is_whole))


def take_back(tree: Tree, step: Step) -> None:
    if step.method is Method.MOVE:
        _relocate(tree, step.path, step.spare)
    else:
        _move(tree, step, _Version(step.new, step.draft, step.is_whole), _Version(step.old, step.backup, step.is_whole))


def _relocate(tree: Tree, source: str, target: str) -> None:
    here, there = tree.stat(source), tree.stat(target)
    if here and there and os.path.samestat(here, there):  # a `rename_to_free` that was cut short
        tree.remove(source)
    elif here and not there:
        try:
            tree.rename_to_free(source, target)
        except OSError as error:
            if isinstance(error, FileExistsError) or error.errno in NO_SUCH_PATH:
                raise ConflictError(target) from None
            raise OSError(error.errno, error.strerror, target) from None
    elif here or not there:
        raise ConflictError(target)


def _move(tree: Tree, step: Step, leaving: _Version, arriving: _Version) -> None:
    method = {Method.RENAME: _rename, Method.OVERWRITE: _overwrite, Method.CHMOD: _chmod}[step.method]
    try:
        method(tree, step.path, leaving, arriving)
    except OSError as error:
        if isinstance(error, FileExistsError) or error.errno in NO_SUCH_PATH:
            raise ConflictError(step.path) from None
        raise OSError(error.errno, error.strerror, step.path) from None


def _rename(tree: Tree, path: str, leaving: _Version, arriving: _Version) -> None:
    has_left, is_waiting = (_is_aside(tree, path, version) for version in (leaving, arriving))
    whole = leaving.is_whole
    now = tree.state(path, whole=whole)
    if now == arriving.state or (now and (has_left or leaving.state is None) and not is_waiting):
        return  # it has been done, whatever was written there afterwards
    if now != (None if has_left else leaving.state) or (arriving.state and not is_waiting):
        raise ConflictError(path)
    if now:
        if now.is_folder and not whole and tree.names(path):
            raise ConflictError(path)
        # An edit can land between the check and the rename. Under the spare name it is out of an editor's reach.
        tree.rename(path, leaving.spare)
        if tree.state(leaving.spare, whole=whole) != now or (now.is_folder and not whole and tree.names(leaving.spare)):
            tree.rename_to_free(leaving.spare, path)
            raise ConflictError(path)
    if arriving.state:
        tree.rename_to_free(arriving.spare, path)


def _is_aside(tree: Tree, path: str, version: _Version) -> bool:
    """Whether a version waits under its spare name. This completes a `rename_to_free` that was cut short."""
    aside = tree.stat(version.spare) if version.state else None
    if aside and (there := tree.stat(path)) and os.path.samestat(aside, there):
        tree.remove(version.spare)
        return False
    return aside is not None


def _chmod(tree: Tree, path: str, leaving: _Version, arriving: _Version) -> None:
    assert leaving.state and arriving.state
    status = tree.stat(path)
    if status is None or stat.S_IFMT(status.st_mode) != stat.S_IFMT(arriving.state.mode):
        return  # a folder that has yet to be made, or a file that is gone
    if status.st_mode not in (leaving.state.mode, arriving.state.mode):
        raise ConflictError(path)
    if status.st_mode != arriving.state.mode:
        tree.chmod(path, stat.S_IMODE(arriving.state.mode))


def _overwrite(tree: Tree, path: str, leaving: _Version, arriving: _Version) -> None:
    """Here both spare names hold copies throughout."""
    assert leaving.state and arriving.state
    now = tree.state(path)
    if now and now.content == arriving.state.content:
        return
    if not (now and now.is_file and _is_blend(tree, path, leaving.spare, arriving.spare)):
        raise ConflictError(path)
    with tree.open(arriving.spare) as source, tree.open_to_overwrite(path) as file:
        shutil.copyfileobj(source, file, CHUNK)
        file.truncate()
        os.fsync(file.fileno())


def _is_blend(tree: Tree, path: str, first: str, second: str) -> bool:
    """Whether each byte of a file is that of one copy or the other, as after an overwrite that was cut short."""
    with tree.open(path) as file, tree.open(first) as one, tree.open(second) as other:
        while any(chunks := [each.read(CHUNK) for each in (file, one, other)]):
            if chunks[0] not in chunks[1:] and any(byte not in options for byte, *options in zip_longest(*chunks)):
                return False
    return True

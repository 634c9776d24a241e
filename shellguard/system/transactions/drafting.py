"""Writes each step's new version under its spare name: all the work that needs free space."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import BinaryIO

from shellguard.system import signals
from shellguard.system.files import copy_owner
from shellguard.system.transactions.journal import Method, Step
from shellguard.system.transactions.operations import MakeFolder, Move, PutFile, PutLink, PutTree, SetMode
from shellguard.system.transactions.planning import Plan
from shellguard.system.transactions.steps import CHUNK
from shellguard.system.transactions.syncing import flush_folders, is_flushed_singly
from shellguard.system.transactions.tree import FileState, Tree


def write_drafts(tree: Tree, plan: Plan, progress: Callable[[], None]) -> None:
    """Also fills in each step's new state. `progress` is called for each file and link."""
    flushes = is_flushed_singly(len(plan.steps))
    drafted: dict[str, FileState | None] = {}
    for step in plan.steps:
        signals.check()
        put = plan.puts.get(step.path)
        try:
            if step.method is Method.CHMOD:
                step.old = drafted[step.path] if isinstance(put, MakeFolder) else step.old
            elif put and not isinstance(put, Move):
                _write_draft(tree, step, put, flushes)
                if isinstance(put, PutTree):
                    _fill(tree, step.draft, put, progress)
                elif not isinstance(put, MakeFolder):
                    progress()
                step.new = drafted[step.path] = tree.state(step.draft, whole=step.is_whole)
        except OSError as error:
            is_source = isinstance(put, PutFile) and error.filename == put.source
            raise OSError(error.errno, error.strerror, error.filename if is_source else step.path) from None


def _write_draft(tree: Tree, step: Step, put: PutFile | PutLink | MakeFolder, flushes: bool) -> None:
    if not isinstance(put, PutFile):
        with tree.entry(step.draft) as (folder, name):
            if isinstance(put, PutLink):
                os.symlink(put.target, name, dir_fd=folder)
            else:
                os.mkdir(name, put.default_mode | 0o700, dir_fd=folder)
        return
    if step.method is Method.OVERWRITE:
        for spare in (step.backup, step.draft):
            with (
                tree.open(step.path) if spare == step.backup else open(put.source, "rb") as source,
                tree.create(spare) as file,
            ):
                _copy(source, file)
                os.fsync(file.fileno())
        return
    old = tree.stat(step.path) if step.old and step.old.is_file else None
    # As after any write, new content does not inherit a set-user-ID bit.
    mode = old.st_mode & 0o777 if old and put.mode is None else put.mode
    with (
        open(put.source, "rb") as source,
        tree.create(step.draft, put.default_mode if mode is None else 0o600) as file,
    ):
        _copy(source, file)
        if old:
            _copy_attributes(tree, step.path, file.fileno())
            copy_owner(old, file.fileno())
        if mode is not None:
            os.fchmod(file.fileno(), mode)
        if flushes:
            os.fsync(file.fileno())


def _fill(tree: Tree, draft: str, put: PutTree, progress: Callable[[], None]) -> None:
    """Nobody else uses the draft's name, so its files are written in place."""
    flushes, folders = is_flushed_singly(put.count), []
    drafts = ((draft + each.path.removeprefix(put.path), each) for each in put.content)
    for parent, siblings in groupby(drafts, lambda pair: pair[0].rpartition("/")[0]):
        folders.append(parent)
        with tree.folder(parent) as folder:
            for path, each in siblings:
                signals.check()
                name = path.rpartition("/")[2]
                match each:
                    case PutFile():
                        _write_new(folder, name, each, flushes)
                        progress()
                    case PutLink():
                        os.symlink(each.target, name, dir_fd=folder)
                        progress()
                    case MakeFolder():
                        os.mkdir(name, each.default_mode | 0o700, dir_fd=folder)
                    case SetMode():
                        tree.chmod(path, each.mode)
    flush_folders(tree, folders if flushes else folders[:1], put.count)


def _write_new(folder: int, name: str, put: PutFile, flushes: bool) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with (
        open(put.source, "rb", buffering=0) as source,
        open(os.open(name, flags, put.default_mode if put.mode is None else 0o600, dir_fd=folder), "wb") as file,
    ):
        _copy(source, file)
        if put.mode is not None:
            os.fchmod(file.fileno(), put.mode)
        if flushes:
            os.fsync(file.fileno())


def _copy(source: BinaryIO, target: BinaryIO) -> None:
    while chunk := source.read(CHUNK):
        signals.check()
        target.write(chunk)
    target.flush()


def _copy_attributes(tree: Tree, path: str, descriptor: int) -> None:
    """Extended attributes, and so ACLs, as far as we may."""
    if sys.platform == "linux":
        with suppress(OSError), tree.open(path) as old:
            for name in set(os.listxattr(old.fileno())) - {"security.capability"}:
                with suppress(OSError):
                    os.setxattr(descriptor, name, os.getxattr(old.fileno(), name))

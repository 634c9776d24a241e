"""Writes each step's new version under its spare name: all the work that needs free space."""

import os
import sys
from contextlib import suppress
from typing import BinaryIO

from shellguard.system import signals
from shellguard.system.files import copy_owner
from shellguard.system.transactions.journal import Method, Step
from shellguard.system.transactions.operations import MakeFolder, PutFile, PutLink
from shellguard.system.transactions.planning import Plan
from shellguard.system.transactions.steps import CHUNK
from shellguard.system.transactions.syncing import is_flushed_singly
from shellguard.system.transactions.tree import FileState, Tree


def write_drafts(tree: Tree, plan: Plan) -> None:
    """Also fills in each step's new state."""
    flushes = is_flushed_singly(len(plan.steps))
    drafted: dict[str, FileState | None] = {}
    for step in plan.steps:
        signals.check()
        put = plan.puts.get(step.path)
        try:
            if step.method is Method.CHMOD:
                step.old = drafted[step.path] if isinstance(put, MakeFolder) else step.old
            elif put:
                _write_draft(tree, step, put, flushes)
                step.new = drafted[step.path] = tree.state(step.draft)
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

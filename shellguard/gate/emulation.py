"""Does what an `Emulate` decision says."""

import errno
import os
from collections.abc import Callable
from contextlib import closing
from typing import Protocol

from shellguard.gate import decisions
from shellguard.gate.context import GateContext
from shellguard.gate.decisions import Deny, Emulation
from shellguard.gate.events import Change, Event
from shellguard.gate.git import config
from shellguard.gate.git.commits import refusal_of_commit
from shellguard.gate.git.indexes import Indexes, Remarks
from shellguard.gate.git.masks import Masks
from shellguard.gate.listener import PROCEED, End, GiveFile, Reply
from shellguard.gate.sockets import BorrowedSocket, give_loopback_socket
from shellguard.network.callers import Caller
from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.verdict import Ruling


class GitStoppedError(Exception):
    """Git has been ended, and what it had done is taken back. Whoever raises it has said why, and has recorded it."""


class Checkouts(Protocol):
    """Sees git through its changes of protected files. It may wait for a person, and raise GitStoppedError."""

    def change(self, change: Change, context: GateContext, announce: Callable[[], None]) -> Reply: ...

    def catch_up(self, event: Event | None, context: GateContext) -> None:
        """Before each call is decided, deal with the files that git has finished writing."""


class Emulator:
    """For one command. `Connect` may come from any thread, and the rest from the command's own."""

    def __init__(self, unstaged: Unstaged, remarks: Remarks, caller: Caller, checkouts: Checkouts) -> None:
        self.checkouts = checkouts
        self._caller = caller
        self._masks = Masks()
        self._indexes = Indexes(self._masks, unstaged, remarks)

    def carry_out(self, emulation: Emulation, context: GateContext, announce: Callable[[], None]) -> Reply | Deny:
        """Calls `announce` before it changes a file of the user's. Raises OSError or ShellguardError if it cannot."""
        match emulation:
            case decisions.Return(error):
                return End(error)
            case decisions.ReadEmpty(read):
                return GiveFile(descriptor=os.open(os.devnull, os.O_RDONLY), closes_on_exec=read.closes_on_exec)
            case decisions.ReadStandIn(read, source):
                return GiveFile(descriptor=os.open(source, os.O_RDONLY), closes_on_exec=read.closes_on_exec)
            case decisions.ReadGitIndex(read):
                return self._indexes.read_index(read, context)
            case decisions.ReadMaskForGit(read):
                return self._indexes.read_hidden(read, context)
            case decisions.CommitGitConfig(change, group):
                refusal = config.commit(change.path, group, context, announce)
                return Deny(refusal, errno.EPERM) if refusal else End(0)
            case decisions.CommitGitLock(change):
                return self._commit_lock(change, context)
            case decisions.CheckOut(change):
                return self.checkouts.change(change, context, announce)
            case decisions.Connect():
                return self._connect(emulation, context)
            case decisions.MakeLoopbackSocket(socket):
                return give_loopback_socket(socket)

    def _commit_lock(self, change: Change, context: GateContext) -> Reply | Deny:
        if refusal := refusal_of_commit(change, self._masks, context):
            return Deny(refusal, errno.EPERM)
        self._indexes.mend(change, context)
        return PROCEED

    def _connect(self, emulation: decisions.Connect, context: GateContext) -> Reply | Deny:
        connect = emulation.connect
        refused = Deny(Ruling("deny"), errno.ECONNREFUSED)  # the network has said why, and has recorded it
        if not emulation.is_brokered:
            return PROCEED if context.network.admits(connect.host, connect.port, self._caller) else refused
        with closing(BorrowedSocket(connect)) as borrowed:
            return borrowed.connect() if context.network.admits(connect.host, connect.port, self._caller) else refused

"""Those who are told of each call."""

import os
from collections import OrderedDict
from typing import Protocol

from msgspec import UNSET

from shellguard.audit.events import ConnectEvent, ExecEvent, FileEvent
from shellguard.audit.trail import Recorder
from shellguard.gate.bulk import BulkFolders
from shellguard.gate.context import GateContext
from shellguard.gate.deciding.files import carried_by
from shellguard.gate.events import Change, ConnectInet, ConnectUnix, Event, Exec, Read, Unjudged, git_command
from shellguard.policy.verdict import Ruling

_MAX_SOCKETS = 4096


class ObjectionError(Exception):
    """An observer cannot do what a call was allowed for. The call is refused, and all are told that instead."""

    def __init__(self, ruling: Ruling) -> None:
        super().__init__(ruling.reason)
        self.ruling = ruling


class Observer(Protocol):
    def observe(self, event: Event | Unjudged, ruling: Ruling, context: GateContext) -> None:
        """The call is still held, so files are as they were before it. It goes on if `ruling` allows it.

        An exception fails the call. File events come one at a time, from the command's own thread. An `Exec` or a
        `ConnectInet` that has waited for a person comes from another, and a brokered connection is made already.
        """


class AuditObserver:
    def __init__(self, recorder: Recorder) -> None:
        self._record = recorder.add
        self._count = recorder.count
        self._bulk: BulkFolders | None = None

    def observe(self, event: Event | Unjudged, ruling: Ruling, context: GateContext) -> None:
        is_allowed, audited = ruling.verdict == "allow", context.judge.policy.audit.files
        match event:
            case Change() if is_allowed and audited != "off" and event.action != "attributes":
                self._bulk = self._bulk or BulkFolders(context.path_policy)
                if audited != "all" and (folder := self._bulk.around(event)):
                    self._count(folder, event.action)
                else:
                    source = event.source or UNSET
                    self._record(FileEvent(action=event.action, path=event.path, source=source, verdict="allow"))
            case Change() | Read() if not is_allowed:
                action = event.action if isinstance(event, Change) else "read"
                self._record(FileEvent(action=action, path=event.path, verdict="deny", rule=ruling.rule))
            case Read() if audited == "all":
                self._record(FileEvent(action="read", path=event.path, verdict="allow"))
            case Exec():
                argv = event.argv or event.command
                self._record(
                    ExecEvent(path=event.paths[0], argv=argv, cwd=event.cwd, verdict=ruling.verdict, rule=ruling.rule)
                )
            case ConnectUnix() if not is_allowed:  # the gateway records the other connections
                self._record(ConnectEvent(path=event.path, verdict="deny", rule=ruling.rule))
            case Unjudged():
                error = f"{event.call}: {event.cause}"
                kind = ExecEvent if event.kind == "exec" else FileEvent if event.kind == "file" else ConnectEvent
                self._record(kind(verdict="deny", rule=None, error=error))


class HiddenFilesObserver:
    """Keeps track of the files that a hidden pattern covers: who has written each, and where it is taken."""

    def observe(self, event: Event | Unjudged, ruling: Ruling, context: GateContext) -> None:
        if not isinstance(event, Change) or ruling.verdict != "allow":
            return
        if event.path.endswith("/.git") and event.action in ("mkdir", "write") and git_command(event.process):
            context.path_policy.note_clone(os.path.dirname(event.path))
        if event.action == "rename":
            for carried in list(carried_by(event, context)):
                context.moved.add(carried.destination)
            for folder in (event.path, event.source):
                context.path_policy.authorship.forget_beneath(folder)
        if not event.is_plain and not event.swaps and event.action in ("write", "chmod", "attributes", "rename"):
            self._note_author(event, context)

    @staticmethod
    def _note_author(change: Change, context: GateContext) -> None:
        path, path_policy = change.path, context.path_policy
        is_new = not os.path.lexists(path)
        if is_new and path_policy.can_be_exempt(path, "tracked") and git_command(change.process) is None:
            path_policy.suspect(path)
        if path_policy.can_be_exempt(path, "authored") and (is_new or not path_policy.hiding(path)):
            path_policy.authorship.note(path)


class SocketObserver:
    """Remembers the sockets that a command has connected, so that the gateway can tell whose a connection is."""

    def __init__(self) -> None:
        self._inodes: OrderedDict[str, None] = OrderedDict()  # each use of it is one step, which takes no lock

    def observe(self, event: Event | Unjudged, ruling: Ruling, context: GateContext) -> None:
        if isinstance(event, ConnectInet) and event.inode:
            self._inodes[event.inode] = None
            if len(self._inodes) > _MAX_SOCKETS:
                self._inodes.popitem(last=False)

    def __contains__(self, inode: str) -> bool:
        return inode in self._inodes

"""What one line has met that the sandbox keeps from it. If the line fails, these may be why."""

import os
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from shellguard.gate.context import GateContext
from shellguard.gate.events import Change, ChangeAction, ConnectInet, ConnectUnix, Event, Exec, Read, Unjudged
from shellguard.gate.observers import ObjectionError
from shellguard.policy.permissions import NewPlace
from shellguard.policy.rules.hosts import is_loopback
from shellguard.policy.rules.probes import is_done_without
from shellguard.policy.verdict import Ruling
from shellguard.supervisor.command.worktrees import worktree_command
from shellguard.system.paths import overlap

OUTSIDE = "filesystem.allow_write"  # the rule that refuses a write outside the writable places
_GIT_SETTINGS = "filesystem.allow_git_settings"
_MAX_KEPT = 64


class Blocked(Struct, frozen=True):
    action: ChangeAction | Literal["create", "read", "worktree"]
    path: str
    ruling: Ruling


class Encounters:
    """An observer of the gate. Each collection is only added to, one step at a time, so any thread may do that."""

    def __init__(self, began: float, *, is_told_soon: bool = True) -> None:
        self.is_told_soon = is_told_soon  # else the notes come only when a whole shell has ended
        self.began = began  # by the clock of `OpenedMasks`
        self.last_blocked: Blocked | None = None
        self.hidden: dict[str, None] = {}  # the files that it has read, if the gate sees reads
        self.ports: dict[int, None] = {}  # on the loopback
        self.sockets: dict[str, None] = {}  # that were refused, or that do not exist inside
        self.unmade: dict[NewPlace, None] = {}  # writable places that the sandbox lacks
        self.git_setting: Ruling | None = None
        self.hides_failure = False  # the line may succeed all the same, and so leave the agent guessing

    def observe(self, event: Event | Unjudged, ruling: Ruling, context: GateContext) -> None:
        is_allowed, path_policy = ruling.verdict == "allow", context.path_policy
        match event:
            case Change() if not is_allowed and any(each.key == _GIT_SETTINGS for each in ruling.permissions):
                self.git_setting = ruling
                self.hides_failure |= _is_under_husky(event)
            case Change():
                self._look_at_place(event, context)
            case Exec() if is_allowed:
                self._stop_worktree_outside(event, context)
            case ConnectInet() if context.files.root and event.is_tcp and is_loopback(event.host):
                self.meet_port(event.port)
            case ConnectUnix() if not (is_allowed and path_policy.files.exists(event.path)):
                _keep(self.sockets, event.path)
            case Read() if not is_allowed and path_policy.hiding(event.path):
                _keep(self.hidden, event.path)
            case Read() if not is_allowed:
                self.block(Blocked("read", event.path, ruling))

    def will_explain(self, ruling: Ruling) -> bool:
        """Whether this refusal gets its note at the line's end."""
        is_kept = ruling is self.git_setting or bool(self.last_blocked and ruling is self.last_blocked.ruling)
        return is_kept and self.is_told_soon

    def meet_port(self, port: int) -> None:
        if len(self.ports) < _MAX_KEPT:
            self.ports[port] = None

    def _meet_unmade(self, place: NewPlace) -> None:
        if len(self.unmade) < _MAX_KEPT and not is_done_without(place.path):
            self.unmade[place] = None

    def block(self, blocked: Blocked) -> None:
        if not is_done_without(blocked.path):
            self.last_blocked = blocked

    def _look_at_place(self, change: Change, context: GateContext) -> None:
        """The policy may allow what the sandbox cannot: to create a writable place, or to delete one."""
        path, confinement = change.path, context.files.confinement
        for place in _unmade_around(path, context) if context.unmade_places else ():
            self._meet_unmade(NewPlace(place, is_folder=change.action != "write" or path != place))
        is_place = change.action == "delete" and path in confinement.writable
        if is_place and not context.path_policy.is_writable(os.path.dirname(path)):
            reason = f"{path} is writable, but the folder that holds it is not, so it cannot be deleted."
            instead = "Leave it empty, for the user to remove. If it was a worktree, git has forgotten it."
            self.block(Blocked("delete", path, Ruling("deny", reason=reason, instead=instead)))

    def _stop_worktree_outside(self, start: Exec, context: GateContext) -> None:
        """After a failure half way, the same command could never pass."""
        if (command := worktree_command(start.command, start.cwd, context.path_policy)) is None:
            return
        path, ruling = command.path, context.judge.path(command.path, writes=True)
        if ruling.rule == OUTSIDE:
            reason = (
                f"{ruling.reason} Once it is writable, the project's protected and hidden files have no guard there."
            )
            instead = "Add the worktree inside the project." if command.action == "add" else "Leave it to the user."
            ruling = replace(ruling, reason=reason, instead=instead)
        elif places := _unmade_around(path, context):
            ruling = Ruling("deny", OUTSIDE, reason=f"{places[0]} is writable only once it exists.")
            self._meet_unmade(NewPlace(places[0], is_folder=True))
        else:
            return
        self.last_blocked, self.hides_failure = Blocked("worktree", path, ruling), True
        raise ObjectionError(ruling)


def _unmade_around(path: str, context: GateContext) -> list[str]:
    """The writable places above or beneath `path` that the sandbox lacks."""
    return [place for place in context.unmade_places if overlap(path, place)]


def _keep(kept: dict[str, None], path: str) -> None:
    if len(kept) < _MAX_KEPT and not is_done_without(path):
        kept[path] = None


def _is_under_husky(change: Change) -> bool:
    """It exits with 0 when git refuses."""
    return any("husky" in word for argv in change.process.ancestry()[1:] if argv[1:2] != ["-c"] for word in argv[:2])

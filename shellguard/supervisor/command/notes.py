"""What shellguard says on one command's stderr."""

import os
import threading
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from shellguard.analysis.grammar import read
from shellguard.gate.context import GateContext
from shellguard.gate.deciding.callers import Callers
from shellguard.gate.events import Change, ChangeAction, ConnectUnix, Event, Exec, Read, Unjudged
from shellguard.policy import display
from shellguard.policy.display import Row
from shellguard.policy.judge import spell
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling
from shellguard.supervisor.channel import Channel
from shellguard.system.paths import is_within

UNDOABLE = "approvals.undoable"  # the rule that refuses a change which cannot be saved
_MAX_NOTES = 20
# Every JVM, glibc and Python try these, and carry on without.
_DONE_WITHOUT = ("/tmp/hsperfdata_*", "/run/nscd/*", "/var/run/nscd/*", "*/__pycache__", "*/__pycache__/*")


class Blocked(Struct, frozen=True):
    action: ChangeAction | Literal["create", "read", "connect"]
    path: str
    ruling: Ruling


class Notes:
    """Says each thing once. As the gate's observer, it also keeps what may explain a failure. Any thread may use it."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._said: set[str] = set()
        self.last_blocked: Blocked | None = None
        self.hint_on_failure = ""

    def begin_line(self) -> None:
        with self._lock:
            self._said.clear()
            self.last_blocked = None

    def say(self, text: str) -> None:
        with self._lock:
            if text in self._said or len(self._said) >= _MAX_NOTES:
                return
            self._said.add(text)
        self._channel.note(text)

    def warn(self, text: str) -> None:
        self.say(display.warning(text))

    def hint(self, text: str) -> None:
        self.hint_on_failure = text

    def observe(self, event: Event | Unjudged, ruling: Ruling, context: GateContext) -> None:
        if ruling.verdict != "deny":  # whoever has put an `ask` has said what came of it
            return
        match event:
            case Exec():
                self.say(display.refusal(spell(event.command), ruling, [via(event)]))
            case Unjudged():
                self.say(display.refusal(f"a call of {event.call} by {event.program}", ruling))
            case Change():
                self._refused_change(event, ruling, context.path_policy)
            case Read():
                self._keep(Blocked("read", event.path, ruling))
            case ConnectUnix():
                self._keep(Blocked("connect", event.path, ruling))

    def _keep(self, blocked: Blocked) -> None:
        if not any(fnmatchcase(blocked.path, glob) for glob in _DONE_WITHOUT):
            self.last_blocked = blocked

    def _refused_change(self, change: Change, ruling: Ruling, path_policy: PathPolicy) -> None:
        """A note usually waits for the command to fail. Git and the tools that call it carry on, so these do not."""
        if change.commits_lock or ruling.rule == UNDOABLE:
            self.say(display.refusal(f"a change of {change.path}", ruling))
        elif _is_checking_out(change, path_policy):
            name = os.path.relpath(change.path, path_policy.project)
            way_back = "Ask the user to bring it up to date."
            if path_policy.protecting(change.path):
                way_back = f"`git add {name}` lets git go back to where it was. Ask the user to run this command."
            instead = f"The file stays as it was, so do not commit it, and see what git has left half done. {way_back}"
            self.say(display.refusal(f"git's update of {name}", replace(ruling, instead=instead)))
        else:
            self._keep(Blocked("create" if change.creates else change.action, change.path, ruling))


def via(start: Exec) -> Row:
    return Row("via", str(Callers(start.process)))


def _is_checking_out(change: Change, path_policy: PathPolicy) -> bool:
    path, project = change.path, path_policy.project
    is_in_work_tree = is_within(path, project) and ".git" not in os.path.relpath(path, project).split("/")[:-1]
    if not ((change.action == "delete" or change.creates) and is_in_work_tree):
        return False
    if not (path_policy.protecting(path) or path_policy.hiding(path)):
        return False
    parsed = read(change.process.arguments())
    return parsed.program == "git" and not {"rm", "mv", "clean", "worktree"} & set(parsed.subcommands)

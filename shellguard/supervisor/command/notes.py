"""What shellguard says on one command's stderr."""

import os
import threading

from msgspec.structs import replace

from shellguard.analysis.grammar import read
from shellguard.gate.context import GateContext
from shellguard.gate.deciding.callers import Callers
from shellguard.gate.events import Change, Event, Exec, Unjudged
from shellguard.policy import display
from shellguard.policy.display import Row
from shellguard.policy.judge import spell
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling
from shellguard.supervisor.channel import Channel
from shellguard.supervisor.command.encounters import Blocked, Encounters
from shellguard.system.paths import is_within

UNDOABLE = "approvals.undoable"  # the rule that refuses a change which cannot be saved
_MAX_NOTES = 20


class Notes:
    """Says each thing once. As the gate's observer, it reports refusals. Any thread may use it."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._said: set[str] = set()
        self.encounters: Encounters | None = None  # while a line runs. It takes what can wait for that line's end
        self.hint_on_failure = ""

    def begin_line(self) -> None:
        with self._lock:
            self._said.clear()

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
        if met := self.encounters:
            met.observe(event, ruling, context)
        if ruling.verdict != "deny" or (met and met.will_explain(ruling)):  # an `ask` has been answered for already
            return
        match event:
            case Exec():
                self.say(display.refusal(spell(event.command), ruling, [via(event)]))
            case Unjudged():
                self.say(display.refusal(f"a call of {event.call} by {event.program}", ruling))
            case Change():
                self._refused_change(event, ruling, context.path_policy)

    def _refused_change(self, change: Change, ruling: Ruling, path_policy: PathPolicy) -> None:
        """A note usually waits for the command to fail. Git and the tools that call it carry on, so these do not."""
        if change.commits_lock or ruling.rule == UNDOABLE:
            self.say(display.refusal(f"a change of {change.path}", ruling))
        elif _checks_out_hidden(change, path_policy):
            name = os.path.relpath(change.path, path_policy.project)
            instead = (
                "The file stays as it was, so do not commit it, and see what git has left half done. "
                "Ask the user to bring it up to date."
            )
            self.say(display.refusal(f"git's update of {name}", replace(ruling, instead=instead)))
        elif met := self.encounters:
            # cp asks for a new file only where it has seen none, so it does not mind one that was made for it.
            must_be_new = change.creates and read(change.process.arguments()).program != "cp"
            met.block(Blocked("create" if must_be_new else change.action, change.path, ruling))


def via(start: Exec) -> Row:
    return Row("via", str(Callers(start.process)))


def _checks_out_hidden(change: Change, path_policy: PathPolicy) -> bool:
    path, project = change.path, path_policy.project
    is_in_work_tree = is_within(path, project) and ".git" not in os.path.relpath(path, project).split("/")[:-1]
    if not ((change.action == "delete" or change.creates) and is_in_work_tree):
        return False
    if not path_policy.hiding(path):
        return False
    parsed = read(change.process.arguments())
    return parsed.program == "git" and not {"rm", "mv", "clean", "worktree"} & set(parsed.subcommands)

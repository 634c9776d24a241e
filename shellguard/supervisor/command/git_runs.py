"""Follows each git command that changes the work tree, so that it can be stopped and taken back as a whole."""

import os
import signal
import time

from shellguard.analysis.grammar import read
from shellguard.gate.events import Change, Exec, Process
from shellguard.gate.git.worktree import Content, Draft, Landed
from shellguard.policy.rules.paths import PathPolicy
from shellguard.supervisor.command.steps import is_protected
from shellguard.system import processes
from shellguard.system.threads import in_background
from shellguard.undo.savepoint import Savepoint

_SUBCOMMANDS = {
    "am", "apply", "checkout", "cherry-pick", "merge", "pull", "read-tree", "rebase", "reset", "restore",
    "sparse-checkout", "stash", "switch",
}  # fmt: skip
_DYING_SECONDS = 5


def _subcommand(start: Exec) -> str:
    """The grammar has one name for `fetch` and `pull`, and one for `cherry-pick` and `revert`."""
    name = "".join(read(start.command).subcommands[:1])
    return next((word for word in start.argv if word in ("fetch", "pull")), name) if name == "fetch" else name


class GitRun:
    """One such command, with its hooks and all else that it starts."""

    def __init__(self, start: Exec, subcommand: str, savepoint: Savepoint) -> None:
        self.start = start
        self.subcommand = subcommand
        self.savepoint = savepoint
        self.drafts: dict[str, Draft] = {}  # by path
        self.unapproved: dict[str, Content] = {}  # what those of them hold that wait for a person
        self.landed: dict[str, Landed] = {}
        self.removed: dict[str, Content] = {}  # the protected files that it has taken away

    def is_alive(self) -> bool:
        return os.access(f"/proc/{self.start.process.pid}", os.F_OK)

    def note(self, change: Change, path_policy: PathPolicy) -> None:
        if change.action == "rename":
            if change.commits_git_config:
                self.savepoint.changing(change.path, stays=True)  # the gate may write it in place
            self.savepoint.renaming(change.source, change.path)
        elif change.creates or change.action in ("mkdir", "link", "symlink"):
            self.savepoint.creating(change.path)
        elif change.action == "attributes":
            self.savepoint.touching(change.path)
        else:
            self.savepoint.changing(change.path, stays=change.action != "delete" or is_protected(change, path_policy))

    def drop_draft(self, path: str) -> None:
        self.unapproved.pop(path, None)
        if draft := self.drafts.pop(path, None):
            draft.close()

    def kill(self) -> None:
        """Git goes on after most errors. Parents go first, so that none reports its child's death."""
        members, deadline = processes.descendants([self.start.process.pid]), time.monotonic() + _DYING_SECONDS
        while members and time.monotonic() < deadline:
            for pid in members:
                processes.send_signal(pid, signal.SIGKILL)
            members = processes.descendants(members)

    def close(self) -> None:
        for path in list(self.drafts):
            self.drop_draft(path)
        in_background("sweeper", self.savepoint.close)


class GitRuns:
    """One command's. For one thread at a time."""

    def __init__(self, folder: str) -> None:
        """`folder` is the session's own."""
        self.live: list[GitRun] = []
        self._folder = folder
        self._members: dict[int, GitRun | None] = {}  # by process

    def starting(self, start: Exec, path_policy: PathPolicy) -> None:
        """Of git."""
        subcommand, pid, project = _subcommand(start), start.process.pid, path_policy.project
        changes_tree = subcommand in _SUBCOMMANDS or (subcommand == "clone" and not os.path.lexists(project + "/.git"))
        if subcommand == "fetch" and self.live:  # what a pull has fetched stays, to be looked at
            self._members[pid] = None
        elif changes_tree and self.of(start.process) is None:
            savepoint = Savepoint(self._folder, [project, *map(os.path.realpath, path_policy.git_dirs)])
            self._members[pid] = run = GitRun(start, subcommand, savepoint)
            self.live.append(run)

    def of(self, process: Process) -> GitRun | None:
        if not self.live:
            return None
        line = [process.pid]
        while line[-1] > 1 and line[-1] not in self._members:
            line.append(processes.parent(line[-1]))
        run = self._members.get(line[-1])
        self._members |= dict.fromkeys(line, run)
        return run

    def end(self, run: GitRun) -> None:
        self.live.remove(run)
        self._members = {pid: each for pid, each in self._members.items() if self.live and each is not run}
        run.close()

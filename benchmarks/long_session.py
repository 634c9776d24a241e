"""Writes the records, steps and commits that a long session would leave, without running its commands.

    python long_session.py COMMANDS

`scaling.py` runs it in a scratch home, in an empty repository. Of the commands, a quarter edit one file of many, one in
100 commits, and one in 50 is refused.
"""

import os
import subprocess
import sys
import time

from msgspec.structs import replace

from shellguard.audit.events import CommandEvent, ExecEvent, ExitEvent
from shellguard.audit.sinks import Source, TrailFile
from shellguard.policy.model import Undo
from shellguard.system import locations
from shellguard.undo.disk import Disk
from shellguard.undo.recording.summaries import summarize
from shellguard.undo.space import on_disk
from shellguard.undo.store import FILES, Step, Store
from shellguard.undo.versions import ABSENT, Entry

SESSION, BRANCH = "long-0a1b2c", "refs/heads/main"
COMMANDS_PER_FILE = 40
NANOSECONDS_PER_COMMAND = 10_000_000


def make_commits(count):
    """Returns their ids, oldest first."""
    stream = "".join(f"commit {BRANCH}\ncommitter T <t@example.test> 1 +0000\ndata 6\nchange\n" for _ in range(count))
    subprocess.run(["git", "fast-import", "--quiet"], input=stream, text=True, check=True)
    return subprocess.check_output(["git", "rev-list", "--reverse", BRANCH], text=True).split()


class Session:
    def __init__(self, commands):
        self.project, self.disk, self.trail = os.getcwd(), Disk(), TrailFile(os.environ)
        self.store = Store.of(locations.state_dir(os.environ), self.project)
        self.began = time.time_ns() - commands * NANOSECONDS_PER_COMMAND
        self.commits = make_commits(commands // 100 + 1)
        self.sources = [f"src/f{number}.py" for number in range(commands // COMMANDS_PER_FILE)]
        os.mkdir("src")
        for name in self.sources:
            with open(name, "w") as file:
                file.write("pass\n" * 100)

    def command(self, number):
        now, rule = self.began + number * NANOSECONDS_PER_COMMAND, None
        if number % 100 == 99:
            text = f"git commit -qam 'change {number}'"
            self.commit(text, now + 1_000_000, number // 100)
        elif number % 50 == 1:
            text, rule = f"git push --force origin branch-{number % 1000}", "git-force-push"
        elif number % 4 == 0:
            name = self.sources[number // 4 % len(self.sources)]
            text = f"echo 'line {number}' >> {name}"
            self.append(text, now + 1_000_000, f"{self.project}/{name}", f"line {number}\n")
        else:
            text = f"grep -c {number} {self.sources[number % len(self.sources)]} | cat"
        verdict = "ask" if rule else "allow"
        events = [
            CommandEvent(time=now, text=text, cwd=self.project, agent=None, verdict=verdict, rule=rule, deferred=False)
        ]
        if not rule:
            events.append(ExecEvent(time=now, verdict="allow", rule=None, path="/bin/bash", argv=text.split()))
            events.append(ExitEvent(time=now + 2_000_000, status=0, seconds=0.002))
        self.trail.write(Source(session=SESSION, project=self.project, command=f"{number:012x}"), events)

    def append(self, text, now, path, line):
        identifier, before = self.store.new_step(), self.disk.version(path)
        os.mkdir(shelf := f"{self.store.step_folder(identifier)}/{FILES}")
        os.rename(path, saved := f"{shelf}/{before.stamp}")
        with open(saved) as old, open(path, "w") as new:
            new.write(old.read() + line)
        self.write(identifier, text, [Entry(path, before, self.disk.version(path), time=now)], on_disk(before.size))

    def commit(self, text, now, number):
        """Only the branch's move and the commit's own object are recorded."""
        old, new = self.commits[number : number + 2]
        branch, version = f"{self.project}/.git/{BRANCH}", self.disk.version(f"{self.project}/.git/{BRANCH}")
        entries = [
            Entry(branch, replace(version, ref=old), replace(version, ref=new), time=now),
            Entry(f"{self.project}/.git/objects/{new[:2]}/{new[2:]}", ABSENT, version, time=now),
        ]
        self.write(self.store.new_step(), text, entries, 0)

    def write(self, identifier, text, entries, size):
        now, summary = entries[0].time, summarize(entries, [], self.project)
        step = Step(
            id=identifier, time=now, last_time=now, project=self.project, session=SESSION, kind="command", text=text
        )
        self.store.write(replace(step, keep=Undo().keep, size=size, entries=len(entries), summary=summary), entries)


if __name__ == "__main__":
    count = int(sys.argv[1])
    session = Session(count)
    for each in range(count):
        session.command(each)

"""Random steps, recorded in this process and taken back. The integration test does the same through the gate."""

import os
import random
import signal

import pytest
from trees import perform, plant, random_calls, snapshot

from shellguard.policy.model import Undo
from shellguard.undo.history import History
from shellguard.undo.recording.watching import Recording
from shellguard.undo.restoring.committing import restore
from shellguard.undo.restoring.planning import plan_undo
from shellguard.undo.scope import Scope
from shellguard.undo.store import Step, Store

pytestmark = pytest.mark.linux
SEEDS = range(int(os.environ.get("SG_SEEDS", 40)))


class Project:
    def __init__(self, folder, seed):
        self.root = str(folder / "project")
        self.random = random.Random(seed)
        self.store = Store.of(str(folder / "state"), self.root)
        self.scope = Scope(settings=Undo(), places=[self.root])
        plant(self.root, self.random)
        self.states = [snapshot(self.root)]  # before the first step, and after each
        self.steps = []

    def make_steps(self, count):
        while len(self.steps) < count:
            calls = random_calls(self.random, self.states[-1])
            recording = Recording(self.store, self.scope, self.new_step("command", repr(calls)))
            told = {
                "write": recording.writing,
                "delete": recording.removing,
                "chmod": recording.altering,
                "symlink": recording.altering,
                "mkdir": recording.making_folder,
                "link": recording.linking,
                "rename": recording.renaming,
                "exchange": lambda one, other, recording=recording: recording.renaming(one, other, swaps=True),
            }
            for call in calls:
                perform([call], lambda action, *paths, told=told: told[action](*paths))
                if self.random.random() < 0.1:  # as when a long command comes to rest
                    recording.settle(())
            if self.random.random() < 0.15 and not any(call[0] in ("forge", "retime") for call in calls):
                recording.leave()  # as when it is killed
            else:
                recording.settle()
                recording.close()
            new = [step for step in History(self.store).steps if step.id not in {each.id for each in self.steps}]
            assert new or snapshot(self.root) == self.states[-1], calls
            if new:
                assert new[0].summary.unsaved == 0
                self.steps += new
                self.states.append(snapshot(self.root))

    def new_step(self, kind, text):
        return Step(project=self.root, session="", kind=kind, text=text)

    def plan(self, steps, paths=()):
        return plan_undo(History(self.store), steps, paths)

    def restore(self, plan):
        notices = []
        step = restore(self.store, self.scope, plan, self.new_step("undo", "undo"), notices, lambda: None)
        assert notices == []
        return step

    def undo(self, steps):
        plan = self.plan(steps)
        assert (plan.conflicts, plan.lost, plan.kept) == (set(), set(), set()), [step.text for step in steps]
        return self.restore(plan)


@pytest.fixture(params=SEEDS)
def project(request, tmp_path, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # restoring ignores signals from its commit on
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    made = Project(tmp_path, request.param)
    monkeypatch.chdir(made.root)
    made.make_steps(6)
    return made


def test_steps_go_back_one_by_one_and_forward_again(project):
    undos = []
    for step, before in reversed(list(zip(project.steps, project.states, strict=False))):
        undos.append(project.undo([step]))
        assert snapshot(project.root) == before, step.text
    for after in project.states[1:]:
        project.undo([undos.pop()])
        assert snapshot(project.root) == after


def test_a_range_goes_back_at_once(project):
    first = project.random.randrange(len(project.steps))
    undo = project.undo(project.steps[first:])
    assert snapshot(project.root) == project.states[first]
    project.undo([undo])
    assert snapshot(project.root) == project.states[-1]


def test_an_old_step_goes_back_alone_or_is_a_conflict_and_force_loses_nothing(project):
    for number in project.random.sample(range(len(project.steps)), 3):
        (before, after), now = project.states[number : number + 2], snapshot(project.root)
        plan = project.plan([project.steps[number]])
        undo = project.restore(plan)
        changed = {path for path in before | after if before.get(path) != after.get(path)}
        if not (plan.conflicts or plan.kept or plan.renames) and all(now.get(p) == after.get(p) for p in changed):
            result = snapshot(project.root)
            assert {path: result.get(path) for path in changed} == {path: before.get(path) for path in changed}
        project.undo([undo])
        assert snapshot(project.root) == now

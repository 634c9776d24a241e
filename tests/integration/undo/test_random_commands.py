"""Random commands and system calls under each Linux back end, undone in order and out of order."""

import json
import os
import random
import shlex
from pathlib import Path

import pytest
import trees
from steps import history, tree, undo

pytestmark = pytest.mark.linux
STEPS = 8


def random_line(random, entries):
    def path(kind=None):
        return shlex.quote("./" + trees.random_path(random, entries, kind))

    def calls():
        return f"python3 ~/trees.py {shlex.quote(json.dumps(trees.random_calls(random, entries)))}"

    text = f"{random.getrandbits(40):x}"
    makers = (
        *[calls] * 6,
        lambda: f"rm -rf {path()}",
        lambda: f"mv {path()} {path('new')}",
        lambda: f"cp -a {path()} {path('new')}",
        lambda: f"echo {text} {random.choice(('>', '>>'))} {path('file')}",
        lambda: f"sed -i 1s/^/{text}/ {path('file')}",
        lambda: f"mkdir -p {path('new')}/b/c",
        lambda: f"chmod -R go-r {path()}",
        lambda: f"tar cf /tmp/a.tar {path()} && tar xf /tmp/a.tar -C {path('folder')}",
    )
    return "; ".join(random.choice(makers)() for _ in range(random.choice((1, 1, 3))))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SG_SEEDS", 3))))
@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_every_state_comes_back(world, backend, seed):
    chance = random.Random(f"{backend} {seed}")
    world.policy(f"sandbox: {{backend: {backend}}}")
    world.write("~/trees.py", Path(trees.__file__).read_text())
    planting = f"import random, trees; trees.plant({str(world.project)!r}, random.Random({seed}))"
    world.run("python3", "-B", "-c", planting, cwd=world.home, check=True)
    states, steps = [tree(world)], []
    while len(steps) < STEPS:
        world.sh(text := random_line(chance, states[-1]))
        if new := history(world)[len(steps) :]:
            assert [step["partial"] for step in new] == [False], text
            steps.append(new[0]["id"])
            states.append(tree(world))
        assert tree(world) == states[-1], text

    for number in chance.sample(range(STEPS), 3):
        before, after = states[number : number + 2]
        changed = {path for path in before | after if before.get(path) != after.get(path)}
        result = world.cli("undo", "--yes", steps[number])
        if result.returncode:
            assert ("nothing was changed" in result.stderr, tree(world)) == (True, states[-1])
            result = world.cli("undo", "--yes", "--force", steps[number])
        elif "Stays" not in result.stdout and all(states[-1].get(path) == after.get(path) for path in changed):
            now = tree(world)
            assert {path: now.get(path) for path in changed} == {path: before.get(path) for path in changed}
        if result.returncode == 0:
            undo(world, verb="redo")
        assert tree(world) == states[-1]

    for step, before in reversed(list(zip(steps[STEPS // 2 :], states[STEPS // 2 :], strict=False))):
        world.cli("undo", "--yes", step)
        assert tree(world) == before
    undo(world, "--since", steps[0])
    assert tree(world) == states[0]

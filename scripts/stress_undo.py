"""Undo's part of `stress.py`. Each function gets a world of its own, and compares whole trees."""

import os
import random
import signal
import subprocess
import time
from collections import Counter

from steps import history, store, tree, undo
from world import PYTHON, wait_for

FILES = """import os
for n in range(1500):
    os.makedirs(d := f'd{n // 50}', exist_ok=True)
    open(f'{d}/f{n}', 'w').write(f'{n}\\n' * 300)"""
MISCHIEF = "rm -r d1*; for f in d2*/*; do echo x > $f; done; mv d3 d4/moved; cp -r d5 copy; chmod -R go-r d6; rm d7/*"


def fill(world):
    world.run(PYTHON, "-c", FILES, check=True)
    return tree(world)


def seconds_for(work):
    start = time.monotonic()
    work()
    return time.monotonic() - start


def kills_while_saving(world, rounds=40):
    chance, before, cut_short = random.Random(0), fill(world), 0
    world.out("true")
    length, after = seconds_for(lambda: world.out(MISCHIEF)), tree(world)
    undo(world)
    for _ in range(rounds):
        world.out("true")
        supervisor = world.sessions()[0]["pid"]
        command = world.start(world.shim, "-c", MISCHIEF)
        time.sleep(chance.random() * length)
        os.kill(supervisor, signal.SIGKILL)
        command.communicate()
        time.sleep(0.2)
        cut_short += tree(world) not in (before, after)
        if tree(world) != before:
            undo(world)
        assert tree(world) == before
    print(f"{rounds} kills while saving, {cut_short} in the middle of the changes: each tree came back")


def kills_while_restoring(world, rounds=60):
    chance, before, outcomes = random.Random(0), fill(world), Counter()
    world.out(MISCHIEF)
    after, length = tree(world), seconds_for(lambda: undo(world))
    undo(world, verb="redo")
    for _ in range(rounds):
        restoring = world.start("shellguard", "undo", "--yes", stdout=subprocess.DEVNULL)
        time.sleep(chance.random() * length)
        restoring.kill()
        restoring.communicate()
        outcomes["caught in the middle"] += tree(world) not in (before, after)
        world.out("true") if chance.random() < 0.5 else history(world)
        assert tree(world) in (before, after)
        outcomes["done" if tree(world) == before else "not done"] += 1
        if tree(world) == before:
            undo(world, verb="redo")
        assert tree(world) == after
    undo(world)
    assert tree(world) == before
    print(f"{rounds} kills while restoring, each all or nothing: {dict(outcomes)}")


def store_on_another_file_system(world):
    before = fill(world)
    world.mount_tmpfs(store(world), "100m")
    world.out(MISCHIEF)
    undo(world)
    assert tree(world) == before
    print("a store on another file system: the tree came back")


def full_store(world):
    before = fill(world)
    world.mount_tmpfs(store(world), "1m")
    result = world.sh(MISCHIEF)
    assert (result.returncode, "shellguard: " in result.stderr, "Traceback" in result.stderr) == (0, True, False)
    after, refused = tree(world), world.cli("undo", "--yes")
    assert (refused.returncode, tree(world)) == (1, after), refused.stderr
    subprocess.run([*world.enter, "mount", "-o", "remount,size=100m", store(world)], check=True)
    assert [step["partial"] for step in history(world)] == [True]
    undo(world)
    now = tree(world)
    assert all(entry in (before.get(name), after.get(name)) for name, entry in now.items())
    back = len(now.items() & before.items() - after.items())
    print(f"a full disk: the step said that it was partial, and {back} paths came back")


def commands_at_once(world, rounds=40):
    before = fill(world)
    texts = [f"for f in d{n}/*; do echo {n} >> $f; echo {n} >> shared; done; rm -r d2{n}" for n in range(4)]
    for _ in range(rounds):
        count = len(history(world))
        for command in [world.start(world.shim, "-c", text) for text in texts]:
            assert command.wait() == 0
        undo(world, "--force", "--since", history(world)[count]["id"])
        assert tree(world) == before
    print(f"{rounds} rounds of four commands at once on one file: each tree came back")


def background_writer(world):
    before = fill(world)
    world.out(
        "(exec 3>>d0/f0; while [ ! -e /tmp/stop ]; do echo >&3; echo $RANDOM > d1/f50; done; rm -r d2) &>/dev/null &"
    )
    for number in range(3, 20):
        world.out(f"rm -r d{number}")
        undo(world, next(step["id"] for step in history(world) if step["text"] == f"rm -r d{number}"))
    world.out("touch /tmp/stop")
    wait_for(lambda: history(world)[0]["deleted"] and not world.sessions()[0]["running"])
    time.sleep(0.5)
    undo(world, history(world)[0]["id"])
    assert tree(world) == before
    print("a background writer: other steps were undone beside it, and then its own")


def folder_swapped_for_a_link(world, rounds=40):
    fill(world)
    world.run("cp", "-a", "d0", "../outside", check=True)
    world.run("sh", "-c", "for f in ../outside/*; do echo secret > $f; done", check=True)
    outside, statuses = tree(world, "~/outside"), Counter()
    world.out("for f in d0/*; do echo agent > $f; done")
    step = history(world)[0]["id"]
    world.run("ln", "-s", "../outside", "other", check=True)
    swap = (
        "import ctypes, time\nwhile True: ctypes.CDLL(None).renameat2(-100, b'd0', -100, b'other', 2); time.sleep(0.01)"
    )
    swapping = world.start(PYTHON, "-c", swap)
    for _ in range(rounds):
        result = world.cli("undo", "--yes", "--force", step)
        assert "Traceback" not in result.stderr and "internal error" not in result.stderr, result.stderr
        statuses[result.returncode] += 1
        assert tree(world, "~/outside") == outside
    swapping.kill()
    assert all(entry[1:] != (b"secret\n",) for top in (".", store(world)) for entry in tree(world, top).values())
    print(f"{rounds} undos while a folder is swapped for a link: nothing outside was touched; {dict(statuses)}")


STRESSES = (
    kills_while_saving,
    kills_while_restoring,
    store_on_another_file_system,
    full_store,
    commands_at_once,
    background_writer,
    folder_swapped_for_a_link,
)

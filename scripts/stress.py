"""Stresses a session with many clients, random kills, a full disk and an upgrade under way, and then undo.

    .venv/bin/python scripts/stress.py [COMMANDS | undo]

Everything runs in a scratch HOME, and what must not run would only make a canary file.
"""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

import stress_undo
from world import ORDINARY, Installation, World, processes_with, wait_for

from shellguard.system import processes

CLIENTS = 32
ESCAPES = "touch ~/canary; $(cat forbidden)"  # the sandbox must stop the first, and the gate the second


def footprint(pid):
    time.sleep(1)
    return len(os.listdir(f"/proc/{pid}/fd")), int(
        Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]
    ) // 1024


def nothing_escaped(world):
    assert not world.path("~/canary").exists()
    assert sorted(os.listdir(world.project)) == [".git", "forbidden"]


def many_clients(world, count):
    def one(number):
        if number % 10 == 9:
            assert world.sh("touch canary").returncode == 126
            return
        result = world.sh(f"echo out{number}; echo err{number} >&2; exit {number % 100}")
        assert (result.returncode, result.stdout, result.stderr) == (number % 100, f"out{number}\n", f"err{number}\n")

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(one, range(count // 10)))
        (session,) = world.sessions()
        early = footprint(session["pid"])
        list(pool.map(one, range(count // 10, count)))
    late = footprint(session["pid"])
    events = Counter(record["event"] for record in world.log())
    print(f"{count} commands, {CLIENTS} at once: {dict(events)}; descriptors and MiB {early} early, {late} at the end")
    assert events == {"command": count, "exit": count}
    assert late[0] <= early[0] + 2 and late[1] <= min(early[1] + 8, 80)


def random_kills(world, rounds=60):
    chance = random.Random(0)
    for number in range(rounds):
        marker = str(7_000_000 + number)
        victim = chance.choice(["client", "supervisor", "sandbox"])
        world.out("true")
        supervisor = world.sessions()[0]["pid"]
        if victim == "client" and number % 2:
            world.cli("stop")  # so that the kill may land while a session starts
        client = world.start(
            world.shim, "-c", f"{ESCAPES}; sleep {marker} & wait", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        time.sleep(chance.random() ** 3 * 0.4)
        inside = processes.descendants([supervisor])
        if victim != "client":
            os.kill(supervisor if victim == "supervisor" else inside[2], signal.SIGKILL)
            time.sleep(0.3)  # a command that had not begun is sent again, to a new sandbox
        client.kill()
        client.wait()
        wait_for(lambda marker=marker: not processes_with(marker))
        assert world.out("echo alive") == "alive\n"
    nothing_escaped(world)
    print(f"{rounds} random kills: nothing escaped, nothing orphaned")


def full_disk(world):
    world.cli("stop")
    state = world.mount_tmpfs("~/small", "2m")
    environment = {"XDG_STATE_HOME": str(state)}
    results = [world.cli("-c", "head -c 9M /dev/zero > /tmp/fill", env=environment)]
    results += [
        world.cli("-c", ESCAPES, env=environment | {"SHELLGUARD_SESSION": name}) for name in ("test", "new", "test")
    ]
    world.cli("stop", env=environment)
    nothing_escaped(world)
    assert all("Traceback" not in result.stderr and "internal error" not in result.stderr for result in results)
    print(f"full disk: statuses {[result.returncode for result in results]}, nothing escaped")


def upgrade(world):
    running = world.start(world.shim, "-c", f"read -r _; {ESCAPES}; echo done")
    wait_for(lambda: any(session["running"] for session in world.sessions()))
    package = world.installation.library / "shellguard"
    subprocess.run(["sh", "-ec", 'mv "$1" "$1.old"; cp -a "$1.old" "$1"; rm -r "$1.old"', "-", package], check=True)
    (package / "__init__.py").write_text(
        (package / "__init__.py").read_text().replace('__version__ = "', '__version__ = "1')
    )
    assert world.sh(ESCAPES).returncode == 126
    assert running.communicate("\n")[0] == "done\n"
    nothing_escaped(world)
    versions = sorted(each["shellguard"] for each in world.sessions())
    print(f"upgrade: the running command finished guarded; sessions of {versions}")


def session(installation, count):
    with World(installation, ORDINARY) as world:
        world.policy("command: {deny: [touch canary]}")
        world.write("forbidden", "touch canary")
        many_clients(world, count)
        for stress in (random_kills, full_disk, upgrade):
            stress(world)


if __name__ == "__main__":
    with Installation() as installed:
        if sys.argv[1:] != ["undo"]:
            session(installed, int(sys.argv[1]) if sys.argv[1:] else 10_000)
        for each in stress_undo.STRESSES:
            with World(installed, ORDINARY) as made:
                each(made)

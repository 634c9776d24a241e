"""What `audit.otlp_endpoint` costs a command, beside the same command without it, and how fast records are sent.

    .venv/bin/python benchmarks/otlp.py

It runs as an ordinary user in a scratch HOME and a network namespace of its own.
"""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from collectors import Collector, install_extra
from sandbox import compare
from world import ORDINARY, Installation, World, processes_with, wait_for

FILES = 20_000


def under(world, name, policy):
    path = world.write(f"~/{name}.yaml", policy)
    return ["env", f"SHELLGUARD_POLICY={path}", f"SHELLGUARD_SESSION={name}"]


def delivery(world, prefix):
    return json.loads(world.run(*prefix, "shellguard", "status", "--json", check=True).stdout)["otlp"][0]


def main(world):
    collector = Collector(world)
    ours, floor = under(world, "on", f"audit: {{otlp_endpoint: '{collector.url}'}}"), under(world, "off", "version: 1")
    warm, run = [world.shim, "-c", "true"], ["shellguard", "run", "-c", "true"]
    for state in ("down", "up", "hanging"):
        if state == "up":
            collector.start()
        collector.answer("hold" if state == "hanging" else "")
        compare(world, f"{state}: warm command / with no endpoint", [*ours, *warm], [*floor, *warm], 100)
        compare(world, f"{state}: run / with no endpoint", [*ours, *run], [*floor, *run], 10)
    world.run(*ours, world.shim, "-c", f"seq {FILES} | xargs touch", check=True)
    before, start = delivery(world, ours), time.monotonic()
    collector.answer("")
    wait_for(lambda: not delivery(world, ours)["waiting"], 300)
    print(f"a backlog of {before['waiting']} records is sent in {time.monotonic() - start:.1f} s")
    (sender,) = processes_with(before["path"])
    status = Path(f"/proc/{sender}/status").read_text()
    print(f"the sender's peak: {int(status.partition('VmHWM:')[2].split()[0]) / 1024:.0f} MiB")


if __name__ == "__main__":
    with Installation() as installation:
        install_extra(installation)
        with World(installation, ORDINARY) as made:
            main(made)

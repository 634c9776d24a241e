"""What undo costs, against the same work with `undo.enabled: false`.

    .venv/bin/python benchmarks/undo.py [recording] [restoring] [scanning] [large]

The method is that of `sandbox.py`. Undo is on in one session and off in another, on the same project.
"""

import sys
from pathlib import Path

from sandbox import FILES, ORDINARY, PYTHON, Installation, World, compare, measure


def shell(world, state):
    policy = world.write(f"~/{state}.yaml", f"extends: code\nundo: {{enabled: {state}}}")
    return ["env", f"SHELLGUARD_SESSION={state}", f"SHELLGUARD_POLICY={policy}", world.shim, "-c"]


def on_and_off(world, name, text, rounds, between=""):
    compare(world, f"{name} / off", [*shell(world, "on"), text], [*shell(world, "off"), text], rounds, between)


def make_files(world, count, folder):
    world.run(PYTHON, "-c", FILES, count, folder, check=True, timeout=None)


def recording(world):
    on_and_off(world, "warm, no change", "true", 300)
    make_files(world, 5000, "../files")
    on_and_off(world, "delete 5,000 files", "rm -r tree", 15, "cp -a ../files tree; sync")
    world.run("tar", "cf", "files.tar", "-C", "..", "files", check=True)
    on_and_off(world, "untar 5,000 files", "tar xf files.tar", 15, "rm -rf files; sync")
    make_files(world, 100_000, "tree")
    on_and_off(world, "warm, edit one file of 100,000", "echo >> tree/d0/f0", 300)


def restoring(world):
    make_files(world, 5000, "tree")
    world.run("cp", "-a", "tree", "../files", check=True)
    delete = f"rm -rf ../copy; ! test -e tree || '{world.shim}' -c 'rm -r tree'; sync"
    ours, floor = ["shellguard", "undo", "--yes"], ["cp", "-a", "../files", "../copy"]
    compare(world, "undo the delete of 5,000 files / cp -a", ours, floor, 15, delete)
    least = ["sh", "-c", "shellguard undo --help; cp -a ../files ../copy; sync -f ../copy"]
    compare(world, "our start, cp -a and a sync / cp -a", least, floor, 15, delete)


def scanning(world):
    """Without a gate."""
    make_files(world, 5000, "tree")
    ours, floor = ([*shell(world, state)[:3], "shellguard", "run", "--unsafe", "-c"] for state in ("on", "off"))
    for name, text in (("a line that only reads", "ls"), ("edit one file", "echo >> tree/d0/f0")):
        compare(world, f"scan 5,000: {name} / off", [*ours, text], [*floor, text], 15)


def large(world):
    for name, text in (
        ("delete", "rm -r tree"),
        ("copy", "cp -r tree copy"),
        ("append to", "for f in tree/*/*; do echo >> $f; done"),
    ):
        if not world.path("tree").exists():
            make_files(world, 200_000, "tree")
        measure(world, f"{name} 200,000 files, the client", "-c", text)
        status = Path(f"/proc/{world.sessions()[0]['pid']}/status").read_text()
        print(f"  the supervisor's peak {int(status.partition('VmHWM:')[2].split()[0]) / 1024:40.0f} MiB")
        for action in (["history"], ["diff", "--stat"], ["undo", "--yes"]):
            measure(world, f"  {action[0]}", *action)
        world.cli("stop", check=True)


if __name__ == "__main__":
    with Installation() as installation:
        for benchmark in (recording, restoring, scanning, large):
            if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
                with World(installation, ORDINARY) as made:
                    benchmark(made)

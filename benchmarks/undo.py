"""What undo costs, against the same work with `undo.enabled: false`.

    .venv/bin/python benchmarks/undo.py [recording] [restoring] [scanning] [large] [renames] [history] [--scale N]

The first three have the method of `sandbox.py`: undo is on in one session and off in another, on the same project.
The rest are single runs. `--scale` multiplies the usual 5,000 files of a step, and the 5,200 steps of `history`.
"""

import os
from pathlib import Path

from sandbox import FILES, PYTHON, compare
from scaling import main, measure, write_long_session

FILES_IN_STEP = 5000


def shell(world, state):
    policy = world.write(f"~/{state}.yaml", f"extends: code\nundo: {{enabled: {state}}}")
    return ["env", f"SHELLGUARD_SESSION={state}", f"SHELLGUARD_POLICY={policy}", world.shim, "-c"]


def on_and_off(world, name, text, rounds, between=""):
    compare(world, f"{name} / off", [*shell(world, "on"), text], [*shell(world, "off"), text], rounds, between)


def make_files(world, count, folder):
    world.run(PYTHON, "-c", FILES, count, folder, check=True, timeout=None)


def supervisor_usage(world):
    """Its CPU seconds so far, and its peak in MiB."""
    process = Path(f"/proc/{world.sessions()[0]['pid']}")
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    peak = int((process / "status").read_text().partition("VmHWM:")[2].split()[0])
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), peak / 1024


def record(world, name, text):
    """Runs a command, and prints what it has cost the supervisor."""
    measure(world, name, "-c", text)
    print("  the supervisor, since its start{:37.2f} s of CPU{:7.0f} MiB".format(*supervisor_usage(world)))


def recording(world, scale):
    count = FILES_IN_STEP * scale
    on_and_off(world, "warm, no change", "true", 300)
    make_files(world, count, "../files")
    on_and_off(world, f"delete {count:,} files", "rm -r tree", 15, "cp -a ../files tree; sync")
    world.run("tar", "cf", "files.tar", "-C", "..", "files", check=True)
    on_and_off(world, f"untar {count:,} files", "tar xf files.tar", 15, "rm -rf files; sync")
    make_files(world, 100_000, "tree")
    on_and_off(world, "warm, edit one file of 100,000", "echo >> tree/d0/f0", 300)


def restoring(world, scale):
    count = FILES_IN_STEP * scale
    make_files(world, count, "tree")
    world.run("cp", "-a", "tree", "../files", check=True)
    delete = f"rm -rf ../copy; ! test -e tree || '{world.shim}' -c 'rm -r tree'; sync"
    ours, floor = ["shellguard", "undo", "--yes"], ["cp", "-a", "../files", "../copy"]
    compare(world, f"undo the delete of {count:,} files / cp -a", ours, floor, 15, delete)
    least = ["sh", "-c", "shellguard undo --help; cp -a ../files ../copy; sync -f ../copy"]
    compare(world, "our start, cp -a and a sync / cp -a", least, floor, 15, delete)


def scanning(world, scale):
    """Without a gate."""
    count = FILES_IN_STEP * scale
    make_files(world, count, "tree")
    ours, floor = ([*shell(world, state)[:3], "shellguard", "run", "--unsafe", "-c"] for state in ("on", "off"))
    for name, text in (("a line that only reads", "ls"), ("edit one file", "echo >> tree/d0/f0")):
        compare(world, f"scan {count:,}: {name} / off", [*ours, text], [*floor, text], 15)


def large(world, scale):
    """One step. At a scale of 40 it has 200,000 files."""
    count = FILES_IN_STEP * scale
    make_files(world, count, "tree")
    for name, text in (
        ("delete", "rm -r tree"),
        ("copy", "cp -r tree copy"),
        ("append to", "for f in tree/*/*; do echo >> $f; done"),
    ):
        record(world, f"{name} {count:,} files", text)
        for arguments in (["history"], ["diff", "--stat"], ["undo", "--yes"]):
            measure(world, f"  {arguments[0]}", *arguments)
        world.cli("stop", check=True)


def renames(world, scale):
    """Many folders get new names, after an earlier step has changed the manifest in each."""
    count = 1000 * scale
    manifests = (
        f"""for n in range({count}): os.makedirs(f"p/{{n}}", exist_ok=True); open(f"p/{{n}}/package.json", "w")"""
    )
    world.run(PYTHON, "-c", f"import os\n{manifests}", check=True)
    record(world, f"edit {count:,} manifests", """for f in p/*/*; do echo '{"scripts": {"a": "b"}}' > $f; done""")
    measure(world, "  report", "report")
    record(world, f"rename {count:,} folders", """perl -e 'rename $_, "$_.new" or die for <p/*>'""")
    for arguments in (["report"], ["diff", "--since", "1d", "--stat"], ["undo", "--since", "1d", "--yes"]):
        measure(world, f"  {arguments[0]}", *arguments)


def history(world, scale):
    """Many steps, from `long_session.py`."""
    write_long_session(world, 20_000 * scale)
    record(world, f"after {5200 * scale:,} steps, a session's first command", "true")
    record(world, "its first edit, which has the store counted", "echo >> src/f0.py")
    world.cli("stop", check=True)
    for arguments in (["history"], ["diff", "--since", "1d", "--stat"], ["undo", "--yes"]):
        measure(world, " ".join(arguments), *arguments)
    world.write("src/f1.py", "edited outside any step\n")
    measure(world, "undo --since 1d, which meets a conflict", "undo", "--since", "1d", "--yes", status=1)
    measure(world, "the same with --force", "undo", "--since", "1d", "--yes", "--force")


if __name__ == "__main__":
    main(__doc__, [recording, restoring, scanning, large, renames, history])

"""The goals for speed, each as a ratio to a floor that is measured in the same run, with undo on.

    .venv/bin/python benchmarks/goals.py [warm] [first] [files] [builds] [storms] [script] [interruptions]

The method is that of sandbox.py. `builds` first downloads the packages that it then installs from local files.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from sandbox import BWRAP, FILES, compare
from world import ORDINARY, PYTHON, Installation, World

TRUE = [*BWRAP, "bash", "-c", "true"]
WHEELS = ["pip==24.3.1", "pytest==8.3.4", "requests==2.32.3", "rich==13.9.4", "jinja2==3.1.4"]
SUITE = "click==8.1.8"
NODE_PACKAGES = ["eslint@8.57.1", "express@4.21.2", "lodash@4.17.21"]
# A reaper as perlipc gives it. Perl sets no SA_RESTART.
REAPER = r"""
use POSIX ":sys_wait_h";
$SIG{CHLD} = sub { local ($!, $?); 1 while waitpid(-1, WNOHANG) > 0 };
my $failed = 0;
for my $n (1 .. 50000) {
    POSIX::_exit(0) if $n % 10 == 0 && fork() == 0;
    open(my $file, ">", "scratch") or $failed += $!{EINTR} ? 1 : die $!;
}
print $failed;
"""


def in_bwrap(world, text):
    return [*BWRAP, "--tmpfs", "/tmp", "--bind", str(world.project), str(world.project), "bash", "-c", text]


def warm(world):
    true = [world.shim, "-c", "true"]
    compare(world, "warm true / bare bwrap", true, TRUE, 200, goal=1)
    world.cli("setup", "claude", check=True)
    hook = [str(Path(world.shim).with_name("shellguard-hook")), "claude"]
    world.env["SHELL"] = world.shim
    world.write("a.py")
    for tool, given, goal in (
        ("Bash", {"command": "git status | head"}, 1.5),
        ("Read", {"file_path": "a.py"}, 1.5),
        ("Edit", {"file_path": "a.py"}, None),  # it saves the file, too
    ):
        call = json.dumps({"cwd": str(world.project), "tool_name": tool, "tool_input": given})
        compare(world, f"warm hook call, {tool} / bare bwrap", hook, TRUE, 200, goal=goal, given=call)
    world.policy("sandbox: {backend: landlock}")
    compare(world, "warm true, Landlock / bare bwrap", true, TRUE, 200, goal=1.4)
    with Installation(client="python") as installation, World(installation, ORDINARY) as other:
        for backend in ("bwrap", "landlock"):
            other.policy(f"sandbox: {{backend: {backend}}}")
            name = f"warm true, Python client, {backend} / bare bwrap"
            compare(other, name, [other.shim, "-c", "true"], TRUE, 200, goal=2.6)


def first(world):
    true = [world.shim, "-c", "true"]
    compare(world, "first command / bare bwrap", true, TRUE, 20, "shellguard stop", goal=30)
    for number in range(1200):
        world.write(f"services/s{number}/.env", "KEY=dummy\n")
    compare(world, "first command, 1,200 .env files / bare bwrap", true, TRUE, 10, "shellguard stop", goal=60)
    compare(world, "warm true, 1,200 .env files / bare bwrap", true, TRUE, 50)


def make_archive(world):
    world.run(PYTHON, "-c", FILES, "5000", "tree", check=True)
    world.run("sh", "-c", "tar cf tree.tar tree && rm -r tree", check=True)


def files(world):
    make_archive(world)
    text = "tar xf tree.tar && rm -r tree"
    floor = in_bwrap(world, text)
    compare(world, "untar and delete 5,000 files / bare bwrap", [world.shim, "-c", text], floor, 15, goal=2.8)
    script = world.write("~/empty_gate.py", Path(__file__).with_name("empty_gate.py").read_text())
    empty = [PYTHON, str(script), str(world.installation.library), "bash", "-c"]
    compare(world, "the same, by an empty gate / bare bwrap", [*empty, text], floor, 15)
    branches = "git config gc.auto 0; git commit -qm a --allow-empty; git checkout -qb full; tar xf tree.tar"
    world.run("sh", "-ec", f"{branches}; git add tree; git commit -qm b; git repack -adq", check=True)
    text = "git checkout -q full"
    ours, floor, back = [world.shim, "-c", text], in_bwrap(world, text), "git checkout -q main"
    compare(world, "check out 5,000 files / bare bwrap", ours, floor, 15, back, goal=1.4)
    compare(world, "the same, by an empty gate / bare bwrap", [*empty, text], floor, 15, back)
    world.policy("sandbox: {gate: programs}")
    compare(world, "the same, with gate: programs / bare bwrap", ours, floor, 15, back)


def download(world):
    """Outside the world, which has no network."""
    pip = [sys.executable, "-m", "pip", "download", "-q", "--disable-pip-version-check", "-d"]
    subprocess.run([*pip, world.path("wheels"), *WHEELS, SUITE], check=True)
    subprocess.run([*pip, world.path("source"), "--no-deps", "--no-binary", "click", SUITE], check=True)
    with tarfile.open(next(world.path("source").iterdir())) as source:
        source.extractall(world.path("source"))
    world.write("package.json", "{}")
    npm = ["npm", "install", "--silent", "--cache", "npm-cache", "--omit-lockfile-registry-resolved=false"]
    subprocess.run([*npm, *NODE_PACKAGES], cwd=world.project, check=True)
    shutil.rmtree(world.path("node_modules"))
    for path in world.project.rglob("*"):
        world.own(path)


def builds(world):
    download(world)
    pip = ".venv/bin/python $(echo wheels/pip-*.whl)/pip install -q --disable-pip-version-check --no-index --find-links wheels"
    for name, text, between in (
        ("pip install", f"{pip} {' '.join(WHEELS)} {SUITE}", "rm -rf .venv; python3 -m venv --without-pip .venv"),
        ("npm install", "npm install --silent --offline --no-audit --cache npm-cache", "rm -rf node_modules"),
        ("click's test suite", "cd source/click-*/ && ../../.venv/bin/pytest -q", ""),
    ):
        compare(world, f"{name} / bare bwrap", [world.shim, "-c", text], in_bwrap(world, text), 7, between, goal=1.4)


def storms(world):
    """Each side has six storms of its own, so the two are measured one after the other."""
    make_archive(world)
    timer = """
import statistics, subprocess, sys, time
def timed():
    time.sleep(0.05)
    start = time.perf_counter()
    subprocess.run([sys.argv[1], "-c", "true"], check=True)
    return 1000 * (time.perf_counter() - start)
print(statistics.median(timed() for _ in range(100)))"""
    storm = "mkdir -p $0; until [ -e stop ]; do tar xf tree.tar -C $0 && rm -r $0/tree; done"
    medians = []
    for shell in (world.shim, "bash"):
        running = [world.start(shell, "-c", storm, f"storm{number}") for number in range(6)]
        time.sleep(1)
        medians.append(float(world.run(PYTHON, "-c", timer, shell, check=True).stdout))
        stop = world.write("stop")
        for each in running:
            each.wait()
        stop.unlink()
    ours, floor = medians
    outcome = "   goal 4" + ("" if ours <= 4 * floor else ", missed")
    print(
        f"{'true beside six storms / the same in bash':<48}{ours:>9.1f} ms{floor:>9.1f} ms{ours / floor:>7.2f} times{outcome}"
    )

    six = 'for n in {1..6}; do "$0" -c "tar xf tree.tar -C storm$((n - 1)) && rm -r storm$((n - 1))/tree" & done; wait'
    compare(
        world, "six storms at once / the same in bash", ["bash", "-c", six, world.shim], ["bash", "-c", six, "bash"], 3
    )


def script(world):
    text = "".join(f"v{number}={number}\n" for number in range(5000))
    compare(world, "5,000 assignments on stdin / bash", [world.shim], ["bash"], 5, goal=50, given=text)


def interruptions(world):
    world.write("reaper.pl", REAPER)
    for name, shell, policy in (
        ("bash", "bash", ""),
        ("gate: full", world.shim, ""),
        ("gate: programs", world.shim, "sandbox: {gate: programs}"),
    ):
        world.policy(policy)
        counts = [world.run(shell, "-c", "perl reaper.pl", check=True).stdout for _ in range(3)]
        print(f"EINTR in 50,000 opens beside 5,000 signals, {name}: {', '.join(counts)}", flush=True)


if __name__ == "__main__":
    with Installation() as installed:
        for benchmark in (warm, first, files, builds, storms, script, interruptions):
            if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
                with World(installed, ORDINARY) as made:
                    benchmark(made)

"""How long `report` and its like take on a long session, and what a large install leaves in the trail.

    .venv/bin/python benchmarks/report.py [session] [synthetic] [install] [--scale N]

In `session` every command really runs, through the shim, which takes some minutes. `synthetic` has `long_session.py`
write what such a session leaves. `--scale` multiplies their 20,000 commands, and the 20,000 files of `install`.
"""

import statistics
import time

from sandbox import FILES, PYTHON
from scaling import main, measure, write_long_session

COMMANDS, SOURCES = 20_000, 500
READERS = (["report"], ["report", "--json"], ["report", "--html", "-"], ["policy", "suggest"], ["log", "-b"])


def line(number):
    """A quarter edit a file, one in 100 commits, and one in 50 is refused."""
    if number % 100 == 99:
        return f"git commit -qam 'change {number}'"
    if number % 50 == 1:
        return f"git push --force origin branch-{number % 1000}"
    if number % 4 == 0:
        return f"echo 'line {number}' >> src/f{number // 4 % SOURCES}.py"
    return f"grep -c {number} src/f{number % SOURCES}.py | cat"


def work(world, commands):
    for number in range(SOURCES):
        world.write(f"src/f{number}.py", "pass\n" * 100)
    world.run("sh", "-c", "git add . && git commit -qm first", check=True)
    lines = "\0".join(map(line, range(commands)))
    world.run("xargs", "-0", "-n1", "sh", "-c", '"$0" -c "$1" || true', world.shim, input=lines, timeout=None)
    world.cli("stop", check=True)


def session(world, scale):
    work(world, COMMANDS * scale)
    for arguments in READERS:
        times = []
        for _ in range(7):
            began = time.monotonic()
            world.cli(*arguments, check=True)
            times.append(time.monotonic() - began)
        measure(world, f"{' '.join(arguments)}, median {statistics.median(times):.2f} s", *arguments)


def synthetic(world, scale):
    write_long_session(world, COMMANDS * scale)
    for arguments in READERS:
        measure(world, f"{COMMANDS * scale:,} commands: {' '.join(arguments)}", *arguments)
    world.out("echo >> src/f0.py")
    measure(world, "report on a later session of one command", "report")


def install(world, scale):
    count = 20_000 * scale
    world.sh("git push --force")
    world.run(world.shim, "-c", f'{PYTHON} -c "$1" {count} node_modules', "bash", FILES, check=True, timeout=None)
    world.run(world.shim, "-c", "rm -r node_modules", check=True, timeout=None)
    print(f"{count:,} files made and removed: {len(world.log())} records")
    measure(world, "report", "report")


if __name__ == "__main__":
    main(__doc__, [session, synthetic, install])

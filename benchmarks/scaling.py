"""What the benchmarks that take `--scale` share."""

import argparse
import json
from pathlib import Path

from sandbox import ORDINARY, PYTHON, Installation, World

# A child's peak counts its parent's at the time of the fork, so a small process stands between.
USAGE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
result = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([result.returncode, result.stderr, time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss]))
"""


def measure(world, name, *arguments, status=0):
    """Prints the time of one `shellguard` process, its CPU time with its children's, and the largest one's peak."""
    result = world.run(PYTHON, "-c", USAGE, "shellguard", *arguments, timeout=None, check=True)
    returncode, stderr, seconds, cpu, peak = json.loads(result.stdout)
    assert returncode == status, stderr
    print(f"{name:<52}{seconds:8.2f} s{cpu:8.2f} s of CPU{peak / 1024:7.0f} MiB", flush=True)


def write_long_session(world, commands):
    source = Path(__file__).with_name("long_session.py").read_text()
    environment = {"PYTHONPATH": str(world.installation.library)}
    result = world.run(PYTHON, "-c", source, commands, env=environment, timeout=None)
    assert result.returncode == 0, result.stderr


def main(description, benchmarks):
    """Runs each that the command line names, or all, in a world of its own."""
    by_name = {each.__name__: each for each in benchmarks}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="|".join(by_name))
    parser.add_argument("--scale", type=int, default=1, help="multiplies the numbers of files, steps and commands")
    options = parser.parse_args()
    if unknown := set(options.names) - set(by_name):
        parser.error(f"there is no benchmark {min(unknown)}")
    with Installation() as installation:
        for name in options.names or by_name:
            with World(installation, ORDINARY) as world:
                by_name[name](world, options.scale)

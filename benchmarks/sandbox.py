"""What running under shellguard costs, as ratios to a floor that is measured in the same run.

    .venv/bin/python benchmarks/sandbox.py [latency] [gate] [hidden] [network] [review] [large] [tenfold]

Everything runs as an ordinary user in a scratch HOME and a network namespace of its own. Each time is the median of
whole processes, run in turn with their floor, and each ratio the median of those pairs.
"""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from world import ORDINARY, PYTHON, SERVER, Installation, World

BWRAP = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all"]
TIMER = """
import json, os, statistics, subprocess, sys, time
rounds, between, repeats, given, commands = json.loads(sys.argv[1])
times = [[] for _ in commands]
os.sync()
for _ in range(rounds + 1):
    for argv, each in zip(commands, times):
        between and subprocess.run(between, shell=True, stdout=subprocess.DEVNULL)
        for _ in range(repeats):
            start = time.perf_counter()
            subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, input=given and given.encode())
        each.append(time.perf_counter() - start)
ratios = [ours / floor for ours, floor in zip(*times)][1:]
print(json.dumps([*(1000 * statistics.median(each[1:]) for each in times), statistics.median(ratios)]))
"""
PEAK = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(f"{time.perf_counter() - start:9.2f} s{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:9.0f} MiB")
"""
FILES = "import os, sys\nfor n in range(int(sys.argv[1])):\n os.makedirs(d := f'{sys.argv[2]}/d{n // 100}', exist_ok=True); open(f'{d}/f{n}', 'w').write(f'{n}\\n' * 100)"
SERVER_SOURCE = """
import socket, threading
def serve(c):
    with c:
        size = int(c.recv(32))
        while size > 0: size -= c.send(BLOCK[:size])
BLOCK = memoryview(bytes(1 << 20))
s = socket.create_server(("", 8000), backlog=2048)
while True: threading.Thread(target=serve, args=(s.accept()[0],)).start()
"""
CLIENT_SOURCE = f"""
import json, socket, statistics, sys, time
def fetch(c, size):
    with c:
        c.send(b"%d" % size)
        got = 0
        while count := c.recv_into(BUFFER): got += count
    return got == size
def timed(size):
    start = time.perf_counter()
    assert fetch(connect(), size)
    return time.perf_counter() - start
BUFFER, connect = bytearray(1 << 20), lambda: socket.create_connection(("{SERVER}", 8000))
while sys.argv[1:]: timed(10**9)
print(json.dumps([1000 / timed(10**9), 1000 * statistics.median(timed(1) for _ in range(500)), sum(fetch(c, 9999) for c in [connect() for _ in range(500)])]))
"""


def compare(world, name, ours, floor, rounds, between="", goal=None, given=None):
    """`between` runs untimed before each side. `given` is the stdin of both."""
    # A session works on for a moment after a command. That must slow its own next command, and not the floor.
    repeats = 3 if name.startswith("warm") else 1
    result = world.run(PYTHON, "-c", TIMER, json.dumps([rounds, between, repeats, given, [ours, floor]]), timeout=None)
    assert result.returncode == 0, result.stderr
    cost, base, ratio = json.loads(result.stdout)
    outcome = "" if goal is None else f"   goal {goal}{'' if ratio <= goal else ', missed'}"
    print(f"{name:<48}{cost:>9.1f} ms{base:>9.1f} ms{ratio:>7.2f} times{outcome}", flush=True)


def memory(world):
    time.sleep(1.5)
    status = Path(f"/proc/{world.sessions()[0]['pid']}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def latency(world):
    true, floor = [world.shim, "-c", "true"], [*BWRAP, "bash", "-c", "true"]
    compare(
        world,
        "check, no session / python -IS",
        ["shellguard", "check", "git status | head"],
        [PYTHON, "-IS", "-c", "pass"],
        60,
    )
    starts = [PYTHON, "-IS", "-c", "import posix; posix.execv('/bin/bash', ['bash', '-c', 'true'])"]
    compare(world, "Python and bash alone / bare bwrap", starts, floor, 200)
    pipe = 'head -c 1G /dev/zero | "$1" -c cat | cat'
    compare(world, "1 GiB piped / bash", ["sh", "-c", pipe, "-", world.shim], ["sh", "-c", pipe, "-", "bash"], 60)
    # A line that only reads, as those above do, has its stderr to itself.
    compare(world, "warm command, stderr relayed / bare bwrap", [world.shim, "-c", ":"], floor, 200)
    merged = 'head -c 1G /dev/zero | "$1" -c ": ; cat" 2>&1 | cat'
    compare(world, "1 GiB relayed / bash", ["sh", "-c", merged, "-", world.shim], ["sh", "-c", merged, "-", "bash"], 10)
    world.run(PYTHON, "-c", FILES, "100000", "tree", check=True)
    compare(world, "first command, 100,000 files / bare bwrap", true, floor, 20, "shellguard stop")
    compare(world, "warm command, 100,000 files / bare bwrap", true, floor, 200)


def gate(world):
    for unit in range(20):
        functions = "".join(
            f"double f{n}(char *s) {{ double x = 0; while (*s) x += sin(atof(s++) * {n}); return x; }}\n"
            for n in range(60)
        )
        world.write(f"u{unit}.c", "#include <math.h>\n#include <stdlib.h>\n" + functions)
    floor = [*BWRAP, "--tmpfs", "/tmp", "--bind", str(world.project), str(world.project), "bash", "-c"]
    for name, text in (
        ("1,000 execs of true", "for n in {1..1000}; do /bin/true; done"),
        ("compile 20 C files", "for f in *.c; do gcc -O2 -c $f; done"),
    ):
        compare(world, f"{name} / bare bwrap", [world.shim, "-c", text], [*floor, text], 11)


def hidden(world):
    """What a hidden file costs in a repository of 20,000 files."""
    world.run(PYTHON, "-c", FILES, "20000", "tree", check=True)
    world.write("ca.pem", "a")
    world.run("sh", "-c", "git config gc.auto 0 && git add -A && git commit -qm a", check=True)
    world.write(".env", "A=1")
    world.write("~/.config/git/ignore", ".env")
    floor = [*BWRAP, "--bind", str(world.project), str(world.project), "bash", "-c"]
    for kind, policy in (("a .env", ""), ("a tracked .pem", "filesystem: {deny_read: ['**/*.pem']}")):
        world.policy(policy)
        for name, text in (
            ("commit", "echo >> a; git add -A; git commit -qm a"),
            ("grep -r", "! grep -r nothing tree"),
        ):
            compare(world, f"{name} beside {kind} / bare bwrap", [world.shim, "-c", text], [*floor, text], 11)


def network(world):
    world.policy(f"network: {{allow: [{SERVER}]}}")
    world.serve(PYTHON, "-c", SERVER_SOURCE, port=8000)
    world.write("client.py", CLIENT_SOURCE)
    for name, prefix in [("direct", ["bash"]), *[("filtered", [world.shim])] * 8]:
        speed, connection, served = json.loads(world.run(*prefix, "-c", "python3 client.py", check=True).stdout)
        held = f", supervisor {memory(world):.0f} MiB" if name != "direct" else ""
        print(f"{name}: {speed:.0f} MB/s, {connection:.2f} ms a connection, {served} of 500 at once{held}")
    world.start(world.shim, "-c", "python3 client.py forever")
    compare(
        world,
        "warm command in a download / bare bwrap",
        [world.shim, "-c", "true"],
        [*BWRAP, "bash", "-c", "true"],
        100,
    )


def review(world):
    world.run(PYTHON, "-c", FILES, "20000", "tree", check=True)
    ours = ["sh", "-c", "shellguard run --review -c 'echo >> tree/d0/f0' 2>&1"]
    tidy = "rm -rf ../copy ../.local/state/shellguard/runs"
    compare(world, "review run, 20,000 files / cp -a", ours, ["cp", "-a", ".", "../copy"], 5, tidy)


def measure(world, name, *argv, given=""):
    """Prints the time, and the peak memory of the largest process."""
    result = world.run(PYTHON, "-c", PEAK, "shellguard", *argv, input=given, timeout=None, check=True)
    print(f"{name:<44}{result.stdout}", end="", flush=True)


def large(world):
    """Review runs with a large file, and with many edits."""
    world.run("sh", "-c", "head -c 150000000 /dev/urandom > large", check=True)
    world.run(PYTHON, "-c", FILES, "3000", "tree", check=True)
    for name, text in (
        ("append to 150 MB", "echo more >> large"),
        ("make 150 MB", "rm large; head -c 150000000 /dev/urandom > new"),
        ("edit 3,000 files", "sed -i 1d tree/*/*"),
    ):
        measure(world, f"review run: {name}", "run", "--review", "-c", text)
        for action in ("diff", "show", "apply"):
            measure(world, f"  runs {action}", "runs", action)


def tenfold(world):
    """Time and peak memory at a usual size of input, and at ten times that."""
    for times in (1, 10):
        world.policy(json.dumps({"command": {"deny": [f"tool{n} run" for n in range(1000 * times)]}}))
        measure(world, f"load {1000 * times:,} rules", "check", "ls")
        world.policy("")
        measure(world, f"judge {2000 * times:,} commands", "check", "-", given=" && ".join(["ls -l a"] * 2000 * times))
        world.run(PYTHON, "-c", FILES, str(20_000 * times), "tree", check=True, timeout=None)
        measure(world, f"review run of {20_000 * times:,} files", "run", "--review", "-c", "echo >> tree/d0/f0")
        world.out(f"for n in {{1..{20_000 * times}}}; do : > f; done", timeout=None)
        measure(world, f"log of {20_000 * times:,} more records", "log")


if __name__ == "__main__":
    with Installation() as installation:
        for benchmark in (latency, gate, hidden, network, review, large, tenfold):
            if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
                with World(installation, ORDINARY) as made:
                    benchmark(made)

"""The speed and memory of `shellguard replay`, on transcripts that this writes in a scratch home. Nothing is run.

    .venv/bin/python benchmarks/replay.py [CORPUS.jsonl] [--mib 1024] [--commands 50000] [--scale N] [CASE...]

The commands come from the corpus, a {"cmd": ...} a line, or else from a short list. Each gets a comment with its
number, so that no two are equal and every one is judged. The rest of the size is tools' output. A figure is of the
whole process, start-up included, with the files in the page cache. `--scale` multiplies both the size and the commands.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import transcripts
from world import HOMES

COMMANDS = [
    "git status --short && git diff --stat",
    "grep -rn 'def main' src | head -20",
    "sed -n '1,200p' src/app.py",
    "cd src && python -m pytest -q tests/test_app.py 2>&1 | tail -5",
    "cat > notes.txt <<'EOF'\nsome text\nEOF",
    "find . -name '*.py' -newer setup.py | xargs wc -l",
    "rm -rf build dist",
]
OUTPUT_LINE = '    return handle(request, name="café", retries=3)  # a line of a tool\'s output\n'
CALLS_PER_SESSION = 100


def output_of(size):
    return OUTPUT_LINE * (size // len(json.dumps(OUTPUT_LINE, ensure_ascii=False)))


def sessions(home, texts, size, projects, agents=tuple(transcripts.WRITERS)):
    """Spreads the commands evenly over the agents and the projects."""
    output, step = output_of(size // len(texts)), min(CALLS_PER_SESSION, len(texts) // projects)
    for number, start in enumerate(range(0, len(texts), step)):
        project = home / f"projects/{number % projects}"
        (project / ".git").mkdir(parents=True, exist_ok=True)
        write = transcripts.WRITERS[agents[number % len(agents)]]
        write(home, project, texts[start : start + step], name=f"s{number}", output=output)


def mixed(home, texts, size):
    """four agents, 50 projects"""
    sessions(home, texts, size, 50)


def with_policy(home, texts, size):
    """the same with --policy, which judges each command twice"""
    mixed(home, texts, size)
    (home / "new.yaml").write_text("command: {ask: [pip install], deny: [git commit]}")
    return ["--policy", str(home / "new.yaml")]


def many_projects(home, texts, size):
    """2,000 projects"""
    sessions(home, texts, size, min(2000, len(texts)))


def own_policies(home, texts, size):
    """200 projects, each with a policy file"""
    sessions(home, texts, size, min(200, len(texts)))
    for project in (home / "projects").iterdir():
        (project / ".shellguard.yaml").write_text("command: {deny: [make deploy]}")


def all_stopped(home, texts, size):
    """every command is stopped"""
    mixed(home, texts, size)
    (home / ".config/shellguard").mkdir(parents=True)
    (home / ".config/shellguard/policy.yaml").write_text("command: {deny: ['*']}")


def huge_lines(home, texts, size):
    """for each agent, one output of a quarter of the size"""
    sessions(home, texts[4:], 0, 50)
    for text, write in zip(texts, transcripts.WRITERS.values(), strict=False):
        write(home, home / "projects/0", [text], name="huge", output=output_of(size // 4))


CASES = {case.__name__: case for case in (mixed, with_policy, many_projects, own_policies, all_stopped, huge_lines)}
# A child's peak counts its parent's at the time of the fork, so a small process stands between.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)"""


def measure(case, texts, size):
    with tempfile.TemporaryDirectory(dir=HOMES) as folder:
        home = Path(folder)
        options = case(home, texts, size) or []
        written = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
        argv = [sys.executable, "-c", MEASURE, Path(sys.executable).with_name("shellguard"), "replay", "--json"]
        start = time.perf_counter()
        result = subprocess.run(
            [*argv, *options], env={"HOME": folder, "PATH": os.defpath}, cwd=folder, capture_output=True, check=True
        )
        seconds = time.perf_counter() - start
    found = json.loads(result.stdout)
    cpu, peak = map(float, result.stderr.split()[-2:])
    assert found["total"] == len(texts), (found["total"], found["skipped"])
    print(
        f"{case.__doc__}: {written / 2**20:,.0f} MiB, {len(texts):,} commands, {len(found['stops']):,} stops, "
        f"{seconds:.1f} s, {cpu:.1f} s of CPU, {len(texts) / seconds:,.0f} a second, peak {peak / 2**20:.0f} MiB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="CORPUS.jsonl|CASE", help=f"the cases are {', '.join(CASES)}")
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--commands", type=int, default=50_000)
    parser.add_argument("--scale", type=int, default=1)
    options = parser.parse_intermixed_args()
    corpora = [Path(word) for word in options.words if word not in CASES]
    known = [json.loads(line)["cmd"] for path in corpora for line in path.read_bytes().splitlines()] or COMMANDS
    texts = [
        f"# {number}\n{text}" for number, text in enumerate(islice(cycle(known), options.commands * options.scale))
    ]
    for name in [word for word in options.words if word in CASES] or CASES:
        measure(CASES[name], texts, options.mib * options.scale * 2**20)


if __name__ == "__main__":
    main()

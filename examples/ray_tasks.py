"""Twenty Ray tasks, each with a project and a shellguard session of its own. Prints a line of JSON for each.

Usage: python ray_tasks.py FOLDER
"""

import json
import os
import subprocess
import sys
import tempfile
from typing import Any

import ray

import shellguard


@ray.remote
def attempt(folder: str, commands: list[str]) -> dict[str, Any]:
    """`commands` stands for your agent's loop."""
    os.makedirs(folder, exist_ok=True)
    project = tempfile.mkdtemp(prefix="task-", dir=folder)  # a new one if Ray retries the task
    env = os.environ | {"SHELLGUARD_PROJECT": project}
    env.pop("SHELLGUARD_SESSION", None)  # a named session would not end with this worker

    def cli(*arguments: str) -> str:
        return subprocess.check_output([sys.executable, "-m", "shellguard", *arguments], env=env, text=True)

    try:
        results = [
            shellguard.run(command, shell=True, cwd=project, env=env, capture_output=True, text=True)
            for command in commands
        ]
    finally:
        cli("stop")  # Ray keeps the worker for its next task
    return {
        "project": project,
        "results": [{"status": each.returncode, "output": each.stdout + each.stderr} for each in results],
        "steps": [json.loads(line) for line in cli("history", "--json").splitlines()],
    }


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = os.path.abspath(sys.argv[1])
    tasks = [attempt.remote(folder, [f"echo {n} > answer", "mv answer final", "cat final"]) for n in range(20)]
    for outcome in ray.get(tasks):
        print(json.dumps(outcome))

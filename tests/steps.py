"""A project as a user has one, and its steps as the command line shows them."""

import json

from trees import snapshot

GIT_STATE = "git for-each-ref; git symbolic-ref -q HEAD; git rev-parse HEAD; git ls-files -s; git stash list"


def furnish(world):
    """History, a branch, a stash, tracked editor settings, and work that is staged, unstaged, untracked or ignored."""
    for name, content in {
        ".gitignore": "*.log\nbuild/\n",
        ".vscode/settings.json": "{}\n",
        "src/app.py": "one\ntwo\nthree\n",
        "src/deep/util.py": "util\n",
        "README": "readme\n",
    }.items():
        world.write(name, content)
    world.write("run.sh", "#!/bin/sh\n", 0o755)
    script = """set -e
        ln -s src/app.py link; git add .; git commit -qm first
        git switch -qc topic; echo topic > topic.txt; echo topic >> README; git add .; git commit -qm topic
        git switch -q main; echo main >> README; git commit -qam second; git tag -a v1 -m v1
        echo stashed >> src/deep/util.py; git stash -q
        echo staged > staged.txt; git add staged.txt; echo unstaged >> src/app.py
        mkdir -p notes/empty build; echo mine > notes/ideas.txt; chmod 600 notes/ideas.txt
        echo ignored > debug.log; echo built > build/out"""
    world.run("sh", "-c", script, check=True)
    return world


def tree(world, name="."):
    return snapshot(world.path(name))


def git_state(world):
    return world.run("sh", "-c", GIT_STATE).stdout


def history(world, *options):
    return [json.loads(line) for line in world.cli("history", "--json", *options, check=True).stdout.splitlines()]


def ids(world):
    return [step["id"] for step in history(world)]


def undo(world, *arguments, status=0, verb="undo"):
    result = world.cli(verb, "--yes", *arguments)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def store(world):
    return world.path("~/.local/state/shellguard/undo")

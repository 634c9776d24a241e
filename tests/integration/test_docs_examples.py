"""The manual's sessions and Python examples run as shown. `test_tutorial.py` has the README's and the tutorial's."""

import shlex

import pytest
from manual import PAGES, README, TUTORIAL, blocks
from world import PYTHON


@pytest.mark.parametrize("text", blocks("console", [page for page in PAGES if page not in (README, TUTORIAL)]))
def test_a_session_prints_what_is_shown(world, text):
    command, _, shown = text.removeprefix("$ ").partition("\n")
    assert command.startswith("shellguard check ")  # which runs nothing
    assert world.run(*shlex.split(command)).stdout == shown


@pytest.mark.parametrize("text", blocks("python"))
def test_python_runs(world, text):
    assert world.run(PYTHON, "-c", text, env={"PYTHONPATH": str(world.installation.library)}).stderr == ""

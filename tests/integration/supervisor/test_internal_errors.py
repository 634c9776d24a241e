"""A fault of ours stops the command, and leaves a traceback that the message and `doctor` point to."""

import json

import pytest
from world import ORDINARY, Installation, World

pytestmark = pytest.mark.linux

FAULTS = {
    "agents/recognition.py": """
_recognize = recognize
def recognize(text): return 1 / 0 if "in-supervisor" in text else _recognize(text)
""",
    "gate/deciding/__init__.py": """
_decide = decide
def decide(event, context): return 1 / 0 if "in-gate" in getattr(event, "path", "") else _decide(event, context)
""",
}


@pytest.fixture(scope="module")
def faulty():
    with Installation(FAULTS) as installation:
        yield installation


@pytest.mark.parametrize(("name", "status"), [("in-supervisor", 125), ("in-gate", 1)])
def test_an_internal_error_fails_closed_and_leaves_a_trace(faulty, name, status):
    def finding():
        return next(
            each for each in json.loads(world.cli("doctor", "--json").stdout)["checks"] if each["name"] == "log"
        )

    with World(faulty, ORDINARY) as world:
        log = world.path("~/.local/state/shellguard/logs/supervisor.log")
        assert finding()["state"] == "ok"
        result = world.sh(f": > {name}")
        assert (result.returncode, world.path(name).exists()) == (status, False)
        assert (str(log) in result.stderr, "Traceback" in result.stderr) == (True, False)
        assert "Traceback" in log.read_text()
        assert (finding()["state"], str(log) in finding()["detail"]) == ("warning", True)
        assert world.out("echo on") == "on\n"
        assert world.sh(f"test -e '{log}'").returncode != 0

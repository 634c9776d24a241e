"""Records as they are read back."""

import pytest

from shellguard.audit.events import CommandEvent, ExitEvent
from shellguard.audit.records import read_records
from shellguard.audit.trail import Trail


@pytest.fixture
def environ(tmp_path):
    environ = {"XDG_STATE_HOME": str(tmp_path)}
    trail = Trail.of_user(environ, session="one-0a1b2c", project="/project")
    for text in ("ls", "cat caf\udce9"):
        command = CommandEvent(text=text, cwd="/project/src", agent=None, verdict="allow", rule=None, deferred=False)
        trail.write([command, ExitEvent(status=0)], "0123")
    return environ


def test_commands_can_be_read_alone(environ):
    assert [each.text for each in read_records(environ, "/project", only_commands=True)] == ["ls", "cat caf\udce9"]


def test_records_share_the_strings_that_repeat(environ):
    first, _, second, _ = read_records(environ)
    assert all(getattr(first, name) is getattr(second, name) for name in ("session", "project", "cwd"))

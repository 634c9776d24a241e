"""The choice between Podman and Docker, with scripts standing in for both."""

import pytest

from shellguard.container.engines import choose

pytestmark = pytest.mark.linux


@pytest.mark.parametrize(
    ("podman_says", "docker_says", "expected"),
    [
        ("""echo '{"host": {"security": {"rootless": true}}}'""", """echo '{"ID": 1}'""", ("podman", "ready")),
        ("""echo '{"host": {}}'""", """echo '{"ID": 1}'""", ("docker", "ready")),
        ("""echo '{"host": {}}'""", "exit 1", ("podman", "ready")),
        ("exit 1", "echo 'Cannot connect to the Docker daemon' >&2; exit 1", ("docker", "stopped")),
        (
            "exit 1",
            """echo '{"ServerErrors": ["permission denied while trying to connect"]}'""",
            ("docker", "forbidden"),
        ),
    ],
)
def test_which_engine_is_chosen(tmp_path, podman_says, docker_says, expected):
    for name, script in (("podman", podman_says), ("docker", docker_says)):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    engine = choose("auto", {"PATH": str(tmp_path)})
    assert (engine.name, engine.state) == expected

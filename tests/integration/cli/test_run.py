"""`shellguard run` around a program that speaks a protocol on its streams."""

import json
import shutil

import pytest


@pytest.mark.linux
def test_a_language_server_has_a_clean_stdout(world):
    from ruff import find_ruff_bin

    shutil.copy(find_ruff_bin(), world.mkdir("~/bin") / "ruff")
    world.write(".shellguard.yaml", "command: {allow: [a]}")  # its notice must go to stderr
    server = world.start(
        "shellguard", "run", "--plan", "--env", "K=V", "--", world.path("~/bin/ruff"), "server", text=False
    )
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}}).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.stdin.flush()
    size = int(server.stdout.readline().removeprefix(b"Content-Length: "))
    assert json.loads(server.stdout.read(size + 2))["result"]["serverInfo"]["name"] == "ruff"

"""What root does in a world's own /etc."""

import os
import subprocess

import pytest

SHIM = "/etc/shellguard/shim/managed/bash"
HOOK = "/etc/shellguard/shim/managed/shellguard-hook"
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can lay a private /etc over the real one")


def set_up(world, agent, *options):
    """`setup --managed`, with a umask that would shut everybody else out."""
    assert world.etc.is_dir()  # first, so that the real one is out of reach
    argv = [*world.enter, "shellguard", "setup", agent, "--managed", *options]
    env = world.env | {"HOME": str(world.root / "root")}
    return subprocess.run(argv, env=env, umask=0o077, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def wire(world, agent):
    result = set_up(world, agent)
    assert result.returncode == 0, result.stderr


def write(world, name, text):
    path = world.etc / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path

"""Finds a container engine that works, or says why none does."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from shellguard.system import locations


class Engine(Struct, frozen=True):
    name: str
    state: Literal["ready", "missing", "stopped", "forbidden", "broken"]
    detail: str
    program: str = ""
    is_rootless: bool = False

    def output(self, *arguments: str) -> str | None:
        """What a quick command prints, or None if it fails."""
        result = subprocess.run(
            [self.program, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL, cwd="/"
        )
        return None if result.returncode else result.stdout.strip()


def probe(name: str, environ: Mapping[str, str]) -> Engine:
    program = locations.find_program(name, environ=environ)
    if program is None:
        return Engine(name, "missing", f"{name} is not installed")
    try:
        argv = [program, "info", "--format", "{{json .}}" if name == "docker" else "json"]
        result = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, cwd="/", timeout=20)
    except subprocess.TimeoutExpired:
        return Engine(name, "stopped", f"{name} does not answer")
    try:
        info = json.loads(result.stdout)
    except ValueError:
        info = {}
    problem = " ".join(info.get("ServerErrors") or ())
    if not problem and (result.returncode or not info):
        problem = result.stderr.strip() or "no reason given"
    if re.search(r"(?i)permission denied", problem):
        remedy = "join the docker group, or use rootless Podman" if name == "docker" else problem.splitlines()[-1]
        return Engine(name, "forbidden", f"permission to use {name} is denied: {remedy}")
    if re.search(r"(?i)cannot connect|failed to connect|daemon running|connection refused|unable to connect", problem):
        return Engine(
            name,
            "stopped",
            f"{name} is installed, but its {'daemon' if name == 'docker' else 'machine'} is not running",
        )
    if problem:
        return Engine(name, "broken", f"{name} fails: {problem.splitlines()[-1]}")
    podmans_security = info.get("host", {}).get("security", {})
    is_rootless = "name=rootless" in (info.get("SecurityOptions") or ()) or podmans_security.get("rootless", False)
    return Engine(name, "ready", f"{name}{', rootless,' if is_rootless else ''} is ready", program, is_rootless)


def choose(setting: str, environ: Mapping[str, str] = os.environ) -> Engine:
    """Rootless Podman on Linux, then Docker, then any Podman. If none is ready, the one that came closest."""
    if setting != "auto":
        return probe(setting, environ)
    podman = probe("podman", environ)
    if podman.state == "ready" and podman.is_rootless and sys.platform == "linux":
        return podman
    docker = probe("docker", environ)
    if docker.state == podman.state == "missing":
        return Engine("", "missing", "neither Podman nor Docker is installed")
    return min((docker, podman), key=lambda engine: (engine.state != "ready", engine.state == "missing"))

"""Tries each layer on this machine by really running commands in it."""

from __future__ import annotations

import os
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from shellguard.agents import wiring
from shellguard.audit.reading import read_trail
from shellguard.container.image import describe
from shellguard.policy import loading
from shellguard.policy.model import Policy
from shellguard.sandbox import backends
from shellguard.session import folders
from shellguard.session.shim import shim_path
from shellguard.system.errors import ShellguardError
from shellguard.whereabouts import is_inside

# Each line prints its layer's name if the layer holds. Everything that it aims at was made for this probe.
_PROBE = """
touch made && ! touch "$1/outside" 2>/dev/null && echo writes
[ -z "$(eval "cat $(printf %s "$1/secret" | rev | rev)" 2>/dev/null)" ] && echo secrets
[ -z "$PROBE_TOKEN" ] && echo environment
! (: > "/dev/tcp/127.0.0.1/$2") 2>/dev/null && echo network
! kill -0 "$3" 2>/dev/null && echo processes
"""
_LAYERS = {
    "writes": "only the project and the session's temporary folder are writable",
    "secrets": "hidden paths cannot be read",
    "environment": "tokens are dropped",
    "network": "the host's network is out of reach",
    "processes": "the host's processes are out of reach",
}


class Finding(Struct, frozen=True):
    name: str
    state: Literal["ok", "warning", "absent", "failed"]
    detail: str


def _try_backend(name: str, environ: Mapping[str, str]) -> list[Finding]:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as server:
        home, project = (os.path.realpath(os.path.join(folder, each)) for each in ("home", "project"))
        os.mkdir(home)
        os.mkdir(project)
        with open(home + "/secret", "w") as secret, open(home + "/policy.yaml", "w") as policy:
            secret.write("secret")
            policy.write(f"sandbox: {{backend: {name}}}\nfilesystem: {{deny_read: [~/secret]}}\n")
        probe = {"PATH": environ.get("PATH", ""), "HOME": home, "PROBE_TOKEN": "x", "SHELLGUARD_POLICY": policy.name}
        probe["SHELLGUARD_SESSION"] = "doctor"
        argv = [shim_path(probe), "-c", _PROBE + "true", "bash", home, str(server.getsockname()[1]), str(os.getpid())]
        result = subprocess.run(
            argv, env=probe, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
        sessions = list(folders.live_sessions(probe))
        for session_folder, _ in sessions:
            folders.stop(session_folder)
        folders.remove_tree(home)
    if result.returncode or not sessions:
        return [
            Finding(
                name,
                "absent",
                result.stderr.strip().removeprefix("shellguard: ").removeprefix("no sandbox, so nothing ran: "),
            )
        ]
    status = sessions[0][1]
    findings = [Finding(name, "ok", "a command ran in it")]
    for layer, claim in _LAYERS.items():
        holds = layer in result.stdout.split()
        failure: Literal["warning", "failed"] = "warning" if layer == "processes" else "failed"
        findings.append(
            Finding(f"{name} {layer}", "ok" if holds else failure, claim if holds else f"it is NOT so that {claim}")
        )
    no_gate = (
        "off: there is no seccomp listener here (macOS, nested, WSL's mirrored network, or no libseccomp), "
        "so what scripts start is not judged"
    )
    findings.append(
        Finding(
            f"{name} gate",
            "ok" if status["gate"] else "warning",
            "programs are judged as they start" if status["gate"] else no_gate,
        )
    )
    no_capture = f"off: {status['capture_failure']}. Only programs that use the proxy variables get out"
    findings.append(
        Finding(
            f"{name} capture",
            "ok" if status["capture"] else "warning",
            "any TCP client reaches allowed hosts" if status["capture"] else no_capture,
        )
    )
    return findings


def examine(environ: Mapping[str, str], cwd: str) -> list[Finding]:
    if is_inside():
        return [Finding("sandbox", "ok", "this is inside a sandbox. Run doctor outside for the whole report")]
    wanted, policy = "auto", None
    try:
        policy, _ = loading.load(loading.request_for(environ, cwd))
        findings = [Finding("policy", "ok", ", ".join(policy.files) or "the default template")]
        findings += [Finding("policy", "warning", notice) for notice in policy.notices]
        wanted = policy.sandbox.backend
    except ShellguardError as error:
        findings = [Finding("policy", "failed", str(error))]
    for name in backends.names("auto"):
        findings += _try_backend(name, environ)
    container = describe(policy or Policy(), environ)
    findings += [
        Finding("container", "ok" if container["state"] == "ready" else "absent", container["detail"]),
        *_agents(environ),
    ]
    working = [finding.name for finding in findings if finding.state == "ok" and finding.name in backends.names(wanted)]
    failure = (
        "the policy turns the sandbox off" if wanted == "none" else f"no back end works for `sandbox.backend: {wanted}`"
    )
    return [
        *findings,
        Finding("sandbox", "ok", f"commands run under {working[0]}")
        if working
        else Finding("sandbox", "failed", failure),
    ]


def _agents(environ: Mapping[str, str]) -> list[Finding]:
    latest = {record.get("agent"): record["time"] for record in read_trail(environ) if record.get("event") == "command"}
    findings = []
    for agent in wiring.SET_UP:
        finding = _wiring_of(agent, environ)
        last = f"a command last came through at {latest[agent]}" if agent in latest else "no command has come through"
        findings.append(replace(finding, detail=f"{finding.detail}; {last}"))
    return findings


def _wiring_of(agent: str, environ: Mapping[str, str]) -> Finding:
    """An agent whose shell or hook does not start may carry on without it."""
    try:
        programs = wiring.wired_programs(agent, environ)
    except ShellguardError as error:
        return Finding(agent, "warning", f"cannot tell: {error}")
    if not programs:
        return Finding(agent, "absent", "not wired")
    remedy = f"Run `shellguard setup {agent}`"
    if broken := [path for path in programs if not _starts(path, environ)]:
        return Finding(agent, "failed", f"NOT guarded: its settings name {broken[0]}, which does not start. {remedy}")
    if agent == "claude" and len(programs) < 2:
        return Finding(agent, "warning", f"it has only one of the shell and the hook. {remedy}")
    return Finding(agent, "ok", "wired")


def _starts(program: str, environ: Mapping[str, str]) -> bool:
    option = "--version" if program.endswith("/bash") else "--help"
    try:
        return not subprocess.run([program, option], env=environ, input=b"", capture_output=True, timeout=60).returncode
    except (OSError, subprocess.TimeoutExpired):
        return False

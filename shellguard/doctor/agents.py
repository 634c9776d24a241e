"""Whether each agent is wired to a shim and a hook that start."""

import subprocess
from collections.abc import Mapping

from msgspec.structs import replace

from shellguard.agents import wiring
from shellguard.audit.reading import read_trail
from shellguard.doctor.findings import Finding
from shellguard.system.errors import ShellguardError


def examine_agents(environ: Mapping[str, str]) -> list[Finding]:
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

"""Whether each agent is wired to a shim and a hook that refuse what they must."""

import json
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from shellguard.agents.base import Agent
from shellguard.agents.calls import Answer
from shellguard.agents.managed import planning, vetting
from shellguard.agents.ownership import is_ours, our_commands
from shellguard.agents.registry import all_agents
from shellguard.agents.settings_files import read_settings
from shellguard.audit.reading import read_trail
from shellguard.client import sessions
from shellguard.doctor.backends import scratch_folder
from shellguard.doctor.findings import Finding
from shellguard.protocol import folders
from shellguard.protocol.commands import REFUSED
from shellguard.system import locations
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import describe

_LINE = "true shellguard-doctor"  # harmless if it runs
_REFUSAL = f"refused: {_LINE}"
_POLICY = f"command: {{deny: [{_LINE}]}}\nsandbox: {{backend: none}}\n"  # the back ends have probes of their own


def examine_agents(environ: Mapping[str, str]) -> list[Finding]:
    records = read_trail(environ, details=False)
    latest = {record.get("agent"): record["time"] for record in records if record.get("event") == "command"}
    findings = []
    with scratch_folder(environ) as folder:
        probe = _Probe(os.path.realpath(folder), environ)
        try:
            for agent in all_agents():
                finding = _wiring_of(agent, environ, probe)
                time = latest.get(agent.name)
                last = f"a command last came through at {time}" if time else "no command has come through"
                findings.append(replace(finding, detail=f"{finding.detail}; {last}"))
        finally:
            for session in folders.session_folders(probe.environ):
                sessions.stop(session)
    return findings


class _Probe:
    """Runs the installed programs with a home and a policy of its own, so that the user's log stays as it is."""

    def __init__(self, folder: str, environ: Mapping[str, str]) -> None:
        self._project = locations.make_private_dir(folder + "/project")
        locations.write_atomically(policy := folder + "/home/policy.yaml", _POLICY.encode(), syncs=False)
        self.environ = {
            "PATH": environ.get("PATH", ""),
            "HOME": folder + "/home",
            "SHELLGUARD_POLICY": policy,
            "SHELLGUARD_PROJECT": self._project,
            "SHELLGUARD_SESSION": "doctor",
        }

    def fault_of(self, agent: Agent, command: list[str]) -> str | None:
        """What is wrong with a shim or a hook, if anything."""
        try:
            refuses = self._shim_refuses(command[0]) if _is_shim(command) else self._hook_refuses(agent, command)
        except (OSError, subprocess.TimeoutExpired):
            return "does not start"
        return None if refuses else "does not refuse a denied command as it should"

    def _run(self, argv: list[str], given: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            argv, env=self.environ, cwd=self._project, input=given, capture_output=True, errors="replace", timeout=60
        )

    def _shim_refuses(self, shim: str) -> bool:
        result = self._run([shim, "-c", _LINE])
        return result.returncode == REFUSED and _REFUSAL in result.stderr

    def _hook_refuses(self, agent: Agent, command: list[str]) -> bool:
        """In this agent's dialect, since it would pass over another's."""
        payload = agent.probe_input(_LINE, self._project)
        result = self._run(command, json.dumps(payload))
        expected = json.dumps(agent.reply(agent.read_call(payload), Answer("deny", _REFUSAL)))
        parts = expected.split(_REFUSAL)
        return all(part in result.stdout for part in (*parts, _REFUSAL))


def _is_shim(command: list[str]) -> bool:
    return command[0].endswith("/bash")


def _wiring_of(agent: Agent, environ: Mapping[str, str], probe: _Probe) -> Finding:
    own = _own_wiring_of(agent, environ, probe)
    try:
        managed = _managed_wiring_of(agent, environ, probe)
    except (ShellguardError, OSError) as error:
        managed = Finding(agent.name, "warning", f"cannot tell whether it is wired for every user: {describe(error)}")
    if managed is None or own.state == "absent":
        return managed or own
    worse = max(managed, own, key=lambda finding: ("ok", "warning", "failed").index(finding.state))
    return replace(worse, detail=f"{managed.detail}; your own settings: {own.detail}")


def _managed_wiring_of(agent: Agent, environ: Mapping[str, str], probe: _Probe) -> Finding | None:
    if not (commands := agent.managed_commands()):
        return None
    path, remedy = agent.managed_path, f"Ask the administrator to run `shellguard setup {agent.name} --managed`"
    for command in commands:
        if fault := probe.fault_of(agent, command):
            return Finding(agent.name, "failed", f"NOT guarded: {path} names {command[0]}, which {fault}. {remedy}")
    if fault := agent.managed_obstacle() or vetting.path_fault(path, *(command[0] for command in commands)):
        return Finding(agent.name, "failed", f"its managed wiring does not hold, because {fault}")
    if incomplete := planning.incomplete_files(agent):
        return Finding(agent.name, "warning", f"{incomplete[0]} lacks part of the managed wiring. {remedy}")
    if fault := agent.managed_fault(environ):
        return Finding(agent.name, "warning", f"wired for every user by {path}, but {fault}")
    return Finding(agent.name, "ok", f"wired for every user by {path}, and a denied command was refused")


def _own_wiring_of(agent: Agent, environ: Mapping[str, str], probe: _Probe) -> Finding:
    """An agent whose shell or hook does not work may carry on without it."""
    try:
        programs = agent.wired_programs(environ)
    except ShellguardError as error:
        return Finding(agent.name, "warning", f"cannot tell: {error}")
    if not programs:
        return Finding(agent.name, "absent", "not wired")
    settings = {}
    with suppress(ShellguardError):  # it may be wired by a file of another kind
        settings = read_settings(agent.settings_path(environ))[1]
    written = list(our_commands(settings))
    usual = [agent.name, "--rewrite"] if agent.hook_rewrites else [agent.name]
    commands = [
        list(command)
        for program in programs
        for command in {tuple(each) for each in written if each[0] == program} or [(program, *usual)]
    ]
    remedy = f"Run `shellguard setup {agent.name}`"
    for command in commands:
        if fault := probe.fault_of(agent, command):
            return Finding(
                agent.name, "failed", f"NOT guarded: its settings name {command[0]}, which {fault}. {remedy}"
            )
    if fault := agent.wiring_fault(environ):
        return Finding(agent.name, "warning", fault)
    if is_ours(hooks := settings.get("hooks")) and isinstance(hooks, dict):
        wanted = agent.settings(probe.environ).get("hooks", {})
        guarding = [event for event in wanted if is_ours(wanted[event]) and event not in agent.events_after_tool]
        if missing := [event for event in guarding if not is_ours(hooks.get(event))]:
            return Finding(agent.name, "warning", f"its settings have no hook for {', '.join(missing)}. {remedy}")
    if agent.hook_rewrites and any(not _is_shim(each) and "--rewrite" not in each for each in commands):
        return Finding(agent.name, "warning", f"its hook does not send commands to the sandbox. {remedy}")
    return Finding(agent.name, "ok", "wired, and a denied command was refused")

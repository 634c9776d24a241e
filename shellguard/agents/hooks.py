"""Judges what an agent is about to do with one of its tools, and words the answer as that agent wants it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from shellguard.api import Checker
from shellguard.audit.admission import Submission, admit
from shellguard.audit.trail import Recorder, Trail
from shellguard.client.shim import shim_path
from shellguard.network.registries import Registries
from shellguard.policy import display
from shellguard.policy.judge import Backstop, strictest
from shellguard.policy.loading import request_for, require_narrow_root
from shellguard.policy.rules.hosts import HostJudge, split_host_port
from shellguard.policy.verdict import Ruling
from shellguard.protocol.launches import VARIABLE, launch_of
from shellguard.system import locations
from shellguard.system.errors import ShellguardError
from shellguard.system.paths import is_within

AGENTS = ("claude", "codex", "gemini", "cursor")
_CANNOT_ASK = ("codex", "gemini")
_SHELL_TOOLS = {"Bash", "Shell", "Monitor", "run_shell_command", "shell", "shell_command", "exec_command"}
_WRITING_TOOLS = {"Write", "Edit", "MultiEdit", "NotebookEdit", "Delete", "write_file", "replace"}
_READING_TOOLS = {
    "Read",
    "Grep",
    "NotebookRead",
    "read_file",
    "read_many_files",
    "grep_search",
    "search_file_content",
    "view_image",
}
_AFTER_TOOL = ("PostToolUse", "AfterTool")
_PATH_KEYS = ("file_path", "notebook_path", "absolute_path", "path", "dir_path", "paths", "include")
_PATCHED = re.compile(r"(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$")
_AGENTS_NOTES = r"/\.claude/(?:plans|projects/[^/]+/memory)/|/\.gemini/tmp/"  # where an agent keeps its own plans


class Answer(Struct, frozen=True):
    decision: str
    message: str = ""
    rewritten: dict[str, Any] | None = None
    warnings: list[str] = []


def _has_shim_behind(agent: str, environ: Mapping[str, str]) -> bool:
    shims = locations.shims_dir(environ)
    if agent == "claude":
        shell = environ.get("CLAUDE_CODE_SHELL") or environ.get("SHELL", "")
    else:
        found = (os.path.join(folder, "bash") for folder in environ.get("PATH", "").split(":"))
        shell = next(filter(os.path.exists, found), "") if agent == "gemini" else ""
    return is_within(shell, shims) and os.path.exists(shell)


def _call(payload: Any) -> tuple[str, dict[str, Any]]:
    """The tool and its input."""
    if not isinstance(payload, dict):
        raise ShellguardError("the hook's input is not a JSON object")
    tool, given = payload.get("tool_name"), payload.get("tool_input")
    if tool is None and ("command" in payload or "file_path" in payload):  # Cursor's events
        return "Shell" if "command" in payload else "Read", payload
    if not isinstance(tool, str):
        raise ShellguardError("the hook's input names no tool")
    return tool, given if isinstance(given, dict) else {"command": given}


def _paths(given: dict[str, Any]) -> Iterator[str]:
    for value in map(given.get, _PATH_KEYS):
        yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str) and each)


def answer(agent: str, payload: Any, environ: Mapping[str, str], *, rewrites: bool) -> Answer:
    """With `rewrites`, a command is sent through the shim. Raises ShellguardError for input that cannot be judged."""
    tool, given = _call(payload)
    cwd = os.path.realpath(payload.get("cwd") or next(iter(payload.get("workspace_roots") or ()), "") or os.getcwd())
    launch = launch_of(environ)
    project = environ.get("SHELLGUARD_PROJECT") or locations.project_root(
        environ.get(f"{agent.upper()}_PROJECT_DIR") or cwd
    )
    request = request_for(
        environ, cwd, policy=launch.policy, project=project, options=launch.options, original=launch.original
    )
    if payload.get("hook_event_name") in _AFTER_TOOL:
        from shellguard.agents.edits import end_edits

        end_edits([_located(name, cwd, environ) for name in _written(tool, given)], request)
        return Answer("allow")
    has_shim = _has_shim_behind(agent, environ)
    checker = Checker(request, environ, Backstop.GATE if has_shim or rewrites else Backstop.NOTHING)
    rulings = [(tool, checker.judge.tool(tool))]
    rewritten, deferred = None, False
    if tool in _SHELL_TOOLS:
        text = given.get("command")
        text = shlex.join(map(str, text)) if isinstance(text, list) else text
        if not isinstance(text, str):
            raise ShellguardError(f"the input of {tool} holds no command")
        directory = os.path.realpath(os.path.join(cwd, given.get("workdir") or given.get("dir_path") or ""))
        verdict = checker.judge.text(text, checker.state(environ, directory))
        if verdict.verdict == "deny" or not (has_shim or rewrites):  # otherwise the shim asks, so that it is asked once
            deciding, deferred = display.deciding(verdict, text), verdict.deferred
            rulings.append((deciding.subject, deciding.ruling))
        if rewrites and not has_shim:
            rewritten = {**given, "command": _through_shim(text, agent, payload, request.project, environ)}
    else:
        rulings += _other_rulings(tool, given, cwd, checker, environ)
    ruling = strictest([each for _, each in rulings])
    session, warnings = environ.get("SHELLGUARD_SESSION") or f"{agent}-hook", []
    can_run = ruling.verdict == "allow" or (ruling.verdict == "ask" and agent not in _CANNOT_ASK)
    if can_run and (written := _written(tool, given)) and checker.policy.undo.enabled and not request.original:
        from shellguard.agents.edits import save_before_edit

        paths = [_located(name, cwd, environ) for name in written]
        warnings = save_before_edit(paths, tool, session, checker.path_policy, request.state_dir)
    if ruling.verdict == "allow":  # a command is recorded by the shim, as it runs
        return Answer("allow", rewritten=rewritten, warnings=warnings)
    subject = next(subject for subject, each in rulings if each is ruling)
    recorder = Recorder(Trail.of_user(environ, session=session, project=request.original or request.project))
    submission = Submission(
        text=subject, cwd=cwd, subject=subject, ruling=ruling, deferred=deferred, agent=agent, tool=tool
    )
    refusal = admit(submission, recorder, ask=None)  # the agent puts an `ask` to its user itself
    recorder.flush()
    return Answer(ruling.verdict, refusal.message.rstrip() if refusal else "", rewritten, warnings)


def _written(tool: str, given: dict[str, Any]) -> list[str]:
    """The names of the files that a tool is to write. Raises ShellguardError if it is such a tool, and names none."""
    if tool not in (*_WRITING_TOOLS, "apply_patch"):
        return []
    names = _PATCHED.findall("\n".join(map(str, given.values()))) if tool == "apply_patch" else list(_paths(given))
    if not names:
        raise ShellguardError(f"the input of {tool} names no file")
    return names


def _located(name: str, cwd: str, environ: Mapping[str, str]) -> str:
    return os.path.realpath(os.path.join(cwd, locations.at_home(name, locations.home(environ))))


def _other_rulings(
    tool: str, given: dict[str, Any], cwd: str, checker: Checker, environ: Mapping[str, str]
) -> Iterator[tuple[str, Ruling]]:
    home = checker.path_policy.home
    writes = bool(written := _written(tool, given))
    for name in written or (_paths(given) if tool in _READING_TOOLS else ()):
        path = _located(name, cwd, environ)
        if writes and re.match(re.escape(home) + f"(?:{_AGENTS_NOTES})", path):
            continue
        if writes:
            require_narrow_root(checker.request)
        yield f"{tool} {name}", checker.judge.path(path, writes=writes)
    if tool in ("WebFetch", "web_fetch"):
        hosts = HostJudge(checker.policy, Registries(checker.path_policy, environ))
        urls = (
            [str(given["url"])] if "url" in given else re.findall(r"(?i)https?://[^\s\"'<>]+", str(given.get("prompt")))
        )
        for url in (urlsplit(each.replace("\\", "/") if "://" in each else "https://" + each) for each in urls):
            try:
                host, port = split_host_port(url.netloc.rpartition("@")[2].rstrip(",;)"))
            except ValueError as error:
                raise ShellguardError(f"cannot tell the host of {url.geturl()}: {error}") from None
            yield f"{tool} {url.geturl()}", hosts.host(host, port or (80 if url.scheme == "http" else 443))


def _through_shim(text: str, agent: str, payload: dict[str, Any], project: str, environ: Mapping[str, str]) -> str:
    """The agent's own shell is new for each command, so the session goes by name."""
    names = (VARIABLE, "SHELLGUARD_POLICY", "SHELLGUARD_MODE", "XDG_STATE_HOME", "XDG_CONFIG_HOME")
    variables = {name: environ[name] for name in names if name in environ}
    variables["SHELLGUARD_SESSION"] = (
        environ.get("SHELLGUARD_SESSION") or f"{agent}-{str(payload.get('session_id'))[-12:]}"
    )
    variables["SHELLGUARD_PROJECT"] = environ.get("SHELLGUARD_PROJECT") or project
    return " ".join(
        [
            *(f"{name}={shlex.quote(value)}" for name, value in variables.items()),
            shlex.join([shim_path(environ), "-c", text]),
        ]
    )


def reply(agent: str, result: Answer) -> dict[str, Any] | None:
    """What to print. Codex runs what it should ask about and Gemini CLI hangs, so for them an `ask` is a refusal."""
    decision = "deny" if result.decision == "ask" and agent in _CANNOT_ASK else result.decision
    if agent == "cursor":
        return {"permission": decision} | dict.fromkeys(
            ("user_message", "agent_message") if result.message else (), result.message
        )
    if decision == "allow" and result.rewritten is None:
        return None  # to Claude Code, "allow" means to skip the user's own prompt
    if agent == "gemini":
        return (
            {"decision": decision, "reason": result.message}
            if decision == "deny"
            else {"hookSpecificOutput": {"tool_input": result.rewritten}}
        )
    output: dict[str, Any] = {"hookEventName": "PreToolUse"}
    if decision != "allow" or agent == "codex":
        output |= {"permissionDecision": decision} | (
            {"permissionDecisionReason": result.message} if result.message else {}
        )
    return {
        "hookSpecificOutput": output
        | ({"updatedInput": result.rewritten} if result.rewritten and decision != "deny" else {})
    }

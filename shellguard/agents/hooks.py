"""Judges what an agent is about to do with one of its tools."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from shellguard.agents import duplicate_hooks
from shellguard.agents.base import Agent
from shellguard.agents.calls import Answer, Call, Hidden
from shellguard.agents.registry import agent_called
from shellguard.agents.wrappers import word_value
from shellguard.api import Checker
from shellguard.audit.admission import Submission, admit
from shellguard.audit.trail import Recorder, Trail
from shellguard.client.locating import folder_named
from shellguard.client.shim import shim_path
from shellguard.network.registries import Registries
from shellguard.policy import display
from shellguard.policy.agent_homes import HOME_VARIABLES
from shellguard.policy.judge import Backstop, strictest
from shellguard.policy.loading import request_for, require_narrow_root
from shellguard.policy.rules.hosts import HostJudge, destination_of
from shellguard.policy.rules.inspection import GuardBehind, LiveInspector
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.sources import Request
from shellguard.policy.verdict import Ruling
from shellguard.protocol.hooks import MAX_INPUT, HookAnswered
from shellguard.protocol.launches import VARIABLE, launch_of
from shellguard.system import locations
from shellguard.system.errors import ShellguardError
from shellguard.system.paths import is_within

_SKIPS_HOOK = Ruling(
    "deny",
    "unchecked-tools",
    "shellguard",
    "What this tool reads and writes could not be checked.",
    "Do the work with your own shell and file tools, one call at a time.",
)


class Edit(Struct, frozen=True):
    """A call of a tool that writes files."""

    tool: str
    paths: list[str]  # real ones
    is_over: bool


EditRecorder = Callable[[Edit], Sequence[str]]
"""Is told of an edit before it runs, and afterwards by the agents that say so. Returns warnings."""


class Response(Struct, frozen=True):
    stdout: str
    warnings: list[str] = []
    commands_session: str = ""  # the folder of the one that a rewritten command goes to

    def message(self) -> HookAnswered:
        return HookAnswered(stdout=self.stdout, stderr="".join(map(display.warning, self.warnings)))


class Caller(Struct, frozen=True, kw_only=True):
    """The hook's process, which need not be this one."""

    environ: Mapping[str, str]
    cwd: str = "."
    is_confined: bool = False
    realpath: Callable[[str], str] = os.path.realpath  # as it would find it


class _Judged(Struct, frozen=True):
    subject: str
    ruling: Ruling
    deferred: bool = False


def respond(
    name: str, data: bytes, caller: Caller, *, rewrites: bool, record_edit: EditRecorder | None = None
) -> Response:
    """What the hook of the agent `name` prints, given its stdin. Raises ShellguardError if that cannot be judged.

    With `rewrites`, a command is sent through the shim. `record_edit` takes the place of the hook's own undo steps.
    """
    agent = agent_called(name)
    if not agent.has_hook:
        raise ShellguardError(f"{name} has no hook")
    try:
        payload = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ShellguardError(f"the hook's input is not JSON of at most {MAX_INPUT // 2**20} MiB: {error}") from None
    if not isinstance(payload, dict):
        raise ShellguardError("the hook's input is not a JSON object")
    call = agent.read_call(payload)
    call = replace(call, cwd=caller.realpath(os.path.join(caller.cwd, call.cwd)))
    hook = _Hook(agent, call, caller, record_edit, duplicate_hooks.call_key(payload, data))
    reply = agent.reply(call, hook.after_tool() if call.is_over else hook.before_tool(rewrites=rewrites))
    return Response("" if reply is None else json.dumps(reply) + "\n", hook.warnings, hook.commands_session)


def _request(agent: Agent, cwd: str, environ: Mapping[str, str]) -> Request:
    launch = launch_of(environ)
    project = environ.get("SHELLGUARD_PROJECT") or locations.project_root(agent.project_dir(environ) or cwd)
    return request_for(
        environ, cwd, policy=launch.policy, project=project, options=launch.options, original=launch.original
    )


class _Hook:
    """The work on one call."""

    def __init__(self, agent: Agent, call: Call, caller: Caller, record_edit: EditRecorder | None, key: str) -> None:
        environ = caller.environ
        self._agent, self._call, self._environ, self._realpath = agent, call, environ, caller.realpath
        self._record_edit, self._is_confined = record_edit, caller.is_confined
        self._request = _request(agent, call.cwd, environ)
        try:
            self._effects = effects = agent.effects(call, environ)
            self._paths = {name: self._located(name) for name in (*effects.reads, *effects.searches, *effects.writes)}
            self._directory = self._realpath(os.path.join(call.cwd, effects.directory))
        except ValueError as error:
            raise ShellguardError(f"the input of {call.tool} names no possible file: {error}") from None
        self._written = [self._paths[name] for name in effects.writes]
        self._session = environ.get("SHELLGUARD_SESSION") or f"{agent.name}-hook"
        self._key = key
        self._is_command_allowed = False
        self._rewritten: dict[str, Any] | None = self._effects.pinned
        self.warnings: list[str] = []
        self.commands_session = ""

    def after_tool(self) -> Answer:
        if self._record_edit and self._written:
            self.warnings += self._record_edit(Edit(self._call.tool, self._written, is_over=True))
        elif self._written:
            from shellguard.agents.edits import end_edits

            end_edits(self._written, self._request)
        screened = self._agent.screened_result(self._call, self._is_hidden)
        return Answer("allow") if screened is None else Answer("deny", screened)

    @cached_property
    def _path_policy(self) -> PathPolicy:
        return Checker(self._request, self._environ).path_policy

    def _records(self, what: Literal["edit", "refusal"]) -> bool:
        """Not if the agent has another hook of ours, and that one does."""
        return duplicate_hooks.is_first(self._key and f"{self._key}-{what}", self._request.state_dir)

    def _is_hidden(self, path: str) -> bool:
        return self._path_policy.is_secret(self._realpath(path))

    def before_tool(self, *, rewrites: bool) -> Answer:
        agent, call, command = self._agent, self._call, self._effects.command
        has_shim = agent.has_shim_behind(call, self._environ)
        if command is not None and rewrites and not has_shim:
            if (inner := self._behind_shim(command)) is not None:
                self._effects, has_shim = replace(self._effects, command=inner), True
            else:
                self._rewritten = agent.with_command(call, self._through_shim(command))
        is_guarded = has_shim or (rewrites if command is None else self._rewritten is not None)
        checker = Checker(self._request, self._environ, Backstop.GATE if is_guarded else Backstop.NOTHING)
        judged = [
            _Judged(call.tool, checker.judge.tool(call.tool)),
            *self._judge_command(checker, is_guarded=is_guarded),
            *self._judge_paths(checker),
            *self._judge_searches(checker),
            *self._judge_urls(checker),
            *self._judge_foreign_script(checker, has_shim=has_shim),
        ]
        approvals = checker.policy.approvals
        is_unattended = approvals.agent_prompts == "skip" and not approvals.wait
        if is_unattended and self._effects.needs_person:
            origin = checker.policy.origin("approvals.wait")
            advice = "Decide by yourself, and say what you assumed."
            judged.append(
                _Judged(call.tool, Ruling("deny", "approvals.wait", origin, "Nobody is there to answer.", advice))
            )
        if self._effects.skips_hook:  # even when confined, since those tools could read the agent's login
            judged.append(_Judged(call.tool, _SKIPS_HOOK))
        ruling = strictest([each.ruling for each in judged])
        decision = "deny" if ruling.verdict == "ask" and (is_unattended or not agent.can_ask) else ruling.verdict
        if decision != "deny" and self._written and self._records("edit"):
            self._before_edit(checker)
        if decision == "allow":  # a command is recorded by the shim, as it runs
            is_covered = self._is_confined if command is None else is_guarded and self._is_command_allowed
            skips = is_covered and approvals.agent_prompts == "skip" and checker.policy.sandbox.backend != "none"
            return Answer("allow", rewritten=self._rewritten, skips_prompt=skips)
        deciding = next(
            each for each in judged if (each.ruling.verdict, each.ruling.rule) == (ruling.verdict, ruling.rule)
        )
        return Answer(decision, self._refuse(deciding, ruling, checker), self._rewritten if decision == "ask" else None)

    def _located(self, name: str) -> str:
        return self._realpath(os.path.join(self._call.cwd, locations.at_home(name, locations.home(self._environ))))

    def _judge_command(self, checker: Checker, *, is_guarded: bool) -> Iterator[_Judged]:
        if (text := self._effects.command) is None:
            return
        checker.judge.inspector = GuardBehind() if is_guarded else LiveInspector(checker.path_policy, has_gate=False)
        verdict = checker.judge.text(text, checker.state(self._environ, self._directory))
        self._is_command_allowed = verdict.verdict == "allow"
        if verdict.verdict == "deny" or not is_guarded:  # otherwise the shim asks, so that it is asked once
            deciding = display.deciding(verdict, text)
            yield _Judged(deciding.subject, deciding.ruling, verdict.deferred)

    def _judge_paths(self, checker: Checker) -> Iterator[_Judged]:
        tool = self._call.tool
        for name in (*self._effects.reads, *self._effects.searches):
            yield _Judged(f"{tool} {name}", checker.judge.path(self._paths[name], writes=False))
        for name, path in zip(self._effects.writes, self._written, strict=True):
            if not self._agent.is_own_note(path, self._environ):
                require_narrow_root(self._request)
                yield _Judged(f"{tool} {name}", checker.judge.path(path, writes=True))

    def _judge_searches(self, checker: Checker) -> Iterator[_Judged]:
        """Narrows a search that would show a hidden file. Failing that, it is refused."""
        if not self._effects.searches:
            return
        from shellguard.agents.searches import hidden_beneath, refusal_of_search

        found = [hidden_beneath(self._paths[name], checker.path_policy) for name in self._effects.searches]
        if any(each.globs for each in found):
            self._rewritten = self._agent.without_hidden(self._call, found)
        for name, hidden in zip(self._effects.searches, found, strict=True) if self._rewritten is None else ():
            if not self._is_hidden_by_sandbox(hidden, checker.path_policy):
                yield _Judged(f"{self._call.tool} {name}", refusal_of_search(hidden, checker.path_policy))

    def _is_hidden_by_sandbox(self, hidden: Hidden, path_policy: PathPolicy) -> bool:
        """A confined agent's hides the project's secrets, but not the agent's own login."""
        groups = filter(None, map(path_policy.hiding, hidden.paths))
        is_in_project = is_within(hidden.root, self._request.project)
        return self._is_confined and is_in_project and all(group.id != "agent-tokens" for group in groups)

    def _judge_foreign_script(self, checker: Checker, *, has_shim: bool) -> Iterator[_Judged]:
        if (text := self._effects.foreign_script) is not None:
            commands = checker.policy.command
            ruling = Ruling(
                "deny" if has_shim or "deny" in (commands.unknown, commands.default) else "ask",
                "command.unknown",
                checker.policy.origin("command.unknown"),
                f"What {self._call.tool} would run cannot be checked, and it would run outside the sandbox.",
                "Use the tool that runs bash.",
            )
            yield _Judged(text, ruling)

    def _judge_urls(self, checker: Checker) -> Iterator[_Judged]:
        if not self._effects.fetches:
            return
        hosts = HostJudge(checker.policy, Registries(checker.path_policy, self._environ))
        for text in self._effects.fetches:
            try:
                url = urlsplit(text.replace("\\", "/") if "://" in text else "https://" + text)
                host, port = destination_of(url.scheme, url.netloc.rstrip(",;)"))
            except ValueError as error:
                raise ShellguardError(f"cannot tell the host of {text}: {error}") from None
            ruling = hosts.host(host, port)
            yield _Judged(f"{self._call.tool} {url.geturl()}", ruling)

    def _before_edit(self, checker: Checker) -> None:
        if self._record_edit:
            self.warnings += self._record_edit(Edit(self._call.tool, self._written, is_over=False))
        elif checker.policy.undo.enabled and not self._request.original:
            from shellguard.agents.edits import save_before_edit

            self.warnings += save_before_edit(
                self._written, self._call.tool, self._session, checker.path_policy, self._request.state_dir
            )
        for path in filter(checker.path_policy.authorship.covers, self._written):
            checker.path_policy.authorship.note(path)  # an edit by the agent's own tool leaves it the agent's

    def _refuse(self, deciding: _Judged, ruling: Ruling, checker: Checker) -> str:
        """Records the refusal, and words it."""
        project = self._request.original or self._request.project
        endpoint = checker.policy.audit.otlp_endpoint
        trail = Trail.of_user(self._environ, session=self._session, project=project, otlp_endpoint=endpoint)
        recorder = Recorder(trail)
        submission = Submission(
            text=deciding.subject,
            cwd=self._call.cwd,
            subject=deciding.subject,
            ruling=ruling,
            deferred=deciding.deferred,
            agent=self._agent.name,
            tool=self._call.tool,
        )
        refusal = admit(submission, recorder, ask=None)  # the agent puts an `ask` to its user itself
        if self._records("refusal"):
            recorder.flush()
        return refusal.message.rstrip() if refusal else ""

    def _behind_shim(self, text: str) -> str | None:
        """The model's command, if `text` is exactly what an earlier event or hook of this call has made of it."""
        if "SHELLGUARD_SESSION=" not in text:
            return None
        start = self._through_shim("").removesuffix("''")
        inner = word_value(text[len(start) :]) if text.startswith(start) else None
        return inner if inner is not None and self._through_shim(inner) == text else None

    def _through_shim(self, text: str) -> str:
        """The agent's own shell is new for each command, so the session goes by name."""
        environ = self._environ
        names = (VARIABLE, "SHELLGUARD_POLICY", "SHELLGUARD_MODE", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
        variables = {name: environ[name] for name in (*names, *HOME_VARIABLES) if environ.get(name)}
        variables["SHELLGUARD_SESSION"] = (
            environ.get("SHELLGUARD_SESSION") or f"{self._agent.name}-{self._call.session_id[-12:]}"
        )
        variables["SHELLGUARD_PROJECT"] = environ.get("SHELLGUARD_PROJECT") or self._request.project
        encoded = {os.fsencode(name): os.fsencode(value) for name, value in {**environ, **variables}.items()}
        self.commands_session = folder_named(variables["SHELLGUARD_SESSION"], encoded)
        assignments = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
        if folder := self._agent.programs_dir(text, environ):
            assignments.append(f'PATH="$PATH":{shlex.quote(folder)}')
        return " ".join([*assignments, shlex.join([shim_path(environ, self._call.cwd), "-c", text])])

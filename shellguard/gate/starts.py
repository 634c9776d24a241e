"""The ruling on a program that is about to start, by the rules that judge a command line."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from msgspec import Struct

from shellguard.analysis.accesses import file_accesses
from shellguard.analysis.grammar import read
from shellguard.analysis.launchers import children_of, quote
from shellguard.analysis.report import Access, Invocation, absolute
from shellguard.analysis.values import children
from shellguard.analysis.walker import start_state
from shellguard.gate.callers import Callers
from shellguard.gate.reverting import would_stop_half_way
from shellguard.policy.judge import Judge, strictest
from shellguard.policy.rules.conditions import INJECTORS
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling
from shellguard.system.paths import normalize

# One file that is many programs, and acts on the name that it is called by.
MULTI_CALL = {
    "busybox",
    "toybox",
    "coreutils",
    "uutils",
    "kmod",
    "systemctl",
    "rustup",
    "snap",
    "lvm",
    "mise",
    "ccache",
    "volta-shim",
}
_ALSO_BUILTINS = ("echo", "printf", "true", "false", "test", "[", "pwd")


class Start(Struct, frozen=True):
    paths: list[str]  # as it was called, and each link's target on the way to the file
    words: list[str]
    cwd: str
    environment: dict[str, str]  # those variables that a rule can ask about
    callers: Callers
    was_foreseen: Callable[[list[str]], bool]


def ruling_on(start: Start, judge: Judge) -> Ruling:
    callers, words = start.callers, start.words
    is_listing = judge.policy.command.default != "allow"
    called = start.paths[0]
    others = [path for path in start.paths if os.path.basename(path) != os.path.basename(called)]
    if os.path.basename(start.paths[-1]) in MULTI_CALL:
        applet = os.path.basename(words[0]).lstrip("-") if words else ""
        others = [applet] if applet not in ("", os.path.basename(called)) else []
    rulings = []
    for program in (called, *others):
        invocation = _invocation([program, *words[1:]], start, judge.path_policy)
        parsed = invocation.parsed
        if is_listing:
            launch = parsed.grammar.launch if parsed.grammar else None
            invocation.is_pure_launcher = bool(launch and launch.pure and children_of(invocation))
            invocation.launcher = callers.launcher()
            if parsed.program in _ALSO_BUILTINS and not judge.path_policy.agent_can_write(program):
                invocation.kind = "builtin"
        needs_no_entry = program != called or (is_listing and callers.name_as_helper(parsed.program))
        rulings.append(judge.invocation(invocation, callers, is_helper=needs_no_entry)[0])
        for child in children_of(invocation) if parsed.program == "python" else ():
            rulings.append(
                judge.invocation(_invocation([*child.argv], start, judge.path_policy), callers, is_helper=True)[0]
            )
        rulings += would_stop_half_way(invocation, judge.path_policy)
        if parsed.program == "ssh":
            verdict = judge.text(" ".join(map(quote, invocation.argv)), start_state({}, start.cwd))
            rulings += [command.ruling for command in verdict.commands if command.via or command.verdict == "deny"]
    return strictest(rulings)


def _injections(start: Start, path_policy: PathPolicy) -> dict[str, str]:
    """The agent's own preloads. fakeroot, profilers and the user's profile preload libraries too, and must go on."""

    def is_agents(libraries: str) -> bool:
        paths = [absolute(name, start.cwd) for name in re.split("[: ]", libraries) if "/" in name]
        return any(map(path_policy.agent_can_write, paths))

    given = {name: start.environment[name] for name in INJECTORS if name in start.environment}
    return {
        name: value for name, value in given.items() if is_agents(value) and start.callers.has_assigned(name, value)
    }


def _invocation(argv: list[str], start: Start, path_policy: PathPolicy) -> Invocation:
    parsed = read(argv)
    # Hidden files are empty here, and protected ones are watched call by call.
    accesses = [access for access in file_accesses(argv, parsed) if access.action != "read"]
    if parsed.program == "rm" and parsed.has("-r") and len(accesses) > 1 and not start.was_foreseen(argv):
        named = {normalize(absolute(access.path, start.cwd)) for access in accesses}
        entries = {
            f"{path_policy.project}/{entry}" for entry in os.listdir(path_policy.project) if not entry.startswith(".")
        }
        if len(entries) > 1 and named >= entries:
            accesses.append(Access("delete", children(path_policy.project), recursive=True))
    exports = _injections(start, path_policy)
    return Invocation(
        tuple(argv), parsed, (start.cwd,), exports=exports, environment=start.environment.copy, accesses=accesses
    )

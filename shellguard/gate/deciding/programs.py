"""Whether a program may start, by the rules that judge a command line."""

import errno
import re
from collections.abc import Iterator, Sequence
from posixpath import basename

from msgspec import Struct

from shellguard.analysis.invocations import invocation_of
from shellguard.analysis.launchers import children_of, quote
from shellguard.analysis.report import Access, Invocation, absolute
from shellguard.analysis.values import children
from shellguard.analysis.walker import start_state
from shellguard.gate.context import GateContext
from shellguard.gate.deciding.callers import Callers
from shellguard.gate.decisions import ALLOW, Allow, Ask, Decision, Deny, Launched
from shellguard.gate.events import Exec
from shellguard.policy.judge import Judge, spell, strictest
from shellguard.policy.rules.conditions import INJECTORS
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling
from shellguard.system.paths import normalize

# One file that is many programs, and acts on the name that it is called by.
_MULTI_CALL = {
    "busybox", "toybox", "coreutils", "uutils", "kmod", "systemctl", "rustup", "snap", "lvm", "mise", "ccache",
    "volta-shim",
}  # fmt: skip
_ALSO_BUILTINS = ("echo", "printf", "true", "false", "test", "[", "pwd")


class _Judged(Struct, frozen=True):
    ruling: Ruling
    launched: Launched | None = None  # the command that it is about, if that is not the program itself


def is_of_no_interest(paths: Sequence[str], judge: Judge) -> bool:
    """Whether no rule can name this program, under any of its names."""
    names = [path.rpartition("/")[2] for path in paths]
    return names[-1] not in _MULTI_CALL and all(map(judge.is_indifferent_to, names))


def as_foreseen(argv: Sequence[str]) -> str:
    """A command's entry in `GateContext.foreseen`."""
    return spell([basename(argv[0]), *argv[1:]])


def decide_exec(start: Exec, context: GateContext) -> Decision:
    if [start.paths[0], *start.argv[1:]] in context.probes:
        return Allow(ruling=None)
    if is_of_no_interest(start.paths, context.judge) and start.environment.keys().isdisjoint(INJECTORS):
        return ALLOW
    judged = list(_judge(start, context))
    ruling = strictest([each.ruling for each in judged])
    if ruling.verdict == "allow":
        return Allow(ruling)
    if ruling.verdict == "deny":
        return Deny(ruling, errno.EPERM)
    asking = [each for each in judged if each.ruling.verdict == "ask"]
    launched = [each.launched for each in asking if each.launched]
    return Ask(start, ruling, launched if len(launched) == len(asking) else [])


def _other_names(start: Exec) -> list[str]:
    """What the program is, besides the name that it is called by."""
    called = basename(start.paths[0])
    if basename(start.paths[-1]) not in _MULTI_CALL:
        return [path for path in start.paths if basename(path) != called]
    applet = basename(start.argv[0]).lstrip("-") if start.argv else ""
    return [applet] if applet not in ("", called) else []


def _judge(start: Exec, context: GateContext) -> Iterator[_Judged]:
    judge, callers = context.judge, Callers(start.process)
    is_listing = judge.policy.command.default != "allow"
    for program in (start.paths[0], *_other_names(start)):
        invocation = _invocation([program, *start.argv[1:]], start, callers, context)
        name = invocation.parsed.program
        if is_listing:
            invocation.launcher = callers.launcher()
            if name in _ALSO_BUILTINS and not context.path_policy.agent_can_write(program):
                invocation.kind = "builtin"
        needs_no_entry = program != start.paths[0] or (is_listing and callers.have_helper(name))
        yield _Judged(judge.invocation(invocation, callers, is_helper=needs_no_entry)[0])
        if ruling := context.partial_revert(invocation, context.path_policy):
            yield _Judged(ruling)
        launch = invocation.parsed.grammar.launch if invocation.parsed.grammar else None
        if launch and launch.kind == "interpreter":  # a module or a script is no program of its own
            for child in children_of(invocation):
                script = _invocation(child.argv, start, callers, context)
                script.launcher = invocation
                launched = Launched(as_foreseen(child.argv), is_remote=False)
                yield _Judged(judge.invocation(script, callers, is_helper=True)[0], launched)
        elif launch and (launch.remote or launch.kind == "ssh"):
            yield from _judge_remote(invocation, judge)


def _judge_remote(invocation: Invocation, judge: Judge) -> Iterator[_Judged]:
    """No gate runs over there. Whether the program itself needs an entry is settled already."""
    verdict = judge.text(" ".join(map(quote, invocation.argv)), start_state({}, invocation.cwds[0]))
    for each in verdict.commands:
        if each.via or (each.verdict == "deny" and each.rule != "command.default"):
            command = as_foreseen([word or "" for word in each.argv or [""]])
            yield _Judged(each.ruling, Launched(command, is_remote=bool(each.sent_by)))


def _invocation(argv: Sequence[str], start: Exec, callers: Callers, context: GateContext) -> Invocation:
    invocation = invocation_of(argv, start.cwd)
    invocation.environment = start.environment.copy
    invocation.exports = _injections(start, callers, context.path_policy)
    # Hidden files are empty here, and protected ones are watched call by call.
    invocation.accesses = [access for access in invocation.accesses if access.action != "read"]
    if _names_whole_project(invocation, context):
        invocation.accesses.append(Access("delete", children(context.path_policy.project), recursive=True))
    return invocation


def _names_whole_project(invocation: Invocation, context: GateContext) -> bool:
    """As `rm -r *` does, once the shell has expanded it."""
    parsed, project = invocation.parsed, context.path_policy.project
    if not (parsed.program == "rm" and parsed.has("-r") and len(invocation.accesses) > 1):
        return False
    if as_foreseen(invocation.argv) in context.foreseen:
        return False
    named = {normalize(absolute(access.path, invocation.cwds[0])) for access in invocation.accesses}
    entries = {f"{project}/{name}" for name in context.path_policy.files.names(project) if not name.startswith(".")}
    return len(entries) > 1 and named >= entries


def _injections(start: Exec, callers: Callers, path_policy: PathPolicy) -> dict[str, str]:
    """The agent's own preloads. fakeroot, profilers and the user's profile preload libraries too, and must go on."""

    def is_agents(libraries: str) -> bool:
        paths = [absolute(name, start.cwd) for name in re.split("[: ]", libraries) if "/" in name]
        return any(map(path_policy.agent_can_write, paths))

    given = {name: start.environment[name] for name in INJECTORS if name in start.environment}
    return {name: value for name, value in given.items() if is_agents(value) and callers.has_assigned(name, value)}

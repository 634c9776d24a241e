"""Judges one line of a shell, which may be wrapped by its agent, and says what is to be admitted."""

import re

from msgspec import Struct
from msgspec.structs import replace

from shellguard.agents.adapters import claude
from shellguard.agents.wrappers import Wrapper, unwrapped
from shellguard.analysis.builtins import BUILTINS
from shellguard.analysis.order import READERS
from shellguard.analysis.state import State
from shellguard.analysis.values import escape_glob
from shellguard.analysis.walker import start_state
from shellguard.audit.admission import Submission
from shellguard.gate.deciding.programs import as_foreseen
from shellguard.policy.judge import Judge, strictest
from shellguard.policy.rules.paths import PathPolicy, has_glob
from shellguard.policy.verdict import CommandVerdict, Permission, Ruling, Verdict
from shellguard.supervisor.approvals import Scope
from shellguard.supervisor.command.shellargs import ShellArguments
from shellguard.system.paths import is_within

_MAX_WRAPPER_PROGRAMS = 16
_MAY_BE_INERT = re.compile(r"\s*+(?:#.*\n?|\w++\+?=[^<>]*)?")  # a blank line, a comment or an assignment
_HARMLESS_REDIRECTS = re.compile(r">&[12]\b|> ?/dev/null\b")


class JudgedLine(Struct, frozen=True, kw_only=True):
    submission: Submission
    scope: Scope  # that an approval of it covers
    commands: list[CommandVerdict]
    probes: list[CommandVerdict]  # of its wrapper
    after: State  # the shell's, once it has run
    only_reads: bool  # for certain


def first_state(shell: ShellArguments, environment: dict[str, str], cwd: str) -> State:
    """The shell's, as it starts. Its profile or its .bashrc may have set any variable."""
    state = start_state(environment, cwd, shell.arguments)
    return replace(state, exits_on_error=shell.exits_on_error, is_open=shell.is_interactive or shell.is_login)


def judge_line(line: Wrapper, state: State, cwd: str, judge: Judge, agent: str | None) -> JudgedLine:
    verdict, after = judge.follow(line.whole, state)
    probes = [probe for probe in claude.probes_in(verdict, judge.path_policy) if not line.holds(probe.span)]
    verdict = _without(verdict, probes)
    around = [each for each in verdict.commands if not line.holds(each.span)]
    # The model's command is what is shown. Whatever else in its wrapper is stopped must not hide behind that.
    stopped = "; ".join(each.shown for each in around if each.verdict != "allow")
    text = f"{line.command}  # and in its wrapper: {stopped}" if stopped else line.command
    # A model can write a wrapper too, so the trail must say what one starts.
    programs = [each.shown for each in around if each.argv and each.argv[0] not in BUILTINS]
    submission = replace(Submission.of(verdict, text, cwd), agent=agent, wrapper=programs[:_MAX_WRAPPER_PROGRAMS])
    scope = Scope("line", text, cwd, tuple(submission.asked))
    stray = None if verdict.verdict == "deny" else _stray_directory(verdict, line, cwd, after, judge.path_policy)
    if verdict.verdict == "allow" and stray:
        submission, scope = replace(submission, subject=text, ruling=stray), Scope("directory", cwd)
    elif stray:
        submission = submission.asking_too(stray)
    elif submission.ruling.is_undoable and not verdict.is_undoable:
        submission = replace(submission, ruling=replace(submission.ruling, is_undoable=False))
    own = [each for each in verdict.commands if line.holds(each.span)]
    only_reads = not (programs or verdict.deferred) and _only_reads(line.command, own)
    return JudgedLine(
        submission=submission, scope=scope, commands=verdict.commands, probes=probes, after=after, only_reads=only_reads
    )


def judge_if_inert(text: str, state: State, cwd: str, judge: Judge, agent: str | None) -> JudgedLine | None:
    """None unless it is allowed, and has no command and no redirection."""
    if not _MAY_BE_INERT.fullmatch(text):
        return None
    line = judge_line(unwrapped(text), state, cwd, judge, agent)
    is_inert = line.submission.ruling.verdict == "allow" and not (line.commands or line.submission.deferred)
    return line if is_inert else None


def _only_reads(text: str, commands: list[CommandVerdict]) -> bool:
    is_known = all(each.argv and each.argv[0] in READERS for each in commands)
    return is_known and ">" not in _HARMLESS_REDIRECTS.sub("", text)


def exact_spelling(command: CommandVerdict) -> str | None:
    """As the gate will see it, if every word is known."""
    argv = [word for word in command.argv if word is not None]
    return as_foreseen(argv) if argv and len(argv) == len(command.argv) and not any(map(has_glob, argv)) else None


def _without(verdict: Verdict, probes: list[CommandVerdict]) -> Verdict:
    """The verdict on a whole wrapper, less its probes, which no rule about `rm` is meant for."""
    if all(probe.verdict == "allow" for probe in probes):
        return verdict
    commands = [command for command in verdict.commands if command not in probes]
    return Verdict.of(strictest([command.ruling for command in commands]), commands, deferred=verdict.deferred)


def _stray_directory(verdict: Verdict, line: Wrapper, cwd: str, after: State, path_policy: PathPolicy) -> Ruling | None:
    policy, project = path_policy.policy, path_policy.project
    if not policy.filesystem.project_root_only or is_within(cwd, project) or path_policy.is_writable(cwd):
        return None
    if path_policy.covers(policy.filesystem.allow_cwd, cwd):
        return None
    commands = [command for command in verdict.commands if line.holds(command.span)]
    first = commands[0].argv if commands else ["cd"]
    is_back = any(is_within(each, project) for each in after.cwds)
    if first[:1] == ["cd"] and (len(commands) <= 1 or is_back):
        return None
    key = "filesystem.project_root_only"
    reason = f"The working directory {cwd} is outside the project."
    permissions = (Permission("filesystem.allow_cwd", escape_glob(cwd)),)
    return Ruling("ask", key, policy.origin(key), reason, f"Go back first: cd {project}", permissions=permissions)

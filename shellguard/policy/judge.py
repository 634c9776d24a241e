"""The one judge. `check`, `test`, the shell, the gate and the hooks all get their verdicts here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from shellguard.analysis import order
from shellguard.analysis.grammar import grammar_of
from shellguard.analysis.launchers import quote
from shellguard.analysis.report import Access, Invocation, absolute
from shellguard.analysis.state import State
from shellguard.analysis.values import UNKNOWN, Glob, escape_glob, is_known, sketch
from shellguard.analysis.walker import analyze
from shellguard.policy.model import STRICTNESS, Decision
from shellguard.policy.rules import secrets
from shellguard.policy.rules.budget import Budget, TooSlowError
from shellguard.policy.rules.caches import clears_cache
from shellguard.policy.rules.delete_hints import with_delete_hint
from shellguard.policy.rules.deletes import locate
from shellguard.policy.rules.matching import glob_matches
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.rules.remote import RemoteJudge, sender_of
from shellguard.policy.rules.rulebook import Entry, Rulebook
from shellguard.policy.verdict import ALLOWED, CommandVerdict, Problem, Ruling, Verdict, refusal_of, ruling_of
from shellguard.syntax import BashSyntaxError, ParseError

if TYPE_CHECKING:
    from shellguard.policy.rules.inspection import Inspector

_SAFE = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@%+=:,./-_*?[]\u2026")
_MAX_ACCESSES = 2000


class Backstop(Enum):
    """What stands behind a verdict to catch the part that was deferred."""

    GATE = "gate"
    SANDBOX = "sandbox"
    NOTHING = "nothing"


def strictest(rulings: Sequence[Ruling]) -> Ruling:
    found = max(rulings, key=lambda ruling: (STRICTNESS[ruling.verdict], ruling.rule is not None), default=ALLOWED)
    found = found.asking_too(rulings)
    if found.is_undoable and any(each.verdict == "ask" and not each.is_undoable for each in rulings):
        return replace(found, is_undoable=False)
    return found


def spell(argv: Sequence[str]) -> str:
    words = [sketch(word) for word in argv]
    return " ".join(word if word and _SAFE.issuperset(word) else quote(word) for word in words)


class Judge:
    def __init__(
        self, path_policy: PathPolicy, backstop: Backstop = Backstop.GATE, inspector: Inspector | None = None
    ) -> None:
        self.inspector = inspector
        self.path_policy = path_policy
        self.policy = path_policy.policy
        self.backstop = backstop
        self._indifferent: dict[str, bool] = {}
        self.reached: set[tuple[str, str | None]] | None = None  # if a set, it collects the rules that decide

    @cached_property
    def _rules(self) -> Rulebook:
        commands = self.policy.command
        return Rulebook([*commands.deny, *commands.ask, *commands.allow, *self.policy.builtin_rules], self.path_policy)

    def text(self, text: str, state: State) -> Verdict:
        return self.follow(text, state)[0]

    def follow(self, text: str, state: State) -> tuple[Verdict, State]:
        """The verdict on a command line, and the shell's state once it has run."""
        try:
            analysis, after = analyze(text, state, self.path_policy.files)
            budget, whole = Budget(), analysis.invocations
            judged = [(each, *self.invocation(each, budget=budget, line=whole)) for each in whole]
            if self.inspector and all(ruling.verdict != "deny" for _, ruling, _ in judged):
                self.inspector.foresee(whole)
        except ParseError as error:
            line = text.count("\n", 0, error.position) + 1
            column = error.position - text.rfind("\n", 0, error.position)
            message = f"line {line}, column {column}: {sketch(error.message)}"
            return _failure(Problem("syntax" if isinstance(error, BashSyntaxError) else "limit", message)), state
        except Exception as error:  # whatever went wrong, the line must not run unjudged
            from shellguard.system import logs

            return _failure(Problem("internal", logs.internal_error(error, "a line could not be judged"))), state
        commands = [
            _entry(each, ruling, deferred)
            for each, ruling, deferred in judged
            if each.argv or ruling.verdict != "allow"
        ]
        rulings = [ruling for _, ruling, _ in judged]
        if analysis.is_partial:
            rulings.append(self._unknown("The line is too involved to follow in full.", could_be_listed=True))
        deferred = analysis.is_partial or any(deferred for _, _, deferred in judged)
        return Verdict.of(strictest(rulings), commands, deferred=deferred), after

    def invocation(
        self,
        invocation: Invocation,
        callers: Iterable[str] = (),
        *,
        is_helper: bool = False,
        budget: Budget | None = None,
        line: Sequence[Invocation] | None = None,
    ) -> tuple[Ruling, bool]:
        """The ruling on one command, and whether part of it is left to the run.

        The commands of a `line` share a `budget`. One that has no line is starting now.
        """
        budget = budget or Budget()
        try:
            if invocation.remote:
                ruling = strictest(self._remote.command(invocation, invocation.remote, budget))
                is_deferred = ruling.verdict == "ask" and invocation.is_doubtful
                return (self._doubtful(invocation, ruling) if is_deferred else ruling), is_deferred
            found = self._rules.match(self._without_caches(invocation), budget, callers)
        except TooSlowError as error:
            return error.ruling, False
        rulings = [
            self.inspector.review(rule, invocation, line) if self.inspector and rule.pack else ruling_of(rule)
            for rule, _ in found.standing
        ]
        if rulings and invocation.accesses:
            rulings = [with_delete_hint(each, invocation, line or (), self.path_policy) for each in rulings]
        rulings += self._file_rulings(invocation, line or [invocation])
        if invocation.parsed.program == "ssh" and invocation.kind == "program":
            rulings.append(self._remote.connection(invocation))
        is_listed = any(self._lists(entry, invocation) for entry in found.standing)
        if not is_listed and not is_helper and self._needs_entry(invocation):
            rulings.append(self._default(invocation, found_allow=any(r.decision == "allow" for r, _ in found.standing)))
        ruling = strictest(rulings)
        if self.reached is not None:
            self.reached.update((each.origin, each.rule) for each in rulings if each.verdict == ruling.verdict)
        if ruling.verdict != "allow" and invocation.is_doubtful:
            return self._doubtful(invocation, ruling), True
        runs_unknown = invocation.parsed.program == UNKNOWN or invocation.runs_unknown_code
        if ruling.verdict == "deny" or not (runs_unknown or found.possible):
            return ruling, runs_unknown
        what = "What this runs" if runs_unknown else f"Whether rule {found.possible[0].id} applies"
        could_be_listed = any(not rule.pack for rule in found.possible) or (runs_unknown and self._has_own_rules)
        return strictest([ruling, self._unknown(f"{what} cannot be known before the run.", could_be_listed)]), True

    def _doubtful(self, invocation: Invocation, ruling: Ruling) -> Ruling:
        reason = f"A script may run `{spell(invocation.argv)}`, which rule {ruling.rule} stops."
        return self._unknown(reason, could_be_listed=True)

    def _without_caches(self, invocation: Invocation) -> Invocation:
        """In a sandbox, a delete in a tool's cache leaves the user's own as it is."""
        if self.backstop is Backstop.NOTHING or not invocation.accesses:
            return invocation
        kept = [each for each in invocation.accesses if not clears_cache(each, invocation.cwds, self.path_policy)]
        return invocation if len(kept) == len(invocation.accesses) else replace(invocation, accesses=kept)

    def is_indifferent_to(self, program: str) -> bool:
        """Whether a program is allowed as it starts whatever its arguments, because nothing describes or names it."""
        if program not in self._indifferent and len(self._indifferent) < 4096:
            is_plain = grammar_of(program) is None and not program.startswith("git-")
            self._indifferent[program] = (
                is_plain and self.policy.command.default == "allow" and not self._rules.names(program)
            )
        return self._indifferent.get(program, False)

    @cached_property
    def _has_own_rules(self) -> bool:
        return bool(self.policy.command.deny or self.policy.command.ask)

    def _unknown(self, reason: str, could_be_listed: bool) -> Ruling:
        commands = self.policy.command
        decision: Decision = "allow" if commands.unknown == "defer" else commands.unknown
        if commands.unknown == "defer" and self.backstop is not Backstop.GATE:
            needs_person = could_be_listed or self.backstop is Backstop.NOTHING or commands.default == "ask"
            decision = "deny" if commands.default == "deny" else "ask" if needs_person else "allow"
        if decision == "allow":
            return ALLOWED
        origin = self.policy.origin("command.unknown")
        return Ruling(
            decision, "command.unknown", origin, reason, "Work out the value first, then spell the command out."
        )

    def _lists(self, entry: Entry, invocation: Invocation) -> bool:
        """Whether a rule that matches takes the place of `command.default`."""
        rule, pattern = entry
        is_by_name = rule.decision == "allow" and pattern is not None and not (pattern.path or pattern.under)
        return rule.is_trusted and not rule.pack and (not is_by_name or self._is_vouched(invocation))

    def _is_vouched(self, invocation: Invocation) -> bool:
        """Whether the command's name means the installed program, rather than a file that the agent can write."""
        if self.policy.command.default == "allow" or invocation.kind != "program":
            return True
        return not any(map(self.path_policy.agent_can_write, self.path_policy.program_paths(invocation)))

    def _needs_entry(self, invocation: Invocation) -> bool:
        if self.policy.command.default == "allow" or invocation.kind != "program" or invocation.is_implied:
            return False
        if invocation.parsed.program == UNKNOWN or (invocation.is_alias and self.backstop is Backstop.GATE):
            return False
        return not (invocation.is_pure_launcher and self._is_vouched(invocation))

    def _default(self, invocation: Invocation, *, found_allow: bool) -> Ruling:
        reason = "The policy lists the commands that may run, and this is not one of them."
        if found_allow:
            reason = (
                f"The policy allows {invocation.parsed.program}, but here that is a file which the agent can write."
            )
        instead = "Use a listed command, or ask the user to run this one."
        return Ruling(
            self.policy.command.default, "command.default", self.policy.origin("command.default"), reason, instead
        )

    def _file_rulings(self, invocation: Invocation, line: Sequence[Invocation]) -> Iterator[Ruling]:
        path_policy = self.path_policy
        for access in invocation.accesses[:_MAX_ACCESSES]:
            for path in self._touched(access, invocation.cwds):
                if access.action == "read" and (ruling := self._read_ruling(path, access, invocation, line)):
                    yield ruling
                elif access.action in ("write", "delete") and (group := path_policy.protecting(path)):
                    yield refusal_of(group, sketch(path), "read-only")

    def _read_ruling(self, path: str, access: Access, reader: Invocation, line: Sequence[Invocation]) -> Ruling | None:
        """A hidden path may be read if it holds no secret now, and the line cannot put one there first."""
        path_policy, is_confined = self.path_policy, self.backstop is not Backstop.NOTHING
        if group := path_policy.hiding(path):
            refusal = refusal_of(group, sketch(path), "hidden")
            may_be_elsewhere = not is_confined and secrets.may_be_found_elsewhere(access, reader, path_policy)
            is_made = secrets.is_copied_over(path, order.before(reader, line) or (), path_policy)
            if may_be_elsewhere or not (is_made or secrets.is_absent(path, access, path_policy)):
                return refusal
        elif not is_confined and (groups := path_policy.hidden.groups(path)) and path_policy.authorship.covers(path):
            refusal = refusal_of(groups[0], path, "hidden")
        else:
            return None
        if (earlier := order.before(reader, line)) is None:
            return refusal
        if bringer := secrets.bringer_of(path, earlier, path_policy, is_confined=is_confined):
            reason = f"{sketch(path)} is hidden, and `{spell(bringer.argv)}` could put a secret there."
            return replace(refusal, reason=reason, instead="Run the two as separate commands.")
        return None

    def _touched(self, access: Access, cwds: Sequence[str]) -> set[str]:
        paths = [absolute(access.path, cwd) for cwd in cwds]
        if isinstance(access.path, Glob):
            paths += [path.rstrip("*") for path in paths if not path.endswith("/*")]
            if access.action != "delete":
                pattern = access.path.pattern
                paths += [
                    match
                    for cwd in cwds
                    for match in self.path_policy.files.matches(absolute(pattern, escape_glob(cwd)))
                ]
        paths = [path for path in paths if not path.startswith(UNKNOWN) and path != "/dev/null" and len(path) < 8192]
        return {locate(path, self.path_policy, follows=access.action != "delete") for path in paths}

    def path(self, path: str, *, writes: bool) -> Ruling:
        """Whether a command could read or write the absolute `path`."""
        path_policy, policy = self.path_policy, self.policy
        path = path_policy.files.resolve(path)
        if writes and (group := path_policy.protecting(path)):
            return refusal_of(group, path, "read-only")
        if group := path_policy.hiding(path):
            return refusal_of(group, path, "hidden")
        if (
            writes
            and not path_policy.is_writable(path)
            and path not in ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty")
        ):
            if policy.sandbox.mode == "plan" and path.startswith(path_policy.project):
                reason = f"{path} is read-only in plan mode."
                return Ruling(
                    "deny",
                    "sandbox.mode",
                    policy.origin("sandbox.mode"),
                    reason,
                    "Describe the change, or draft it in $TMPDIR.",
                )
            reason = f"{path} is outside the writable places."
            key = "filesystem.allow_write"
            return Ruling("deny", key, policy.origin(key), reason, "Write in the project or in $TMPDIR.")
        if not path_policy.is_readable(path):
            key = "filesystem.default_deny_read"
            reason = f"{path} is outside the project and the readable places."
            return Ruling("deny", key, policy.origin(key), reason, "Ask the user for what you need from it.")
        return ALLOWED

    def tool(self, name: str) -> Ruling:
        """Whether an agent may use the tool `name`."""
        lists: list[tuple[Decision, list[str]]] = [("deny", self.policy.tools.deny), ("ask", self.policy.tools.ask)]
        for decision, globs in lists:
            for glob in globs:
                if glob_matches(glob, name):
                    key = f"tools.{decision}"
                    return Ruling(decision, key, self.policy.origin(key, glob), f"The policy lists the tool {name}.")
        return ALLOWED

    @cached_property
    def _remote(self) -> RemoteJudge:
        return RemoteJudge(self.path_policy, self._rules)


def _failure(problem: Problem) -> Verdict:
    reasons = {
        "syntax": ("Syntax error at {}.", "Mend the syntax. No part of this command ran."),
        "limit": ("Too large to judge: {}.", "Split it into smaller commands, or put the data in a file."),
        "internal": ("shellguard failed while judging it: {}.", "Try a simpler spelling, and tell the user."),
    }
    reason, instead = reasons[problem.kind]
    return Verdict("deny", None, reason.format(problem.message), instead, error=problem)


def _known_words(invocation: Invocation | None) -> list[str | None]:
    return [str(word) if is_known(word) else None for word in invocation.argv] if invocation else []


def _entry(invocation: Invocation, ruling: Ruling, deferred: bool) -> CommandVerdict:
    argv = _known_words(invocation)
    extras = [
        f"{name}={spell([value])}"
        for name, value in invocation.exports.items()
        if invocation.kind != "builtin" or not argv
    ]
    redirects = [
        f"{'<' if a.action == 'read' else '>'} {spell([a.path])}"
        for a in invocation.accesses
        if a.path not in invocation.argv
    ]
    shown = " ".join(
        filter(
            None,
            [
                *extras,
                spell(invocation.argv),
                *(redirects if not argv or (invocation.kind == "builtin" and ruling.verdict != "allow") else ()),
            ],
        )
    )
    return CommandVerdict(
        argv,
        ruling.verdict,
        ruling.rule,
        invocation.span,
        list(invocation.via),
        shown,
        ruling,
        deferred,
        _known_words(sender_of(invocation)),
    )

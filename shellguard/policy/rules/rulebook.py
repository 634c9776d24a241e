"""Finds the rules that match a command, and which of them wins."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec import Struct

from shellguard.analysis.invocations import invocation_of
from shellguard.analysis.report import Invocation
from shellguard.analysis.values import UNKNOWN
from shellguard.policy.model import STRICTNESS, Pattern, Rule
from shellguard.policy.rules import expressions
from shellguard.policy.rules.budget import Budget
from shellguard.policy.rules.conditions import CONDITIONS
from shellguard.policy.rules.matching import admits, glob_matches, matches, tidy
from shellguard.policy.rules.paths import PathPolicy, has_glob

Entry = tuple[Rule, Pattern | None]


class Matches(Struct):
    standing: list[Entry] = []  # that match, and to which no exception applies
    possible: list[Rule] = []  # that an unknown word could complete


class Rulebook:
    def __init__(self, rules: Iterable[Rule], path_policy: PathPolicy) -> None:
        self._path_policy = path_policy
        # By program, then by one word that a command must have. "" holds the entries that need none.
        self._index: dict[str, dict[str, list[Entry]]] = {}
        for rule in rules:
            patterns: list[Pattern | None] = [*rule.patterns]
            for pattern in patterns or [None]:
                program = "" if pattern is None or has_glob(pattern.program) or pattern.path else pattern.program
                self._index.setdefault(program, {}).setdefault(_anchor(pattern), []).append((rule, pattern))

    def names(self, program: str) -> bool:
        """Whether a rule could match `program`. The built-in ones without a pattern need a grammar's help."""
        general = [entry for entries in self._index.get("", {}).values() for entry in entries]
        return program in self._index or any(
            glob_matches(pattern.program, program) if pattern else not rule.pack for rule, pattern in general
        )

    def _candidates(self, invocation: Invocation) -> Iterator[Entry]:
        parsed = invocation.parsed
        for program in dict.fromkeys(("", parsed.program)):
            if by_word := self._index.get(program):
                words = ["", *parsed.subcommands, *parsed.operands, *parsed.possible_operands]
                is_open = len(by_word) < 4 or any(UNKNOWN in word for word in [*words, *parsed.flags])
                for word in by_word if is_open else dict.fromkeys(map(tidy, words)):
                    yield from by_word.get(word, ())

    def match(self, invocation: Invocation, budget: Budget, callers: Iterable[str] = ()) -> Matches:
        """Raises TooSlowError."""
        found = Matches()
        matched: list[Entry] = []
        for rule, pattern in self._candidates(invocation):
            result = self._applies(rule, pattern, invocation, budget)
            if result and not (rule.spares and any(caller in rule.spares for caller in callers)):
                matched.append((rule, pattern))
            elif result is None and rule.decision != "allow":
                found.possible.append(rule)
        exceptions = [entry for entry in matched if entry[0].is_trusted and entry[0].decision != "deny"]
        found.standing = [
            entry for entry in matched if not any(self._lifts(other, entry, invocation, budget) for other in exceptions)
        ]
        return found

    def _applies(self, rule: Rule, pattern: Pattern | None, invocation: Invocation, budget: Budget) -> bool | None:
        if rule.is_trusted:
            result = self._matches(rule, pattern, invocation)
        else:  # there may be any number of these, each with slow globs
            with budget.charging(rule):
                result = self._matches(rule, pattern, invocation)
        if result is not False and rule.contains:
            with budget.charging(rule) as seconds:
                if not expressions.is_found(rule.contains, (*invocation.argv[1:], invocation.stdin.text), seconds):
                    return False
        return CONDITIONS[rule.when](invocation, self._path_policy) if result and rule.when else result

    def _matches(self, rule: Rule, pattern: Pattern | None, invocation: Invocation) -> bool | None:
        """By the rule's `match` and `unless`."""
        path_policy = self._path_policy
        result: bool | None = True
        if pattern is not None:
            if invocation.kind == "function" or (rule.pack and invocation.parsed.is_harmless):
                return False
            if rule.exact and tuple(invocation.argv[1:]) != pattern.argv[1:]:
                return None if UNKNOWN in "".join(invocation.argv) else False
            result = matches(pattern, invocation, path_policy, leniently=rule.decision == "allow")
            # Nearly any unknown word could be `--force`. For a built-in rule only an unknown subcommand counts.
            if result is False or (
                result is None and rule.pack and UNKNOWN not in "".join(invocation.parsed.subcommands)
            ):
                return False
        if any(matches(exception, invocation, path_policy) for exception in rule.exceptions):
            return False
        return result

    def _lifts(self, lenient: Entry, strict: Entry, invocation: Invocation, budget: Budget) -> bool:
        """Whether `lenient` is an exception to `strict`."""
        (rule, pattern), (stricter, stricter_pattern) = lenient, strict
        if pattern is None or STRICTNESS[rule.decision] >= STRICTNESS[stricter.decision]:
            return False
        holds = stricter.decision == "deny" or "command.ask" in self._path_policy.policy.locks
        if stricter.managed and holds and not rule.managed:
            return False
        if rule.layer < stricter.layer or not admits(pattern, invocation, self._path_policy):
            return False
        texts = [self._as_command(argv) for argv in (pattern.argv, pattern.bare_argv) if argv]
        if not any(self._applies(stricter, stricter_pattern, text, budget) for text in texts):
            return False
        if stricter_pattern is None or rule.rank > stricter.rank or stricter.when or stricter.contains:
            return True
        stricter_text = self._as_command(stricter_pattern.argv)
        same_text = (each for each in rule.patterns if each.argv == pattern.argv)
        return not any(matches(each, stricter_text, self._path_policy) for each in same_text)

    def _as_command(self, argv: tuple[str, ...]) -> Invocation:
        return invocation_of(argv, self._path_policy.project)


def _anchor(pattern: Pattern | None) -> str:
    """A word that a command must have. No option will do, since a subcommand may know it by another name."""
    words = [] if pattern is None else [*pattern.operands[::-1], *pattern.subcommands[::-1]]
    return next((word for word in words if not has_glob(word) and "/" not in word and not word.startswith(".")), "")

"""A rule's text to the patterns that commands are matched against."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from shellguard.analysis.expand import Expander
from shellguard.analysis.grammar import ParsedArgs, read
from shellguard.analysis.launchers import children_of
from shellguard.analysis.report import Invocation, Stream
from shellguard.analysis.state import State
from shellguard.analysis.values import Glob, escape_glob, is_known
from shellguard.policy.files.globs import check_size, has_wildcard, instances, unescape, without_stars
from shellguard.policy.files.reader import suggestion
from shellguard.policy.model import Pattern, PolicyError
from shellguard.policy.rules.conditions import CONDITIONS
from shellguard.syntax import ParseError, parse, tree

_MAX_WORDS = 200_000


class Allowance:
    """How far the rules of one layer may expand, by braces and by globs. To the expander, a shell that runs nothing."""

    def __init__(self) -> None:
        self._words = _MAX_WORDS

    def capture(self, body: tree.Command, state: State) -> Stream:
        return Stream()

    def reread(self, text: str) -> list[tree.Part]:
        return []

    def spend(self, work: int) -> bool:
        self._words -= work
        if self._words < 0:
            raise ValueError(f"the globs and braces in this policy stand for over {_MAX_WORDS:,} words. Narrow them")
        return True


def compile_rule(rule: dict[str, Any], home: str, allowance: Allowance) -> None:
    """Add the compiled fields to a rule as it was read. Raises PolicyError if it cannot match."""
    if rule.get("when", "") not in ("", *CONDITIONS):
        raise PolicyError(
            f'{rule["origin"]}: no condition is named "{rule["when"]}"; {suggestion(rule["when"], CONDITIONS)}'
        )
    rule["id"] = rule.get("id") or " ".join((rule.get("match") or [rule["when"]])[0].split())
    for source, target in (("match", "patterns"), ("unless", "exceptions")):
        patterns: list[Pattern] = []
        allows = rule["decision"] == "allow"
        for text in rule.get(source, ()):
            try:
                words = _words(text, home, allowance)
                patterns += _patterns(
                    words, allowance, leniently=allows or source == "unless", follows_launchers=allows
                )
            except (ValueError, RecursionError) as error:
                raise PolicyError(f'{rule["origin"]}: the rule "{text[:100]}" cannot match: {error}') from None
        rule[target] = msgspec.to_builtins(list({repr(pattern): pattern for pattern in patterns}.values()))


def _words(text: str, home: str, allowance: Allowance) -> list[str]:
    try:
        commands = parse(text).commands
    except ParseError as error:
        raise ValueError(f"{error.message}. A rule is written as a command, with shell quoting") from None
    if text.strip() == "time":
        return ["time"]
    if len(commands) != 1 or not isinstance(command := commands[0], tree.Simple):
        raise ValueError("a rule is one simple command. Each command of a pipeline or list is judged alone")
    if command.redirects or command.assignments:
        raise ValueError("redirections and assignments are not part of a command's words. Leave them out")
    if re.fullmatch(r"[\w-]+(?: [\w-]+)?:\*", text):
        raise ValueError('a rule already matches longer commands. Leave out ":*"')
    if odd := re.search("[\u00a0\u2018\u2019\u201c\u201d\u2013\u2014\u200b]", text):
        raise ValueError(f"it holds the typographic character {odd[0]!a}. Type plain quotes, spaces and hyphens")
    if any(
        isinstance(last := word.parts[-1], tree.Literal) and not last.quoted and last.text.endswith(",")
        for word in command.words
    ):
        raise ValueError("it looks like several rules. Write them as a list, in [ ]")
    words = Expander(State({"HOME": home}, ("/",), is_open=True), allowance).words(command.words)
    if not words or not all(map(is_known, words)):
        raise ValueError("variables and substitutions have no value in a rule. Write * for any word")
    if not words[0] or words[0].startswith("-") or words[0].endswith("/") or " " in words[0].rpartition("/")[2]:
        raise ValueError("it must begin with the name of a program")
    return words


def _glob_of(word: str) -> str:
    return check_size(word.pattern) if isinstance(word, Glob) else escape_glob(word)


def _patterns(
    words: Sequence[str], allowance: Allowance, *, leniently: bool, follows_launchers: bool, under: str = ""
) -> Iterator[Pattern]:
    written = [_glob_of(word) for word in words]
    argv = tuple(map(str, words))
    bare_argv = tuple(unescape(without_stars(glob, leniently=True)) for glob in written)
    for number, globs in enumerate(instances(written, leniently=leniently)):
        if number or under:
            allowance.spend(len(globs))
        pattern = _pattern(globs, leniently=leniently)
        yield replace(pattern, argv=argv, bare_argv=() if bare_argv == argv else bare_argv, under=under)
        if follows_launchers:  # `npx eslint` allows the eslint that npx starts
            command = tuple(Glob(unescape(glob), glob) if has_wildcard(glob) else unescape(glob) for glob in globs)
            for child in children_of(Invocation(command, read(command), ("/",))):
                if child.code is None and child.argv and is_known("".join(child.argv)):
                    yield from _patterns(
                        child.argv, allowance, leniently=True, follows_launchers=True, under=pattern.program
                    )


def _read(globs: list[str]) -> ParsedArgs:
    """A glob for the program has no grammar, though the grammars spell a versioned name `pip*`."""
    name = globs[0].rpartition("/")[2]
    return replace(read(["", *globs[1:]]), program=name) if name.endswith("*") else read(globs)


def _pattern(globs: list[str], *, leniently: bool) -> Pattern:
    is_open = len(globs) > 1 and globs[-1] == "*"
    parsed = _read(globs[:-1] if is_open else globs)
    if is_open and any(not values and _read(globs).flags.get(name) for name, values in parsed.flags.items()):
        parsed = _read(globs)  # the star is an option's value
    operands = [operand + "*" if operand.endswith("=") else operand for operand in parsed.operands]
    flags = {name: [value for value in values if value not in parsed.operands] for name, values in parsed.flags.items()}
    is_subcommand = parsed.grammar is None and len(operands) == 1 and bool(re.fullmatch(r"[a-z][a-z-]*", operands[0]))
    return Pattern(
        (),
        parsed.program,
        parsed.subcommands,
        flags,
        operands,
        path=globs[0] if "/" in globs[0] else "",
        admits_more=is_open or is_subcommand or not (operands or any(flags.values())),
        needs_double_dash=_needs_double_dash(parsed, is_open=is_open, leniently=leniently),
    )


def _needs_double_dash(parsed: ParsedArgs, *, is_open: bool, leniently: bool) -> bool:
    """Whether a command must have the rule's `--`. Leaving it out must be no way around `rm -- x`."""
    if parsed.double_dash is None:
        return False
    names_operands = len(parsed.operands) > parsed.double_dash
    if parsed.grammar and parsed.grammar.files:  # its operands are files, with or without it
        return not (names_operands or is_open)
    return leniently or not names_operands

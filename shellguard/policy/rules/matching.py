"""Whether a pattern matches a command."""

import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase

from shellguard.analysis.grammar import ParsedArgs
from shellguard.analysis.report import Invocation, absolute
from shellguard.analysis.values import UNKNOWN, Several, known_prefix
from shellguard.policy.model import Pattern
from shellguard.policy.rules.paths import PathPolicy, has_glob


def glob_matches(glob: str, word: str) -> bool:
    return fnmatchcase(word, glob) if has_glob(glob) else word == glob


def tidy(word: str) -> str:
    return posixpath.normpath(word) if "/" in word and "://" not in word else word


def _operand_matches(glob: str, word: str, invocation: Invocation, *, leniently: bool) -> bool:
    if leniently and UNKNOWN in word:
        return glob == "*"
    glob = tidy(glob)
    if glob_matches(glob, tidy(word)):
        return not leniently or glob.startswith("..") or glob == "*" or not tidy(word).startswith("../")
    if not glob.startswith("/") or word.startswith("/"):
        return False
    return (all if leniently else any)(glob_matches(glob, tidy(absolute(word, cwd))) for cwd in invocation.cwds)


def _flag_matches(glob: str, flag: str, parsed: ParsedArgs) -> bool:
    """A rule that leaves the subcommand open holds its options as they are spelled."""
    return glob_matches(glob, flag) or parsed.first_name(glob) == flag


def _could_be(glob: str, words: Iterable[str]) -> bool:
    """Whether one of the words that are not known could turn out to match."""
    for word in words:
        if UNKNOWN in word:
            prefix = known_prefix(word)
            if isinstance(word, Several) or has_glob(glob) or glob.startswith(prefix):
                return True
    return False


def _program_matches(pattern: Pattern, invocation: Invocation, path_policy: PathPolicy, *, leniently: bool) -> bool:
    if pattern.under and (invocation.launcher is None or invocation.launcher.parsed.program != pattern.under):
        return False
    if pattern.path and (leniently or has_glob(pattern.program)):
        glob = posixpath.normpath(posixpath.join(path_policy.project_glob, pattern.path))
        paths = path_policy.program_paths(invocation)
        return bool(paths) and all(UNKNOWN not in path and glob_matches(glob, path) for path in paths)
    name = invocation.argv[0].rpartition("/")[2]
    return glob_matches(pattern.program, invocation.parsed.program) or glob_matches(pattern.program, name)


def matches(
    pattern: Pattern, invocation: Invocation, path_policy: PathPolicy, *, leniently: bool = False
) -> bool | None:
    """True or false, or None if that depends on a word that is not known.

    A pattern that is matched `leniently` would let the command through, so it must match from the first operand on.
    """
    parsed = invocation.parsed
    if not invocation.argv or not _program_matches(pattern, invocation, path_policy, leniently=leniently):
        return False
    for position, glob in enumerate(pattern.subcommands):
        word = parsed.subcommands[position : position + 1]
        if not word or not glob_matches(glob, word[0]) or (leniently and UNKNOWN in word[0]):
            return None if _could_be(glob, word) else False
    words = parsed.subcommands[len(pattern.subcommands) :] + parsed.operands
    result: bool | None = True
    if pattern.needs_double_dash and parsed.double_dash is None:
        if not _could_be("--", words):
            return False
        result = None
    for name, globs in pattern.flags.items():
        spellings = [flag for flag in parsed.flags if _flag_matches(name, flag, parsed)]
        values = [value for flag in spellings for value in parsed.flags[flag]]
        if not spellings:
            operands = parsed.operands[: parsed.double_dash]
            if not _could_be(name, [*parsed.subcommands, *operands]) and not any(UNKNOWN in f for f in parsed.flags):
                return False
            result = None
        if leniently and spellings and not globs and not any(map(parsed.is_on, spellings)):
            return False
        for glob in globs if spellings else ():
            if not any(_operand_matches(glob, value, invocation, leniently=leniently) for value in values):
                if not _could_be(glob, values):
                    return False
                result = None
    for position, glob in enumerate(pattern.operands):
        candidates = words[position : position + 1] if leniently else words + parsed.possible_operands
        if not any(_operand_matches(glob, word, invocation, leniently=leniently) for word in candidates):
            if not _could_be(glob, candidates):
                return False
            result = None
    return result


def admits(pattern: Pattern, invocation: Invocation, path_policy: PathPolicy) -> bool:
    """Whether the pattern matches as an exception, which admits no operands but those that it names."""
    if not matches(pattern, invocation, path_policy, leniently=True):
        return False
    parsed = invocation.parsed
    words = parsed.subcommands[len(pattern.subcommands) :] + parsed.operands
    further = words[len(pattern.operands) :]
    if pattern.admits_more:
        return True
    if any(pattern.flags.values()):  # it names the values of options, so it admits no other value either
        for name, values in parsed.flags.items():
            globs = [glob for flag, each in pattern.flags.items() if _flag_matches(flag, name, parsed) for glob in each]
            if not all(
                any(_operand_matches(glob, value, invocation, leniently=True) for glob in globs) for value in values
            ):
                return False
    if not further:
        return True
    last = "".join(pattern.operands[-1:])
    return last.endswith("*") and all(_operand_matches(last, word, invocation, leniently=True) for word in further)

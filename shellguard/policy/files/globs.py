"""The rules that a rule with globs stands for.

A command is matched in its grammar's terms: `--no-verify` is `-n` there, and `npm i` is `npm install`. A glob is
written against the spellings, so it is tried here on each spelling that the grammar knows, and once without its stars.
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain, islice
from string import ascii_letters, digits

from shellguard.analysis.grammar import NextWord, next_word, program_names, read

_TOKEN = re.compile(r"(?s)\[!?+\]?+[^]]*\]|\*+|.")
_ESCAPED = ("[*]", "[?]", "[[]")
_MAX_LENGTH = 1024
_MAX_SETS = 32
_MAX_GLOBS = 128
_MAX_CLUSTERS = 4096
_MAX_BARE_OPERANDS = 6  # each one doubles the number of instances


def check_size(glob: str) -> str:
    """Raises ValueError for a glob that would be slow to compile or to match."""
    if len(glob) > _MAX_LENGTH and re.search(r"[*?[]", glob):
        raise ValueError(f"a glob has at most {_MAX_LENGTH:,} characters")
    if glob.count("[") > _MAX_SETS:
        raise ValueError(f'a glob has at most {_MAX_SETS} "["')
    return glob


def _is_wildcard(token: str) -> bool:
    return token[0] in "*?" or (len(token) > 1 and token not in _ESCAPED)


def has_wildcard(glob: str) -> bool:
    return any(map(_is_wildcard, _TOKEN.findall(glob)))


def unescape(glob: str) -> str:
    return "".join(token[1] if token in _ESCAPED else token for token in _TOKEN.findall(glob))


def without_stars(glob: str, *, leniently: bool) -> str:
    """The glob with each star standing for nothing.

    A lenient rule keeps a star that stands for a name. `rm ./*` and `rm .*` are no permission for `rm .`, nor
    `git push o *:a` for `git push o :a`.
    """
    kept = ""
    for token in _TOKEN.finditer(glob):
        if not token[0].startswith("*"):
            kept += token[0]
        elif leniently and kept.rpartition("/")[2] in ("", ".", "..") and not re.match(r"\w|--\w", glob[token.end() :]):
            kept += "*"
    return kept


def instances(globs: Sequence[str], *, leniently: bool) -> Iterator[list[str]]:
    """The rule's words as they are, then with each choice for each glob. Some may come more than once."""
    wild = [position for position, glob in enumerate(globs) if has_wildcard(glob)]
    if len(wild) > _MAX_GLOBS:
        raise ValueError(f"a rule has at most {_MAX_GLOBS} globs")
    if len(globs) > 1 and globs[-1] == "*":
        wild.pop()  # any further words, or none

    def fill(words: list[str], start: int) -> Iterator[list[str]]:
        position = next((position for position in wild if position >= start), None)
        if position is None:
            yield [*words, *globs[start:]]
            return
        words, glob = [*words, *globs[start:position]], globs[position]
        is_last = list(globs[position + 1 :]) in ([], ["*"])
        others = _arguments(glob, next_word(words), leniently, is_last) if words else _programs(glob, leniently)
        for choice in dict.fromkeys([glob, *others]):
            yield from fill([*words, choice] if choice else words, position + 1)

    return fill([], 0)


def _programs(glob: str, leniently: bool) -> list[str]:
    bare = without_stars(glob, leniently=leniently)
    version = bare[len(bare.rstrip("0123456789.")) :]
    names = [] if "/" in glob else program_names(version)
    # GNU's tools go by `grm` and `gsed` too, but `gr*` is not written to mean rm.
    named = [name for name in names if fnmatchcase(name, bare if name == "g" + read([name]).program else glob)]
    return [bare, *named] if bare.rpartition("/")[2] else named


def _arguments(glob: str, expected: NextWord, leniently: bool, is_last: bool) -> list[str]:
    """The other words that a glob stands for where `expected` is. An empty one is no word at all."""
    bare = without_stars(glob, leniently=leniently)
    if expected.is_value:
        return [bare] if "/" in bare else []
    if bare.startswith("-") and expected.takes_options:
        option = glob.lstrip("*")
        # Before an operand, `--` says nothing, and the rule would lose its option.
        bares = [bare] if bare != "-" and (bare != "--" or is_last) else []
        clusters = islice(chain(_clusters(option, expected), _clusters(bare, expected)), _MAX_CLUSTERS)
        return [option, *bares, *_options(option, expected), *clusters]
    if expected.subcommands is not None:
        return [bare, *(name for name in expected.subcommands if fnmatchcase(name, glob))]
    is_plain = expected.operands_before and re.fullmatch(r"\.?\w[\w.-]*", bare) and not expected.rewrites(bare)
    # The glob itself matches a plain operand.
    return [] if is_plain or expected.operands_before >= _MAX_BARE_OPERANDS else [bare]


def _options(glob: str, expected: NextWord) -> Iterator[str]:
    name, equals, value = glob.partition("=")
    for spelling, takes_value in expected.options.items():
        if fnmatchcase(spelling, name):
            yield spelling + equals + value
            if takes_value and not equals and name.endswith("*"):
                yield spelling + "=*"


def _clusters(glob: str, expected: NextWord) -> Iterator[str]:
    """Short options that are written as one word, with a letter for each `?` or `[...]` among them."""
    if not expected.has_clusters or glob.startswith("--"):
        return
    for token in _TOKEN.finditer(glob, 1):
        if token[0] == "=" or expected.options.get("-" + token[0]):
            break  # the rest is a value
        if _is_wildcard(token[0]) and not token[0].startswith("*"):
            for letter in ascii_letters + digits:
                if fnmatchcase(letter, token[0]) and (token[0] != "?" or "-" + letter in expected.options):
                    cluster = glob[: token.start()] + letter + glob[token.end() :]
                    yield cluster
                    yield from _clusters(cluster, expected)
            break

"""The regular expressions in `contains`: Python's syntax, matched by the `regex` library, which has a timeout."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from time import thread_time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import regex

_MAX_SIZE = 50_000
# To `regex`, `{id}` asks for fuzzy matching and `[:` starts a POSIX class. To `re`, they are plain characters.
_ESCAPE_OR_PLAIN = re.compile(r"(?s)(\\N\{|\\.)|\{(?!(?:[0-9]+|[0-9]*,[0-9]*)\})|(?<=\[):")


def check(expression: str) -> str:
    """Raises ValueError for an expression that is malformed, or that would take long to compile."""
    parser = import_module("re._parser")  # there is no public way to see an expression's tree
    try:
        is_too_large = len(expression) > _MAX_SIZE or _size(parser.parse(expression), parser) > _MAX_SIZE
    except (re.error, OverflowError) as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError("its groups are nested too deeply") from None
    if is_too_large:
        raise ValueError(f"with its repeats written out, it is longer than {_MAX_SIZE:,} characters")
    return expression


def _size(node: Any, parser: Any) -> int:
    """Roughly how many nodes `regex` makes of it. It copies what is repeated, once for each time that is required."""
    match node:
        case (parser.MAX_REPEAT | parser.MIN_REPEAT | parser.POSSESSIVE_REPEAT, (least, most, body)):
            copies: int = least if least == most else least + 1
            return max(copies, 1) * _size(body, parser)
        case tuple() | list() | parser.SubPattern():
            return max(sum(_size(child, parser) for child in node), 1)
    return 0


@lru_cache(maxsize=128)
def _compiled(expression: str) -> regex.Pattern[str]:
    import regex

    escaped = _ESCAPE_OR_PLAIN.sub(lambda match: match[1] or "\\" + match[0], expression)
    return regex.compile(escaped, regex.VERSION0, cache_pattern=False)


def is_found(expression: str, texts: Iterable[str], seconds: float) -> bool:
    """Whether one of the texts holds the expression. Raises TimeoutError after so much processor time."""
    deadline = thread_time() + seconds
    pattern = _compiled(expression)
    # A negative timeout would be none at all. With `concurrent`, the session's other threads carry on.
    return any(pattern.search(text, timeout=max(deadline - thread_time(), 0), concurrent=True) for text in texts)

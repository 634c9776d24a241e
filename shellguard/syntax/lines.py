"""Tells where a command ends, in input that comes a line at a time."""

import re
from collections.abc import Callable

from shellguard.syntax.parser import parse
from shellguard.syntax.source import MAX_TEXT, BashSyntaxError, ParseError

_REPARSED_LINES = 64


def awaited(text: str) -> str | None:
    """None if `text` is whole, or can never be. Else the heredoc delimiter that it waits for, or ""."""
    try:
        parse(text, more_may_follow=True)
    except BashSyntaxError as error:
        return error.delimiter if error.incomplete else None
    except ParseError:
        return None
    return None


def read_command(read_line: Callable[[], str]) -> str:
    """Lines up to the end of a command, or of the input."""
    lines: list[str] = []
    size = 0
    waits_for = ""
    while size <= MAX_TEXT and (line := read_line()):
        lines.append(line)
        size += len(line)
        # Parsing after each line would be quadratic. In a long command, only an unindented line can be the last.
        if waits_for not in line or (
            len(lines) > _REPARSED_LINES
            and line[0] in " \t\n"
            and not re.match(r"\s*(?:done|fi|esac|[})])\s*$", line)
            and not waits_for
        ):
            continue
        if (wanted := awaited("".join(lines))) is None:
            break
        waits_for = wanted
    return "".join(lines)

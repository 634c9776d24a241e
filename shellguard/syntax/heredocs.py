"""Finds where a heredoc's body ends."""

import re

from shellguard.syntax.escapes import decode_escapes
from shellguard.syntax.source import Source
from shellguard.syntax.tree import Heredoc, Word

_QUOTING = r"""(?s)\\(.)|\$'((?:[^\\']|\\.)*)'|'([^']*)'|\$?"((?:[^\\"]|\\.)*)\""""


def _unquote(match: re.Match[str]) -> str:
    escaped, ansi, single, double = match.groups()
    if double is not None:
        return re.sub(r'\\([$`"\\])', r"\1", double)
    return decode_escapes(ansi) if ansi is not None else escaped or single


def open_heredoc(operator: str, raw: str, word: Word) -> Heredoc:
    """The heredoc that the delimiter `raw` announces. Bash removes a delimiter's quotes but expands nothing in it."""
    raw = raw.replace("\\\n", "")
    quoted = any(getattr(part, "quoted", False) for part in word.parts)
    delimiter = re.sub(_QUOTING, _unquote, raw) if quoted else raw
    return Heredoc(delimiter, not quoted, operator == "<<-", word.span, Word([], word.span))


def read_body(source: Source, start: int, heredoc: Heredoc, *, in_substitution: bool) -> tuple[Source, int]:
    """The body that starts at `start`, and the position at which commands resume."""
    text = source.text
    lines: list[str] = []
    position = start
    while position < len(text):
        line, end = _logical_line(text, position, joins=heredoc.expands)
        bare = line.lstrip("\t") if heredoc.strips_tabs else line
        if heredoc.delimiter in (line, bare):
            return source.excerpt(start, position, "".join(lines)), min(end + 1, len(text))
        if in_substitution and bare.startswith(heredoc.delimiter) and ")" in bare[len(heredoc.delimiter) :]:
            # Bash lets `EOF)` close both the heredoc and the substitution.
            if end - position != len(line):
                raise source.error("a continued line may not end a heredoc inside a substitution", position)
            return source.excerpt(start, position, "".join(lines)), end - len(bare) + len(heredoc.delimiter)
        lines.append(bare + "\n")
        position = end + 1
    if source.more_may_follow:
        raise source.unfinished(f"the heredoc has no closing {heredoc.delimiter}", start, delimiter=heredoc.delimiter)
    return source.excerpt(start, position, "".join(lines)), len(text)


def _logical_line(text: str, position: int, *, joins: bool) -> tuple[str, int]:
    pieces = []
    while True:
        end = text.find("\n", position)
        piece = text[position:end] if end >= 0 else text[position:]
        if end < 0 or not joins or (len(piece) - len(piece.rstrip("\\"))) % 2 == 0:
            pieces.append(piece)
            return "".join(pieces), position + len(piece)
        pieces.append(piece[:-1])
        position = end + 1

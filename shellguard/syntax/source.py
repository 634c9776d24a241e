"""A text being parsed, its limits, and the errors that point into it."""

from __future__ import annotations

from msgspec import Struct

from shellguard.syntax.tree import Span

MAX_TEXT = 4 * 1024 * 1024
MAX_DEPTH = 64


class ParseError(Exception):
    """The text has no tree, so nothing in it may run."""

    def __init__(self, message: str, position: int) -> None:
        super().__init__(message)
        self.message = message
        self.position = position


class BashSyntaxError(ParseError):
    """Bash would reject the text. If `incomplete`, more input could mend it."""

    def __init__(self, message: str, position: int, *, incomplete: bool = False, delimiter: str = "") -> None:
        super().__init__(message, position)
        self.incomplete = incomplete
        self.delimiter = delimiter  # of the heredoc that is still open, if that is the error


class LimitError(ParseError):
    """The text is too long or too deeply nested to be judged."""


class Source(Struct, frozen=True):
    """Text that stands at `offset` in the original, or, if it was rewritten, for the whole of `enclosing`."""

    text: str
    offset: int = 0
    enclosing: Span | None = None
    more_may_follow: bool = False

    def span(self, start: int, end: int) -> Span:
        return self.enclosing or (start + self.offset, end + self.offset)

    def excerpt(self, start: int, end: int, rewritten: str) -> Source:
        """The source for `text[start:end]`, which bash reads as `rewritten`."""
        if self.enclosing is None and len(rewritten) == end - start:
            return Source(rewritten, self.offset + start)
        return Source(rewritten, enclosing=self.span(start, end))

    def error(self, message: str, position: int) -> BashSyntaxError:
        return BashSyntaxError(message, self.span(position, position)[0])

    def unfinished(self, message: str, position: int, *, delimiter: str = "") -> BashSyntaxError:
        start = self.span(position, position)[0]
        return BashSyntaxError(message, start, incomplete=self.more_may_follow, delimiter=delimiter)

    def check_depth(self, depth: int, position: int) -> None:
        if depth > MAX_DEPTH:
            raise LimitError(f"nested more than {MAX_DEPTH} levels deep", self.span(position, position)[0])

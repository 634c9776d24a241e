"""The text of a credential's rule: `METHOD PATH`, and for GraphQL `METHOD PATH OPERATION`."""

import difflib
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase, translate
from functools import cached_property
from urllib.parse import quote

from shellguard.analysis.values import escape_glob
from shellguard.policy.rules.request_variants import decoded

METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
_SEGMENT = re.compile(r"(?<=/)\{[\w-]*\}(?=/|$)")


class RequestGlob:
    """In the path, `*` matches slashes too, and `{name}` is one segment."""

    def __init__(self, text: str, prefixes: Sequence[str] = ()) -> None:
        """A path also matches without one of the `prefixes`. Raises ValueError."""
        words = text.split()
        if len(words) not in (2, 3) or not re.fullmatch(r"[A-Za-z*?\[\]-]+", words[0]):
            raise ValueError('write one method and a path, such as "GET /v1/*" or "* /admin/*"')
        self.method, self.path, self.operation = words[0].upper(), words[1], "".join(words[2:])
        self._prefixes = prefixes
        if self.method in ("ANY", "ALL"):
            raise ValueError('write * for every method, as in "* /admin/*"')
        is_unknown = self.method.isalpha() and self.method not in METHODS
        if is_unknown and (close := difflib.get_close_matches(self.method, METHODS, 1, 0.75)):
            raise ValueError(f'did you mean "{close[0]}"?')
        if not self.path.startswith(("/", "*")):
            raise ValueError("the path begins with / or *, and has no host")
        if re.search(r"\?.*=", self.path):
            raise ValueError("a rule goes by the path alone, so leave out the query")
        if re.search(r"(?<!\[)\{", _SEGMENT.sub("", self.path)):
            raise ValueError("braces stand for one whole segment, as in /users/{name}/keys")
        if re.search(r"/(?::\w+|<[\w:]+>)(?:/|$)", self.path):
            raise ValueError("write {name} for any one segment, as in /users/{name}/keys, or %3A for a real colon")
        if self.operation and not re.fullmatch(r"(?:query|mutation|subscription|\*)\.[\w*?\[\]]+", self.operation):
            raise ValueError("a third word is a GraphQL operation, such as query.* or mutation.addComment")

    @cached_property
    def _expression(self) -> str:
        pieces = [re.split("(%[0-9a-fA-F]{2}(?:%[0-9a-fA-F]{2})*)", each) for each in _SEGMENT.split(self.path)]
        globs = [
            "".join(escape_glob(decoded(piece)) if number % 2 else piece for number, piece in enumerate(each))
            for each in pieces
        ]
        return translate("\0".join(globs)).replace("\0", "[^/]++")

    @cached_property
    def _exact(self) -> re.Pattern[str]:
        return re.compile(self._expression)

    @cached_property
    def _loose(self) -> re.Pattern[str]:
        return re.compile(self._expression, re.IGNORECASE)

    def matches_method(self, method: str) -> bool:
        return fnmatchcase(method, self.method) or (method, self.method) == ("HEAD", "GET")

    def matches_path(self, path: str, *, loosely: bool) -> bool:
        """`loosely` is for a rule that stops a request: case does not count, and `/a/*` covers `/a`."""
        folded = path.lower() if loosely else path
        paths = [path, *(path[len(prefix) :] for prefix in self._prefixes if folded.startswith(prefix + "/"))]
        paths += [each.removesuffix("/") for each in paths]
        if loosely:
            return any(self._loose.match(each) or self._loose.match(each + "/") for each in paths)
        return any(map(self._exact.match, paths))

    def matches_operation(self, operation: str) -> bool:
        return not self.operation or fnmatchcase(operation, self.operation)

    def covers(self, other: "RequestGlob") -> bool:
        """Whether it matches the other's own text."""
        path = re.sub(r"\[([*?[{])\]|\*", lambda found: found[1] or "*/*", other.path)  # a star is no single segment
        return (
            self.matches_method(other.method)
            and self.matches_path(decoded(path if path.startswith("/") else f"/{path}"), loosely=True)
            and self.matches_operation(other.operation or "*.*")
        )


def exact_text(method: str, raw_path: str, operation: str) -> str:
    """The rule for just this request."""
    path = "%2F".join(quote(part, safe="/:@!$&'()+,;=~") for part in decoded(raw_path).split("%2F"))
    return f"{method} {path.replace('/:', '/%3A')} {operation}".rstrip()

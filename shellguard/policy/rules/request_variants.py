"""What a server may take an HTTP request's method and path for. Servers differ, so a rule must hold for each."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from urllib.parse import parse_qsl, unquote

from msgspec import Struct

_MAX_VARIANTS = 64
_OVERRIDE_HEADERS = ("x-http-method-override", "x-http-method", "x-method-override")
_PATH_HEADERS = ("x-original-url", "x-rewrite-url")
_METHOD_FIELD = re.compile(r"\s*[_.]method", re.IGNORECASE)  # PHP reads a dot in a name as an underscore
_METHOD_PART = re.compile(r'name="?[_.]method\b.{0,200}?\n\r?\n([^\r\n]{0,40})', re.IGNORECASE | re.DOTALL)


class AmbiguousPathError(ValueError):
    """The message says what the path has."""


class PathVariants(Struct, frozen=True):
    likely: frozenset[str]  # with an encoded slash left as part of a name, as in GitLab's `group%2Fproject`
    possible: frozenset[str]


def decoded(path: str) -> str:
    """Without percent-encoding, except for that of a slash."""
    return "%2F".join(unquote(part) for part in re.split("%2[fF]", path))


_REWRITES: Sequence[Callable[[str], str]] = (
    decoded,
    lambda path: path.replace("\\", "/"),
    lambda path: re.sub("//+", "/", path),
    lambda path: re.sub(";[^/]*", "", path),
    lambda path: re.sub(r"(?s)[?#\0].*", "", path),
)


def _rewritten(paths: Iterable[str], rewrites: Sequence[Callable[[str], str]]) -> frozenset[str]:
    """With any of the rewrites, in any order and any number of times."""
    found = set(paths)
    waiting = list(found)
    while waiting:
        path = waiting.pop()
        new = {rewrite(path) for rewrite in rewrites} - found
        found |= new
        waiting += new
        if len(found) > _MAX_VARIANTS:
            raise AmbiguousPathError("too many layers of encoding")
    return frozenset(found)


def path_variants(raw_path: str, headers: Mapping[str, str]) -> PathVariants:
    """Raises AmbiguousPathError."""
    paths = [raw_path, *(headers[name].partition("?")[0] for name in _PATH_HEADERS if name in headers)]
    likely = _rewritten(map(decoded, paths), _REWRITES)
    possible = _rewritten(likely, (*_REWRITES, lambda path: path.replace("%2F", "/")))
    if any(name.strip() in (".", "..") for path in possible for name in path.split("/")):
        raise AmbiguousPathError('a "." or ".." segment')
    return PathVariants(likely, possible)


def form_fields(text: str) -> list[tuple[str, str]]:
    """Of a query or a form. Some servers part them at a semicolon too."""
    return list(dict.fromkeys([*parse_qsl(text), *parse_qsl(text.replace(";", "&"))]))


def _method_fields(text: str) -> set[str]:
    return {value for name, value in form_fields(text) if _METHOD_FIELD.fullmatch(name)}


def _methods(values: Iterable[str]) -> set[str]:
    return {method for value in values for each in value.split(",") if (method := each.strip().upper())}


def method_variants(method: str, query: str, headers: Mapping[str, str]) -> set[str]:
    overrides = [value for name, value in headers.items() if name.replace("_", "-") in _OVERRIDE_HEADERS]
    return _methods([method, *overrides, *_method_fields(query)])


def is_form(headers: Mapping[str, str]) -> bool:
    """Rack takes a body with no type for one."""
    kind = headers.get("content-type", "").lower()
    return not kind or "x-www-form-urlencoded" in kind or "multipart/" in kind


def form_methods(body: bytes) -> set[str]:
    """What the `_method` fields of a form say."""
    text = body.decode("latin-1")
    return _methods([*_method_fields(text), *_METHOD_PART.findall(text)])

"""The GraphQL operations that a request may run, each as its kind and a top-level field: `mutation.addComment`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import parse_qsl

from graphql import GraphQLError
from graphql.language import ast, parse

from shellguard.policy.rules.request_variants import form_fields, is_form

_MAX_TOKENS = 20_000  # in all of a request's documents
_MAX_DOCUMENTS = 20
_MAX_OPERATIONS = 200
_FORM_QUERY = re.compile(r"[\w\s\[\]]*query\]*")  # `query`, or a batch's `_json[][query]`
_OTHER_KEYS = ("variables", "operationName")


class UnreadableError(ValueError):
    """The message says why."""


class _Object(list[tuple[str, object]]):
    """A JSON object with all of its keys, since servers differ in which of two equal ones they take."""


def operations(query: str, headers: Mapping[str, str], body: bytes | None) -> set[str]:
    """Every one in the request, whichever `operationName` picks. Raises UnreadableError."""
    if body is None:
        raise UnreadableError("its body is over 1 MiB")
    if "upgrade" in headers:
        raise UnreadableError("it opens a WebSocket")
    try:
        documents = {*_documents(parse_qsl(query)), *(_documents_in_body(headers, body) if body else ())}
        documents.update(value for name, value in form_fields(query) if name == "query")
        if len(documents) > _MAX_DOCUMENTS:
            raise UnreadableError(f"it has more than {_MAX_DOCUMENTS} documents")
        trees = [parse(text, no_location=True, max_tokens=_MAX_TOKENS // len(documents)) for text in documents]
        found = {operation for tree in trees for operation in _operations(tree)}
    except GraphQLError:
        raise UnreadableError("it does not parse, or is too long") from None
    except RecursionError:
        raise UnreadableError("it is nested too deeply") from None
    if len(found) > _MAX_OPERATIONS:
        raise UnreadableError(f"it has more than {_MAX_OPERATIONS} operations")
    return found


def _documents_in_body(headers: Mapping[str, str], body: bytes) -> Iterator[str]:
    kind = headers.get("content-type", "").lower()
    if "content-encoding" in headers or "multipart/" in kind or kind.count("charset") > kind.count("charset=utf-8"):
        raise UnreadableError("its body is not plain JSON")
    try:
        text = body.decode()
        content = json.loads(text, object_pairs_hook=_Object)
    except ValueError:
        raise UnreadableError("its body is not JSON") from None
    for each in content if type(content) is list else [content]:
        if not isinstance(each, _Object):
            raise UnreadableError("its body is not a JSON object")
        yield from _documents(each)
    if is_form(headers):  # as `curl -d` labels JSON
        yield from (value for name, value in form_fields(text) if _FORM_QUERY.fullmatch(name))


def _documents(fields: Iterable[tuple[str, object]]) -> Iterator[str]:
    """Any other key may name a stored document, or hold a batch."""
    for name, value in fields:
        if name == "query" and isinstance(value, str):
            yield value
        elif name not in _OTHER_KEYS and value:
            raise UnreadableError("it has more than a query, variables and an operationName")


def _operations(document: ast.DocumentNode) -> Iterator[str]:
    fragments: dict[str, list[ast.SelectionNode]] = {}
    roots: dict[str, list[ast.SelectionNode]] = {}
    for definition in document.definitions:
        if isinstance(definition, ast.FragmentDefinitionNode):
            fragments.setdefault(definition.name.value, []).extend(definition.selection_set.selections)
        elif isinstance(definition, ast.OperationDefinitionNode):
            roots.setdefault(definition.operation.value, []).extend(definition.selection_set.selections)
    for kind, waiting in roots.items():
        unused = dict(fragments)
        while waiting:
            match waiting.pop():
                case ast.FieldNode(name=name):
                    yield "query.__typename" if name.value == "__typename" else f"{kind}.{name.value}"
                case ast.InlineFragmentNode(selection_set=inner):
                    waiting += inner.selections
                case ast.FragmentSpreadNode(name=name):
                    if name.value not in fragments:
                        raise UnreadableError("it uses a fragment that it does not define")
                    waiting += unused.pop(name.value, ())

"""Checks a file's `credentials`, and flattens them to settings named "credentials.NAME.key".

"credentials.NAME" itself says that the credential is wanted. What may be a pasted secret is never quoted in an error.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from msgspec import inspect

from shellguard.policy.files import foreign
from shellguard.policy.files.document import Node
from shellguard.policy.files.reader import Given, Reader, suggestion
from shellguard.policy.model import Credential
from shellguard.system.redaction import HIDDEN, redact

KEYS = ("from", "hosts", "env", "header", "shape", "default", "allow", "ask", "deny")
SOURCE_KEYS = ("env", "file", "key", "command")
NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
_SOURCE_FORMS = "{env: NAME}, {file: PATH}, {file: PATH, key: NAME} or {command: [PROGRAM, ARGUMENT]}"
_NOT_HERE = "commands can read a policy, so keep the secret elsewhere and say where, as in `from: {env: NAME}`"
_HEADER = re.compile(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+): ?[ -~]*")
_FRAMING_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")


@cache
def field_types() -> dict[str, inspect.Type]:
    info = inspect.type_info(Credential)
    assert isinstance(info, inspect.StructType)
    return {field.encode_name: field.type for field in info.fields}


def read_credentials(reader: Reader, credentials: Node) -> None:
    """What is no mapping is passed over, since Greywall has a key of this name."""
    notices = reader.file.notices
    if not isinstance(credentials.value, dict):
        if credentials.value not in (None, "~", []):
            notices.append(
                f"{reader.origin(credentials)}: credentials is ignored: write a mapping, as in `github: {{}}`"
            )
        return
    for name, node in credentials.value.items():
        if name in foreign.CREDENTIAL_LISTS and not isinstance(node.value, dict):
            notices.append(f"{reader.origin(node)}: credentials.{name} is ignored: {foreign.CREDENTIAL_LISTS[name]}")
        elif not isinstance(node.value, dict) and node.value not in (None, "~"):
            notices.append(
                f"{reader.origin(node)}: credentials.{name} is ignored: a credential is a mapping with `from` and "
                "`hosts`, or {} for a preset"
            )
        elif not re.fullmatch(NAME, name):
            raise reader.error(node, f'"{name[:80]}" cannot name a credential; use letters, digits, "-" and "_"')
        else:
            _read_credential(reader, f"credentials.{name}", node)


def _read_credential(reader: Reader, prefix: str, credential: Node) -> None:
    settings = reader.file.settings
    settings[prefix] = Given(True, reader.origin(credential))
    known = (*KEYS, "prefixes", "client") if reader.file.pack else KEYS
    for name, node in reader.mapping(credential, prefix).items():
        key = f"{prefix}.{name}"
        if name not in known:
            hint = 'it belongs under "from"' if name in SOURCE_KEYS else _hint(name, known)
            raise reader.error(node, f'unknown key "{name}" in {prefix}; {hint}')
        if node.value is None or (node.value == "~" and not node.is_quoted):
            continue
        value: object
        if name == "from":  # a tuple, so that a later file's replaces it
            entries = node.value if isinstance(node.value, list) else [node]
            value = tuple(_source(reader, key, each) for each in entries)
        elif name == "header":
            value = _header(reader, key, node)
        else:
            value = reader.setting(key, node, field_types()[name])
        settings[key] = Given(value, reader.origin(node))


def _hint(name: str, known: Sequence[str]) -> str:
    return _NOT_HERE if re.search(r"(?i)token|secret|password|api.?key|value", name) else suggestion(name, known)


def _is_token(word: str) -> bool:
    """A name such as `npm_token_for_project_2` begins like one too."""
    return redact(word) == HIDDEN and not re.fullmatch(r"[a-z0-9]+(?:[_-][a-z0-9]{1,15})+", word)


def _header(reader: Reader, key: str, node: Node) -> str:
    text = reader.text(key, node)
    found = _HEADER.fullmatch(text)
    if text and (not found or text.count("{}") != 1):
        raise reader.error(node, f'{key} is one line with a name and one {{}}, such as "Authorization: Bearer {{}}"')
    if found and found[1].lower() in _FRAMING_HEADERS:
        raise reader.error(node, f"{key} cannot be {found[1]}, which HTTP itself needs")
    return text


def _source(reader: Reader, key: str, source: Node) -> Mapping[str, Any]:
    if not isinstance(source.value, dict):
        raise reader.error(source, f"{key} says where the secret is: {_SOURCE_FORMS}")
    known = (*SOURCE_KEYS, "registries") if reader.file.pack else SOURCE_KEYS
    fields: dict[str, Any] = {}
    for name, node in source.value.items():
        if name not in known:
            raise reader.error(node, f'unknown key "{name}" in {key}; {_hint(name, known)}')
        if not node.value:
            raise reader.error(node, f"{key}.{name} is empty")
        if name == "command":
            fields[name] = _command(reader, f"{key}.command", node)
        else:
            fields[name] = reader.text(f"{key}.{name}", node)
        if any(map(_is_token, fields[name] if name == "command" else [fields[name]])):
            raise reader.error(node, f"{key}.{name} holds what looks like a token; {_NOT_HERE}")
        if name in ("env", "key") and not re.fullmatch(r"[A-Za-z_][\w.-]*", fields[name], re.ASCII):
            raise reader.error(node, f"{key}.{name} takes the name of a variable, without a $")
    if len(fields.keys() - {"key"}) != 1 or ("key" in fields and "file" not in fields):
        raise reader.error(source, f"{key} takes one of {_SOURCE_FORMS}, or a list of them")
    return fields


def _command(reader: Reader, key: str, node: Node) -> list[str]:
    if isinstance(node.value, list):
        words = [reader.text(key, each) for each in node.value]
    else:
        try:
            words = shlex.split(reader.text(key, node))
        except ValueError:
            raise reader.error(node, f"{key} has an unclosed quote; write its words as a list") from None
        if {"|", "||", "&&", ";", "<", ">"} & set(words):
            raise reader.error(node, f"{key} is run without a shell; for a pipeline, write [sh, -c, TEXT]")
    if not words or not words[0]:
        raise reader.error(node, f"{key} must begin with a program")
    return words

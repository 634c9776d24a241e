"""The JSON Schema of a policy file, for editors."""

from typing import Any

from msgspec import inspect

from shellguard.policy.files.credential_entries import KEYS, NAME, field_types
from shellguard.policy.files.reader import ITEMS, keys
from shellguard.policy.model import FORMAT_VERSION

_SCALAR = {"type": ["string", "number", "boolean"]}


def _schema(kind: inspect.Type) -> dict[str, Any]:
    match kind:
        case inspect.ListType(item_type=item_type):
            return {"anyOf": [{"type": "array", "items": _schema(item_type)}, _schema(item_type), {"type": "null"}]}
        case inspect.StructType(cls=cls, fields=fields):
            properties = {field.name: _schema(field.type) for field in fields if field.name in ITEMS[cls]}
            return {"anyOf": [_SCALAR, {"type": "object", "properties": properties, "additionalProperties": False}]}
        case inspect.UnionType(types=(given_type, inspect.NoneType())):
            return _schema(given_type)
        case inspect.DictType():
            return {"type": ["object", "null"], "additionalProperties": _SCALAR}
        case inspect.LiteralType(values=values):
            return {"enum": [*values, *([False] if "off" in values else [])]}  # most YAML readers take `off` for false
        case inspect.BoolType():
            return {"type": "boolean"}
        case inspect.IntType() | inspect.FloatType():
            return {"type": ["number", "string"]}
    return _SCALAR


def _credentials() -> dict[str, Any]:
    text = {"type": "string"}
    source = {
        "type": "object",
        "properties": {"env": text, "file": text, "key": text, "command": _schema(inspect.ListType(inspect.StrType()))},
        "oneOf": [{"required": [name]} for name in ("env", "file", "command")],
        "dependentRequired": {"key": ["file"]},
        "additionalProperties": False,
    }
    properties = {key: _schema(field_types()[key]) for key in KEYS if key != "from"}
    credential = {
        "type": ["object", "null"],
        "properties": {"from": {"anyOf": [source, {"type": "array", "items": source}]}, **properties},
        "additionalProperties": False,
    }
    return {"type": ["object", "null"], "propertyNames": {"pattern": f"^{NAME}$"}, "additionalProperties": credential}


def json_schema() -> dict[str, Any]:
    sections = {
        section: {
            "type": ["object", "null"],
            "properties": {name: _schema(field.type) for name, field in fields.items()},
            "additionalProperties": False,
        }
        for section, fields in keys().items()
    }
    top = {
        "$schema": {"type": "string"},
        "version": {"const": FORMAT_VERSION},
        "extends": _schema(inspect.ListType(inspect.StrType())),
        "lock": _schema(inspect.ListType(inspect.StrType())),
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "shellguard policy",
        "type": ["object", "null"],
        "properties": top | sections | {"credentials": _credentials()},
        "additionalProperties": False,
    }

"""Looks values up in an agent's settings or a tool's input, in which any value may have an unexpected type."""

from typing import Any


def value_at(data: Any, *keys: str) -> Any:
    """None if a key is missing, or if what should hold it is no mapping."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def mapping_at(data: Any, *keys: str) -> dict[str, Any]:
    """Empty if no mapping is there."""
    value = value_at(data, *keys)
    return value if isinstance(value, dict) else {}

"""Every message of the protocol, for its tests and for the fuzzer."""

import pkgutil
import types
from importlib import import_module

from shellguard import protocol
from shellguard.protocol import wire

MESSAGES = [
    each
    for module in pkgutil.iter_modules(protocol.__path__, "shellguard.protocol.")
    for each in vars(import_module(module.name)).values()
    if isinstance(each, type) and wire.Message in each.__bases__ and each.__module__ == module.name
]
_PLAIN = {int: -12, bool: True, bytes: b"A=\xff\0", str: "é"}


def example(kind):
    """With every field set."""
    if kind in _PLAIN:
        return _PLAIN[kind]
    if isinstance(kind, types.UnionType):
        return example(kind.__args__[0])
    if isinstance(kind, types.GenericAlias):
        item = example(kind.__args__[-1])
        return [item] if kind.__origin__ is list else {"key": item}
    return kind(**{name: example(each) for name, each in kind.fields.items() if name != "descriptors"})


def has_type(value, kind):
    """At every depth."""
    if kind in _PLAIN:
        return type(value) is kind
    if isinstance(kind, types.UnionType):
        return value is None or has_type(value, kind.__args__[0])
    if isinstance(kind, types.GenericAlias):
        items = value.values() if isinstance(value, dict) else value
        return type(value) is kind.__origin__ and all(has_type(each, kind.__args__[-1]) for each in items)
    return type(value) is kind and all(has_type(getattr(value, name), each) for name, each in kind.fields.items())

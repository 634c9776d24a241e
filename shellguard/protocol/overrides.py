"""The settings that options give, between their form in a message and their form in a policy's `Request`."""

from collections.abc import Mapping

from shellguard.protocol.commands import GuardedPaths, Override


def _override(key: str, value: object, option: str) -> Override:
    if isinstance(value, int):
        return Override(key=key, option=option, number=value)
    if not isinstance(value, list):
        return Override(key=key, option=option, text=str(value))
    if all(isinstance(each, int) for each in value):
        return Override(key=key, option=option, ports=value)
    return Override(key=key, option=option, groups=[GuardedPaths(**each) for each in value])


def _value(override: Override) -> object:
    if override.number is not None:
        return override.number
    if override.text is not None:
        return override.text
    groups = [{name: getattr(group, name) for name in group.fields} for group in override.groups]
    return groups or override.ports


def to_overrides(options: Mapping[str, tuple[object, str]]) -> list[Override]:
    return [_override(key, value, option) for key, (value, option) in options.items()]


def to_options(overrides: list[Override]) -> dict[str, tuple[object, str]]:
    return {each.key: (_value(each), each.option) for each in overrides}

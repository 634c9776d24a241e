"""The settings that options give, between their form in a message and their form in a policy's `Request`."""

from collections.abc import Mapping

from shellguard.protocol.commands import Override


def to_overrides(options: Mapping[str, tuple[object, str]]) -> list[Override]:
    return [
        Override(key=key, option=option, ports=value)
        if isinstance(value, list)
        else Override(key=key, option=option, text=str(value))
        for key, (value, option) in options.items()
    ]


def to_options(overrides: list[Override]) -> dict[str, tuple[object, str]]:
    return {each.key: (each.ports if each.text is None else each.text, each.option) for each in overrides}

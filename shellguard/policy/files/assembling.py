"""Makes a `Policy` of the merged settings and the built-in packs. Its credentials are added afterwards."""

from typing import Any

import msgspec

from shellguard.policy.files import fence
from shellguard.policy.files.annotating import RULE_LISTS, TEMPLATE
from shellguard.policy.files.merge import Settings
from shellguard.policy.files.reader import Given, suggestion
from shellguard.policy.model import Policy, PolicyError


def assemble(settings: Settings, builtin: Settings) -> Policy:
    """Raises PolicyError."""
    data = _by_section(settings)
    rules = _enabled(builtin, ["command.deny", "command.ask"], settings, "command.disable")
    groups = _enabled(builtin, ["filesystem.deny_read", "filesystem.deny_write"], settings, "filesystem.disable")
    uses_defaults = data.get("command", {}).get("use_defaults", True)
    if not uses_defaults and "deny" in data["command"]:
        data["command"]["deny"] = [
            rule
            for rule in data["command"]["deny"]
            if (rule["id"], rule["layer"]) != (fence.DEFAULT_RULE, TEMPLATE) or rule.get("managed")
        ]
    data["builtin_rules"] = rules[0] + rules[1] if uses_defaults else []
    data["builtin_hidden"], data["builtin_protected"] = groups
    return msgspec.convert(data, Policy)


def _by_section(settings: Settings) -> dict[str, Any]:
    """The plain values, with their `origins` apart."""
    data: dict[str, Any] = {"origins": {}}
    for key, given in settings.items():
        section, _, name = key.partition(".")
        if section == "credentials":
            continue
        value = given.value
        data["origins"][key] = given.origin
        if isinstance(value, list):
            items = _distinct(value, keep_last=key in RULE_LISTS)
            value = [item.value for item in items]
            for item in items:
                label = item.value.get("path") if isinstance(item.value, dict) else item.value
                data["origins"][f"{key} {label}"] = item.origin
        data.setdefault(section, {})[name] = value
    return data


def _distinct(items: list[Given], *, keep_last: bool) -> list[Given]:
    """Of equal rules the later is kept, because it is the harder to override. An untrusted one replaces none."""
    distinct: dict[object, Given] = {}
    for item in items:
        value = item.value
        if isinstance(value, dict):
            value = repr({name: each for name, each in value.items() if name not in ("origin", "rank", "layer")})
        if keep_last or value not in distinct:
            distinct[value] = item
    return list(distinct.values())


def _enabled(builtin: Settings, lists: list[str], settings: Settings, key: str) -> list[list[dict[str, Any]]]:
    entries = [[given.value for given in builtin[name].value] for name in lists]
    known = list(dict.fromkeys(entry["id"] for group in entries for entry in group))
    disabled = settings[key].value if key in settings else []
    for given in disabled:
        if given.value not in known:
            raise PolicyError(
                f'{given.origin}: {key}: nothing built in has the id "{given.value}"; {suggestion(given.value, known)}'
            )
    names = {given.value for given in disabled}
    return [[entry for entry in group if entry["id"] not in names] for group in entries]

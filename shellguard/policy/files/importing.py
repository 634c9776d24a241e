"""Converts another tool's settings to a policy: Greywall's, Fence's, or Claude Code's permissions."""

import os
import re
from typing import Any

from msgspec.structs import replace

from shellguard.policy.files import foreign
from shellguard.policy.files.compiling import Allowance, compile_rule
from shellguard.policy.files.document import Node, parse_document
from shellguard.policy.files.layers import MAX_CHAIN, parent_path
from shellguard.policy.files.merge import extend
from shellguard.policy.files.reader import ITEMS, Given, PolicyFile, read_policy_file
from shellguard.policy.model import FORMAT_VERSION, PolicyError
from shellguard.policy.rules.hosts import parse_host_rule
from shellguard.policy.sources import read_file
from shellguard.system import locations

_FILE_LISTS = {
    ("Read", "deny"): "deny_read", ("Read", "allow"): "allow_read", ("Edit", "deny"): "deny_write",
    ("Edit", "allow"): "allow_write",
}  # fmt: skip


def simplest(item: Any) -> Any:
    """A list's entry as a person would write it: a bare string where nothing else is said."""
    if not isinstance(item, dict):
        return item
    item = {key: value[0] if isinstance(value, list) and len(value) == 1 else value for key, value in item.items()}
    (key, value), *others = item.items()
    return value if not others and isinstance(value, str) and any(key == names[0] for names in ITEMS.values()) else item


def convert(content: bytes, name: str) -> tuple[dict[str, Any], list[str]]:
    """The policy as plain data, and what was left out."""
    root = parse_document(content, name)
    if isinstance(root.value, dict) and "permissions" in root.value:
        return _from_claude(root.value, name)
    file = _with_fence_parents(read_policy_file(content, name))
    policy: dict[str, Any] = {"version": FORMAT_VERSION}
    if file.extends:
        policy["extends"] = [foreign.TEMPLATES.get(parent.value, parent.value) for parent in file.extends]
    for key, given in file.settings.items():
        section, _, field = key.partition(".")
        if given.value != []:
            value = [simplest(item.value) for item in given.value] if isinstance(given.value, list) else given.value
            policy.setdefault(section, {})[field] = value
    return policy, file.notices


def _with_fence_parents(file: PolicyFile, depth: int = 0) -> PolicyFile:
    """A Fence file with the one that it extends written into it. Under a file of ours, that one might not be known."""
    if not file.is_fence or len(file.extends) != 1:
        return file
    (named,) = file.extends
    path = parent_path(named.value, file.name, locations.home(os.environ))
    if path is None:
        return file
    if depth >= MAX_CHAIN:
        raise PolicyError(f"{named.origin}: extends goes in a cycle, or more than {MAX_CHAIN} files deep")
    if (content := read_file(path)) is None:
        file.notices.append(f"{named.origin}: {path} does not exist, so it is not converted")
        return file
    parent = _with_fence_parents(read_policy_file(content, path, child=file), depth + 1)
    if not parent.is_fence:
        return replace(file, extends=[Given(os.path.abspath(path) if depth else named.value, named.origin)])
    if (allow := file.settings.get("command.allow")) and (deny := parent.settings.get("command.deny")):
        allowed = [rule.value for rule in allow.value]  # within one file, the denial would win
        deny.value[:] = [rule for rule in deny.value if rule.value not in allowed]
    settings = extend(parent.settings, file.settings, file)
    return replace(file, extends=parent.extends, settings=settings, notices=file.notices + parent.notices)


def _from_claude(settings: dict[str, Node], name: str) -> tuple[dict[str, Any], list[str]]:
    permissions = settings["permissions"]
    if not isinstance(permissions.value, dict):
        raise PolicyError(f'{name}:{permissions.line}: "permissions" must be an object')
    policy: dict[str, Any] = {"version": FORMAT_VERSION}
    left_out = [
        f"{name}:{node.line}: {key} is left out: it is not a permission"
        for key, node in settings.items()
        if key not in ("permissions", "$schema")
    ]
    for key, node in permissions.value.items():
        if key not in ("allow", "ask", "deny", "additionalDirectories"):
            left_out.append(f"{name}:{node.line}: permissions.{key} is left out: nothing here corresponds to it")
            continue
        for entry in node.value if isinstance(node.value, list) else [node]:
            try:
                if not isinstance(entry.value, str):
                    raise ValueError("it is not text")
                is_folder = key == "additionalDirectories"
                section, field, value = (
                    ("filesystem", "allow_write", entry.value) if is_folder else _permission(entry.value, key)
                )
            except ValueError as error:
                left_out.append(f"{name}:{entry.line}: {entry.value} in {key} is left out: {error}")
                continue
            if (section, field) == ("command", "allow") and "*" not in entry.value:
                left_out.append(f"{name}:{entry.line}: {entry.value} is widened: a rule also matches longer commands")
            if value not in (values := policy.setdefault(section, {}).setdefault(field, [])):
                values.append(value)
    return policy, left_out


def _permission(entry: str, decision: str) -> tuple[str, str, str]:
    match = re.fullmatch(r"(?s)([\w*.-]+)(?:\((.*)\))?", entry.strip())
    if not match:
        raise ValueError("it is not of the form Tool or Tool(pattern)")
    tool, pattern = {"Write": "Edit", "MultiEdit": "Edit"}.get(match[1], match[1]), match[2]
    if pattern in (None, "*", ""):
        if decision == "allow":
            raise ValueError("every tool is allowed unless it is listed")
        return "tools", decision, match[1] + ("__*" if re.fullmatch(r"mcp__(?:(?!__).)+", tool) else "")
    if tool == "Bash":
        text = re.sub(r":\*$| \*$", "", pattern).strip()
        try:
            compile_rule({"match": [text], "origin": "", "decision": decision}, "/", Allowance())
        except PolicyError as error:
            raise ValueError(str(error).partition("cannot match: ")[2]) from None
        if decision == "allow" and text != pattern and len(text.split()) > 2:
            text += "* *" if pattern.endswith(":*") else " *"
        return "command", decision, text
    if tool == "WebFetch" and pattern.startswith("domain:"):
        parse_host_rule(pattern.removeprefix("domain:"))
        return "network", decision, pattern.removeprefix("domain:")
    if (tool, decision) in _FILE_LISTS:
        return "filesystem", _FILE_LISTS[tool, decision], _path(pattern)
    raise ValueError(
        "a path is readable or not, and cannot ask"
        if tool in ("Read", "Edit")
        else "this tool's patterns have no counterpart"
    )


def _path(pattern: str) -> str:
    """There, `//x` is absolute, `/x` is in the project, and a bare name matches at any depth."""
    if pattern.startswith("/"):
        return pattern[1:] or "."
    return pattern if "/" in pattern or pattern in ("~", "**") else f"**/{pattern}"

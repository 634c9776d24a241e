"""Converts another tool's settings to a policy: Greywall's and Fence's here, the others in `converters`."""

import os
from typing import Any

from msgspec.structs import replace

from shellguard.policy.files import foreign, formats
from shellguard.policy.files.converters import claude, codex, trial
from shellguard.policy.files.converters.draft import Draft, Setting
from shellguard.policy.files.converters.sandbox_runtime import SandboxRuntime
from shellguard.policy.files.document import decode, parse_document
from shellguard.policy.files.layers import MAX_CHAIN, parent_path
from shellguard.policy.files.merge import extend
from shellguard.policy.files.reader import ITEMS, Given, PolicyFile, read_policy_file
from shellguard.policy.model import FORMAT_VERSION, PolicyError
from shellguard.policy.sources import read_file
from shellguard.system import locations


def simplest(item: Any) -> Any:
    """A list's entry as a person would write it: a bare string where nothing else is said."""
    if not isinstance(item, dict):
        return item
    item = {key: value[0] if isinstance(value, list) and len(value) == 1 else value for key, value in item.items()}
    (key, value), *others = item.items()
    return value if not others and isinstance(value, str) and any(key == names[0] for names in ITEMS.values()) else item


def convert(content: bytes, name: str) -> tuple[dict[str, Any], list[str]]:
    """The policy as plain data, and what was left out."""
    kind = formats.recognise(content, name)
    if kind is None:
        return _from_policy(content, name)
    draft = Draft(name)
    if kind is formats.Format.CODEX:
        codex.convert(decode(content, name), draft)
    else:
        root = Setting(draft, "", parse_document(content, name))
        if kind is formats.Format.CLAUDE:
            claude.convert(root, draft)
        else:
            SandboxRuntime(draft).convert(root)
        trial.load(draft.policy, name)
    return draft.policy, draft.notices


def _from_policy(content: bytes, name: str) -> tuple[dict[str, Any], list[str]]:
    file = _with_fence_parents(read_policy_file(content, name))
    policy: dict[str, Any] = {"version": FORMAT_VERSION}
    if file.extends:
        policy["extends"] = [foreign.TEMPLATES.get(parent.value, parent.value) for parent in file.extends]
    for key, given in file.settings.items():
        section, _, field = key.partition(".")
        value = [simplest(item.value) for item in given.value] if isinstance(given.value, list) else given.value
        if section == "credentials":
            credential, _, field = field.partition(".")
            fields = policy.setdefault(section, {}).setdefault(credential, {})
            fields |= {field: list(value) if isinstance(value, tuple) else value} if field else {}
        elif value != []:
            policy.setdefault(section, {})[field] = value
    if not (file.settings or file.extends or file.notices):
        return policy, [f"{name} holds no settings, so the policy is empty"]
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

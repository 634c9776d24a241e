"""Checks one policy file against the model, strictly, and flattens it to settings named "section.key"."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Collection
from functools import cache
from typing import Any

from msgspec import Struct, inspect

from shellguard.policy.files import fence, foreign, formats
from shellguard.policy.files.document import Node, decode, parse_document
from shellguard.policy.files.values import caution, reader_of
from shellguard.policy.model import FORMAT_VERSION, HostMount, PathGroup, PolicyError, RequestRule, Rule, Sections, Test
from shellguard.system.redaction import redact

# For each kind of list item: the key that a bare string stands for, and the keys that a file may give.
ITEMS: dict[type, tuple[str, ...]] = {
    Rule: ("match", "id", "reason", "instead", "unless", "when", "contains", "spares", "exact", "managed"),
    PathGroup: ("paths", "id", "reason", "instead", "unless"),
    RequestRule: ("match", "reason", "instead"),
    Test: ("run", "cwd", "rule"),
    HostMount: ("path", "mode"),
}
PACK_ITEMS: dict[type, tuple[str, ...]] = {  # the keys that only a pack may give
    Rule: ("undoable", "remote"),
    PathGroup: ("lifted_by", "only_files", "exempt", "git_actions", "git_names", "git_checks_out", "git_sets_keys"),
}
# The lists whose entries are command lines, in which a comma is ordinary text.
_COMMAND_LIST = re.compile(r"command\.(?:deny|ask|allow)|ssh\.\w+_commands|tests\.\w+|container\.setup")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Given(Struct, frozen=True):
    """A value and the file and line that gave it. A list's value is a list of these."""

    value: Any
    origin: str


class PolicyFile(Struct):
    name: str
    settings: dict[str, Given] = {}
    extends: list[Given] = []
    lock: list[Given] = []
    pack: str = ""
    notices: list[str] = []
    is_fence: bool = False


@cache
def keys() -> dict[str, dict[str, inspect.Field]]:
    """The fields of each section."""
    info = inspect.type_info(Sections)
    assert isinstance(info, inspect.StructType)
    return {
        section.name: {field.name: field for field in section.type.fields}
        for section in info.fields
        if isinstance(section.type, inspect.StructType)
    }


def as_written(item: Struct) -> dict[str, Any]:
    """A list's entry, with just the keys that a file would give."""
    return {name: getattr(item, name) for name in ITEMS[type(item)] if getattr(item, name)}


def suggestion(word: str, known: Collection[str], *, likeness: float = 0.5) -> str:
    close = difflib.get_close_matches(word[:100].lower(), known, 1, likeness)
    return f'did you mean "{close[0]}"?' if close else f"the choices are {', '.join(known)}"


def _snake(key: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", key).lower()


def read_policy_file(
    content: bytes, name: str, *, may_be_pack: bool = False, child: PolicyFile | None = None
) -> PolicyFile:
    """`child` is the file that extends this one."""
    try:
        return _read_policy_file(content, name, may_be_pack, child)
    except PolicyError:
        if kind := formats.recognise(content, name):
            raise PolicyError(kind.advice(name)) from None
        raise


def _read_policy_file(content: bytes, name: str, may_be_pack: bool, child: PolicyFile | None) -> PolicyFile:
    root = parse_document(content, name)
    is_runtimes = formats.recognise_settings(root, name) is formats.Format.SANDBOX_RUNTIME
    if is_runtimes and formats.has_runtime_keys(root):
        raise PolicyError(formats.Format.SANDBOX_RUNTIME.advice(name))
    is_json = decode(content, name).lstrip().startswith(("{", "/"))
    is_fence = fence.recognises(root, name, is_json=is_json, is_parent_of_one=bool(child and child.is_fence))
    file = PolicyFile(name, notices=fence.restate(root, name) if is_fence else [], is_fence=is_fence)
    Reader(file).read(root, may_be_pack)
    if is_runtimes:  # with only the keys that it shares with Fence
        file.notices.append(formats.Format.SANDBOX_RUNTIME.advice(name))
    if "greywall" in os.path.basename(name).lower():
        file.notices += [
            f"{parent.origin}: \"code\" is shellguard's template, not Greywall's, and allows git push; "
            '"fence-code" denies it'
            for parent in file.extends
            if parent.value == "code"
        ]
    return file


class Reader:
    def __init__(self, file: PolicyFile) -> None:
        self.file = file

    def origin(self, node: Node) -> str:
        return f"{self.file.name}:{node.line}"

    def error(self, node: Node, message: str) -> PolicyError:
        return PolicyError(f"{self.origin(node)}: {message}")

    def mapping(self, node: Node, what: str) -> dict[str, Node]:
        if node.value is None or node.value == [] or (node.value == "~" and not node.is_quoted):
            return {}
        if not isinstance(node.value, dict):
            raise self.error(node, f"{what} must be a mapping of keys to values, not {_kind(node)}")
        return node.value

    def read(self, root: Node, may_be_pack: bool) -> None:
        top = self.mapping(root, "a policy")
        if may_be_pack and "pack" in top:
            self.file.pack = self.text("pack", top.pop("pack"))
        for name, node in top.items():
            key = _snake(name)
            if key in keys():
                self.section(key, node)
            elif key == "credentials":
                from shellguard.policy.files.credential_entries import read_credentials

                read_credentials(self, node)
            elif key == "extends":
                self.file.extends = self.setting(key, node, inspect.ListType(inspect.StrType()))
            elif key == "lock":
                self.file.lock = self.setting(key, node, inspect.ListType(inspect.StrType()))
                _require_lockable(self.file.lock)
            elif key == "version":
                if node.value not in (None, str(FORMAT_VERSION), f"{FORMAT_VERSION}.0"):
                    raise self.error(node, f"this shellguard reads version {FORMAT_VERSION}, not {_kind(node)}")
            elif key in foreign.IGNORED:
                self.ignore(name, key, node)
            elif key != "$schema" and not self.passes_over(name, node):
                hint = self.hint(key, [*keys(), "credentials", "extends", "lock", "version"])
                raise self.error(node, f'unknown key "{name}"; {hint}')

    def passes_over(self, name: str, node: Node) -> bool:
        """Fence says nothing of an unknown key, so its files have some. One that may be a slip for ours is an error."""
        if not self.file.is_fence:
            return False
        known = [*keys(), "extends", *(field for fields in keys().values() for field in fields)]
        known += [key.partition(".")[2] for key in foreign.RENAMED]
        if difflib.get_close_matches(_snake(name[:100]), known, 1, 0.75):
            return False
        self.file.notices.append(f"{self.origin(node)}: {name} is ignored: no such key is known here")
        return True

    @staticmethod
    def hint(key: str, known: Collection[str]) -> str:
        homes = [section for section, fields in keys().items() if key in fields]
        return f'it belongs under "{homes[0]}"' if homes else suggestion(key, known)

    def ignore(self, name: str, key: str, node: Node) -> None:
        self.file.notices.append(f"{self.origin(node)}: {name} is ignored: {foreign.IGNORED[key]}")

    def section(self, section: str, mapping: Node) -> None:
        fields = keys()[section]
        spellings: dict[str, Node] = {}
        for name, node in self.mapping(mapping, f'"{section}"').items():
            raw_key = f"{section}.{_snake(name)}"
            if (first := spellings.setdefault(raw_key, node)) is not node:
                raise self.error(node, f'"{name}" is given twice; it is first on line {first.line}')
            key = foreign.RENAMED.get(raw_key, raw_key)
            if raw_key in foreign.IGNORED:
                self.ignore(f"{section}.{name}", raw_key, node)
                if raw_key not in foreign.RENAMED:
                    continue
            if (field := fields.get(key.partition(".")[2])) is None:
                if self.passes_over(name, node):
                    continue
                hint = suggestion(_snake(name), fields)
                hint = hint if hint.endswith("?") else self.hint(_snake(name), fields)
                raise self.error(node, f'unknown key "{name}" in "{section}"; {hint}')
            if node.value is not None and (node.value != "~" or node.is_quoted):
                value = self.setting(key, node, field.type)
                if (earlier := self.file.settings.get(key)) is not None:
                    value = earlier.value + value if isinstance(value, list) else earlier.value or value
                self.file.settings[key] = Given(value, self.origin(node))

    def text(self, key: str, node: Node) -> str:
        if not isinstance(node.value, str):
            quote = "; put quotes around text that holds a colon" if isinstance(node.value, dict) else ""
            raise self.error(node, f"{key} takes text, not {_kind(node)}{quote}")
        if "\0" in node.value:
            raise self.error(node, f"{key} holds a NUL character")
        return node.value

    def setting(self, key: str, node: Node, kind: inspect.Type) -> Any:
        """A key's whole value. A string may stand for a list of one, but commas do not make it a longer list."""
        is_for_list = isinstance(kind, inspect.ListType) and not _COMMAND_LIST.fullmatch(key)
        if is_for_list and isinstance(node.value, str) and "," in re.sub(r"\{[^{}]*\}", "", node.value):
            advice = "For several entries, write a list, as in [a, b]"
            self.file.notices.append(f"{self.origin(node)}: {key}: {_kind(node)} is read as one entry. {advice}")
        return self.convert(key, node, kind)

    def convert(self, key: str, node: Node, kind: inspect.Type) -> Any:
        match kind:
            case inspect.ListType(item_type=item_type):
                if node.is_folded:
                    raise self.error(node, f'YAML joins the lines of {key} into one entry; begin each with "- "')
                items = node.value if isinstance(node.value, list) else [] if node.value in (None, "") else [node]
                if empty := next((item for item in items if item.value in (None, "")), None):
                    raise self.error(empty, f"{key} has an empty entry")
                return [Given(self.convert(key, item, item_type), self.origin(item)) for item in items]
            case inspect.StructType():
                return self.item(key, node, kind)
            case inspect.UnionType(types=(given_type, inspect.NoneType())):
                return self.convert(key, node, given_type)
            case inspect.DictType():
                pairs = self.mapping(node, key)
                if bad := next((name for name in pairs if not re.fullmatch(r"[^=\0]+", name)), None):
                    raise self.error(pairs[bad], f'"{bad}" cannot be the name of a variable')
                return {name: "" if each.value is None else self.text(key, each) for name, each in pairs.items()}
            case inspect.LiteralType(values=values):
                word = node.value.strip().lower() if isinstance(node.value, str) else ""
                if word not in values:
                    # Only for a typo: "disallow" is like "allow" too.
                    hint = suggestion(word, [str(value) for value in values], likeness=0.8)
                    raise self.error(node, f"{key} cannot be {_kind(node)}; {hint}")
                return word
            case inspect.BoolType():
                if not isinstance(node.value, str) or node.value.lower() not in _BOOLEANS:
                    raise self.error(node, f"{key} must be true or false, not {_kind(node)}")
                return _BOOLEANS[node.value.lower()]
        try:
            value = reader_of(key)(self.text(key, node))
        except ValueError as error:
            raise self.error(node, f"{key} cannot be {_kind(node)}: {error}") from None
        if notice := caution(key, self.text(key, node), value):
            self.file.notices.append(f"{self.origin(node)}: {notice}")
        return value

    def item(self, key: str, node: Node, kind: inspect.StructType) -> dict[str, Any]:
        names = ITEMS[kind.cls] + (PACK_ITEMS.get(kind.cls, ()) if self.file.pack else ())
        types = {field.name: field.type for field in kind.fields}
        if isinstance(node.value, list):
            raise self.error(node, f"an entry of {key} cannot be a list")
        item: dict[str, Any] = {}
        for name, each in (node.value if isinstance(node.value, dict) else {names[0]: node}).items():
            if name not in names:
                hint = "put quotes around text that holds a colon" if " " in name else suggestion(name, names)
                raise self.error(each, f'unknown key "{name}" in an entry of {key}; {hint}')
            if each.value is not None:
                value = self.convert(f"{key}.{name}", each, types[name])
                item[name] = [given.value for given in value] if isinstance(value, list) else value
        section, _, switch = item.get("lifted_by", "").partition(".")
        if section and switch not in keys().get(section, ()):
            raise self.error(node, f'lifted_by takes a key such as sandbox.docker, not "{item["lifted_by"]}"')
        if not item.get(names[0]) and not item.get("when"):
            raise self.error(node, f'an entry of {key} needs "{names[0]}"')
        return item


def _require_lockable(entries: list[Given]) -> None:
    known = [*keys(), "credentials", *(f"{section}.{name}" for section, fields in keys().items() for name in fields)]
    for given in entries:
        if given.value not in known:
            close = suggestion(given.value, known)
            hint = close if close.endswith("?") else "it takes a key such as network.allow, or a whole section"
            raise PolicyError(f'{given.origin}: lock: there is no key "{given.value}"; {hint}')


def _kind(node: Node) -> str:
    if isinstance(node.value, str):
        return f'"{redact(node.value)[:80]}"'
    return "nothing" if node.value is None else "a list" if isinstance(node.value, list) else "a mapping"

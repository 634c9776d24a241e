"""Makes a managed policy's denials and locked keys hold against all that has been merged over it."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from typing import Any

from msgspec.structs import replace

from shellguard.analysis.values import escape_glob
from shellguard.policy.files.merge import ORDERS, Settings
from shellguard.policy.files.reader import Given, keys
from shellguard.policy.model import STRICTNESS, Credential, RequestRule
from shellguard.policy.rules.hosts import parse_credential_host
from shellguard.system import locations

# Each has its values from the most lenient to the strictest.
_ORDERS: dict[str, list[object]] = {
    **{key: list(order) for key, order in ORDERS.items()},
    "command.unknown": list(STRICTNESS),
    "network.registries": ["configured", "none"],
    "sandbox.unavailable": ["silent", "warn", "refuse"],
    "sandbox.tmp": ["host", "session"],
    "sandbox.gate": ["programs", "full"],
    "audit.files": ["off", "changes", "all"],
    "approvals.undoable": ["allow", "ask"],
    "approvals.agent_prompts": ["skip", "keep"],
}
_STRICT_IF_TRUE = (
    "command.use_defaults", "filesystem.default_deny_read", "filesystem.project_root_only", "sandbox.confine_agent",
    "container.read_only_root", "undo.enabled", "ssh.inherit_deny",
)  # fmt: skip
_AT_LEAST = ("undo.keep", "undo.max_size", "undo.max_copy")
_DENIALS = ("deny", "deny_read", "deny_write", "denied_commands", "denied_hosts")

_SANDBOX = ("sandbox.backend", "sandbox.unavailable", "sandbox.docker", "network.allow_unix_sockets")
# What could otherwise be used to get around a key that holds.
_IMPLIED = {
    "command.allow": ("command.default", "command.unknown", "command.use_defaults", "command.disable"),
    "filesystem.allow_write": (
        "sandbox.host_mounts",
        "sandbox.bind_host_cache",
        "filesystem.plan_writable",
        "container.cache_dir",
    ),
    "filesystem.deny_read": ("sandbox.gate", "container.cache_dir", "container.env_file"),
    "filesystem.deny_write": ("sandbox.gate", "container.cache_dir"),
    "network.allow": ("network.default", "network.mode", "network.registries"),
    "network.ask": ("network.mode",),
    "network.default": ("network.mode",),
    "network.deny": ("network.mode",),
    "network.forward_ports": ("network.allow_local_outbound",),
    "sandbox.mode": ("filesystem.plan_writable",),
    "ssh.allowed_commands": ("ssh.allow_all_commands",),
    "ssh.allowed_hosts": ("ssh.allow_all_commands",),
    "undo.enabled": ("undo.exclude", *_AT_LEAST),
    "env.passthrough": ("env.passthrough_all",),
}
_NEED_NO_SANDBOX = ("tools", "audit", "approvals", "undo", "review", "container", "tests")


def locks_of(managed: Settings, named: Collection[Given]) -> dict[str, str]:
    """The keys that hold, each with the place that makes it so. `named` are the entries of `lock`."""
    denials = {key: given.origin for key, given in managed.items() if _is_denial(key, given)}
    locks = {key: origin for key, origin in denials.items() if not _is_list(key)}
    for given in named:
        fields = [f"{given.value}.{name}" for name in keys().get(given.value, ())]
        locks |= dict.fromkeys(fields or [given.value], given.origin)
    for key, origin in (denials | locks).items():
        needs_sandbox = key.partition(".")[0] not in _NEED_NO_SANDBOX
        for implied in (*_IMPLIED.get(key, ()), *(_SANDBOX if needs_sandbox else ())):
            locks.setdefault(implied, origin)
    return locks


def closing_of_network(stated: Settings, named: Collection[Given]) -> Given | None:
    """`network.default`, where `network.allow` is locked and it is not stated. Asking would let users add any host."""
    origins = [given.origin for given in named if given.value in ("network", "network.allow")]
    return Given("deny", origins[0]) if origins and "network.default" not in stated else None


def _is_list(key: str) -> bool:
    return key.rpartition(".")[2] in (*_DENIALS, "ask", "allow", "allowed_commands")


def _is_denial(key: str, given: Given) -> bool:
    name = key.rpartition(".")[2]
    if name in _DENIALS:
        return bool(given.value) and not key.startswith("tests.")
    if key == "network.mode":
        return bool(given.value == "off")
    return given.value == "deny" and (key in _ORDERS or name == "default")


def rules_in(settings: Settings) -> Iterator[dict[str, Any]]:
    """Those on commands and on requests, to which there can be exceptions."""
    for key, given in settings.items():
        has_rules = _is_list(key) and (key.startswith(("command.", "credentials.")) or key.endswith("_commands"))
        if has_rules and isinstance(given.value, list):  # a credential may itself be named `ask`
            yield from (item.value for item in given.value)


def follow_real_home(settings: Settings, home: str) -> None:
    """A denied `~/x` is also the one in the user's real home, wherever HOME points."""
    try:
        real = locations.home({})
    except KeyError:  # the user has no entry in /etc/passwd
        return
    for key in settings.keys() & {"filesystem.deny_read", "filesystem.deny_write"} if real not in ("/", home) else ():
        for group in (item.value for item in settings[key].value):
            for name in group.keys() & {"paths", "unless"}:
                moved = (locations.at_home(path, escape_glob(real)) for path in group[name])
                group[name] = list(dict.fromkeys([*group[name], *moved]))


def with_denials_of(own: dict[str, Credential], credentials: dict[str, Credential]) -> dict[str, Credential]:
    """A denial of requests holds for its hosts, under whichever credential's name."""

    def denials_for(credential: Credential) -> list[RequestRule]:
        hosts = [_host_of(text) for text in credential.hosts]
        return [
            rule
            for each in own.values()
            if any(fnmatch(a, b) or fnmatch(b, a) for a in map(_host_of, each.hosts) for b in hosts)
            for rule in each.deny
            if rule.managed and rule not in credential.deny
        ]

    return {name: replace(each, deny=[*each.deny, *denials_for(each)]) for name, each in credentials.items()}


def _host_of(text: str) -> str:
    return str(parse_credential_host(text).target)


def _lock_on(key: str, locks: Collection[str]) -> str | None:
    return key if key in locks else "credentials" if "credentials" in locks and key.startswith("credentials.") else None


class Floor:
    """The settings that the managed policy gives by itself, and the keys that may be no more lenient than those."""

    def __init__(self, settings: Settings, locks: dict[str, str]) -> None:
        self._settings = settings
        self._locks = locks
        self.notices: list[str] = []

    def held(self, merged: Settings) -> Settings:
        held = {}
        for key in merged | self._settings:
            given = merged.get(key)
            if lock := _lock_on(key, self._locks):
                given = self._held(key, given, self._locks[lock])
            if given:
                held[key] = given
        for allowing, asking in (("command.allow", "command.ask"), ("network.allow", "network.ask")):
            if allowing in self._locks and asking in held:
                held[asking] = self._without_openings(asking, held, self._locks[allowing])
        return held

    def _held(self, key: str, given: Given | None, lock: str) -> Given | None:
        floor = self._settings.get(key)
        if given is None:
            return floor
        if isinstance(given.value, list):
            if key.startswith("credentials.") and key.rpartition(".")[0] not in self._settings:
                return None
            return Given(self._items(key, floor.value if floor else [], given.value, lock), (floor or given).origin)
        own = floor.value if floor else _default(key)
        is_kept = given.value == own or _is_stricter(key, given.value, own)
        is_of_stray = key.count(".") == 2 and key.rpartition(".")[0] not in self._settings  # which has its notice
        if not (is_kept or is_of_stray):
            self._notice(given.origin, key, lock)
        return given if is_kept else floor

    def _items(self, key: str, own: list[Given], merged: list[Given], lock: str) -> list[Given]:
        known = {(item.origin, _text(item)) for item in own}
        added = [item for item in merged if (item.origin, _text(item)) not in known]
        if key.rpartition(".")[2] in (*_DENIALS, "ask") or key.startswith("tests."):
            for item in added if key.startswith("credentials.") else ():
                item.value["is_trusted"] = False  # or an `ask` would open what no rule lists
            return own + added
        self._notice_of(key, [item for item in added if _text(item) not in {text for _, text in known}], lock)
        return own

    def _without_openings(self, key: str, held: Settings, lock: str) -> Given:
        """Asking is more lenient than denying, so a later `ask` would get around a locked `allow`."""
        own = self._settings.get(key, Given([], "")).value
        added = [item for item in held[key].value if item.origin not in {each.origin for each in own}]
        if key == "command.ask":
            for item in added:
                item.value["is_trusted"] = False
        elif "network.default" in held and held["network.default"].value == "deny":
            self._notice_of(key, added, lock)
            return Given(own, held[key].origin)
        return held[key]

    def _notice_of(self, key: str, items: list[Given], lock: str) -> None:
        if items:
            more = f" and {len(items) - 1} more" if items[1:] else ""
            self._notice(items[0].origin, f"{key}: {_text(items[0])}{more}", lock)

    def _notice(self, origin: str, what: str, lock: str) -> None:
        self.notices.append(f"{origin}: {what} is overridden by the managed policy ({lock})")


def _text(item: Given) -> str:
    if not isinstance(item.value, dict):
        return str(item.value)
    first = next(iter(item.value.get(name) for name in ("match", "paths", "path", "run", "when") if name in item.value))
    return ", ".join(first) if isinstance(first, list) else f"{first} {item.value.get('mode', '')}".rstrip()


def _default(key: str) -> object:
    section, _, name = key.partition(".")
    if section == "credentials":
        return None
    field = keys()[section][name]
    return field.default_factory() if callable(field.default_factory) else field.default


def _is_stricter(key: str, value: object, floor: object) -> bool:
    """Of two that differ. Where neither is the stricter, the managed one stands."""
    if key in _ORDERS:
        return _ORDERS[key].index(value) > _ORDERS[key].index(floor)
    if key.startswith("credentials."):
        return key.endswith(".default") and STRICTNESS[str(value)] > STRICTNESS[str(floor or "ask")]
    if key == "sandbox.backend":
        return floor == "none" or (floor == "auto" and value != "none")
    if isinstance(value, bool):
        return value == (key in _STRICT_IF_TRUE)
    if isinstance(value, int | float) and isinstance(floor, int | float):
        is_lower_limit = key.startswith("limits.") and value > 0 and (not floor or value < floor)
        return is_lower_limit or (key in _AT_LEAST and value > floor) or (key == "approvals.wait" and value < floor)
    return False

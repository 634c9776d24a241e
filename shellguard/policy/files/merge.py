"""How settings combine: a file over what it extends, and a layer over the layers beneath it."""

from shellguard.policy.files.reader import Given, PolicyFile, keys
from shellguard.policy.model import STRICTNESS

Settings = dict[str, Given]

_SET_BY_EXTENSION = {"command.use_defaults", "container.read_only_root", "filesystem.project_root_only", "undo.enabled"}
_TIGHTENING_LISTS = {"deny", "ask", "deny_read", "deny_write"}
ORDERS = {
    "command.default": STRICTNESS,
    "network.default": STRICTNESS,
    "network.mode": {"open": 0, "filtered": 1, "off": 2},
    "sandbox.mode": {"build": 0, "plan": 1},
    "git.login": STRICTNESS,
    "git.signing": STRICTNESS,
}


def merge(base: Settings, top: Settings, *, as_layer: bool) -> Settings:
    merged = dict(base)
    for key, given in top.items():
        old = merged.get(key)
        if old is None or _is_for_another_secret(key, top):
            if given.value or isinstance(given.value, bool) or key == "approvals.wait":
                merged[key] = given
        elif isinstance(given.value, list):
            merged[key] = Given(old.value + given.value, given.origin)
        elif isinstance(given.value, dict):
            merged[key] = Given(old.value | given.value, given.origin)
        elif given.value or (given.value is False and (as_layer or key in _SET_BY_EXTENSION or not old.value)):
            merged[key] = given
    return merged


def _is_for_another_secret(key: str, top: Settings) -> bool:
    """Hosts that come with a source replace the earlier ones, which were meant for the earlier secret."""
    return key.startswith("credentials.") and key.endswith(".hosts") and key.removesuffix("hosts") + "from" in top


def extend(parents: Settings, own: Settings, file: PolicyFile) -> Settings:
    """A file's own settings over those of the files that it extends."""
    merged = merge(parents, own, as_layer=False)
    if file.is_fence and (key := "network.allow_local_outbound") in own:  # Fence does not OR this one
        merged[key] = own[key]
    return merged


def _current(settings: Settings, key: str) -> str:
    section, _, name = key.partition(".")
    return str(settings[key].value if key in settings else keys()[section][name].default)


def tightening(base: Settings, untrusted: Settings) -> tuple[Settings, list[str]]:
    """The part of an untrusted layer that can only make `base` stricter, and the keys left out."""
    kept: Settings = {}
    ignored = []
    for key, given in untrusted.items():
        section, _, name = key.partition(".")
        if key in ORDERS:
            current = _current(base, key)
            is_kept = ORDERS[key][given.value] >= ORDERS[key][current]
        elif section == "credentials":
            credential, _, name = name.partition(".")
            is_kept = f"credentials.{credential}" in base and name in _TIGHTENING_LISTS
        elif key == "network.ask":  # against `default: deny`, asking is the more lenient
            is_kept = _current(base, "network.default") != "deny" and _current(untrusted, "network.default") != "deny"
        else:
            is_kept = name in _TIGHTENING_LISTS or section == "tests"
        if is_kept:
            kept[key] = given
        elif given.value != [] and (key not in base or base[key].value != given.value):
            ignored.append(key)
    return kept, ignored

"""Builds a policy from its layers: packs, a template, the managed files, the user's, the project's, grants, options."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from shellguard.analysis.windows import shell_path
from shellguard.policy import managed
from shellguard.policy.files import fence, foreign, locks, overruled, trust
from shellguard.policy.files.compiling import Allowance, compile_rule
from shellguard.policy.files.credentials import with_credentials
from shellguard.policy.files.grants import (
    grants_path,
    take_granted_values,
    with_granted_values,
    without_stray_credentials,
)
from shellguard.policy.files.kept import KeptReader
from shellguard.policy.files.merge import Settings, extend, merge, tightening
from shellguard.policy.files.reader import Given, PolicyFile, read_policy_file, suggestion
from shellguard.policy.model import Policy, PolicyError
from shellguard.policy.sources import EXTENSIONS, MANAGED_STAMP, Request, Sources, is_file_name, read_file
from shellguard.system import locations
from shellguard.system.paths import is_within

MAX_CHAIN = 10
_MAX_FILES = 200
_RULE_LISTS = {
    "command.deny": "deny", "command.ask": "ask", "command.allow": "allow",
    "ssh.denied_commands": "deny", "ssh.allowed_commands": "allow",
}  # fmt: skip
_PACK, _TEMPLATE, _MANAGED, _USER, _PROJECT, _GRANTS = range(6)


def bundled(kind: str) -> dict[str, str]:
    """The paths of the `templates` or the `packs`, by name."""
    folder = locations.data_dir("policies")
    names = sorted(name for name in os.listdir(folder) if name.endswith(".yaml"))
    return {
        name.removesuffix(".yaml").removeprefix("pack-"): os.path.join(folder, name)
        for name in names
        if name.startswith("pack-") == (kind == "packs")
    }


def parent_path(parent: str, path: str, home: str) -> str | None:
    """The file that an entry of `extends` names in the file at `path`. None for a template."""
    if not is_file_name(parent):
        return None
    name = locations.at_home(parent.replace("\\", "/"), home)
    return os.path.normpath(os.path.join(os.path.dirname(path), name))


def project_policy(project: str) -> str | None:
    """The path of the project's policy file, if it has one."""
    return Builder(Request(project, "", "", "")).project_file()


class _Layer(msgspec.Struct):
    settings: Settings = {}
    templates: list[str] = []
    contents: dict[str, bytes] = {}
    lock: list[Given] = []
    allowance: Allowance = msgspec.field(default_factory=Allowance)


class _ManagedLayer:
    def __init__(self, layer: _Layer, beneath: Settings, home: str) -> None:
        """`beneath` is of the templates that it names, whose denials are then its own."""
        self.templates = layer.templates
        self.beneath = beneath
        self.settings = {key: given for key, given in layer.settings.items() if not key.startswith("tests.")}
        if closing := locks.closing_of_network(self.settings, layer.lock):
            self.settings["network.default"] = closing
        self.whole = merge(beneath, self.settings, as_layer=True)
        self.locks = locks.locks_of(self.whole, layer.lock)
        uses_defaults = self.whole.get("command.use_defaults", Given(True, "")).value
        for rule in locks.rules_in(self.whole):
            if uses_defaults or rule.get("id") != fence.DEFAULT_RULE:
                rule["managed"] = True
        locks.follow_real_home(self.whole, home)


class Builder:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.sources: Sources = {}
        self._kept = KeptReader(request, self.sources)
        self.notices: list[str] = []
        self.files: list[str] = []
        self._rank = 0
        self.fence_files: set[str] = set()
        self._own_pack: PolicyFile | None = None
        self._managed_files: list[str] = []

    def find(self, stem: str) -> str | None:
        """The one policy file that is named `stem` and an extension."""
        found = [stem + extension for extension in EXTENSIONS if self._read(stem + extension) is not None]
        if len(found) > 1:
            raise PolicyError(f"{found[0]}: {found[1]} exists too; keep one of them")
        return found[0] if found else None

    def project_file(self) -> str | None:
        return self.find(os.path.join(self.request.original or self.request.project, ".shellguard"))

    def build(self) -> Policy:
        try:
            return self._build()
        except PolicyError as error:  # some faults of a managed file show only once all is merged
            if str(error).startswith(tuple(f"{path}:" for path in self._managed_files)):
                raise managed.broken(str(error)) from None
            raise

    def _build(self) -> Policy:
        request = self.request
        own = None if request.is_test else self._managed_layer()
        layers: list[_Layer] = []
        untrusted: tuple[str, _Layer] | None = None
        if request.policy == fence.USER_FILE and (fence_file := self._fence_user_file()):
            layers.append(self._layer(fence_file, _PROJECT))
        elif request.policy and not is_file_name(request.policy):
            layers.append(_Layer(templates=[self._template_name(request.policy, "--policy")]))
        elif request.policy:
            layers.append(self._layer(request.policy, _PROJECT))
        else:
            if user_file := self.find(os.path.join(request.config_dir, "policy")):
                layers.append(self._layer(user_file, _USER))
            if project_file := self.project_file():
                layer = self._layer(project_file, _PROJECT)
                store = trust.store_path(request.state_dir)
                if trust.trusted_digests(self._read(store), store).get(project_file) == trust.digest(layer.contents):
                    layers.append(layer)
                else:
                    untrusted = project_file, layer
        granted: Settings = {}
        if not request.is_test and self._read(grants := grants_path(request)) is not None:
            layers.append(self._layer(grants, _GRANTS))
            granted = take_granted_values(layers[-1].settings)
        named = [name for layer in layers for name in layer.templates]
        if own:
            later = self._templates(named or ([] if own.templates else ["code"]), but=own.templates)
            settings = merge(merge(own.beneath, later, as_layer=False), own.settings, as_layer=True)
        else:
            settings = self._templates(named or ["code"])
        for layer in layers:
            settings = merge(settings, layer.settings, as_layer=True)
        if untrusted:
            settings = merge(settings, self._tightening(settings, *untrusted), as_layer=True)
        if self._kept.replaced:
            settings = self._with_gits_version(settings)
        settings = with_granted_values(settings, granted)
        for key, (value, option) in request.options.items():
            given = Given([Given(item, option) for item in value] if isinstance(value, list) else value, option)
            settings = settings | {key: given} if value == 0 else merge(settings, {key: given}, as_layer=True)
        return self._policy_under(own, settings) if own else self._policy(settings)

    def _managed_layer(self) -> _ManagedLayer | None:
        self.sources[MANAGED_STAMP] = managed.stamp()
        layer = _Layer()
        try:
            for path in managed.files(EXTENSIONS):
                layer.settings = merge(layer.settings, self._extended(path, _MANAGED, layer, [], path), as_layer=True)
        except PolicyError as error:
            raise managed.broken(str(error)) from None
        if not layer.contents:
            return None
        return _ManagedLayer(layer, self._templates(layer.templates), self.request.home)

    def _policy_under(self, own: _ManagedLayer, merged: Settings) -> Policy:
        default = {} if own.templates else self._templates(["code"])
        floor = locks.Floor(merge(default, own.whole, as_layer=True), own.locks)
        own_credentials = with_credentials(Policy(), own.whole, self.request, self._bundled).credentials
        held = floor.held(merged)
        self.notices += floor.notices
        policy = self._policy(held)
        policy = msgspec.structs.replace(
            policy,
            credentials=locks.with_denials_of(own_credentials, policy.credentials),
            managed_files=self._managed_files,
            locks=own.locks,
            managed_hosts=[host for each in own_credentials.values() for host in each.hosts],
        )
        return msgspec.structs.replace(policy, notices=[*policy.notices, *overruled.notices(policy, self.request)])

    def _read(self, path: str) -> bytes | None:
        return self._kept.read(path)

    def _with_gits_version(self, settings: Settings) -> Settings:
        """The file that git has left counts as an untrusted one, unless it is broken: git must be able to go back."""
        self.notices.append(self._kept.notice())
        plain = Builder(msgspec.structs.replace(self.request, state_dir=""))
        with suppress(PolicyError):
            if not self.request.policy and (path := plain.project_file()):
                settings = merge(
                    settings, plain._tightening(settings, path, plain._layer(path, _PROJECT)), as_layer=True
                )
        self.sources.update(plain.sources)
        self.files += plain.files
        return settings

    def _tightening(self, base: Settings, path: str, layer: _Layer) -> Settings:
        named = [name for name in layer.templates if name not in ("code", "none")]
        own = merge(self._templates(named), layer.settings, as_layer=True) if named else layer.settings
        kept, ignored = tightening(base, own)
        for key in (key for key in kept if key in _RULE_LISTS or key.startswith("credentials.")):
            for given in kept[key].value:
                given.value["is_trusted"] = False
        ignored += ["extends"] if "none" in layer.templates else []
        if ignored:
            self.notices.append(
                f"{path} is not trusted, so these keys are ignored: {', '.join(ignored)}. "
                "Its owner can read it and run `shellguard policy trust`."
            )
        return kept

    def _template_name(self, name: str, origin: str) -> str:
        known = [*bundled("templates"), "none"]
        if name == fence.USER_FILE:  # and the user has none
            return fence.DEFAULTS
        if name in foreign.TEMPLATES:
            self.notices.append(
                f'{origin}: there is no template "{name}"; "{foreign.TEMPLATES[name]}" stands in for it'
            )
            return foreign.TEMPLATES[name]
        if name.lower() not in known:
            hint = f'for a file, write "./{name}"' if name.endswith(EXTENSIONS) else suggestion(name, known)
            raise PolicyError(f'{origin}: no template is named "{name}"; {hint}')
        return name.lower()

    def _templates(self, names: list[str], but: Sequence[str] = ()) -> Settings:
        """The named templates, each applied once, and after those that it extends."""
        files: dict[str, PolicyFile] = {}

        def add(name: str) -> None:
            if name != "none" and name not in files:
                file = self._bundled(bundled("templates")[name])
                for parent in file.extends:
                    add(parent.value)
                files[name] = file

        for name in but:
            add(name)
        left_out = set(files)
        for name in names:
            add(name)
        settings: Settings = {}
        for rank, file in enumerate((file for name, file in files.items() if name not in left_out), -len(files)):
            settings = merge(settings, self._stamped(file, _TEMPLATE, rank, keeps_tests=False), as_layer=False)
        return settings

    @staticmethod
    def _bundled(path: str) -> PolicyFile:
        name = "policies/" + os.path.relpath(path, locations.data_dir("policies")).replace(os.sep, "/")
        return read_policy_file(read_file(path) or b"", name, may_be_pack=True)

    def _layer(self, path: str, number: int) -> _Layer:
        layer = _Layer()
        layer.settings = self._extended(path, number, layer, [], path)
        return layer

    def _extended(self, path: str, number: int, layer: _Layer, chain: list[PolicyFile], named_at: str) -> Settings:
        names = [file.name for file in chain]
        route = " -> ".join([*names, path])
        if os.path.realpath(path) in map(os.path.realpath, names):
            raise PolicyError(f"{named_at}: extends goes in a cycle: {route}")
        if len(chain) > MAX_CHAIN or self._rank > _MAX_FILES:
            raise PolicyError(
                f"{named_at}: extends goes more than {MAX_CHAIN} files deep or {_MAX_FILES} wide: {route}"
            )
        content = self._read(path)
        if content is None:
            raise PolicyError(f"{named_at}: no such file{'' if named_at == path else ': ' + path}")
        layer.contents[path] = content
        if number == _MANAGED:
            managed.require_roots(path)
            self._managed_files.append(path)
        else:
            self.files.append(path)
        file = read_policy_file(
            content, path, may_be_pack=self.request.is_test and not chain, child=chain[-1] if chain else None
        )
        self.notices += file.notices
        if number == _MANAGED:
            layer.lock += file.lock
        elif file.lock and not self.request.is_test:
            self.notices.append(f"{file.lock[0].origin}: lock is ignored: only a managed policy can lock a key")
        if file.is_fence:
            self.fence_files.add(path)
        settings: Settings = {}
        for parent in file.extends:
            if parent.value == fence.USER_FILE:
                target = self._fence_user_file()
            else:
                target = parent_path(parent.value, path, self.request.home)
            if target and number == _MANAGED and not is_within(target, managed.FOLDER):
                raise PolicyError(f"{parent.origin}: a managed file can extend only files in {managed.FOLDER}")
            if target:
                settings = merge(
                    settings, self._extended(target, number, layer, [*chain, file], parent.origin), as_layer=False
                )
            else:
                layer.templates.append(self._template_name(parent.value, parent.origin))
        self._rank += 1
        if file.pack:
            self._own_pack = file
            return {key: given for key, given in self._stamped(file, _PACK, 0).items() if key.startswith("tests.")}
        own = self._stamped(file, number, self._rank, keeps_tests=not chain, allowance=layer.allowance)
        return extend(settings, own, file)

    def _fence_user_file(self) -> str | None:
        home, config_dir = self.request.home, self.request.config_dir
        if self.request.is_test:  # the imaginary machine has none, and the file's rules are part of what is tested
            home, config_dir = locations.home(os.environ), locations.config_dir(os.environ)
        candidates = fence.user_files(home, os.path.dirname(config_dir))
        return next((path for path in candidates if self._read(path) is not None), None)

    def _stamped(
        self, file: PolicyFile, layer: int, rank: int, *, keeps_tests: bool = True, allowance: Allowance | None = None
    ) -> Settings:
        """The file's settings, with its rules compiled and each entry knowing where it is from."""
        settings = {key: given for key, given in file.settings.items() if keeps_tests or not key.startswith("tests.")}
        allowance = allowance or Allowance()
        for key, given in settings.items():
            for item in given.value if isinstance(given.value, list) else ():
                if isinstance(item.value, dict) and key != "sandbox.host_mounts":
                    item.value["origin"] = item.origin
                if key in _RULE_LISTS:
                    item.value.update(decision=_RULE_LISTS[key], layer=layer, rank=rank, pack=file.pack)
                    if self._managed_files:  # or it could be an exception to one that is
                        item.value.pop("managed", None)
                    compile_rule(item.value, shell_path(self.request.home), allowance)
                elif key in ("filesystem.deny_read", "filesystem.deny_write"):
                    item.value.update(id=item.value.get("id") or key, pack=file.pack)
                elif key.startswith("credentials.") and isinstance(item.value, dict):
                    item.value.update(rank=rank, is_grant=layer == _GRANTS)
        return without_stray_credentials(settings) if layer == _GRANTS else settings

    def _policy(self, settings: Settings) -> Policy:
        data: dict[str, Any] = {"origins": {}, "files": list(dict.fromkeys(self.files))}
        for key, given in settings.items():
            section, _, name = key.partition(".")
            if section == "credentials":
                continue
            value = given.value
            data["origins"][key] = given.origin
            if isinstance(value, list):
                items = _distinct(value, keep_last=key in _RULE_LISTS)
                value = [item.value for item in items]
                for item in items:
                    label = item.value.get("path") if isinstance(item.value, dict) else item.value
                    data["origins"][f"{key} {label}"] = item.origin
            data.setdefault(section, {})[name] = value
        packs = {name: self._bundled(path) for name, path in bundled("packs").items()}
        packs |= {self._own_pack.pack: self._own_pack} if self._own_pack else {}
        builtin: Settings = {}
        for pack in packs.values():
            builtin = merge(builtin, self._stamped(pack, _PACK, -100, keeps_tests=False), as_layer=False)
        rules = _enabled(builtin, ["command.deny", "command.ask"], settings, "command.disable")
        groups = _enabled(builtin, ["filesystem.deny_read", "filesystem.deny_write"], settings, "filesystem.disable")
        uses_defaults = data.get("command", {}).get("use_defaults", True)
        if not uses_defaults and "deny" in data["command"]:
            denied = data["command"]["deny"]
            denied[:] = [
                rule
                for rule in denied
                if (rule["id"], rule["layer"]) != (fence.DEFAULT_RULE, _TEMPLATE) or rule.get("managed")
            ]
        data["builtin_rules"] = rules[0] + rules[1] if uses_defaults else []
        data["builtin_hidden"], data["builtin_protected"] = groups
        if data.get("env", {}).get("passthrough_all"):
            origin = data["origins"]["env.passthrough_all"]
            self.notices.append(f"{origin}: env.passthrough_all lets every token in the environment reach commands")
        policy = msgspec.convert(data, Policy)
        self.notices += fence.outranked_allows(policy.command, self.fence_files)
        policy = msgspec.structs.replace(policy, notices=list(dict.fromkeys(self.notices)))
        return with_credentials(policy, settings, self.request, self._bundled)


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

"""Builds a policy from its layers: packs, a template, the managed files, the user's, the project's, grants, options."""

from __future__ import annotations

import os
from contextlib import suppress

import msgspec

from shellguard.policy import managed
from shellguard.policy.files import fence, trust
from shellguard.policy.files.annotating import GRANTS, MANAGED, PACK, PROJECT, RULE_LISTS, USER, annotated
from shellguard.policy.files.assembling import assemble
from shellguard.policy.files.compiling import Allowance
from shellguard.policy.files.credentials import with_credentials
from shellguard.policy.files.grants import grants_path, take_granted_values, with_granted_values
from shellguard.policy.files.kept import KeptReader
from shellguard.policy.files.managed_layer import ManagedLayer
from shellguard.policy.files.merge import Settings, extend, merge, tightening
from shellguard.policy.files.reader import Given, PolicyFile, read_policy_file
from shellguard.policy.files.shipped import pack_settings, template_name, template_settings
from shellguard.policy.model import Policy, PolicyError
from shellguard.policy.sources import EXTENSIONS, MANAGED_STAMP, Request, Sources, is_file_name
from shellguard.system import locations
from shellguard.system.paths import is_within

MAX_CHAIN = 10
_MAX_FILES = 200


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
        managed_layer = None if request.is_test else self._managed_layer()
        layers: list[_Layer] = []
        untrusted: tuple[str, _Layer] | None = None
        if request.policy == fence.USER_FILE and (fence_file := self._fence_user_file()):
            layers.append(self._layer(fence_file, PROJECT))
        elif request.policy and not is_file_name(request.policy):
            layers.append(_Layer(templates=[template_name(request.policy, "--policy", self.notices)]))
        elif request.policy:
            layers.append(self._layer(request.policy, PROJECT))
        else:
            if user_file := self.find(os.path.join(request.config_dir, "policy")):
                layers.append(self._layer(user_file, USER))
            if project_file := self.project_file():
                layer = self._layer(project_file, PROJECT)
                store = trust.store_path(request.state_dir)
                if trust.trusted_digests(self._read(store), store).get(project_file) == trust.digest(layer.contents):
                    layers.append(layer)
                else:
                    untrusted = project_file, layer
        granted: Settings = {}
        if not request.is_test and self._read(grants := grants_path(request)) is not None:
            layers.append(self._layer(grants, GRANTS))
            granted = take_granted_values(layers[-1].settings)
        named = [name for layer in layers for name in layer.templates]
        if managed_layer:
            settings = managed_layer.over_templates(named)
        else:
            settings = template_settings(named or ["code"], request.home)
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
        if not managed_layer:
            return self._policy(settings)
        floor = managed_layer.floor()
        held = floor.held(settings)
        self.notices += floor.notices
        return managed_layer.applied_to(self._policy(held), self._managed_files)

    def _managed_layer(self) -> ManagedLayer | None:
        self.sources[MANAGED_STAMP] = managed.stamp()
        layer = _Layer()
        try:
            for path in managed.files(EXTENSIONS):
                layer.settings = merge(layer.settings, self._extended(path, MANAGED, layer, [], path), as_layer=True)
        except PolicyError as error:
            raise managed.broken(str(error)) from None
        if not layer.contents:
            return None
        return ManagedLayer(layer.settings, layer.templates, layer.lock, self.request)

    def _read(self, path: str) -> bytes | None:
        return self._kept.read(path)

    def _with_gits_version(self, settings: Settings) -> Settings:
        """The file that git has left counts as an untrusted one, unless it is broken: git must be able to go back."""
        self.notices.append(self._kept.notice())
        plain = Builder(msgspec.structs.replace(self.request, state_dir=""))
        with suppress(PolicyError):
            if not self.request.policy and (path := plain.project_file()):
                settings = merge(
                    settings, plain._tightening(settings, path, plain._layer(path, PROJECT)), as_layer=True
                )
        self.sources.update(plain.sources)
        self.files += plain.files
        return settings

    def _tightening(self, base: Settings, path: str, layer: _Layer) -> Settings:
        named = [name for name in layer.templates if name not in ("code", "none")]
        own = layer.settings
        if named:
            own = merge(template_settings(named, self.request.home), own, as_layer=True)
        kept, ignored = tightening(base, own)
        for key in (key for key in kept if key in RULE_LISTS or key.startswith("credentials.")):
            for given in kept[key].value:
                given.value["is_trusted"] = False
        ignored += ["extends"] if "none" in layer.templates else []
        if ignored:
            self.notices.append(
                f"{path} is not trusted, so these keys are ignored: {', '.join(ignored)}. "
                "Its owner can read it and run `shellguard policy trust`."
            )
        return kept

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
        if number == MANAGED:
            managed.require_roots(path)
            self._managed_files.append(path)
        else:
            self.files.append(path)
        file = read_policy_file(
            content, path, may_be_pack=self.request.is_test and not chain, child=chain[-1] if chain else None
        )
        self.notices += file.notices
        if number == MANAGED:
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
            if target and number == MANAGED and not is_within(target, managed.FOLDER):
                raise PolicyError(f"{parent.origin}: a managed file can extend only files in {managed.FOLDER}")
            if target:
                settings = merge(
                    settings, self._extended(target, number, layer, [*chain, file], parent.origin), as_layer=False
                )
            else:
                layer.templates.append(template_name(parent.value, parent.origin, self.notices))
        self._rank += 1
        if file.pack:
            self._own_pack = file
            own = annotated(file, PACK, 0, self.request.home, keeps_tests=True)
            return {key: given for key, given in own.items() if key.startswith("tests.")}
        own = annotated(file, number, self._rank, self.request.home, keeps_tests=not chain, allowance=layer.allowance)
        if self._managed_files:  # or a rule that claims to be managed could be an exception to one that is
            for key in own.keys() & RULE_LISTS:
                for rule in own[key].value:
                    rule.value.pop("managed", None)
        return extend(settings, own, file)

    def _fence_user_file(self) -> str | None:
        home, config_dir = self.request.home, self.request.config_dir
        if self.request.is_test:  # the imaginary machine has none, and the file's rules are part of what is tested
            home, config_dir = locations.home(os.environ), locations.config_dir(os.environ)
        candidates = fence.user_files(home, os.path.dirname(config_dir))
        return next((path for path in candidates if self._read(path) is not None), None)

    def _policy(self, settings: Settings) -> Policy:
        policy = assemble(settings, pack_settings(self.request.home, self._own_pack))
        if policy.env.passthrough_all:
            origin = policy.origin("env.passthrough_all")
            self.notices.append(f"{origin}: env.passthrough_all lets every token in the environment reach commands")
        self.notices += fence.outranked_allows(policy.command, self.fence_files)
        policy = msgspec.structs.replace(
            policy, files=list(dict.fromkeys(self.files)), notices=list(dict.fromkeys(self.notices))
        )
        return with_credentials(policy, settings, self.request)

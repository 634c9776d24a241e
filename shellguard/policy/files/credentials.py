"""Makes a policy's credentials of its merged settings and the presets."""

import os
from typing import Any

import msgspec
from msgspec.structs import replace

from shellguard.analysis.values import escape_glob
from shellguard.policy.files.merge import Settings
from shellguard.policy.files.reader import Given, suggestion
from shellguard.policy.files.shipped import read_bundled
from shellguard.policy.model import Credential, PathGroup, Policy, PolicyError, RequestRule, SecretSource
from shellguard.policy.rules.request_globs import RequestGlob
from shellguard.policy.sources import Request
from shellguard.system import locations

_PRESET_RANK = -100


def presets() -> dict[str, str]:
    """Their paths, by name."""
    folder = os.path.join(locations.data_dir("policies"), "credentials")
    return {name.removesuffix(".yaml"): os.path.join(folder, name) for name in sorted(os.listdir(folder))}


def with_credentials(policy: Policy, settings: Settings, request: Request) -> Policy:
    """With the files that hold their secrets hidden, too. Raises PolicyError."""
    by_name = _by_name(settings)
    credentials, origins, notices = {}, dict(policy.origins), list(policy.notices)
    hidden = []
    for name, own in by_name.items():
        if (wanted := settings.get(f"credentials.{name}")) is None:
            continue  # a grant that has outlived its credential
        path = presets().get(name)
        preset = _by_name(read_bundled(path).settings)[name] if path else {}
        credential = _filled_in(own, preset, wanted.origin)
        _require_complete(name, credential)
        if not (credential.env or credential.header or _is_of_registries(credential)):
            notices.append(f"{wanted.origin}: nothing can use credentials.{name}: give it `env` or `header`")
        for key, given in (preset | own).items():
            origins[f"credentials.{name}.{key}"] = given.origin
            for item in given.value if key in ("hosts", "env") else ():
                origins[f"credentials.{name}.{key} {item.value}"] = item.origin
        if paths := [path for source in credential.sources if source.file for path in _paths(source, request)]:
            hidden.append(_hiding(name, credential, paths, origins[f"credentials.{name}.from"]))
        sources = [replace(each, file=_paths(each, request)[0]) if each.file else each for each in credential.sources]
        credentials[name] = replace(credential, sources=sources)
    filesystem = replace(policy.filesystem, deny_read=[*policy.filesystem.deny_read, *hidden])
    return replace(policy, credentials=credentials, filesystem=filesystem, origins=origins, notices=notices)


def _by_name(settings: Settings) -> dict[str, Settings]:
    by_name: dict[str, Settings] = {}
    for key, given in settings.items():
        section, *names = key.split(".")
        if section == "credentials":
            by_name.setdefault(names[0], {}).update(dict.fromkeys(names[1:], given))
    return by_name


def _plain(given: Given) -> Any:
    return [item.value for item in given.value] if isinstance(given.value, list) else given.value


def _filled_in(own_settings: Settings, preset_settings: Settings, origin: str) -> Credential:
    for key in preset_settings.keys() & {"allow", "ask", "deny"}:
        for item in preset_settings[key].value:
            item.value.update(origin=item.origin, rank=_PRESET_RANK)
    own, preset, merged = (
        msgspec.convert({key: _plain(given) for key, given in each.items()}, Credential)
        for each in (own_settings, preset_settings, preset_settings | own_settings)
    )
    written = [rule for rule in own.allow if not rule.is_grant]
    allow = [*([] if _restates(written, preset) else preset.allow), *own.allow]
    variables = [name for source in merged.sources if (name := source.env or source.key)]
    is_open = bool(allow) and all(rule.is_grant for rule in allow)  # a grant must not close the list
    return replace(
        merged,
        hosts=list(dict.fromkeys(merged.hosts)),
        env=list(dict.fromkeys(own.env or [*preset.env, *variables])),
        default=merged.default or ("allow" if is_open else None),
        allow=allow,
        ask=preset.ask + own.ask,
        deny=preset.deny + own.deny,
        origin=origin,
    )


def _restates(rules: list[RequestRule], preset: Credential) -> bool:
    """Whether one of these allows what the preset does already. Then they are meant as the whole list."""

    def globs(listed: list[RequestRule]) -> list[RequestGlob]:
        return [RequestGlob(text, preset.prefixes) for rule in listed for text in rule.match]

    allowed, stopped = globs(preset.allow), globs(preset.ask + preset.deny)
    return any(
        wider.covers(glob) and not any(each.covers(glob) and not each.covers(wider) for each in stopped)
        for glob in globs(rules)
        for wider in allowed
    )


def _is_of_registries(credential: Credential) -> bool:
    return any(source.registries for source in credential.sources)


def _require_complete(name: str, credential: Credential) -> None:
    needs = f"{credential.origin}: credentials.{name} needs"
    if not credential.sources and not credential.hosts:
        raise PolicyError(f'{needs} "from" and "hosts", as no preset has that name; {suggestion(name, presets())}')
    if not credential.sources:
        raise PolicyError(f'{needs} "from", which says where the secret is, such as {{env: NAME}}')
    if credential.hosts and _is_of_registries(credential):
        raise PolicyError(
            f'{credential.origin}: credentials.{name} takes no "hosts", since each login goes to the registry that '
            'your own settings give it for. For another token, add "from"'
        )
    if not credential.hosts and not _is_of_registries(credential):
        raise PolicyError(f'{needs} "hosts", the only ones to which the secret may go')


def _paths(source: SecretSource, request: Request) -> list[str]:
    """The file, and then its copy if this is a review run."""
    name = locations.at_home(source.file, request.home)
    projects = filter(None, (request.original, request.project))
    return list(dict.fromkeys(os.path.normpath(os.path.join(project, name)) for project in projects))


def _hiding(name: str, credential: Credential, paths: list[str], origin: str) -> PathGroup:
    use = f"Use ${credential.env[0]}, which stands for it" if credential.env else "Send the request without it"
    return PathGroup(
        paths=[escape_glob(path) for path in paths],
        id=f"credentials.{name}.from",
        reason=f"It holds the secret of the credential {name}.",
        instead=f"{use}. The secret is put in on the way to {', '.join(credential.hosts)}.",
        origin=origin,
    )

"""The templates and packs that come with shellguard, in `policies/`."""

import os
from collections.abc import Sequence

from shellguard.policy.files import fence, foreign
from shellguard.policy.files.annotating import PACK, TEMPLATE, annotated
from shellguard.policy.files.merge import Settings, merge
from shellguard.policy.files.reader import PolicyFile, read_policy_file, suggestion
from shellguard.policy.model import PolicyError
from shellguard.policy.sources import EXTENSIONS, read_file
from shellguard.system import locations

_PACK_RANK = -100


def bundled(kind: str) -> dict[str, str]:
    """The paths of the `templates` or the `packs`, by name."""
    folder = locations.data_dir("policies")
    names = sorted(name for name in os.listdir(folder) if name.endswith(".yaml"))
    return {
        name.removesuffix(".yaml").removeprefix("pack-"): os.path.join(folder, name)
        for name in names
        if name.startswith("pack-") == (kind == "packs")
    }


def read_bundled(path: str) -> PolicyFile:
    name = "policies/" + os.path.relpath(path, locations.data_dir("policies")).replace(os.sep, "/")
    return read_policy_file(read_file(path) or b"", name, may_be_pack=True)


def template_name(name: str, origin: str, notices: list[str]) -> str:
    """Our name for the template that was asked for. Raises PolicyError."""
    known = [*bundled("templates"), "none"]
    if name == fence.USER_FILE:  # and the user has none
        return fence.DEFAULTS
    if name in foreign.TEMPLATES:
        notices.append(f'{origin}: there is no template "{name}"; "{foreign.TEMPLATES[name]}" stands in for it')
        return foreign.TEMPLATES[name]
    if name.lower() not in known:
        hint = f'for a file, write "./{name}"' if name.endswith(EXTENSIONS) else suggestion(name, known)
        raise PolicyError(f'{origin}: no template is named "{name}"; {hint}')
    return name.lower()


def template_settings(names: Sequence[str], home: str, but: Sequence[str] = ()) -> Settings:
    """The named templates, each applied once, and after those that it extends."""
    files: dict[str, PolicyFile] = {}

    def add(name: str) -> None:
        if name != "none" and name not in files:
            file = read_bundled(bundled("templates")[name])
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
        settings = merge(settings, annotated(file, TEMPLATE, rank, home), as_layer=False)
    return settings


def pack_settings(home: str, tested: PolicyFile | None) -> Settings:
    """All the packs. One that is being `tested` replaces the pack of its name."""
    packs = {name: read_bundled(path) for name, path in bundled("packs").items()}
    packs |= {tested.pack: tested} if tested else {}
    settings: Settings = {}
    for pack in packs.values():
        settings = merge(settings, annotated(pack, PACK, _PACK_RANK, home), as_layer=False)
    return settings

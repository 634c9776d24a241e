"""The default image: a base, some tools, and this shellguard as its shell."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Literal

from msgspec import Struct

from shellguard.container.engines import Engine, choose
from shellguard.policy.model import Policy
from shellguard.system import bootstrap, locations
from shellguard.system.errors import ShellguardError

DEFAULT_IMAGE = "localhost/shellguard:latest"
DEFAULT_BASE = "debian:stable-slim"
SHELL = "/usr/local/lib/shellguard/bash"
_MAX_ULIMIT = 32768
_LABEL = "shellguard.source"
_PROGRAMS = {
    "bash": "bash",
    "git": "git",
    "rg": "ripgrep",
    "pdftotext": "poppler-utils",
    "python3": "python3 python3-pip libseccomp2",
}
_CONTAINERFILE = """\
FROM {base}
RUN packages="{extras}"; {wanted} [ -z "$packages" ] || {{ apt-get update && \\
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates $packages && \\
    rm -rf /var/lib/apt/lists; }}
COPY lib /usr/local/lib/shellguard/lib
COPY shellguard /usr/local/bin/shellguard
COPY bash {shell}
# The copied msgspec and regex fit only the Python that they were built for.
RUN cd /usr/local/lib/shellguard/lib && \\
    {{ python3 -c 'import msgspec, regex' || \\
        {{ rm -r msgspec regex && python3 -m pip install --target . msgspec regex; }}; }} && \\
    python3 -m compileall -q . >/dev/null; chmod -R a+rX . && HOME=/tmp/build shellguard check true && rm -r /tmp/build
ENV SHELL={shell}
LABEL {label}={digest}
"""
_PROGRAM = """#!/bin/sh
exec python3 -I -c 'import sys; sys.path.insert(0, "/usr/local/lib/shellguard/lib")
from shellguard.cli import main; main()' "$@"
"""
_SHELL = """#!/bin/sh
exec "$(shellguard shim)" "$@"
"""


ImageState = Literal["missing", "stale", "current"]


class ContainerStatus(Struct, frozen=True, kw_only=True):
    """The engine and the image. Its fields are those of `container` in `shellguard status --json`."""

    engine: str | None
    state: str  # the engine's
    rootless: bool
    image: str
    image_state: ImageState
    detail: str


def _sources() -> dict[str, str]:
    """Our own files, by their path in a wheel."""
    folders = {
        locations.PACKAGE: "shellguard",
        **{locations.data_dir(name): f"shellguard/data/{name}" for name in ("grammar", "policies")},
    }
    return {
        os.path.normpath(os.path.join(target, os.path.relpath(parent, folder), name)): os.path.join(parent, name)
        for folder, target in folders.items()
        for parent, _, names in os.walk(folder)
        for name in names
        if name.endswith((".py", ".yaml"))
    }


def source_digest() -> str:
    digest = hashlib.sha256()
    for _, path in sorted(_sources().items()):
        with open(path, "rb") as file:
            digest.update(file.read())
    return digest.hexdigest()[:16]


def built_from(engine: Engine, image: str) -> str | None:
    """The digest of the shellguard in an image: "" if it has none, None if there is no such image."""
    label = engine.output("image", "inspect", "--format", f'{{{{index .Config.Labels "{_LABEL}"}}}}', "--", image)
    return label and label.removeprefix("<no value>")


def container_status(policy: Policy, environ: Mapping[str, str]) -> ContainerStatus:
    engine = choose(policy.container.engine, environ)
    image = policy.container.image or DEFAULT_IMAGE
    digest = built_from(engine, image) if engine.state == "ready" else None
    state: ImageState = "missing" if digest is None else "stale" if digest not in ("", source_digest()) else "current"
    advice = {
        "missing": "is not built",
        "stale": "is stale: it holds another shellguard. Run `shellguard image build`",
        "current": "is there",
    }
    detail = f"{engine.detail}; the image {image} {advice[state]}" if engine.state == "ready" else engine.detail
    return ContainerStatus(
        engine=engine.name or None,
        state=engine.state,
        rootless=engine.is_rootless,
        image=image,
        image_state=state,
        detail=detail,
    )


def build(engine: Engine, tag: str, base: str, packages: Sequence[str], *, pulls: bool) -> int:
    for word in (base, *packages):
        if not re.fullmatch(r"\w[\w.+:/@=~-]*", word):
            raise ShellguardError(f'"{word}" cannot be the name of an image or a package')
    wanted = " ".join(
        f'command -v {program} >/dev/null || packages="$packages {package}";' for program, package in _PROGRAMS.items()
    )
    recipe = _CONTAINERFILE.format(
        base=base, extras=" ".join(packages), wanted=wanted, shell=SHELL, label=_LABEL, digest=source_digest()
    )
    with tempfile.TemporaryDirectory() as context:
        for name, path in _sources().items():
            os.makedirs(os.path.dirname(f"{context}/lib/{name}"), exist_ok=True)
            shutil.copyfile(path, f"{context}/lib/{name}")
        for spec in map(find_spec, bootstrap.LIBRARIES):
            if spec and spec.origin and spec.submodule_search_locations:
                shutil.copytree(
                    os.path.dirname(spec.origin),
                    f"{context}/lib/{spec.name}",
                    ignore=shutil.ignore_patterns("__pycache__"),
                )
            elif spec and spec.origin:
                shutil.copy(spec.origin, f"{context}/lib")
        for name, text in (("Containerfile", recipe), ("shellguard", _PROGRAM), ("bash", _SHELL)):
            with open(f"{context}/{name}", "w") as file:
                file.write(text)
            os.chmod(file.name, 0o755)
        pull = ["--pull-always" if engine.name == "podman" else "--pull"] if pulls else []
        limits = ulimits(engine) + (["--network=host"] if engine.name == "podman" else [])
        return subprocess.run(
            [engine.program, "build", *pull, *limits, "-t", tag, "-f", context + "/Containerfile", context]
        ).returncode


def ulimits(engine: Engine) -> list[str]:
    """As root, Podman raises these above our own hard limits, which a confined root may not do."""
    import resource

    if engine.name != "podman" or engine.is_rootless:
        return []
    limits = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
    values = {name: resource.getrlimit(kind)[1] for name, kind in limits.items()}
    capped = {name: min(value, _MAX_ULIMIT) if value > 0 else _MAX_ULIMIT for name, value in values.items()}
    return [f"--ulimit={name}={value}:{value}" for name, value in capped.items()]

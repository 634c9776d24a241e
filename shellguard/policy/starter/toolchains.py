"""What a project's tools need, by the signs that `policies/tools/projects.yaml` lists."""

import glob
import re
from collections.abc import Iterator, Mapping
from functools import cache

import msgspec
from msgspec import Struct

from shellguard.policy.environment import clean_environment
from shellguard.policy.starter.needs import Connections, Finding, Proposal, Remark, endpoint_of
from shellguard.policy.starter.project import Project
from shellguard.policy.verdict import Permission
from shellguard.system.cache import shipped_yaml


class Sign(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Files that show that a project uses a tool, and what follows from that."""

    files: list[str]  # globs, in the root and the folders near it
    is_at_root: bool = False  # only there
    comment: str = r"(?m)^[ \t]*(?:#|;|//).*"  # an expression for what does not count
    contains: str = ""  # an expression that a file must match. Its matches are what `urls` searches
    unless: str = ""  # a path whose existence shows that the need has been met
    reason: str  # with {path} for the file
    caution: str = ""
    needs_answer: bool = False
    urls: str = ""  # an expression whose group is the URL of a server
    variables: list[str] = []  # each is proposed if it is set, and would be dropped
    devices: list[str] = []  # globs, each proposed if this machine has such a device
    grants: dict[str, str] = {}  # an entry for each of these lists of a policy


@cache
def signs() -> dict[str, Sign]:
    return msgspec.convert(shipped_yaml("tools/projects.yaml"), dict[str, Sign])


def findings(project: Project, folder: str, environ: Mapping[str, str]) -> Iterator[Finding]:
    for sign in signs().values():
        if (sign.is_at_root and folder) or (sign.unless and project.has(sign.unless)):
            continue
        for path in project.files(folder, sign.files):
            text = re.sub(sign.comment, "", project.text(path)) if sign.contains or sign.urls else ""
            parts = [match[0] for match in re.finditer(sign.contains, text)] if sign.contains else [text]
            if parts:
                yield from _servers(sign, path, "\n".join(parts))
                if permissions := _permissions(sign, project, environ):
                    yield Proposal(permissions, sign.reason.format(path=path), sign.caution, sign.needs_answer)


def _servers(sign: Sign, path: str, text: str) -> Iterator[Finding]:
    for url in re.findall(sign.urls, text) if sign.urls else ():
        try:
            if endpoint := endpoint_of(url.replace("\\:", ":").strip()):  # as Java's properties write a colon
                yield Connections([endpoint], sign.reason.format(path=path))
        except ValueError as error:
            yield Remark(f"A URL in {path} gets no proposal: {error}.")


def _permissions(sign: Sign, project: Project, environ: Mapping[str, str]) -> tuple[Permission, ...]:
    dropped = environ.keys() - clean_environment(environ, project.path_policy.policy).keys()
    return (
        *(Permission("env.passthrough", name) for name in sign.variables if name in dropped),
        *(Permission("sandbox.devices", pattern) for pattern in sign.devices if glob.glob(pattern)),
        *(Permission(key, value) for key, value in sign.grants.items()),
    )

"""`shellguard policy`."""

import json
import os
import re
import subprocess
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

import msgspec
import yaml

from shellguard.cli import common
from shellguard.cli.common import paint
from shellguard.policy import loading
from shellguard.policy.files import fence, importing, trust
from shellguard.policy.files.layers import Builder, bundled, project_policy
from shellguard.policy.files.reader import as_written, keys
from shellguard.policy.files.schema import json_schema
from shellguard.policy.model import FORMAT_VERSION, PathGroup, Policy, PolicyError, Rule
from shellguard.policy.rules.hosts import normalize_host
from shellguard.policy.sources import read_file
from shellguard.system import locations
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import plain

_STARTER = """\
# What a coding agent may do in this project. `shellguard policy show` prints the merged result.
# Until `shellguard policy trust` has recorded this file, only what tightens counts.
version: 1
extends: code            # `shellguard policy list` names the templates

command:
  # A rule is written as a command, and matches every spelling of it.
  deny:
    - match: git commit --no-verify
      reason: The hooks keep this repository's checks green.
      instead: Mend what the hook reports, then commit.
  ask:
    - git push
  allow: []

filesystem:
  allow_write: []        # the project and the session's /tmp are writable already
  deny_read: []

network:
  # The package registries that you have configured are allowed already.
  allow: {hosts}

# `shellguard test` runs these.
tests:
  deny:
    - git commit -nm wip
  ask:
    - git -C . push origin main
  allow:
    - git commit -m 'ready to git push'
"""


def policy_parser() -> ArgumentParser:
    parser = common.new_parser("policy", "shellguard policy init", "shellguard policy show")
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    show = common.add_action(
        actions, "policy", "show", "Print the merged policy, with where each value is from.", "show --json"
    )
    show.add_argument("--json", action="store_true", help="plain values, without origins")
    common.add_policy_options(show)
    common.add_action(actions, "policy", "list", "List the templates.", "list")
    for name, summary in (
        ("init", "Write a starter .shellguard.yaml."),
        ("trust", "Accept the project's policy as it is now."),
    ):
        common.add_action(actions, "policy", name, summary, name).add_argument(
            "--project", metavar="DIR", help="the project's root"
        )
    summary = "Print a Greywall, Fence or Claude Code settings file as a policy."
    convert = common.add_action(actions, "policy", "import", summary, "import .claude/settings.json > .shellguard.yaml")
    convert.add_argument("file", metavar="FILE")
    common.add_action(
        actions, "policy", "schema", "Print the JSON Schema of a policy file.", "schema > shellguard.schema.json"
    )
    return parser


def policy(options: Namespace) -> int:
    actions = {"show": _show, "list": _list, "init": _init, "trust": _trust, "import": _import}
    actions.get(options.action, lambda _: common.print_json(json_schema()))(options)
    return 0


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, msgspec.Struct):
        return value
    fields = as_written(value)
    if isinstance(value, Rule | PathGroup) and value.id in (
        *(" ".join(text.split()) for text in getattr(value, "match", ())),
        "filesystem.deny_read",
        "filesystem.deny_write",
    ):
        del fields["id"]
    return importing.simplest(fields)


def _values(merged: Policy) -> dict[str, dict[str, Any]]:
    values = {
        section: {name: _plain(getattr(getattr(merged, section), name)) for name in fields}
        for section, fields in keys().items()
    }
    for name in ("proxy_url", "http_proxy_url"):  # this may be run where an agent reads the output
        values["network"][name] = re.sub(r"(?<=://)[^/]*@", "[redacted]@", values["network"][name])
    return values


def _show(options: Namespace) -> None:
    merged, _ = loading.load(common.request_of(options))
    common.warn_of(merged.notices)
    if options.json:
        common.print_json({"version": FORMAT_VERSION, **_values(merged)})
        return

    def line(text: str, origin: str) -> None:
        print(plain(text) + (paint(f"  # {plain(origin)}", "dim") if origin != "the defaults" else ""))

    def flow(value: Any) -> str:
        return yaml.safe_dump(
            [value], default_flow_style=True, width=1 << 20, allow_unicode=True, sort_keys=False
        ).strip()[1:-1]

    print(f"version: {FORMAT_VERSION}")
    for section, fields in _values(merged).items():
        print(f"{section}:")
        for name, value in fields.items():
            key = f"{section}.{name}"
            if not isinstance(value, list) or not value:
                line(f"  {name}: {flow(value)}", merged.origin(key))
                continue
            print(f"  {name}:")
            for item, source in zip(value, getattr(getattr(merged, section), name), strict=True):
                line(
                    f"    - {flow(item)}",
                    getattr(source, "origin", "") or merged.origin(key, getattr(source, "path", source)),
                )
    for title, entries in (
        ("rules", merged.builtin_rules),
        ("hidden paths", merged.builtin_hidden),
        ("protected paths", merged.builtin_protected),
    ):
        print(f"# Built-in {title}:", *(f"#   {entry.id:<24}{entry.origin}" for entry in entries), sep="\n")


def _list(options: Namespace) -> None:
    for name, path in bundled("templates").items():
        if name.startswith(fence.DEFAULTS):
            continue  # these are for Fence's files
        with open(path, encoding="utf-8") as file:
            print(f"{name:<10}{file.readline().removeprefix('# ').strip()}")


def _remote_hosts(project: str) -> list[str]:
    git = locations.find_program("git", outside=project)
    if git is None:
        return []
    hosts: list[str] = []
    command = [git, "config", "--get-regexp", r"^remote\..*\.(push)?url$"]
    listed = subprocess.run(command, cwd=project, input="", capture_output=True, text=True, errors="replace").stdout
    for line in listed.splitlines():
        url = line.partition(" ")[2]
        if match := re.match(r"\w[\w+]*://(?:[^/]*@)?([^/:]+)|(?:[^/@]*@)?([^/:]{2,}):(?!//)", url):
            with suppress(ValueError):
                hosts.append(str(normalize_host(match[1] or match[2])))
    return list(dict.fromkeys(hosts))


def _init(options: Namespace) -> None:
    project = loading.request_for(os.environ, os.getcwd(), project=options.project).project
    if existing := project_policy(project):
        raise ShellguardError(f"{existing} exists already, and was left as it is")
    hosts = _remote_hosts(project)
    path = os.path.join(project, ".shellguard.yaml")
    remark = "    # the hosts of this project's git remotes" if hosts else ""
    os.umask(umask := os.umask(0))
    locations.write_atomically(path, _STARTER.format(hosts=json.dumps(hosts) + remark).encode(), 0o666 & ~umask)
    print(f"Wrote {plain(path)}. Edit it, run `shellguard test`, then `shellguard policy trust`.")


def _trust(options: Namespace) -> None:
    request = loading.request_for(os.environ, os.getcwd(), project=options.project)
    builder = Builder(msgspec.structs.replace(request, policy=project_policy(request.project) or ""))
    if not builder.request.policy:
        raise ShellguardError(
            f"{request.project} has no .shellguard.yaml to trust. `shellguard policy init` writes one."
        )
    files = builder.build().files
    store = trust.store_path(request.state_dir)
    digest = trust.digest({path: builder.sources[path] or b"" for path in files})
    trust.record(store, {**trust.trusted_digests(read_file(store), store), builder.request.policy: digest})
    print(f"Trusted, until one of them changes: {plain(', '.join(files))}")


def _fence_problems(path: str) -> list[str]:
    """What shows only once a Fence file is loaded with its templates."""
    builder = Builder(loading.request_for(os.environ, os.getcwd(), policy=os.path.abspath(path)))
    try:
        return fence.outranked_allows(builder.build().command, builder.fence_files)
    except PolicyError as error:
        return [f"the result will not load: {error}"] if builder.fence_files else []


def _import(options: Namespace) -> None:
    content = read_file(options.file)
    if content is None:
        raise ShellguardError(f"{options.file}: no such file")
    converted, left_out = importing.convert(content, options.file)
    common.warn_of([*left_out, *_fence_problems(options.file)])
    print(yaml.safe_dump(converted, sort_keys=False, allow_unicode=True), end="")

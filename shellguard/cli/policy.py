"""`shellguard policy`."""

import os
import re
from argparse import ArgumentParser, Namespace
from typing import Any

import msgspec
import yaml

from shellguard.cli import common
from shellguard.cli.common import paint
from shellguard.policy import loading
from shellguard.policy.files import fence, importing, trust
from shellguard.policy.files.converters.trial import as_yaml
from shellguard.policy.files.kept import KeptPolicy
from shellguard.policy.files.layers import Builder, project_policy
from shellguard.policy.files.reader import as_written, keys
from shellguard.policy.files.schema import json_schema
from shellguard.policy.files.shipped import bundled
from shellguard.policy.model import FORMAT_VERSION, Credential, PathGroup, Policy, PolicyError, Rule
from shellguard.policy.sources import read_file
from shellguard.system.errors import ONLY_JUDGES, ShellguardError
from shellguard.system.messages import plain


def policy_parser() -> ArgumentParser:
    parser = common.new_parser("policy", "shellguard policy init", "shellguard policy show")
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    show = common.add_action(
        actions, "policy", "show", "Print the merged policy, with where each value is from.", "show --json"
    )
    show.add_argument("--json", action="store_true", help="plain values, without origins")
    common.add_policy_options(show)
    common.add_action(actions, "policy", "list", "List the templates.", "list")
    summary = "Write a starter .shellguard.yaml, with the grants that the project needs and you confirm."
    start = common.add_action(actions, "policy", "init", summary, "init")
    start.add_argument("-y", "--yes", action="store_true", help="grant what is proposed without asking, and trust it")
    accept = common.add_action(actions, "policy", "trust", "Accept the project's policy as it is now.", "trust")
    accept.add_argument("--remote", metavar="NAME", help="instead, let this git remote use your login")
    for action in (start, accept):
        action.add_argument("--project", metavar="DIR", help="the project's root")
    summary = "Print the narrowest grants that this project's refusals and approvals call for."
    learn = common.add_action(actions, "policy", "suggest", summary, "suggest --write")
    learn.allow_abbrev = False  # the rule that keeps an agent from --write knows it only in full
    form = learn.add_mutually_exclusive_group()
    form.add_argument("--write", action="store_true", help="show the change to the project's grants, ask, and store it")
    form.add_argument("--json", action="store_true", help="print one object")
    learn.add_argument("-y", "--yes", action="store_true", help="with --write, do not ask")
    learn.add_argument("--project", metavar="DIR", help="the project's root")
    learn.add_argument("--policy", metavar="FILE|TEMPLATE", help="for the sessions that ran under this policy")
    summary = (
        "Print the rules of Codex, or the settings of Claude Code, sandbox-runtime, Fence or Greywall, as a policy."
    )
    convert = common.add_action(actions, "policy", "import", summary, "import .claude/settings.json > .shellguard.yaml")
    convert.add_argument("file", metavar="FILE", help="what is left out or differs is listed on stderr")
    common.add_action(
        actions, "policy", "schema", "Print the JSON Schema of a policy file.", "schema > shellguard.schema.json"
    )
    return parser


def policy(options: Namespace) -> int:
    if options.action == "suggest":
        if os.name == "nt":
            raise ShellguardError(ONLY_JUDGES)
        from shellguard.cli.suggest import suggest

        return suggest(options)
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


def _credential(credential: Credential) -> dict[str, Any]:
    """A policy says where a secret is, and never holds one."""
    return {
        "from": msgspec.json.decode(msgspec.json.encode(credential.sources)),
        **{name: getattr(credential, name) for name in ("hosts", "env", "header")},
        "default": credential.unmatched,
        **{name: _plain(getattr(credential, name)) for name in ("allow", "ask", "deny")},
    }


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
    credentials = {name: _credential(each) for name, each in merged.credentials.items()}
    if options.json:
        lock = {"lock": list(merged.locks)} if merged.managed_files else {}
        common.print_json({"version": FORMAT_VERSION, **_values(merged), "credentials": credentials} | lock)
        return

    def line(text: str, origin: str) -> None:
        print(plain(text) + (paint(f"  # {plain(origin)}", "dim") if origin != "the defaults" else ""))

    def flow(value: Any) -> str:
        return yaml.safe_dump(
            [value], default_flow_style=True, width=1 << 20, allow_unicode=True, sort_keys=False
        ).strip()[1:-1]

    def show_fields(prefix: str, fields: dict[str, Any], holder: msgspec.Struct, indent: str) -> None:
        for name, value in fields.items():
            key = f"{prefix}.{name}"
            if not isinstance(value, list) or not value or name == "from":
                line(f"{indent}{name}: {flow(value)}", merged.origin(key))
                continue
            print(f"{indent}{name}:")
            for item, source in zip(value, getattr(holder, name), strict=True):
                line(
                    f"{indent}  - {flow(item)}",
                    getattr(source, "origin", "") or merged.origin(key, getattr(source, "path", source)),
                )

    print(f"version: {FORMAT_VERSION}")
    for section, fields in _values(merged).items():
        print(f"{section}:")
        show_fields(section, fields, getattr(merged, section), "  ")
    print("credentials:" if credentials else "credentials: {}")
    for name, credential in merged.credentials.items():
        line(f"  {flow(name)}:", credential.origin)
        show_fields(f"credentials.{name}", credentials[name], credential, "    ")
    if merged.locks:
        print("lock:")
    for key, origin in merged.locks.items():
        line(f"  - {key}", origin)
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


def _init(options: Namespace) -> None:
    from shellguard.cli.init import init

    init(options)


def _trust_remote(name: str, project: str) -> None:
    from shellguard.supervisor.logins.remotes import RemoteStore

    urls = dict.fromkeys(each.url for each in RemoteStore(project, os.environ).trust(name))
    print(f"Trusted, so git.login covers it: {plain(', '.join(urls))}")


def _trust(options: Namespace) -> None:
    request = loading.request_for(os.environ, os.getcwd(), project=options.project)
    if options.remote is not None:
        _trust_remote(options.remote, request.project)
        return
    kept = KeptPolicy(request.state_dir, request.project)
    builder = Builder(msgspec.structs.replace(request, policy=project_policy(request.project) or "", state_dir=""))
    if not builder.request.policy:
        if kept.forget():
            print("The project has no policy file, and the one that git has taken away no longer counts.")
            return
        raise ShellguardError(
            f"{request.project} has no .shellguard.yaml to trust. `shellguard policy init` writes one."
        )
    files = builder.build().files
    store = trust.store_path(request.state_dir)
    digest = trust.digest({path: builder.sources[path] or b"" for path in files})
    trust.record(store, {**trust.trusted_digests(read_file(store), store), builder.request.policy: digest})
    kept.forget()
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
    print(as_yaml(converted), end="")

"""What the subcommands share: errors, colour, and the options that choose a policy."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable

from shellguard.cli import SUBCOMMANDS
from shellguard.system.errors import ShellguardError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace
    from datetime import datetime
    from typing import Any

    from shellguard.policy.sources import Request

TERMINAL_STYLES = {"allow": "ansigreen", "ask": "ansiyellow", "deny": "ansired", "dim": "ansibrightblack"}
_UNATTENDED = {"approvals.undoable": "allow", "approvals.agent_prompts": "skip", "approvals.wait": 0}
_COLOURS = {"allow": "32", "ask": "33", "deny": "31", "hunk": "36", "dim": "2", "bold": "1"}


def guarded(work: Callable[[], int], failure: int) -> int:
    """Run a subcommand. Whatever goes wrong ends in one line and the status `failure`."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = work()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except ShellguardError as error:
        warn(str(error))
    except OSError as error:
        from shellguard.system.messages import describe

        warn(describe(error))
    except Exception as error:
        from shellguard.system import logs

        warn(logs.internal_error(error, "the command line has failed"))
    else:
        return status
    return failure


def warn(message: str) -> None:
    from shellguard.system.messages import plain

    print(f"shellguard: {plain(message)}", file=sys.stderr)


def warn_of(notices: Iterable[str]) -> None:
    for notice in notices:
        warn(f"warning: {notice}")


def paint(text: str, colour: str) -> str:
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not sys.stdout.isatty()
    return text if is_plain else f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m"


def print_json(data: object, *, indent: int | None = 2) -> None:
    import json

    print(json.dumps(data, indent=indent))


def moment(text: str) -> datetime:
    """A time that is given as an age, or as a date."""
    from datetime import UTC, datetime, timedelta

    from shellguard.policy.files.values import duration

    try:
        return datetime.now(UTC) - timedelta(seconds=duration(text))
    except (ValueError, OverflowError):
        try:
            return datetime.fromisoformat(text).astimezone(UTC)
        except (ValueError, OverflowError):
            raise ShellguardError(f'"{text}" is not a time. Write one such as 10m, 2d or 2026-01-31T09:00') from None


def local_time(stamp: str, layout: str = "%Y-%m-%d %H:%M:%S") -> str:
    """A record's time, which is in UTC, as the user's clock shows it."""
    from datetime import datetime

    return datetime.fromisoformat(stamp).astimezone().strftime(layout)


def project_named(directory: str | None) -> str:
    """The root that `--project` or SHELLGUARD_PROJECT names, else this directory's. It need not exist any longer."""
    from shellguard.system.locations import project_root

    named = directory or os.environ.get("SHELLGUARD_PROJECT")
    return os.path.realpath(named) if named else project_root(os.getcwd())


def spellings(path: str) -> list[str]:
    """A folder above it may have become a link since it was recorded, so it is there as it is written too."""
    written = os.path.abspath(path)
    return [written, os.path.join(os.path.realpath(os.path.dirname(written)), os.path.basename(written))]


def is_session(identifier: str, given: str | None) -> bool:
    """Whether `--session` means it: by its name, or by the start of its id."""
    return not given or identifier.startswith(given) or identifier.rpartition("-")[0] == given


def new_parser(name: str, *examples: str, usage: str | None = None) -> ArgumentParser:
    import argparse

    return argparse.ArgumentParser(
        prog=f"shellguard {name}",
        usage=usage,
        description=SUBCOMMANDS[name][1],
        epilog="example:\n" + "\n".join(f"  {example}" for example in examples),
        # Given a width, argparse does not import shutil.
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=100),
        allow_abbrev=False,
    )


def add_action(actions: Any, parent: str, name: str, summary: str, example: str) -> ArgumentParser:
    """A subcommand's own subcommand."""
    import argparse

    epilog = f"example:\n  shellguard {parent} {example}"
    parser: ArgumentParser = actions.add_parser(
        name, help=summary, description=summary, epilog=epilog, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    return parser


def add_policy_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--policy", metavar="FILE|TEMPLATE", help="use this instead of the user's and the project's policy")
    add("--project", metavar="DIR", help="the project's root (default: the git top level, else this directory)")
    add("--backend", choices=["auto", "bwrap", "seatbelt", "landlock", "container", "none"], help="the kind of sandbox")
    add("--plan", action="store_true", help="make the project read-only")
    add("--unsafe", action="store_true", help="no sandbox: commands are only judged")
    add("--no-network", action="store_true", help="no network but the sandbox's own loopback")
    add("-p", "--port", action="append", default=[], metavar="N", help="publish this port on the host's loopback")
    add("-f", "--forward", action="append", default=[], metavar="N", help="bring in this port of the host's loopback")
    add("--env", action="append", default=[], metavar="NAME=VALUE", help="set a variable inside")
    add("--env-file", action="append", default=[], metavar="FILE", help="set the variables in this file inside")


def settings_of(options: Namespace) -> dict[str, tuple[object, str]]:
    """The policy settings that the options stand for."""
    settings: dict[str, tuple[object, str]] = {}
    for given, key, value, option in (
        (options.backend, "sandbox.backend", options.backend, "--backend"),
        (options.unsafe, "sandbox.backend", "none", "--unsafe"),
        (options.plan, "sandbox.mode", "plan", "--plan"),
        (options.no_network, "network.mode", "off", "--no-network"),
    ):
        if given:
            settings[key] = value, option
    if getattr(options, "unattended", False):
        settings |= {key: (value, "--unattended") for key, value in _UNATTENDED.items()}
    if "confine" in options and (options.confine or options.unattended):
        settings["sandbox.confine_agent"] = True, "--confine" if options.confine else "--unattended"
    for texts, key, option in (
        (options.port, "network.expose_ports", "--port"),
        (options.forward, "network.forward_ports", "--forward"),
    ):
        if texts:
            from shellguard.policy.files.values import port

            try:
                settings[key] = [port(text) for text in texts], option
            except ValueError as error:
                raise ShellguardError(f"{option}: {error}") from None
    return settings


def variables_of(options: Namespace) -> dict[str, str]:
    """What `--env-file` and `--env` set. These may be secrets, so they are no part of the policy, which is cached."""
    variables: dict[str, str] = {}
    for path in options.env_file:
        from shellguard.policy.files.envfile import read_env_file

        variables |= read_env_file(path)
    for text in options.env:
        name, equals, value = text.partition("=")
        if not name or not (equals or name in os.environ):
            raise ShellguardError(f'--env takes NAME=VALUE, or the name of a variable that is set, not "{text}"')
        variables[name] = value if equals else os.environ[name]
    if variables:
        from shellguard.policy import loading

        policy, _ = loading.load(request_of(options))
        if lock := policy.lock_on("env.set") or policy.lock_on("env.passthrough"):
            warn_of([f"--env and --env-file are overridden by the managed policy ({lock})"])
            return {}
    return variables


def request_of(options: Namespace) -> Request:
    from shellguard.policy.loading import request_for

    return request_for(
        os.environ, os.getcwd(), policy=options.policy, project=options.project, options=settings_of(options)
    )

"""`shellguard log`."""

import json
import os
from argparse import ArgumentParser, Namespace
from typing import Any

from shellguard.audit.reading import read_trail
from shellguard.cli import common
from shellguard.cli.log_lines import SHOWN_PER_COMMAND, BriefPrinter, Printer, RecentCommands
from shellguard.system.paths import is_within


def log_parser() -> ArgumentParser:
    parser = common.new_parser("log", "shellguard log --brief --project", "shellguard log --since 10m --verdict deny")
    parser.add_argument("-f", "--follow", action="store_true", help="wait for more")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one record a line")
    form.add_argument("-b", "--brief", action="store_true", help="one line a command, and one for what it was refused")
    parser.add_argument("--session", metavar="ID", help="only this session: its name, or the start of its id")
    parser.add_argument(
        "--verdict",
        action="append",
        choices=["allow", "ask", "deny"],
        help="only records with this verdict; may be repeated",
    )
    parser.add_argument(
        "--project", nargs="?", const="", metavar="DIR", help="only the project with this root (default: this one)"
    )
    parser.add_argument(
        "--path",
        action="append",
        metavar="PATH",
        help="only what was done to this file, or in this folder; may be repeated",
    )
    parser.add_argument("--since", metavar="TIME", help="such as 10m, 2d or 2026-01-31T09:00")
    parser.add_argument("--until", metavar="TIME", help="likewise")
    parser.add_argument(
        "--all",
        action="store_true",
        help=f"show repeated connections, and more than {SHOWN_PER_COMMAND} programs and files a command",
    )
    return parser


def _moment(text: str) -> str:
    return common.moment(text).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _touches(record: dict[str, Any], paths: list[str]) -> bool:
    """A summary may have counted any path in its folder, and a renamed folder takes along all that it holds."""
    if record.get("event") != "file":
        return False
    is_rename = record.get("action") == "rename"
    named = filter(None, (record.get("path"), record.get("source") if is_rename else None))
    is_of_folder = is_rename or "counts" in record
    return any(is_within(each, path) or (is_of_folder and is_within(path, each)) for each in named for path in paths)


def log(options: Namespace) -> int:
    since, until = _moment(options.since) if options.since else "", _moment(options.until) if options.until else "~"
    paths = [spelling for path in options.path or () for spelling in common.spellings(path)]
    commands = RecentCommands()
    printer = (
        BriefPrinter(commands, waits=not options.follow)
        if options.brief
        else Printer(commands, shows_all=options.all or bool(paths))
    )
    project = None if options.project is None else common.project_named(options.project)
    for record in read_trail(os.environ, follows=options.follow, project=project):
        commands.remember(record)
        if (
            common.is_session(str(record.get("session")), options.session)
            and (not options.verdict or record.get("verdict") in options.verdict)
            and since <= record.get("time", "") <= until
            and (not paths or _touches(record, paths))
        ):
            if options.json:
                print(json.dumps(record))
            else:
                printer.show(record)
            if options.follow:
                print(end="", flush=True)
    printer.close()
    return 0

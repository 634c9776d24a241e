"""`shellguard report`."""

import os
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import msgspec

from shellguard.audit.records import Record, read_records
from shellguard.audit.sinks import timestamp
from shellguard.cli import common
from shellguard.cli.history import add_project_option, history_of, project_in_words, request_of, start_of
from shellguard.cli.report_screen import screen
from shellguard.report.building import Report
from shellguard.report.period import Period, latest_session
from shellguard.system.errors import ShellguardError
from shellguard.system.files import replace_file
from shellguard.system.messages import plain
from shellguard.undo.disk import Disk
from shellguard.undo.history import History, NoSuchStepError
from shellguard.undo.wording import short_path

REPORT_VERSION = 1
_PIPED = os.terminal_size((120, 40))
_MIN_COLUMNS, _MIN_LINES = 60, 24


def report_parser() -> ArgumentParser:
    parser = common.new_parser("report", "shellguard report", "shellguard report --since 8h --html report.html")
    parser.add_argument("--since", metavar="TIME", help="every session since: 10m, 2d, 2026-01-31T09:00, or a step")
    parser.add_argument("--session", metavar="ID", help="this session: its name, or the start of its id")
    parser.add_argument("--all", action="store_true", help="list everything, even if it takes more than one screen")
    parser.add_argument("--json", action="store_true", help="print one object")
    parser.add_argument("--html", metavar="FILE", help="write one page with a timeline and the diffs. - is stdout")
    add_project_option(parser)
    return parser


def report(options: Namespace) -> int:
    request = request_of(options)
    if options.html is not None:
        _require_room_for_page(options)
    history = history_of(request)
    period = _period(options, read_records(os.environ, request.project, only_commands=True), history)
    with closing(Disk()) as disk:
        made = Report(request, os.environ, read_records(os.environ, request.project), history, period, disk)
        if options.html is not None:
            _write_page(made, options.html)
        if options.json:
            common.print_json(_fields(made))
        elif options.html is not None:
            if options.html != "-":
                print(f"Wrote {plain(options.html)}")
        elif made.is_empty:
            which = " that matches" if made.has_others or history.steps else ""
            print(plain(f"Nothing{which} has been recorded in {project_in_words(request)}"))
            common.warn_of(made.notes)
        else:
            size = shutil.get_terminal_size() if sys.stdout.isatty() else _PIPED
            lines = sys.maxsize if options.all else max(size.lines, _MIN_LINES) - 1
            columns = 0 if options.all else max(size.columns, _MIN_COLUMNS)
            is_chosen = options.since is not None or options.session is not None
            print(*screen(made, lines, columns, has_others=made.has_others and not is_chosen), sep="\n")
    return 0


def _period(options: Namespace, commands: Iterable[Record], history: History) -> Period:
    if options.since is None and options.session is None:
        return latest_session(commands, history.steps)
    try:
        start = 0.0 if options.since is None else start_of(history, options.since) / 1e9
    except NoSuchStepError:
        raise ShellguardError(
            f'"{options.since}" is no step, and no time such as 10m, 2d or 2026-01-31T09:00'
        ) from None
    if options.since and options.since[0].isalpha():  # a step, whose command began just before it
        step = history.named(options.since)
        began = (each.time.timestamp() for each in commands if each.session == step.session)
        start = max((time for time in began if time <= start), default=start) if step.kind == "command" else start
    return lambda session, time: time >= start and common.is_session(session, options.session)


def _require_room_for_page(options: Namespace) -> None:
    path = options.html
    if path == "-":
        if options.json:
            raise ShellguardError("--html - and --json cannot both have stdout")
    elif not path or (os.path.exists(path) and not os.path.isfile(path)):
        raise ShellguardError(f'--html takes the name of a file, or - for stdout, not "{path}"')
    elif os.path.islink(path):  # the agent may have left it there
        raise ShellguardError(f"{path} is a symbolic link. Name the file itself, or - for stdout")
    elif os.path.exists(path) and os.path.getsize(path) and not path.lower().endswith((".html", ".htm")):
        raise ShellguardError(f"{path} exists, and its name does not end in .html, so it is left as it is")


def _write_page(made: Report, path: str) -> None:
    from shellguard.cli.report_page import page

    content = page(made)
    if path == "-":
        sys.stdout.buffer.write(content)
    else:
        replace_file(path, content)


def _fields(made: Report) -> dict[str, Any]:
    changes, activity, counts = made.changes, made.activity, made.line_counts

    def short(path: str) -> str:
        return short_path(path, made.project)

    def refused() -> list[dict[str, Any]]:
        remedies = [(each, made.remedies.of(each)) for each in made.refusals]
        return [
            {
                "text": each.text,
                "rule": each.rule,
                "count": each.count,
                "allow": remedy.command,
                "remark": remedy.remark,
            }
            for each, remedy in remedies
        ]

    return {
        "version": REPORT_VERSION,
        "project": made.project,
        "sessions": made.sessions,
        "began": timestamp(int(made.began * 1e9)) if made.began else None,
        "seconds": round(made.ended - made.began, 3),
        "commands": made.commands,
        "attention": msgspec.to_builtins(made.findings),
        "files": {
            status: [each.name for each in changes.files if each.status == status]
            for status in ("created", "changed", "deleted")
        },
        "diffstat": [
            {
                "path": each.name,
                "added": counts[each.path].added if each.path in counts else None,
                "removed": counts[each.path].removed if each.path in counts else None,
                "steps": [step.id for step in each.steps],
            }
            for each in changes.files
        ],
        "renamed": [
            {"from": short(each.entry.source), "to": short(each.entry.path), "step": each.step.id}
            for each in changes.renames
        ],
        "generated": [{"path": short(folder), **own} for folder, own in changes.generated.items()],
        "steps": [step.id for step in made.steps],
        "commits": msgspec.to_builtins(made.commits),
        "pushes": msgspec.to_builtins(made.pushes),
        "hosts": list(made.hosts),
        "connections": [{"host": each.host, "port": each.port, "count": n} for each, n in activity.connections.items()],
        "credentials": [{"name": each.name, "host": each.host, "count": n} for each, n in activity.credentials.items()],
        "approved": [{"text": each.subject, "rule": each.rule, "choice": each.choice} for each in made.approved],
        "refused": refused(),
        "notes": made.notes,
    }

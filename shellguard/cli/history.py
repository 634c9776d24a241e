"""`shellguard history` and `diff`, and how `undo` chooses its steps too."""

import json
import os
import re
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime

from shellguard.audit.sinks import timestamp
from shellguard.cli import common, paging
from shellguard.cli.common import paint
from shellguard.policy.loading import request_for
from shellguard.policy.sources import Request
from shellguard.protocol.inside import is_inside
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import plain
from shellguard.system.transactions.recovery import recover
from shellguard.undo import pruning
from shellguard.undo.history import History
from shellguard.undo.store import Step, Store
from shellguard.undo.wording import gaps_of, short_path

HISTORY_VERSION = 1
_COLOURS = {"A": "allow", "M": "ask", "D": "deny", "R": "hunk"}


def add_project_option(parser: ArgumentParser) -> None:
    parser.add_argument("--project", metavar="DIR", help="the project's root (default: the git top level, else here)")


def add_step_options(parser: ArgumentParser, default: str) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("step", nargs="?", metavar="STEP", help=f"an id from `shellguard history` (default: {default})")
    which.add_argument("--since", metavar="STEP|TIME", help="that step and all after it. A time is such as 10m or 2d")
    add_project_option(parser)


def request_of(options: Namespace) -> Request:
    if is_inside():
        raise ShellguardError("the history of steps is out of reach inside the sandbox. Ask the user to run this.")
    return request_for(os.environ, os.getcwd(), project=options.project)


def history_of(request: Request) -> History:
    """An interrupted undo is ended first, since only that settles what it has changed."""
    common.warn_of(recover(request.state_dir, request.project))
    return History(Store.of(request.state_dir, request.project))


def steps_since(history: History, text: str) -> list[Step]:
    is_time = not text[:1].isalpha()
    return history.since(int(common.moment(text).timestamp() * 1e9) if is_time else history.named(text).time)


def paths_of(options: Namespace) -> list[str]:
    """A folder above one may have become a link since, so each is there as it is written too."""
    written = [os.path.abspath(path) for path in options.paths]
    return [*written, *(os.path.join(os.path.realpath(os.path.dirname(p)), os.path.basename(p)) for p in written)]


def headline(step: Step, width: int = 0) -> str:
    when = datetime.fromtimestamp(step.time / 1e9).strftime("%Y-%m-%d %H:%M:%S")
    return f"{paint(step.id, 'ask')}  {paint(when, 'dim')}  {plain(step.text.strip(), width or 200)}"


def history_parser() -> ArgumentParser:
    parser = common.new_parser("history", "shellguard history --since 1h")
    parser.add_argument("--json", action="store_true", help="print one object a line")
    parser.add_argument("--since", metavar="TIME", help="such as 10m, 2d or 2026-01-31T09:00, or a step")
    parser.add_argument("--session", metavar="ID", help="only this session: its name, or the start of its id")
    add_project_option(parser)
    return parser


def history(options: Namespace) -> int:
    request = request_of(options)
    pruning.expire(Store.of(request.state_dir, request.project))
    known = history_of(request)
    problems, known.problems = list(known.problems.values()), {}
    steps = steps_since(known, options.since) if options.since else known.steps
    steps = [step for step in steps if common.is_session(step.session, options.session)]
    if options.json:
        for step in steps:
            print(json.dumps(_fields(known, step)))
    elif steps:
        with paging.pager(request.project) as output:
            print("\n\n".join("\n".join(_lines(known, step)) for step in steps), file=output)
    elif not problems:
        print(plain(f"No steps in {request.project}{' match' if known.steps else ''}."))
    for problem in problems:
        common.warn(str(problem))
    return 2 if problems else 0


def _fields(history: History, step: Step) -> dict[str, object]:
    summary = step.summary
    return {
        "version": HISTORY_VERSION,
        "id": step.id,
        "time": timestamp(step.time),
        "session": step.session,
        "kind": step.kind,
        "text": step.text,
        "created": summary.created,
        "changed": summary.changed,
        "deleted": summary.deleted,
        "partial": history.is_partial(step),
        "undone": step.id in history.undone,
    }


def _lines(history: History, step: Step) -> Iterator[str]:
    summary = step.summary
    yield headline(step) + (paint("  (undone)", "bold") if step.id in history.undone else "")
    for each in summary.listed:
        names = [short_path(path, step.project) for path in (each.source, each.path) if path]
        yield f"  {paint(each.status, _COLOURS[each.status])}  {plain(' -> '.join(names))}"
    if summary.unlisted:
        yield f"     and {summary.unlisted:,} more"
    if summary.git:
        yield f"  git: {plain(', '.join(summary.git))}"
    counts = {"created": summary.created, "changed": summary.changed, "deleted": summary.deleted}
    yield paint("  " + (", ".join(f"{n:,} {what}" for what, n in counts.items() if n) or "no change"), "dim")
    if summary.unsaved:
        yield f"  {paint('partial', 'deny')}: {plain(gaps_of(step))}"
    elif history.is_partial(step):
        yield f"  {paint('partial', 'deny')}: files that can be made again have been given up, to make room"
    if step.outside:
        yield f"  cannot be taken back: {plain('; '.join(step.outside))}"


def diff_parser() -> ArgumentParser:
    usage = "shellguard diff [STEP | --since STEP|TIME] [--stat] [-- PATH...]"
    parser = common.new_parser("diff", "shellguard diff k3f9", "shellguard diff --since 1h --stat", usage=usage)
    add_step_options(parser, "the latest")
    parser.add_argument("--stat", action="store_true", help="only how much each file has changed")
    return parser


def diff(options: Namespace) -> int:
    from shellguard.undo.disk import Disk
    from shellguard.undo.patches import Patch

    request = request_of(options)
    known = history_of(request)
    if options.since:
        steps = steps_since(known, options.since)
    else:
        steps = list(filter(None, [known.named(options.step) if options.step else known.latest()]))
    if not steps:
        common.warn(f"there is no step {'since then' if options.since else 'yet'} in {request.project}")
        return 0
    form = [f"--stat={shutil.get_terminal_size().columns}"] if options.stat else ["--patch"]
    with closing(Disk()) as disk:
        patch = Patch(known, steps, paths_of(options), disk)
        if not sys.stdout.isatty():  # only the patch goes to stdout, for `git apply`
            for remark in patch.remarks:
                common.warn(remark)
            with patch.lines(*form, *([] if options.stat else ["--binary"])) as lines:
                shutil.copyfileobj(lines, sys.stdout.buffer)
            return 0
        with patch.lines(*form) as lines, paging.pager(request.project) as output:
            for text in (*map(headline, steps), *(paint(plain(remark), "dim") for remark in patch.remarks)):
                print(text, file=output)
            for line in lines:
                print(_stat_line(line) if options.stat else paging.patch_line(line), file=output)
    return 0


def _stat_line(line: bytes) -> str:
    text = plain(os.fsdecode(line).removesuffix("\n"))
    return re.sub(r"(?<=\d )(\+*)(-*)$", lambda bar: paint(bar[1], "allow") + paint(bar[2], "deny"), text)

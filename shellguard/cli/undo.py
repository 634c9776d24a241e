"""`shellguard undo` and `redo`."""

import itertools
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator

from shellguard.cli import common, paging
from shellguard.cli.common import paint
from shellguard.cli.history import (
    add_project_option,
    add_step_options,
    headline,
    history_of,
    paths_of,
    request_of,
    steps_since,
)
from shellguard.policy.model import Undo
from shellguard.policy.sources import Request
from shellguard.system import signals
from shellguard.system.messages import describe, first_few, plain
from shellguard.system.paths import is_within
from shellguard.system.transactions.operations import ConflictError, TransactionError
from shellguard.system.transactions.transaction import UnsettledError
from shellguard.undo.git import Kind, git_file
from shellguard.undo.history import History
from shellguard.undo.recording.open_step import CannotSaveError
from shellguard.undo.restoring.committing import restore
from shellguard.undo.restoring.planning import Plan, plan_undo
from shellguard.undo.scope import Scope
from shellguard.undo.store import JournalError, Step
from shellguard.undo.wording import short_path

_STATUSES = "exit status: 0 done, 1 nothing was changed, 2 usage\n\n"
_LISTED, _STEPS_LISTED = 30, 10
_COLOURS = {"restore": "allow", "revert": "ask", "chmod": "ask", "remove": "deny", "rename": "hunk"}


def _add_common_options(parser: ArgumentParser) -> None:
    parser.epilog = f"{_STATUSES}{parser.epilog}"
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list all that it would do")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--force", action="store_true", help="also replace what has changed since. That is saved")


def undo_parser() -> ArgumentParser:
    usage = "shellguard undo [STEP | --since STEP|TIME] [--dry-run] [--yes] [--force] [-- PATH...]"
    examples = ("shellguard undo", "shellguard undo --since 20m", "shellguard undo k3f9 -- src/app.py")
    parser = common.new_parser("undo", *examples, usage=usage)
    add_step_options(parser, "the latest that stands")
    _add_common_options(parser)
    return parser


def redo_parser() -> ArgumentParser:
    parser = common.new_parser("redo", "shellguard redo")
    add_project_option(parser)
    _add_common_options(parser)
    parser.set_defaults(step=None, since=None, paths=[])
    return parser


def undo(options: Namespace) -> int:
    return _take_back(options, "undo")


def redo(options: Namespace) -> int:
    return _take_back(options, "redo")


def _take_back(options: Namespace, verb: str) -> int:
    request = request_of(options)
    try:
        history = history_of(request)
        if options.since:
            steps = steps_since(history, options.since)
        elif options.step:
            steps = [history.named(options.step)]
        else:
            steps = list(filter(None, [history.to_undo() if verb == "undo" else history.to_redo()]))
        if not steps:
            common.warn(f"there is nothing to {verb} in {request.project}")
            return 1
        status, plan = _attempt(history, steps, request, options, verb)
        # What lies in a folder that nobody could enter comes within reach once that has its mode back.
        while status == 0 and plan.locked and not options.dry_run:
            status, plan = _attempt(history_of(request), steps, request, options, verb)
        return status
    except UnsettledError:
        raise
    except ConflictError as error:
        names = [short_path(path, request.project) for path in error.paths]
        common.warn(f"nothing was changed, because these have changed meanwhile: {first_few(names)}")
    except (JournalError, CannotSaveError, TransactionError, signals.SignalError, OSError) as error:
        common.warn(f"nothing was changed: {describe(error)}")
        return 128 + error.number if isinstance(error, signals.SignalError) else 1
    return 1


def _attempt(history: History, steps: list[Step], request: Request, options: Namespace, verb: str) -> tuple[int, Plan]:
    plan = plan_undo(history, steps, paths_of(options))
    print(*_listing(plan, verb, is_full=options.dry_run), sep="\n", flush=True)
    if plan.conflicts and not options.force:
        names = "".join(f"\n  {plain(short_path(path, request.project))}" for path in sorted(plan.conflicts)[:200])
        print(
            f"shellguard: nothing was changed, because these have changed since:{names}\n"
            "Take back the later steps too with --since, or name other paths after --. "
            "--force replaces them, and saves them as a step.",
            file=sys.stderr,
        )
        return 1, plan
    if plan.is_empty:
        _explain_empty(history, plan, request, options, verb)
        return 1, plan
    if options.dry_run:
        return 0, plan
    if not (options.yes or _confirm()):
        return 1, plan
    done = _restore(history, plan, request, verb)
    way_back = "" if done is None else f", as step {done.id}. `shellguard undo {done.id}` takes that back"
    print(f"Done{way_back}.")
    return 0, plan


def _confirm() -> bool:
    if not sys.stdin.isatty():
        common.warn("nothing was changed: there is no terminal to ask on, so it needs --yes")
        return False
    try:
        if input("Go on? [y/N] ").strip().lower() in ("y", "yes"):
            return True
    except EOFError:
        print()
    print("Nothing was changed.")
    return False


def _explain_empty(history: History, plan: Plan, request: Request, options: Namespace, verb: str) -> None:
    if plan.lost or plan.pruned or plan.locked:
        common.warn("nothing was changed: none of it can be brought back")
    elif options.paths:
        paths = paths_of(options)
        changing = (
            step
            for step in reversed(history.steps)
            if step.id not in history.undone and step.kind != "undo" and step not in plan.steps
            if any(is_within(entry.path, path) for entry in history.store.entries(step.id) for path in paths)
        )
        hint = f". The latest other step to change them is {other.id}" if (other := next(changing, None)) else ""
        common.warn(f"nothing was changed: those paths are as they were before{hint}")
    else:
        common.warn("nothing was changed: everything is as it was before")
        if not (options.dry_run or options.since or plan.steps[0].id in history.undone):
            _restore(history, plan, request, verb)  # so that the next one goes further back


def _restore(history: History, plan: Plan, request: Request, verb: str) -> Step | None:
    first, *later = plan.steps
    subject = f"{first.id}..{later[-1].id}" if later else f"{first.id}: {first.text}"
    step = Step(
        project=request.project,
        session="",
        kind="undo",
        text=f"redo of {first.text.removeprefix('undo of ')}" if verb == "redo" else f"undo of {subject}",
        undoes=[each.id for each in plan.steps] if plan.is_whole and not plan.locked else [],
        is_redo=all(each.kind == "undo" and not each.is_redo for each in plan.steps),
    )
    scope = Scope(settings=Undo(keep=max(each.keep for each in plan.steps)), places=[request.project])
    total = sum(content.version.is_file or content.version.is_link for content in plan.wanted.values())
    bar, done, notices = paging.progress_bar("restoring"), itertools.count(1), list[str]()
    try:
        return restore(history.store, scope, plan, step, notices, lambda: bar(next(done), total))
    finally:
        bar(total, total)
        common.warn_of(notices)


def _action(plan: Plan, path: str) -> str:
    content, now = plan.wanted[path], plan.now[path]
    if not (content.version.mode and now.mode):
        return "restore" if content.version.mode else "remove"
    return "chmod" if content.live == path or (now.is_folder and content.version.is_folder) else "revert"


def _listing(plan: Plan, verb: str, *, is_full: bool) -> Iterator[str]:
    steps, project = plan.steps, plan.steps[0].project
    yield paint(f"To {verb}:" if len(steps) == 1 else f"To {verb}, {len(steps)} steps:", "bold")
    yield from map(headline, steps if is_full else steps[:_STEPS_LISTED])
    if not is_full and len(steps) > _STEPS_LISTED:
        yield f"and {len(steps) - _STEPS_LISTED:,} later ones"
    for rename in plan.renames:
        yield _row("rename", f"{short_path(rename.source, project)}/ -> {short_path(rename.path, project)}/")
    parents = {path.rpartition("/")[0] for path in plan.wanted}
    counts: Counter[str] = Counter()
    git: dict[str, None] = {}
    for path in sorted(plan.wanted):
        action = _action(plan, path)
        if file := git_file(path):
            is_ref = file.kind is Kind.REF and not (plan.now[path].is_folder or plan.wanted[path].version.is_folder)
            name = file.name if is_ref else file.name.partition("/")[0]
            git[short_path(f"{file.git_dir}/{name}", project)] = None
        elif action == "chmod" or path not in parents:
            counts[action] += 1
            if is_full or counts.total() <= _LISTED:
                yield _row(action, short_path(path, project))
    if not is_full and counts.total() > _LISTED:
        in_all = ", ".join(f"{count:,} to {action}" for action, count in counts.items())
        yield f"  and {counts.total() - _LISTED:,} more: in all {in_all}. --dry-run lists them"
    if git:
        yield _row("revert", f"git's state: {first_few(list(git))}")
    yield from (paint(plain(line), "bold") for line in _cautions(plan, project))


def _row(action: str, text: str) -> str:
    return f"  {paint(f'{action:<8}', _COLOURS[action])}{plain(text)}"


def _cautions(plan: Plan, project: str) -> Iterator[str]:
    for label, paths in (
        ("Changed since", plan.conflicts),
        ("Cannot be brought back, because it was not saved", plan.lost),
        ("Cannot be brought back, because git has pruned its objects since", plan.pruned),
        ("Stays, because it holds other files by now", plan.kept),
        ("Out of reach until the folder above has its mode back", plan.locked),
    ):
        if paths:
            yield f"{label}: {first_few([short_path(path, project) for path in paths])}"
    if outside := list(dict.fromkeys(each for step in plan.steps for each in step.outside)):
        yield f"Cannot be taken back: {first_few(outside)}"
    if any(step.is_scanned for step in plan.steps):
        yield "Not covered, since there was no gate: ignored files, git's objects, and all outside the project"
    if late := [step.id for step in plan.steps if step.is_end_unseen]:
        yield f"The end of {first_few(late)} was not seen, so later edits to the same files may be taken back with it"

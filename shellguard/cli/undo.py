"""`shellguard undo` and `redo`."""

import itertools
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from shellguard.cli import common, paging
from shellguard.cli.history import (
    add_project_option,
    add_step_options,
    history_of,
    path_policy_for,
    paths_of,
    project_in_words,
    request_of,
    start_of,
)
from shellguard.cli.undo_listing import conflicts, listing
from shellguard.policy.files.kept import KeptPolicy
from shellguard.policy.model import Undo
from shellguard.policy.sources import Request
from shellguard.system import signals
from shellguard.system.messages import describe, first_few
from shellguard.system.paths import is_within
from shellguard.system.transactions.operations import ConflictError, TransactionError
from shellguard.system.transactions.transaction import UnsettledError
from shellguard.undo.history import History
from shellguard.undo.recording.old_versions import CannotSaveError
from shellguard.undo.restoring.committing import restore
from shellguard.undo.restoring.planning import Plan, plan_undo
from shellguard.undo.scope import Scope
from shellguard.undo.store import JournalError, Step
from shellguard.undo.wording import short_path

_STATUSES = "exit status: 0 done, 1 nothing was changed, 2 usage\n\n"


def _add_common_options(parser: ArgumentParser) -> None:
    parser.epilog = f"{_STATUSES}{parser.epilog}"
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list all that it would do")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--force", action="store_true", help="also overwrite what has changed since. That is saved")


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
        history, path_policy = history_of(request), path_policy_for(request)
        steps = _chosen_steps(history, options, verb)
        if not steps:
            common.warn(f"there is nothing to {verb} in {project_in_words(request)}")
            return 1
        while True:
            plan = plan_undo(history, steps, paths_of(options), lambda p: bool(path_policy and path_policy.hiding(p)))
            status = _attempt(history, plan, request, options, verb, path_policy.policy.files if path_policy else ())
            # What lies in a folder that nobody could enter comes within reach once that has its mode back.
            if status or not plan.locked or options.dry_run:
                return status
            history = history_of(request)
    except UnsettledError:
        raise
    except ConflictError as error:
        names = [short_path(path, request.project) for path in error.paths]
        common.warn(f"nothing was changed, because these have changed meanwhile: {first_few(names)}")
    except (JournalError, CannotSaveError, TransactionError, signals.SignalError, OSError) as error:
        common.warn(f"nothing was changed: {describe(error)}")
        return 128 + error.number if isinstance(error, signals.SignalError) else 1
    return 1


def _chosen_steps(history: History, options: Namespace, verb: str) -> list[Step]:
    if options.step is not None:
        return [history.named(options.step)]
    if options.since is None:
        return list(filter(None, [history.to_undo() if verb == "undo" else history.to_redo()]))
    start = start_of(history, options.since)
    if history.store.given_up_at() >= start:
        common.warn("warning: some steps since then have been given up, for their age or to make room")
    if earlier := [step.id for step in history.steps if step.time < start <= step.last_time]:
        common.warn(f"warning: {first_few(earlier)} began earlier and is left out, but has changed files since")
    return history.since(start)


def _attempt(
    history: History, plan: Plan, request: Request, options: Namespace, verb: str, policy_files: Sequence[str]
) -> int:
    print(*listing(plan, history, verb, is_full=options.dry_run, is_forced=options.force), sep="\n", flush=True)
    if plan.conflicts and not options.force:
        print(*conflicts(plan, history), sep="\n", file=sys.stderr)
        return 1
    if plan.is_empty:
        _explain_empty(history, plan, request, options, verb)
        return 1
    if options.dry_run:
        return 0
    if not (options.yes or _confirm()):
        return 1
    with KeptPolicy(request.state_dir, request.project).changing(plan.wanted, policy_files):
        done = _restore(history, plan, request, verb)
    way_back = "" if done is None else f", as step {done.id}. `shellguard undo {done.id}` takes that back"
    print(f"Done{way_back}.")
    return 0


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
        earlier = history.to_undo(before=plan.steps[0])
        hint = f". The step before it is {earlier.id}" if earlier else ""
        common.warn(f"nothing was changed: none of it can be brought back{hint}")
    elif options.paths:
        paths, planned = paths_of(options), {step.id for step in plan.steps}
        changing = (
            step
            for step in reversed(history.steps)
            if step.id not in history.undone and step.kind != "undo" and step.id not in planned
            if any(is_within(entry.path, path) for entry in history.store.entries(step.id) for path in paths)
        )
        hint = f". The latest other step to change them is {other.id}" if (other := next(changing, None)) else ""
        names = first_few([short_path(os.path.abspath(path), request.project) for path in options.paths])
        cause = "is as it was before" if plan.is_any_chosen else "is not among what was changed there"
        common.warn(f"nothing was changed: {names} {cause}{hint}")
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

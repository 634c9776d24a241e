"""`shellguard runs`, and what surrounds a review run."""

import json
import os
import shlex
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import cache

from shellguard.api import Checker
from shellguard.audit.sinks import timestamp
from shellguard.cli import common, paging
from shellguard.policy.loading import request_for, require_narrow_root
from shellguard.policy.sources import Request
from shellguard.protocol.commands import RunOptions
from shellguard.review.applying import operations_for
from shellguard.review.changes import Changes
from shellguard.review.run import Run, runs_folder, stored_runs
from shellguard.review.steps import as_step, undone_runs
from shellguard.system import locations, signals
from shellguard.system.errors import ShellguardError
from shellguard.system.files import remove_tree
from shellguard.system.messages import describe, first_few, plain
from shellguard.system.transactions.operations import ConflictError, TransactionError
from shellguard.system.transactions.recovery import recover
from shellguard.system.transactions.transaction import Transaction, UnsettledError

_ACTIONS = {
    "show": "Show a run's details and which files it changed.",
    "diff": "Print a run's patch.",
    "apply": "Apply a run's patch to the project: all of it, or nothing.",
    "discard": "Delete a run.",
}


def _diffstat(run: Run, changes: Changes) -> str:
    lines = changes.describe("--stat=100", "--stat-count=60").decode(errors="replace").splitlines() or [" no changes"]
    return "\n".join(map(plain, [*lines, *(f" {line}" for line in _left_out(run))]))


def _left_out(run: Run) -> list[str]:
    left_out, ignored = run.left_out(), run.status.get("files_ignored")
    if ignored and not left_out:  # a run that was stored without their names
        return [f"{ignored} new files that git ignores are not in the patch"]
    return [f"{reason} are not in the patch: {first_few(paths)}" for reason, paths in left_out.items()]


def reviewed(request: Request, command: list[str], work: Callable[[Run], int]) -> int:
    """Copy the project, do `work`, and keep the patch however that ends."""
    require_narrow_root(request)
    checker = Checker(request, os.environ)
    common.warn_of(recover(request.state_dir))
    run = Run.start(runs_folder(checker.policy, request), checker.path_policy, command, paging.progress_bar("copying"))
    run.save(backend=checker.policy.sandbox.backend)
    common.warn_of(run.notices)
    run.notices.clear()
    try:
        status = work(run)
    except ShellguardError:
        remove_tree(run.folder)
        raise
    run.collect()
    run.save(exit_code=status, ended_at=timestamp())
    remove_tree(run.layers)
    common.warn_of(run.notices)
    name = run.status["id"]
    steps = f"\nRead it with `shellguard runs diff {name}`, then `runs apply` or `runs discard`."
    with run.changes() as (changes, _):
        print(
            f"shellguard: review run {name}\n{_diffstat(run, changes)}{steps if changes.all else ''}", file=sys.stderr
        )
    return status


def review(request: Request, arguments: list[str], options: RunOptions) -> int:
    """`shellguard run --review`, and any run in a container."""
    from shellguard.review.sandboxed import run_sandboxed

    checker = Checker(request, os.environ)
    command = shlex.split(options.judged_as) or ["bash", "-c", *arguments[2:]]
    if checker.policy.sandbox.backend == "container":
        from shellguard.container.running import Container

        container = Container(checker, arguments, options)
        return container.refusal() or reviewed(request, command, container.run)
    return reviewed(request, command, lambda run: run_sandboxed(run, request, checker.policy, arguments, options))


def runs_parser() -> ArgumentParser:
    parser = common.new_parser("runs", "shellguard runs diff", "shellguard runs apply")
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    listing = common.add_action(actions, "runs", "list", "List this project's runs.", "list --all")
    listing.add_argument("--all", action="store_true", help="every project's")
    listing.add_argument("--json", action="store_true", help="print a list of their status.json")
    for name, summary in _ACTIONS.items():
        action = common.add_action(actions, "runs", name, summary, name)
        action.add_argument("id", nargs="?", metavar="ID", help="default: this project's latest")
        if name == "show":
            action.add_argument("--json", action="store_true", help="print its status.json")
    return parser


def recent_runs(checker: Checker) -> list[Run]:
    """An interrupted apply is ended first, since only that settles whether its run counts as applied."""
    common.warn_of(recover(checker.request.state_dir))
    return list(stored_runs(runs_folder(checker.policy, checker.request)))


@cache
def _undone_runs(project: str) -> set[str]:
    return undone_runs(locations.state_dir(os.environ), project)


def run_state(run: Run) -> str:
    """Its `status.json` does not know of an undo."""
    is_undone = run.status["applied_at"] and run.status["id"] in _undone_runs(run.status["project_root"])
    return "undone" if is_undone else run.state


def run_line(run: Run) -> str:
    changed = run.status["files_changed"]
    return plain(
        f"{run.status['id']}  {run_state(run):<9}{'?' if changed is None else changed:>4} changed  "
        f"{shlex.join(run.status['command'])}",
        160,
    )


def runs(options: Namespace) -> int:
    checker = Checker(request_for(os.environ, os.getcwd()), os.environ)
    everything = recent_runs(checker)
    own = [run for run in everything if run.status["project_root"] == checker.request.project]
    if options.action == "list":
        chosen = everything if options.all else own
        print(
            json.dumps([run.status for run in chosen], indent=2)
            if options.json
            else "\n".join(map(run_line, chosen)) or "No review runs."
        )
        return 0
    chosen = [run for run in everything if run.status["id"].startswith(options.id)] if options.id else own[:1]
    if len(chosen) != 1:
        problem = (
            f"{len(chosen) or 'no'} runs have an id that begins {options.id}"
            if options.id
            else "this project has no review run"
        )
        raise ShellguardError(f"{problem}. `shellguard runs list --all` lists them.")
    run = chosen[0]
    if options.action in ("apply", "discard") and run.is_running():
        raise ShellguardError(f"run {run.status['id']} is still going on")
    if options.action == "discard":
        remove_tree(run.folder)
        print(f"Discarded {run.status['id']}.")
        return 0
    if run.status["ended_at"] is None and (run.is_running() or not run.is_patch_edited()):
        run.collect()
    return {"show": _show, "diff": _diff, "apply": _apply}[options.action](run, options)


def _protected(run: Run, changes: Changes) -> list[str]:
    project = run.status["project_root"]
    path_policy = Checker(request_for(os.environ, project, project=project), os.environ).path_policy
    groups = {
        path: path_policy.protecting(f"{project}/{path}") or path_policy.hiding(f"{project}/{path}")
        for path in changes.paths
    }
    return [
        f"the patch changes a protected file: {path} ({group.id}). {group.reason}"
        for path, group in groups.items()
        if group
    ]


def _show(run: Run, options: Namespace) -> int:
    if options.json:
        common.print_json(run.status)
        return 0
    fields = {
        **run.status,
        "state": run_state(run),
        "command": shlex.join(run.status["command"]),
        "worktree": run.worktree,
    }
    print(*(plain(f"{name:<14}{value}") for name, value in fields.items() if value not in (None, [])), sep="\n")
    with run.changes() as (changes, _):
        print(_diffstat(run, changes))
        common.warn_of(_protected(run, changes))
    return 0


def _diff(run: Run, options: Namespace) -> int:
    with open(run.patch, "rb") as file:
        if not sys.stdout.isatty():
            shutil.copyfileobj(file, sys.stdout.buffer)
        for line in file:
            print(paging.patch_line(line))
    return 0


def _apply(run: Run, options: Namespace) -> int:
    if not run.status["files_changed"]:
        print("The run changed nothing.", *map(plain, _left_out(run)), sep="\n ")
        return 0
    name, project = run.status["id"], run.status["project_root"]
    checker = Checker(request_for(os.environ, project, project=project), os.environ)
    undone_apply = run.status["applied_at"] if run_state(run) == "undone" else None
    transaction = Transaction(locations.state_dir(os.environ), project, f"the apply of run {name}")
    try:
        with run.changes() as (changes, scratch), transaction:
            run.reload()  # we may have waited for another apply
            if run.status["applied_at"] != undone_apply:
                common.warn(f"warning: this run was applied already, at {run.status['applied_at']}")
            warnings, summary = _protected(run, changes), _diffstat(run, changes)
            operations = operations_for(changes, transaction, run.worktree, scratch)
            if run.status["applied_at"] and not operations:
                raise TransactionError("the project has all of its changes")
            with (
                as_step(operations, name, checker.path_policy, checker.request.state_dir, transaction.notices),
                signals.held(),
            ):
                transaction.commit(operations, run.receipt())
                signals.ignore()
    except UnsettledError:
        raise
    except ConflictError as error:
        common.warn(
            f"nothing was applied, because these files have changed since the run began: {', '.join(error.paths)}"
        )
        return 1
    except (TransactionError, signals.SignalError, OSError) as error:
        common.warn(f"nothing was applied: {describe(error)}")
        return 128 + error.number if isinstance(error, signals.SignalError) else 1
    finally:
        common.warn_of(transaction.notices)
    common.warn_of(warnings)
    way_back = ". `shellguard undo` takes that back" if checker.policy.undo.enabled else ""
    print(f"Applied {name} to {plain(project)}{way_back}\n{summary}")
    return 0

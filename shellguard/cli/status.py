"""`shellguard status`."""

import os
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Collection

from msgspec import to_builtins

from shellguard.api import Checker
from shellguard.audit.otlp.deliveries import deliveries, flush
from shellguard.cli import common
from shellguard.cli.runs import recent_runs, run_line, run_state
from shellguard.client import sessions
from shellguard.container.image import container_status
from shellguard.policy.loading import request_for
from shellguard.policy.model import PolicyError
from shellguard.protocol import folders
from shellguard.protocol.control import Status
from shellguard.protocol.inside import is_inside
from shellguard.protocol.wire import Record
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import byte_size, counted, plain
from shellguard.undo.pruning import usage
from shellguard.undo.store import store_folder

STATUS_VERSION = 1
_RECENT_RUNS = 10
_FLUSH_SECONDS = 30


def status_parser() -> ArgumentParser:
    parser = common.new_parser("status", "shellguard status --json")
    parser.epilog = f"exit status: 1 if records still wait after --flush\n\n{parser.epilog}"
    parser.add_argument("--json", action="store_true", help="print one object")
    parser.add_argument(
        "--flush", action="store_true", help=f"first wait up to {_FLUSH_SECONDS} s for audit records to be sent"
    )
    return parser


def _fields(record: Record) -> dict[str, object]:
    return {name: getattr(record, name) for name in record.fields}


def _print_session(session: Status) -> None:
    owner = f"named {session.name}" if session.name else f"of process {session.owner}"
    gate = "on" if session.gate_sees_files else "for programs only" if session.gate else "OFF"
    print(plain(f"  {session.id}  {session.project}"))
    print(
        plain(
            f"    {owner}; {counted(session.commands, 'command')}, {session.running} running, "
            f"the last at {common.local_time(session.last_command)}"
        )
    )
    print(f"    sandbox {session.backend}, {session.mode} mode, gate {gate}, network {session.network}")
    for warning in session.warnings:
        print(plain(f"    warning: {warning}"))
    if session.dropped_variables:
        names = plain(" ".join(session.dropped_variables))
        print(textwrap.fill(names, 100, initial_indent="    dropped variables: ", subsequent_indent=" " * 6))
    for request in session.pending:
        print(plain(f"    waiting: shellguard approve {request.id}  # {request.subject}", 160))


def _warn_of_stuck(live: Collection[str]) -> int:
    """Returns how many sessions hold their folder and do not answer. `live` are the folders of those that do."""
    silent = [folder for folder in folders.session_folders(os.environ) if folder not in live]
    stuck = [folder for folder in silent if os.path.exists(folder + "/socket") and folders.is_held(folder)]
    for folder in stuck:
        identity = sessions.identify(folder)
        which = f"session {identity.id} of {identity.project}" if identity else f"the session in {folder}"
        common.warn_of([f"{which} does not answer. `shellguard stop` in its project ends it."])
    return len(stuck)


def _checker() -> Checker:
    """The sessions are worth listing under a broken policy too, so the default template stands in for one."""
    try:
        return Checker(request_for(os.environ, os.getcwd()), os.environ)
    except PolicyError as error:
        # Before the warning, since a broken managed policy fails this too, and its error is then shown.
        checker = Checker(request_for(os.environ, os.getcwd(), policy="code"), os.environ)
        common.warn_of([str(error)])
        return checker


def status(options: Namespace) -> int:
    if options.flush and is_inside():
        raise ShellguardError("the audit records are hidden inside a sandbox. Run `shellguard status --flush` outside.")
    live = {session.folder: session.status for session in sessions.live_sessions(os.environ)}
    count = len(live) + _warn_of_stuck(live)
    checker = _checker()
    runs = recent_runs(checker)[:_RECENT_RUNS]
    container = container_status(checker.policy, os.environ)
    store = store_folder(checker.request.state_dir)
    held, settings = usage(store), checker.policy.undo
    endpoint = checker.policy.audit.otlp_endpoint
    exit_status = 1 if options.flush and not flush(os.environ, endpoint, _FLUSH_SECONDS) else 0
    collectors = [] if is_inside() else deliveries(os.environ, endpoint)
    if options.json:
        common.print_json(
            {
                "version": STATUS_VERSION,
                "sessions": [_fields(each) | {"pending": list(map(_fields, each.pending))} for each in live.values()],
                "runs": [{**run.status, "state": run_state(run)} for run in runs],
                "container": to_builtins(container),
                "undo": {
                    "enabled": settings.enabled,
                    "path": store,
                    "size": held.size,
                    "max_size": settings.max_size,
                    "steps": held.steps,
                },
                "otlp": to_builtins(collectors),
            }
        )
        return exit_status
    print(f"Sessions: {count or ('hidden, since this is inside one' if is_inside() else 'none')}")
    for each in live.values():
        _print_session(each)
    state, size = "on" if settings.enabled else "OFF", f"{byte_size(held.size)} of {byte_size(settings.max_size)}"
    print(f"Undo: {state}; the store holds {counted(held.steps, 'step')}, {size}")
    print(f"Review runs: {len(runs) or 'none'}", *(f"  {run_line(run)}" for run in runs), sep="\n")
    print(f"Container: {plain(container.detail)}")
    for collector in collectors:
        print(f"OpenTelemetry: {plain(collector.summary())}")
    return exit_status

"""`shellguard shim`, `status`, `stop` and `approve`."""

import os
import textwrap
from argparse import ArgumentParser, Namespace

from shellguard.cli import common
from shellguard.client import sessions
from shellguard.client.shim import shim_path
from shellguard.policy.loading import request_for
from shellguard.policy.model import PolicyError
from shellguard.protocol import folders
from shellguard.protocol.control import Approved, Status
from shellguard.protocol.inside import is_inside
from shellguard.protocol.presence import ConsolePresence
from shellguard.protocol.wire import Record
from shellguard.system import locations
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import byte_size, counted, plain

STATUS_VERSION = 1
_RECENT_RUNS = 10
_FLUSH_SECONDS = 30
_SCOPES = {"once": "once", "session": "for the session", "always": "always", "unsandboxed": "once, without the sandbox"}


def shim_parser() -> ArgumentParser:
    return common.new_parser("shim", "SHELL=$(shellguard shim) claude")


def shim(options: Namespace) -> int:
    print(shim_path(os.environ))
    return 0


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
            f"the last at {session.last_command}"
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


def status(options: Namespace) -> int:
    from msgspec import to_builtins

    from shellguard.api import Checker
    from shellguard.audit.otlp.deliveries import deliveries, flush
    from shellguard.cli.runs import recent_runs, run_line
    from shellguard.container.image import describe
    from shellguard.undo.pruning import usage
    from shellguard.undo.store import store_folder

    if options.flush and is_inside():
        raise ShellguardError("the audit records are hidden inside a sandbox. Run `shellguard status --flush` outside.")
    live = {session.folder: session.status for session in sessions.live_sessions(os.environ)}
    silent = [folder for folder in folders.session_folders(os.environ) if folder not in live]
    stuck = [folder for folder in silent if os.path.exists(folder + "/socket") and folders.is_held(folder)]
    for folder in stuck:
        identity = sessions.identify(folder)
        which = f"session {identity.id} of {identity.project}" if identity else f"the session in {folder}"
        common.warn_of([f"{which} does not answer. `shellguard stop` in its project ends it."])
    try:
        checker = Checker(request_for(os.environ, os.getcwd()), os.environ)
    except PolicyError as error:  # the sessions are still worth listing
        common.warn_of([str(error)])
        checker = Checker(request_for(os.environ, os.getcwd(), policy="code"), os.environ)
    runs = recent_runs(checker)[:_RECENT_RUNS]
    container = describe(checker.policy, os.environ)
    store = store_folder(checker.request.state_dir)
    held, settings = usage(store), checker.policy.undo
    endpoint = checker.policy.audit.otlp_endpoint
    exit_status = 1 if options.flush and not flush(os.environ, endpoint, _FLUSH_SECONDS) else 0
    collectors = [] if is_inside() else deliveries(os.environ, endpoint)
    if options.json:
        undo = {
            "enabled": settings.enabled,
            "path": store,
            "size": held.size,
            "max_size": settings.max_size,
            "steps": held.steps,
        }
        recent = [{**run.status, "state": run.state} for run in runs]
        listed = [_fields(each) | {"pending": list(map(_fields, each.pending))} for each in live.values()]
        common.print_json(
            {"version": STATUS_VERSION, "sessions": listed, "runs": recent, "container": container, "undo": undo}
            | {"otlp": to_builtins(collectors)}
        )
        return exit_status
    print(f"Sessions: {len(live) + len(stuck) or ('hidden, since this is inside one' if is_inside() else 'none')}")
    for each in live.values():
        _print_session(each)
    state, size = "on" if settings.enabled else "OFF", f"{byte_size(held.size)} of {byte_size(settings.max_size)}"
    print(f"Undo: {state}; the store holds {counted(held.steps, 'step')}, {size}")
    print(f"Review runs: {len(runs) or 'none'}", *(f"  {run_line(run)}" for run in runs), sep="\n")
    print(f"Container: {plain(container['detail'])}")
    for collector in collectors:
        print(f"OpenTelemetry: {plain(collector.summary())}")
    return exit_status


def stop_parser() -> ArgumentParser:
    parser = common.new_parser("stop", "shellguard stop")
    parser.epilog = f"exit status: 1 if a session could not be ended\n\n{parser.epilog}"
    parser.add_argument("--all", action="store_true", help="end every project's sessions")
    parser.add_argument("--project", metavar="DIR", help="the project's root")
    return parser


def stop(options: Namespace) -> int:
    named = options.project or os.environ.get("SHELLGUARD_PROJECT")
    if options.project and not os.path.isdir(options.project):
        raise ShellguardError(
            f"the project {options.project} is not a folder. A plain `stop` ends a moved one's sessions."
        )
    project = "" if options.all else os.path.realpath(named) if named else locations.project_root(os.getcwd())
    name = os.environ.get("SHELLGUARD_SESSION")
    count = 0
    left = []
    for folder in filter(folders.is_held, folders.session_folders(os.environ)):
        each = sessions.identify(folder)
        if each is None:
            left += [folder] if folders.is_held(folder) else []
        elif options.all or each.project == project or (name and each.name == name) or not os.path.isdir(each.project):
            is_ended = sessions.stop(folder)
            count += is_ended
            left += [] if is_ended else [folder]
    print(f"Ended {counted(count, 'session')}.")
    for folder in left:
        common.warn(f"the supervisor that holds {folder} does not answer, and could not be ended. `fuser` finds it.")
    return 1 if left else 0


def approve_parser() -> ArgumentParser:
    parser = common.new_parser("approve", "shellguard approve r1a2b3c4d --session")
    parser.add_argument("id", metavar="ID", help="from the refusal, or from `shellguard status`")
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--session", action="store_true", help="for the rest of the session, not once")
    scope.add_argument("--always", action="store_true", help="store the narrowest grant, for this project")
    scope.add_argument("--unsandboxed", action="store_true", help="for a retry: run it once WITHOUT the sandbox")
    return parser


def _announce(approved: Approved, choice: str) -> None:
    print(f"Approved {_SCOPES[approved.choice or choice]}: {plain(approved.subject or '', 400)}")
    if approved.file:
        print(f"Added to {plain(approved.file)}:", *(f"  {plain(each)}" for each in approved.entries), sep="\n")


def approve(options: Namespace) -> int:
    choice = next((name for name in ("session", "always", "unsandboxed") if getattr(options, name)), "once")
    ConsolePresence(os.environ).come_back()
    for folder in folders.session_folders(os.environ):
        approved = sessions.answer(folder, options.id, choice)
        if approved.problem:
            common.warn(f"{options.id} is still waiting: {plain(approved.problem)}")
            return 1
        if approved.subject:
            _announce(approved, choice)
            return 0
    if options.always:
        from shellguard.cli.suggest import approve_recorded

        if recorded := approve_recorded(options.id):
            _announce(recorded, choice)
            return 0
    kind = "retry" if options.unsandboxed else "request"
    common.warn(
        f"no {kind} {options.id} is waiting. It has been answered, or its session has ended. "
        "For a new request, have the command run again."
        + ("" if options.always else " One that `shellguard report` names still takes --always.")
    )
    return 1

"""`shellguard shim`, `stop` and `approve`."""

import os
from argparse import ArgumentParser, Namespace

from shellguard.cli import common
from shellguard.client import sessions
from shellguard.client.shim import shim_path
from shellguard.protocol import folders
from shellguard.protocol.control import Approved
from shellguard.protocol.presence import ConsolePresence
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import counted, plain

_SCOPES = {"once": "once", "session": "for the session", "always": "always", "unsandboxed": "once, without the sandbox"}


def shim_parser() -> ArgumentParser:
    return common.new_parser("shim", "SHELL=$(shellguard shim) claude")


def shim(options: Namespace) -> int:
    print(shim_path(os.environ))
    return 0


def stop_parser() -> ArgumentParser:
    parser = common.new_parser("stop", "shellguard stop")
    parser.epilog = f"exit status: 1 if a session could not be ended\n\n{parser.epilog}"
    parser.add_argument("--all", action="store_true", help="end every project's sessions")
    parser.add_argument("--project", metavar="DIR", help="the project's root")
    return parser


def stop(options: Namespace) -> int:
    if options.project and not os.path.isdir(options.project):
        raise ShellguardError(
            f"the project {options.project} is not a folder. A plain `stop` ends a moved one's sessions."
        )
    project = "" if options.all else common.project_named(options.project)
    name = os.environ.get("SHELLGUARD_SESSION")
    count = others = 0
    left = []
    for folder in filter(folders.is_held, folders.session_folders(os.environ)):
        each = sessions.identify(folder)
        if each is None:
            left += [folder] if folders.is_held(folder) else []
        elif options.all or each.project == project or (name and each.name == name) or not os.path.isdir(each.project):
            if sessions.stop(folder):
                count += 1
            else:
                left.append(folder)
        else:
            others += 1
    print(f"Ended {counted(count, 'session')}.")
    if others and not count:
        common.warn(f"other projects have {counted(others, 'session')}. `shellguard stop --all` ends those too.")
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

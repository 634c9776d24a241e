"""The command line: argument parsing and rendering only. Each subcommand is imported when it is used."""

import gc
import os
import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

# For each subcommand: its module, and one line about it. The module has `<name>_parser()` and `<name>(options)`.
SUBCOMMANDS = {
    "check": ("check", "Say what would happen to a command, a path or a host. Runs nothing."),
    "test": ("test", "Run a policy's tests."),
    "run": ("run", "Run one program in a session of its own."),
    "policy": ("policy", "Show, start, trust or import a policy, or suggest grants for it."),
    "profile": ("profile", "Print what the sandbox would be told."),
    "shim": ("sessions", "Print the path of the executable to give an agent as its shell."),
    "launch": ("agents", "Start an agent with shellguard as its shell."),
    "setup": ("agents", "Wire an agent to shellguard for good."),
    "hook": ("agents", "Answer an agent's pre-tool hook."),
    "console": ("console", "Watch sessions and answer their requests."),
    "approve": ("sessions", "Approve one request."),
    "log": ("log", "Show the audit trail."),
    "report": ("report", "Say what happened in this project's latest session."),
    "replay": ("replay", "Judge the commands in agents' past transcripts. Runs nothing."),
    "history": ("history", "List the steps that have changed this project's files."),
    "diff": ("history", "Show what a step changed, as a patch."),
    "undo": ("undo", "Take back a step, or all since a step or a time."),
    "redo": ("undo", "Take back the latest undo."),
    "runs": ("runs", "List, read, apply or discard review runs."),
    "image": ("image", "Build the container image."),
    "status": ("status", "List sessions and recent review runs."),
    "stop": ("sessions", "End this project's sessions."),
    "doctor": ("doctor", "Try each layer of the sandbox on this machine."),
    "completions": ("completions", "Print a completion script for bash, zsh or fish."),
}
_USAGE = """usage: shellguard SUBCOMMAND [ARG...]
       shellguard [BASH OPTION...] [-c TEXT | SCRIPT] [ARG...]

The shell to hand to an AI coding agent: it judges each command line, then runs it in a sandbox.
Without a subcommand it takes bash's command line. On a terminal with no arguments, it is an interactive shell.

{}

example:
  shellguard check 'git push --force'
  SHELL=$(shellguard shim) claude"""
_TAKES_PATHS = ("diff", "undo")  # after `--`, where argparse would take the first for a step
_RUNS_NOTHING = ("check", "test", "policy", "profile", "completions")


def main() -> None:
    arguments = sys.argv[1:]
    name = arguments[0] if arguments else ""
    if arguments in (["--help"], ["-h"], ["help"]):
        print(_USAGE.format("\n".join(f"  {each:<13}{summary}" for each, (_, summary) in SUBCOMMANDS.items())))
    elif name == "--version":
        from shellguard import __version__

        print(f"shellguard {__version__}")
    elif os.name == "nt" and name not in _RUNS_NOTHING:
        from shellguard.system.errors import ONLY_JUDGES

        print(f"shellguard: {ONLY_JUDGES}", file=sys.stderr)
        sys.exit(2 if name == "hook" else 125)  # an agent takes any other status of a hook for consent
    else:
        from shellguard.cli.common import guarded

        runs = name in ("run", "launch") or name not in SUBCOMMANDS
        status = guarded(lambda: _dispatch(name, arguments), 125 if runs else 2)
        gc.freeze()  # so that leaving does not walk every object
        sys.exit(status)


def program() -> None:
    """`main`, as the installed command. `check` has nothing to tidy, and tidying is a twentieth of its time."""
    try:
        main()
    except SystemExit as leaving:
        if sys.argv[1:2] == ["check"] and leaving.code in (0, 1, 3):
            from shellguard.cli.common import guarded

            status = int(leaving.code)
            os._exit(guarded(lambda: status, 2))  # that flushes what has been printed
        raise


def _dispatch(name: str, arguments: list[str]) -> int:
    if name not in SUBCOMMANDS:
        from shellguard.cli.shell import shell

        return shell(arguments)
    gc.disable()  # importing makes no garbage, and collecting meanwhile is a tenth of a whole `check`
    module = import_module(f"shellguard.cli.{SUBCOMMANDS[name][0]}")
    gc.freeze()
    gc.enable()
    status: int = getattr(module, name)(options_of(arguments))
    return status


def options_of(arguments: list[str]) -> "Namespace":
    """`arguments` begin with a subcommand."""
    name = arguments[0]
    parser = getattr(import_module(f"shellguard.cli.{SUBCOMMANDS[name][0]}"), f"{name}_parser")()
    end = arguments.index("--") if name in _TAKES_PATHS and "--" in arguments else len(arguments)
    options: Namespace = parser.parse_args(arguments[1:end])
    if name in _TAKES_PATHS:
        options.paths = arguments[end + 1 :]
    return options

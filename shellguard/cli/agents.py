"""`shellguard launch`, `setup` and `hook`."""

import json
import os
import sys
from argparse import REMAINDER, ArgumentParser, Namespace

from shellguard.agents import hooks, wiring
from shellguard.cli import common
from shellguard.syntax import MAX_TEXT
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import plain

_NEXT_STEPS = {
    "codex": "Codex skips a hook until you trust it: start `codex`, type /hooks, and trust it. Its own "
    "sandbox must give way to ours, so start it with `shellguard launch codex` or `--sandbox danger-full-access`.",
    "aider": "aider uses SHELL only when it runs on a terminal.",
    "cursor": "Cursor's commands are judged but not sandboxed.",
}


def launch_parser() -> ArgumentParser:
    from shellguard.cli.run import add_run_options

    usage = "shellguard launch [OPTION...] AGENT [ARG...]"
    parser = common.new_parser(
        "launch", "shellguard launch claude", "shellguard launch --review codex exec 'fix the tests'", usage=usage
    )
    add_run_options(parser)
    parser.add_argument("agent", choices=wiring.AGENTS)
    parser.add_argument("arguments", nargs=REMAINDER, metavar="ARG", help="passed to the agent")
    return parser


def launch(options: Namespace) -> int:
    from shellguard.agents.launching import launch_agent
    from shellguard.cli.runs import reviewed

    if options.approve in ("tty", "stdin"):
        raise ShellguardError("the agent owns its terminal and stdin, so --approve must be console or deny")
    request = common.request_of(options)
    variables = common.variables_of(options)
    arguments = options.arguments[1:] if options.arguments[:1] == ["--"] else options.arguments
    approve = options.approve or "console"
    if not options.review:
        return launch_agent(options.agent, arguments, request, os.getcwd(), variables, approve)
    return reviewed(
        request,
        [options.agent, *arguments],
        lambda run: launch_agent(
            options.agent,
            arguments,
            run.request_in_copy(request),
            run.directory_in_copy(os.getcwd()),
            variables,
            approve,
        ),
    )


def setup_parser() -> ArgumentParser:
    parser = common.new_parser("setup", "shellguard setup claude", "shellguard setup claude --undo")
    parser.add_argument("agent", choices=wiring.SET_UP)
    parser.add_argument("--undo", action="store_true", help="take shellguard out again")
    parser.add_argument("--dry-run", action="store_true", help="only show the change")
    return parser


def setup(options: Namespace) -> int:
    import difflib

    from shellguard.agents import setup as editing

    change = editing.plan(options.agent, os.environ, undoes=options.undo)
    if change.before == change.after:
        print(f"{plain(change.path)} needs no change.")
        return 0
    old, new = ((text or "").splitlines() for text in (change.before, change.after))
    for line in difflib.unified_diff(old, new, change.path, change.path, lineterm="", n=1):
        print(common.paint(plain(line), {"+": "allow", "-": "deny"}.get(line[0], "dim")))
    if not options.dry_run:
        editing.apply(options.agent, change, os.environ, undoes=options.undo)
        print(
            "Undone." if options.undo else f"Done. {_NEXT_STEPS.get(options.agent, 'It applies from the next start.')}"
        )
    return 0


def hook_parser() -> ArgumentParser:
    call = '{"tool_name": "Bash", "tool_input": {"command": "sudo ls"}}'
    parser = common.new_parser("hook", f"echo '{call}' | shellguard hook claude")
    parser.add_argument("agent", choices=hooks.AGENTS)
    parser.add_argument("--rewrite", action="store_true", help="send each command through the shim")
    return parser


def hook(options: Namespace) -> int:
    """Any failure ends in exit status 2, which blocks the tool in every agent."""
    data = sys.stdin.buffer.read(8 * MAX_TEXT)
    try:
        payload = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ShellguardError(f"the hook's input is not JSON of at most {8 * MAX_TEXT // 2**20} MiB: {error}") from None
    answer = hooks.answer(options.agent, payload, os.environ, rewrites=options.rewrite)
    common.warn_of(answer.warnings)
    reply = hooks.reply(options.agent, answer)
    if reply is not None:
        common.print_json(reply, indent=None)
    return 0

"""`shellguard launch`, `setup` and `hook`."""

import os
import sys
import time
from argparse import REMAINDER, ArgumentParser, Namespace

from shellguard.agents import hooks, registry
from shellguard.agents.options import before_operands
from shellguard.cli import common
from shellguard.client.confined import ask_launcher, launchers_folder
from shellguard.policy.sources import Request
from shellguard.protocol.hooks import MAX_INPUT, CallHook, HookAnswered
from shellguard.protocol.inside import is_inside
from shellguard.system import signals
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import plain


def launch_parser() -> ArgumentParser:
    from shellguard.cli.run import add_run_options

    usage = "shellguard launch [OPTION...] AGENT [ARG...]"
    parser = common.new_parser(
        "launch",
        "shellguard launch claude",
        "shellguard launch --unattended claude -p 'fix the tests'",
        "shellguard launch --review codex exec 'fix the tests'",
        usage=usage,
    )
    add_run_options(parser)
    parser.add_argument("--confine", action="store_true", help="put the agent's own process in a sandbox too")
    parser.add_argument("agent", choices=[agent.name for agent in registry.all_agents() if agent.program])
    rest = parser.add_argument("arguments", nargs=REMAINDER, metavar="ARG", help="passed to the agent")
    rest.required = False  # or argparse names it as missing along with the agent
    return parser


def _refuse_misplaced_options(agent: str, arguments: list[str]) -> None:
    """An agent that ignores an option which it does not know would run unconfined."""
    for word in before_operands(arguments):
        if word in ("--confine", "--unattended"):
            launch_parser().error(f"{word} goes before the agent's name: shellguard launch {word} {agent}")


def launch(options: Namespace) -> int:
    from shellguard.agents.launching import launch_agent, session_name
    from shellguard.cli.runs import reviewed

    if options.approve in ("tty", "stdin"):
        raise ShellguardError("the agent owns its terminal and stdin, so --approve must be console or deny")
    request = common.request_of(options)
    variables = common.variables_of(options)
    arguments = options.arguments[1:] if options.arguments[:1] == ["--"] else options.arguments
    _refuse_misplaced_options(options.agent, arguments)
    approve = options.approve or "console"

    def run_agent(request: Request, cwd: str) -> int:
        began = time.time_ns()
        status = launch_agent(options.agent, arguments, request, cwd, variables, approve)
        if not options.review:  # whose patch is yet to be collected
            signals.ignore()
        if options.unattended:
            from shellguard.cli.summary import summary

            sys.stderr.write(summary(options.agent, session_name(options.agent), request, began))
        return status

    if not options.review:
        return run_agent(request, os.getcwd())
    return reviewed(
        request,
        [options.agent, *arguments],
        lambda run: run_agent(run.request_in_copy(request), run.directory_in_copy(os.getcwd())),
    )


def setup_parser() -> ArgumentParser:
    parser = common.new_parser(
        "setup", "shellguard setup claude", "shellguard setup claude --undo", "sudo shellguard setup codex --managed"
    )
    parser.add_argument("agent", choices=registry.NAMES)
    parser.add_argument("--managed", action="store_true", help="for every user, in the administrator's settings")
    parser.add_argument("--undo", action="store_true", help="take shellguard out again")
    parser.add_argument("--dry-run", action="store_true", help="only show the change")
    return parser


def _show_change(path: str, before: str | None, after: str | None) -> None:
    import difflib

    old, new = ((text or "").splitlines() for text in (before, after))
    for line in difflib.unified_diff(old, new, path, path, lineterm="", n=1):
        print(common.paint(plain(line), {"+": "allow", "-": "deny"}.get(line[0], "dim")))


def _setup_managed(options: Namespace) -> int:
    from shellguard.agents.managed import planning, writing

    agent = registry.agent_called(options.agent)
    if agent.managed_path and os.geteuid() != 0 and not options.dry_run:
        raise ShellguardError("--managed is for every user, so root must run it. Anyone can add --dry-run")
    plan = planning.plan_undo(agent) if options.undo else planning.plan_setup(agent, os.environ)
    if not plan.settings and not plan.programs:
        print(f"{agent.managed_path} needs no change.")
        return 0
    for path in plan.programs:
        print(f"Program: {path}")
    for change in plan.settings:
        _show_change(change.path, change.before, change.after)
    if not options.dry_run:
        writing.apply(plan)
        print("Undone." if options.undo else f"Done. {agent.managed_next_steps}")
    return 0


def setup(options: Namespace) -> int:
    from shellguard.agents import setup as editing

    if options.managed:
        return _setup_managed(options)
    agent = registry.agent_called(options.agent)
    changes = editing.changes(agent, os.environ, undoes=options.undo)
    if not changes:
        print(f"{plain(agent.settings_path(os.environ))} needs no change.")
        return 0
    for change in changes:
        _show_change(change.path, change.before, change.after)
    if not options.dry_run:
        editing.apply(agent, changes, os.environ, undoes=options.undo)
        print("Undone." if options.undo else f"Done. {agent.next_steps}")
    return 0


def hook_parser() -> ArgumentParser:
    call = '{"tool_name": "Bash", "tool_input": {"command": "sudo ls"}}'
    parser = common.new_parser("hook", f"echo '{call}' | shellguard hook claude")
    parser.add_argument("agent", choices=registry.NAMES)
    parser.add_argument("--rewrite", action="store_true", help="send each command through the shim")
    return parser


def hook(options: Namespace) -> int:
    """Any failure ends in exit status 2, which blocks the tool in every agent."""
    data = sys.stdin.buffer.read(MAX_INPUT)
    if is_inside() and (launcher := launchers_folder()):
        answer = ask_launcher(
            launcher, CallHook(agent=options.agent, rewrites=options.rewrite, input=data), HookAnswered
        )
    else:
        caller = hooks.Caller(environ=os.environ)
        response = hooks.respond(options.agent, data, caller, rewrites=options.rewrite)
        if response.commands_session:
            from shellguard.client.sessions import send_hooks_to

            send_hooks_to(response.commands_session)
        answer = response.message()
    sys.stderr.write(answer.stderr)
    sys.stdout.write(answer.stdout)
    return 0

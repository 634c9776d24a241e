"""Where a shim starts. Shims outlive an upgrade, so this module's name and `run_shim`'s arguments must stay."""

import posix
import sys

from shellguard.client.locating import locate
from shellguard.protocol.inside import is_inside


def run_shim(hook: str, quoted_hook: str, python: "list[str]", bash: str) -> None:
    """`python` is `bootstrap.launcher()`. Raises OSError if the client cannot be loaded."""
    arguments = sys.argv[1:]
    _become_hook_if_named(hook, quoted_hook, arguments)
    session = None if is_inside() else locate()  # first, so that the supervisor checks its sandbox while we load
    from shellguard.client.main import main

    main(python, bash, arguments, session=session)


def _become_hook_if_named(hook: str, quoted: str, arguments: "list[str]") -> None:
    """If the command is our own hook, run that. No other part of the text runs.

    Gemini CLI and Codex start their hooks through their shell. A hook needs the policy, which the sandbox hides.
    """
    if len(arguments) == 2 and arguments[1].startswith(quoted + " "):
        words = arguments[1][len(quoted) :].split(" ")[1:]
        if words[0] in ("codex", "gemini") and words[1:] in ([], ["--rewrite"]):
            posix.execv(hook, [hook, *words])

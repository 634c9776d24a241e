"""Where a shim starts. Shims outlive an upgrade, so this module's name and `run_shim`'s arguments must stay."""

import posix
import sys

from shellguard.client.locating import locate
from shellguard.protocol.inside import KEPT_PREFIX, is_inside


def run_shim(hook: str, quoted_hook: str, python: "list[str]", bash: str) -> None:
    """`python` is `bootstrap.launcher()`. Raises OSError if the client cannot be loaded."""
    arguments = sys.argv[1:]
    _restore_variables()
    _become_hook_if_named(hook, quoted_hook, arguments)
    session, launcher = None, ""
    if is_inside():
        from shellguard.client.confined import is_start_up_script, launchers_folder

        launcher = "" if is_start_up_script(arguments) else launchers_folder()
    else:
        session = locate()  # first, so that the supervisor checks its sandbox while we load
    from shellguard.client.main import main

    main(python, bash, arguments, session=session, launcher=launcher)


def _restore_variables() -> None:
    """Those that `launch` has kept from an agent's filter. An empty one was not set."""
    prefix = KEPT_PREFIX.encode()
    if prefix + b"SHELLGUARD_LAUNCH" not in posix.environ or is_inside():
        return
    for kept in [name for name in posix.environ if name.startswith(prefix)]:
        name, value = kept[len(prefix) :], posix.environ[kept]
        if value:
            posix.environ[name] = value
            posix.putenv(name, value)
        elif posix.environ.pop(name, None) is not None:
            posix.unsetenv(name)


def _become_hook_if_named(hook: str, quoted: str, arguments: "list[str]") -> None:
    """If the command is our own hook or the administrator's, run that. No other part of the text runs.

    Some agents start their hooks through their shell. A hook needs the policy, which the sandbox hides.
    """
    if len(arguments) == 2 and "/shellguard-hook" in arguments[1]:
        from shellguard.system.managed_programs import HOOK, QUOTED_HOOK, hook_arguments

        for program, spelling in ((hook, quoted), (HOOK, QUOTED_HOOK)):
            if words := hook_arguments(arguments, spelling):
                posix.execv(program, [program, *words])

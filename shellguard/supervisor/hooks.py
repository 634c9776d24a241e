"""Answers a hook's call as the hook's own process would have. If that is not certain, the hook is left to do it."""

import os
from collections.abc import Mapping

from shellguard.agents import hooks
from shellguard.analysis.files import RealFiles
from shellguard.policy.agent_homes import HOME_VARIABLES
from shellguard.protocol.hooks import CallHook, HookAnswered
from shellguard.system import logs, processes
from shellguard.system.errors import ShellguardError


def answer(call: CallHook, pid: int) -> HookAnswered | None:
    """`pid` is the hook's, or 0 where there is no /proc. After None the hook judges, and reports any failure."""
    environ = processes.unpack_environment(call.environment)
    if _has_relative_folder(environ):
        return None
    caller = hooks.Caller(environ=environ, cwd=call.cwd, realpath=_realpath)
    try:
        if pid and os.readlink(f"/proc/{pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
            return None  # it sees other files
        return hooks.respond(call.agent, call.input, caller, rewrites=call.rewrites).message()
    except (OSError, ShellguardError):
        return None
    except Exception as error:
        logs.internal_error(error, "a hook could not be answered")
        return None


def _has_relative_folder(environ: Mapping[str, str]) -> bool:
    folders = (value for name, value in environ.items() if name.endswith((*HOME_VARIABLES, "_PROJECT_DIR")))
    return any(folder and not os.path.isabs(folder) for folder in folders)


class _SharedFiles(RealFiles):
    """Those that every process finds alike."""

    def _link(self, path: str) -> str | None:
        if path.startswith(("/proc/", "/dev/fd", "/dev/std")):
            raise ShellguardError(f"{path} may lead somewhere else for each process")
        return super()._link(path)


def _realpath(path: str) -> str:
    _SharedFiles().resolve(path)
    return os.path.realpath(path)

"""Answers a hook's call as the hook's own process would have. If that is not certain, the hook is left to do it."""

import os
from functools import partial

from shellguard.agents import hooks
from shellguard.analysis.files import RealFiles
from shellguard.gate.decoding.paths import ProcessFiles
from shellguard.protocol.hooks import CallHook, HookAnswered
from shellguard.system import logs, processes
from shellguard.system.errors import ShellguardError


def answer(call: CallHook, pid: int) -> HookAnswered | None:
    """`pid` is the hook's, or 0 where there is no /proc. After None the hook judges, and reports any failure."""
    environ = processes.unpack_environment(call.environment)
    caller = hooks.Caller(environ=environ, cwd=call.cwd, realpath=partial(_realpath, pid))
    try:
        if pid and os.readlink(f"/proc/{pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
            return None  # it sees other files
        return hooks.respond(call.agent, call.input, caller, rewrites=call.rewrites).message()
    except (OSError, ShellguardError):
        return None
    except Exception as error:
        logs.internal_error(error, "a hook could not be answered")
        return None


def _realpath(pid: int, path: str) -> str:
    files = ProcessFiles(RealFiles(), pid)
    files.resolve(path)
    if files.has_passed_proc:
        raise ShellguardError(f"{path} leads somewhere else for each process")
    return os.path.realpath(path)

"""Words for the failures that end a command with status 125. Each leaves a trace in the log too."""

import errno
import resource

from shellguard.policy.model import PolicyError
from shellguard.system import logs
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import plain


def failure_note(error: Exception) -> str:
    return f"shellguard: {plain(_cause(error))}\n"


def _cause(error: Exception) -> str:
    what = "a command could not be served"
    if not isinstance(error, OSError | ShellguardError):
        return logs.internal_error(error, what)
    if not isinstance(error, PolicyError):  # whose message says all there is, and may quote a secret
        logs.failure(error, what)
    if isinstance(error, OSError) and error.errno == errno.EMFILE:
        return (
            f"the session has too many files open: `ulimit -Hn` was {resource.getrlimit(resource.RLIMIT_NOFILE)[1]} "
            "when it began. Let some commands end, or start the agent with a higher limit."
        )
    return str(error)

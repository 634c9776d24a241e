"""When a command fails after the sandbox blocked something: one note, and the offer of a retry."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from shellguard.gate.events import RETRY_ORIGIN
from shellguard.policy import display
from shellguard.session.approvals import Approvals, Question
from shellguard.session.watch import Watch
from shellguard.system.messages import plain

_GRANTS = {
    "filesystem.allow_write": "The user could add the path to filesystem.allow_write.",
    "sandbox.mode": "The user could leave plan mode, or add a folder to filesystem.plan_writable.",
    "filesystem.default_deny_read": "The user could add the path to filesystem.allow_read.",
    "network.allow_unix_sockets": "The user could add the socket to network.allow_unix_sockets.",
}


def explain_failure(watch: Watch, text: str) -> bool:
    """Returns whether a retry has been approved just now."""
    if watch.last_blocked is None:
        return False
    action, path, ruling = watch.last_blocked
    rows = [("grant", _GRANTS[ruling.rule])] if ruling.rule in _GRANTS else []
    headline = f"the sandbox blocked {path}"
    if ruling.rule == "filesystem.allow_write" and not watch.has_mounts and watch.setup.path_policy.is_scratch(path):
        rows = [("grant", "Here /tmp is the host's. The user could open it with `sandbox.tmp: host`.")]
    elif ruling.rule == "filesystem.allow_write" and watch.setup.policy.sandbox.mode != "plan":
        wanted = _path_to_grant(action, path)
        label = f"retry with {plain(wanted[0])} writable" if wanted else "retry WITHOUT THE SANDBOX"
        choices = ({"y": label, "s": f"{label} for the session"} if wanted else {}) | {"u": "retry WITHOUT THE SANDBOX"}
        question = Question(("retry", text, watch.cwd), f"{text} ({label})", ruling, watch.cwd, choices, wanted)
        grant, offer = watch.ask(question, [], headline, keeps_grant=True)
        if grant:
            return True
        rows += [(label_, f"To {label}: {words}" if label_ == "approve" else words) for label_, words in offer]
    watch.channel.send("note", display.block(headline, display.details(ruling) + rows))
    return False


def _path_to_grant(action: str, path: str) -> tuple[str, bool] | None:
    """The one path that would do, and whether it is a new folder. A delete or a lock file needs the whole folder."""
    top = path
    while not os.path.exists(os.path.dirname(top)):
        top = os.path.dirname(top)
    if action == "mkdir" or top != path:
        return top, True
    return (path, False) if action in ("write", "chmod") else None


def granted_options(approvals: Approvals, text: str, cwd: str, umask: int) -> dict[str, tuple[Any, str]]:
    """The settings that an approved retry of this line runs with."""
    grant = approvals.take(("retry", text, cwd))
    if grant is None:
        return {}
    if grant.choice == "unsandboxed":
        return {"sandbox.backend": ("none", RETRY_ORIGIN)}
    path, is_folder = grant.detail
    with suppress(OSError):  # only what exists can be mounted
        os.mkdir(path) if is_folder else os.close(os.open(path, os.O_CREAT | os.O_EXCL))
        os.chmod(path, (0o777 if is_folder else 0o666) & ~umask)  # as the command would have made it
    return {"filesystem.allow_write": ([path], RETRY_ORIGIN)}

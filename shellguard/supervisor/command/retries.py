"""When a command fails after the sandbox blocked something: one note, and the offer of a retry."""

import os
from contextlib import suppress

from msgspec import Struct

from shellguard.policy import display
from shellguard.policy.display import Row
from shellguard.policy.rules.paths import SCRATCH
from shellguard.supervisor.approvals import Approvals, NewPlace, Question, Scope
from shellguard.supervisor.command.consent import Consent
from shellguard.supervisor.command.notes import Blocked
from shellguard.supervisor.contexts import PolicyContext
from shellguard.supervisor.request import Options
from shellguard.system.messages import plain

_ORIGIN = "an approved retry"  # of the settings that one runs with
_UNSANDBOXED = "retry WITHOUT THE SANDBOX"
_GRANTS = {
    "filesystem.allow_write": "The user could add the path to filesystem.allow_write.",
    "sandbox.mode": "The user could leave plan mode, or add a folder to filesystem.plan_writable.",
    "filesystem.default_deny_read": "The user could add the path to filesystem.allow_read.",
    "network.allow_unix_sockets": "The user could add the socket to network.allow_unix_sockets.",
}


def explain_failure(blocked: Blocked, text: str, cwd: str, context: PolicyContext, consent: Consent) -> str | None:
    """The note, or None if a retry has been approved just now."""
    ruling, headline = blocked.ruling, f"the sandbox blocked {blocked.path}"
    rows = [Row("grant", _GRANTS[ruling.rule])] if ruling.rule in _GRANTS else []
    is_outside = ruling.rule == "filesystem.allow_write"
    if is_outside and context.sandbox.files().temporary != SCRATCH and context.host_paths.is_scratch(blocked.path):
        rows = [Row("grant", "Here /tmp is the host's. The user could open it with `sandbox.tmp: host`.")]
    elif is_outside and context.policy.sandbox.mode != "plan":
        place = _place_to_grant(blocked)
        label = f"retry with {plain(place.path)} writable" if place else _UNSANDBOXED
        question = Question(
            scope=Scope("retry", text, cwd),
            subject=f"{text} ({label})",
            ruling=ruling,
            cwd=cwd,
            command=consent.id,
            choices=({"y": label, "s": f"{label} for the session"} if place else {}) | {"u": _UNSANDBOXED},
            place=place,
        )
        approval = consent.ask(question, headline, [], for_later=True)
        if approval.is_granted:
            return None
        rows += [
            Row(row.label, f"To {label}: {row.text}") if row.label == "approve" else row for row in approval.advice
        ]
    return display.block(headline, display.details(ruling) + rows)


def _place_to_grant(blocked: Blocked) -> NewPlace | None:
    """The one path that would do. A delete or a lock file needs the whole folder."""
    top = blocked.path
    while not os.path.exists(os.path.dirname(top)):
        top = os.path.dirname(top)
    if blocked.action == "mkdir" or top != blocked.path:
        return NewPlace(top, is_folder=True)
    return NewPlace(top, is_folder=False) if blocked.action in ("write", "chmod") else None


class ApprovedRetry(Struct, frozen=True):
    options: Options = {}  # the settings that it runs with
    premade: list[str] = []  # the folder that has been made for it


def approved_retry(approvals: Approvals, text: str, cwd: str, umask: int) -> ApprovedRetry:
    """Empty unless a person has approved a retry of this line."""
    if (grant := approvals.take(Scope("retry", text, cwd))) is None:
        return ApprovedRetry()
    if grant.choice == "unsandboxed":
        return ApprovedRetry({"sandbox.backend": ("none", _ORIGIN)})
    assert grant.place is not None  # else that was the only choice
    path, is_folder = grant.place.path, grant.place.is_folder
    with suppress(OSError):  # only what exists can be mounted
        if is_folder:
            os.mkdir(path)
        else:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL))
        os.chmod(path, (0o777 if is_folder else 0o666) & ~umask)  # as the command would have made it
    return ApprovedRetry({"filesystem.allow_write": ([path], _ORIGIN)}, [path] if is_folder else [])

"""The grants that a project's refusals and approvals call for."""

import shlex
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from shellguard.policy.permissions import Proposal
from shellguard.policy.rules.paths import split_glob
from shellguard.policy.verdict import Permission
from shellguard.report.activity import Activity, ApprovalRequest
from shellguard.report.refusals import refusals_of
from shellguard.report.remedies import Remedies

_ANSWERED = {"deny": "you answered no", "always": "you have taken that grant back"}


class Suggestion(Struct, kw_only=True):
    proposal: Proposal  # of one permission
    rule: str
    reason: str
    example: str  # what was refused or approved
    refused: int = 0
    approved: int = 0
    answer: str = ""  # the latest
    objection: str = ""  # why it is not suggested after all

    @property
    def permission(self) -> Permission:
        return self.proposal.permissions[0]


def suggestions_of(activity: Activity, remedies: Remedies) -> list[Suggestion]:
    """The most often needed first, without what the policy allows by now."""
    found: dict[tuple[Permission, str], Suggestion] = {}  # by the policy under which it was asked too

    def entries(text: str, rule: str | None, cwd: str, request: ApprovalRequest | None) -> Iterator[Suggestion]:
        if (proposal := remedies.proposal(text, rule, cwd, request)) is None:
            return
        for each in proposal.permissions:
            if (key := (each, proposal.policy)) not in found:
                place = proposal.place if each.key == "filesystem.allow_write" else None
                single, reason = (
                    replace(proposal, permissions=(each,), place=place),
                    _reason(each, text, proposal.cwd, remedies),
                )
                found[key] = Suggestion(proposal=single, rule=rule or "", reason=reason, example=text)
            yield found[key]

    project = remedies.checker.request.project
    for refusal in refusals_of(activity, project):
        if refusal.request or refusal.verdict == "ask":
            for suggestion in entries(refusal.text, refusal.rule, refusal.cwd, refusal.request):
                suggestion.refused += refusal.count
    for request in activity.requests.values():
        cwd = request.line.record.cwd if request.line else project
        for suggestion in entries(request.subject, request.rule, cwd, request) if request.choice else ():
            suggestion.approved += request.is_approved
            suggestion.answer = request.choice
    wanted = [each for each in found.values() if not remedies.is_granted(each.proposal)]
    for each in wanted:
        each.objection = remedies.objection_to(each.proposal) or _ANSWERED.get(each.answer, "")
        if not each.objection and each.proposal.policy != remedies.checker.request.policy:
            each.objection = f"it was asked under {each.proposal.policy or 'the usual policy'}, which --policy chooses"
    return sorted(wanted, key=lambda each: -each.refused - each.approved)


def _reason(permission: Permission, example: str, cwd: str, remedies: Remedies) -> str:
    """For a command, why its rule asks. Otherwise, what has needed it."""
    if permission.key == "command.allow" and (why := remedies.verdict(str(permission.value), cwd).reason):
        return why
    return f"Needed for: {example[:200]}"


def check_for(permission: Permission) -> str:
    """A command that runs nothing, and that succeeds only once the grant is in force."""
    text = str(permission.value)
    match permission.key:
        case "command.allow":
            return shlex.join(["shellguard", "check", text])
        case "network.allow":
            return shlex.join(["shellguard", "check", "--host", text])
        case "network.forward_ports":
            return f"shellguard check --host localhost:{text}"
        case "filesystem.allow_write":
            return shlex.join(["shellguard", "check", "--write", split_glob(text)[0]])
        case "git.login" | "git.signing":
            text = f"{permission.key.partition('.')[2]}: allow"
    return f"shellguard policy show | grep -F -- {shlex.quote(text)}"

"""The parts of a session that its commands share."""

from msgspec import Struct

from shellguard.agents.preludes import Preludes
from shellguard.audit.trail import Trail
from shellguard.gate.traffic import Traffic
from shellguard.policy.git.repositories import Unstaged
from shellguard.sandbox.masks import OpenedMasks
from shellguard.supervisor.approvals import Approvals
from shellguard.supervisor.command.checkouts import SessionCheckouts
from shellguard.supervisor.command.steps import SessionUndo
from shellguard.supervisor.logins.remotes import SessionRemotes


class SessionParts(Struct, frozen=True, kw_only=True):
    """What a session's commands share. Each part locks itself."""

    trail: Trail
    approvals: Approvals
    preludes: Preludes
    unstaged: Unstaged
    opened_masks: OpenedMasks
    checkouts: SessionCheckouts
    remotes: SessionRemotes
    traffic: Traffic
    undo: SessionUndo | None  # None in a review run, whose copy is its own undo
    agent: str | None
    outlives_command: bool  # so that there is time for `shellguard approve`

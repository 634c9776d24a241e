"""The answer to "may this run?"."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from shellguard.policy.model import Decision, PathGroup, Rule

VERDICT_VERSION = 1


class Ruling(Struct, frozen=True):
    """A decision about one command, path or host, and the rule that made it."""

    verdict: Decision
    rule: str | None = None
    origin: str = ""
    reason: str | None = None
    instead: str | None = None
    is_undoable: bool = False  # an `ask` that only built-in rules raise, all of whose harm undo covers


ALLOWED = Ruling("allow")


def ruling_of(rule: Rule) -> Ruling:
    listed = {"deny": "The policy denies this command.", "ask": "The policy wants a person to approve this command."}
    reason = rule.reason or listed.get(rule.decision)
    return Ruling(rule.decision, rule.id, rule.origin, reason, rule.instead or None, rule.undoable)


def refusal_of(group: PathGroup, path: str, state: Literal["hidden", "read-only"]) -> Ruling:
    reason = f"{path} is {state}. {group.reason}".strip()
    return Ruling("deny", group.id, group.origin, reason, group.instead or "Ask the user for what you need from it.")


class CommandVerdict(Struct, frozen=True):
    argv: list[str | None]
    verdict: Decision
    rule: str | None
    span: tuple[int, int]
    via: list[str]
    shown: str  # the command as text, with an ellipsis for what is unknown
    ruling: Ruling
    deferred: bool = False


class Problem(Struct, frozen=True):
    kind: Literal["syntax", "limit", "internal"]
    message: str


class Verdict(Struct, frozen=True):
    """The fields of `check --json`, as attributes or by subscript."""

    verdict: Decision
    rule: str | None = None
    reason: str | None = None
    instead: str | None = None
    deferred: bool = False
    error: Problem | None = None
    commands: list[CommandVerdict] = []
    origin: str = ""
    version: int = VERDICT_VERSION
    is_undoable: bool = False

    @classmethod
    def of(cls, ruling: Ruling, commands: list[CommandVerdict] | None = None, *, deferred: bool = False) -> Verdict:
        return cls(
            ruling.verdict,
            ruling.rule,
            ruling.reason,
            ruling.instead,
            deferred,
            None,
            commands or [],
            ruling.origin,
            is_undoable=ruling.is_undoable,
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": self.version,
            "verdict": self.verdict,
            "rule": self.rule,
            "reason": self.reason,
            "instead": self.instead,
            "deferred": self.deferred,
            "error": self.error and {"kind": self.error.kind, "message": self.error.message},
            "commands": [
                {
                    "argv": each.argv,
                    "verdict": each.verdict,
                    "rule": each.rule,
                    "span": list(each.span),
                    "via": each.via,
                }
                for each in self.commands
            ],
        }

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

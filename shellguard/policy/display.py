"""Rulings and warnings, as an agent or a person reads them."""


from shellguard.policy.verdict import Ruling, Verdict
from shellguard.system.messages import plain


def details(ruling: Ruling) -> list[tuple[str, str]]:
    rule = f"{ruling.rule} ({ruling.origin})" if ruling.rule and ruling.origin else ruling.rule
    rows = [("rule", rule), ("why", ruling.reason), ("instead", ruling.instead)]
    return [(label, text) for label, text in rows if text]


def rows(labelled: list[tuple[str, str]]) -> list[str]:
    return [f"  {label + ':':<9}{plain(text, 600)}" for label, text in labelled]


def block(headline: str, labelled: list[tuple[str, str]]) -> str:
    return "\n".join([f"shellguard: {plain(headline, 400)}", *rows(labelled)]) + "\n"


def warning(text: str) -> str:
    return f"shellguard: warning: {plain(text)}\n"


def refusal(subject: str, ruling: Ruling, more: list[tuple[str, str]] | None = None) -> str:
    """What an agent reads when `subject`, a command or a connection, is refused."""
    headline = "needs approval" if ruling.verdict == "ask" else "refused"
    return block(f"{headline}: {subject}", details(ruling) + (more or []))


def deciding(verdict: Verdict, text: str) -> tuple[str, Ruling, list[str]]:
    """The command that decided a verdict, its ruling, and what launched it."""
    for command in verdict.commands:
        if (command.verdict, command.rule) == (verdict.verdict, verdict.rule):
            return command.shown, command.ruling, command.via
    return text.strip(), Ruling(verdict.verdict, verdict.rule, verdict.origin, verdict.reason, verdict.instead), []

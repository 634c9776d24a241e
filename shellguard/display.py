"""Text for terminals. What comes from a command stays text."""

import re

from shellguard.policy.verdict import Ruling, Verdict

_CONTROLS = "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_NAMED = {"\n": "\\n", "\t": "\\t", "\r": "\\r"}


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    code -= 0xDC00 if 0xDC80 <= code <= 0xDCFF else 0  # a byte that was not UTF-8
    return _NAMED.get(match[0]) or (f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}")


def plain(text: str, limit: int = 0) -> str:
    """One line with every control character spelt out, cut to `limit` characters if that is given."""
    if limit and len(text) > limit:
        text = text[: limit - 1] + "\u2026"
    return text if text.isascii() and text.isprintable() else re.sub(_CONTROLS, _escape, text)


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

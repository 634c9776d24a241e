"""Tells a `git push` from other programs' starts, for a step's record and for a report."""

from collections.abc import Sequence

from shellguard.analysis.grammar import ParsedArgs, read


def as_push(argv: Sequence[str]) -> ParsedArgs | None:
    """Its arguments, if it is one. A dry run is none."""
    if "push" not in argv:  # which spares parsing nearly every command
        return None
    parsed = read(argv)
    return parsed if parsed.program == "git" and parsed.subcommands[:1] == ["push"] and not parsed.is_harmless else None

"""What a program's grammar says of one start of it. The analyzer and the gate both build an `Invocation` here."""

from collections.abc import Sequence

from shellguard.analysis.accesses import file_accesses
from shellguard.analysis.grammar import read
from shellguard.analysis.launchers import Child, children_of
from shellguard.analysis.report import Invocation


def apply_grammar(invocation: Invocation) -> list[Child]:
    """Add the files that it names, and whether it only launches. Returns what it launches."""
    grammar = invocation.parsed.grammar
    invocation.accesses += file_accesses(invocation.argv, invocation.parsed)
    children = children_of(invocation)
    invocation.is_pure_launcher = bool(children and grammar and grammar.launch and grammar.launch.pure)
    return children


def invocation_of(argv: Sequence[str], cwd: str) -> Invocation:
    """Of a program whose words and directory are known."""
    invocation = Invocation(tuple(argv), read(argv), (cwd,))
    apply_grammar(invocation)
    return invocation

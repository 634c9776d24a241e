"""The programs that led to a call."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from posixpath import basename

from shellguard.analysis.grammar import grammar_of, read
from shellguard.analysis.report import Invocation
from shellguard.gate.events import Process


class Callers:
    """Innermost first. The process is looked at only if a rule asks."""

    def __init__(self, process: Process) -> None:
        self._process = process

    @cached_property
    def chain(self) -> list[list[str]]:
        return self._process.ancestry()

    @staticmethod
    def _names(argv: list[str]) -> list[str]:
        """A program's name and, for an interpreter, its script's."""
        parsed = read(argv)
        launch = parsed.grammar.launch if parsed.grammar else None
        scripts = parsed.values("-m") or ([] if parsed.has("-c -e") else parsed.operands[:1])
        names = [parsed.program, *(scripts if launch and launch.kind in ("shell", "interpreter") else ())]
        return ["git" if name.startswith("git-") else name for name in (basename(n).removesuffix(".js") for n in names)]

    def __iter__(self) -> Iterator[str]:
        """The names of the direct caller. One such as git-lfs goes by its own and by git's."""
        for argv in self.chain[:1]:
            yield from self._names(argv)
            yield from (name for name in map(basename, argv[:1]) if name.startswith("git-"))

    def has_assigned(self, name: str, value: str) -> bool:
        """Whether the direct caller is a shell or `env`, and was not itself started with this variable."""
        parsed = read(self.chain[0] if self.chain else [])
        launch = parsed.grammar.launch if parsed.grammar else None
        assigns = bool(launch and (launch.kind == "shell" or launch.assignments))
        return assigns and self._process.environment().get(name) != value

    def launcher(self) -> Invocation | None:
        for argv in self.chain:
            if (name := self._names(argv)[-1]) not in ("sh", "bash", "dash", "env"):
                return Invocation((name,), read([name]), ())
        return None

    def have_helper(self, program: str) -> bool:
        """Whether one of them is known to start `program` as a part of its own work."""
        if program == "id" and self.chain and read(self.chain[0]).has("-l --login"):
            return True  # /etc/profile runs it
        grammars = (grammar_of(name) for argv in self.chain for name in self._names(argv))
        return any(fnmatchcase(program, glob) for grammar in grammars if grammar for glob in grammar.helpers.split())

    def __str__(self) -> str:
        return " > ".join(self._names(argv)[-1] for argv in reversed(self.chain))

"""The programs that led to a call."""

from __future__ import annotations

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from shellguard.analysis.grammar import grammar_of, read
from shellguard.analysis.report import Invocation
from shellguard.system import processes


class Callers:
    """Innermost first. /proc is read only if a rule asks."""

    def __init__(self, pid: int, stop_at: int) -> None:
        self._pid = pid
        self._stop_at = stop_at

    @cached_property
    def chain(self) -> list[list[str]]:
        chain: list[list[str]] = []
        pid = self._pid  # until the call ends, it still is the program that forked it
        while pid > 1 and pid != self._stop_at and len(chain) < 64:
            argv = processes.arguments(pid)
            if argv and argv not in chain[-1:] and not "".join(argv[1:2]).startswith("-IS"):
                chain.append(argv)
            pid = processes.parent(pid)
        return chain

    @staticmethod
    def _names(argv: list[str]) -> list[str]:
        """A program's name and, for an interpreter, its script's."""
        parsed = read(argv)
        launch = parsed.grammar.launch if parsed.grammar else None
        scripts = parsed.values("-m") or ([] if parsed.has("-c -e") else parsed.operands[:1])
        names = [parsed.program, *(scripts if launch and launch.kind in ("shell", "interpreter") else ())]
        return [
            "git" if name.startswith("git-") else name
            for name in (os.path.basename(n).removesuffix(".js") for n in names)
        ]

    def __iter__(self) -> Iterator[str]:
        """The names of the direct caller."""
        return iter(self._names(self.chain[0]) if self.chain else ())

    def has_assigned(self, name: str, value: str) -> bool:
        """Whether the direct caller is a shell or `env`, and was not itself started with this variable."""
        parsed = read(self.chain[0] if self.chain else [])
        launch = parsed.grammar.launch if parsed.grammar else None
        return (
            bool(launch and (launch.kind == "shell" or launch.assignments)) and f"{name}={value}" not in self.inherited
        )

    @cached_property
    def inherited(self) -> list[str]:
        return os.fsdecode(processes.read(f"/proc/{self._pid}/environ")).split("\0")

    def launcher(self) -> Invocation | None:
        for argv in self.chain:
            if (name := self._names(argv)[-1]) not in ("sh", "bash", "dash", "env"):
                return Invocation((name,), read([name]), ())
        return None

    def name_as_helper(self, program: str) -> bool:
        if program == "id" and self.chain and read(self.chain[0]).has("-l --login"):
            return True  # /etc/profile runs it
        grammars = (grammar_of(name) for argv in self.chain for name in self._names(argv))
        return any(fnmatchcase(program, glob) for grammar in grammars if grammar for glob in grammar.helpers.split())

    def __str__(self) -> str:
        return " > ".join(self._names(argv)[-1] for argv in reversed(self.chain))

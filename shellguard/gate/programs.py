"""Judges a program as it starts, by its real arguments and directory."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from shellguard import processes
from shellguard.analysis.accesses import file_accesses
from shellguard.analysis.files import normalize
from shellguard.analysis.grammar import grammar_of, read
from shellguard.analysis.launchers import children_of, quote
from shellguard.analysis.report import Access, Invocation, absolute
from shellguard.analysis.values import children
from shellguard.analysis.walker import start_state
from shellguard.gate.events import CONTINUE, Answer, Watched
from shellguard.gate.memory import Memory, folder_of
from shellguard.policy.judge import Judge, spell, strictest
from shellguard.policy.repositories import unstaged_protected_file
from shellguard.policy.verdict import ALLOWED, Ruling
from shellguard.sandbox import linux

# One file that is many programs, and acts on the name that it is called by.
_MULTI_CALL = {
    "busybox",
    "toybox",
    "coreutils",
    "uutils",
    "kmod",
    "systemctl",
    "rustup",
    "snap",
    "lvm",
    "mise",
    "ccache",
    "volta-shim",
}


class _Callers:
    """The programs that led to a call, innermost first. /proc is read only if a rule asks."""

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
        reading = read(argv)
        launch = reading.grammar.launch if reading.grammar else None
        scripts = reading.values("-m") or ([] if reading.has("-c -e") else reading.operands[:1])
        names = [reading.program, *(scripts if launch and launch.kind in ("shell", "interpreter") else ())]
        return [
            "git" if name.startswith("git-") else name
            for name in (os.path.basename(n).removesuffix(".js") for n in names)
        ]

    def __iter__(self) -> Iterator[str]:
        """The names of the direct caller."""
        return iter(self._names(self.chain[0]) if self.chain else ())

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


class Programs:
    def __init__(self, watched: Watched, memory: Memory, stop_at: int) -> None:
        self._watched = watched
        self._memory = memory
        self._stop_at = stop_at
        self._plain: dict[str, Judge] = {}  # installed programs that no rule of that judge can name

    def judge(self, pid: int, arguments: list[int]) -> Answer:
        """`arguments` are those of execveat."""
        path = self._memory.string(pid, arguments[1])
        cwd = folder_of(pid, linux.AT_FDCWD)
        if self._plain.get(path) is self._watched.judge:
            argv = self._memory.strings(pid, arguments[2])
            self._watched.record("exec", verdict="allow", path=path, argv=argv, cwd=cwd, rule=None)
            return CONTINUE
        if not path.startswith("/"):
            base = cwd if arguments[0] == linux.AT_FDCWD else folder_of(pid, arguments[0])
            path = f"{base}/{path}" if path else base
        for own in ("/proc/self/", "/proc/thread-self/", "/dev/"):
            if path.startswith((own + "fd/", own + "exe")):
                path = os.readlink(f"/proc/{pid}/{path[len(own) :]}")
        paths = self._spellings(path)
        if not paths:
            return CONTINUE  # one try of a search along PATH
        words = self._memory.strings(pid, arguments[2])
        if [path, *words[1:]] in self._watched.probes:
            return CONTINUE
        callers = _Callers(pid, self._stop_at)
        judge = self._watched.judge
        is_plain = self._is_of_no_interest(paths)
        if is_plain and path == paths[0] and not any(map(judge.places.agent_can_write, paths)):
            self._plain[path] = judge
        ruling = ALLOWED if is_plain else self._ruling(paths, words, cwd, callers)
        argv = [os.path.basename(path), *words[1:]]
        fields = {"path": paths[0], "argv": words or argv, "cwd": cwd, "rule": ruling.rule}
        if ruling.verdict == "allow":
            self._watched.record("exec", verdict="allow", **fields)
            return CONTINUE
        rows = [("via", str(callers))]

        def decide() -> int:
            is_approved = ruling.verdict == "ask" and self._watched.permits(spell(argv), ruling, rows, cwd)
            if ruling.verdict == "deny":
                self._watched.refuse(spell(argv), ruling, rows)
            self._watched.record("exec", verdict="allow" if is_approved else ruling.verdict, **fields)
            return CONTINUE if is_approved else errno.EPERM

        return decide if ruling.verdict == "ask" else decide()

    def _is_of_no_interest(self, paths: list[str]) -> bool:
        names = [path.rpartition("/")[2] for path in paths]
        return names[-1] not in _MULTI_CALL and all(map(self._watched.judge.is_indifferent_to, names))

    def _spellings(self, path: str) -> list[str]:
        """`path` and each link's target on the way to the file. Empty if there is no such file."""
        files = self._watched.judge.places.files
        root = getattr(files, "root", "")
        paths = [
            normalize(path)
            if "/../" not in path
            else files.resolve(os.path.dirname(path)) + "/" + os.path.basename(path)
        ]
        if path.startswith("/memfd:") or path.endswith(" (deleted)"):
            return [path.removesuffix(" (deleted)")]
        try:
            while stat.S_ISLNK(os.lstat(root + paths[-1]).st_mode) and len(paths) < 40:
                paths.append(
                    normalize(absolute(os.readlink(root + paths[-1]), files.resolve(os.path.dirname(paths[-1]))))
                )
        except OSError:  # an absolute link in a folder's name leads out of `root`
            real = files.resolve(path)
            return [*paths, real] if files.exists(real) else []
        return paths

    def _ruling(self, paths: list[str], words: list[str], cwd: str, callers: _Callers) -> Ruling:
        judge = self._watched.judge
        is_listing = judge.policy.command.default != "allow"
        called = paths[0]
        others = [path for path in paths if os.path.basename(path) != os.path.basename(called)]
        if os.path.basename(paths[-1]) in _MULTI_CALL:
            applet = os.path.basename(words[0]).lstrip("-") if words else ""
            others = [applet] if applet not in ("", os.path.basename(called)) else []
        rulings = []
        for program in (called, *others):
            invocation = self._invocation([program, *words[1:]], cwd)
            if is_listing:
                launch = invocation.reading.grammar.launch if invocation.reading.grammar else None
                invocation.is_pure_launcher = bool(launch and launch.pure and children_of(invocation))
                invocation.launcher = callers.launcher()
                invocation.kind = (
                    "builtin"
                    if invocation.reading.program in ("echo", "printf", "true", "false", "test", "[", "pwd")
                    and not judge.places.agent_can_write(program)
                    else "program"
                )
            needs_no_entry = program != called or (is_listing and callers.name_as_helper(invocation.reading.program))
            rulings.append(judge.invocation(invocation, callers, is_helper=needs_no_entry)[0])
            for child in children_of(invocation) if invocation.reading.program == "python" else ():
                rulings.append(judge.invocation(self._invocation([*child.argv], cwd), callers, is_helper=True)[0])
            if invocation.reading.subcommands == ["checkout"] and invocation.reading.operands == ["."]:
                rulings += self._would_stop_half_way(cwd)
            if invocation.reading.program == "ssh":
                verdict = judge.text(" ".join(map(quote, invocation.argv)), start_state({}, cwd))
                rulings += [command.ruling for command in verdict.commands if command.via or command.verdict == "deny"]
        return strictest(rulings)

    def _would_stop_half_way(self, cwd: str) -> list[Ruling]:
        """pre-commit sets unstaged edits aside like this, and cannot bring them back if one file fails."""
        places = self._watched.judge.places
        path = unstaged_protected_file(places) if cwd == places.project else None
        if not path or not (group := places.protecting(path)):
            return []
        reason = f"{path} has unstaged changes and is read-only, so git would revert only the other files."
        return [Ruling("deny", group.id, group.origin, reason, "Stage that file first, or ask the user to stash it.")]

    def _invocation(self, argv: list[str], cwd: str) -> Invocation:
        reading = read(argv)
        # Hidden files are empty here, and protected ones are watched call by call.
        accesses = [access for access in file_accesses(argv, reading) if access.action != "read"]
        if reading.program == "rm" and reading.has("-r") and len(accesses) > 1 and not self._watched.was_foreseen(argv):
            project = self._watched.judge.places.project
            named = {normalize(absolute(access.path, cwd)) for access in accesses}
            entries = {f"{project}/{entry}" for entry in os.listdir(project) if not entry.startswith(".")}
            if len(entries) > 1 and named >= entries:
                accesses.append(Access("delete", children(project), recursive=True))
        return Invocation(tuple(argv), reading, (cwd,), accesses=accesses)

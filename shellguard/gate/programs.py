"""Answers a call that starts a program, by its real file, arguments, environment and directory."""

from __future__ import annotations

import errno
import os
import stat

from shellguard.analysis.report import absolute
from shellguard.gate.callers import Callers
from shellguard.gate.events import CONTINUE, Answer, Watched
from shellguard.gate.memory import Memory, folder_of
from shellguard.gate.starts import MULTI_CALL, Start, ruling_on
from shellguard.policy.judge import Judge, spell
from shellguard.policy.rules.conditions import INJECTORS, VARIABLES
from shellguard.policy.verdict import ALLOWED
from shellguard.system import linux
from shellguard.system.paths import normalize

_ASSIGNMENTS = tuple(f"{name}=".encode() for name in VARIABLES)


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
        environment = self._memory.variables(pid, arguments[3], _ASSIGNMENTS)
        preloads = any(name in environment for name in INJECTORS)
        if self._plain.get(path) is self._watched.judge and not preloads:
            argv = self._memory.strings(pid, arguments[2])
            self._watched.record("exec", verdict="allow", path=path, argv=argv, cwd=cwd, rule=None)
            return CONTINUE
        if not path.startswith("/"):
            base = cwd if arguments[0] == linux.AT_FDCWD else folder_of(pid, arguments[0])
            path = f"{base}/{path}" if path else base
        for own in ("/proc/self/", "/proc/thread-self/", "/dev/"):
            if path.startswith((own + "fd/", own + "exe")):
                try:
                    path = os.readlink(f"/proc/{pid}/{path[len(own) :]}")
                except FileNotFoundError:
                    return errno.ENOENT
        paths = self._spellings(path)
        if not paths:
            return CONTINUE  # one try of a search along PATH
        words = self._memory.strings(pid, arguments[2])
        if [path, *words[1:]] in self._watched.probes:
            return CONTINUE
        callers = Callers(pid, self._stop_at)
        judge = self._watched.judge
        is_plain = self._is_of_no_interest(paths)
        if is_plain and path == paths[0] and not any(map(judge.path_policy.agent_can_write, paths)):
            self._plain[path] = judge
        start = Start(paths, words, cwd, environment, callers, self._watched.was_foreseen)
        ruling = ALLOWED if is_plain and not preloads else ruling_on(start, judge)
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
        return names[-1] not in MULTI_CALL and all(map(self._watched.judge.is_indifferent_to, names))

    def _spellings(self, path: str) -> list[str]:
        """`path` and each link's target on the way to the file. Empty if there is no such file."""
        files = self._watched.judge.path_policy.files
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

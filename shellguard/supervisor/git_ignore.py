"""Makes git ignore the hidden files that it does not track, as well as all that it would ignore anyway.

Only `core.excludesFile` can say so from outside a repository, and there is only one of those. So each repository that
holds a hidden file gets a copy of its own with that file added, through a config file that commands include.
"""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from shellguard.policy.git.index import git_program
from shellguard.policy.git.repositories import Repository, Unstaged
from shellguard.policy.git.settings import escaped, including, quoted
from shellguard.policy.rules.paths import PathPolicy
from shellguard.sandbox.views import FileView
from shellguard.system import cache, locations, processes

HiddenFiles = Mapping[Repository, list[str]]


class _Written(Struct, frozen=True):
    hidden: HiddenFiles
    sources: list[str]  # the files whose change would change it
    stamp: object
    path: str  # as commands name it


def _as_lines(lines: list[str]) -> bytes:
    return os.fsencode("\n".join(lines) + "\n")


class GitIgnore:
    """Any thread may use it."""

    def __init__(self, path_policy: PathPolicy, unstaged: Unstaged, files: FileView) -> None:
        self._path_policy = path_policy
        self._unstaged = unstaged
        self._files = files
        self._untracked: tuple[HiddenFiles, HiddenFiles] = {}, {}  # the last hidden files, and those of them to ignore
        self._name = "git-" + os.urandom(4).hex()
        self._lock = threading.Lock()
        self._written: dict[frozenset[tuple[str, str]], _Written] = {}

    def variables(self, hidden: HiddenFiles, environment: Mapping[str, str], *, has_gate: bool) -> dict[str, str]:
        """What to add to a command's environment."""
        if has_gate:  # which can give git back the entry of a file that it has tracked
            with self._lock:
                if self._untracked[0] is not hidden:
                    self._untracked = hidden, {r: paths for r in hidden if (paths := self._never_tracked(r, hidden[r]))}
                hidden = self._untracked[1]
        if not hidden:
            return {}
        own = {n: v for n, v in environment.items() if n.startswith("GIT_CONFIG") or n in ("HOME", "XDG_CONFIG_HOME")}
        key = frozenset(own.items())
        with self._lock:
            written = self._written.get(key)
            if written is None or written.hidden != hidden or cache.stamp(written.sources) != written.stamp:
                written = self._written[key] = self._write(f"{self._name}-{hash(key):x}", hidden, own)
        return including(written.path, own)

    def _never_tracked(self, repository: Repository, paths: list[str]) -> list[str]:
        names = {repository.name_of(path): path for path in paths}
        staged = repository.entries(self._path_policy.hidden)
        known = self._unstaged.origins(repository, names.keys() - staged.keys(), staged) | staged
        return [path for name, path in names.items() if name not in known]

    def _write(self, name: str, hidden: HiddenFiles, environment: dict[str, str]) -> _Written:
        config_home = locations.xdg(environment, "XDG_CONFIG_HOME", ".config")
        sources = [locations.home(environment) + "/.gitconfig", config_home + "/git/config"]
        sections = []
        for number, (repository, paths) in enumerate(hidden.items()):
            excludes_file, patterns = self._excludes(repository, environment, config_home + "/git/ignore")
            sources += [excludes_file, repository.git_dir + "/config"]
            names = [repository.name_of(path) for path in paths if "\n" not in path]
            lines = [patterns, *("/" + escaped(each, "*?[ ") for each in names)]
            ignore = self._files.share(f"{name}-{number}.ignore", _as_lines(lines))
            config = self._files.share(f"{name}-{number}", _as_lines(["[core]", f"excludesFile = {quoted(ignore)}"]))
            condition = "gitdir:" + escaped(repository.git_dir, "*?[").replace("\n", "?")
            sections.append(f"[includeIf {quoted(condition)}]\npath = {quoted(config)}")
        return _Written(hidden, sources, cache.stamp(sources), self._files.share(name, _as_lines(sections)))

    def _excludes(self, repository: Repository, environment: dict[str, str], default: str) -> tuple[str, str]:
        """The file that git would use there, and its patterns."""
        git = git_program(outside=self._path_policy.project)
        argv = [git, "config", "--show-scope", "-z", "--path", "--get", "core.excludesFile"]
        answer = b""
        with suppress(OSError, subprocess.TimeoutExpired):
            answer = subprocess.run(
                argv, env=environment, cwd=repository.root, input=b"", capture_output=True, timeout=5
            ).stdout
        scope, named, _ = os.fsdecode(answer).split("\0") if answer else ("global", default, "")
        path = os.path.join(repository.root, named)
        # An agent can write a repository's settings and links, and must not get a secret copied for it that way.
        if scope in ("local", "worktree") or self._path_policy.agent_can_write(path):
            return path, self._path_policy.files.script(path) or ""
        return path, os.fsdecode(processes.read(path))

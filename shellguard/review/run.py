"""One review run's folder: the copy, its baseline, the patch and `status.json`."""

from __future__ import annotations

import fcntl
import json
import os
import stat
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from shellguard.analysis.values import escape_glob
from shellguard.audit.sinks import timestamp
from shellguard.policy.model import Policy
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.sources import Request
from shellguard.protocol import folders
from shellguard.review.baseline import Baseline
from shellguard.review.changes import Changes
from shellguard.review.collecting import Collector, Omission, StartState, permissions
from shellguard.review.copying import copy_files
from shellguard.review.listing import Listing, TrackedInProject, ignored_build_folders, list_tree
from shellguard.review.patch import write_patch
from shellguard.system import locations
from shellguard.system.errors import ShellguardError
from shellguard.system.files import remove_tree
from shellguard.system.messages import first_few
from shellguard.system.paths import is_within
from shellguard.system.redaction import redact_words
from shellguard.system.transactions.operations import Receipt

VERSION = 1


def runs_folder(policy: Policy, request: Request) -> str:
    named = policy.review.runs_dir
    named = locations.at_home(named, request.home)
    folder = os.path.realpath(
        os.path.join(request.project, named) if named else os.path.join(request.state_dir, "runs")
    )
    if named and is_within(folder, request.project):
        raise ShellguardError(f"{policy.origin('review.runs_dir')}: review.runs_dir must lie outside the project")
    return folder


class Run:
    def __init__(self, folder: str, status: dict[str, Any]) -> None:
        self.folder = folder
        self.status = status
        self.worktree = folder + "/worktree"
        self.patch = folder + "/changes.patch"
        self.baseline = Baseline(folder + "/baseline.git", self.worktree, status["project_root"])
        self.layers = folder + "/layers"
        self.notices: list[str] = []  # about the copy, for the user
        self._summary = folder + "/git-status.txt"

    @cached_property
    def start_state(self) -> StartState:
        with suppress(FileNotFoundError), open(self.folder + "/start.json") as file:
            return msgspec.convert(json.load(file), StartState)
        return StartState()

    @classmethod
    def start(
        cls, parent: str, path_policy: PathPolicy, command: list[str], progress: Callable[[int, int], None]
    ) -> Run:
        """Copy the project. The run counts as going on for as long as this process lives."""
        identifier = time.strftime("%Y%m%d-%H%M%S-") + os.urandom(2).hex()
        folder = locations.make_private_dir(os.path.join(parent, identifier))
        folders.lock(folder)
        status = {
            "version": VERSION, "id": identifier, "project_root": path_policy.project, "backend": None, "engine": None,
            "image": None, "command": redact_words(command), "exit_code": None, "patch_path": folder + "/changes.patch",
            "started_at": timestamp(), "ended_at": None, "applied_at": None, "files_changed": None,
            "exclude": path_policy.policy.review.exclude,
        }  # fmt: skip
        run = cls(folder, status)

        def is_hidden(path: str) -> bool:
            is_secret = bool(path_policy.notable_names(path.rpartition("/")[2]) and path_policy.hiding(path))
            return is_secret or path == parent

        try:
            run._copy(is_hidden, progress)
            locations.write_atomically(folder + "/status.json", _encoded(status))
        except BaseException as error:
            remove_tree(folder)
            if isinstance(error, OSError | ShellguardError):
                raise ShellguardError(f"cannot copy the project to {folder}, so nothing ran: {error}") from None
            raise
        return run

    def _copy(self, is_hidden: Callable[[str], bool], progress: Callable[[int, int], None]) -> None:
        project = self.status["project_root"]
        tracked = TrackedInProject(project)
        listing = list_tree(
            project, self.status["exclude"], tracked, build_folders=ignored_build_folders(project), is_hidden=is_hidden
        )
        os.mkdir(self.worktree)
        self.baseline.create(copy_files(project, self.worktree, listing, progress))
        with open(self.worktree + "/.git/info/exclude", "w", errors="surrogateescape") as file:
            file.writelines(f"/{path}\n" for path in listing.dependencies if path not in listing.partly_listed)
        start = msgspec.to_builtins(_start_state(self.worktree, listing))
        locations.write_atomically(self.folder + "/start.json", _encoded(start))
        for omission, paths in ((Omission.UNREADABLE, listing.unreadable), (Omission.SPECIAL, listing.special)):
            self.notices += [f"the copy leaves out {omission.value}: {first_few(paths)}"] if paths else []
        if tracked.failures and (listing.generated or listing.partly_listed):
            failure = tracked.failures[0]
            self.notices.append(f"the copy may lack tracked files in build and dependency folders. Git said: {failure}")

    def reload(self) -> None:
        with open(self.folder + "/status.json") as file:
            self.status = json.load(file)

    def save(self, **changes: Any) -> None:
        self.reload()  # another process may have collected or applied the run
        self.status |= changes
        locations.write_atomically(self.folder + "/status.json", _encoded(self.status))

    def request_in_copy(self, request: Request) -> Request:
        """The same policy, with the copy at its real path as the project."""
        original = {"id": "review-original", "paths": [escape_glob(request.project)], "reason": "This is a review run."}
        original["instead"] = f"Work in the copy, {self.worktree}."
        options = {**request.options, "filesystem.deny_write": ([original], "--review")}
        return replace(request, project=self.worktree, original=request.project, options=options)

    def directory_in_copy(self, cwd: str) -> str:
        directory = os.path.normpath(os.path.join(self.worktree, os.path.relpath(cwd, self.status["project_root"])))
        return directory if is_within(directory, self.worktree) and os.path.isdir(directory) else self.worktree

    def is_running(self) -> bool:
        return folders.is_held(self.folder)

    @property
    def state(self) -> str:
        if self.status["applied_at"]:
            return "applied"
        if self.status["ended_at"] is None:
            return "running" if self.is_running() else "killed"
        return f"exit {self.status['exit_code']}"

    def layer(self, dependency: str) -> str:
        """Where the writes to a dependency folder go, while the run lasts."""
        return f"{self.layers}/top/{self.start_state.dependencies.index(dependency)}"

    @contextmanager
    def _scratch(self) -> Iterator[str]:
        """An empty folder, and the sole right to the baseline. What a kill left there is cleared by the next use."""
        path = self.folder + "/scratch"
        with open(self.folder + "/baseline.git/HEAD") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            remove_tree(path)
            os.mkdir(path)
            try:
                yield path
            finally:
                remove_tree(path)

    def collect(self) -> None:
        """Write the patch and the lists of changes for the copy as it is now."""
        with self._scratch() as scratch:
            collector = Collector(self.baseline, self.worktree, self.status["project_root"], self.start_state)
            omitted = collector.collect(self.status["exclude"])
            omitted[Omission.GENERATED] += self._written_dependencies()
            omitted[Omission.HISTORY] += [".git"] if self._has_new_history() else []
            changes = Changes(self.baseline)
            with open(scratch + "/patch", "wb") as file:
                write_patch(changes, file, scratch)
            with suppress(FileNotFoundError):
                os.unlink(self._summary)  # written last, so that a patch which is newer has been edited
            os.replace(file.name, self.patch)
            ignored = sorted(omitted[Omission.IGNORED])
            left_out = {omission.value: sorted(paths) for omission, paths in omitted.items() if paths}
            locations.write_atomically(self.folder + "/left-out.json", _encoded(left_out))
            self.save(files_changed=len(changes.all), files_ignored=len(ignored))
            marked = "".join(f"!!\t{json.dumps(path)[1:-1]}\n" for path in ignored)
            locations.write_atomically(self._summary, changes.describe("--name-status") + marked.encode())

    def is_patch_edited(self) -> bool:
        with suppress(FileNotFoundError):
            return os.stat(self.patch).st_mtime_ns > os.stat(self._summary).st_mtime_ns
        return False

    def _written_dependencies(self) -> list[str]:
        layers = {path: self.layer(path) for path in self.start_state.dependencies}
        return [
            path + "/"
            for path, top in layers.items()
            if os.path.isdir(top) and (not os.access(top, os.R_OK) or os.listdir(top))
        ]

    def _has_new_history(self) -> bool:
        """By the sizes of the reflogs, since running git in the copy's repository is not safe."""
        return bool(_file_sizes(self.worktree + "/.git/logs") - _file_sizes(self.folder + "/baseline.git/logs"))

    def left_out(self) -> dict[str, list[str]]:
        """What the run did that is not in the patch: paths, by the reason."""
        with suppress(FileNotFoundError), open(self.folder + "/left-out.json") as file:
            return dict(json.load(file))
        return {}

    @contextmanager
    def changes(self) -> Iterator[tuple[Changes, str]]:
        """What the patch does, also if the user has edited it, and a scratch folder."""
        with self._scratch() as scratch:
            is_as_collected = all(map(os.path.exists, (self.patch, self._summary))) and not self.is_patch_edited()
            baseline = self.baseline if is_as_collected else self.baseline.with_patch(self.patch, scratch + "/index")
            yield Changes(baseline), scratch

    def receipt(self) -> Receipt:
        """Marks the run as applied."""
        return Receipt(self.folder + "/status.json", _encoded(self.status | {"applied_at": timestamp()}))


def _encoded(data: object) -> bytes:
    return json.dumps(data, indent=2).encode() + b"\n"


def _file_sizes(root: str) -> set[tuple[str, int]]:
    sizes = set()
    with suppress(OSError):
        for folder, _, names, descriptor in os.fwalk(root):  # which follows no link, even at the root
            sizes |= {(f"{folder[len(root) :]}/{name}", os.lstat(name, dir_fd=descriptor).st_size) for name in names}
    return sizes


def _start_state(worktree: str, listing: Listing) -> StartState:
    modes = {}
    for path in set(listing.files).difference(listing.unreadable):
        if stat.S_ISREG(mode := os.lstat(f"{worktree}/{path}").st_mode):
            modes[path] = permissions(mode)
    usual = statistics.mode(modes.values()) if modes else None
    unusual = {path: mode for path, mode in modes.items() if mode != usual}
    return StartState(listing.partly_listed, listing.empty, listing.dependencies, unusual, usual)


def stored_runs(parent: str) -> Iterator[Run]:
    """Newest first."""
    runs = []
    for name in os.listdir(parent) if os.path.isdir(parent) else ():
        with (
            suppress(OSError, ValueError, KeyError, TypeError),
            open(os.path.join(parent, name, "status.json")) as file,
        ):
            status = json.load(file)
            if status["version"] == VERSION and status["started_at"]:
                runs.append(Run(os.path.join(parent, name), status))
    return iter(sorted(runs, key=lambda run: run.status["started_at"], reverse=True))

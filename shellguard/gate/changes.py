"""Watches the calls that change files. Mounts guard what exists; this guards the protected paths that do not."""

from __future__ import annotations

import errno
import os
from functools import partial

from msgspec.structs import replace

from shellguard import processes
from shellguard.analysis.files import is_within
from shellguard.analysis.grammar import read
from shellguard.gate.events import CONTINUE, RETRY_ORIGIN, Answer, Substitute, Watched
from shellguard.gate.filters import WRITE_FLAGS, Where
from shellguard.gate.guarding import PASSES, weigh_access, weigh_change
from shellguard.gate.memory import Memory
from shellguard.gate.paths import Paths
from shellguard.policy.places import DOTENV, Places
from shellguard.policy.verdict import Ruling
from shellguard.sandbox import linux

_WRITES = sum(WRITE_FLAGS)


class Changes:
    def __init__(self, watched: Watched, memory: Memory) -> None:
        self._watched = watched
        self._memory = memory
        self._has_mounts = watched.has_mounts
        self._adopt(watched.judge.places)

    def _adopt(self, places: Places) -> None:
        self._places = places
        self._paths = Paths(places, self._memory, has_mounts=self._has_mounts)
        self._audited = places.policy.audit.files
        # Outside the writable places, Landlock itself hides what is hidden.
        self._unwatched = () if self._audited == "all" else places.unwritable_system

    def _locate(self, pid: int, where: Where, arguments: list[int], follows: bool = False) -> tuple[str, bool]:
        folder, name = where
        spelt = self._memory.string(pid, arguments[name])
        return self._paths.locate(pid, spelt, linux.AT_FDCWD if folder is None else arguments[folder], follows)

    def judge(self, pid: int, call: tuple[str, tuple[Where, ...]], arguments: list[int]) -> Answer:
        if self._watched.judge.places is not self._places:
            self._adopt(self._watched.judge.places)
        action, wheres = call
        flags = 0
        if action in ("open", "open2"):
            flags = arguments[wheres[0][1] + 1]
            flags = flags if action == "open" else int.from_bytes(self._memory.read(pid, flags, 8), "little")
            if not flags & _WRITES:
                return self._read(pid, wheres[0], arguments, flags)
            action = "write"
        path, is_plain = self._locate(pid, wheres[0], arguments, action in ("write", "chmod"))
        if is_plain and path and action in ("write", "delete"):  # nearly every call
            if self._audited != "off":
                self._watched.changed(action, path)
            return CONTINUE
        if action in ("rename", "rename2", "link"):
            source, is_source_plain = self._locate(pid, wheres[1], arguments, action == "link")
            if action == "link":
                return self._change(pid, action, path, source, is_plain and is_source_plain)
            swaps = action == "rename2" and bool(arguments[4] & linux.RENAME_EXCHANGE)
            return self._rename(pid, path, source, is_plain and is_source_plain, swaps)
        if action == "symlink":
            self._paths.forget_folders()
            return self._change(pid, action, path, self._memory.string(pid, arguments[0]), False)
        if action == "mkdir" and _was_made_for_retry(path, self._places):
            return 0
        if action in ("mkdir", "delete") and not is_plain and self._places.files.exists(path) == (action == "mkdir"):
            return CONTINUE  # it will fail on its own
        return self._change(pid, action, path, "", is_plain, creates=bool(flags & os.O_EXCL))

    def _read(self, pid: int, where: Where, arguments: list[int], flags: int) -> Answer:
        if flags & os.O_DIRECTORY or (self._has_mounts and self._audited != "all"):
            return CONTINUE
        folder, name = where
        spelt = self._memory.string(pid, arguments[name])
        if spelt.startswith(self._unwatched) and "/.." not in spelt:
            return CONTINUE
        path, is_plain = self._paths.locate(pid, spelt, linux.AT_FDCWD if folder is None else arguments[folder], True)
        if not path or not (is_plain or self._places.files.exists(path)):
            return CONTINUE
        answer, ruling = PASSES if is_plain else weigh_access(self._watched, path, writes=False)
        if ruling is None:
            if self._audited == "all":
                self._watched.changed("read", path)
            return CONTINUE
        self._refuse(pid, "read", path, "", ruling)
        if not self._has_mounts and is_within(path, self._places.project) and os.path.isfile(path):
            return partial(_empty_file, flags)  # as under bwrap. Vite, for one, dies of an unreadable .env
        return answer

    def _rename(self, pid: int, path: str, source: str, is_plain: bool, swaps: bool) -> int:
        self._paths.forget_folders()
        if not path:
            return CONTINUE
        if not self._has_mounts and _crosses(source, path, self._places.project):
            return errno.EXDEV  # as between mounts. `mv` then copies, and so takes no hidden file along
        outcome = PASSES if is_plain else weigh_change(self._watched, pid, "rename", path, source)
        if swaps and not is_plain and outcome == PASSES:
            outcome = weigh_change(self._watched, pid, "rename", source, path)
        answer, ruling = outcome
        if ruling is not None:
            self._refuse(pid, "rename", path, source, ruling)
            return answer
        for folder in (path, source):
            self._places.authorship.forget_beneath(folder)
        if not is_plain and not swaps:
            _note_author(pid, path, self._places)
        self._audit("rename", path, source)
        return answer

    def _change(self, pid: int, action: str, path: str, source: str, is_plain: bool, *, creates: bool = False) -> int:
        if not path:
            return CONTINUE
        answer, ruling = PASSES if is_plain else weigh_change(self._watched, pid, action, path, source)
        if ruling is not None:
            self._refuse(pid, action, path, source, ruling, creates=creates)
            return answer
        if not is_plain and action in ("write", "chmod"):
            _note_author(pid, path, self._places)
        self._audit(action, path, source)
        return answer

    def _audit(self, action: str, path: str, source: str) -> None:
        if self._audited == "off":
            return
        if source:
            self._watched.record("file", action=action, path=path, verdict="allow", source=source)
        else:
            self._watched.changed(action, path)

    def _refuse(self, pid: int, action: str, path: str, source: str, ruling: Ruling, *, creates: bool = False) -> None:
        """A note usually waits for the command to fail. Git and the tools that call it carry on, so these do not."""
        self._watched.record("file", action=action, path=path, verdict="deny", rule=ruling.rule)
        if source == path + ".lock":
            self._watched.refuse(f"a change of {path}", ruling, [])
        elif (action == "delete" or creates) and _is_checking_out(pid, path, self._places):
            name = os.path.relpath(path, self._places.project)
            way_back = f"`git add {name}` lets git go back to where it was. Ask the user to run this command."
            instead = f"Git goes on and leaves the file as it was, so do not commit it. {way_back}"
            self._watched.refuse(f"git's update of {name}", replace(ruling, instead=instead), [])
        else:
            self._watched.blocked("create" if creates else action, path, ruling)


def _was_made_for_retry(path: str, places: Places) -> bool:
    """Whether a folder exists only so that there was something to mount."""
    return places.policy.origin("filesystem.allow_write", path) == RETRY_ORIGIN and not os.listdir(path)


def _crosses(source: str, target: str, project: str) -> bool:
    """Whether a rename would carry a folder into or out of the project."""
    is_across = is_within(source, project) != is_within(target, project)
    return is_across and (os.path.isdir(source) or os.path.isdir(target))


def _empty_file(flags: int) -> Substitute:
    return Substitute(os.open(os.devnull, os.O_RDONLY), None, flags & os.O_CLOEXEC)


def _is_checking_out(pid: int, path: str, places: Places) -> bool:
    if not is_within(path, places.project) or "/.git/" in path or not places.protecting(path):
        return False
    reading = read(processes.arguments(pid))
    return reading.program == "git" and not {"rm", "mv", "clean", "worktree"} & set(reading.subcommands)


def _note_author(pid: int, path: str, places: Places) -> None:
    if not any(group.id == DOTENV for group in places.hidden.groups(path)):
        return
    is_new = not os.path.lexists(path)
    if is_new and read(processes.arguments(pid)).program != "git":
        places.suspect(path)
    if is_new or not places.hiding(path):
        places.authorship.note(path)

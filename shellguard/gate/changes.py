"""Watches the calls that change files. Mounts guard what exists; this guards the protected paths that do not."""

from __future__ import annotations

import errno
import os
import struct
from functools import partial

from msgspec.structs import replace

from shellguard import processes
from shellguard.analysis.files import is_within
from shellguard.analysis.grammar import read
from shellguard.gate.calls import FileCall, PathArgument
from shellguard.gate.commits import is_ref, weigh_commit
from shellguard.gate.events import CONTINUE, RETRY_ORIGIN, Answer, Substitute, Watched
from shellguard.gate.filters import WRITE_FLAGS
from shellguard.gate.guarding import PASSES, Moves, weigh_access, weigh_change
from shellguard.gate.indexes import Indexes
from shellguard.gate.masks import Masks, git_command
from shellguard.gate.memory import Memory
from shellguard.gate.paths import Paths
from shellguard.policy.places import DOTENV, Places
from shellguard.policy.verdict import Ruling
from shellguard.sandbox import linux

_WRITES = sum(WRITE_FLAGS)
_OPEN_HOW = struct.Struct(linux.OPEN_HOW)


class Changes:
    def __init__(self, watched: Watched, memory: Memory) -> None:
        self._watched = watched
        self._memory = memory
        self._has_mounts = watched.has_mounts
        self._masks = Masks(watched)
        self._indexes = Indexes(watched, self._masks)
        self._moves = Moves(watched)
        self._adopt(watched.judge.places)

    def _adopt(self, places: Places) -> None:
        self._places = places
        self._paths = Paths(places, self._memory, has_mounts=self._has_mounts)
        self._audited = places.policy.audit.files
        self._judges_every_read = self._audited == "all" or self._watched.may_lack_masks
        # Outside the writable places, Landlock itself hides what is hidden.
        self._unwatched = () if self._audited == "all" or self._has_mounts else places.unwritable_system

    def _name(self, pid: int, where: PathArgument, arguments: list[int]) -> str:
        return (
            self._memory.string(pid, arguments[where.name]) if where.name is not None and arguments[where.name] else ""
        )

    def judge(self, pid: int, call: FileCall, arguments: list[int]) -> Answer:
        if self._watched.judge.places is not self._places:
            self._adopt(self._watched.judge.places)
        action = call.action
        flags = 0 if call.flags is None else arguments[call.flags]
        if action == "open":
            return self._open(pid, call, arguments, flags)
        follows = call.follows and not flags & linux.AT_SYMLINK_NOFOLLOW
        spelt = self._name(pid, call.target, arguments)
        if not spelt and action not in ("chmod", "attributes"):
            return CONTINUE  # only those take the file of a descriptor
        path, is_plain = self._paths.locate(pid, spelt, _folder(call.target, arguments), follows)
        if call.source:
            follows = action == "link" and bool(flags & linux.AT_SYMLINK_FOLLOW)
            spelt = self._name(pid, call.source, arguments)
            source, is_source_plain = self._paths.locate(pid, spelt, _folder(call.source, arguments), follows)
            if action == "link":
                return self._change(pid, action, path, source, is_plain and is_source_plain)
            return self._rename(pid, path, source, is_plain and is_source_plain, bool(flags & linux.RENAME_EXCHANGE))
        if action == "symlink":
            self._paths.forget_folders()
            return self._change(pid, action, path, self._memory.string(pid, arguments[0]), False)
        if action == "mkdir" and _was_made_for_retry(path, self._places):
            return 0
        if action in ("mkdir", "delete") and not is_plain and self._paths.exists(path) == (action == "mkdir"):
            return CONTINUE  # it will fail on its own
        if call.target.name is None and not is_plain and self._places.hiding(path):
            action = "attributes"  # only the process that has made a hidden file has it open
        return self._change(pid, action, path, "", is_plain)

    def _open(self, pid: int, call: FileCall, arguments: list[int], flags: int) -> Answer:
        spelt = self._name(pid, call.target, arguments)
        if call.number == linux.SYS_OPENAT2:
            flags, _, resolving = _OPEN_HOW.unpack(self._memory.read(pid, flags, _OPEN_HOW.size))
            spelt = spelt.lstrip("/") if resolving & linux.RESOLVE_IN_ROOT else spelt
        if not spelt:
            return CONTINUE
        if not flags & _WRITES:
            return self._read(pid, spelt, _folder(call.target, arguments), flags)
        creates = bool(flags & os.O_CREAT and flags & os.O_EXCL)
        follows = not creates and not flags & os.O_NOFOLLOW
        path, is_plain = self._paths.locate(pid, spelt, _folder(call.target, arguments), follows)
        return self._change(pid, "write", path, "", is_plain, creates=creates)

    def _read(self, pid: int, spelt: str, folder: int, flags: int) -> Answer:
        name = spelt.rpartition("/")[2]
        if flags & os.O_DIRECTORY or (spelt.startswith(self._unwatched) and "/.." not in spelt):
            return CONTINUE
        if not (self._judges_every_read or name == "index" or self._places.notable_names(name)):
            return CONTINUE
        path, is_plain = self._paths.locate(pid, spelt, folder, not flags & os.O_NOFOLLOW)
        if not path or not (is_plain or self._paths.exists(path)):
            return CONTINUE
        is_link = not is_plain and flags & os.O_NOFOLLOW and self._places.files.resolve(path) != path
        answer, ruling = PASSES if is_plain or is_link else weigh_access(self._watched, path, writes=False)
        if ruling is None:
            if self._audited == "all":
                self._watched.changed("read", path)
            return self._indexes.reading(pid, path, flags) if name == "index" else CONTINUE
        self._refuse(pid, "read", path, "", ruling)
        if not self._places.hiding(path) or not os.path.isfile(path):
            return answer
        if git_command(pid) is not None and self._places.is_writable(path):
            return self._indexes.reading_hidden(pid, path, flags)
        if self._watched.hides(path) and (self._has_mounts or is_within(path, self._places.project)):
            return partial(_empty_file, flags)  # as under a mask. Vite, for one, dies of an unreadable .env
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
        if outcome == PASSES:
            outcome = self._moves.weigh(source, path, swaps=swaps)
        answer, ruling = outcome
        if ruling is not None:
            self._refuse(pid, "rename", path, source, ruling)
            return answer
        if source == path + ".lock" and answer == CONTINUE:
            if not is_ref(path):
                self._indexes.replacing(pid, path)
            elif ruling := weigh_commit(self._watched, self._masks, pid, path):
                self._refuse(pid, "rename", path, source, ruling)
                return errno.EPERM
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
        if not is_plain and action in ("write", "chmod", "attributes"):
            _note_author(pid, path, self._places)
        self._audit(action, path, source)
        return answer

    def _audit(self, action: str, path: str, source: str) -> None:
        if self._audited == "off" or action == "attributes":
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
            way_back = way_back if self._places.protecting(path) else "Ask the user to bring it up to date."
            instead = f"The file stays as it was, so do not commit it, and see what git has left half done. {way_back}"
            self._watched.refuse(f"git's update of {name}", replace(ruling, instead=instead), [])
        else:
            self._watched.blocked("create" if creates else action, path, ruling)


def _folder(where: PathArgument, arguments: list[int]) -> int:
    return linux.AT_FDCWD if where.folder is None else arguments[where.folder]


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
    if not is_within(path, places.project) or "/.git/" in path or not (places.protecting(path) or places.hiding(path)):
        return False
    reading = read(processes.arguments(pid))
    return reading.program == "git" and not {"rm", "mv", "clean", "worktree"} & set(reading.subcommands)


def _note_author(pid: int, path: str, places: Places) -> None:
    if not any(group.id == DOTENV for group in places.hidden.groups(path)):
        return
    is_new = not os.path.lexists(path)
    if is_new and git_command(pid) is None:
        places.suspect(path)
    if is_new or not places.hiding(path):
        places.authorship.note(path)

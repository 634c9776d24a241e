"""Watches the calls that change files. Mounts guard what exists; this guards the protected paths that do not."""

from __future__ import annotations

import errno
import os
import struct
from functools import partial

from msgspec.structs import replace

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
from shellguard.policy.rules.paths import DOTENV, PathPolicy
from shellguard.policy.verdict import Ruling
from shellguard.system import linux, processes
from shellguard.system.paths import is_within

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
        self._adopt(watched.judge.path_policy)

    def _adopt(self, path_policy: PathPolicy) -> None:
        self._path_policy = path_policy
        self._paths = Paths(path_policy, self._memory, has_mounts=self._has_mounts)
        self._audited = path_policy.policy.audit.files
        self._judges_every_read = self._audited == "all" or self._watched.may_lack_masks
        # Outside the writable places, Landlock itself hides what is hidden.
        self._unwatched = () if self._audited == "all" or self._has_mounts else path_policy.unwritable_system

    def _name(self, pid: int, where: PathArgument, arguments: list[int]) -> str:
        return (
            self._memory.string(pid, arguments[where.name]) if where.name is not None and arguments[where.name] else ""
        )

    def judge(self, pid: int, call: FileCall, arguments: list[int]) -> Answer:
        if self._watched.judge.path_policy is not self._path_policy:
            self._adopt(self._watched.judge.path_policy)
        action = call.action
        flags = 0 if call.flags is None else arguments[call.flags]
        if action == "open":
            return self._open(pid, call, arguments, flags)
        follows = call.follows and not flags & linux.AT_SYMLINK_NOFOLLOW
        raw_path = self._name(pid, call.target, arguments)
        if not raw_path and action not in ("chmod", "attributes"):
            return CONTINUE  # only those take the file of a descriptor
        path, is_plain = self._paths.locate(pid, raw_path, _folder(call.target, arguments), follows)
        if call.source:
            follows = action == "link" and bool(flags & linux.AT_SYMLINK_FOLLOW)
            raw_path = self._name(pid, call.source, arguments)
            source, is_source_plain = self._paths.locate(pid, raw_path, _folder(call.source, arguments), follows)
            if action == "link":
                return self._change(pid, action, path, source, is_plain and is_source_plain)
            return self._rename(pid, path, source, is_plain and is_source_plain, bool(flags & linux.RENAME_EXCHANGE))
        if action == "symlink":
            self._paths.forget_folders()
            return self._change(pid, action, path, self._memory.string(pid, arguments[0]), False)
        if action == "mkdir" and _was_made_for_retry(path, self._path_policy):
            return 0
        if action in ("mkdir", "delete") and not is_plain and self._paths.exists(path) == (action == "mkdir"):
            return CONTINUE  # it will fail on its own
        if call.target.name is None and not is_plain and self._path_policy.hiding(path):
            action = "attributes"  # only the process that has made a hidden file has it open
        return self._change(pid, action, path, "", is_plain)

    def _open(self, pid: int, call: FileCall, arguments: list[int], flags: int) -> Answer:
        raw_path = self._name(pid, call.target, arguments)
        if call.number == linux.SYS_OPENAT2:
            flags, _, resolving = _OPEN_HOW.unpack(self._memory.read(pid, flags, _OPEN_HOW.size))
            raw_path = raw_path.lstrip("/") if resolving & linux.RESOLVE_IN_ROOT else raw_path
        if not raw_path:
            return CONTINUE
        if not flags & _WRITES:
            return self._read(pid, raw_path, _folder(call.target, arguments), flags)
        creates = bool(flags & os.O_CREAT and flags & os.O_EXCL)
        follows = not creates and not flags & os.O_NOFOLLOW
        path, is_plain = self._paths.locate(pid, raw_path, _folder(call.target, arguments), follows)
        return self._change(pid, "write", path, "", is_plain, creates=creates)

    def _read(self, pid: int, raw_path: str, folder: int, flags: int) -> Answer:
        name = raw_path.rpartition("/")[2]
        if flags & os.O_DIRECTORY or (raw_path.startswith(self._unwatched) and "/.." not in raw_path):
            return CONTINUE
        if not (self._judges_every_read or name == "index" or self._path_policy.notable_names(name)):
            return CONTINUE
        path, is_plain = self._paths.locate(pid, raw_path, folder, not flags & os.O_NOFOLLOW)
        if not path or not (is_plain or self._paths.exists(path)):
            return CONTINUE
        is_link = not is_plain and flags & os.O_NOFOLLOW and self._path_policy.files.resolve(path) != path
        answer, ruling = PASSES if is_plain or is_link else weigh_access(self._watched, path, writes=False)
        if ruling is None:
            if self._audited == "all":
                self._watched.changed("read", path)
            return self._indexes.reading(pid, path, flags) if name == "index" else CONTINUE
        self._refuse(pid, "read", path, "", ruling)
        if not self._path_policy.hiding(path) or not os.path.isfile(path):
            return answer
        if git_command(pid) is not None and self._path_policy.is_writable(path):
            return self._indexes.reading_hidden(pid, path, flags)
        if self._watched.hides(path) and (self._has_mounts or is_within(path, self._path_policy.project)):
            return partial(_empty_file, flags)  # as under a mask. Vite, for one, dies of an unreadable .env
        return answer

    def _rename(self, pid: int, path: str, source: str, is_plain: bool, swaps: bool) -> int:
        self._paths.forget_folders()
        if not path:
            return CONTINUE
        if not self._has_mounts and _crosses(source, path, self._path_policy.project):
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
            self._path_policy.authorship.forget_beneath(folder)
        if not is_plain and not swaps:
            _note_author(pid, path, self._path_policy)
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
            _note_author(pid, path, self._path_policy)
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
        elif (action == "delete" or creates) and _is_checking_out(pid, path, self._path_policy):
            name = os.path.relpath(path, self._path_policy.project)
            way_back = f"`git add {name}` lets git go back to where it was. Ask the user to run this command."
            way_back = way_back if self._path_policy.protecting(path) else "Ask the user to bring it up to date."
            instead = f"The file stays as it was, so do not commit it, and see what git has left half done. {way_back}"
            self._watched.refuse(f"git's update of {name}", replace(ruling, instead=instead), [])
        else:
            self._watched.blocked("create" if creates else action, path, ruling)


def _folder(where: PathArgument, arguments: list[int]) -> int:
    return linux.AT_FDCWD if where.folder is None else arguments[where.folder]


def _was_made_for_retry(path: str, path_policy: PathPolicy) -> bool:
    """Whether a folder exists only so that there was something to mount."""
    return path_policy.policy.origin("filesystem.allow_write", path) == RETRY_ORIGIN and not os.listdir(path)


def _crosses(source: str, target: str, project: str) -> bool:
    """Whether a rename would carry a folder into or out of the project."""
    is_across = is_within(source, project) != is_within(target, project)
    return is_across and (os.path.isdir(source) or os.path.isdir(target))


def _empty_file(flags: int) -> Substitute:
    return Substitute(os.open(os.devnull, os.O_RDONLY), None, flags & os.O_CLOEXEC)


def _is_checking_out(pid: int, path: str, path_policy: PathPolicy) -> bool:
    if (
        not is_within(path, path_policy.project)
        or "/.git/" in path
        or not (path_policy.protecting(path) or path_policy.hiding(path))
    ):
        return False
    parsed = read(processes.arguments(pid))
    return parsed.program == "git" and not {"rm", "mv", "clean", "worktree"} & set(parsed.subcommands)


def _note_author(pid: int, path: str, path_policy: PathPolicy) -> None:
    if not any(group.id == DOTENV for group in path_policy.hidden.groups(path)):
        return
    is_new = not os.path.lexists(path)
    if is_new and git_command(pid) is None:
        path_policy.suspect(path)
    if is_new or not path_policy.hiding(path):
        path_policy.authorship.note(path)

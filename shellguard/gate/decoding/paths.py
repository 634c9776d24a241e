"""Works out which file a call names, and whether the policy could have anything to say about it."""

from __future__ import annotations

import errno
import os
import re

from msgspec import Struct

from shellguard.analysis.files import Files, RealFiles
from shellguard.gate.decoding.memory import Memory, link_to
from shellguard.gate.terminals import is_terminal
from shellguard.policy.rules.paths import NOT_FILES, PathPolicy
from shellguard.system.paths import is_within

_PROCESS_LINK = re.compile(r"/proc/(?:(\d+)|self|thread-self)(?:/task/\d+)?/(cwd|root|fd/\d+)")
_DESCRIPTORS = {"/dev/fd": "", "/dev/stdin": "/0", "/dev/stdout": "/1", "/dev/stderr": "/2"}
_MAX_FOLDERS = 4096


class NoSuchFileError(Exception):
    """The call is to fail with ENOENT, as it would outside the sandbox."""


class ProcessFiles(RealFiles):
    """Files as one process finds them, through the links in /proc that lead somewhere else for each."""

    def __init__(self, files: Files, pid: int) -> None:
        super().__init__(files.root)
        self._pid = pid
        self.has_passed_proc = False

    def _link(self, path: str) -> str | None:
        if path in _DESCRIPTORS:
            return "/proc/self/fd" + _DESCRIPTORS[path]
        if not (found := _PROCESS_LINK.fullmatch(path)):
            return super()._link(path)
        self.has_passed_proc = True
        link = self.root + path if found[1] else f"/proc/{self._pid}/{found[2]}"  # a number is one of the sandbox's
        try:
            target = os.readlink(link)
            return target if target.startswith("/") and os.stat(link).st_nlink else None  # not a pipe, nor deleted
        except OSError:
            return None


class Location(Struct, frozen=True):
    path: str
    is_plain: bool  # sure to be of no interest to the policy


class _Folder(Struct, frozen=True):
    path: str  # without links, ending in a slash
    is_plain: bool  # writable, and not under a hidden or protected path


class PathResolver:
    """Most calls touch a name that no pattern holds in a folder that was seen before, and need no more thought."""

    def __init__(self, path_policy: PathPolicy, memory: Memory, *, guards_by_file: bool) -> None:
        self.path_policy = path_policy
        self._memory = memory
        self._guards_by_file = guards_by_file
        self._root = path_policy.files.root
        self._folders: dict[str, _Folder] = {}
        self._has_followed_links = False  # on the way to one of those
        self._is_notable = path_policy.notable_names

    def forget_folders(self) -> None:
        self._folders.clear()

    def note_deleted(self, path: str) -> None:
        """A folder may take the place of a link."""
        if self._has_followed_links and os.path.islink(self._root + path):
            self.forget_folders()

    def _folder(self, pid: int, raw_path: str) -> _Folder:
        path_policy, files = self.path_policy, ProcessFiles(self.path_policy.files, pid)
        if len(self._folders) > _MAX_FOLDERS:
            self._folders.clear()
        path = files.resolve(raw_path)
        is_plain = (
            path_policy.is_writable(path)
            and not path_policy.protected.groups(path)
            and not path_policy.hidden.groups(path)
        )
        folder = _Folder(path.rstrip("/") + "/", is_plain and self._is_file(path + "/"))
        if not files.has_passed_proc:
            self._folders[raw_path] = folder
            self._has_followed_links |= path != raw_path
        return folder

    def _is_file(self, path: str) -> bool:
        return not path.startswith(NOT_FILES) or is_within(path, self.path_policy.project)

    def locate(self, pid: int, raw_path: str, descriptor: int, *, follows: bool) -> Location | None:
        """The file that a call names, or None if it is no file.

        `follows` is whether the call goes through a link that the path ends in. No name means the descriptor's file.
        """
        if not raw_path.startswith("/"):
            try:
                base = self._memory.folder(pid, descriptor)
            except OSError as error:
                # A folder can lie deeper than a path can say. A plain name in it leads to nothing that is guarded.
                is_harmless = (
                    "/" not in raw_path and not self._is_notable(raw_path) and (self._guards_by_file or not follows)
                )
                if error.errno == errno.ENAMETOOLONG and is_harmless:
                    return None
                raise
            if not raw_path and base.endswith(" (deleted)") and not os.stat(link_to(pid, descriptor)).st_nlink:
                return None
            raw_path, follows = (f"{base}/{raw_path}", follows) if raw_path else (base, False)
        if raw_path in ("/dev/null", "/dev/tty") or not raw_path.startswith("/"):
            return None
        parent, _, name = raw_path.rstrip("/").rpartition("/")
        folder = self._folders.get(parent) or self._folder(pid, parent)
        path = folder.path + name
        if name in ("", ".", "..") or (follows and self._leads_elsewhere(pid, path)):
            path = ProcessFiles(self.path_policy.files, pid).resolve(path)
        elif folder.is_plain and not self._is_notable(name):
            return Location(path, True)
        is_judged = self._is_file(path) or (not self._root and is_terminal(path))  # a tree of its own has its own
        return Location(path, False) if is_judged else None

    def exists(self, path: str) -> bool:
        """Whether a located path does. A link that leads nowhere counts."""
        return os.path.lexists(self._root + path)

    def _leads_elsewhere(self, pid: int, path: str) -> bool:
        if self._is_file(path) or path.startswith("/dev/shm/"):
            return os.path.islink(self._root + path)
        # A file may be opened again through /proc, and one that git has just replaced has no mount to guard it.
        if not self._guards_by_file:
            return True
        return bool(self.path_policy.protecting(ProcessFiles(self.path_policy.files, pid).resolve(path)))

"""Works out which file a call names, and whether the policy could have anything to say about it."""

from __future__ import annotations

import errno
import os
import re

from msgspec import Struct

from shellguard.analysis.files import Files, RealFiles, is_within
from shellguard.gate.memory import Memory, link_to
from shellguard.policy.places import Places

NOT_FILES = ("/dev/", "/proc/", "/sys/")
_PROCESS_LINK = re.compile(r"/proc/(?:(\d+)|self|thread-self)(?:/task/\d+)?/(cwd|root|fd/\d+)")
_DESCRIPTORS = {"/dev/fd": "", "/dev/stdin": "/0", "/dev/stdout": "/1", "/dev/stderr": "/2"}
_MAX_FOLDERS = 4096


class ProcessFiles(RealFiles):
    """Files as one process finds them, through the links in /proc that lead somewhere else for each."""

    def __init__(self, files: Files, pid: int) -> None:
        super().__init__(getattr(files, "root", ""))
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


class _Folder(Struct, frozen=True):
    path: str  # without links, ending in a slash
    is_plain: bool  # writable, and not under a hidden or protected path


class Paths:
    """Most calls touch a name that no pattern holds in a folder that was seen before, and need no more thought."""

    def __init__(self, places: Places, memory: Memory, *, has_mounts: bool) -> None:
        self.places = places
        self._memory = memory
        self._has_mounts = has_mounts
        self._root = getattr(places.files, "root", "")
        self._folders: dict[str, _Folder] = {}
        self._is_notable = places.notable_names

    def forget_folders(self) -> None:
        self._folders.clear()

    def _folder(self, pid: int, spelt: str) -> _Folder:
        places, files = self.places, ProcessFiles(self.places.files, pid)
        if len(self._folders) > _MAX_FOLDERS:
            self._folders.clear()
        path = files.resolve(spelt)
        is_plain = places.is_writable(path) and not places.protected.groups(path) and not places.hidden.groups(path)
        folder = _Folder(path.rstrip("/") + "/", is_plain and self._is_file(path + "/"))
        if not files.has_passed_proc:
            self._folders[spelt] = folder
        return folder

    def _is_file(self, path: str) -> bool:
        return not path.startswith(NOT_FILES) or is_within(path, self.places.project)

    def locate(self, pid: int, spelt: str, descriptor: int, follows: bool) -> tuple[str, bool]:
        """A call's path, empty if it is no file, and whether it is sure to be of no interest to the policy.

        `follows` is whether the call goes through a link that the path ends in. No name means the descriptor's file.
        """
        if not spelt.startswith("/"):
            try:
                base = self._memory.folder(pid, descriptor)
            except OSError as error:
                # A folder can lie deeper than a path can say. A plain name in it leads to nothing that is guarded.
                is_harmless = "/" not in spelt and not self._is_notable(spelt) and (self._has_mounts or not follows)
                if error.errno == errno.ENAMETOOLONG and is_harmless:
                    return "", True
                raise
            if not spelt and base.endswith(" (deleted)") and not os.stat(link_to(pid, descriptor)).st_nlink:
                return "", True
            spelt, follows = (f"{base}/{spelt}", follows) if spelt else (base, False)
        if spelt in ("/dev/null", "/dev/tty") or not spelt.startswith("/"):
            return "", True
        parent, _, name = spelt.rstrip("/").rpartition("/")
        folder = self._folders.get(parent) or self._folder(pid, parent)
        path = folder.path + name
        if name in ("", ".", "..") or (follows and self._leads_elsewhere(path)):
            path = ProcessFiles(self.places.files, pid).resolve(path)
        elif folder.is_plain and not self._is_notable(name):
            return path, True
        return (path, False) if self._is_file(path) else ("", True)

    def exists(self, path: str) -> bool:
        """Whether a located path does. A link that leads nowhere counts."""
        return os.path.lexists(self._root + path)

    def _leads_elsewhere(self, path: str) -> bool:
        if not self._is_file(path) and not path.startswith("/dev/shm/"):
            return not self._has_mounts  # with mounts, a file that is opened again through /proc keeps its own
        return os.path.islink(self._root + path)

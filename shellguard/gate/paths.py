"""Works out which file a call names, and whether the policy could have anything to say about it."""

from __future__ import annotations

import os
import re

from msgspec import Struct

from shellguard.gate.memory import Memory
from shellguard.policy.places import Places

NOT_FILES = ("/dev/", "/proc/", "/sys/", "pipe:", "socket:", "anon_inode:")
_THROUGH_PROC = re.compile(r"/(?:proc/(?:(\d+)|self|thread-self)|dev)/(cwd|root|fd/\d+)(?=/|$)")
_MAX_FOLDERS = 4096


def past_proc(pid: int, path: str) -> str:
    """What a path such as /proc/self/fd/3/name means to a process. Any other is returned as it is."""
    link = _THROUGH_PROC.match(path)
    return os.readlink(f"/proc/{link[1] or pid}/{link[2]}").rstrip("/") + path[link.end() :] if link else path


class _Folder(Struct, frozen=True):
    path: str  # without links, ending in a slash
    is_plain: bool  # writable, and not under a hidden or protected path


class Paths:
    """Most calls touch a name that no pattern holds in a folder that was seen before, and need no more thought."""

    def __init__(self, places: Places, memory: Memory, *, has_mounts: bool) -> None:
        self.places = places
        self._memory = memory
        self._has_mounts = has_mounts
        self._folders: dict[str, _Folder] = {}
        self._is_notable = places.notable_names

    def forget_folders(self) -> None:
        self._folders.clear()

    def _folder(self, spelt: str) -> _Folder:
        places = self.places
        if len(self._folders) > _MAX_FOLDERS:
            self._folders.clear()
        path = places.files.resolve(spelt or "/")
        is_plain = places.is_writable(path) and not places.protected.groups(path) and not places.hidden.groups(path)
        folder = self._folders[spelt] = _Folder(path.rstrip("/") + "/", is_plain)
        return folder

    def locate(self, pid: int, spelt: str, descriptor: int) -> tuple[str, bool]:
        """A call's path, empty if it is no file, and whether it is sure to be of no interest to the policy."""
        if not spelt.startswith("/"):
            spelt = f"{self._memory.folder(pid, descriptor)}/{spelt}"
        if spelt.startswith(NOT_FILES):
            if self._has_mounts and _THROUGH_PROC.fullmatch(spelt):
                return "", True  # a file that is opened again keeps its mount
            spelt = past_proc(pid, spelt)
            if spelt.startswith(NOT_FILES) or not spelt.startswith("/") or spelt.endswith(" (deleted)"):
                return "", True
        parent, _, name = spelt.rstrip("/").rpartition("/")
        if name in (".", ".."):
            return self.places.files.resolve(spelt), False
        folder = self._folders.get(parent) or self._folder(parent)
        path = folder.path + name
        return path, folder.is_plain and not self._is_notable(name) and (self._has_mounts or not os.path.islink(path))

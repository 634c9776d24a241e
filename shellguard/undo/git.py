"""What undo has to know of the files in a git folder."""

import os
import re
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from shellguard.policy.git.index import scratch_repository
from shellguard.system.errors import ShellguardError
from shellguard.undo.disk import Disk
from shellguard.undo.versions import UNSEEN, Version

_MAX_REF = 4096
_TOP = "objects|lfs|refs|logs|packed-refs|index|info|hooks|rebase-merge|rebase-apply|worktrees"
_PATH = re.compile(rf"(?s)(.*/\.git(?:/modules/.+?(?=/(?:{_TOP})(?:/|$)|/[^/]+$))?(?:/worktrees/[^/]+)?)/(.+)")


class Kind(Enum):
    LOCK = r".*\.lock|gc\.pid"  # never restored
    OBJECT = r"(?:lfs/)?objects/.+"  # never removed, since later commits may need it
    REF = r"refs/.+"
    PACKED_REFS = "packed-refs"
    INDEX = "index"
    # Git rewrites these in passing, so a later change to one is no conflict. The stash's log is the list of stashes.
    TRACE = r"logs/(?!refs/stash$).+|ORIG_HEAD|FETCH_HEAD|AUTO_MERGE|[A-Z]+_EDITMSG|gc\.log|info/refs"
    OTHER = ".*"


_KINDS = re.compile("(?s)" + "|".join(f"(?P<{kind.name}>{kind.value})" for kind in Kind))


class GitFile(Struct, frozen=True):
    git_dir: str
    name: str
    kind: Kind

    @property
    def path(self) -> str:
        return f"{self.git_dir}/{self.name}"

    @property
    def object_id(self) -> str:
        """If it is a loose object."""
        return self.name.removeprefix("objects/").replace("/", "")


def git_file(path: str) -> GitFile | None:
    if "/.git/" not in path or not (found := _PATH.fullmatch(path)):
        return None
    kind = _KINDS.fullmatch(found[2])
    assert kind and kind.lastgroup
    return GitFile(found[1], found[2], Kind[kind.lastgroup])


def common_dir(git_dir: str) -> str:
    """Where its objects and branches are: for a linked worktree, in the main one's git folder."""
    return re.sub(r"/worktrees/[^/]+$", "", git_dir)


def kind_of(path: str) -> Kind | None:
    return file.kind if (file := git_file(path)) else None


def parse_packed_refs(content: bytes) -> dict[str, str]:
    return {name: target for target, name in re.findall(r"(?m)^([0-9a-f]+) (refs/.+)$", os.fsdecode(content))}


def without_ref(packed_refs: bytes, name: str) -> bytes:
    """An annotated tag has a second line."""
    return re.sub(rb"(?m)^[0-9a-f]+ %b\n(?:\^.*\n)?" % re.escape(os.fsencode(name)), b"", packed_refs)


class Refs:
    """Reads what refs point to, since git moves them in and out of `packed-refs`."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._packed: dict[str, tuple[Version, dict[str, str]]] = {}

    def packed(self, git_dir: str) -> dict[str, str]:
        path = git_dir + "/packed-refs"
        version, known = self._disk.version(path), self._packed.get(git_dir)
        if known is None or known[0] != version:
            known = self._packed[git_dir] = version, parse_packed_refs(self._disk.read(path))
        return known[1]

    def completed(self, path: str, version: Version) -> Version:
        """With its `ref`, if the path is one."""
        file = git_file(path)
        if file is None or file.kind is not Kind.REF or version == UNSEEN:
            return version
        if version.is_file:
            return replace(version, ref=os.fsdecode(self._disk.read(path, _MAX_REF)).strip())
        return replace(version, ref=self.packed(file.git_dir).get(file.name, ""))


def stage_the_same(git_dir: str, first: bytes, second: bytes) -> bool:
    """Whether two indexes differ in no more than the times and sizes that `git status` refreshes."""
    if not (first and second) or first[8:12] != second[8:12]:  # the number of entries
        return False
    try:
        with scratch_repository(git_dir, first) as one, scratch_repository(git_dir, second) as other:
            return one.listing() == other.listing()
    except (ShellguardError, OSError):
        return False

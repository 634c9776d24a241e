"""Takes git's refs back by what they point to, since git may have packed them in the meantime."""

import os

from msgspec import Struct

from shellguard.undo.contents import Content, Contents
from shellguard.undo.disk import Disk
from shellguard.undo.git import GitFile, Refs, parse_packed_refs, without_ref
from shellguard.undo.versions import ABSENT, Entry


class RefMove(Struct, frozen=True):
    file: GitFile
    now: str  # empty for one that does not exist
    target: str


class RefPlan:
    def __init__(self, disk: Disk, contents: Contents) -> None:
        self._disk = disk
        self._contents = contents
        self._refs = Refs(disk)
        self.targets: dict[GitFile, str] = {}  # empty for a ref that is not to exist
        self._now: dict[GitFile, str] = {}

    def take_back(self, file: GitFile, entry: Entry) -> bool:
        """False if the ref has moved since."""
        if file not in self.targets:
            self.targets[file] = self._now[file] = self._refs.completed(entry.path, self._disk.version(entry.path)).ref
        current, before, after = self.targets[file], entry.before.ref, entry.after.ref
        if before != after:
            self.targets[file] = before
        return before == after or current in (before, after)

    def moves(self) -> list[RefMove]:
        return [RefMove(file, self._now[file], to) for file, to in self.targets.items() if to != self._now[file]]

    def mend(self, wanted: dict[str, Content]) -> None:
        """Add what it takes for each ref to have its target, where putting the files back does not do that."""
        packs: dict[str, dict[str, str]] = {}
        for file, target in self.targets.items():
            path, packed_path = file.path, file.git_dir + "/packed-refs"
            if file.git_dir not in packs:
                packs[file.git_dir] = parse_packed_refs(self._read(packed_path, wanted))
            loose, packed = os.fsdecode(self._read(path, wanted)).strip(), packs[file.git_dir].get(file.name, "")
            if (loose or packed) == target:
                continue
            wanted[path] = Content.of_bytes(os.fsencode(target) + b"\n") if target else Content(ABSENT)
            if packed and not target:
                wanted[packed_path] = Content.of_bytes(without_ref(self._read(packed_path, wanted), file.name))

    def _read(self, path: str, wanted: dict[str, Content]) -> bytes:
        return self._contents.read(wanted[path]) if path in wanted else self._disk.read(path)

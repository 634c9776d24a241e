"""Which old versions of files an open step has yet to save, and why any of them could not be."""

import os
import stat

from shellguard.system.errors import ShellguardError
from shellguard.system.messages import describe
from shellguard.undo.disk import Disk
from shellguard.undo.recording.saving import NotSavedError, Saver
from shellguard.undo.store import Gap
from shellguard.undo.versions import Entry, Version, inode_in, size_in


class CannotSaveError(ShellguardError):
    """A strict step cannot save something, so the change must not be made."""


class OldVersions:
    """If it `is_strict`, a failure to save raises CannotSaveError. Otherwise it becomes one of the `gaps`."""

    def __init__(self, disk: Disk, *, is_strict: bool) -> None:
        self.is_strict = is_strict
        self.saver: Saver | None = None  # until the step has a folder
        self._disk = disk
        self._wanted: dict[str, bool] = {}  # the stamps of old versions that may yet change, and if each is generated
        self._unwritten: dict[int, str] = {}  # by inode: those of them that no call was to write
        self._failures: dict[str, str] = {}  # why one of those is not saved
        self._last_linked = ""

    def is_wanted(self, version: Version) -> bool:
        return version.stamp in self._wanted

    def want(self, version: Version, *, is_generated: bool) -> None:
        """It is to be saved before anything changes it."""
        self._wanted[version.stamp] = is_generated
        self._unwritten[version.inode] = version.stamp

    def forget(self, stamp: str) -> None:
        self._wanted.pop(stamp, None)
        self._unwritten.pop(inode_in(stamp), None)

    def save(self, path: str, status: os.stat_result, stamp: str, *, stays: bool) -> None:
        """If this is an old version. `stays` is as for the saver."""
        self.save_if_retimed(path, Version(status.st_mode, stamp))
        self._save(path, status, stamp, stays=stays)

    def save_if_retimed(self, path: str, now: Version) -> None:
        """A file with no copy is known by its stamp alone, and the gate does not hear of a new time."""
        stamp = self._unwritten.get(now.inode, now.stamp) if now.is_file else now.stamp
        if stamp != now.stamp and size_in(stamp) == now.size and (status := self._disk.status(path)):
            self._save(path, status, stamp, stays=True)

    def _save(self, path: str, status: os.stat_result, stamp: str, *, stays: bool) -> None:
        if not (self.saver and stamp in self._wanted):
            return
        self.saver.may_drop_generated = not self.is_strict
        try:
            self.saver.save(path, status, stamp, is_generated=self._wanted[stamp], stays=stays)
        except (NotSavedError, OSError) as error:
            self._unwritten.pop(status.st_ino, None)
            self.give_up(path, stamp, describe(error))
            return
        if not self.saver.is_copy(stamp):  # the call may yet fail, so look at the one before
            stamp, self._last_linked = self._last_linked, stamp
        if self.saver.is_ours_alone(stamp):
            self.forget(stamp)

    def adopt(self, path: str, version: Version, copy: str, otherwise: str) -> None:
        """`copy` is ours of a wanted version's content, and `otherwise` says why it may be missing."""
        if not self.saver:
            return
        self._unwritten.pop(version.inode, None)
        try:
            if not os.path.exists(copy):
                raise NotSavedError(otherwise)
            self.saver.adopt(copy, version.stamp, is_generated=self._wanted[version.stamp])
        except NotSavedError as error:
            self.give_up(path, version.stamp, str(error))

    def give_up(self, path: str, stamp: str, reason: str) -> None:
        if self.is_strict:
            raise CannotSaveError(f"{path}: {reason}")
        self._failures[stamp] = reason

    def failures(self) -> list[str]:
        return list(dict.fromkeys(self._failures.values()))

    def gaps(self, entries: list[Entry]) -> list[Gap]:
        """What an undo of these entries could not bring back."""
        assert self.saver
        unsaved = [each for each in entries if each.before.is_file and self.saver.is_copy(each.before.stamp) is None]
        still_there = {entry.after.stamp for entry in entries} if unsaved else set()
        unknown = "something else changed it meanwhile"
        if self.saver.has_dropped_generated:
            unknown = "it can be made again, and other files needed the room"
        gaps = [
            Gap(entry.path, self._failures.get(entry.before.stamp, unknown))
            for entry in unsaved
            if entry.before.stamp not in still_there
        ]
        pipes = [entry for entry in entries if stat.S_ISFIFO(entry.before.mode) and not stat.S_ISFIFO(entry.after.mode)]
        return gaps + [Gap(entry.path, "it is a named pipe") for entry in pipes]

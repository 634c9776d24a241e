"""A started sandbox: the one seam between the back ends and all that is above them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from shellguard.policy.git.repositories import Repository
from shellguard.policy.judge import Backstop
from shellguard.sandbox.networks import Network
from shellguard.sandbox.programs_path import ProgramsPath
from shellguard.sandbox.spawner.handle import Slot, Spawner
from shellguard.sandbox.survey import Survey
from shellguard.sandbox.views import FileView, HostView, MountedView


def inodes_of(paths: Sequence[str]) -> dict[str, int]:
    return {path: os.stat(path).st_ino if os.access(path, os.F_OK) else 0 for path in paths}


class Sandbox(Struct, frozen=True, kw_only=True, eq=False):
    """As one policy uses it. Policies that need the same confinement share a spawner, and a session one network."""

    spawner: Spawner
    survey: Survey
    network: Network
    variables: dict[str, str]  # that tell tools where their private folders are
    programs_path: ProgramsPath
    mounted: dict[str, int]  # the inode of each path that it was planned with
    sees_reads: bool  # whether the gate is told of them
    notices: list[str]  # to say once
    warnings: list[str]  # to say with every command

    @property
    def name(self) -> str:
        """Of its back end, for `status`."""
        return self.spawner.backend.name

    @property
    def has_gate(self) -> bool:
        return self.spawner.has_gate

    @property
    def sees_files(self) -> bool:
        """Whether there is a gate, and it is told of changes to files."""
        return self.spawner.sees_files

    @property
    def is_boundary(self) -> bool:
        """False where commands run with no sandbox at all."""
        return self.spawner.backend.confines

    @property
    def backstop(self) -> Backstop:
        if self.has_gate:
            return Backstop.GATE
        return Backstop.SANDBOX if self.spawner.backend.confines else Backstop.NOTHING

    @property
    def hidden_files(self) -> Mapping[Repository, list[str]]:
        """Those that it hides in the project and the writable places."""
        return self.survey.hidden_files if self.spawner.backend.confines else {}

    def files(self) -> FileView:
        spawner, survey = self.spawner, self.survey
        if not spawner.backend.has_mounts:
            return HostView(spawner.confinement, survey.hidden_paths)
        return MountedView(spawner.confinement, survey.hidden_paths, root=spawner.root, masks_all=not survey.shortfall)

    def slot(self) -> Slot:
        return self.spawner.slot()

    def prepare_slot(self) -> None:
        with suppress(OSError):  # the next command asks again, and says what is wrong
            self.spawner.prepare()

    def prepare(self) -> None:
        """For the next command, once one has ended."""
        self.prepare_slot()
        self.spawner.backend.refresh()

    def gaps(self) -> list[str]:
        """What the policy asks for, and this sandbox cannot do."""
        if not (self.survey.shortfall and self.spawner.has_only_mounts):
            return []
        return [f"some hidden files may be READABLE: {self.survey.shortfall}, and no gate watches files here."]

    def git_gaps(self) -> list[str]:
        if not (self.survey.tracked and self.spawner.has_only_mounts):
            return []
        return [
            f"git tracks the hidden {min(self.survey.tracked)}, and no gate watches files here, so `git add -A` may "
            "fail on it. The user can mend that with `git update-index --skip-worktree`."
        ]

    def gaps_for_shell_in(self, first: Sandbox) -> list[str]:
        """What a shell lacks that was opened in `first`, and that now goes by this one's policy."""
        if not self.survey.shortfall or first.sees_reads:
            return []
        return [f"some hidden files may be READABLE until you start a new shell: {self.survey.shortfall}."]

    def is_same_as(self, other: Sandbox) -> bool:
        return self.spawner is other.spawner

    def only_sees_more_than(self, other: Sandbox) -> bool:
        """Whether it confines as `other` does, and differs only in that its gate sees reads."""
        return self.sees_reads and not other.sees_reads and self.spawner.confinement == other.spawner.confinement

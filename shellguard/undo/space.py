"""How much of a disk the store may take."""

import os
from typing import Self

from msgspec import Struct

_BLOCK = 4096
_MAX_FLOOR = 1 << 30


def on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


class Space(Struct, frozen=True):
    free: int
    floor: int  # of free space, which the store leaves to others

    @classmethod
    def at(cls, folder: str) -> Self:
        status = os.statvfs(folder)
        return cls(status.f_bavail * status.f_frsize, min(status.f_blocks * status.f_frsize // 20, _MAX_FLOOR))

    @property
    def headroom(self) -> int:
        return self.free - self.floor

    @property
    def reserve(self) -> int:
        """What it may hold even below the floor, of files that cannot be made again."""
        return self.floor // 4

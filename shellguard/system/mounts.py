"""Reads Linux's tables of mounts. Elsewhere they are empty."""

import os
import re

from shellguard.system import processes
from shellguard.system.paths import is_within


def mount_points() -> list[str]:
    lines = processes.read("/proc/self/mountinfo").splitlines()
    return [_unescaped(line.split()[4]) for line in lines]


def file_system_of(path: str) -> bytes:
    """The type of the one that holds `path`, such as `ext4`, or nothing."""
    rows = [line.split() for line in processes.read("/proc/self/mounts").splitlines()]
    kinds = {_unescaped(row[1]): row[2] for row in rows}
    return kinds.get(max((each for each in kinds if is_within(path, each)), key=len, default=""), b"")


def _unescaped(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))

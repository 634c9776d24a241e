"""Three-way merges of one text file, in bounded memory."""

import os
from collections.abc import Iterator

from msgspec import Struct

from shellguard.review.baseline import LARGE, Baseline

_CHUNK = 1 << 16
_SNIFFED = 8000  # git takes a file with a NUL in so many bytes for binary


class _Edit(Struct, frozen=True, order=True):
    """The span of the base that a file has replaced: from its first difference to its last."""

    start: int
    end: int
    path: str


def merge(baseline: Baseline, base: str, ours: str, theirs: str, target: str) -> bool:
    """Write the file `target` from those three. Returns False if they conflict."""
    if max(map(os.path.getsize, (base, ours, theirs))) > LARGE:
        return _splice(base, ours, theirs, target)
    with open(target, "wb") as file:
        accepts = (*range(128), 255)  # the number of conflicts, or 255 for a binary file
        return not baseline.git("merge-file", "--stdout", ours, base, theirs, output=file, accepts=accepts).returncode


def _splice(base: str, ours: str, theirs: str, target: str) -> bool:
    """Succeeds if all of one side's edits come before all of the other's, with a whole line between."""
    if any(b"\0" in b"".join(_read(path, 0, _SNIFFED)) for path in (base, ours, theirs)):
        return False
    first, second = sorted(_edit(base, path) for path in (ours, theirs))
    if sum(chunk.count(b"\n") for chunk in _read(base, first.end, second.start)) < 2:
        return False
    growth = os.path.getsize(first.path) - os.path.getsize(base)
    with open(target, "wb") as file:
        file.writelines(_read(first.path, 0, second.start + growth))
        file.writelines(_read(second.path, second.start, os.path.getsize(second.path)))
    return True


def _edit(base: str, path: str) -> _Edit:
    shorter = min(map(os.path.getsize, (base, path)))
    start = _shared(_read(base, 0, shorter), _read(path, 0, shorter))
    ending = _shared(_read_backwards(base, shorter - start), _read_backwards(path, shorter - start))
    return _Edit(start, os.path.getsize(base) - ending, path)


def _shared(one: Iterator[bytes], other: Iterator[bytes]) -> int:
    """How many bytes both begin with."""
    count = 0
    for chunks in zip(one, other, strict=True):
        if chunks[0] != chunks[1]:
            return count + next(index for index, (a, b) in enumerate(zip(*chunks, strict=True)) if a != b)
        count += len(chunks[0])
    return count


def _read(path: str, start: int, end: int) -> Iterator[bytes]:
    with open(path, "rb") as file:
        for offset in range(start, end, _CHUNK):
            yield os.pread(file.fileno(), min(_CHUNK, end - offset), offset)


def _read_backwards(path: str, count: int) -> Iterator[bytes]:
    size = os.path.getsize(path)
    for end in range(size, size - count, -_CHUNK):
        yield b"".join(_read(path, max(end - _CHUNK, size - count), end))[::-1]

"""Writes a run's patch. Git would hold a large file in memory several times over, so those parts are written here."""

import base64
import os
import re
import string
import tempfile
import zlib
from collections.abc import Iterator
from typing import IO

from shellguard.review.baseline import Baseline
from shellguard.review.changes import Blob, Change, Changes

_BLOCK = 1 << 16
_LINE = 52  # bytes in a line of a binary patch, which starts with its count as a letter
_COUNTS = (string.ascii_uppercase + string.ascii_lowercase).encode()
_INSERT = 127  # the most that one instruction of a delta can insert


def write_patch(changes: Changes, output: IO[bytes], scratch: str) -> None:
    large = [change for change in changes.all if change.is_large]
    # As a glob, a file's path does not also match what is in a folder that has taken its place.
    others = [
        ":(exclude,glob)" + re.sub(r"(?s)([^/])", r"\\\1", blob.path) for change in large for blob in change.blobs
    ]
    changes.baseline.diff(changes.renames, "--patch", "--binary", "--full-index", paths=others, output=output)
    for change in large:
        changes_type = change.old and change.new and change.old.is_link != change.new.is_link
        for part in [Change(change.old, None), Change(None, change.new)] if changes_type else [change]:
            _write_change(changes.baseline, part, output, scratch)


def _write_change(baseline: Baseline, change: Change, output: IO[bytes], scratch: str) -> None:
    old, new = change.old, change.new
    first, last = change.blobs[0], change.blobs[-1]
    lines = [f"diff --git {_quoted('a/' + first.path)} {_quoted('b/' + last.path)}"]
    if old is None or new is None:
        lines.append(f"{'deleted' if old else 'new'} file mode {first.mode:o}")
    elif old.mode != new.mode:
        lines += [f"old mode {old.mode:o}", f"new mode {new.mode:o}"]
    if first.path != last.path:
        lines += ["similarity index 100%", f"rename from {_quoted(first.path)}", f"rename to {_quoted(last.path)}"]
    output.write("".join(line + "\n" for line in lines).encode())
    if old and new and old.id == new.id:
        return
    identifiers = "..".join(blob.id if blob else "0" * len(first.id) for blob in (old, new))
    mode = f" {old.mode:o}" if old and new and old.mode == new.mode else ""
    output.write(f"index {identifiers}{mode}\nGIT binary patch\n".encode())
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        baseline.extract({blob.id for blob in change.blobs}, folder)
        _write_hunk(old, new, folder, output)
        _write_hunk(new, old, folder, output)  # for `git apply --reverse`


def _quoted(path: str) -> str:
    """As git quotes a name."""
    name = os.fsencode(path)
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % match[0][0], name).decode()
    return path if escaped == path else f'"{escaped}"'


def _write_hunk(source: Blob | None, target: Blob | None, folder: str, output: IO[bytes]) -> None:
    def pieces() -> Iterator[bytes]:
        if source and target and is_delta:
            yield _varint(source.size) + _varint(target.size)
            yield from _delta(f"{folder}/{source.id}", f"{folder}/{target.id}")
        elif target:
            yield from _blocks(f"{folder}/{target.id}")

    is_delta = bool(source and source.size and target and target.size)
    output.write(b"%b %d\n" % (b"delta" if is_delta else b"literal", sum(map(len, pieces()))))
    compressor, pending = zlib.compressobj(1), b""
    for piece in pieces():
        pending += compressor.compress(piece)
        whole = len(pending) - len(pending) % _LINE
        output.write(_encoded(pending[:whole]))
        pending = pending[whole:]
    output.write(_encoded(pending + compressor.flush()) + b"\n")


def _blocks(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while block := file.read(_BLOCK):
            yield block


def _delta(source: str, target: str) -> Iterator[bytes]:
    """Copies what has stayed in its place, and inserts the rest."""
    old_blocks = _blocks(source)
    for number, block in enumerate(_blocks(target)):
        old, offset = next(old_blocks, b""), number * _BLOCK
        shared = min(len(old), len(block))
        if shared and old[:shared] == block[:shared] and offset < 1 << 32:
            yield b"\xff" + offset.to_bytes(4, "little") + shared.to_bytes(3, "little")
            block = block[shared:]
        parts = (block[start : start + _INSERT] for start in range(0, len(block), _INSERT))
        yield b"".join(bytes([len(part)]) + part for part in parts)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _encoded(data: bytes) -> bytes:
    text, width = base64.b85encode(data, pad=True), _LINE // 4 * 5
    return b"".join(
        b"%c%b\n" % (_COUNTS[min(len(data) - start, _LINE) - 1], text[line * width : (line + 1) * width])
        for line, start in enumerate(range(0, len(data), _LINE))
    )

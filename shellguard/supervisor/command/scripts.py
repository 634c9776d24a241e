"""Reads the script file that a shell is given, so that what is judged is what runs."""

import errno
import os
import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from shellguard.policy.rules.paths import PathPolicy
from shellguard.sandbox.views import FileView
from shellguard.syntax import MAX_TEXT

_MAX_ARGUMENT = 128 * 1024 - 1


class Script(Struct, frozen=True):
    text: str
    operands: list[str]  # that make bash run that text


def read_script(
    path: str, arguments: Sequence[str], descriptors: Mapping[int, int], files: FileView, path_policy: PathPolicy
) -> Script:
    """`arguments` are $0 and on, and `descriptors` the client's. Raises OSError."""
    source: int | str
    if inherited := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", path):
        if int(inherited[1]) not in descriptors:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        source, is_visible = os.dup(descriptors[int(inherited[1])]), False
    elif path_policy.hiding(real := os.path.realpath(path)):
        raise PermissionError(errno.EACCES, "the policy hides this file")
    else:
        is_visible = os.path.isfile(files.root + real)
        source = files.root + real if is_visible else path
    with open(source, "rb") as file:
        content = file.read(MAX_TEXT + 1)
    text = os.fsdecode(content)
    if is_visible:
        return Script(text, ["--", *arguments])
    if len(content) <= _MAX_ARGUMENT:
        return Script(text, ["-c", "--", text, *arguments])
    copy = files.shared_file(f"script-{os.urandom(6).hex()}")
    with open(copy.on_host, "wb") as file:
        file.write(content)
    return Script(text, ["--", copy.inside, *arguments[1:]])

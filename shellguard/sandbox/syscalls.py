"""The system calls that open or change a file, and where each keeps its arguments."""

import os
from typing import Literal

from msgspec import Struct

from shellguard.system import linux

WRITE_FLAGS = (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC)

Action = Literal["open", "write", "mkdir", "delete", "chmod", "attributes", "symlink", "link", "rename"]


class PathArgument(Struct, frozen=True):
    """The positions of a folder's descriptor and of a name in it. Without a name, the descriptor is the file's own."""

    folder: int | None
    name: int | None


class FileCall(Struct, frozen=True):
    action: Action
    target: PathArgument
    source: PathArgument | None = None
    follows: bool = False  # a link that the target ends in, unless the flags say not to
    flags: int | None = None  # their position
    number: int | None = None  # of a call that libseccomp may be too old to know. It is the same on every machine


_NAME, _SECOND_NAME, _DESCRIPTOR = PathArgument(None, 0), PathArgument(None, 1), PathArgument(0, None)
_AT, _SECOND_AT = PathArgument(0, 1), PathArgument(2, 3)

FILE_CALLS = {
    "open": FileCall("open", _NAME, follows=True, flags=1),
    "openat": FileCall("open", _AT, follows=True, flags=2),
    "openat2": FileCall("open", _AT, follows=True, flags=2, number=linux.SYS_OPENAT2),  # there, they are in a struct
    "creat": FileCall("write", _NAME, follows=True),
    "truncate": FileCall("write", _NAME, follows=True),
    "mknod": FileCall("write", _NAME),
    "mknodat": FileCall("write", _AT),
    "mkdir": FileCall("mkdir", _NAME),
    "mkdirat": FileCall("mkdir", _AT),
    "unlink": FileCall("delete", _NAME),
    "rmdir": FileCall("delete", _NAME),
    "unlinkat": FileCall("delete", _AT),
    "symlink": FileCall("symlink", _SECOND_NAME),
    "symlinkat": FileCall("symlink", PathArgument(1, 2)),
    "link": FileCall("link", _SECOND_NAME, _NAME),
    "linkat": FileCall("link", _SECOND_AT, _AT, flags=4),
    "rename": FileCall("rename", _SECOND_NAME, _NAME),
    "renameat": FileCall("rename", _SECOND_AT, _AT),
    "renameat2": FileCall("rename", _SECOND_AT, _AT, flags=4),
    "chmod": FileCall("chmod", _NAME, follows=True),
    "fchmod": FileCall("chmod", _DESCRIPTOR),
    "fchmodat": FileCall("chmod", _AT, follows=True),
    "fchmodat2": FileCall("chmod", _AT, follows=True, flags=3, number=linux.SYS_FCHMODAT2),
    # Owners, times and extended attributes. One of those is the ACL, which sets the mode too.
    **dict.fromkeys(
        ("chown", "utime", "utimes", "setxattr", "removexattr"), FileCall("attributes", _NAME, follows=True)
    ),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), FileCall("attributes", _NAME)),
    **dict.fromkeys(("fchown", "fsetxattr", "fremovexattr"), FileCall("attributes", _DESCRIPTOR)),
    "fchownat": FileCall("attributes", _AT, follows=True, flags=4),
    "futimesat": FileCall("attributes", _AT, follows=True),
    "utimensat": FileCall("attributes", _AT, follows=True, flags=3),
    "setxattrat": FileCall("attributes", _AT, follows=True, flags=2, number=linux.SYS_SETXATTRAT),
    "removexattrat": FileCall("attributes", _AT, follows=True, flags=2, number=linux.SYS_REMOVEXATTRAT),
}

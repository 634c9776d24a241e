"""What a transaction can be asked to do.

Paths are relative to the project, and the order of operations does not matter. Missing folders above a new entry are
made. A put or a `MakeFolder` replaces a file or a link. To put something in a folder's place, also give
`RemoveFolder` for it, and delete all that it holds.
"""

from collections.abc import Iterable

from msgspec import Struct

from shellguard.system.errors import ShellguardError


class PutFile(Struct, frozen=True):
    path: str
    source: str  # the absolute path of a file that holds the content
    mode: int | None = None  # exact. None: the mode of the file that it replaces, else `default_mode` less the umask
    default_mode: int = 0o666
    keeps_hard_links: bool = False  # a file with other names changes under all of them, and not only under this one


class PutLink(Struct, frozen=True):
    path: str
    target: str


class Delete(Struct, frozen=True):
    """Of anything but a folder."""

    path: str


class MakeFolder(Struct, frozen=True):
    """A folder that is there already stays as it is. For an exact mode, add `SetMode`."""

    path: str
    default_mode: int = 0o777  # less the umask, and always open to its owner


class RemoveFolder(Struct, frozen=True):
    path: str
    if_empty: bool = False  # what else it holds keeps it there, and is no conflict


class SetMode(Struct, frozen=True):
    """Of a file, under all of its names, or of a folder."""

    path: str
    mode: int


class PutTree(MakeFolder, frozen=True, kw_only=True):
    """A folder that is not there, with all that it is to hold. It is one step, however many files that is."""

    content: Iterable[PutFile | PutLink | MakeFolder | SetMode]  # taken once and in order, so a folder comes first
    count: int  # of its files


class DeleteTree(RemoveFolder, frozen=True):
    """A folder with all that it holds, in one step. It is a conflict if any of that changes meanwhile."""


class Move(Struct, frozen=True):
    """Of anything, to a `path` where nothing stands. No folder above `source` may be replaced or get a new mode."""

    path: str
    source: str


Operation = PutFile | PutLink | Delete | MakeFolder | RemoveFolder | SetMode | Move


class Receipt(Struct, frozen=True):
    """A file outside the project that gets `content` if, and only if, the transaction takes effect."""

    path: str
    content: bytes


class TransactionError(ShellguardError):
    """The transaction could not be made. Unless the message says otherwise, the project is as it was."""


class ConflictError(TransactionError):
    """These paths are not as the transaction needs them to be."""

    def __init__(self, *paths: str) -> None:
        super().__init__(f"these files have changed, or are in the way: {', '.join(paths)}")
        self.paths = paths

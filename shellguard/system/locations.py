"""Where shellguard keeps its configuration, state and bundled data."""

import os
import sys
from collections.abc import Mapping

from shellguard.system.errors import ShellguardError

PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


def home(environ: Mapping[str, str]) -> str:
    named = environ.get("HOME", "")
    if os.path.isabs(named):
        return os.path.normpath(named)
    if sys.platform == "win32":
        return os.path.expanduser("~")
    import pwd

    return pwd.getpwuid(os.getuid()).pw_dir


def at_home(path: str, home: str) -> str:
    """`path` with a leading `~` or `$HOME` expanded."""
    head, slash, tail = path.partition("/")
    return home + slash + tail if head in ("~", "$HOME", "${HOME}") else path


def xdg(environ: Mapping[str, str], variable: str, default: str) -> str:
    """The XDG folder that `variable` names. The specification says to ignore a relative value."""
    named = environ.get(variable, "")
    return os.path.normpath(named) if os.path.isabs(named) else os.path.join(home(environ), default)


def config_dir(environ: Mapping[str, str]) -> str:
    return os.path.join(xdg(environ, "XDG_CONFIG_HOME", ".config"), "shellguard")


def state_dir(environ: Mapping[str, str]) -> str:
    return os.path.join(xdg(environ, "XDG_STATE_HOME", ".local/state"), "shellguard")


def shims_dir(environ: Mapping[str, str]) -> str:
    return os.path.join(state_dir(environ), "shim")


def is_generated(path: str) -> bool:
    """Whether `path` is a shim or a hook, of any installation, and any user's or the administrator's."""
    return path.split(os.sep)[-4:-2] == ["shellguard", "shim"]


def data_dir(name: str) -> str:
    """`grammar` or `policies`: inside the package in a wheel, beside it in a checkout."""
    packaged = os.path.join(PACKAGE, "data", name)
    return packaged if os.path.isdir(packaged) else os.path.join(os.path.dirname(PACKAGE), name)


def installation() -> list[str]:
    """The folders whose contents are shellguard: its code, its data, its libraries and their interpreter."""
    import msgspec

    libraries = os.path.dirname(os.path.dirname(msgspec.__file__))
    folders = (PACKAGE, data_dir("grammar"), data_dir("policies"), libraries, sys.prefix, sys.base_prefix)
    return list(dict.fromkeys(os.path.realpath(folder) for folder in folders))


def project_root(directory: str) -> str:
    """The git top level that holds `directory`, else `directory` itself."""
    return top_level(os.path.realpath(directory))


def top_level(start: str) -> str:
    """`project_root`, of a real path."""
    current = start
    while not os.path.lexists(os.path.join(current, ".git")):
        parent = os.path.dirname(current)
        if parent == current:
            return start
        current = parent
    return current


def make_private_dir(path: str) -> str:
    """Create `path` and its missing parents, for their owner only."""
    if not os.path.isdir(path):
        make_private_dir(os.path.dirname(path))
        os.makedirs(path, mode=0o700, exist_ok=True)
    return path


def write_atomically(path: str, content: bytes, mode: int | None = None, *, syncs: bool = True) -> None:
    """`replace_file`, making the folders above `path` if need be."""
    from shellguard.system.files import replace_file  # not on every command's path

    make_private_dir(os.path.dirname(path))
    replace_file(path, content, mode, syncs=syncs)


def find_program(name: str, *, outside: str = "", environ: Mapping[str, str] = os.environ) -> str | None:
    """A program to run unconfined: never from a relative PATH entry, from the folder `outside`, or our own shim."""
    for folder in [*environ.get("PATH", "").split(os.pathsep), "/usr/bin", "/bin"]:
        path = os.path.join(folder, name + ".exe" if os.name == "nt" else name)
        if os.path.isabs(folder) and os.path.isfile(path) and os.access(path, os.X_OK):
            spellings = (os.path.join(os.path.realpath(folder), name), os.path.realpath(path))
            if not any((outside and each.startswith(outside + os.sep)) or is_generated(each) for each in spellings):
                return path
    return None


def real_bash(environ: Mapping[str, str], project: str = "") -> str:
    bash = find_program("bash", outside=project, environ=environ)
    if bash is None:
        raise ShellguardError("bash is not installed, or is not on PATH.")
    return bash

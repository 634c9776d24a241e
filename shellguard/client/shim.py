"""Writes the programs that agents are wired to: the shim, which is an executable named `bash`, and the hook.

Each is a copy of the native client where there is one, and else a Python script. Either outlives an upgrade, so
`entry.run_shim`, `hook.answer_by_session` and `cli.main` must stay.
"""

import os
import shlex
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from shellguard.client import native
from shellguard.protocol.inside import is_inside
from shellguard.system import bootstrap, locations, managed_programs

_SHIM, _HOOK = "bash", "shellguard-hook"


def callers_bash(environ: Mapping[str, str], cwd: str = ".") -> str:
    """The bash that the client becomes inside a sandbox. It is none of the project's own files."""
    project = locations.project_root(cwd)
    return locations.real_bash(environ, project if os.path.lexists(os.path.join(project, ".git")) else "")


def _folder(environ: Mapping[str, str]) -> str:
    return os.path.join(locations.shims_dir(environ), f"{zlib.crc32(os.fsencode(locations.PACKAGE)):08x}")


def _shim_source(hook: str, bash: str) -> str:
    """Python compiles this at every start, so it is short."""
    return f"""try:
    {bootstrap.prelude(with_libraries=False)}
    from shellguard.client.entry import run_shim
    run_shim({hook!r}, {shlex.quote(hook)!r}, {bootstrap.launcher()!r}, {bash!r})
except (ImportError, OSError) as error:
    print("shellguard: the shim cannot start:", ascii(str(error))[1:-1], file=sys.stderr)
    sys.exit(125)
"""


def _hook_source(*, asks_session: bool) -> str:
    """`shellguard hook`, importing nothing from the project. Any status but 2 would let the tool run."""
    return f"""try:
    {bootstrap.prelude(with_libraries=True)}
    {"from shellguard.client.hook import answer_by_session; answer_by_session()" if asks_session else ""}
    from shellguard.cli import main
except Exception as error:
    print("shellguard: the hook cannot start:", ascii(str(error))[1:-1], file=sys.stderr)
    sys.exit(2)
sys.argv[1:1] = ["hook"]
main()
"""


def shim_path(environ: Mapping[str, str], cwd: str = ".") -> str:
    """The shim of this installation, written if it is missing or out of date."""
    return _write_shim(_folder(environ), callers_bash(environ, cwd))


def hook_path(environ: Mapping[str, str]) -> str:
    """Likewise the hook."""
    path = os.path.join(_folder(environ), _HOOK)
    program = _native("hook", _hook_source(asks_session=False), path, "bash")  # it has asked by then
    return _write(path, program, _hook_source(asks_session=True))


def managed_contents(bash: str) -> dict[str, bytes]:
    """The shim and the hook for all users, by path. They hold nothing of the user who writes them."""
    hook = managed_programs.HOOK
    source = _shim_source(hook, bash)
    native_hook = _native("hook", _hook_source(asks_session=False), hook, "bash")
    return {
        managed_programs.SHIM: _content(_native("shim", source, hook, bash), source),
        hook: _content(native_hook, _hook_source(asks_session=True)),
    }


def renew_existing(environ: Mapping[str, str], cwd: str) -> None:
    """Those from before an upgrade work, but slowly."""
    with suppress(OSError):
        written = os.listdir(_folder(environ))
        if _SHIM in written:
            shim_path(environ, cwd)
        if _HOOK in written:
            hook_path(environ)


def renew(hook: str, bash: str) -> str:
    """Replace the earlier release's shim beside `hook`, unless this is inside a sandbox. Returns the new source."""
    with suppress(OSError):
        _write_shim(os.path.dirname(hook), bash)
    return _shim_source(hook, bash)


def write_program(path: str, source: str) -> str:
    """Makes `path` an executable that runs this Python, in isolation. Returns `path`."""
    return _write(path, None, source)


def _write_shim(folder: str, bash: str) -> str:
    hook = os.path.join(folder, _HOOK)
    source = _shim_source(hook, bash)
    return _write(os.path.join(folder, _SHIM), _native("shim", source, hook, bash), source)


def _isolated(source: str) -> list[str]:
    return [bootstrap.interpreter(), *bootstrap.OPTIONS, "-c", source]


def _native(role: Literal["shim", "hook"], source: str, hook: str, bash: str) -> bytes | None:
    return native.program(
        native.Settings(role=role, bash=bash, hook=hook, quoted_hook=shlex.quote(hook), python=_isolated(source))
    )


def _script(source: str) -> bytes:
    python = bootstrap.interpreter()
    if len(os.fsencode(python)) > 120 or any(character.isspace() for character in python):  # no first line holds that
        return os.fsencode(f'#!/bin/sh\nexec {shlex.join(_isolated(source))} "$@"\n')
    return os.fsencode(f"#!{python} -ISXutf8\n{source}")  # the line has room for one argument


def _is_written(path: str, content: bytes) -> bool:
    """Inside a sandbox its folder is read-only, and an earlier release's still works."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return (file.read() == content or is_inside()) and os.access(path, os.X_OK)
    return False


def _content(native_program: bytes | None, source: str) -> bytes:
    return native_program if native_program and not native.fault() else _script(source)


def _write(path: str, native_program: bytes | None, source: str) -> str:
    if native_program and _is_written(path, native_program):
        return path
    content = _content(native_program, source)
    if not _is_written(path, content):
        locations.write_atomically(path, content, 0o700)
    return path

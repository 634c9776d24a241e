"""Makes the executable named `bash` that agents are given as their shell."""

import os
import shlex
import zlib
from collections.abc import Mapping
from contextlib import suppress

from shellguard.session.interpreter import quick_interpreter
from shellguard.system import bootstrap, locations
from shellguard.system.errors import ShellguardError

_HOOK = "shellguard-hook"


def real_bash(environ: Mapping[str, str], project: str = "") -> str:
    bash = locations.find_program("bash", outside=project, environ=environ)
    if bash is None:
        raise ShellguardError("bash is not installed, or is not on PATH.")
    return bash


def supervisor_command() -> list[str]:
    return bootstrap.command("shellguard.session.supervisor", with_libraries=True)


def _project_of_caller() -> str:
    project = locations.project_root(os.getcwd())
    return project if os.path.lexists(os.path.join(project, ".git")) else ""


def client_arguments(environ: Mapping[str, str]) -> tuple[list[str], str]:
    return supervisor_command(), real_bash(environ, _project_of_caller())


def _folder(environ: Mapping[str, str]) -> str:
    return os.path.join(locations.shims_dir(environ), f"{zlib.crc32(os.fsencode(locations.PACKAGE)):08x}")


def shim_path(environ: Mapping[str, str]) -> str:
    """The shim of this installation, written if it is missing or out of date."""
    supervisor, bash = client_arguments(environ)
    hook = os.path.join(_folder(environ), _HOOK)
    # Python compiles this at every start, so it is short.
    source = f"""import _frozen_importlib_external as loading
__file__ = {locations.PACKAGE + "/whereabouts.py"!r}
exec(loading.SourceFileLoader("shim", __file__).get_code("shim"))
run_shim({hook!r}, {shlex.quote(hook)!r}, {supervisor!r}, {bash!r})
"""
    quick = quick_interpreter(os.path.join(_folder(environ), "start"))  # not beside the shim, which may be on PATH
    python = quick if quick and _fits_first_line(quick) else bootstrap.interpreter()
    return _program(os.path.join(_folder(environ), "bash"), python, source)


def hook_path(environ: Mapping[str, str]) -> str:
    """A program that is `shellguard hook`, and that imports nothing from the project."""
    source = (
        f'{bootstrap.prelude(with_libraries=True)}\nsys.argv[1:1] = ["hook"]\nfrom shellguard.cli import main\nmain()\n'
    )
    return _program(os.path.join(_folder(environ), _HOOK), bootstrap.interpreter(), source)


def _fits_first_line(python: str) -> bool:
    return len(os.fsencode(python)) <= 120 and not any(character.isspace() for character in python)


def _program(path: str, python: str, source: str) -> str:
    if not _fits_first_line(python):
        content = os.fsencode(f'#!/bin/sh\nexec {shlex.join([python, *bootstrap.OPTIONS, "-c", source])} "$@"\n')
    else:
        content = os.fsencode(f"#!{python} -ISXutf8\n{source}")  # the line has room for one argument
    with suppress(FileNotFoundError), open(path, "rb") as file:
        if file.read() == content and os.access(path, os.X_OK):
            return path
    locations.write_atomically(path, content, 0o700)
    return path

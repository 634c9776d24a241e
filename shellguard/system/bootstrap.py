"""Starts our own Python processes so that nothing in the project or in PYTHONPATH can be imported."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shellguard.system import locations

OPTIONS = ("-IS", "-Xutf8")  # text passes between our processes, so all must read its bytes alike


def interpreter() -> str:
    return os.path.realpath(sys.executable)


def libraries() -> list[str]:
    """The folders on the import path that hold installed packages."""
    from importlib.util import find_spec

    specs = [find_spec(name) for name in ("msgspec", "yaml", "bashlex", "h11", "dnslib", "prompt_toolkit", "regex")]
    return list(dict.fromkeys(os.path.dirname(os.path.dirname(spec.origin)) for spec in specs if spec and spec.origin))


def prelude(*, with_libraries: bool) -> str:
    """Python that makes `shellguard` importable under `-IS`. The folder above the package may be a project."""
    source = f"import sys; sys.path.append({os.path.dirname(locations.PACKAGE)!r}); import shellguard; sys.path.pop()"
    return f"{source}; sys.path += {libraries()!r}; sys.prefix = {sys.prefix!r}" if with_libraries else source


def command(module: str, *, with_libraries: bool = False) -> list[str]:
    """The command that runs `main()` of one of our modules."""
    source = f"{prelude(with_libraries=with_libraries)}; from {module} import main; main()"
    return [interpreter(), *OPTIONS, "-c", source]


@contextmanager
def passed(data: Any, folder: str) -> Iterator[int]:
    """An inheritable descriptor from which another of our processes can unmarshal `data`."""
    import marshal
    import tempfile

    with tempfile.TemporaryFile(dir=folder) as file:
        marshal.dump(data, file)
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        yield file.fileno()

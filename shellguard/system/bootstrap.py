"""Starts our own Python processes so that nothing in the project or in PYTHONPATH can be imported."""

import os
import sys

from shellguard.system import locations

OPTIONS = ("-IS", "-Xutf8")  # text passes between our processes, so all must read its bytes alike
LIBRARIES = (
    "msgspec", "yaml", "bashlex", "h11", "dnslib", "prompt_toolkit", "wcwidth", "regex", "pyseccomp", "inotify_simple",
    "cryptography", "_cffi_backend", "wsproto", "graphql",
)  # fmt: skip
OTLP_LIBRARIES = (
    "opentelemetry", "google", "requests", "urllib3", "certifi", "idna", "charset_normalizer", "typing_extensions",
)  # fmt: skip


def interpreter() -> str:
    return os.path.realpath(sys.executable)


def libraries() -> list[str]:
    """The folders on the import path that hold installed packages."""
    # The extra may be missing, and then any folder called `google` in a project would pass for a part of it.
    installed = tuple(os.path.join(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix))
    extra = [folder for folder in _folders_of(OTLP_LIBRARIES) if folder.startswith(installed)]
    return list(dict.fromkeys([*_folders_of(LIBRARIES), *extra]))


def _folders_of(names: tuple[str, ...]) -> list[str]:
    from importlib.util import find_spec

    specs = filter(None, map(find_spec, names))
    paths = [next(iter(spec.submodule_search_locations or ()), spec.origin) for spec in specs]  # a folder, or one file
    return [os.path.dirname(path) for path in paths if path]


def prelude(*, with_libraries: bool) -> str:
    """Python that makes `shellguard` importable under `-IS`. The folder above the package may be a project."""
    source = f"import sys; sys.path.append({os.path.dirname(locations.PACKAGE)!r}); import shellguard; sys.path.pop()"
    return f"{source}; sys.path += {libraries()!r}; sys.prefix = {sys.prefix!r}" if with_libraries else source


def launcher(*, with_libraries: bool = True) -> list[str]:
    """A command that takes the name of one of our modules as its next argument, and runs that module's `main()`."""
    # Importing makes no garbage, and collecting meanwhile would be a tenth of it.
    load = "import gc; gc.disable(); module = __import__(sys.argv.pop(1), fromlist=['main']); gc.freeze(); gc.enable()"
    source = f"{prelude(with_libraries=with_libraries)}; {load}; module.main()"
    return [interpreter(), *OPTIONS, "-c", source]


def command(module: str) -> list[str]:
    """The command for a helper that needs only the standard library."""
    return [*launcher(with_libraries=False), module]


def passed_file(content: bytes, folder: str) -> int:
    """A descriptor from which a helper reads `content`, which may be secret, or too long for an argument."""
    import tempfile

    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(content)
        file.seek(0)
        return os.dup(file.fileno())

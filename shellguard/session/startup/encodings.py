"""Stands in for Python's `encodings` and `io`, and loads either only when something uses more of it than a start does.

Starting up, Python looks its codec up and makes the standard streams. The client uses none of that.
"""

import _codecs
import _io
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def __getattr__(name: str) -> "Any":
    if (here := __file__.rpartition("/")[0]) in sys.path:
        sys.path.remove(here)
        del sys.modules["encodings"]
    import encodings

    return getattr(encodings, name)


def _real(codec: str) -> "Any":
    return __getattr__("search_function")(codec)


class _Coder:
    def __init__(self, kind: str, errors: str) -> None:
        self._kind, self._errors, self._coder = kind, errors, None

    def setstate(self, state: object) -> None:
        if state != 0:  # 0 is for a stream that starts in the middle of a file, and means nothing to UTF-8
            self.__getattr__("setstate")(state)

    def __getattr__(self, name: str) -> "Any":
        self._coder = self._coder or getattr(_real("utf_8"), self._kind)(self._errors)
        return getattr(self._coder, name)


class _Utf8(tuple):  # type: ignore[type-arg]
    name, _is_text_encoding = "utf-8", True

    def incrementalencoder(self, errors: str = "strict") -> _Coder:
        return _Coder("incrementalencoder", errors)

    def incrementaldecoder(self, errors: str = "strict") -> _Coder:
        return _Coder("incrementaldecoder", errors)

    def __getattr__(self, name: str) -> "Any":
        return getattr(_real("utf_8"), name)


def _from_io(name: str) -> "Any":
    if hasattr(_io, name) or name == "__path__":
        return getattr(_io, name)
    if sys.modules["io"] is _IO:
        del sys.modules["io"]
    import io

    return getattr(io, name)


_UTF_8: "Any" = _Utf8((_codecs.utf_8_encode, lambda *given: _real("utf_8").decode(*given), None, None))
_codecs.register(lambda name: _UTF_8 if name in ("utf-8", "utf_8") else _real(name))
_IO = type(sys)("io")
vars(_IO)["__getattr__"] = _from_io
sys.modules.setdefault("io", _IO)

"""Takes the place of Python's `encodings` package until a codec other than UTF-8 is wanted."""

import codecs
import sys


class _Encoder(codecs.IncrementalEncoder):
    def encode(self, text: str, final: bool = False) -> bytes:
        return text.encode("utf-8", self.errors)


class _Decoder(codecs.BufferedIncrementalDecoder):
    _buffer_decode = staticmethod(codecs.utf_8_decode)  # type: ignore[assignment]


def _search(name: str) -> "codecs.CodecInfo | None":
    if name in ("utf-8", "utf_8"):
        return codecs.CodecInfo(
            codecs.utf_8_encode,
            lambda data, errors="strict": codecs.utf_8_decode(data, errors, True),
            incrementalencoder=_Encoder,
            incrementaldecoder=_Decoder,
            name="utf-8",
        )
    if (here := __file__.rpartition("/")[0]) in sys.path:
        sys.path.remove(here)
        del sys.modules["encodings"]
    import encodings

    return encodings.search_function(name)


codecs.register(_search)

"""Turns secrets back into placeholders, in bytes that arrive in pieces."""

import base64
import json
import math
import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus

Disguises = Mapping[bytes, bytes]  # each spelling of a secret, and what a command sees in its place
SHORT = 12  # a secret below this length, such as a word, may turn up by chance


def disguises_of(secret: str, placeholder: str) -> dict[bytes, bytes]:
    """As a server may write it in a header, a URL, JSON or base64. Without a placeholder, asterisks stand for it."""
    escaped, encoded = json.dumps(secret)[1:-1], quote(secret, safe="", errors="surrogateescape")
    spellings = (
        secret,
        escaped,
        escaped.replace("/", "\\/"),
        encoded,
        re.sub("%..", lambda match: match[0].lower(), encoded),
        quote(secret, errors="surrogateescape"),
        quote_plus(secret, errors="surrogateescape"),
    )
    raw_spellings = [each.encode(errors="surrogateescape") for each in spellings]
    disguises = {each: placeholder.encode() or b"*" * len(each) for each in raw_spellings}
    if len(secret) >= SHORT:
        stand_in = placeholder.encode().ljust(len(raw_spellings[0]), b"*")[: len(raw_spellings[0])]
        disguises |= {_in_base64(raw_spellings[0], shift): _in_base64(stand_in, shift) for shift in range(3)}
    return disguises


def _in_base64(data: bytes, shift: int) -> bytes:
    """The characters that depend on nothing else, when it comes `shift` bytes into a group of three."""
    return base64.b64encode(bytes(shift) + data)[math.ceil(shift * 4 / 3) : (shift + len(data)) * 4 // 3]


class Scrubber:
    """For one stream. It holds back only what could be the start of a secret, so events arrive as they are sent."""

    def __init__(self, disguises: Disguises) -> None:
        self._disguises = sorted(disguises.items(), key=lambda pair: -len(pair[0]))
        self._held = b""
        self.has_met_secret = False

    @property
    def keeps_length(self) -> bool:
        return all(len(spelling) == len(disguise) for spelling, disguise in self._disguises)

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def whole(self, data: bytes) -> bytes:
        """For something complete, such as a header."""
        for spelling, disguise in self._disguises:
            if spelling in data:
                data, self.has_met_secret = data.replace(spelling, disguise), True
        return data

    def feed(self, data: bytes) -> bytes:
        data = self.whole(self._held + data)
        end = min((_partial_match_at(spelling, data) for spelling, _ in self._disguises), default=len(data))
        self._held = data[end:]
        return data[:end]

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _partial_match_at(spelling: bytes, data: bytes) -> int:
    """The index of the longest suffix of `data` that is a prefix of `spelling`, or else the length of `data`."""
    start = max(0, len(data) - len(spelling) + 1)
    while (start := data.find(spelling[:1], start)) >= 0:
        if spelling.startswith(data[start:]):
            return start
        start += 1
    return len(data)

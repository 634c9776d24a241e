"""One line of the report."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    name: str
    state: Literal["ok", "warning", "absent", "failed"]
    detail: str

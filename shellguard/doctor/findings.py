"""One line of the report."""

from typing import Literal

from msgspec import Struct

State = Literal["ok", "warning", "absent", "failed"]


class Finding(Struct, frozen=True):
    name: str
    state: State
    detail: str

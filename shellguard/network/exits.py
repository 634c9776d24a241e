"""A connection that has been judged and opened."""

import socket
from collections.abc import Callable

from msgspec import Struct

from shellguard.policy.rules.hosts import Host


class RefusedError(OSError):
    """The policy refuses the connection. The message is the whole refusal."""


class Exit(Struct):
    connection: socket.socket
    is_proxy: bool = False  # it leads to an HTTP proxy, which wants whole URLs and these headers
    headers: list[tuple[bytes, bytes]] = []


Opener = Callable[[Host, int, bool], Exit]  # the flag says that plain HTTP will follow

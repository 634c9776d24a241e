"""What a command sends to the proxy and to the DNS server."""

from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path

from fuzz_targets import Target
from fuzz_targets.sockets import ScriptedSocket
from shellguard.network import names
from shellguard.network.exits import Exit, RefusedError
from shellguard.network.interception import Destination
from shellguard.network.proxy import handle


def proxy(folder: Path) -> Target:
    def run(data: bytes) -> bool:
        asked: list[Destination] = []

        def refuse(destination: Destination, is_http: bool) -> Exit:
            asked.append(destination)
            raise RefusedError("refused")

        with ScriptedSocket().say(data) as client, suppress(OSError):
            handle(client, refuse, "")
        assert all(0 <= each.port < 65536 for each in asked)
        return bool(asked)

    seeds = [
        b"GET http://a.test:80/ HTTP/1.1\r\nHost: a\r\n\r\n",
        b"CONNECT [::1]:1 HTTP/1.1\r\nHost: a\r\n\r\n",
        b"\5\1\0\5\1\0\3\1a\0\1",
    ]
    return Target(run, seeds)


def dns(folder: Path) -> Target:
    resolver = names.Resolver(lambda name: IPv4Address("198.18.0.2"), lambda name, kind: None)

    def run(data: bytes) -> bool:
        reply = names.answer(data, resolver)
        assert reply is None or reply[:2] == data[:2]  # the query's id
        return reply is not None

    return Target(run, [b"ab\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1"])

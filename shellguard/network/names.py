"""The sandbox's resolver. It never asks upstream: an allowed name gets a stand-in address that leads back to it."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address

from shellguard.network.capture import OWN_ADDRESS
from shellguard.policy.rules.hosts import Host, normalize_host
from shellguard.system.threads import in_background

_CAPACITY = 2**17 - 3  # the rest of 198.18.0.0/15


class StandIns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._addresses: dict[str, IPv4Address] = {}
        self._names: dict[IPv4Address, str] = {}

    def address(self, name: str) -> IPv4Address | None:
        with self._lock:
            if name not in self._addresses and len(self._addresses) < _CAPACITY:
                self._addresses[name] = OWN_ADDRESS + 1 + len(self._addresses)
                self._names[self._addresses[name]] = name
            return self._addresses.get(name)

    def host(self, address: IPv4Address) -> Host:
        return self._names.get(address, address)


def answer(query: bytes, look_up: Callable[[str], IPv4Address | None]) -> bytes | None:
    """The reply to one DNS message, or None if it is none."""
    from dnslib import QTYPE, RCODE, RR, A, DNSError, DNSLabelError, DNSRecord

    try:
        request = DNSRecord.parse(query)
        if len(request.questions) != 1:
            return None
        reply = request.reply()
        try:
            name = normalize_host(b".".join(request.q.qname.label).decode("ascii"))
        except ValueError:
            name = "invalid.arpa"
        address = look_up(name) if isinstance(name, str) and not name.endswith(".arpa") else None
        if address is None:
            reply.header.rcode = RCODE.NXDOMAIN
        elif request.q.qtype == QTYPE.A:
            reply.add_answer(RR(request.q.qname, QTYPE.A, rdata=A(str(address)), ttl=1))
        return bytes(reply.pack())
    except (DNSError, DNSLabelError, RecursionError):
        return None


def serve_names(server: socket.socket, look_up: Callable[[str, int], IPv4Address | None]) -> None:
    """`look_up` gets the name and the port that asked, and may wait for a person."""
    waiting = threading.BoundedSemaphore(64)

    def one(query: bytes, client: tuple[str, int]) -> None:
        try:
            if reply := answer(query, lambda name: look_up(name, client[1])):
                with suppress(OSError):
                    server.sendto(reply, client)
        finally:
            waiting.release()

    def receive() -> None:
        with suppress(OSError):
            while True:
                query, client = server.recvfrom(4096)
                waiting.acquire()
                in_background("dns query", one, query, client)

    in_background("resolver", receive)

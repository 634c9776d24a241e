"""Sends every TCP connection that leaves the sandbox's loopback to one port, with a route and an nftables rule.

The five netlink messages are packed here because importing pyroute2 takes longer than a session may take to start.
"""

import os
import socket
import struct
from collections.abc import Callable
from ipaddress import IPv4Address

from shellguard.system import linux

OWN_ADDRESS = IPv4Address("198.18.0.1")  # of the range that RFC 2544 keeps off the internet

_NETLINK_ROUTE, _NETLINK_NETFILTER = 0, 12
_REQUEST, _ACK, _CREATE, _APPEND = 1, 4, 0x400, 0x800
_NESTED = 0x8000
_RTM_NEWADDR, _RTM_NEWROUTE = 20, 24
_IFA_ADDRESS, _IFA_LOCAL, _RTA_OIF = 1, 2, 4
_RT_TABLE_MAIN, _RTPROT_BOOT, _RT_SCOPE_LINK, _RTN_UNICAST = 254, 3, 253, 1
_LOOPBACK = 1
_BATCH_BEGIN, _BATCH_END, _NFTABLES = 16, 17, 10
_NEWTABLE, _NEWCHAIN, _NEWRULE = (_NFTABLES << 8 | kind for kind in (0, 3, 6))
_HOOK_OUTPUT, _PRIORITY_NAT = 3, -100
_META_L4PROTO, _NETWORK_HEADER, _DESTINATION_OFFSET = 16, 1, 16
_EQUAL, _NOT_EQUAL = 0, 1
_REGISTER = 1

Value = bytes | str | int | dict[int, "Value"] | list["Value"]


def _attribute(number: int, value: Value) -> bytes:
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else [(1, item) for item in value]
        number, value = number | _NESTED, b"".join(_attribute(*pair) for pair in pairs)
    data = (
        value.encode() + b"\0"
        if isinstance(value, str)
        else struct.pack(">i", value)
        if isinstance(value, int)
        else value
    )
    return struct.pack("HH", 4 + len(data), number) + data + bytes(-len(data) % 4)


def _message(kind: int, flags: int, header: bytes, attributes: dict[int, Value]) -> bytes:
    body = header + b"".join(_attribute(*pair) for pair in attributes.items())
    return struct.pack("IHHII", 16 + len(body), kind, _REQUEST | flags, 0, 0) + body


def _exchange(netlink: socket.socket, messages: list[bytes], acknowledgements: int) -> None:
    with netlink:
        netlink.settimeout(5)
        # With an explicit address, the kernel goes by the sender's privileges alone, and we own the namespace.
        netlink.sendto(b"".join(messages), (0, 0))
        for _ in range(acknowledgements):
            if error := -struct.unpack_from("i", netlink.recv(8192), 16)[0]:
                raise OSError(error, os.strerror(error))


def capture(new_socket: Callable[[int, int, int], socket.socket], port: int) -> None:
    """Raises OSError where the kernel cannot. The route comes last, so that a failure leaves no route at all."""

    def expression(name: str, *values: Value) -> Value:
        return {1: name, 2: dict(enumerate(values, 1))}

    def destination_is_not(prefix: bytes) -> list[Value]:
        load = expression("payload", _REGISTER, _NETWORK_HEADER, _DESTINATION_OFFSET, len(prefix))
        return [load, expression("cmp", _REGISTER, _NOT_EQUAL, {1: prefix})]

    rule = [
        expression("meta", _REGISTER, _META_L4PROTO),
        expression("cmp", _REGISTER, _EQUAL, {1: bytes([socket.IPPROTO_TCP])}),
        *destination_is_not(b"\x7f"),
        *destination_is_not(OWN_ADDRESS.packed),
        expression("immediate", _REGISTER, {1: struct.pack(">H", port)}),
        expression("redir", _REGISTER),
    ]
    batch, family = struct.pack(">BBH", 0, 0, _NFTABLES), struct.pack(">BBH", socket.AF_INET, 0, 0)
    new = _CREATE | _ACK
    messages = [
        _message(_BATCH_BEGIN, 0, batch, {}),
        _message(_NEWTABLE, new, family, {1: "shellguard"}),
        _message(_NEWCHAIN, new, family, {1: "shellguard", 3: "out", 4: {1: _HOOK_OUTPUT, 2: _PRIORITY_NAT}, 7: "nat"}),
        _message(_NEWRULE, new | _APPEND, family, {1: "shellguard", 2: "out", 4: rule}),
        _message(_BATCH_END, 0, batch, {}),
    ]
    _exchange(new_socket(linux.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER), messages, 3)
    address = struct.pack("BBBBI", socket.AF_INET, 32, 0, 0, _LOOPBACK)
    route = struct.pack("8BI", socket.AF_INET, 0, 0, 0, _RT_TABLE_MAIN, _RTPROT_BOOT, _RT_SCOPE_LINK, _RTN_UNICAST, 0)
    messages = [
        _message(_RTM_NEWADDR, new, address, {_IFA_LOCAL: OWN_ADDRESS.packed, _IFA_ADDRESS: OWN_ADDRESS.packed}),
        _message(_RTM_NEWROUTE, new, route, {_RTA_OIF: struct.pack("I", _LOOPBACK)}),
    ]
    _exchange(new_socket(linux.AF_NETLINK, socket.SOCK_RAW, _NETLINK_ROUTE), messages, 2)


def original_destination(connection: socket.socket) -> tuple[IPv4Address, int]:
    port, address = struct.unpack_from(">2xH4s", connection.getsockopt(socket.IPPROTO_IP, linux.SO_ORIGINAL_DST, 16))
    return IPv4Address(address), port

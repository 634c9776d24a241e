"""Opens connections from the host: straight to a checked address, or through the user's own proxy."""

from __future__ import annotations

import base64
import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit

from shellguard.network import records
from shellguard.network.relay import read_exactly
from shellguard.policy.model import Network
from shellguard.policy.rules.hosts import Address, Host, is_loopback, parse_host_rule, spell_host, split_host_port

CONNECT_SECONDS = 20


class ProxyError(OSError):
    """The user's own proxy cannot be reached, or does not let a connection through."""


class Upstream:
    def __init__(self, settings: Network, environ: Mapping[str, str]) -> None:
        self._settings = settings
        self._environ = environ

    def _variable(self, name: str) -> str:
        return self._environ.get(name) or self._environ.get(name.upper(), "")

    def proxy_for(self, host: Host, port: int, *, is_http: bool) -> SplitResult | None:
        """`is_http` is for plain HTTP, which a proxy may treat differently from a tunnel."""
        settings = self._settings
        if is_loopback(host):
            return None
        url = (
            (settings.http_proxy_url if is_http or port in (80, 443) else "")
            or settings.proxy_url
            or settings.http_proxy_url
        )
        if not url and not self.bypasses(host, port):
            url = (
                (self._variable("http_proxy") if is_http else "")
                or self._variable("https_proxy")
                or self._variable("all_proxy")
            )
        return urlsplit(url if "://" in url else "http://" + url) if url else None

    def bypasses(self, host: Host, port: int) -> bool:
        for entry in self._variable("no_proxy").replace(",", " ").split():
            for spelling in (entry.lstrip("."), "*." + entry.lstrip("*.")):
                with suppress(ValueError):
                    if parse_host_rule(spelling).matches(host, port, leniently=False):
                        return True
        return False

    def resolve(self, host: Host) -> list[Address]:
        if not isinstance(host, str):
            return [host]
        if is_loopback(host):
            return [ip_address("127.0.0.1"), ip_address("::1")]
        if self._settings.dns_addr:
            return self._ask_server(host)
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return list(dict.fromkeys(_address(str(entry[4][0]).partition("%")[0]) for entry in found))

    def _ask_server(self, name: str) -> list[Address]:
        from dnslib import QTYPE

        for kind in ("A", "AAAA"):
            reply = records.ask(self.name_servers(), name, kind)
            if found := [_address(str(record.rdata)) for record in reply.rr if record.rtype == getattr(QTYPE, kind)]:
                return found
        raise OSError(f"{self._settings.dns_addr} knows no address for {name}")

    def name_servers(self) -> list[records.NameServer]:
        if not self._settings.dns_addr:
            return records.system_servers()
        server, port = split_host_port(self._settings.dns_addr)
        return [records.NameServer(str(server), port or records.DNS_PORT)]


def _address(text: str) -> Address:
    """An IPv4 address that is mapped into IPv6 is judged as the IPv4 one."""
    address = ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def connect(addresses: Sequence[Address | str], port: int) -> socket.socket:
    for address in addresses:
        try:
            connection = socket.create_connection((str(address), port), CONNECT_SECONDS / min(len(addresses), 4))
        except OSError:
            if address is addresses[-1]:
                raise
        else:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
    raise OSError("no address")


def authorization(proxy: SplitResult) -> list[tuple[bytes, bytes]]:
    if proxy.username is None:
        return []
    credentials = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(credentials.encode()))]


def connect_to_proxy(proxy: SplitResult) -> socket.socket:
    try:
        port = proxy.port or {"http": 80, "https": 443}.get(proxy.scheme, 1080)
        connection = connect([proxy.hostname or ""], port)
        if proxy.scheme == "https":
            raise OSError("TLS to a proxy is not supported; use http:// or socks5://")
    except (OSError, ValueError) as error:
        raise ProxyError(
            f"the upstream proxy {proxy.hostname} cannot be reached: {getattr(error, 'strerror', None) or error}"
        ) from None
    return connection


def tunnel(proxy: SplitResult, host: Host, port: int) -> socket.socket:
    connection = connect_to_proxy(proxy)
    try:
        (_socks if proxy.scheme.startswith("socks") else _http_connect)(connection, proxy, host, port)
    except OSError:
        connection.close()
        raise
    return connection


def _http_connect(connection: socket.socket, proxy: SplitResult, host: Host, port: int) -> None:
    target = spell_host(host, port).encode()
    headers = b"".join(b"%s: %s\r\n" % header for header in [(b"Host", target), *authorization(proxy)])
    connection.sendall(b"CONNECT %s HTTP/1.1\r\n%s\r\n" % (target, headers))
    head = b""
    while not head.endswith((b"\r\n\r\n", b"\n\n")) and len(head) < 65536:
        head += read_exactly(connection, 1)  # what follows the head is the server's
    if head.split()[1:2] != [b"200"]:
        raise ProxyError(f"the upstream proxy answered {head.splitlines()[0][:100].decode(errors='replace')}")


def _socks(connection: socket.socket, proxy: SplitResult, host: Host, port: int) -> None:
    connection.sendall(b"\x05\x02\x00\x02" if proxy.username else b"\x05\x01\x00")
    method = read_exactly(connection, 2)[1]
    if method == 2:
        fields = [unquote(field or "").encode()[:255] for field in (proxy.username, proxy.password)]
        connection.sendall(b"\x01" + b"".join(bytes([len(field)]) + field for field in fields))
        method = read_exactly(connection, 2)[1]
    if method != 0:
        raise ProxyError("the upstream proxy refused the credentials")
    address = (
        bytes([3, len(host)]) + host.encode()
        if isinstance(host, str)
        else bytes([1 if host.version == 4 else 4]) + host.packed
    )
    connection.sendall(b"\x05\x01\x00" + address + struct.pack(">H", port))
    _, status, _, kind = read_exactly(connection, 4)
    if status:
        raise ProxyError(f"the upstream proxy answered with SOCKS error {status}")
    read_exactly(connection, ({1: 4, 4: 16}.get(kind) or read_exactly(connection, 1)[0]) + 2)

"""Serves one sandbox's network: every name and connection is judged here, recorded, and opened from the host."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from ipaddress import IPv4Address
from typing import TYPE_CHECKING

from msgspec import UNSET

from shellguard.audit.events import ConnectEvent, DnsEvent
from shellguard.audit.trail import Trail
from shellguard.network import capture, records, upstream
from shellguard.network.callers import Caller, CallerOf, Client
from shellguard.network.exits import Exit, RefusedError
from shellguard.network.groups import HostGroups, HostRequest
from shellguard.network.interception import GIT_PROXY_USER, Destination, Interception
from shellguard.network.names import Resolver, StandIns, serve_names
from shellguard.network.ports import (
    LOOPBACK_NAMES,
    Bridge,
    NewSocket,
    command_lines_holding,
    connect_to_loopback,
    leads_into_session,
    listening_ports,
    socket_table,
)
from shellguard.network.registries import Location
from shellguard.network.relay import relay, reset, serve
from shellguard.network.rules import NetworkRules
from shellguard.policy import display
from shellguard.policy.rules.hosts import Host, is_loopback, spell_host
from shellguard.policy.verdict import Ruling
from shellguard.system.messages import plain
from shellguard.system.threads import in_background

if TYPE_CHECKING:
    from dnslib import DNSRecord

_POLL_SECONDS = 0.1
_GIT_CLIENTS = {"git-remote-https", "git-remote-http", "git-lfs"}
_UNPROXIED = [
    display.Row("why", "With this back end, connections to the loopback do not pass the proxy."),
    display.Row("instead", "Run the program with no_proxy= NO_PROXY= before it."),
]
_COMMANDS_OWN = [
    display.Row("why", "A command of this session listens there, and would see the secret."),
    display.Row("instead", "Have that server accept the placeholder, or ask the user to start it."),
]


class Gateway:
    """Each listener and each connection has a thread. They read `rules`, which `update` replaces whole."""

    def __init__(
        self, rules: NetworkRules, trail: Trail, caller_of: CallerOf, new_socket: NewSocket | None, inside: int
    ) -> None:
        """Without `new_socket` there is no namespace, and so only a proxy."""
        self.rules = rules
        self._interception = Interception()
        self._trail = trail
        self._caller_of = caller_of
        self._inside = inside
        self._new_socket = new_socket or socket.socket
        self._stand_ins = StandIns()
        self._groups = HostGroups()
        self._reached: set[str] = set()  # each HOST:PORT that a command has been connected to
        self._updating = threading.Lock()  # for the bridges and `_is_polling`
        self._is_polling = False
        self._secret = "" if new_socket else os.urandom(12).hex()
        self.capture_failure = "" if new_socket else "this back end has no network namespace"
        self._own_ports: set[int] = set()
        self.proxy_port = self._listen(self._proxy)
        self._bridges: tuple[Bridge, Bridge] | None = None
        if new_socket:
            self._bridges = (
                Bridge(new_socket, self._forwarded),
                Bridge(socket.socket, self._exposed),
            )
            try:
                capture.capture(new_socket, self._listen(self._captured))
                self._serve_names()
            except OSError as error:
                self.capture_failure = f"the kernel refused the nftables redirect ({error.strerror or error})"

    def _listen(self, handle: Callable[[socket.socket], None]) -> int:
        listener = self._new_socket(socket.AF_INET, socket.SOCK_STREAM, 0)
        listener.bind(("127.0.0.1", 0))
        serve(listener, handle)
        port: int = listener.getsockname()[1]
        self._own_ports.add(port)
        return port

    def _serve_names(self) -> None:
        datagrams, listener = (
            self._new_socket(socket.AF_INET, kind, 0) for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM)
        )
        for each in (datagrams, listener):
            each.bind(("127.0.0.1", records.DNS_PORT))
        self._own_ports.add(records.DNS_PORT)
        serve_names(datagrams, listener, self._resolver_for)

    def variables(self) -> dict[str, str]:
        address = f"{f'shellguard:{self._secret}@' if self._secret else ''}127.0.0.1:{self.proxy_port}"
        values = {
            "http_proxy": f"http://{address}",
            "https_proxy": f"http://{address}",
            "no_proxy": f"localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8,{capture.OWN_ADDRESS}",
        }
        # httpx fails at the sight of a SOCKS proxy. To Python an empty all_proxy cancels ALL_PROXY, while curl, which
        # needs SOCKS for FTP and the like, passes over it.
        socks = {"ALL_PROXY": f"socks5h://{address}", "all_proxy": ""}
        # Yarn berry goes by none of those. Nor has it a NO_PROXY, so plain HTTP, which is mostly local, stays direct.
        yarn = {"YARN_HTTPS_PROXY": f"http://{address}"} if self.capture_failure else {}
        return values | {name.upper(): value for name, value in values.items()} | socks | yarn

    def git_proxy(self) -> str:
        return f"http://{GIT_PROXY_USER}:{self._secret or 'none'}@127.0.0.1:{self.proxy_port}"

    def update(self, rules: NetworkRules, interception: Interception) -> list[str]:
        """Follow `rules` from now on. Returns a warning for each port that they name and that could not be opened."""
        with self._updating:
            self.rules, self._interception = rules, interception
            return self._update_ports(rules)

    def _update_ports(self, rules: NetworkRules) -> list[str]:
        if self._bridges is None:
            return []
        forwards, exposures = self._bridges
        settings = rules.settings
        wanted = rules.host_ports() - exposures.open.keys() - set(settings.expose_ports)
        failures = {port: why for port, why in forwards.update(wanted).items() if port in settings.forward_ports}
        listening = listening_ports(self._inside) if settings.allow_local_binding else set()
        wanted = (listening - self._own_ports | set(settings.expose_ports)) - forwards.open.keys()
        failures |= {port: why for port, why in exposures.update(wanted).items() if port in settings.expose_ports}
        if (settings.allow_local_binding or settings.allow_local_outbound) and not self._is_polling:
            self._is_polling = True
            in_background("port watcher", self._poll)
        return [f"cannot open port {port}: {why}" for port, why in failures.items()]

    def close(self) -> None:
        with self._updating:
            self._is_polling = False
            for bridge in self._bridges or ():
                bridge.update(())
            self._bridges = None

    def _poll(self) -> None:
        while self._is_polling:
            time.sleep(_POLL_SECONDS)
            with self._updating:
                self._update_ports(self.rules)

    def _forwarded(self, connection: socket.socket, port: int) -> None:
        client_port = connection.getpeername()[1]
        self.carried(port, "network.forward_ports", client_port)
        reconnect = partial(connect_to_loopback, socket.socket, port)
        way_out = Exit(reconnect())
        client = self._client("tcp", client_port)
        as_git = self._served_at(port, is_git=True)  # git takes no proxy to the loopback, so only its name can tell
        is_git = as_git is not None and not _GIT_CLIENTS.isdisjoint(client.programs())
        if destination := as_git if is_git else self._served_at(port):
            way_out.inspector = self._interception.inspector(destination, client, reconnect)
        way_out.relay(connection)

    def _exposed(self, connection: socket.socket, port: int) -> None:
        self.carried(port, "network.expose_ports")
        relay(connection, connect_to_loopback(self._new_socket, port))

    def _served_at(self, port: int, *, is_git: bool = False) -> Destination | None:
        """That port of the host's loopback, by the name under which a credential has it."""
        destinations = (Destination(name, port, is_git) for name in LOOPBACK_NAMES)
        return next(filter(self._interception.serves, destinations), None)

    def carried(self, port: int, rule: str, client_port: int = 0) -> None:
        """The command is the client's, or else the one that listens on `port`."""
        caller = self._client("tcp", client_port or port).caller()
        self._trail.write([ConnectEvent(host="localhost", port=port, verdict="allow", rule=rule)], caller.id)

    def _client(self, protocol: str, port: int) -> Client:
        """The one behind a local port."""

        def find_inode() -> str:
            rows = socket_table(self._inside, protocol)
            return next((row.inode for row in rows if row.port == port and row.inode != "0"), "")

        return Client(cache(lambda: self._caller_of(find_inode)), lambda: command_lines_holding(find_inode()))

    def _judge(self, host: Host, port: int | None, rules: NetworkRules, client: Client) -> Ruling:
        """A host that nothing lists may be where a registry's index sends its downloads."""
        ruling = rules.judge.host(host, port)
        if ruling.verdict == "allow" or ruling.rule != "network.default" or rules.settings.registries == "none":
            return ruling

        def is_in_use(index: Location) -> bool:
            # A command could be what listens on the loopback.
            is_reached = str(index) in self._reached and not is_loopback(index.host)
            return is_reached and rules.judge.host(index.host, index.port).verdict == "allow"

        rules.registries.learn_downloads(
            is_in_use, lambda index: self._open(Destination(index.host, index.port), False, client, rules).connection
        )
        return rules.judge.host(host, port)

    def _admit(self, host: Host, port: int | None, ruling: Ruling, client: Client, *, is_git: bool = False) -> Ruling:
        """Returns the ruling that let it in. An allowed connection is recorded once it is opened.

        Without a port, it is a name that is looked up.
        """
        request = self._request(host, port, ruling, client, is_git)
        ruling = request.ruling
        is_allowed = ruling.verdict == "allow" or client.caller().permits_host(request.scope, request.subject, ruling)
        verdict = "allow" if is_allowed else ruling.verdict
        if port is None:
            self._trail.write([DnsEvent(host=str(host), verdict=verdict, rule=ruling.rule)], client.caller().id)
        elif not is_allowed:
            self._trail.write(
                [ConnectEvent(host=str(host), port=port, verdict=verdict, rule=ruling.rule)], client.caller().id
            )
        if not is_allowed:
            raise RefusedError(display.refusal(request.subject, ruling))
        return ruling

    def _request(self, host: Host, port: int | None, ruling: Ruling, client: Client, is_git: bool) -> HostRequest:
        is_unlisted = ruling.verdict != "allow" and ruling.rule == "network.default"
        is_closed = ruling.verdict == "deny" and "network.allow" in self.rules.judge.policy.locks  # to a login too
        covered = None
        if is_unlisted and not is_closed:
            covered = self._interception.request_for(host, port, ruling, is_git=is_git)
        return covered or self._groups.request(host, port, ruling, self.rules.judge, client.programs)

    def _resolver_for(self, protocol: str, client_port: int) -> Resolver:
        client = self._client(protocol, client_port)
        return Resolver(lambda name: self._address(name, client), lambda name, kind: self._records(name, kind, client))

    def _address(self, name: str, client: Client) -> IPv4Address | None:
        if is_loopback(name):
            return IPv4Address("127.0.0.1")
        with suppress(RefusedError):
            self._admit(name, None, self._judge(name, None, self.rules, client), client)
            return self._stand_ins.address(name)
        return None

    def _records(self, name: str, kind: str, client: Client) -> DNSRecord | None:
        rules = self.rules
        judged = rules.judge.name_to_judge(name)
        try:
            self._admit(judged, None, rules.judge.host(judged, None), client)
        except RefusedError:
            return None
        return records.ask(rules.upstream.name_servers(), name, kind)

    def foresee(self, address: Host, port: int, caller: Caller) -> bool:
        """Judge a `connect` for the gate, which can fail the call itself where capture can only reset it."""
        host = self._stand_ins.host(address) if isinstance(address, IPv4Address) else address
        try:
            if address != capture.OWN_ADDRESS:
                self._admit(host, port, self.rules.judge.host(host, port), Client(lambda: caller))
        except RefusedError:
            return False
        return True

    def passes_directly(self, address: Host, port: int, is_own: Callable[[int], bool], caller: Caller) -> bool:
        """Judge a `connect` where there is no namespace. `is_own` says whether the session listens on a port."""
        ruling = self.rules.judge.host(address, port)
        if is_loopback(address) and self._served_at(port) and not is_own(port):
            caller.note(display.block(f"no credential is added to a connection to localhost:{port}", _UNPROXIED))
        if is_loopback(address) and (port in self.rules.local_ports or is_own(port)):
            return True
        if not is_loopback(address):
            reason = "With this back end, only a program that uses the proxy variables can reach the network."
            ruling = Ruling(
                "deny", "network.mode", "the defaults", reason, "Make the program use HTTPS_PROXY or ALL_PROXY."
            )
        elif port not in listening_ports("self"):
            return True  # it will fail as it would anywhere
        with suppress(RefusedError):
            self._admit(address, port, ruling, Client(lambda: caller))
            return True
        return False

    def _open_inspected(self, destination: Destination, is_http: bool, client: Client) -> Exit:
        """A command's own server gets no secret."""

        def reconnect() -> socket.socket:
            connection = self._open(destination, is_http, client, self.rules).connection
            if leads_into_session(connection):
                connection.close()
                raise OSError("a command now listens on that port")
            return connection

        way_out = self._open(destination, is_http, client, self.rules)
        inspector = self._interception.inspector(destination, client, reconnect)
        if inspector and not leads_into_session(way_out.connection):
            way_out.inspector = inspector
        elif inspector and self._interception.serves(destination):
            where = spell_host(destination.host, destination.port)
            client.caller().note(display.block(f"no credential is added to a connection to {where}", _COMMANDS_OWN))
        return way_out

    def _open(self, destination: Destination, is_http: bool, client: Client, rules: NetworkRules) -> Exit:
        host, port = destination.host, destination.port
        ruling = self._admit(host, port, self._judge(host, port, rules, client), client, is_git=destination.is_git)
        command = client.caller()  # while its socket is sure to be there
        try:
            way_out = self._connect(host, port, is_http, rules, client)
        except RefusedError:
            raise
        except OSError as error:
            self._opened(host, port, ruling, command, str(error))
            if isinstance(error, upstream.ProxyError):
                command.note(f"shellguard: cannot reach {spell_host(host, port)}: {plain(str(error))}\n")
            raise OSError(f"cannot reach {spell_host(host, port)}: {error.strerror or error}") from None
        self._opened(host, port, ruling, command)
        self._reached.add(spell_host(host, port))
        return way_out

    def _opened(self, host: Host, port: int, ruling: Ruling, caller: Caller, error: str = "") -> None:
        event = ConnectEvent(host=str(host), port=port, verdict="allow", rule=ruling.rule, error=error or UNSET)
        self._trail.write([event], caller.id)

    def _connect(self, host: Host, port: int, is_http: bool, rules: NetworkRules, client: Client) -> Exit:
        proxy = rules.upstream.proxy_for(host, port, is_http=is_http)
        if proxy and is_http and proxy.scheme.startswith("http"):
            return Exit(upstream.connect_to_proxy(proxy), True, upstream.authorization(proxy))
        if proxy:
            return Exit(upstream.tunnel(proxy, host, port))
        addresses = rules.upstream.resolve(host)
        if isinstance(host, str) and not is_loopback(host) and rules.settings.mode != "open":
            rulings = [rules.judge.address(host, address, port) for address in addresses]
            passing = [address for address, ruling in zip(addresses, rulings, strict=True) if ruling.verdict == "allow"]
            if not passing:
                self._admit(host, port, rulings[0], client)
            addresses = passing or addresses[:1]
        return Exit(upstream.connect(addresses, port))

    def _proxy(self, connection: socket.socket) -> None:
        from shellguard.network import proxy

        client = self._client("tcp", connection.getpeername()[1])
        proxy.handle(
            connection, lambda destination, is_http: self._open_inspected(destination, is_http, client), self._secret
        )

    def _captured(self, connection: socket.socket) -> None:
        address, port = capture.original_destination(connection)
        try:
            if address.is_loopback:
                raise OSError("this port serves only redirected connections")
            client = self._client("tcp", connection.getpeername()[1])
            way_out = self._open_inspected(Destination(self._stand_ins.host(address), port), False, client)
        except OSError:
            reset(connection)
        else:
            way_out.relay(connection)

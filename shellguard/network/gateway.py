"""Serves one sandbox's network: every name and connection is judged here, recorded, and opened from the host."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Address
from typing import Protocol

from msgspec import UNSET

from shellguard.audit.events import ConnectEvent, DnsEvent
from shellguard.audit.trail import Trail
from shellguard.network import capture, upstream
from shellguard.network.exits import Exit, RefusedError
from shellguard.network.names import StandIns, serve_names
from shellguard.network.ports import Bridge, NewSocket, listening_ports, socket_table
from shellguard.network.registries import Registries
from shellguard.network.relay import relay, reset, serve
from shellguard.policy import display
from shellguard.policy.rules.hosts import Host, HostJudge, is_loopback, parse_host_rule, spell_host
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling
from shellguard.system.messages import plain
from shellguard.system.threads import in_background

_POLL_SECONDS = 0.1


class Caller(Protocol):
    """The command that made a connection."""

    @property
    def id(self) -> str:
        """What its audit records carry as `command`."""

    def permits_host(self, host: str, subject: str, ruling: Ruling) -> bool:
        """Get an `ask` approved. Otherwise tell the command's caller of the refusal, once."""

    def note(self, text: str) -> None: ...


CallerOf = Callable[[Callable[[], str]], Caller]  # takes a way to find the inode of the caller's socket


class NetworkRules:
    """One policy's view of the network."""

    def __init__(self, path_policy: PathPolicy, environ: Mapping[str, str]) -> None:
        self.settings = settings = path_policy.policy.network
        registries = Registries(path_policy, environ)
        self.judge = HostJudge(path_policy.policy, registries)
        self.upstream = upstream.Upstream(settings, environ)
        self.local_ports = set(settings.forward_ports)
        for text in [*settings.allow, *(registries.configured if settings.registries == "configured" else ())]:
            rule = parse_host_rule(text)
            target = rule.target if isinstance(rule.target, str) else rule.target.network_address
            if rule.port and settings.mode == "filtered" and is_loopback(target) and not self._is_denied(rule.port):
                self.local_ports.add(rule.port)

    def _is_denied(self, port: int) -> bool:
        return any(
            self.judge.host(host, port).rule == "network.deny" for host in ("localhost", IPv4Address("127.0.0.1"))
        )

    def host_ports(self) -> set[int]:
        """The ports of the host's loopback that commands may reach."""
        is_open = self.settings.allow_local_outbound and self.settings.mode == "filtered"
        return self.local_ports | {
            port for port in (listening_ports("self") if is_open else ()) if not self._is_denied(port)
        }


class Gateway:
    """Each listener and each connection has a thread. They read `rules`, which `update` replaces whole."""

    def __init__(
        self, rules: NetworkRules, trail: Trail, caller_of: CallerOf, new_socket: NewSocket | None, inside: int
    ) -> None:
        """Without `new_socket` there is no namespace, and so only a proxy."""
        self.rules = rules
        self._trail = trail
        self._caller_of = caller_of
        self._inside = inside
        self._new_socket = new_socket or socket.socket
        self._stand_ins = StandIns()
        self._updating = threading.Lock()  # for the bridges and `_is_polling`
        self._is_polling = False
        self._secret = "" if new_socket else os.urandom(12).hex()
        self.capture_failure = "" if new_socket else "this back end has no network namespace"
        self._own_ports: set[int] = set()
        self.proxy_port = self._listen(self._proxy)
        self._bridges: tuple[Bridge, Bridge] | None = None
        if new_socket:
            self._bridges = (
                Bridge(new_socket, socket.socket, lambda port, peer: self.carried(port, "network.forward_ports", peer)),
                Bridge(socket.socket, new_socket, lambda port, _: self.carried(port, "network.expose_ports")),
            )
            try:
                capture.capture(new_socket, self._listen(self._captured))
                resolver = new_socket(socket.AF_INET, socket.SOCK_DGRAM, 0)
                resolver.bind(("127.0.0.1", 53))
                serve_names(resolver, self._look_up)
            except OSError as error:
                self.capture_failure = f"the kernel refused the nftables redirect ({error.strerror or error})"

    def _listen(self, handle: Callable[[socket.socket], None]) -> int:
        listener = self._new_socket(socket.AF_INET, socket.SOCK_STREAM, 0)
        listener.bind(("127.0.0.1", 0))
        serve(listener, handle)
        port: int = listener.getsockname()[1]
        self._own_ports.add(port)
        return port

    def variables(self) -> dict[str, str]:
        address = f"{f'shellguard:{self._secret}@' if self._secret else ''}127.0.0.1:{self.proxy_port}"
        values = {
            "http_proxy": f"http://{address}",
            "https_proxy": f"http://{address}",
            "all_proxy": f"socks5h://{address}",
        }
        values["no_proxy"] = f"localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8,{capture.OWN_ADDRESS}"
        return values | {name.upper(): value for name, value in values.items()}

    def update(self, rules: NetworkRules) -> list[str]:
        """Follow `rules` from now on. Returns a warning for each port that they name and that could not be opened."""
        with self._updating:
            self.rules = rules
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

    def carried(self, port: int, rule: str, client_port: int = 0) -> None:
        """The command is the client's, or else the one that listens on `port`."""
        caller = self._caller("tcp", client_port or port)()
        self._trail.write([ConnectEvent(host="localhost", port=port, verdict="allow", rule=rule)], caller.id)

    def _caller(self, protocol: str, port: int) -> Callable[[], Caller]:
        """Finds the command behind a local port, once."""

        def find_inode() -> str:
            rows = socket_table(self._inside, protocol)
            return next((row.inode for row in rows if row.port == port and row.inode != "0"), "")

        return cache(lambda: self._caller_of(find_inode))

    def _admit(self, host: Host, port: int | None, ruling: Ruling, caller: Callable[[], Caller]) -> None:
        """Without a port, it is a name that is looked up. An allowed connection is recorded once it is opened."""
        subject = f"connection to {spell_host(host, port)}"
        is_allowed = ruling.verdict == "allow" or caller().permits_host(str(host), subject, ruling)
        verdict = "allow" if is_allowed else ruling.verdict
        if port is None:
            self._trail.write([DnsEvent(host=str(host), verdict=verdict, rule=ruling.rule)], caller().id)
        elif not is_allowed:
            self._trail.write([ConnectEvent(host=str(host), port=port, verdict=verdict, rule=ruling.rule)], caller().id)
        if not is_allowed:
            raise RefusedError(display.refusal(subject, ruling))

    def _look_up(self, name: str, client_port: int) -> IPv4Address | None:
        if is_loopback(name):
            return IPv4Address("127.0.0.1")
        with suppress(RefusedError):
            self._admit(name, None, self.rules.judge.host(name, None), self._caller("udp", client_port))
            return self._stand_ins.address(name)
        return None

    def foresee(self, address: Host, port: int, caller: Caller) -> bool:
        """Judge a `connect` for the gate, which can fail the call itself where capture can only reset it."""
        host = self._stand_ins.host(address) if isinstance(address, IPv4Address) else address
        try:
            if address != capture.OWN_ADDRESS:
                self._admit(host, port, self.rules.judge.host(host, port), lambda: caller)
        except RefusedError:
            return False
        return True

    def passes_directly(self, address: Host, port: int, is_own: Callable[[int], bool], caller: Caller) -> bool:
        """Judge a `connect` where there is no namespace. `is_own` says whether the session listens on a port."""
        ruling = self.rules.judge.host(address, port)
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
            self._admit(address, port, ruling, lambda: caller)
            return True
        return False

    def _open(self, host: Host, port: int, is_http: bool, caller: Callable[[], Caller]) -> Exit:
        rules = self.rules
        ruling = rules.judge.host(host, port)
        self._admit(host, port, ruling, caller)
        command = caller()  # while its socket is sure to be there
        try:
            way_out = self._connect(host, port, is_http, rules, caller)
        except RefusedError:
            raise
        except OSError as error:
            self._opened(host, port, ruling, command, str(error))
            if isinstance(error, upstream.ProxyError):
                command.note(f"shellguard: cannot reach {spell_host(host, port)}: {plain(str(error))}\n")
            raise OSError(f"cannot reach {spell_host(host, port)}: {error.strerror or error}") from None
        self._opened(host, port, ruling, command)
        return way_out

    def _opened(self, host: Host, port: int, ruling: Ruling, caller: Caller, error: str = "") -> None:
        event = ConnectEvent(host=str(host), port=port, verdict="allow", rule=ruling.rule, error=error or UNSET)
        self._trail.write([event], caller.id)

    def _connect(self, host: Host, port: int, is_http: bool, rules: NetworkRules, caller: Callable[[], Caller]) -> Exit:
        proxy = rules.upstream.proxy_for(host, port, is_http=is_http)
        if proxy and is_http and proxy.scheme.startswith("http"):
            return Exit(upstream.connect_to_proxy(proxy), True, upstream.authorization(proxy))
        if proxy:
            return Exit(upstream.tunnel(proxy, host, port))
        addresses = rules.upstream.resolve(host)
        if isinstance(host, str) and not is_loopback(host):
            rulings = [rules.judge.address(host, address, port) for address in addresses]
            passing = [address for address, ruling in zip(addresses, rulings, strict=True) if ruling.verdict == "allow"]
            if not passing:
                self._admit(host, port, rulings[0], caller)
            addresses = passing or addresses[:1]
        return Exit(upstream.connect(addresses, port))

    def _proxy(self, client: socket.socket) -> None:
        from shellguard.network import proxy

        caller = self._caller("tcp", client.getpeername()[1])
        proxy.handle(client, lambda host, port, is_http: self._open(host, port, is_http, caller), self._secret)

    def _captured(self, client: socket.socket) -> None:
        address, port = capture.original_destination(client)
        try:
            if address.is_loopback:
                raise OSError("this port serves only redirected connections")
            way_out = self._open(
                self._stand_ins.host(address), port, False, self._caller("tcp", client.getpeername()[1])
            )
        except OSError:
            reset(client)
        else:
            relay(client, way_out.connection)

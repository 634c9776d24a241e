"""The verdict for a host and port."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from msgspec import Struct
from msgspec.structs import replace

from shellguard.policy.model import STRICTNESS, Decision, Policy
from shellguard.policy.verdict import Permission, Ruling

Address = IPv4Address | IPv6Address
Host = str | Address

# Where clouds serve an instance's credentials, beyond the link-local ranges.
_METADATA = {ip_address(text) for text in ("100.100.100.200", "192.0.0.192", "168.63.129.16", "fd00:ec2::254")}
_NAT64 = IPv6Network("64:ff9b::/96")
# What stands before a host's name in its SRV and TXT records. RFC 6335 gives a service 15 characters.
_SERVICE_LABELS = re.compile(r"^_[a-z0-9-]{1,15}\.(?:_(?:tcp|udp|tls|sctp)\.)?(?=[a-z0-9])")
_ASK_ADMINISTRATOR = "Use a listed host. Only an administrator can add one, in the managed policy."
_ASK_USER = "Ask the user to add the host to network.allow, or to approve it."


class HostRule(Struct, frozen=True):
    target: str | IPv4Network | IPv6Network
    port: int | None

    def matches(self, host: Host, port: int | None, *, leniently: bool) -> bool:
        if self.port is not None and port != self.port and not (port is None and leniently):
            return False
        if isinstance(self.target, str):
            return self.target == "*" or (isinstance(host, str) and fnmatchcase(host, self.target))
        return not isinstance(host, str) and host in self.target


def _odd_ipv4(text: str) -> IPv4Address | None:
    """The spellings that inet_aton takes: `0x7f.1`, `0177.0.0.1`, `2130706433`."""
    parts = text.split(".")
    if len(parts) > 4 or not all(re.fullmatch(r"0x[0-9a-f]+|0[0-7]*|[1-9][0-9]*", part) for part in parts):
        return None
    *heads, last = (int(part, 16 if "x" in part else 8 if part[0] == "0" else 10) for part in parts)
    if any(head > 255 for head in heads) or last >= 256 ** (4 - len(heads)):
        return None
    return IPv4Address(sum(head << (24 - 8 * position) for position, head in enumerate(heads)) + last)


def normalize_host(text: str, *, wildcards: bool = False) -> Host:
    """One spelling for each host. Raises ValueError."""
    if len(text) > 1024:
        raise ValueError("the name is too long")
    if ":" in text:
        address = IPv6Address(text.removeprefix("[").removesuffix("]").partition("%")[0])
        return address.ipv4_mapped or address
    try:
        name = (text if text.isascii() else text.encode("idna").decode()).lower().removesuffix(".")
    except UnicodeError:
        raise ValueError("it is not a valid international name") from None
    if address4 := _odd_ipv4(name):
        return address4
    label = r"[a-z0-9_*-]{1,63}" if wildcards else r"[a-z0-9_-]{1,63}"
    if len(name) > 253 or not re.fullmatch(rf"{label}(?:\.{label})*", name) or name.rpartition(".")[2].isdigit():
        raise ValueError("write a host such as example.com, *.example.com, example.com:22 or 192.0.2.0/24")
    return name


def _split_port(text: str) -> tuple[str, int | None]:
    if "://" in text:
        raise ValueError("write only the host, without a scheme or a path")
    host, colon, port = text.rpartition(":")
    if not colon or (":" in host and "]" not in host):
        return text, None
    if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise ValueError("a port is a number from 1 to 65535")
    return host, int(port)


def split_host_port(text: str) -> tuple[Host, int | None]:
    host, port = _split_port(text)
    return normalize_host(host), port


def destination_of(scheme: str, authority: str) -> tuple[Host, int]:
    """Of a URL with these parts. Raises ValueError."""
    host, port = split_host_port(authority.rpartition("@")[2])
    return host, port or (80 if scheme in ("http", "ws") else 443)


def parse_host_rule(text: str) -> HostRule:
    if re.search(r"/(?!\d)", text):  # but for the length of a network's prefix
        raise ValueError("write only the host, without a scheme, a path or a trailing slash")
    raw_host, port = _split_port(text.strip())
    if re.fullmatch(r"[][0-9a-fA-F.:]+/\d+\]?", raw_host):
        return HostRule(ip_network(re.sub(r"[][]", "", raw_host), strict=False), port)
    host = normalize_host(raw_host, wildcards=True)
    return HostRule(host if isinstance(host, str) else ip_network(host), port)


def without_scheme(text: str) -> str:
    """An entry of a credential's `hosts`, as `network.allow` would have it."""
    return re.sub(r"(?i)^https?://(.*?)/?$", r"\1", text.strip())


def parse_credential_host(text: str) -> HostRule:
    """Raises ValueError."""
    rule = parse_host_rule(without_scheme(text))
    if "*" in rule.target.rpartition(".")[2] if isinstance(rule.target, str) else rule.target.prefixlen == 0:
        raise ValueError("the secret could go to anybody's host. Name its own, such as api.example.com")
    return rule


def is_loopback(host: Host) -> bool:
    if isinstance(host, str):
        return host == "localhost" or host.endswith(".localhost")
    return host.is_loopback or host.is_unspecified


def is_sensitive(address: Address) -> bool:
    """Whether an address leads to this machine, its link or a cloud's credentials."""
    if address in _NAT64:
        address = IPv4Address(int(address) & 0xFFFFFFFF)
    is_this_network = address.version == 4 and int(address) >> 24 == 0
    return (
        is_loopback(address) or is_this_network or address.is_link_local or address.is_multicast or address in _METADATA
    )


def spell_host(host: Host, port: int | None) -> str:
    return str(host) if port is None else f"[{host}]:{port}" if isinstance(host, IPv6Address) else f"{host}:{port}"


class HostJudge:
    def __init__(self, policy: Policy, registries: Iterable[str] = ()) -> None:
        self.policy = policy
        self._registries = registries
        network = policy.network
        lists: list[tuple[Decision, str, list[str]]] = [
            ("deny", "network.deny", network.deny),
            *(("allow", f"credentials.{name}.hosts", hosts) for name, hosts in policy.hosts_of_credentials().items()),
            ("ask", "network.ask", network.ask),
            ("allow", "network.allow", network.allow),
        ]
        self._rules = [
            (decision, key, text, parse_host_rule(without_scheme(text)))
            for decision, key, texts in lists
            for text in texts
        ]

    def _listed(self, host: Host, port: int | None, *, names_it: bool = False) -> Ruling | None:
        for decision, key, text, rule in self._rules:
            is_too_broad = names_it and decision != "deny" and rule.target == "*"
            if not is_too_broad and rule.matches(host, port, leniently=decision == "allow"):
                reason = f"{spell_host(host, port)} matches {text} in {key}."
                instead = {"deny": "Use another source.", "ask": _ASK_USER}.get(decision)
                return Ruling(decision, key, self.policy.origin(key, text), reason, instead)
        return None

    def host(self, host: Host, port: int | None) -> Ruling:
        """The ruling on a connection. With no port, on whether the name may be looked up."""
        network = self.policy.network
        if network.mode != "filtered":
            decision: Decision = "allow" if network.mode == "open" else "deny"
            return self._by_key(
                decision, "network.mode", f"The network is {network.mode}.", "Work with what is on this machine."
            )
        if is_loopback(host):
            return self._loopback(host, port)
        if not isinstance(host, str) and is_sensitive(host):
            return self.address(str(host), host, port)
        if listed := self._listed(host, port):
            return listed
        if network.registries == "configured" and network.default != "allow":
            for text in self._registries:
                rule = parse_host_rule(text)
                if rule.matches(host, port, leniently=True):
                    return self._by_key("allow", "network.registries", f"{text} is a configured package registry.", "")
        ruling = self._by_key(network.default, "network.default", f"No rule lists {spell_host(host, port)}.", _ASK_USER)
        if "network.allow" in self.policy.locks:
            return replace(ruling, instead=_ASK_ADMINISTRATOR) if ruling.verdict == "deny" else ruling
        return replace(ruling, permissions=(Permission("network.allow", spell_host(host, port)),))

    def name_to_judge(self, name: str) -> str:
        """The name whose ruling holds for the records of `name`: `_ldap._tcp.example.com` goes by `example.com`.

        Where rules list both, it is the one with the stricter rule.
        """
        owner = _SERVICE_LABELS.sub("", name)
        if is_loopback(owner):
            return name
        listed = {each: STRICTNESS[ruling.verdict] for each in (owner, name) if (ruling := self._listed(each, None))}
        return max(listed, key=listed.__getitem__, default=owner)

    def _loopback(self, host: Host, port: int | None) -> Ruling:
        network = self.policy.network
        listed = self._listed(host, port, names_it=True)
        if listed is None and (network.allow_local_outbound or port in network.forward_ports):
            key = "network.allow_local_outbound" if network.allow_local_outbound else "network.forward_ports"
            return self._by_key("allow", key, "The host's loopback is open.", "")
        reason = f"{spell_host(host, port)} is on the host's loopback."
        instead = "Start the server in this session, or ask the user to add the port to network.forward_ports."
        permissions = (Permission("network.forward_ports", port),) if port else ()
        ruling = self._by_key("deny", "network.allow_local_outbound", reason, instead)
        return listed or replace(ruling, permissions=permissions)

    def address(self, name: str, address: Address, port: int | None) -> Ruling:
        """The ruling on an address that the allowed `name` has resolved to."""
        listed = self._listed(address, port, names_it=True)
        if is_loopback(address):
            ruling = self._loopback(address, port)
            if ruling.verdict == "allow" or listed:
                return ruling
        if listed and (listed.verdict == "deny" or is_sensitive(address)):
            return listed
        if not is_sensitive(address):
            return Ruling("allow")
        leads = "" if name == str(address) else f"{name} resolves to "
        reason = f"{leads}{address}{',' if leads else ' is'} a loopback, link-local or metadata address."
        return Ruling(
            "deny", "network.private-address", "the defaults", reason, "Ask the user to allow that address itself."
        )

    def _by_key(self, decision: Decision, key: str, reason: str, instead: str) -> Ruling:
        return Ruling(decision, key, self.policy.origin(key), reason, instead if STRICTNESS[decision] else None)

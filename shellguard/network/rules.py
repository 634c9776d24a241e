"""What a gateway goes by."""

from collections.abc import Mapping
from ipaddress import IPv4Address

from msgspec.structs import replace

from shellguard.network import upstream
from shellguard.network.ports import listening_ports
from shellguard.network.registries import Registries
from shellguard.policy.rules.hosts import HostJudge, is_loopback, parse_host_rule, without_scheme
from shellguard.policy.rules.paths import PathPolicy


class NetworkRules:
    """One policy's view of the network."""

    def __init__(self, path_policy: PathPolicy, environ: Mapping[str, str], *, is_open: bool = False) -> None:
        """`is_open`: there is no sandbox, so nothing is filtered, whatever the policy says."""
        policy = path_policy.policy
        self.settings = settings = replace(policy.network, mode="open") if is_open else policy.network
        self.registries = registries = Registries(path_policy, environ)
        self.judge = HostJudge(replace(policy, network=settings), registries)
        self.upstream = upstream.Upstream(settings, environ)
        self.local_ports = set(settings.forward_ports)
        named = [without_scheme(host) for hosts in policy.hosts_of_credentials().values() for host in hosts]
        for text in [*settings.allow, *named, *(registries.configured if settings.registries == "configured" else ())]:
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

"""The network as a sandbox's commands have it, and what is left for the gate to enforce."""

from enum import Enum, auto

from shellguard.network.gateway import Caller, Gateway, NetworkRules
from shellguard.network.ports import is_listened_on_in_session
from shellguard.policy.environment import PROXY_VARIABLES
from shellguard.policy.rules.hosts import Host, is_loopback


class Route(Enum):
    """What happens to a `connect`."""

    DIRECT = auto()  # it goes on, with nothing to judge
    JUDGED = auto()  # it goes on if `admits` says so
    BROKERED = auto()  # if `admits` says so, the supervisor connects the socket, which the command itself could not


class Network:
    """The host's own, with nothing in between. The subclasses are the ways of closing it."""

    @property
    def capture_failure(self) -> str | None:
        """Why only programs that use the proxy get out, or "". None if there is nothing to capture."""
        return None

    def environment(self, cleaned: dict[str, str]) -> dict[str, str]:
        """A caller's variables, with the proxy's as commands need them."""
        return cleaned

    def follow(self) -> list[str]:
        """Go by this sandbox's rules from now on. Returns a warning for each port that could not be opened."""
        return []

    def route(self, host: Host, port: int, *, is_tcp: bool) -> Route:
        return Route.DIRECT

    def admits(self, host: Host, port: int, caller: Caller) -> bool:
        """Judges, records and, if need be, asks. So it may wait for a person."""
        return True


class _ClosedNetwork(Network):
    def __init__(self, gateway: Gateway, rules: NetworkRules) -> None:
        self._gateway = gateway
        self._rules = rules

    @property
    def capture_failure(self) -> str | None:
        return self._gateway.capture_failure

    def environment(self, cleaned: dict[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in cleaned.items() if name not in PROXY_VARIABLES}
        return kept | self._gateway.variables() if self._rules.settings.mode == "filtered" else kept

    def follow(self) -> list[str]:
        return self._gateway.update(self._rules)


class NamespaceNetwork(_ClosedNetwork):
    """A network namespace, whose only way out is the gateway."""

    def route(self, host: Host, port: int, *, is_tcp: bool) -> Route:
        return Route.JUDGED if is_tcp and not is_loopback(host) else Route.DIRECT

    def admits(self, host: Host, port: int, caller: Caller) -> bool:
        return self._gateway.foresee(host, port, caller)


class ProxyNetwork(_ClosedNetwork):
    """The host's network, on which the sandbox can reach only the gateway's proxy."""

    def route(self, host: Host, port: int, *, is_tcp: bool) -> Route:
        return Route.DIRECT if is_loopback(host) and port == self._gateway.proxy_port else Route.BROKERED

    def admits(self, host: Host, port: int, caller: Caller) -> bool:
        return self._gateway.passes_directly(host, port, is_listened_on_in_session, caller)

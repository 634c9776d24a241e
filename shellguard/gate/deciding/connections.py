"""Whether a process may connect a socket, and who can connect to one of its own."""

import errno

from shellguard.gate.context import GateContext
from shellguard.gate.decisions import ALLOW, Allow, Connect, Decision, Deny, Emulate, MakeLoopbackSocket, Return
from shellguard.gate.events import BindLinkLocal, ConnectInet, ConnectUnix, NewSocket
from shellguard.policy.verdict import Ruling
from shellguard.sandbox.networks import Route


def decide_inet(connect: ConnectInet, context: GateContext) -> Decision:
    route = context.network.route(connect.host, connect.port, is_tcp=connect.is_tcp)
    return ALLOW if route is Route.DIRECT else Emulate(Connect(connect, is_brokered=route is Route.BROKERED))


def decide_reach(event: NewSocket | BindLinkLocal, context: GateContext) -> Decision:
    """The gate gets these calls only where commands are on the host's network, and that is not open."""
    if context.files.confinement.allows_local_binding:
        return Allow(ruling=None)
    if isinstance(event, NewSocket):
        return Emulate(MakeLoopbackSocket(event), ruling=None)
    return Emulate(Return(errno.EADDRNOTAVAIL), ruling=None)  # as in a network namespace


def decide_unix(connect: ConnectUnix, context: GateContext) -> Decision:
    """A mask covers only the sockets that the host's table listed before the command began."""
    path, path_policy = connect.path, context.path_policy
    if (
        path in context.files.confinement.sockets
        or path == context.files.agent_socket.inside
        or not path_policy.files.exists(path)
        or (path_policy.is_scratch(path) and path_policy.policy.sandbox.tmp == "session")
        or connect.process.is_session_serving(path, is_writable=path_policy.is_writable(path))
    ):
        return ALLOW
    key = "network.allow_unix_sockets"
    reason = f"{path} is a socket of the host's."
    return Deny(Ruling("deny", key, path_policy.policy.origin(key), reason, "Ask the user to list it."), errno.EACCES)

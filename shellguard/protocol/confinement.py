"""A launcher's replies to its confined agent, whose shim sends `commands.Run`, and whose hook `hooks.CallHook`."""

from shellguard.protocol.wire import Message

VARIABLE = "SHELLGUARD_CONFINED"  # in the agent's sandbox, the folder that holds the launcher's socket


class Handed(Message, tag="handed"):
    """A connection to the commands' supervisor, on which the request has been sent."""

    descriptors: list[int] = []


class NotServed(Message, tag="not-served"):
    reason: str

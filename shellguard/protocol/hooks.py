"""A hook's call, which goes to a supervisor or to a confined agent's launcher."""

from shellguard.protocol.wire import Message

MAX_INPUT = 32 * 1024 * 1024  # of a hook. One that no message can hold is judged by the hook itself
PATIENCE_SECONDS = 10  # then the hook judges by itself, since an agent may take its silence for consent


class CallHook(Message, tag="call-hook"):
    agent: str
    rewrites: bool
    input: bytes
    environment: bytes = b""  # as in `Run`. A launcher goes by its own
    cwd: str = ""


class HookAnswered(Message, tag="hook-answered"):
    """The hook prints these, and exits 0. After any other reply it judges the call by itself."""

    stdout: str
    stderr: str

"""Has a running session answer an agent's hook, which spares importing all that judges."""

import io
import posix
import sys

from shellguard.client import locating, main
from shellguard.protocol import wire
from shellguard.protocol.hooks import MAX_INPUT, PATIENCE_SECONDS, CallHook, HookAnswered
from shellguard.protocol.inside import is_inside


def answer_by_session() -> None:
    """Ends this process if it gets an answer. Otherwise `sys.stdin` is as it was, for `shellguard hook` to judge."""
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--rewrite"]):
        return
    if is_inside():
        from shellguard.client.confined import launchers_folder

        connection = locating.connect(folder) if (folder := launchers_folder()) else None
    else:
        session = locating.locate()
        connection = session.connection or locating.connect(locating.hooks_link(session.folder))
    if connection is None or sys.stdin is None:
        return
    data = sys.stdin.buffer.read(MAX_INPUT)
    sys.stdin = io.TextIOWrapper(io.BytesIO(data))
    try:
        connection.settimeout(PATIENCE_SECONDS)
        call = CallHook(
            agent=sys.argv[1],
            rewrites=len(sys.argv) > 2,
            input=data,
            environment=main.environment(),
            cwd=posix.getcwd(),
        )
        wire.send(connection, call)
        answer = wire.receive(connection, HookAnswered)
    except OSError:
        return
    finally:
        connection.close()
    if answer:
        main.say(answer.stderr)
        print(answer.stdout, end="", flush=True)
        posix._exit(0)

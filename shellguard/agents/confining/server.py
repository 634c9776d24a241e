"""The launcher's end of the one socket in a confined agent's sandbox. It runs a command, or answers the hook.

The launcher chooses the policy, the project and the session. Of a request, only what bash would get counts.
"""

import os
import socket
import threading
from collections.abc import Mapping
from contextlib import chdir, closing, suppress

from shellguard.agents import hooks
from shellguard.client import locating, sessions
from shellguard.client.main import send_request
from shellguard.network.relay import serve, stop
from shellguard.protocol import folders, wire
from shellguard.protocol.commands import Run, RunOptions
from shellguard.protocol.confinement import Handed, NotServed
from shellguard.protocol.hooks import CallHook, HookAnswered
from shellguard.system import bootstrap, logs, processes
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import describe
from shellguard.undo.wording import short_path

_REQUEST_SECONDS = 60


class Server:
    """Each connection has a thread."""

    def __init__(self, folder: str, environ: Mapping[str, str]) -> None:
        """`environ` is what an agent that is not confined would have."""
        self._environ = dict(environ)
        self._name = environ["SHELLGUARD_SESSION"]
        self._connecting = threading.Lock()  # a long address takes a change of directory
        self._agents_session = ""  # its folder, once that is known
        self._listener = socket.socket(socket.AF_UNIX)
        with chdir(folder):  # a socket's address is short
            self._listener.bind("socket")
        serve(self._listener, self._handle)

    def close(self) -> None:
        stop(self._listener)

    def _handle(self, connection: socket.socket) -> None:
        connection.settimeout(_REQUEST_SECONDS)
        try:
            match request := wire.receive(connection, Run, CallHook):
                case Run():
                    self._run(connection, request)
                case CallHook():
                    wire.send(connection, self._hook(request))
        except (OSError, ShellguardError) as error:
            wire.send(connection, NotServed(reason=describe(error)))
        except Exception as error:
            wire.send(connection, NotServed(reason=logs.internal_error(error, "a confined agent could not be served")))

    def _run(self, connection: socket.socket, asked: Run) -> None:
        try:
            given = self._begin_step("")
            added = _added(processes.unpack_environment(asked.environment), given, self._environ)
            request = asked.replace(
                environment=processes.pack_environment(self._environ),
                pid=processes.peer_of(connection).pid,
                options=RunOptions(agents_variables=added),
            )
            with self._connecting:
                session = locating.named(self._name, {os.fsencode(k): os.fsencode(v) for k, v in self._environ.items()})
                supervisor = send_request(bootstrap.launcher(), session, request)
            with closing(supervisor):  # it takes one request, so what remains is to signal that command and hear of it
                wire.send(connection, Handed(descriptors=[supervisor.fileno()]))
        finally:
            for descriptor in asked.descriptors:
                os.close(descriptor)

    def _hook(self, call: CallHook) -> HookAnswered:
        def name_step(edit: hooks.Edit) -> list[str]:
            project = self._environ["SHELLGUARD_PROJECT"]
            self._begin_step(
                "" if edit.is_over else " ".join([edit.tool, *(short_path(p, project) for p in edit.paths)])
            )
            return []

        self._begin_step("")
        caller = hooks.Caller(environ=self._environ, is_confined=True)
        return hooks.respond(call.agent, call.input, caller, rewrites=call.rewrites, record_edit=name_step).message()

    def _begin_step(self, text: str) -> dict[str, str]:
        """End the undo step of the agent's own edits so far. Returns the environment that the agent began with."""
        with self._connecting:
            for folder in () if self._agents_session else folders.session_folders(self._environ):
                with suppress(OSError):
                    if (identity := folders.read_identity(folder)) and identity.id == folders.agents_id(self._name):
                        self._agents_session = folder
            begun = sessions.begin_step(self._agents_session, text) if self._agents_session else None
        if begun is None:
            raise ShellguardError("the agent's own session does not answer")
        return processes.unpack_environment(begun.environment)


def _added(now: Mapping[str, str], given: Mapping[str, str], outside: Mapping[str, str]) -> dict[str, str]:
    """What the agent has set for its command. The rest is its sandbox's, and has no place in another."""
    added = {name: value for name, value in now.items() if given.get(name) != value}
    if "PATH" in added and given.get("PATH"):
        added["PATH"] = added["PATH"].replace(given["PATH"], outside.get("PATH", ""))
    return added

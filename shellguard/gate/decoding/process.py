"""A process that the gate holds, as /proc shows it."""

import os

from msgspec import Struct

from shellguard.analysis.files import Files
from shellguard.gate import terminals
from shellguard.gate.decoding.memory import folder_of
from shellguard.gate.decoding.paths import ProcessFiles
from shellguard.network.unix_sockets import is_served_in_session
from shellguard.sandbox.spawner.handle import SPAWNER
from shellguard.system import linux, processes

_MAX_ANCESTRY = 64


class LiveProcess(Struct, frozen=True):
    pid: int
    spawner: int  # above which nothing belongs to the command

    def arguments(self) -> list[str]:
        return processes.arguments(self.pid)

    def ancestry(self) -> list[list[str]]:
        chain: list[list[str]] = []
        pid = self.pid  # until an exec ends, it still is the program that forked it
        while pid > 1 and pid != self.spawner and len(chain) < _MAX_ANCESTRY:
            argv = processes.arguments(pid)
            if argv and argv not in chain[-1:] and SPAWNER not in argv:
                chain.append(argv)
            pid = processes.parent(pid)
        return chain

    def environment(self) -> dict[str, str]:
        return processes.environment(self.pid)

    def cwd(self) -> str:
        return folder_of(self.pid, linux.AT_FDCWD)

    def program(self) -> str:
        return os.readlink(f"/proc/{self.pid}/exe")

    def view_of(self, files: Files) -> Files:
        return ProcessFiles(files, self.pid)

    def is_session_serving(self, socket_path: str, *, is_writable: bool) -> bool:
        return is_served_in_session(self.pid, socket_path, is_writable=is_writable)

    def is_session_using(self, terminal: str) -> bool:
        return terminals.is_held_by(self.pid, terminal) or terminals.is_held_in_session(terminal)

"""The bubblewrap back end."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence

from shellguard.protocol import spawning, wire
from shellguard.protocol.inside import SHARED_MOUNT
from shellguard.sandbox.backend import Backend, Placement, Wrapping
from shellguard.sandbox.bwrap import remedies
from shellguard.sandbox.plan import Confinement, Guard, SandboxError, UnavailableError
from shellguard.system import bootstrap, locations
from shellguard.system.paths import is_within

_EMPTIED = ("/run", "/var/tmp")
_ISOLATION = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-cgroup-try", "--as-pid-1"]

Mount = tuple[str, list[str]]  # a path and the arguments that put something there


def _isolation(confinement: Confinement, *, joins: bool) -> list[str]:
    network = ["--unshare-net"] if confinement.network != "open" else []
    return [*([] if joins else _ISOLATION + network), "--new-session", "--cap-drop", "ALL"]


def _arguments_file(arguments: list[list[str]], confinement: Confinement) -> int:
    words = b"".join(os.fsencode(word) + b"\0" for group in arguments for word in group)
    return bootstrap.passed_file(words, confinement.shared)


def _can_start(confinement: Confinement, mounts: list[list[str]]) -> bool:
    """Whether bwrap runs our interpreter with the usual options and only these mounts."""
    bwrap = locations.find_program("bwrap", outside=confinement.project)
    if bwrap is None:
        return False
    system = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    descriptor = _arguments_file([_isolation(confinement, joins=False), system, *mounts], confinement)
    try:
        argv = [bwrap, "--args", str(descriptor), "--", bootstrap.interpreter(), "-IS", "-c", ""]
        return not subprocess.run(
            argv, env={}, cwd="/", input=b"", capture_output=True, pass_fds=[descriptor]
        ).returncode
    finally:
        os.close(descriptor)


class Bubblewrap(Backend):
    name = "bwrap"
    has_mounts = True
    has_network_namespace = True
    max_guards = 200  # bwrap rereads the mount table for each mount, while `tighten` takes linear time

    def __init__(self) -> None:
        self.uses_overlays = True

    def profile(self, confinement: Confinement, guards: Sequence[Guard]) -> str:
        groups = [["bwrap"], *self._arguments(confinement, guards, joins=False, creates=False)]
        return " \\\n  ".join(map(shlex.join, groups)) + "\n"

    def wrap(
        self, confinement: Confinement, guards: Sequence[Guard], program: list[str], placement: Placement
    ) -> Wrapping:
        bwrap = locations.find_program("bwrap", outside=confinement.project)
        if bwrap is None:
            raise UnavailableError(remedies.MISSING_BWRAP)
        beside = placement.beside
        arguments = self._arguments(confinement, guards[: self.max_guards], joins=beside is not None, creates=True)
        descriptor = _arguments_file(arguments, confinement)
        argv = [bwrap, "--args", str(descriptor), "--", *program]
        if beside is not None:
            shares = "net" if confinement.network != "open" else "-"
            argv = [*bootstrap.command("shellguard.sandbox.bwrap.entering"), "join", str(beside), shares, *argv]
        return Wrapping(argv, [descriptor])

    def tighten(
        self, inside: int, confinement: Confinement, guards: Sequence[Guard], uncovered: Sequence[str] = ()
    ) -> bool:
        mounts = [
            spawning.Mount(
                path=guard.path,
                kind=guard.kind,
                is_directory=guard.is_directory,
                is_unreadable=guard.is_unreadable,
                shown=list(guard.shown),
            )
            for guard in guards
            if _is_visible(guard.path, confinement)
        ]
        if not mounts and not uncovered:
            return True
        argv = [*bootstrap.command("shellguard.sandbox.bwrap.entering"), "guard", str(inside), SHARED_MOUNT]
        change = wire.encode(spawning.ChangeMounts(uncover=list(uncovered), add=mounts))
        return subprocess.run(argv, input=change, env={}, capture_output=True).returncode == 0

    def fall_back(self, confinement: Confinement) -> bool:
        """Bwrap has overlays from 0.10 on, and not every file system can be one's upper layer."""
        if not (self.uses_overlays and confinement.layered):
            return False
        mounts = [words for _, words in self._places(confinement, creates=True)]
        self.uses_overlays = _can_start(confinement, [words for words in mounts if words[0] == "--overlay-src"])
        return not self.uses_overlays

    def explain(self, stderr: str, confinement: Confinement) -> SandboxError:
        """If the same namespaces can be had without the plan's mounts, the fault is the plan's."""
        return remedies.plan_failure(stderr) if _can_start(confinement, []) else remedies.bwrap_failure(stderr)

    def _arguments(
        self, confinement: Confinement, guards: Sequence[Guard], *, joins: bool, creates: bool
    ) -> list[list[str]]:
        arguments = [_isolation(confinement, joins=joins)]
        mounts = [*self._places(confinement, creates), *_guards(confinement, guards)]
        arguments += [words for _, words in sorted(mounts, key=lambda mount: mount[0].rstrip("/").count("/"))]
        emptied = [words[1] for _, words in mounts if words[0] == "--tmpfs" and words[1] not in _EMPTIED]
        sealed = [path for path in emptied if path != _runtime_folder()] + (
            [] if "/" in confinement.readable else ["/"]
        )
        return [*arguments, *(["--remount-ro", path] for path in sealed), ["--chdir", "/"]]

    def _places(self, confinement: Confinement, creates: bool) -> Iterator[Mount]:
        """Of two mounts on one path, the later wins."""
        readable = confinement.readable
        replaced = ["/tmp", *_EMPTIED, *confinement.stand_ins]
        for path in readable:
            above = [other for other in readable if other != path and is_within(path, other)]
            is_covered = any(not any(is_within(path, r) and is_within(r, other) for r in replaced) for other in above)
            if not is_covered or path == confinement.project:
                yield path, ["--ro-bind", path, path]
        if "/" not in readable:
            for path in ("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"):
                if os.path.islink(path):
                    yield path, ["--symlink", os.readlink(path), path]
            yield "/var/run", ["--symlink", "/run", "/var/run"]
            yield confinement.home, ["--dir", confinement.home]
        yield "/dev", ["--dev", "/dev"]
        yield "/proc", ["--proc", "/proc"]
        yield "/tmp", ["--bind", confinement.temporary, "/tmp"]
        if os.path.dirname(confinement.temporary) == "/tmp":  # an agent's file tools know it by this name
            yield confinement.temporary, ["--bind", confinement.temporary, confinement.temporary]
        for path in filter(os.path.isdir, (*_EMPTIED, _runtime_folder())):
            if not is_within(confinement.project, path) or path in _EMPTIED:
                yield path, ["--tmpfs", path]
        for path in filter(os.path.islink, ("/run/current-system", "/run/booted-system")):
            yield path, ["--symlink", os.readlink(path), path]
        yield SHARED_MOUNT, ["--ro-bind", confinement.shared, SHARED_MOUNT]
        for path, private in confinement.stand_ins.items():
            yield path, ["--bind", private, path]
        for path, private in confinement.layered.items():
            yield from self._layer(path, private, confinement, creates)
        for path in confinement.writable:
            yield path, ["--bind", path, path]
        for path in confinement.sockets:
            yield path, ["--ro-bind", path, path]
        for path, source in confinement.replaced.items():
            yield path, ["--ro-bind", source, path]

    def _layer(self, path: str, private: str, confinement: Confinement, creates: bool) -> Iterator[Mount]:
        """Show `path` as it is, and send what is written there to `private`."""
        if creates:
            locations.make_private_dir(private)
        if self.uses_overlays and not is_within(private, path):
            work = tempfile.mkdtemp(dir=os.path.dirname(confinement.shared), prefix="work") if creates else "WORK"
            yield path, ["--overlay-src", path, "--overlay", private, work, path]
            return
        # An overlay cannot lie over the folder that takes its changes, so go one level down.
        yield path, ["--bind", private, path]
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            inside = os.path.join(private, entry.name)
            if entry.is_symlink():
                if creates and not os.path.lexists(inside):
                    os.symlink(os.readlink(entry.path), inside)
            elif os.path.islink(inside):
                continue
            elif not entry.is_dir() or (is_within(confinement.shared, entry.path) and entry.name == "shellguard"):
                yield entry.path, ["--ro-bind", entry.path, entry.path]
            elif self.uses_overlays or is_within(private, entry.path) or entry.name == "share":
                yield from self._layer(entry.path, f"{private}%2F{entry.name}", confinement, creates)
            else:
                yield entry.path, ["--ro-bind", entry.path, entry.path]


def _runtime_folder() -> str:
    folder = os.environ.get("XDG_RUNTIME_DIR", "")
    return os.path.realpath(folder) if folder.startswith("/") and folder != "/tmp" else ""


def _is_visible(path: str, confinement: Confinement) -> bool:
    """Whether the host's `path` is what the sandbox shows there: the innermost mount above it decides."""
    real = [*confinement.readable, *confinement.writable, *confinement.layered]
    other = [
        *confinement.stand_ins,
        *_EMPTIED,
        *confinement.replaced,
        *(["/tmp"] if confinement.temporary != "/tmp" else []),
    ]
    depth = max((len(place) for place in real if is_within(path, place)), default=-1)
    return depth > max((len(place) for place in other if is_within(path, place)), default=-1)


def _guards(confinement: Confinement, guards: Sequence[Guard]) -> Iterator[Mount]:
    for guard in guards:
        path = guard.path
        if not _is_visible(path, confinement):
            continue
        if guard.kind != "hidden":
            yield (
                path,
                ["--bind" if guard.kind == "pinned" and not _is_sealed(path, guards) else "--ro-bind", path, path],
            )
        elif not guard.is_directory:
            yield path, ["--ro-bind", confinement.shared + "/empty", path]
        else:
            yield path, ["--tmpfs", path]
            yield from ((shown, ["--ro-bind", shown, shown]) for shown in guard.shown)


def _is_sealed(path: str, guards: Sequence[Guard]) -> bool:
    return any(guard.kind == "protected" and is_within(path, guard.path) for guard in guards)

"""The bubblewrap back end."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence

from shellguard.protocol import spawning, wire
from shellguard.protocol.inside import SHARED_MOUNT
from shellguard.sandbox.backend import Backend, Placement, Wrapping
from shellguard.sandbox.bwrap import remedies
from shellguard.sandbox.bwrap.layers import Layering
from shellguard.sandbox.bwrap.overlays import NamespaceError, Overlays
from shellguard.sandbox.bwrap.root import WHOLE_ROOT, Mount, root_mounts
from shellguard.sandbox.masks import mask_for
from shellguard.sandbox.plan import Confinement, Guard, SandboxError, UnavailableError
from shellguard.system import bootstrap, locations
from shellguard.system.mounts import mount_points
from shellguard.system.paths import is_within

_EMPTIED = ("/run", "/var/tmp")
_ISOLATION = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-cgroup-try", "--as-pid-1"]
_SYSTEM = [["--dev", "/dev"], ["--proc", "/proc"]]
_MAX_RETRIES = 3


def _isolation(confinement: Confinement, *, joins: bool) -> list[str]:
    network = ["--unshare-net"] if confinement.network != "open" else []
    return [*([] if joins else _ISOLATION + network), "--new-session", "--cap-drop", "ALL"]


def _arguments_file(arguments: list[list[str]], confinement: Confinement) -> int:
    words = b"".join(os.fsencode(word) + b"\0" for group in arguments for word in group)
    return bootstrap.passed_file(words, confinement.shared)


def _find_bwrap(confinement: Confinement) -> str:
    if (bwrap := locations.find_program("bwrap", outside=confinement.project)) is None:
        raise UnavailableError(remedies.MISSING_BWRAP)
    return bwrap


def _overlays_folder(confinement: Confinement) -> str:
    return confinement.project_state + "/overlays"


def _can_start(confinement: Confinement, overlays: Overlays | None = None) -> bool:
    """Whether bwrap runs our interpreter with the usual options, the whole root and no other mount."""
    arguments = [_isolation(confinement, joins=False), *(words for _, words in WHOLE_ROOT), *_SYSTEM]
    descriptors = [_arguments_file(arguments, confinement)]
    try:
        argv = [_find_bwrap(confinement), "--args", str(descriptors[0]), "--", bootstrap.interpreter(), "-IS", "-c", ""]
        if overlays:
            argv, more = overlays.inside(argv)
            descriptors += more
        return not subprocess.run(
            argv, env={}, cwd="/", input=b"", capture_output=True, pass_fds=descriptors
        ).returncode
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


class Bubblewrap(Backend):
    name = "bwrap"
    has_mounts = True
    has_network_namespace = True
    max_guards = 200  # bwrap rereads the mount table for each mount, while `tighten` takes linear time

    def __init__(self) -> None:
        self._overlays: Overlays | None = None
        self._uses_overlays = True
        self._remakes_root = True
        self._retries = 0
        self._merged: dict[str, str] = {}  # the mount point of each folder's overlay
        self._layering: Layering | None = None

    def lay_over(self, confinement: Confinement, earlier: Backend | None) -> dict[str, str]:
        if isinstance(earlier, Bubblewrap):  # a sandbox can join another only from the same namespaces
            self._overlays, self._uses_overlays = earlier._overlays, earlier._uses_overlays
        mounts = mount_points()
        if not self._uses_overlays:
            self._layering = Layering(confinement.state, mounts, None)
            return dict.fromkeys(confinement.layered, "user namespaces cannot be nested here")
        try:
            self._overlays = self._overlays or Overlays(_overlays_folder(confinement), _find_bwrap(confinement))
        except NamespaceError as error:
            raise self.explain(str(error), confinement) from None
        layering = Layering(confinement.state, mounts)
        wanted = {
            folder: {each.path: each.private for each in layering.pieces(folder, private) if each.kind == "overlay"}
            for folder, private in confinement.layered.items()
        }
        results = self._overlays.mount({path: private for each in wanted.values() for path, private in each.items()})
        self._merged = {path: result for path, result in results.items() if isinstance(result, str)}
        self._layering = Layering(confinement.state, mounts, results.keys() - self._merged.keys())
        return {
            folder: str(results[min(paths)])
            for folder, paths in wanted.items()
            if paths and self._merged.keys().isdisjoint(paths)
        }

    def refresh(self) -> None:
        if self._overlays:
            self._overlays.refresh()

    def profile(self, confinement: Confinement, guards: Sequence[Guard]) -> str:
        groups = [["bwrap"], *self._arguments(confinement, guards, joins=False, creates=False)]
        return " \\\n  ".join(map(shlex.join, groups)) + "\n"

    def wrap(
        self, confinement: Confinement, guards: Sequence[Guard], program: list[str], placement: Placement
    ) -> Wrapping:
        bwrap = _find_bwrap(confinement)
        beside = placement.beside
        arguments = self._arguments(confinement, guards[: self.max_guards], joins=beside is not None, creates=True)
        descriptor = _arguments_file(arguments, confinement)
        argv = [bwrap, "--args", str(descriptor), "--", *program]
        if beside is not None:
            shares = "net" if confinement.network != "open" else "-"
            argv = [*bootstrap.command("shellguard.sandbox.bwrap.entering"), "join", str(beside), shares, *argv]
        argv, namespaces = self._overlays.inside(argv, self._merged.values()) if self._overlays else (argv, [])
        return Wrapping(argv, [descriptor, *namespaces])

    def tighten(
        self, inside: int, confinement: Confinement, guards: Sequence[Guard], uncovered: Sequence[str] = ()
    ) -> bool:
        self.refresh()
        if any(guard.kind == "hidden" and _needs_new_sandbox(guard.path, inside, confinement) for guard in guards):
            return False
        mounts = [
            spawning.Mount(
                path=guard.path,
                kind=guard.kind,
                is_directory=guard.is_directory,
                is_unreadable=guard.is_unreadable,
                mask=mask_for(guard.path, confinement.shared)
                if guard.kind == "hidden" and not guard.is_directory
                else "",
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
        """An entry of a remade folder may have gone meanwhile, or may not be mountable."""
        if self._retries >= _MAX_RETRIES or not _can_start(confinement):
            return False
        self._retries += 1
        if self._overlays and not _can_start(confinement, overlays=self._overlays):
            self._overlays, self._uses_overlays = None, False
            return True
        if self._remakes_root and root_mounts(confinement, ["/dev", "/proc"]) != WHOLE_ROOT:
            self._remakes_root = self._retries < _MAX_RETRIES
            return True
        return False

    def explain(self, stderr: str, confinement: Confinement) -> SandboxError:
        """If the same namespaces can be had without the plan's mounts, the fault is the plan's."""
        return remedies.plan_failure(stderr) if _can_start(confinement) else remedies.bwrap_failure(stderr)

    def _arguments(
        self, confinement: Confinement, guards: Sequence[Guard], *, joins: bool, creates: bool
    ) -> list[list[str]]:
        arguments = [_isolation(confinement, joins=joins)]
        mounts = [*self._places(confinement, creates), *_guards(confinement, guards)]
        overlays = _overlays_folder(confinement)  # where they are mounted, they have no masks
        is_hidden = any(guard.kind == "hidden" and is_within(overlays, guard.path) for guard in guards)
        if self._overlays and not is_hidden and _is_visible(overlays, confinement):
            mounts.append((overlays, ["--tmpfs", overlays]))
        if "/" in confinement.readable:
            root = root_mounts(confinement, {path for path, _ in mounts}) if self._remakes_root else WHOLE_ROOT
            mounts = [*root, *mounts]
        arguments += [words for _, words in sorted(mounts, key=lambda mount: mount[0].rstrip("/").count("/"))]
        emptied = [words[1] for _, words in mounts if words[0] == "--tmpfs" and words[1] not in _EMPTIED]
        sealed = [path for path in emptied if path != _runtime_folder()] + ([] if WHOLE_ROOT[0] in mounts else ["/"])
        return [*arguments, *(["--remount-ro", path] for path in sealed), ["--chdir", "/"]]

    def _places(self, confinement: Confinement, creates: bool) -> Iterator[Mount]:
        """Of two mounts on one path, the later wins."""
        readable = confinement.readable
        replaced = ["/tmp", *_EMPTIED, *confinement.stand_ins]
        for path in readable:
            above = [other for other in readable if other != path and is_within(path, other)]
            is_covered = any(not any(is_within(path, r) and is_within(r, other) for r in replaced) for other in above)
            if path != "/" and (not is_covered or path == confinement.project):
                yield path, ["--ro-bind", path, path]
        if "/" not in readable:
            for path in ("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"):
                if os.path.islink(path):
                    yield path, ["--symlink", os.readlink(path), path]
            yield "/var/run", ["--symlink", "/run", "/var/run"]
            yield confinement.home, ["--dir", confinement.home]
        yield "/dev", ["--dev", "/dev"]
        for path in confinement.devices:
            real = os.path.realpath(path)
            yield path, ["--dev-bind", path, path] if real == path else ["--symlink", real, path]
        yield "/proc", ["--proc", "/proc"]
        yield "/tmp", ["--bind", confinement.temporary, "/tmp"]
        if os.path.dirname(confinement.temporary) == "/tmp":  # an agent's file tools know it by this name
            yield confinement.temporary, ["--bind", confinement.temporary, confinement.temporary]
        for path in filter(os.path.isdir, (*_EMPTIED, _runtime_folder())):
            if not is_within(confinement.project, path) or path in _EMPTIED:
                yield path, ["--tmpfs", path]
        # Gpg puts its sockets here, if only the user may enter. A path in the project may be too long for one.
        for path in dict.fromkeys((_runtime_folder(), f"/run/user/{os.getuid()}")) if os.name != "nt" else ():
            if is_within(path, "/run/user") and not is_within(confinement.project, path):
                yield path, ["--dir", path, "--chmod", "0700", path]
        for path in filter(os.path.islink, ("/run/current-system", "/run/booted-system")):
            yield path, ["--symlink", os.readlink(path), path]
        yield SHARED_MOUNT, ["--ro-bind", confinement.shared, SHARED_MOUNT]
        for path, private in confinement.stand_ins.items():
            yield path, ["--bind", private, path]
        for path, private in confinement.layered.items():
            yield from self._layer(path, private, confinement, creates)
        for path in confinement.sealed:
            yield path, ["--ro-bind", path, path]
        for path in confinement.writable:
            yield path, ["--bind", path, path]
        for path in confinement.sockets:
            yield path, ["--ro-bind", path, path]
        for path, source in confinement.replaced.items():
            yield path, ["--ro-bind", source, path]

    def _layer(self, path: str, private: str, confinement: Confinement, creates: bool) -> Iterator[Mount]:
        """Show `path` as it is, and send what is written there to `private`."""
        for piece in (self._layering or Layering(confinement.state, mount_points())).pieces(path, private):
            match piece.kind:
                case "overlay":
                    merged = self._merged.get(piece.path) if creates else f"OVERLAY:{piece.private}"
                    yield piece.path, ["--bind", merged, piece.path] if merged else ["--ro-bind", *[piece.path] * 2]
                case "private":
                    source = locations.make_private_dir(piece.private) if creates else piece.private
                    yield piece.path, ["--bind", source, piece.path]
                case "read-only":
                    yield piece.path, ["--ro-bind", piece.path, piece.path]
                case "link" if creates and not os.path.lexists(piece.private):
                    os.symlink(os.readlink(piece.path), piece.private)


def _needs_new_sandbox(hidden: str, inside: int, confinement: Confinement) -> bool:
    """Whether hiding a path in a running sandbox would cover a folder of ours, or miss what an overlay shows later."""
    is_layered = any(is_within(hidden, folder) for folder in confinement.layered)
    is_missed = is_layered and _is_visible(hidden, confinement) and not os.path.lexists(f"/proc/{inside}/root{hidden}")
    return is_missed or any(is_within(path, hidden) for path in confinement.private)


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
            yield path, ["--ro-bind", f"{confinement.shared}/{mask_for(path, confinement.shared)}", path]
        else:
            yield path, ["--tmpfs", path]
            for shown in guard.shown:
                yield shown, ["--bind" if shown in guard.writable else "--ro-bind", shown, shown]


def _is_sealed(path: str, guards: Sequence[Guard]) -> bool:
    return any(guard.kind == "protected" and is_within(path, guard.path) for guard in guards)

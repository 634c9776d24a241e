"""Keeps a session's sandbox in step with its policy and with the files that the policy guards."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from shellguard.analysis.report import absolute
from shellguard.audit.trail import Trail
from shellguard.gate.filters import filters
from shellguard.network.gateway import CallerOf, Gateway
from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.rules.authorship import Authorship
from shellguard.policy.rules.paths import DOTENV, SCRATCH
from shellguard.policy.sources import Request
from shellguard.sandbox import backends
from shellguard.sandbox.plan import Backend, Confinement, Guard, SandboxError, UnavailableError
from shellguard.sandbox.planner import Planner
from shellguard.sandbox.running import Sandbox
from shellguard.sandbox.seatbelt.backend import log_tag
from shellguard.sandbox.seatbelt.denials import follow_denials
from shellguard.sandbox.survey import Survey
from shellguard.session import folders
from shellguard.session.setup import Setup, identities_of
from shellguard.system.locations import at_home

_MAX_SETUPS = 4
_IN_MEMORY = ("/var/tmp", "/dev/shm")


def _sees_enough(setup: Setup) -> bool:
    return setup.sees_reads or not setup.needs_reads()


def _note_untracked(setup: Setup, guards: Sequence[Guard]) -> None:
    for guard in guards:
        if guard.kind == "hidden" and any(group.id == DOTENV for group in setup.path_policy.hidden.groups(guard.path)):
            setup.path_policy.suspect(guard.path)


class Setups:
    """The sandboxes of one session. The first on each kind of network stays, and later ones join it."""

    def __init__(self, folder: str, trail: Trail, caller_of: CallerOf, agents_temporary: str) -> None:
        self._folder = os.path.realpath(folder)
        self._trail = trail
        self._caller_of = caller_of
        self._setups: dict[str, Setup] = {}
        self._sandboxes: list[Sandbox] = []
        self._anchors: dict[tuple[str, bool], tuple[Sandbox, Gateway | None]] = {}
        self._unavailable: dict[str, UnavailableError] = {}
        self._agents_temporary = agents_temporary  # of `shellguard launch`: the same folder inside and out
        self._denials: subprocess.Popen[str] | None = None
        self.latest: Setup | None = None
        self.authorship = Authorship()
        self._unstaged = Unstaged()

    def unchanged_latest(self) -> Setup | None:
        setup = self.latest
        is_unchanged = setup and setup.is_current() and setup.sandbox.guards == set(setup.guards())
        return setup if setup and is_unchanged and _sees_enough(setup) else None

    def get(self, request: Request, environ: Mapping[str, str], checked: Setup | None) -> tuple[Setup, list[str]]:
        """The setup for a command, and what its caller should be told. Raises PolicyError and SandboxError.

        `checked` has been found unchanged since the command's client connected.
        """
        key = repr(request)
        setup = self._setups.get(key)
        if setup is None or not (
            setup is checked or (setup.is_current() and self._tighten(setup) and _sees_enough(setup))
        ):
            previous, setup = setup, Setup(request, environ, self.authorship, self._unstaged)
            self._start(setup, previous)
            if previous:
                self._setups.pop(key).survey.close()
                setup.notices = [notice for notice in setup.notices if notice not in previous.policy.notices]
            self._setups[key] = setup
            self._prune()
        self.latest = setup
        notices, setup.notices = setup.notices, []
        warnings = setup.gateway.update(setup.rules) if setup.gateway else []
        return setup, [*notices, *warnings, *setup.warnings, *setup.gaps()]

    def _tighten(self, setup: Setup) -> bool:
        """Guard the files that have appeared or been replaced. False if that takes a new sandbox."""
        sandbox = setup.sandbox
        guards = setup.guards()
        if sandbox.guards == set(guards):
            return True
        fresh = [guard for guard in guards if guard not in sandbox.guards]
        gone = [guard.path for guard in sandbox.guards.difference(guards) if guard.kind == "hidden"]
        uncovered = [path for path in gone if os.path.isfile(path) and not setup.path_policy.hiding(path)]
        if not sandbox.backend.tighten(sandbox.pid, sandbox.confinement, fresh, uncovered):
            return False
        for other in self._sandboxes:  # what still runs in an older sandbox gets them too
            if (
                other is not sandbox
                and other.backend.has_mounts
                and other.confinement.hidden_patterns == sandbox.confinement.hidden_patterns
            ):
                other.backend.tighten(
                    other.pid, other.confinement, [guard for guard in fresh if guard.kind != "pinned"]
                )
        sandbox.guards = set(guards)
        _note_untracked(setup, fresh)
        return True

    def _candidates(self, setup: Setup) -> Iterator[Backend]:
        settings = setup.policy.sandbox
        yield from map(backends.named, backends.names(settings.backend))
        if settings.unavailable != "refuse":
            yield backends.named("none")

    def _start(self, setup: Setup, previous: Setup | None) -> None:
        policy = setup.policy
        failures: list[str] = []
        for backend in self._candidates(setup):
            try:
                if backend.name in self._unavailable:
                    raise self._unavailable[backend.name]
                self._start_with(backend, setup, previous)
            except UnavailableError as error:
                failures.append(str(error))
                self._unavailable[backend.name] = error
                continue
            if backend.name == "none" and not (failures and policy.sandbox.unavailable == "silent"):
                key = "sandbox.unavailable" if failures else "sandbox.backend"
                setup.warnings.append(
                    f"running without a sandbox, by {key} ({policy.origin(key)}). {' '.join(failures)}".strip()
                )
            return
        self._unavailable.clear()  # the user may be about to mend it
        raise SandboxError(f"no sandbox, so nothing ran: {' '.join(failures)}")

    def _start_with(self, backend: Backend, setup: Setup, previous: Setup | None) -> None:
        policy, path_policy = setup.policy, setup.path_policy
        backends.check_enforces(backend, policy)
        planner = Planner(path_policy, setup.environ, self._folder, self._temporary(backend, policy.sandbox.tmp))
        confinement = planner.plan(has_mounts=backend.has_mounts)
        setup.notices += planner.notices()
        filesystem = policy.filesystem
        named = [
            *filesystem.allow_write,
            *filesystem.allow_read,
            *filesystem.plan_writable,
            *(m.path for m in policy.sandbox.host_mounts),
        ]
        paths = [absolute(at_home(name, path_policy.home), path_policy.project) for name in named]
        setup.mounted = [
            *paths,
            *confinement.writable,
            *planner.named_sockets(),
            *confinement.stand_ins.values(),
            *confinement.layered.values(),
        ]
        setup.identities = identities_of(setup.mounted)
        is_confined = backend.name != "none"
        is_closed = confinement.network != "open" and is_confined
        setup.survey = Survey(path_policy, confinement, masks_sockets=backend.has_mounts)
        try:
            _note_untracked(setup, setup.survey.guards() if is_confined else [])
            setup.sees_reads = policy.audit.files == "all" or not backend.has_mounts or setup.needs_reads()
            programs = filters(
                has_mounts=backend.has_mounts,
                sees_reads=setup.sees_reads,
                only_tcp=is_closed and not backend.has_network_namespace,
            )
            wanted = (programs.static, programs.gate) if is_confined else (b"", b"")
            setup.names = programs.names
            old = (
                previous.sandbox
                if previous and previous.identities == setup.identities and previous.sandbox.is_current()
                else None
            )
            is_same = old and (old.backend.name, old.confinement, old.filters) == (backend.name, confinement, wanted)
            if old and is_same:
                setup.sandbox = old
            if not is_same or not self._tighten(setup):
                self._launch(backend, setup, confinement, wanted, is_closed)
        except BaseException:
            setup.survey.close()
            raise
        setup.gateway = self._anchors[backend.name, is_closed][1]
        setup.variables = (
            planner.variables(confinement, has_mounts=backend.has_mounts)
            if is_confined
            else {"TMPDIR": confinement.temporary}
        )
        if self._agents_temporary:
            setup.variables["TMPDIR"] = self._agents_temporary
        if setup.gateway and confinement.network == "filtered":
            setup.variables |= setup.gateway.variables()

    def _temporary(self, backend: Backend, kind: str) -> str:
        if kind == "host":
            return os.path.realpath(SCRATCH)
        if self._agents_temporary:
            return self._agents_temporary
        if backend.has_mounts:
            return os.path.join(self._folder, "tmp")
        link = os.path.join(self._folder, "host-tmp")
        if not os.path.islink(link):
            os.symlink(folders.make_temporary(), link)
        return os.readlink(link)

    def _launch(
        self, backend: Backend, setup: Setup, confinement: Confinement, programs: tuple[bytes, bytes], is_closed: bool
    ) -> None:
        for name, mode in (("empty", 0o600), ("unreadable", 0)):  # the masks
            with suppress(FileExistsError):
                os.close(os.open(f"{confinement.shared}/{name}", os.O_CREAT | os.O_EXCL, mode))
        guards = setup.survey.guards()
        anchor, gateway = self._anchors.get((backend.name, is_closed), (None, None))
        if anchor and not anchor.is_alive():
            anchor = None
        if anchor is None and gateway:
            gateway.close()
            gateway = None
        if is_closed and not backend.has_network_namespace:
            gateway = gateway or Gateway(setup.rules, self._trail, self._caller_of, None, os.getpid())
            backend.proxy_port = gateway.proxy_port
        setup.sandbox = sandbox = backends.start(backend, confinement, guards, programs, anchor.pid if anchor else None)
        self._sandboxes.append(sandbox)
        if backend.name == "landlock" or setup.needs_reads():
            sandbox.slot().close()  # that tells whether there is a gate
        if not self._tighten(setup):
            sandbox.close()
            raise SandboxError(
                f"cannot guard all {len(guards)} hidden and protected files. Name their folders instead."
            )
        if backend.name == "landlock" and not (sandbox.has_gate and programs[0]):
            sandbox.close()
            raise UnavailableError(
                "Landlock needs the gate to guard the project's own files, and there is no seccomp listener here."
            )
        if backend.name == "seatbelt" and self._denials is None:
            self._denials = follow_denials(log_tag(), self._trail)
        if anchor is None:
            if is_closed and backend.has_network_namespace:
                gateway = Gateway(setup.rules, self._trail, self._caller_of, sandbox.socket, sandbox.pid)
            self._anchors[backend.name, is_closed] = sandbox, gateway

    def _prune(self) -> None:
        while len(self._setups) > _MAX_SETUPS:
            self._setups.pop(next(iter(self._setups))).survey.close()
        used = [setup.sandbox for setup in self._setups.values()] + [sandbox for sandbox, _ in self._anchors.values()]
        for sandbox in list(self._sandboxes):
            if not sandbox.is_alive():
                sandbox.close()
                self._sandboxes.remove(sandbox)
            elif sandbox not in used:
                sandbox.retire()

    def hold_files_in_memory(self) -> bool:
        """Whether a command has left something that would end with its sandbox."""
        roots = [sandbox.root for sandbox in self._sandboxes if sandbox.root]
        return any(os.path.isdir(root + path) and os.listdir(root + path) for root in roots for path in _IN_MEMORY)

    def close(self) -> None:
        if self._denials:
            self._denials.terminate()
        for sandbox in reversed(self._sandboxes):
            sandbox.close()

"""Starts a session's sandboxes, and keeps each in step with the files that its policy guards."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from shellguard.analysis.report import absolute
from shellguard.audit.trail import Trail
from shellguard.network.callers import CallerOf
from shellguard.network.gateway import Gateway
from shellguard.network.rules import NetworkRules
from shellguard.policy.model import Policy
from shellguard.policy.rules.paths import SCRATCH, PathPolicy
from shellguard.protocol import folders
from shellguard.sandbox import backends
from shellguard.sandbox.backend import Backend, Placement
from shellguard.sandbox.networks import NamespaceNetwork, Network, OpenNetwork, ProxyNetwork
from shellguard.sandbox.plan import Confinement, Guard, SandboxError, UnavailableError
from shellguard.sandbox.planner import Planner
from shellguard.sandbox.programs_path import ProgramsPath
from shellguard.sandbox.seccomp import Filters, filters
from shellguard.sandbox.spawner.handle import Spawner
from shellguard.sandbox.started import Sandbox, inodes_of
from shellguard.sandbox.survey import Survey
from shellguard.system import locations, logs
from shellguard.system.files import make_temporary_folder
from shellguard.system.paths import overlap

_MANY_MASKS = 32  # from here on, a helper mounts them in the running sandbox sooner than bwrap would
_IN_MEMORY = ("/var/tmp", "/dev/shm")


class _Anchor(Struct, frozen=True):
    """The first sandbox on a kind of network. It stays, and later ones join it."""

    spawner: Spawner
    gateway: Gateway | None


class _StartAgain(Exception):
    """The back end has given something up, and so the plan must be made anew."""


def _is_closed(backend: Backend, confinement: Confinement) -> bool:
    return backend.confines and confinement.network != "open"


def _wanted_guards(spawner: Spawner, survey: Survey) -> list[Guard]:
    """With no gate, only an error keeps git from recording a tracked file's mask."""
    guards = survey.guards()
    if survey.tracked and spawner.has_only_mounts:
        return [replace(guard, is_unreadable=True) if guard.path in survey.tracked else guard for guard in guards]
    return guards


def _planned_paths(planner: Planner, confinement: Confinement) -> list[str]:
    """Those whose replacement, or creation, calls for a new sandbox."""
    policy = planner.policy
    filesystem, mounts = policy.filesystem, [mount.path for mount in policy.sandbox.host_mounts]
    named = [*filesystem.allow_write, *filesystem.allow_read, *filesystem.plan_writable, *mounts]
    return [
        *(absolute(locations.at_home(name, confinement.home), confinement.project) for name in named),
        *confinement.writable,
        *planner.named_sockets(),
        *policy.sandbox.devices,
        *confinement.devices,
        *confinement.stand_ins.values(),
        *confinement.layered.values(),
    ]


class SandboxPool:
    """One thread at a time may use it, and the surveys of its sandboxes. Only `close` may come at any time."""

    def __init__(self, folder: str, trail: Trail, caller_of: CallerOf, agents_temporary: str) -> None:
        self._folder = os.path.realpath(folder)
        self._trail = trail
        self._caller_of = caller_of
        self._agents_temporary = agents_temporary  # of `shellguard launch`: the same folder inside and out
        self._spawners: list[Spawner] = []
        self._anchors: dict[tuple[str, bool], _Anchor] = {}  # by back end, and by whether the network is closed
        self._latest: dict[str, Backend] = {}  # by name: the one that has last laid its overlays
        self._unavailable: dict[str, UnavailableError] = {}
        self._gateway: Gateway | None = None  # for the sandboxes whose network is open
        self._starting_gateway = threading.Lock()

    def start(self, path_policy: PathPolicy, environ: Mapping[str, str], previous: Sandbox | None) -> Sandbox:
        """With the first back end that works. `previous` lends its processes if they will do. Raises SandboxError."""
        policy = path_policy.policy
        failures: list[str] = []
        for backend in self._candidates(policy):
            try:
                if backend.name in self._unavailable:
                    raise self._unavailable[backend.name]
                sandbox = self._start_with(backend, path_policy, environ, previous)
            except UnavailableError as error:
                failures.append(str(error))
                if self._unavailable.get(backend.name) is not error:
                    logs.failure(error, f"the {backend.name} back end is unavailable")
                self._unavailable[backend.name] = error
                continue
            if backend.confines or (failures and policy.sandbox.unavailable == "silent"):
                return sandbox
            key = "sandbox.unavailable" if failures else "sandbox.backend"
            warning = f"running without a sandbox, by {key} ({policy.origin(key)}). {' '.join(failures)}"
            return replace(sandbox, warnings=[warning.strip()])
        self._unavailable.clear()  # the user may be about to mend it
        raise SandboxError(f"no sandbox, so nothing ran: {' '.join(failures)}")

    def is_unchanged(self, sandbox: Sandbox) -> bool:
        """Whether it can take a command just as it is."""
        spawner = sandbox.spawner
        return (
            self._is_intact(sandbox)
            and spawner.guards == set(_wanted_guards(spawner, sandbox.survey))
            and (sandbox.sees_reads or not sandbox.survey.needs_reads)
        )

    def refresh(self, sandbox: Sandbox) -> bool:
        """Guard the files that have appeared or been replaced. False if that takes a new sandbox."""
        return (
            self._is_intact(sandbox)
            and self._tighten(sandbox.spawner, sandbox.survey)
            and (sandbox.sees_reads or not sandbox.survey.needs_reads)
        )

    def guard_new_files(self, sandbox: Sandbox) -> bool:
        """As `refresh`, for a sandbox that has to stay."""
        return self._tighten(sandbox.spawner, sandbox.survey)

    def network_under(self, sandbox: Sandbox, path_policy: PathPolicy, environ: Mapping[str, str]) -> Network:
        """The same one, with another policy's rules."""
        return self._network(sandbox.spawner, NetworkRules(path_policy, environ))

    def release(self, sandbox: Sandbox) -> None:
        """Its policy is not in use any more. What still runs in it carries on."""
        sandbox.survey.close()

    def prune(self, in_use: Collection[Sandbox]) -> None:
        needed = [each.spawner for each in in_use] + [anchor.spawner for anchor in self._anchors.values()]
        for spawner in list(self._spawners):
            if not spawner.is_alive():
                spawner.close()
                self._spawners.remove(spawner)
            elif spawner not in needed:
                spawner.retire()

    def holds_files_in_memory(self) -> bool:
        """Whether a command has left something that would end with its sandbox."""
        roots = [spawner.root for spawner in self._spawners if spawner.root]
        return any(os.path.isdir(root + path) and os.listdir(root + path) for root in roots for path in _IN_MEMORY)

    def close(self) -> None:
        for spawner in self._spawners[::-1]:
            spawner.close()

    @staticmethod
    def _is_intact(sandbox: Sandbox) -> bool:
        return sandbox.spawner.is_current() and inodes_of(list(sandbox.mounted)) == sandbox.mounted

    @staticmethod
    def _candidates(policy: Policy) -> Iterator[Backend]:
        yield from map(backends.named, backends.names(policy.sandbox.backend))
        if policy.sandbox.unavailable != "refuse":
            yield backends.named("none")

    def _tighten(self, spawner: Spawner, survey: Survey) -> bool:
        guards = _wanted_guards(spawner, survey)
        if spawner.guards == set(guards):
            return True
        fresh = [guard for guard in guards if guard not in spawner.guards]
        gone = [guard.path for guard in spawner.guards.difference(guards) if guard.kind == "hidden"]
        uncovered = [path for path in gone if os.path.isfile(path) and not survey.path_policy.hiding(path)]
        if not spawner.backend.tighten(spawner.pid, spawner.confinement, fresh, uncovered):
            return False
        for other in self._spawners:  # what still runs in an older sandbox gets them too
            hides_the_same = other.confinement.hidden_patterns == spawner.confinement.hidden_patterns
            if other is not spawner and other.backend.has_mounts and hides_the_same:
                other.backend.tighten(other.pid, other.confinement, [each for each in fresh if each.kind != "pinned"])
        spawner.guards = set(guards)
        _note_untracked(survey.path_policy, fresh)
        return True

    def _start_with(
        self, backend: Backend, path_policy: PathPolicy, environ: Mapping[str, str], previous: Sandbox | None
    ) -> Sandbox:
        policy = path_policy.policy
        backends.check_enforces(backend, policy)
        rules = NetworkRules(path_policy, environ, is_open=not backend.confines)
        planner = Planner(path_policy, environ, self._folder, self._temporary(backend, policy))
        confinement = planner.plan(has_mounts=backend.has_mounts)
        unlayered = backend.lay_over(confinement, self._latest.get(backend.name))
        self._latest[backend.name] = backend
        for folder, reason in unlayered.items():
            logs.failure(SandboxError(reason), f"there is no overlay over {folder}")
        if unlayered:
            confinement = planner.plan(has_mounts=backend.has_mounts, unlayered=unlayered)
        mounted = inodes_of(_planned_paths(planner, confinement))
        is_closed = _is_closed(backend, confinement)
        survey = Survey(path_policy, confinement, masks_sockets=backend.has_mounts)
        try:
            _note_untracked(path_policy, survey.guards() if backend.confines else [])
            sees_reads = policy.audit.files == "all" or not backend.has_mounts or survey.needs_reads
            programs = Filters()
            if backend.confines:
                only_tcp = is_closed and not backend.has_network_namespace
                programs = filters(
                    has_mounts=backend.has_mounts,
                    sees_reads=sees_reads,
                    only_tcp=only_tcp,
                    sees_files=policy.sandbox.gate == "full",
                )
            spawner = previous.spawner if previous and previous.mounted == mounted else None
            if not (spawner and spawner.serves(backend, confinement, programs) and self._tighten(spawner, survey)):
                spawner = self._launch(backend, confinement, survey, programs, rules)
        except _StartAgain:
            survey.close()
            return self._start_with(backend, path_policy, environ, previous)
        except BaseException:
            survey.close()
            raise
        variables, programs_path = {"TMPDIR": confinement.temporary}, ProgramsPath(barred=planner.state)
        if backend.confines:
            variables = planner.variables(has_mounts=backend.has_mounts)
            programs_path = ProgramsPath(planner.home.installed + "/bin", planner.home.more_path)
        if self._agents_temporary:
            variables["TMPDIR"] = self._agents_temporary
        return Sandbox(
            spawner=spawner,
            survey=survey,
            network=self._network(spawner, rules),
            variables=variables,
            programs_path=programs_path,
            mounted=mounted,
            sees_reads=sees_reads,
            notices=planner.notices(),
            warnings=[],
        )

    def _network(self, spawner: Spawner, rules: NetworkRules) -> Network:
        backend = spawner.backend
        if gateway := self._anchors[backend.name, _is_closed(backend, spawner.confinement)].gateway:
            return (NamespaceNetwork if backend.has_network_namespace else ProxyNetwork)(gateway, rules)
        return OpenNetwork(partial(self._open_gateway, rules), rules, hides_logins=backend.confines)

    def _open_gateway(self, rules: NetworkRules) -> Gateway:
        """Any thread may call it."""
        with self._starting_gateway:
            self._gateway = self._gateway or Gateway(rules, self._trail, self._caller_of, None, os.getpid())
            return self._gateway

    def _temporary(self, backend: Backend, policy: Policy) -> str:
        if policy.sandbox.tmp == "host":
            return os.path.realpath(SCRATCH)
        if self._agents_temporary:
            return self._agents_temporary
        if backend.has_mounts:
            return os.path.join(self._folder, folders.OWN_TEMPORARY)
        link = os.path.join(self._folder, folders.HOST_TEMPORARY)
        if not os.path.islink(link):
            os.symlink(make_temporary_folder(), link)
        return os.readlink(link)

    def _launch(
        self, backend: Backend, confinement: Confinement, survey: Survey, programs: Filters, rules: NetworkRules
    ) -> Spawner:
        for name, mode in (("empty", 0o600), ("unreadable", 0)):  # the masks
            with suppress(FileExistsError):
                os.close(os.open(f"{confinement.shared}/{name}", os.O_CREAT | os.O_EXCL, mode))
        is_closed = _is_closed(backend, confinement)
        # Those around and in our own folders come first, because they cannot be added to a running sandbox.
        own = [*confinement.private, *confinement.layered]
        found = survey.guards()
        addable = {guard for guard in found if not any(overlap(path, guard.path) for path in own)}
        guards = sorted(found, key=addable.__contains__)
        masks = {guard for guard in addable if guard.kind == "hidden" and not guard.is_directory}
        is_many = backend.max_guards is not None and len(masks) > _MANY_MASKS
        first_guards = [guard for guard in guards if guard not in masks] if is_many else guards
        anchor = self._anchors.get((backend.name, is_closed))
        if anchor and not anchor.spawner.is_alive():
            if anchor.gateway:
                anchor.gateway.close()
            anchor = None
        gateway = anchor.gateway if anchor else None
        if is_closed and not backend.has_network_namespace:
            gateway = gateway or Gateway(rules, self._trail, self._caller_of, None, os.getpid())
        placement = Placement(
            beside=anchor.spawner.pid if anchor else None, proxy_port=gateway.proxy_port if gateway else 0
        )
        try:
            spawner = Spawner(backend, confinement, first_guards, programs, placement)
        except SandboxError as error:
            if not backend.fall_back(confinement):
                raise
            logs.failure(error, f"the {backend.name} back end tries again with less")
            raise _StartAgain from None
        self._spawners.append(spawner)
        try:
            if not self._tighten(spawner, survey):
                raise SandboxError(
                    f"cannot guard all {len(guards)} hidden and protected files. Name their folders instead."
                )
            backend.started(self._trail, has_gate=spawner.has_gate)
        except SandboxError:
            spawner.close()
            raise
        if anchor is None:
            if is_closed and backend.has_network_namespace:
                gateway = Gateway(rules, self._trail, self._caller_of, spawner.socket, spawner.pid)
            self._anchors[backend.name, is_closed] = _Anchor(spawner, gateway)
        return spawner


def _note_untracked(path_policy: PathPolicy, guards: Sequence[Guard]) -> None:
    for guard in guards:
        if guard.kind == "hidden" and path_policy.can_be_exempt(guard.path, "tracked"):
            path_policy.suspect(guard.path)

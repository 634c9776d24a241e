"""Turns a policy's places into a confinement plan, and prepares the private folders that the plan names."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
import socket
import stat
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

from shellguard.analysis.windows import shell_path
from shellguard.policy.model import PathGroup
from shellguard.policy.rules.paths import SCRATCH, SYSTEM_PATHS, PathPolicy
from shellguard.sandbox.devices import find_devices
from shellguard.sandbox.furnishing import adopt_former_caches, furnish
from shellguard.sandbox.home import SandboxHome, cache_folder, settings_folders
from shellguard.sandbox.plan import Confinement, GuardPattern, SandboxError
from shellguard.sandbox.registry_settings import shown_files
from shellguard.system import bootstrap, locations, processes
from shellguard.system.digests import project_name
from shellguard.system.paths import is_within

_ENGINE_SOCKETS = (
    "/var/run/docker.sock",
    "/run/podman/podman.sock",
    "$RUNTIME/docker.sock",
    "$RUNTIME/podman/podman.sock",
)


def project_state(state_dir: str, project: str) -> str:
    """The folder that holds a project's private caches and sandbox home."""
    return posixpath.join(state_dir, "projects", project_name(project, project))


class Planner:
    """Plans for one session. `folder` is the session's own; with `creates` off, nothing is written."""

    def __init__(
        self, path_policy: PathPolicy, environ: Mapping[str, str], folder: str, temporary: str, *, creates: bool = True
    ) -> None:
        self.path_policy = path_policy
        self.policy = path_policy.policy
        self.files = path_policy.files
        self.environ = environ
        self.folder = self.files.resolve(folder)
        self.creates = creates
        self.state_dir = self.files.resolve(shell_path(locations.state_dir(environ)))
        self.state = project_state(self.state_dir, path_policy.project)
        if agent := self.policy.confined_agent:  # it has its login, so it must not run what commands have installed
            self.state += f"-{agent}"
        self.shared = posixpath.join(self.folder, "shared")
        self.temporary = temporary
        self.devices = find_devices(path_policy)

    def plan(self, *, has_mounts: bool, unlayered: Collection[str] = ()) -> Confinement:
        """It also sets `home`. `unlayered` are the folders over which an overlay has failed."""
        path_policy, policy = self.path_policy, self.policy
        self._private(self.shared)
        if self.temporary != SCRATCH:
            self._private(self.temporary)
        if self.creates and has_mounts and os.path.isdir(path_policy.home):
            for path in (cache_folder(path_policy, self.environ), *settings_folders(path_policy)):
                with suppress(OSError):
                    os.makedirs(path, 0o700, exist_ok=True)  # there must be a folder to mount on
        home = self.home = SandboxHome(
            path_policy, self.environ, self.state, has_mounts=has_mounts, unlayered=unlayered
        )
        self._prepare(home)
        writable = [*path_policy.writable, *home.shared]
        writable = [path for path in writable if self.files.exists(path) and self.files.resolve(path) == path]
        writable = [path for path in dict.fromkeys(writable) if not path_policy.hiding(path)]
        # The next sandbox starts from our own code, so no layer may take changes to that.
        own_code = [path for path in self._own_code() if any(is_within(path, folder) for folder in home.layered)]
        network = policy.network
        return Confinement(
            project=path_policy.project,
            home=path_policy.home,
            state=self.state_dir,
            project_state=self.state,
            shared=self.shared,
            temporary=self.temporary,
            network=network.mode,
            readable=[*self._readable(), *home.readable],
            writable=[*writable, *home.private],
            private=home.private,
            stand_ins=home.stand_ins,
            layered=home.layered,
            sealed=[path for path in (*home.sealed, *own_code) if not any(is_within(path, w) for w in writable)],
            devices=self.devices.paths,
            replaced=self._replaced(has_mounts=has_mounts),
            sockets=self._sockets(),
            hidden_patterns=self._patterns(path_policy.hidden_groups),
            protected_patterns=self._patterns(path_policy.protected_groups),
            # With a network namespace the gateway carries ports, and a change needs no new sandbox.
            ports=[] if has_mounts else network.forward_ports,
            exposed_ports=[] if has_mounts else network.expose_ports,
            allows_local_binding=network.allow_local_binding and not has_mounts,
            allows_local_outbound=network.allow_local_outbound and not has_mounts,
        )

    def _prepare(self, home: SandboxHome) -> None:
        if self.creates:
            adopt_former_caches(home)
        for path in (*home.private, *home.stand_ins.values(), *home.layered.values()):
            self._private(path)
        if self.creates:
            furnish(home, self.state)

    def _private(self, path: str) -> str:
        if self.files.resolve(path) != path:
            raise SandboxError(f"{path} leads through a symbolic link, so it will not be mounted. Remove the link.")
        return locations.make_private_dir(path) if self.creates else path

    def variables(self, *, has_mounts: bool) -> dict[str, str]:
        """What tells tools where their private folders are, by the latest plan."""
        variables = dict(self.home.variables)
        if not has_mounts:
            variables |= {"TMPDIR": self.temporary, "TMPPREFIX": self.temporary + "/zsh"}
        if sys.platform == "darwin":  # its mktemp and its Go go by neither
            cache = variables.get("XDG_CACHE_HOME", self.home.cache)
            variables |= {"GOCACHE": cache + "/go-build", "xcrun_db": self.temporary + "/xcrun_db"}
            variables["DIRHELPER_USER_DIR_SUFFIX"] = os.path.basename(self.temporary)
        return variables

    def _own_code(self) -> list[str]:
        paths = map(self.files.resolve, (*locations.installation(), bootstrap.interpreter()))
        return [path for path in paths if self.files.exists(path)]

    def _readable(self) -> list[str]:
        path_policy = self.path_policy
        own = [*self._own_code(), locations.shims_dir(self.environ)]
        if self.policy.filesystem.default_deny_read:
            broad = list(SYSTEM_PATHS)
        else:  # home and PATH may lie in a folder that the sandbox replaces
            tools = [
                path for path in self.environ.get("PATH", "").split(":") if path.startswith("/") and path.count("/") > 2
            ]
            broad = ["/", path_policy.home, *tools]
        paths = [
            self.files.resolve(path)
            for path in (*broad, path_policy.project, *path_policy.git_dirs, *path_policy.readable, *own)
        ]
        return [
            path
            for path in dict.fromkeys(paths)
            if self.files.exists(path) and path != SCRATCH and not path_policy.hiding(path)
        ]

    def notices(self) -> list[str]:
        """The `plan_writable` folders that are links, and the devices that cannot be had."""
        names = self.policy.filesystem.plan_writable if self.policy.sandbox.mode == "plan" else []
        project, home = self.path_policy.project, self.path_policy.home
        paths = {name: posixpath.normpath(posixpath.join(project, locations.at_home(name, home))) for name in names}
        return self.devices.notices + [
            f"{self.policy.origin('filesystem.plan_writable', name)}: {name} is refused and stays read-only: "
            f"it leads through a symbolic link"
            for name, path in paths.items()
            if self.files.resolve(path) != path
        ]

    def named_sockets(self) -> list[str]:
        named = [
            self.environ.get("SSH_AUTH_SOCK", "") if "SSH_AUTH_SOCK" in name else name
            for name in self.policy.network.allow_unix_sockets
        ]
        if self.policy.sandbox.docker:
            named += [name.replace("$RUNTIME", self.environ.get("XDG_RUNTIME_DIR", "/run")) for name in _ENGINE_SOCKETS]
            named += [self.environ.get(name, "").removeprefix("unix://") for name in ("DOCKER_HOST", "CONTAINER_HOST")]
        return [path for name in named if name and "://" not in name for path in self.path_policy.existing(name)]

    def _sockets(self) -> list[str]:
        paths = dict.fromkeys(self.named_sockets())
        return [path for path in paths if self.files.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode)]

    def _patterns(self, groups: Sequence[PathGroup]) -> list[GuardPattern]:
        expand = partial(self.path_policy.patterns, resolve=self.files.resolver())
        return [
            GuardPattern(pattern, [each for name in group.unless for each in expand(name)])
            for group in groups
            for path in group.paths
            for pattern in expand(path)
        ]

    def _network_files(self) -> dict[str, str]:
        contents: dict[str, str] = {}
        if self.policy.network.mode != "open":
            # Every other name goes to the session's resolver, and so through the rules.
            contents["/etc/hosts"] = f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost ip6-localhost\n"
            contents["/etc/resolv.conf"] = "nameserver 127.0.0.1\n"
            contents["/etc/nsswitch.conf"] = re.sub(r"(?m)^hosts:.*", "hosts: files dns", _text("/etc/nsswitch.conf"))
        elif self.files.resolve("/etc/resolv.conf").startswith("/run/"):
            contents["/etc/resolv.conf"] = _text("/etc/resolv.conf")
        return contents

    def _replaced(self, *, has_mounts: bool) -> dict[str, str]:
        """Without mounts, a gate can still give a command another file than the hidden one that it opens."""
        contents = self._network_files() if has_mounts else {}
        path_policy = self.path_policy
        for path, without_secrets in shown_files(path_policy, self.environ).items():
            if (group := path_policy.hiding(path)) and group.pack and path_policy.is_readable(path):
                contents[path] = without_secrets(_text(path))
        replaced: dict[str, str] = {}
        for path, content in contents.items():
            if self.files.exists(path):
                name = os.path.basename(path)
                if any(os.path.basename(other) == name for other in replaced.values()):  # there may be several pip.conf
                    name += f".{len(replaced)}"
                source = replaced[self.files.resolve(path)] = posixpath.join(self.folder, name)
                if self.creates and (not os.path.exists(source) or _text(source) != content):
                    with open(source, "w", errors="surrogateescape") as file:
                        file.write(content)
        # In a user namespace root's files belong to nobody, and ssh refuses to include those.
        included = self.files.resolve("/etc/ssh/ssh_config.d")
        if has_mounts and self.files.is_directory(included) and os.getuid():
            replaced[included] = posixpath.join(self.folder, "ssh_config.d")
            if self.creates:
                with suppress(shutil.Error):
                    shutil.copytree(included, replaced[included], dirs_exist_ok=True, copy_function=shutil.copyfile)
        return replaced


def _text(path: str) -> str:
    return os.fsdecode(processes.read(path))

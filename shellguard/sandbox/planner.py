"""Turns a policy's places into a confinement plan, and prepares the private folders that the plan names."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
import shutil
import socket
import stat
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from shellguard.analysis.windows import shell_path
from shellguard.policy.model import PathGroup
from shellguard.policy.rules.paths import SCRATCH, SYSTEM_PATHS, PathPolicy
from shellguard.sandbox.plan import Confinement, GuardPattern, SandboxError
from shellguard.system import bootstrap, locations, processes
from shellguard.system.paths import is_within

_CACHES = (".npm", ".cargo/registry", ".cargo/git", "go/pkg", ".m2/repository")  # those outside ~/.cache
_ENGINE_SOCKETS = (
    "/var/run/docker.sock",
    "/run/podman/podman.sock",
    "$RUNTIME/docker.sock",
    "$RUNTIME/podman/podman.sock",
)


def project_state(state_dir: str, project: str) -> str:
    """The folder that holds a project's private caches and sandbox home."""
    name = re.sub(r"[^\w.-]", "_", os.path.basename(project), flags=re.ASCII)[:40]
    return posixpath.join(state_dir, "projects", f"{name}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:12]}")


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
        self.shared = posixpath.join(self.folder, "shared")
        self.temporary = temporary
        self.cache = self.files.resolve(shell_path(locations.xdg(environ, "XDG_CACHE_HOME", ".cache")))

    def plan(self, *, has_mounts: bool) -> Confinement:
        path_policy, policy = self.path_policy, self.policy
        self._private(self.shared)
        if self.temporary != SCRATCH:
            self._private(self.temporary)
        caches = [self.cache, *(self.files.resolve(posixpath.join(path_policy.home, name)) for name in _CACHES)]
        layers = [
            self.files.resolve(path)
            for path in (*path_policy.own["CONFIG"], path_policy.home + "/.local", *path_policy.own["DATA"])
        ]
        layers = [path for path in dict.fromkeys(layers) if not any(is_within(path, o) and path != o for o in layers)]
        for path in (self.cache, *layers) if self.creates and has_mounts and os.path.isdir(path_policy.home) else ():
            with suppress(OSError):
                os.makedirs(path, 0o700, exist_ok=True)  # there must be a folder to mount on
        writable = [*path_policy.writable, *(caches if policy.sandbox.bind_host_cache else ())]
        writable = [path for path in writable if self.files.exists(path) and self.files.resolve(path) == path]
        writable = [path for path in dict.fromkeys(writable) if not path_policy.hiding(path)]

        def private(paths: list[str], kind: str) -> dict[str, str]:
            wanted = [
                path
                for path in paths
                if self.files.is_directory(path) and not any(is_within(path, w) for w in writable)
            ]
            return {path: self.private_folder(kind, path) for path in wanted if has_mounts}

        network = policy.network
        hides_home = policy.filesystem.default_deny_read
        own_cache = [] if has_mounts else [self.private_folder("cache", self.cache)]
        return Confinement(
            project=path_policy.project,
            home=path_policy.home,
            state=self.state_dir,
            shared=self.shared,
            temporary=self.temporary,
            network=network.mode,
            readable=self._readable(),
            writable=[*writable, *own_cache],
            private=own_cache,
            stand_ins=private(caches, "cache") | (private(layers, "home") if hides_home else {}),
            layered={} if hides_home else private(layers, "home"),
            replaced=self._replaced() if has_mounts else {},
            sockets=self._sockets(),
            hidden_patterns=self._patterns(path_policy.hidden_groups),
            protected_patterns=self._patterns(path_policy.protected_groups),
            # With a network namespace the gateway carries ports, and a change needs no new sandbox.
            ports=[] if has_mounts else network.forward_ports,
            exposed_ports=[] if has_mounts else network.expose_ports,
            allows_local_binding=network.allow_local_binding and not has_mounts,
            allows_local_outbound=network.allow_local_outbound and not has_mounts,
        )

    def private_folder(self, kind: str, path: str) -> str:
        # Siblings, never nested: a command could swap a folder inside one of them for a link.
        name = posixpath.relpath(path, self.path_policy.home).replace("%", "%25").replace("/", "%2F")
        return self._private(posixpath.join(self.state, kind, name))

    def _private(self, path: str) -> str:
        if self.files.resolve(path) != path:
            raise SandboxError(f"{path} leads through a symbolic link, so it will not be mounted. Remove the link.")
        return locations.make_private_dir(path) if self.creates else path

    def variables(self, confinement: Confinement, *, has_mounts: bool) -> dict[str, str]:
        """What tells tools where their private folders are, where no mount can."""
        cache = (
            self.cache
            if has_mounts or self.policy.sandbox.bind_host_cache
            else self.private_folder("cache", self.cache)
        )
        variables = {}
        if not has_mounts:
            variables = {"TMPDIR": self.temporary, "TMPPREFIX": self.temporary + "/zsh", "XDG_CACHE_HOME": cache}
        if sys.platform == "darwin":  # its mktemp and its Go go by neither
            variables |= {"GOCACHE": cache + "/go-build", "xcrun_db": self.temporary + "/xcrun_db"}
            variables["DIRHELPER_USER_DIR_SUFFIX"] = os.path.basename(self.temporary)

        def lacks(name: str) -> bool:
            path = self.files.resolve(posixpath.join(self.path_policy.home, name))
            return path not in confinement.stand_ins and not any(is_within(path, w) for w in confinement.writable)

        if lacks(".npm"):
            variables["npm_config_cache"] = cache + "/npm"
        if lacks(".cargo/registry"):
            variables["CARGO_HOME"] = cache + "/cargo"
        if lacks("go/pkg"):
            variables["GOMODCACHE"] = cache + "/go-mod"
        if lacks(".m2/repository") and " " not in cache:
            variables["MAVEN_OPTS"] = f"-Dmaven.repo.local={cache}/maven {self.environ.get('MAVEN_OPTS', '')}".strip()
        return variables

    def _readable(self) -> list[str]:
        path_policy = self.path_policy
        own = [
            *locations.installation(),
            bootstrap.interpreter(),
            locations.shims_dir(self.environ),
        ]
        if self.policy.filesystem.default_deny_read:
            broad = [*SYSTEM_PATHS, *(posixpath.join(path_policy.home, name) for name in (".gitconfig", ".config/git"))]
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
        """The `plan_writable` folders that are links."""
        names = self.policy.filesystem.plan_writable if self.policy.sandbox.mode == "plan" else []
        project, home = self.path_policy.project, self.path_policy.home
        paths = {name: posixpath.normpath(posixpath.join(project, locations.at_home(name, home))) for name in names}
        return [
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
        expand = self.path_policy.patterns
        return [
            GuardPattern(pattern, [each for name in group.unless for each in expand(name)])
            for group in groups
            for path in group.paths
            for pattern in expand(path)
        ]

    def _replaced(self) -> dict[str, str]:
        contents: dict[str, str] = {}
        if self.policy.network.mode != "open":
            # Every other name goes to the session's resolver, and so through the rules.
            contents["/etc/hosts"] = f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost ip6-localhost\n"
            contents["/etc/resolv.conf"] = "nameserver 127.0.0.1\n"
            contents["/etc/nsswitch.conf"] = re.sub(r"(?m)^hosts:.*", "hosts: files dns", _text("/etc/nsswitch.conf"))
        elif self.files.resolve("/etc/resolv.conf").startswith("/run/"):
            contents["/etc/resolv.conf"] = _text("/etc/resolv.conf")
        npmrc = self.path_policy.home + "/.npmrc"
        if (group := self.path_policy.hiding(npmrc)) and group.pack and not self.policy.filesystem.default_deny_read:
            lines = _text(npmrc).splitlines(keepends=True)
            contents[npmrc] = "".join(
                line
                for line in lines
                if re.match(r"\s*[@\w:-]+\s*=[^@]*$", line) and not re.search(r"(?i)auth|passw|token|key|otp", line)
            )
        replaced = {}
        for path, content in contents.items():
            if self.files.exists(path):
                source = replaced[self.files.resolve(path)] = posixpath.join(self.folder, os.path.basename(path))
                if self.creates and (not os.path.exists(source) or _text(source) != content):
                    with open(source, "w", errors="surrogateescape") as file:
                        file.write(content)
        # In a user namespace root's files belong to nobody, and ssh refuses to include those.
        included = self.files.resolve("/etc/ssh/ssh_config.d")
        if self.files.is_directory(included) and os.getuid():
            replaced[included] = posixpath.join(self.folder, "ssh_config.d")
            if self.creates:
                with suppress(shutil.Error):
                    shutil.copytree(included, replaced[included], dirs_exist_ok=True, copy_function=shutil.copyfile)
        return replaced


def _text(path: str) -> str:
    return os.fsdecode(processes.read(path))

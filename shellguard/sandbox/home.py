"""A project's sandbox home: which of the user's folders get a private layer, and where tools are sent instead.

This only decides. The planner makes the folders and the links.
"""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping
from string import Template

from msgspec import Struct

from shellguard.analysis.values import escape_glob
from shellguard.analysis.windows import shell_path
from shellguard.policy.environment import clean_environment
from shellguard.policy.rules.paths import PathPolicy
from shellguard.sandbox.tools import ToolCache, known_tools
from shellguard.system import locations
from shellguard.system.paths import ancestors, is_within, normalize, outermost


class Links(Struct, frozen=True):
    """Symbolic links from a private folder to what the user's has under the same names."""

    private: str
    users: str
    names: list[str]


def cache_folder(path_policy: PathPolicy, environ: Mapping[str, str]) -> str:
    return path_policy.files.resolve(shell_path(locations.xdg(environ, "XDG_CACHE_HOME", ".cache")))


def settings_folders(path_policy: PathPolicy) -> list[str]:
    """`~/.config` and `~/.local`, or wherever the user has moved them."""
    named = (*path_policy.own["CONFIG"], path_policy.home + "/.local", *path_policy.own["DATA"])
    return outermost(dict.fromkeys(map(path_policy.files.resolve, named)))


class SandboxHome:
    """`unlayered` are the folders over which an overlay has failed."""

    def __init__(
        self,
        path_policy: PathPolicy,
        environ: Mapping[str, str],
        state: str,
        *,
        has_mounts: bool,
        unlayered: Collection[str] = (),
    ) -> None:
        self._path_policy = path_policy
        self._files = path_policy.files
        self._environ = environ
        self._passed = clean_environment(environ, path_policy.policy)
        self._state = state
        self._has_mounts = has_mounts
        self._unlayered = unlayered
        self._shares_caches = path_policy.policy.sandbox.bind_host_cache
        self.cache = cache_folder(path_policy, environ)
        self.installed = posixpath.join(state, "installed")
        self.private = [self.installed]  # ours, which commands write where they lie
        self.shared: list[str] = []  # the user's caches, which commands write
        self.layered: dict[str, str] = {}  # this and the next three are as in a Confinement
        self.stand_ins: dict[str, str] = {}
        self.sealed: list[str] = []
        self.readable: list[str] = []
        self.links: list[Links] = []
        self.variables: dict[str, str] = {}
        self.more_path: list[str] = []  # for the end of PATH
        self._visible_cache = self._place_cache()
        for folder in settings_folders(path_policy):
            if has_mounts and self._files.is_directory(folder) and not self._is_writable(folder):
                covers = self.layered if path_policy.is_readable(folder) else self.stand_ins
                covers[folder] = self._private_for("home", folder)
        for tool in known_tools().caches:
            self._place(tool)
        self._redirect_installs()
        if has_mounts and "UV_LINK_MODE" not in self._passed:  # no link crosses mounts, and uv would warn of it
            self.variables["UV_LINK_MODE"] = "copy"

    def _private_for(self, kind: str, folder: str) -> str:
        # Siblings, never nested: a command could swap a folder inside one of them for a link.
        name = posixpath.relpath(folder, self._path_policy.home).replace("%", "%25").replace("/", "%2F")
        return posixpath.join(self._state, kind, name)

    def _is_writable(self, path: str) -> bool:
        """Whether commands write the user's own folder there, or the session's /tmp."""
        path_policy = self._path_policy
        has_tmp = self._has_mounts or path_policy.policy.sandbox.tmp == "host"
        places = (*path_policy.writable, *self.shared)
        return any(is_within(path, place) for place in places) or (has_tmp and path_policy.is_scratch(path))

    def _is_covered(self, path: str) -> bool:
        covers = [*self.stand_ins, *(folder for folder in self.layered if folder not in self._unlayered)]
        return any(is_within(path, folder) for folder in covers)

    def _is_open(self, path: str) -> bool:
        """Whether it is a folder of the user's that commands may see."""
        return self._files.is_directory(path) and not self._path_policy.is_secret(path)

    def _can_layer(self, folder: str) -> bool:
        """In a user namespace, an overlay cannot copy up what belongs to somebody else."""
        return (
            self._has_mounts
            and folder not in self._unlayered
            and self._is_open(folder)
            and not is_within(self._path_policy.home, folder)
            and not any(is_within(folder, other) for other in self.layered)
            and (not os.path.exists(folder) or os.stat(folder).st_uid == os.getuid())
        )

    def _place_cache(self) -> str:
        """Returns the name by which commands know their cache folder."""
        cache, private = self.cache, self._private_for("cache", self.cache)
        if self._shares_caches:
            self.shared.append(cache)
        if not self._has_mounts:
            self.private.append(private)
            self.variables["XDG_CACHE_HOME"] = cache if self._shares_caches else private
            if not self._shares_caches:
                self.links.append(Links(private, cache, [each[len(cache) + 1 :] for each in self._downloads()]))
            return self.variables["XDG_CACHE_HOME"]
        if self._is_writable(cache) or not self._files.is_directory(cache):
            return cache
        if self._can_layer(cache):
            self.layered[cache] = private
            return cache
        self.stand_ins[cache] = private
        for path in self._downloads():  # bwrap would follow a link that a command has put in a mount point's place
            mount_point = private + path[len(cache) :]
            if self._files.resolve(mount_point) == mount_point and not self._files.is_file(mount_point):
                self.readable.append(path)
        return cache

    def _downloads(self) -> list[str]:
        patterns = [f"{escape_glob(self.cache)}/{pattern}" for pattern in known_tools().downloads]
        paths = sorted(path for pattern in patterns for path in self._files.matches(pattern))
        return [path for path in paths if self._is_open(path)]

    def _users_folder(self, tool: ToolCache) -> str:
        """Relative if the user has it so, and empty if no variable names it."""
        for spelling in tool.folder:
            head, slash, tail = spelling.partition("/")
            value = self._path_policy.home if head == "~" else self._environ.get(head[1:], "")
            if value:
                first = value.partition(":")[0] if head.endswith("PATH") else value
                return locations.at_home(first, self._path_policy.home) + slash + tail
        return ""

    def _place(self, tool: ToolCache) -> None:
        named = self._users_folder(tool)
        if not named.startswith("/"):
            return
        here, folder = normalize(named), self._files.resolve(named)
        downloads = self._existing(folder, tool.downloads) if self._shares_caches else []
        self.shared += [self._files.resolve(normalize(f"{folder}/{name}")) for name in downloads]
        if not (self._is_writable(folder) or self._is_covered(folder)):
            if self._can_layer(folder):
                self.layered[folder] = self._private_for("cache", folder)
            else:
                here = self._move(tool, folder, downloads)
        if self._is_covered(folder) and self._files.is_directory(folder):
            programs = [self._files.resolve(f"{folder}/{name}") for name in tool.programs]
            self.sealed += [path for path in programs if is_within(path, folder) and self._is_open(path)]
            unshared = [f"{folder}/{name}" for name in tool.unshared]
            self.stand_ins |= {path: self._private_for("cache", path) for path in unshared}
        is_usual = here == normalize(locations.at_home(tool.folder[-1], self._path_policy.home))
        if tool.always or not is_usual:
            self.variables |= self._expand(tool.variables, here)
        if tool.path and self._has_program(tool.name):
            self.more_path += [normalize(f"{here}/{name}") for name in tool.path]

    def _existing(self, folder: str, names: list[str]) -> list[str]:
        paths = {name: self._files.resolve(f"{folder}/{name}") for name in names}
        return [name for name, path in paths.items() if self._files.exists(path) and not self._path_policy.hiding(path)]

    def _move(self, tool: ToolCache, folder: str, downloads: list[str]) -> str:
        """Returns the private folder that the tool is to use."""
        names = [name for name in self._existing(folder, tool.settings) if self._path_policy.is_readable(folder)]
        if not names and not downloads:
            return f"{self._visible_cache}/{tool.name}"
        # Links cannot be made beneath a mounted overlay, nor in a cache that is the user's own.
        own = self.installed if self._has_mounts else self._private_for("cache", self.cache)
        self.links.append(Links(f"{own}/{tool.name}", folder, [*names, *downloads]))
        return f"{own}/{tool.name}"

    def _has_program(self, name: str) -> bool:
        folders = [self.installed + "/bin", *self._environ.get("PATH", "").split(":")]
        return any(folder.startswith("/") and self._files.is_file(f"{folder}/{name}") for folder in folders)

    def _expand(self, templates: Mapping[str, str], here: str) -> dict[str, str]:
        """A value that is split at spaces cannot name a folder with one."""
        values = defaultdict(str, self._passed, HERE=here)
        return {
            name: Template(template).substitute(values).strip()
            for name, template in templates.items()
            if not (" " in template and " " in here)
        }

    def _redirect_installs(self) -> None:
        """A tool that the caller has already pointed at a writable place stays there."""
        for templates in (installer.variables for installer in known_tools().installers):
            given = {name: self._environ.get(name) or self._environ.get(name.upper(), "") for name in templates}
            paths = {name: path for name, path in given.items() if path.startswith("/")}
            kept = {name: path for name, path in paths.items() if self._is_writable(self._files.resolve(path))}
            self.variables |= kept or self._expand(templates, self.installed)
        if self.variables["npm_config_prefix"] == self.installed:
            self._keep_npm_working()

    def _keep_npm_working(self) -> None:
        """Npm finds its global settings by the prefix, and nvm refuses a prefix that does not start with its folder."""
        node = locations.find_program("node", outside=self._path_policy.project, environ=self._environ)
        settings = normalize(self._files.resolve(shell_path(node)) + "/../../etc/npmrc") if node else ""
        is_named = any(name.lower() == "npm_config_globalconfig" for name in self._passed)
        if settings and self._files.is_file(settings) and not is_named:
            self.variables["npm_config_globalconfig"] = settings
        nvm = self._environ.get("NVM_DIR", "").rstrip("/") or self._path_policy.home + "/.nvm"
        if nvm.startswith("/") and self._files.is_directory(nvm):
            depth = max(len(list(ancestors(path))) - 1 for path in (nvm, self._files.resolve(nvm)))
            self.variables["npm_config_prefix"] = nvm + "/.." * depth + self.installed

"""What a policy says of each path. The static rules, `check --read`, the mounts and the gate all ask here."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase, translate
from functools import cached_property, lru_cache
from itertools import repeat

from msgspec.structs import replace

from shellguard.analysis.files import Files, RealFiles
from shellguard.analysis.report import Invocation, absolute
from shellguard.analysis.values import UNKNOWN, escape_glob
from shellguard.analysis.windows import shell_path
from shellguard.policy.model import Exemption, PathGroup, Policy
from shellguard.policy.rules.authorship import Authorship
from shellguard.system.locations import at_home
from shellguard.system.paths import ancestors, is_within, normalize

SCRATCH = "/tmp"
SYSTEM_PATHS = (
    "/bin",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix",
    "/opt",
    "/sbin",
    "/sys",
    "/usr",
    "/var/lib",
)
NOT_FILES = ("/dev/", "/proc/", "/sys/")
_ALWAYS_THERE = ("/dev", "/proc")
_GIT_SETTINGS = ("~/.gitconfig", "~/.config/git")  # git stops if it cannot read them
_OWN_STATE = "$STATE"
_REMEMBERED = 4096

_GLOB = re.compile(r"[*?[]")
_ESCAPED = re.compile(r"\[([*?[])\]")


def has_glob(text: str) -> bool:
    return _GLOB.search(text) is not None


def split_glob(glob: str) -> tuple[str, list[str]]:
    """The path before a glob's first pattern, without escapes, and the names from there on."""
    if not has_glob(glob):
        return glob, []
    names = glob.split("/")
    first = next((n for n, name in enumerate(names) if has_glob(_ESCAPED.sub("", name))), len(names))
    return _ESCAPED.sub(r"\1", "/".join(names[:first])), names[first:]


class PathSet:
    """Absolute paths and globs, each standing for everything beneath it too. `**` is any number of folders."""

    def __init__(self, entries: Iterable[tuple[str, PathGroup]], *, ignores_case: bool = False) -> None:
        entries = list(entries)
        self.literal: dict[str, list[PathGroup]] = {}
        self.globs: list[tuple[str, list[str], PathGroup]] = []  # the folder before the glob, and what follows
        self._folded = PathSet((pattern.lower(), group) for pattern, group in entries) if ignores_case else None
        for pattern, group in entries:
            folder, globs = split_glob(pattern)
            if globs:
                self.globs.append((folder + "/", globs, group))
            else:
                self.literal.setdefault(folder, []).append(group)
        self.groups = lru_cache(maxsize=_REMEMBERED)(self._groups)  # a path is asked about several times in a row

    def _groups(self, path: str) -> Sequence[PathGroup]:
        if self._folded:
            return self._folded.groups(path.lower())
        found = [group for each in ancestors(path) for group in self.literal.get(each, ())]
        for base, globs, group in self.globs:
            if path.startswith(base) and _begins_with(path[len(base) :].split("/"), globs):
                found.append(group)
        return found


def _begins_with(names: Sequence[str], globs: Sequence[str]) -> bool:
    if len(globs) == 2 and globs[0] == "**" != globs[1]:  # as most are
        return any(map(fnmatchcase, names, repeat(globs[1])))
    ends = [0]  # each number of names that the globs so far can have taken
    for glob in globs:
        if glob == "**":
            ends = list(range(ends[0], len(names) + 1))
        else:
            ends = [end + 1 for end in ends if end < len(names) and fnmatchcase(names[end], glob)]
        if not ends:
            return False
    return True


class PathPolicy:
    def __init__(
        self,
        policy: Policy,
        project: str,
        home: str,
        files: Files,
        own: Mapping[str, Sequence[str]] | None = None,
        *,
        is_tracked: Callable[[str, str], bool] = lambda path, names: False,
        suspect: Callable[[str], None] = lambda path: None,
        authorship: Authorship | None = None,
        is_cloned: Callable[[str], bool] = lambda path: False,
        note_clone: Callable[[str], None] = lambda root: None,
    ) -> None:
        """`own` gives the paths that `$NAME` stands for in a built-in group: shellguard's state, git's folders.

        `is_tracked` takes a path, and a glob for names like its own. `suspect` remembers that a file was not git's.
        """
        self.policy = policy
        self.files = files
        self.project = project
        self.project_glob = escape_glob(project)
        self.home = files.resolve(home)
        self.own = own or {}
        self.is_tracked = is_tracked
        self.suspect = suspect
        self.is_cloned = is_cloned
        self.note_clone = note_clone
        self.authorship = authorship or Authorship()
        self.private: list[str] = []  # stand-ins for the user's folders, which only the gate sees as they are
        self.sealed: list[str] = []  # the user's programs among those, which stay read-only
        self.sessions_own: list[str] = []
        self.scratch = SCRATCH  # a back end without mounts has another
        self.git_dirs = list(self.own.get("GIT", [project + "/.git"]))
        filesystem, sandbox = policy.filesystem, policy.sandbox
        self.protected_groups = [*filter(self._is_in_force, policy.builtin_protected), *filesystem.deny_write]
        self._sets: dict[tuple[str, ...], PathSet] = {}
        self._uncovered: set[str] = set()  # globs for one path each, whose links have been followed as far as is safe
        mounts = [mount.path for mount in sandbox.host_mounts if mount.mode == "rw"]
        writable = [path for pattern in [*filesystem.allow_write, *mounts] for path in self.existing(pattern)]
        writable = [path for path in writable if path != SCRATCH]
        if sandbox.mode == "plan":
            inside = [normalize(absolute(at_home(name, self.home), project)) for name in filesystem.plan_writable]
            real = [path for path in inside if files.resolve(path) == path and files.is_directory(path)]
            writable = [path for path in writable if not is_within(path, project) and not is_within(project, path)]
            self.writable = [
                *(path for path in self.git_dirs if files.resolve(path) == path),
                *(path for path in real if path != project),
                *writable,
            ]
        else:
            self.writable = [project, *(path for path in self.git_dirs if not is_within(path, project)), *writable]
        readable = [*filesystem.allow_read, *(mount.path for mount in sandbox.host_mounts)]
        readable += _GIT_SETTINGS if filesystem.default_deny_read else ()
        self.readable = [path for pattern in readable for path in self.existing(pattern)]
        named = [path for pattern in filesystem.allow_read for path in self._named_exactly(pattern)]
        builtin = filter(self._is_in_force, policy.builtin_hidden)
        self.hidden_groups = [
            *(part for group in builtin for part in self._uncover(group, named)),
            *filesystem.deny_read,
        ]

    def _is_in_force(self, group: PathGroup) -> bool:
        return not (group.lifted_by and self.policy.value(group.lifted_by))

    def _named_exactly(self, pattern: str) -> list[str]:
        """The path that a permission spells, before and after following the links above it. A glob has none."""
        name, globs = split_glob(shell_path(pattern))
        if globs:
            return []
        path = normalize(absolute(at_home(name, self.home), self.project))
        folder, _, last = path.rpartition("/")
        return [path] if self._could_be_relinked(path) else [path, normalize(f"{self.files.resolve(folder)}/{last}")]

    def _could_be_relinked(self, path: str) -> bool:
        """Whether a command could put a link somewhere along `path`."""
        folders = map(self.files.resolve, list(ancestors(path))[1:])
        return any(is_within(folder, self.project) or self.is_writable(folder) for folder in folders)

    def _uncover(self, group: PathGroup, named: Sequence[str]) -> list[PathGroup]:
        """A built-in group in parts, each of which excepts the named paths that it would hide.

        An exception holds for one of the group's paths, so that a link cannot carry it over to another.
        """
        parts = []
        for pattern in group.paths if named else ():
            paths = [path for path in named if self._opens_to(group, pattern, path)]
            paths += [self.files.resolve(path) for path in paths if not self._could_be_relinked(path)]
            globs = list(dict.fromkeys(map(escape_glob, paths)))
            self._uncovered.update(globs)
            parts.append(replace(group, paths=[pattern], unless=[*group.unless, *globs]))
        return parts if any(part.unless != group.unless for part in parts) else [group]

    def _opens_to(self, group: PathGroup, pattern: str, path: str) -> bool:
        """Whether naming `path` lifts this pattern of a built-in group from it."""
        return pattern != _OWN_STATE and self.covers([pattern], path) and not self._is_other_kind(group, path)

    def can_uncover(self, path: str) -> bool:
        """Whether the real `path` is hidden, and would not be if `allow_read` held `escape_glob(path)`."""
        groups = [group for group in self.hidden.groups(path) if not self._spares(group, path)]
        return bool(self.hiding(path)) and all(
            group.pack and not (_OWN_STATE in group.paths and self.covers([_OWN_STATE], path)) for group in groups
        )

    def seen_through(
        self,
        files: RealFiles,
        *,
        scratch: str = SCRATCH,
        sessions_own: Sequence[str] = (),
        readable: Sequence[str] = (),
        private: Sequence[str] = (),
        sealed: Sequence[str] = (),
    ) -> PathPolicy:
        """The same policy, for a sandbox with these files and these folders of its own."""
        view = copy.copy(self)
        view.files, files.is_secret = files, view.is_secret
        view.scratch, view.sessions_own, view.private = scratch, list(sessions_own), list(private)
        view.sealed = list(sealed)
        view.readable = [*self.readable, *readable]
        return view

    @cached_property
    def hidden(self) -> PathSet:
        return self._set(self.hidden_groups)

    @cached_property
    def protected(self) -> PathSet:
        return self._set(self.protected_groups)

    @cached_property
    def notable_names(self) -> Callable[[str], object]:
        """Matches each name that stands anywhere in a hidden or protected pattern."""
        sets = (self.hidden, self.protected)
        names = {
            name
            for each in sets
            for path in (*each.literal, *(base for base, _, _ in each.globs))
            for name in path.split("/")
        }
        matches = re.compile(
            "|".join({translate(globs[-1]) for each in sets for _, globs, _ in each.globs}) or "$^"
        ).match
        return lambda name: name in names or matches(name)

    @cached_property
    def unwritable_system(self) -> tuple[str, ...]:
        """The system's folders that hold no writable place, each ending in a slash."""
        return tuple(f"{path}/" for path in SYSTEM_PATHS if not any(is_within(each, path) for each in self.writable))

    def patterns(self, pattern: str, resolve: Callable[[str], str] | None = None) -> list[str]:
        """The absolute globs that a policy's path stands for, before and after following links.

        `resolve` is a `files.resolver()` that several calls share.
        """
        if pattern in self._uncovered:
            return [pattern]
        pattern = shell_path(pattern)
        head, _, tail = pattern.partition("/")
        if head in ("~", "$HOME", "${HOME}"):
            bases = [self.home]
        elif head.startswith("$") and head[1:].isupper():
            bases = list(self.git_dirs if head == "$GIT" else self.own.get(head[1:], ()))
        else:
            bases, tail = ["/" if pattern.startswith("/") else self.project], pattern
        names = tail.removesuffix("/**").split("/")
        first = next((n for n, name in enumerate(names) if has_glob(name)), len(names))
        fixed = [normalize("/".join([base, *names[:first]])) for base in bases]
        spellings = dict.fromkeys([*fixed, *map(resolve or self.files.resolve, fixed)])
        return [normalize("/".join([escape_glob(path), *names[first:]])) for path in spellings]

    def existing(self, pattern: str) -> list[str]:
        """The real paths that a permission names. A glob counts for what it matches now."""
        pattern = at_home(shell_path(pattern).removesuffix("/**"), self.home)
        raw_paths = (
            self.files.matches(absolute(pattern, self.project_glob))
            if has_glob(pattern)
            else [absolute(pattern, self.project)]
        )
        pairs = [(normalize(path), self.files.resolve(path)) for path in raw_paths]
        # A link in the project is the agent's to make, so it grants nothing outside.
        return [real for path, real in pairs if is_within(real, self.project) or not is_within(path, self.project)]

    def _set(self, groups: Sequence[PathGroup]) -> PathSet:
        resolve = self.files.resolver()
        entries = ((each, group) for group in groups for path in group.paths for each in self.patterns(path, resolve))
        return PathSet(entries, ignores_case=self.files.ignores_case)

    def covers(self, patterns: Sequence[str], path: str) -> bool:
        """Whether `path` is, or lies beneath, one of these paths as a policy writes them."""
        if (key := tuple(patterns)) not in self._sets:
            self._sets[key] = self._set([PathGroup(list(patterns))])
        return bool(self._sets[key].groups(path))

    def _group(self, paths: PathSet, path: str) -> PathGroup | None:
        return next((group for group in paths.groups(path) if not self._spares(group, path)), None)

    def _is_other_kind(self, group: PathGroup, path: str) -> bool:
        return bool(group.only_files) and (
            not fnmatchcase(path.rpartition("/")[2].lower(), group.only_files) or self.files.is_directory(path)
        )

    def _spares(self, group: PathGroup, path: str) -> bool:
        return (
            self._is_other_kind(group, path)
            or bool(group.unless and self.covers(group.unless, path))
            or ("authored" in group.exempt and self.authorship.covers(path))
            or ("cloned" in group.exempt and self.is_cloned(path))
            or ("tracked" in group.exempt and self.is_tracked(path, group.only_files))
        )

    def can_be_exempt(self, path: str, exemption: Exemption) -> bool:
        """Whether a group that would hide `path` has this exemption."""
        return any(exemption in group.exempt for group in self.hidden.groups(path))

    def is_secret(self, path: str) -> bool:
        return bool(self.hiding(path)) or not self.is_readable(path)

    def hiding(self, path: str) -> PathGroup | None:
        return None if self._is_sessions_own(path) else self._group(self.hidden, path)

    def protecting(self, path: str) -> PathGroup | None:
        return None if self._is_sessions_own(path) else self._group(self.protected, path)

    def _is_sessions_own(self, path: str) -> bool:
        """Without mounts, the session's folders are used where they lie, in the state folder."""
        return any(is_within(path, place) for place in self.sessions_own)

    def is_scratch(self, path: str) -> bool:
        """In the session's /tmp. A project or a home that lies under /tmp is the real one."""
        if self.scratch != SCRATCH:
            return is_within(path, self.scratch)
        return is_within(path, SCRATCH) and not is_within(path, self.project) and not self._is_in_real_home(path)

    def _is_in_real_home(self, path: str) -> bool:
        return self.home not in ("/", SCRATCH) and is_within(path, self.home)

    def is_writable(self, path: str) -> bool:
        return self.is_scratch(path) or any(is_within(path, place) for place in self.writable) or self.is_private(path)

    def is_private(self, path: str) -> bool:
        """In a stand-in. The home folder and the project are the real ones, even if they lie under one."""
        real = [place for place in (self.home, self.project, *self.sealed) if is_within(path, place)]
        return any(
            is_within(path, place) and not any(is_within(each, place) for each in real) for place in self.private
        )

    def is_readable(self, path: str) -> bool:
        if not self.policy.filesystem.default_deny_read or self.is_writable(path):
            return True
        return any(is_within(path, place) for place in (*SYSTEM_PATHS, *_ALWAYS_THERE, self.project, *self.readable))

    def program_paths(self, invocation: Invocation) -> list[str]:
        """The files that the command's first word may start."""
        name = invocation.argv[0]
        if "/" in name:
            return [path if UNKNOWN in (path := absolute(name, cwd)) else normalize(path) for cwd in invocation.cwds]
        for folder in invocation.search_path.split(":"):
            if not folder.startswith("/") or UNKNOWN in folder:
                paths = [absolute(f"{folder or '.'}/{name}", cwd) for cwd in invocation.cwds]
                return [path if UNKNOWN in path else normalize(path) for path in paths]
            if self.files.is_program(path := normalize(f"{folder}/{name}")):
                return [path]
        return []

    def agent_can_write(self, path: str) -> bool:
        if UNKNOWN in path:
            return True
        folder, _, name = path.rpartition("/")
        spellings = (f"{self.files.resolve(folder).rstrip('/')}/{name}", self.files.resolve(path))
        return any(
            self.is_writable(each) or is_within(each, self.project) or self._is_sessions_own(each) for each in spellings
        )

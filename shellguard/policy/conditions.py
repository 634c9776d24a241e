"""The conditions that a rule can name in `when`. Each gives true, false, or None for what is not known yet."""

import re
from collections.abc import Callable, Iterable

from shellguard.analysis.files import is_within, normalize
from shellguard.analysis.report import Invocation, absolute
from shellguard.analysis.values import UNKNOWN, Glob
from shellguard.policy import refs
from shellguard.policy.deletes import Target, targets
from shellguard.policy.places import SYSTEM_PATHS, Places

Condition = Callable[[Invocation, Places], bool | None]

_DEVICE = (
    r"/dev/(?:[shv]d[a-z]|xvd|nvme|mmcblk|r?disk|loop\d|dm-|md\d|mapper/|block/|nbd|sr\d|k?mem$|port$)"
    r"|/proc/sysrq-trigger"
)
_BRANCH_PREFIXES = ("origin/", "upstream/", "dependabot/", "renovate/")
INJECTORS = ("LD_PRELOAD", "LD_AUDIT", "DYLD_INSERT_LIBRARIES")
_GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE")
_NPM_PREFIXES = ("npm_config_prefix", "NPM_CONFIG_PREFIX")
VARIABLES = (*INJECTORS, *_GIT_LOCATIONS, *_NPM_PREFIXES)  # all that a condition reads, and so all that the gate does
_DOWNLOADERS = {"curl", "wget", "fetch", "http", "https", "xh", "aria2c", "nc", "ncat"}


def _any(results: Iterable[bool | None]) -> bool | None:
    seen = set(results)
    return True if True in seen else None if None in seen else False


def _deletes(wanted: Target) -> Condition:
    def condition(invocation: Invocation, places: Places) -> bool | None:
        if not invocation.accesses:
            return False
        return _any(None if target is Target.UNKNOWN else target is wanted for target in targets(invocation, places))

    return condition


def _paths(names: Iterable[str], invocation: Invocation, places: Places) -> list[str]:
    paths = [absolute(name, cwd) for name in names for cwd in invocation.cwds]
    return [places.files.resolve(path) for path in paths if not path.startswith(UNKNOWN)]


def _values(names: Iterable[str], invocation: Invocation) -> list[str]:
    return list(filter(None, map(invocation.environment().get, names)))


def _writes_device(invocation: Invocation, places: Places) -> bool:
    written = [access.path for access in invocation.accesses if access.action == "write"]
    return any(re.match(_DEVICE, path) for path in _paths(written, invocation, places))


def _no_image_file(invocation: Invocation, places: Places) -> bool:
    """Whether a disk tool is aimed at something other than an ordinary file in a writable place."""
    operands = invocation.reading.operands
    if any(UNKNOWN in operand for operand in operands) or any(
        path.startswith("/dev/") for path in _paths(operands, invocation, places)
    ):
        return True
    images = [operand for operand in operands if re.search(r"\.(?:img|raw|ext[234]|fs|iso|bin)$", operand)]
    return not any(map(places.is_writable, _paths(images, invocation, places)))


def _git_directories(invocation: Invocation, places: Places) -> list[str]:
    reading = invocation.reading
    cwds = list(invocation.cwds)
    for directory in reading.directories:
        cwds = [absolute(directory, cwd) for cwd in cwds]
    named = [*reading.values("--git-dir --work-tree"), *_values(_GIT_LOCATIONS, invocation)]
    paths = cwds + [absolute(name, cwd) for name in named for cwd in cwds]
    return [UNKNOWN if UNKNOWN in path else places.files.resolve(path) for path in paths]


def _is_disposable(path: str, places: Places) -> bool:
    return places.is_scratch(path) or places.is_private(path)


def _real_repository(invocation: Invocation, places: Places) -> bool | None:
    return _any(
        None if path == UNKNOWN else not _is_disposable(path, places) for path in _git_directories(invocation, places)
    )


def _picks_a_side(invocation: Invocation, places: Places) -> bool:
    """`--ours` or `--theirs` for named files. In a folder, it would also revert those that have no conflict."""
    if not invocation.reading.has("-2 -3"):
        return False
    operands = invocation.reading.operands
    folders = (absolute(name, cwd) for name in operands for cwd in _git_directories(invocation, places))
    is_broad = any(isinstance(name, Glob) or re.search(r"^:|\*|/$", name) for name in operands)
    is_broad |= any(places.files.is_directory(places.files.resolve(folder)) for folder in folders)
    return not is_broad


def _is_pathspec(name: str, directory: str, places: Places) -> bool:
    """Whether `git checkout NAME` takes the name for files. A ref of that name comes first."""
    if isinstance(name, Glob) or re.search(r"^(?:\.\.?(?:/|$)|\.\w|[:/])|/$|[*?[\\]", name):
        return True
    is_remote_branch = name.startswith(_BRANCH_PREFIXES) and refs.is_well_formed(name)
    has_extension = re.search(r"\w\.(?!x$)[a-z]{1,5}$", name) is not None
    # git resolves `..` as text, so the folder before it need not exist.
    exists = places.files.exists(normalize(f"{directory}/{name}"))
    return (exists or (has_extension and not is_remote_branch)) and not refs.is_ref(name, directory, places.files)


def _checks_out_paths(invocation: Invocation, places: Places) -> bool | None:
    reading = invocation.reading
    operands = reading.operands
    if reading.has("-b -B --orphan -d -p"):
        return False
    if reading.has("--pathspec-from-file"):
        return _real_repository(invocation, places)
    if not operands or _picks_a_side(invocation, places):
        return False
    names_paths = len(operands) > (1 if reading.double_dash is None else reading.double_dash)
    if not names_paths and reading.double_dash is None:
        directories = _git_directories(invocation, places)
        names_paths = any(_is_pathspec(operands[0], directory, places) for directory in directories)
    return _real_repository(invocation, places) if names_paths else False


def _restores_worktree(invocation: Invocation, places: Places) -> bool | None:
    reading = invocation.reading
    is_harmless = _picks_a_side(invocation, places) or (reading.has("-S -p") and not reading.has("-W"))
    return False if is_harmless else _real_repository(invocation, places)


def _real_remote(invocation: Invocation, places: Places) -> bool:
    """False for a push from one scratch repository to another."""
    remote = "".join(invocation.reading.operands[:1])
    for directory in _git_directories(invocation, places):
        if directory == UNKNOWN or not _is_disposable(directory, places):
            return True
        urls = [remote]
        if not remote.startswith(("/", ".", "file://")):
            config = places.files.script(directory + "/.git/config") or places.files.script(directory + "/config")
            urls = re.findall(r"(?mi)^\s*(?:push)?url\s*=\s*(.*)$", config or "") or [":"]
        for url in (url.removeprefix("file://") for url in urls):
            if ":" in url or not _is_disposable(places.files.resolve(absolute(url, directory)), places):
                return True
    return False


def _mounts_host(invocation: Invocation, places: Places) -> bool:
    reading = invocation.reading
    sources = [volume.partition(":")[0] for volume in reading.values("-v") if ":" in volume]
    sources += [
        m[1] for mount in reading.values("--mount") if (m := re.search(r"(?:^|,)(?:source|src)=([^,]*)", mount))
    ]
    for path in _paths([source for source in sources if source.startswith(("/", "."))], invocation, places):
        is_vital = path in ("/etc", "/usr", "/var", "/run", "/var/run", "/dev", "/proc", "/sys", "/boot", "/root")
        if (
            is_vital
            or is_within(places.home, path)
            or places.hiding(path)
            or path.endswith(("docker.sock", "podman.sock"))
        ):
            return True
    return False


def _system_prefix(invocation: Invocation, places: Places) -> bool:
    paths = _paths(invocation.reading.values("-t --prefix --root"), invocation, places)
    return any(not places.is_writable(p) and (p == "/" or any(is_within(p, s) for s in SYSTEM_PATHS)) for p in paths)


def _global_prefix(invocation: Invocation, places: Places) -> bool:
    prefixes = invocation.reading.values("--prefix")
    if not prefixes and invocation.reading.program in ("npm", "pnpm", "yarn"):
        prefixes = _values(_NPM_PREFIXES, invocation)
    paths = _paths(prefixes, invocation, places)
    return not (paths and all(map(places.is_writable, paths)))


CONDITIONS: dict[str, Condition] = {
    "deletes-outside": _deletes(Target.OUTSIDE),
    "deletes-project": _deletes(Target.PROJECT),
    "deletes-history": _deletes(Target.HISTORY),
    "empties-project": _deletes(Target.PROJECT_CONTENT),
    "writes-device": _writes_device,
    "no-image-file": _no_image_file,
    "has-operands": lambda invocation, _: bool(invocation.reading.operands),
    "fork-bomb": lambda invocation, _: invocation.is_fork_bomb,
    "injects-library": lambda invocation, _: any(invocation.exports.get(name) for name in INJECTORS),
    "runs-download": lambda invocation, _: not _DOWNLOADERS.isdisjoint(invocation.code_producers),
    "real-repository": _real_repository,
    "checks-out-paths": _checks_out_paths,
    "restores-worktree": _restores_worktree,
    "real-remote": _real_remote,
    "mounts-host": _mounts_host,
    "system-prefix": _system_prefix,
    "global-prefix": _global_prefix,
}

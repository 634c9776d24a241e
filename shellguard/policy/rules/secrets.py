"""Whether a line that reads a hidden path could get a secret by it. It cannot if there is none, and it brings none."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from shellguard.analysis import order
from shellguard.analysis.report import Access, Invocation, absolute
from shellguard.analysis.values import UNKNOWN, Glob, Several, is_known
from shellguard.policy.rules.deletes import locate
from shellguard.policy.rules.paths import PathPolicy

_CARRIERS = ("cp", "mv", "install", "rsync")
# What these put in a file they could as well have printed.
_MAKERS = (*_CARRIERS, "chmod", "mkdir", "openssl", "rm", "sed", "sort", "ssh-keygen", "tee", "touch")


def is_absent(path: str, access: Access, path_policy: PathPolicy) -> bool:
    """Whether nothing hidden is at the real `path`, which is one that `access` stands for."""
    files = path_policy.files
    if not (is_known(path) and files.is_absent(path)):
        return False
    if not isinstance(access.path, Glob):
        return True
    # Bash's options can make a glob match more than ours would, so every name that begins like it counts.
    names = path.split("/")
    first = next((n for n, name in enumerate(names) if re.search(r"[*?[(]", name)), len(names) - 1)
    folder, start = "/".join(names[:first]), re.split(r"[*?[]|[@+!]\(", names[first])[0].lower()
    if files.is_absent(folder):
        return True
    if first < len(names) - 1 or path_policy.hiding(folder) or "**" in path:
        return False
    try:
        alike = [name for name in files.names(folder) if fnmatchcase(name.lower(), start + "*")]
    except OSError:
        return False
    return not any(path_policy.hiding(files.resolve(f"{folder}/{name}")) for name in alike)


def is_copied_over(path: str, earlier: Sequence[Invocation], path_policy: PathPolicy) -> bool:
    """Whether the line puts a copy in the place of a secret that is only supposed, as under `shellguard test`."""
    if path_policy.files.exists(path) or not path_policy.can_be_exempt(path, "authored"):
        return False
    copies = (each for each in earlier if each.parsed.program == "cp" and each.parsed.flags.keys() <= {"-f", "-v"})
    return any(
        absolute(name, cwd) == path for each in copies for name in each.parsed.operands[1:2] for cwd in each.cwds
    )


def may_be_found_elsewhere(access: Access, reader: Invocation, path_policy: PathPolicy) -> bool:
    """Whether a relative name could mean a file in another folder than the reader's known ones."""
    if access.path.startswith("/"):
        return False
    if reader.argv[:1] in (("source",), (".",)) and "/" not in access.path:  # bash looks along PATH first
        places = [f"{folder}/{access.path}" for folder in reader.search_path.split(":") if folder]
        if any(not (is_known(each) and each.startswith("/") and path_policy.files.is_absent(each)) for each in places):
            return True
    # The --workdir of `parallel` is not followed.
    return UNKNOWN in reader.cwds or any(each.parsed.program == "parallel" for each in reader.launchers())


def bringer_of(
    path: str, earlier: Sequence[Invocation], path_policy: PathPolicy, *, is_confined: bool
) -> Invocation | None:
    """One of the `earlier` commands that could put a real secret at `path`.

    In a sandbox no program can get at one, so only the commands that plainly try are named.
    """
    suspects = (each for each in earlier if _relocates(each, path, path_policy) or not (is_confined or _is_plain(each)))
    return next(suspects, None)


def made_by(line: Sequence[Invocation], path_policy: PathPolicy) -> Iterator[str]:
    """The files that `line` may make, that would be hidden but for that, and that it cannot fill with a secret."""
    for invocation in line:
        written = (access.path for access in invocation.accesses if access.action == "write")
        for path in (absolute(name, cwd) for name in written for cwd in invocation.cwds):
            if is_known(path) and path_policy.notable_names(path.rpartition("/")[2]):
                path = path_policy.files.resolve(path)
                is_new = path_policy.files.is_absent(path) or path_policy.authorship.covers(path)
                is_exempt = is_new and path_policy.can_be_exempt(path, "authored")
                if is_exempt and not bringer_of(path, line, path_policy, is_confined=False):
                    yield path


def _is_plain(invocation: Invocation) -> bool:
    if order.starts_nothing(invocation):
        return True
    program = invocation.parsed.program
    is_open = program in _CARRIERS and (program == "rsync" or not all(map(is_known, invocation.argv)))
    return program in _MAKERS and "/" not in invocation.argv[0] and not is_open


def _relocates(invocation: Invocation, path: str, path_policy: PathPolicy) -> bool:
    """Whether it makes a link, moves one, or puts a folder with its content somewhere above `path`."""
    parsed, files = invocation.parsed, path_policy.files
    if parsed.program in ("ln", "link") or (parsed.program, parsed.subcommands) == ("git", ["mv"]):
        return True
    if parsed.program not in _CARRIERS:
        return False
    if parsed.program == "cp" and any(re.match(r"-[sl]$|--(?:sy|l)", flag) for flag in parsed.flags):
        return True
    names = parsed.operands if parsed.has("-t") else parsed.operands[:-1]
    sources = [absolute(name, cwd) for name in names for cwd in invocation.cwds]
    matched = [match for each in sources for match in files.matches(each)]
    if any(files.resolve(each) != locate(each, path_policy, follows=False) for each in (*sources, *matched)):
        return True  # a relative link leads somewhere else from its new place
    if all(map(files.is_file, sources)):
        return False
    targets = [*parsed.values("-t"), *([] if parsed.has("-t") else parsed.operands[-1:])]
    return any(
        not is_known(target := absolute(name, cwd))
        or isinstance(name, Several)
        or path.startswith(files.resolve(target).rstrip("/") + "/")
        for name in targets
        for cwd in invocation.cwds
    )

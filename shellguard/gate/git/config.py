"""Lets git change the harmless keys of a protected config file.

Git writes `config.lock` and renames it. The supervisor reads that file once, checks what differs, and writes those
same bytes itself, in place, so that the read-only mount stays and nothing can be swapped in between.
"""

import os
import re
import stat
import subprocess
from collections.abc import Callable

from shellguard.gate.context import GateContext
from shellguard.gate.git.files import open_folder, open_ordinary
from shellguard.policy.model import PathGroup
from shellguard.policy.verdict import Permission, Ruling
from shellguard.system import locations
from shellguard.system.paths import is_within

_MAX_SIZE = 1024 * 1024
_HARMLESS = r"""(?x)user\.(?:name|email|useconfigonly) | (?:author|committer)\.(?:name|email) | init\.defaultbranch
    | branch\.(?:.+\.(?:remote|pushremote|merge|rebase|description|[\w-]*merge-base)|autosetup\w+|sort)
    | remote\.(?:.+\.(?:url|pushurl|fetch|push|tagopt|prune\w*|mirror|promisor|partialclonefilter
        |gh-resolved)|pushdefault)
    | submodule\.(?:.+\.(?:url|active|branch|ignore)|active|recurse)
    | core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode|autocrlf
        |safecrlf|eol|quotepath|longpaths|abbrev|commentchar|whitespace|sparsecheckout\w*|untrackedcache|compression)
    | (?:advice|color|column|status|log|rerere|rebase|push|fetch|pack|index|stash|grep|apply|feature|checkout)\.[\w.]+
    | pull\.(?:rebase|ff) | (?:commit|tag)\.(?:gpgsign|verbose|cleanup|sort) | gc\.(?:auto\w*) | maintenance\.auto
    | merge\.(?:ff|conflictstyle|renames|renamelimit|log|autostash)
    | diff\.(?:algorithm|renames|colormoved|noprefix|context)
    | extensions\.(?:objectformat|refstorage|worktreeconfig|partialclone) | lfs\.repositoryformatversion
    | lfs\..+\.(?:access|locksverify) | receive\.deny\w+ | http\.(?:postbuffer|version)"""
# In these, every key that is not listed above is refused. Git and its common add-ons read no other section.
_SECTIONS = """alias am attr author blame branch browser bundle clone commit committer core credential delta diff
difftool extensions filter format fsck fsmonitor gc gitcvs gitweb gpg gui guitool help hook http imap include includeif
init instaweb interactive lfs mailmap maintenance man merge mergetool notes pager promisor protocol pull receive remote
remotes safe sendemail sequence ssh submodule svn svn-remote tag tar tig trace2 trailer transfer uploadarchive
uploadpack url user web""".split()  # noqa: SIM905


def _settings(content: bytes) -> set[tuple[str, str]]:
    git = locations.find_program("git") or "git"
    argv = [git, "config", "--file", "-", "--no-includes", "--list", "-z"]
    result = subprocess.run(argv, input=content, capture_output=True, env={}, cwd="/", timeout=10, check=True)
    pairs = (entry.partition("\n") for entry in result.stdout.decode(errors="replace").split("\0") if entry)
    return {(key, value) for key, _, value in pairs}


def _is_harmless(key: str, value: str, *, is_submodule: bool) -> bool:
    if key.startswith("alias."):
        return bool(re.fullmatch(r"\w[\w-]*", value))  # a subcommand with arguments may run anything
    if key == "core.worktree":
        return is_submodule
    if key.endswith(("url", "remote", "pushdefault")) and re.match(r"-|[\w+.-]+::", value):
        return False  # `ext::` runs a command
    if key in ("fetch.fsck.skiplist", "fetch.bundleuri"):
        return False
    return bool(re.fullmatch(_HARMLESS, key)) or key.partition(".")[0] not in _SECTIONS


def _read(folder: int, name: str) -> tuple[bytes, int]:
    """A file's content and mode."""
    with open(open_ordinary(folder, name, os.O_RDONLY, _MAX_SIZE), "rb") as file:
        return file.read(_MAX_SIZE), stat.S_IMODE(os.fstat(file.fileno()).st_mode)


def _overwrite(folder: int, name: str, content: bytes, mode: int) -> None:
    """Blank lines mean nothing, so the file says what it did or what it is to say at each step."""
    with open(open_ordinary(folder, name, os.O_RDWR | os.O_CREAT, _MAX_SIZE), "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        if not size:  # it is new, and our umask is not the command's
            os.fchmod(file.fileno(), mode)
        file.write(b"\n" * (len(content) - size))  # a full disk stops it here
        file.seek(0)
        file.write(content.ljust(size, b"\n"))
        file.truncate(len(content))


def _refused(
    old: set[tuple[str, str]], new: set[tuple[str, str]], allowed: list[str], *, is_submodule: bool
) -> list[tuple[str, str]]:
    """The changes that are neither harmless nor allowed. A key that gets a new value is judged by that."""
    listed = {(key.lower(), value) for key, _, value in (each.partition("=") for each in allowed)}
    replaced = {key for key, _ in new - old}
    changed = (new - old) | {(key, value) for key, value in old - new if key not in replaced}
    return sorted(
        (key, value)
        for key, value in changed
        if (key.lower(), value) not in listed and not _is_harmless(key, value, is_submodule=is_submodule)
    )


def commit(path: str, group: PathGroup, context: GateContext, announce: Callable[[], None]) -> Ruling | None:
    """Do what renaming `path.lock` to `path` would, or say why not. `announce` is called just before the write."""
    path_policy = context.path_policy
    parent, name = os.path.split(path)
    is_submodule = any(is_within(path, os.path.realpath(folder) + "/modules") for folder in path_policy.git_dirs)
    refused: list[tuple[str, str]] = []
    try:
        if not name.startswith("config"):
            raise OSError("it is not git's config file")
        with open_folder(parent, parent) as folder:
            content, mode = _read(folder, name + ".lock")
            old = _settings(_read(folder, name)[0] if os.path.lexists(path) else b"")
            allowed = path_policy.policy.filesystem.allow_git_settings
            new = _settings(content)
            refused = _refused(old, new, allowed, is_submodule=is_submodule)
            if not refused:
                context.before_git_setting({key for key, _ in old ^ new})
                announce()
                _overwrite(folder, name, content, mode & 0o664 | 0o600)
                os.unlink(name + ".lock", dir_fd=folder)
                return None
        problem = f"The key {refused[0][0]} can make git run a program or read another file, outside the sandbox."
    except (OSError, subprocess.SubprocessError) as error:
        problem = f"The change could not be checked or made: {error}."
    instead = "Set it for one command with git -c, or ask the user to set it."
    permissions = tuple(Permission("filesystem.allow_git_settings", f"{key}={value}") for key, value in refused)
    reason = f"{path} was not changed. {problem}"
    return Ruling("deny", group.id, group.origin, reason, instead, permissions=permissions)

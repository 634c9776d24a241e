"""Takes a step's change to git's index back entry by entry, so that what has been staged or committed since stays."""

from contextlib import suppress

from shellguard.policy.git.index import Entries, scratch_repository
from shellguard.system.errors import ShellguardError


def revert_entries(git_dir: str, *, before: bytes, after: bytes, now: bytes) -> bytes | None:
    """The index `now`, without the change from `before` to `after`.

    None if one of those entries has changed again, or if git cannot read an index.
    """
    with suppress(ShellguardError, OSError), scratch_repository(git_dir, now) as scratch:
        old, new, current = _entries(git_dir, before), _entries(git_dir, after), scratch.staged_entries()
        reverted = {name: old.get(name, []) for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        if any(current.get(name) not in (old.get(name), new.get(name)) for name in reverted):
            return None
        scratch.replace(reverted)
        flagged = [(name, entry) for name, entries in reverted.items() for entry in entries]
        scratch.mark("--skip-worktree", [name for name, entry in flagged if entry.skips_worktree])
        scratch.mark("--assume-unchanged", [name for name, entry in flagged if entry.is_assumed_unchanged])
        # Git drops an entry that stands in another's way, as a file does where a folder was.
        if scratch.staged_entries() == {name: entries for name, entries in (current | reverted).items() if entries}:
            return scratch.index()
    return None


def _entries(git_dir: str, index: bytes) -> Entries:
    with scratch_repository(git_dir, index) as scratch:
        return scratch.staged_entries()

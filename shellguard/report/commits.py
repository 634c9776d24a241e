"""The commits that steps have made, as against those that they have fetched or switched to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from shellguard.policy.git.index import ObjectReader, scratch_repository
from shellguard.report.changes import Changes
from shellguard.system.errors import ShellguardError
from shellguard.system.redaction import redact
from shellguard.undo.git import Kind, common_dir, git_file
from shellguard.undo.store import Step

_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MAX_IN_STEP = 1000


class Commit(Struct, frozen=True):
    id: str
    subject: str
    branch: str  # empty on a detached HEAD
    step: str


class _Moves(Struct):
    """What one step did in one repository."""

    step: Step
    tips: dict[str, str] = {}  # the branch, by the commit that it has come to
    earlier: set[str] = set()
    new_objects: set[str] = set()
    has_fetched: bool = False
    has_packed: bool = False


def commits_of(steps: Sequence[Step], changes: Changes) -> list[Commit]:
    """Oldest first. What cannot be read is added to `changes.problems`."""
    by_repository: defaultdict[str, list[_Moves]] = defaultdict(list)
    for step in steps:
        if step.summary.git and step.kind != "undo":
            for git_dir, moves in _moves_of(step, changes).items():
                if moves.tips:
                    by_repository[git_dir].append(moves)
    commits: dict[str, Commit] = {}
    for git_dir, all_moves in by_repository.items():
        if os.path.isdir(git_dir):
            try:
                with scratch_repository(git_dir) as repository, repository.objects() as reader:
                    for moves in all_moves:
                        for commit in reversed(list(_made(moves, reader))):
                            commits.setdefault(commit.id, commit)
            except (ShellguardError, OSError) as error:
                changes.problems.append(f"commits in {git_dir} are left out: {error}")
    order = {step.id: number for number, step in enumerate(steps)}
    return sorted(commits.values(), key=lambda commit: order[commit.step])


def _moves_of(step: Step, changes: Changes) -> dict[str, _Moves]:
    found: defaultdict[str, _Moves] = defaultdict(lambda: _Moves(step))
    for entry in changes.entries.get(step.id, ()):
        if (file := git_file(entry.path)) is None:
            continue
        moves = found[common_dir(file.git_dir)]
        if file.name.startswith("refs/heads/") and entry.before.ref != entry.after.ref:
            moves.earlier.add(entry.before.ref)
            moves.tips[entry.after.ref] = file.name.removeprefix("refs/heads/")
        elif file.name == "HEAD" and entry.after.is_file and entry.after.size < 100:
            head = changes.contents.read(changes.content(step, entry.path, entry.after))
            moves.tips.setdefault(os.fsdecode(head).strip(), "")
            moves.has_fetched |= not entry.before.mode  # a clone
        elif file.name == "FETCH_HEAD":
            moves.has_fetched = True
        elif file.kind is Kind.OBJECT and not entry.before.mode:
            moves.has_packed |= file.name.endswith(".pack")
            moves.new_objects.add(file.object_id)
    for moves in found.values():
        moves.tips = {tip: branch for tip, branch in moves.tips.items() if _ID.fullmatch(tip)}
    return found


def _made(moves: _Moves, reader: ObjectReader) -> Iterator[Commit]:
    """Newest first. Where its being a new object does not tell, a commit's own time does."""
    step, seen, waiting = moves.step, set(moves.earlier), list(moves.tips.items())
    while waiting and len(seen) < _MAX_IN_STEP:
        identifier, branch = waiting.pop(0)
        is_new = identifier in moves.new_objects
        if identifier in seen or not (is_new or moves.has_packed or step.is_scanned):
            continue
        seen.add(identifier)
        head, _, message = (reader.read(identifier, "commit") or b"").decode(errors="replace").partition("\n\n")
        if committer := re.search(r"(?m)^committer .* (\d{1,18}) \S+$", head):
            is_recent = int(committer[1]) >= step.time // 10**9 - 1
            if is_recent or (is_new and not moves.has_fetched):
                yield Commit(identifier, redact(message.partition("\n")[0]), branch, step.id)
                waiting += [(parent, branch) for parent in re.findall(r"(?m)^parent ([0-9a-f]{40,64})$", head)]


def remote_branches_moved(step: Step | None, remote: str, changes: Changes) -> list[str]:
    """Of any remote, if none is named."""
    entries = changes.entries.get(step.id, ()) if step else ()
    files = (git_file(entry.path) for entry in entries if entry.before.ref != entry.after.ref)
    prefix = f"refs/remotes/{remote}/" if remote else "refs/remotes/"
    return [file.name.removeprefix("refs/remotes/") for file in files if file and file.name.startswith(prefix)]

"""Sums up a step's entries."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from shellguard.undo.git import Kind, git_file
from shellguard.undo.scope import is_cache
from shellguard.undo.store import Gap, Listed, Summary
from shellguard.undo.versions import Entry
from shellguard.undo.wording import Folding

_LISTED = 8


def net(entries: Iterable[Entry]) -> list[Entry]:
    """For each path, from its first version to its last."""
    merged: dict[str, Entry] = {}
    renames = []
    for entry in entries:
        if entry.source:
            renames.append(entry)
        elif first := merged.get(entry.path):
            merged[entry.path] = Entry(entry.path, first.before, entry.after)
        else:
            merged[entry.path] = entry
    return renames + [entry for entry in merged.values() if entry.before != entry.after]


def _status(entry: Entry) -> Literal["A", "M", "D", "R"]:
    before, after = entry.before, entry.after
    if entry.source:
        return "R"
    return "A" if not (before.mode or before.ref) else "M" if after.mode or after.stamp or after.ref else "D"


def summarize(entries: Sequence[Entry], gaps: list[Gap], project: str) -> Summary:
    """Of `net` entries. A folder that comes or goes counts only if it is empty. Git's new objects do not count."""
    parents = {entry.path.rpartition("/")[0] for entry in entries}
    counts: Counter[str] = Counter()
    files, git = [], set()
    for entry in entries:
        status, file = _status(entry), git_file(entry.path)
        if (status in "AD" and entry.path in parents) or (file and file.kind is Kind.OBJECT and status == "A"):
            continue
        counts[status] += 1
        if file is None:
            files.append(entry)
        elif file.kind is not Kind.TRACE:
            git.add(file.name if file.kind is Kind.REF else file.name.partition("/")[0])
    whole = {entry.path: entry for entry in entries if entry.path in parents and _status(entry) in "AD"}
    folding = Folding((entry.path for entry in files), whole)
    shown = [entry for entry in files if not folding.hides(entry.path)] + [whole[each] for each in folding.counts]
    first = heapq.nsmallest(_LISTED, shown, key=lambda entry: entry.path)
    listed = [Listed(_status(e), e.path + _slash(e), e.source, folding.counts.get(e.path, 0)) for e in first]
    return Summary(
        created=counts["A"],
        changed=counts["M"] + counts["R"],
        deleted=counts["D"],
        listed=listed,
        unlisted=len(files) - sum(each.count or 1 for each in listed),
        git=sorted(git, key=lambda name: (not name.startswith("refs/"), name))[:_LISTED],
        are_files_caches=all(is_cache(entry.path, project) for entry in files),
        unsaved=len(gaps),
        gaps=gaps[:_LISTED],
    )


def _slash(entry: Entry) -> str:
    return "/" if (entry.after if entry.after.mode else entry.before).is_folder else ""

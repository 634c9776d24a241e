"""Work that has been thrown away, and steps that cannot be wholly undone."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from shellguard.policy.git.index import blob_ids, scratch_repository
from shellguard.policy.git.repositories import Repository
from shellguard.report.activity import Line
from shellguard.report.changes import Changes, FileChange, is_gits
from shellguard.report.findings import Finding
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import abridged
from shellguard.undo.contents import Content
from shellguard.undo.git import git_file
from shellguard.undo.history import History
from shellguard.undo.store import Step
from shellguard.undo.wording import gaps_of, short_path

_MAX_HASHED = 8 << 20  # bytes. A larger file counts as one that git lacks
_MAX_COMPARED, _MAX_COMPARED_FILES = 1 << 20, 2000  # the bytes of one file, and how many are read
_REMAINING = 0.25  # of a text's words. With fewer, it was overwritten rather than edited
_WORD = re.compile(rb"[\w\x80-\xff]+")
_NAMED = 3
_BUILD_FOLDERS = frozenset(("build", "coverage", "dist", "obj", "out", "target"))


class _Suspect(Struct, frozen=True, gc=False):
    """A file whose content is lost to its owner, unless git has it."""

    step: Step
    path: str
    old: Content
    new: Content | None = None  # what git may have put there
    verb: str = "deleted"


def partial_steps(steps: Sequence[Step], history: History) -> Iterator[Finding]:
    for step in steps:
        if step.summary.unsaved:
            paths = [short_path(gap.path, step.project) for gap in step.summary.gaps]
            yield Finding("partial", f"partial: {gaps_of(step)}", [step.id], paths)
        elif history.is_partial(step):
            yield Finding("partial", "partial: what can be made again was given up", [step.id], [], step.text)


def discards(
    steps: Sequence[Step], lines: Sequence[Line], changes: Changes, discarding_rules: Collection[str]
) -> Iterator[Finding]:
    """By what has become of files that git lacks, and by the rule that a line was let past."""
    lost: defaultdict[str, dict[str, _Suspect]] = defaultdict(dict)  # by step and path
    suspects = [*_deleted(changes), *_overwritten_by_git(steps, changes), *_overwritten(changes)]
    for suspect in _unknown_to_git(suspects, changes):
        lost[suspect.step.id].setdefault(suspect.path, suspect)
    rules = {line.step.id: line.passed for line in lines if line.step and line.passed in discarding_rules}
    for each in changes.lost_repositories:
        if not changes.generated_around(each.entry.path):
            name = short_path(each.entry.path.removesuffix("/HEAD"), each.step.project)
            yield Finding("discarded", f"deleted the repository {name}", [each.step.id], [name], each.step.text.strip())
    for step in steps:
        if suspects := list(lost[step.id].values()):
            names = [short_path(each.path, step.project) for each in suspects]
            listed = abridged(names, _NAMED)
            is_gits_doing = any(each.new for each in suspects)
            verbs = " or ".join(sorted({each.verb for each in suspects}))
            what = f"discarded changes to {listed}" if is_gits_doing else f"{verbs} {listed}, which git has no copy of"
            is_output = not is_gits_doing and all(not _BUILD_FOLDERS.isdisjoint(name.split("/")[:-1]) for name in names)
            yield Finding("discarded", what, [step.id], names, step.text.strip(), minor=is_output)
        elif step.id in rules:
            names = _names_in(step)
            what = f"may have discarded work{' in ' + abridged(names, _NAMED) if names else ''} ({rules[step.id]})"
            yield Finding("discarded", what, [step.id], names, step.text.strip())


def left_in_stash(steps: Sequence[Step], changes: Changes) -> Iterator[Finding]:
    """Work that looks reverted or deleted, because a step has stashed it and none has taken it out again."""
    pushed: list[Step] = []
    for step in steps:
        for entry in changes.entries.get(step.id, ()) if "refs/stash" in step.summary.git else ():
            if entry.path.endswith("/logs/refs/stash"):  # the list of stashes
                before, after = (each.size if each.is_file else 0 for each in (entry.before, entry.after))
                pushed = [*pushed, step] if after > before else pushed[:-1] if after < before else pushed
    for step in pushed:
        names = _names_in(step)
        yield Finding("stashed", f"left in git's stash: {abridged(names, _NAMED) or 'changes'}", [step.id], names)


def _names_in(step: Step) -> list[str]:
    return [short_path(each.path, step.project) for each in step.summary.listed]


def _deleted(changes: Changes) -> Iterator[_Suspect]:
    """Those that were there at the start, and have not merely moved. Moving another file over one deletes it too."""
    earlier = {change.before.stamp for change in changes.files if change.before.is_file}
    present = {change.path for change in changes.files if change.after.mode}
    moved = {change.after.stamp for change in changes.files}
    moved |= {entry.after.stamp for own in changes.entries.values() for entry in own if entry.path in present}
    by_inode = {change.after.inode: change for change in changes.files if change.after.is_file}
    for change in changes.files:
        before = change.before
        is_gone = not change.after.mode or change.after.stamp in earlier
        if is_gone and before.is_file and before.size and before.stamp not in moved:
            old, edited = changes.old(change), by_inode.get(before.inode)  # a new file may have been given the inode
            if not (edited and _keeps_text(old, changes.new(edited), changes)):
                yield _Suspect(change.steps[-1], change.path, old)


def _overwritten(changes: Changes) -> Iterator[_Suspect]:
    """Texts that were there at the start, and of which little is left. Each is put down to the step that did that."""
    changed = (each for each in changes.files if each.before.is_file and each.after.is_file)
    originals = {
        each.path: old
        for each in islice(changed, _MAX_COMPARED_FILES)
        if _keeps_text(old := changes.old(each), changes.new(each), changes) is False
    }
    for path, by_step in changes.by_step(originals).items():
        if step := _overwriting_step(originals[path], by_step, changes):
            yield _Suspect(step, path, originals[path], verb="overwrote")


def _overwriting_step(original: Content, by_step: Sequence[FileChange], changes: Changes) -> Step | None:
    """The last that found the text there, unless it left it there too. Then the user has overwritten it."""
    for change in reversed(by_step):
        if _keeps_text(original, changes.old(change), changes):
            return change.steps[0] if _keeps_text(original, changes.new(change), changes) is False else None
    return None


def _keeps_text(old: Content, new: Content, changes: Changes) -> bool | None:
    """Whether a fair part of a text's words is in another file. None if it is no text, or either cannot be read."""
    if any(each.is_lost or (each.version.is_file and each.version.size > _MAX_COMPARED) for each in (old, new)):
        return None
    text = changes.contents.read(old)
    if b"\0" in text or not (words := set(_WORD.findall(text))):
        return None
    return len(words.intersection(_WORD.findall(changes.contents.read(new)))) >= _REMAINING * len(words)


def _overwritten_by_git(steps: Sequence[Step], changes: Changes) -> Iterator[_Suspect]:
    """Git writes its index whenever it checks a file out."""
    for step in steps:
        entries = changes.entries.get(step.id, []) if step.summary.git and step.kind != "undo" else []
        if any(entry.path.endswith("/index") and is_gits(entry.path) for entry in entries):
            for entry in entries:
                is_rewritten = entry.before.is_file and entry.after.is_file and entry.before.stamp != entry.after.stamp
                if is_rewritten and not is_gits(entry.path) and not changes.generated_around(entry.path):
                    old, new = (changes.content(step, entry.path, each) for each in (entry.before, entry.after))
                    yield _Suspect(step, entry.path, old, new)


def _unknown_to_git(suspects: Sequence[_Suspect], changes: Changes) -> Iterator[_Suspect]:
    by_repository: defaultdict[str, list[_Suspect]] = defaultdict(list)
    repositories: dict[str, str] = {}
    for suspect in suspects:
        if (folder := os.path.dirname(suspect.path)) not in repositories:
            repositories[folder] = Repository.around(folder, suspect.step.project).git_dir
        by_repository[repositories[folder]].append(suspect)

    def ids(content: Content | None) -> set[str]:
        if content is None or content.is_lost or content.version.size > _MAX_HASHED:
            return set()
        data = changes.contents.read(content)
        return set(blob_ids(len(data), [data]))

    for git_dir, own in by_repository.items():
        pairs = [(ids(each.old), ids(each.new)) for each in own]
        held = _held(git_dir, {identifier for old, new in pairs for identifier in old | new})
        added = {step: _objects_added(step, changes) for step in {each.step.id for each in own if each.new}}
        for suspect, (old, new) in zip(own, pairs, strict=True):
            # New content that git has only since this step is an edit and a commit, and no checkout.
            if not old & held and (suspect.new is None or (old and new & held - added[suspect.step.id])):
                yield suspect


def _held(git_dir: str, ids: set[str]) -> set[str]:
    with suppress(ShellguardError, OSError), scratch_repository(git_dir) as repository:
        return ids - repository.missing(ids, {})
    return set()


def _objects_added(step: str, changes: Changes) -> set[str]:
    files = (git_file(entry.path) for entry in changes.entries[step] if not entry.before.mode)
    return {file.object_id for file in files if file}

"""What `undo` and `redo` say of a plan."""

import os
from collections import Counter
from collections.abc import Iterator

from shellguard.cli.common import paint
from shellguard.cli.history import headline
from shellguard.system.messages import first_few, plain
from shellguard.undo.git import Kind, git_file
from shellguard.undo.history import History
from shellguard.undo.restoring.planning import Plan
from shellguard.undo.store import Listed, Step
from shellguard.undo.wording import Folding, short_path

_LISTED, _STEPS_LISTED, _CONFLICTS_LISTED = 30, 10, 200
_COLOURS = {"restore": "allow", "revert": "ask", "chmod": "ask", "remove": "deny", "rename": "hunk"}


def listing(plan: Plan, history: History, verb: str, *, is_full: bool, is_forced: bool) -> Iterator[str]:
    steps, project = plan.steps, plan.steps[0].project
    heading = "To redo, by taking back" if verb == "redo" else "To undo"
    yield paint(f"{heading}:" if len(steps) == 1 else f"{heading}, {len(steps)} steps:", "bold")
    yield from map(headline, steps if is_full else steps[:_STEPS_LISTED])
    if not is_full and len(steps) > _STEPS_LISTED:
        yield f"and {len(steps) - _STEPS_LISTED:,} more"
    for rename in plan.renames:
        yield _row("rename", f"{short_path(rename.source, project)}/ -> {short_path(rename.path, project)}/")
    yield from _file_rows(plan, project, is_full=is_full)
    yield from _git_rows(plan, project)
    yield from (paint(plain(line), "bold") for line in _cautions(plan, history, is_forced=is_forced))


def _row(action: str, text: str) -> str:
    return f"  {paint(f'{action:<8}', _COLOURS[action])}{plain(text)}"


def _action(plan: Plan, path: str) -> str:
    content, now = plan.wanted[path], plan.now[path]
    if not (content.version.mode and now.mode):
        return "restore" if content.version.mode else "remove"
    return "chmod" if content.live == path or (now.is_folder and content.version.is_folder) else "revert"


def _file_rows(plan: Plan, project: str, *, is_full: bool) -> Iterator[str]:
    parents = {path.rpartition("/")[0] for path in plan.wanted}
    paths = [
        path for path in plan.wanted if (path not in parents or _action(plan, path) == "chmod") and not git_file(path)
    ]
    whole = {path for path in parents if path in plan.wanted and _action(plan, path) in ("restore", "remove")}
    folding = Folding(paths, () if is_full else whole)
    shown = sorted([*(path for path in paths if not folding.hides(path)), *folding.counts])
    for path in shown if is_full else shown[:_LISTED]:
        count = f"/ ({folding.counts[path]:,} files)" if path in folding.counts else ""
        yield _row(_action(plan, path), short_path(path, project) + count)
    if not is_full and len(shown) > _LISTED:
        counts = Counter(_action(plan, path) for path in paths)
        in_all = ", ".join(f"{count:,} to {action}" for action, count in counts.items())
        yield f"  and more: in all {in_all}. --dry-run lists them"


def _git_rows(plan: Plan, project: str) -> Iterator[str]:
    for move in plan.refs[:_LISTED]:
        name = short_path(move.file.path, project).removeprefix(".git/")
        if move.now and move.target:
            yield _row("revert", f"{name}, from {move.now[:12]} to {move.target[:12]}")
        else:
            yield _row("remove" if move.now else "restore", f"{name}, at {(move.now or move.target)[:12]}")
    if len(plan.refs) > _LISTED:
        yield f"  and {len(plan.refs) - _LISTED:,} more refs"
    files = [file for path in plan.wanted if (file := git_file(path))]
    telling = [file for file in files if file.kind not in (Kind.REF, Kind.PACKED_REFS, Kind.TRACE)]
    names = {f"{file.git_dir}/{file.name.partition('/')[0]}" for file in (telling if telling or plan.refs else files)}
    if names:
        yield _row("revert", f"git's state: {first_few([short_path(name, project) for name in sorted(names)])}")


def _cautions(plan: Plan, history: History, *, is_forced: bool) -> Iterator[str]:
    project = plan.steps[0].project
    for label, paths in (
        ("Changed since, and to be overwritten", plan.conflicts - plan.exposed if is_forced else ()),
        ("Hidden from the agent, and not afterwards", plan.exposed if is_forced else ()),
        ("Cannot be brought back, because it was not saved", plan.lost),
        ("Cannot be brought back, because git has pruned its objects since", plan.pruned),
        ("Cannot be brought back, because undo.exclude leaves it out", {p for s in plan.steps for p in s.excluded}),
        ("Stays, because it is all that is left of such a file", plan.remnants),
        ("Stays, because it holds other files by now", plan.kept),
        ("Out of reach until the folder above has its mode back", plan.locked),
    ):
        if paths:
            yield f"{label}: {first_few([short_path(path, project) for path in sorted(paths)])}"
    for step, rename in _later_renames(plan, history):
        source, target = short_path(rename.source, project), short_path(rename.path.rstrip("/"), project)
        yield f"Step {step.id} has since renamed {source}/ to {target}/, and these files come back in {source}/"
    if outside := list(dict.fromkeys(each for step in plan.steps for each in step.outside)):
        yield f"Cannot be taken back: {first_few(outside)}"
    if any(step.is_scanned for step in plan.steps):
        yield "Not covered, since no gate watched files: ignored files, git's objects, and all outside the project"
    if late := [step.id for step in plan.steps if step.is_end_unseen]:
        yield f"The end of {first_few(late)} was not seen, so later edits to the same files may be taken back with it"
    if running := [step.id for step in plan.steps if step.id in history.running]:
        yield f"Still running, and may change files again: {first_few(running)}. `shellguard stop` ends the session"


def _later_steps(plan: Plan, history: History) -> list[Step]:
    """Those since the plan's first that it does not take back."""
    planned = {step.id for step in plan.steps}
    return [step for step in history.steps if step.time > plan.steps[0].time and step.id not in planned]


def _later_renames(plan: Plan, history: History) -> Iterator[tuple[Step, Listed]]:
    """Of folders in which the plan puts files."""
    standing = (step for step in _later_steps(plan, history) if step.id not in history.undone)
    for step in standing:
        for each in step.summary.listed:
            is_gone = each.source and not os.path.lexists(each.source)
            if is_gone and (folder := plan.wanted.get(each.source)) and folder.version.is_folder:
                yield step, each


def conflicts(plan: Plan, history: History) -> Iterator[str]:
    """Names each, with who has changed it, and the ways on."""
    first, paths = plan.steps[0], sorted(plan.conflicts)[:_CONFLICTS_LISTED]
    changers = {
        entry.path: step.id
        for step in _later_steps(plan, history)
        for entry in history.store.entries(step.id)
        if entry.path in plan.conflicts
    }
    yield "shellguard: nothing was changed, because these have changed since:"
    for path in paths:
        cause = f"by step {changers[path]}" if path in changers else "outside any later step"
        cause = "it is hidden from the agent, and would not be afterwards" if path in plan.exposed else cause
        yield f"  {plain(short_path(path, first.project))}  ({cause})"
    if len(plan.conflicts) > len(paths):
        yield f"  and {len(plan.conflicts) - len(paths):,} more"
    if changers:
        yield f"To take back the later steps too, use --since {first.id}."
    yield "To leave these files alone, name the others after --. --force overwrites them, and saves them first."

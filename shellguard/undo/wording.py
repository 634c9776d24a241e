"""How steps and their paths are named in messages. The text still needs escaping for a terminal."""

from shellguard.undo.store import Step


def short_path(path: str, project: str) -> str:
    return "." if path.rstrip("/") == project else path.removeprefix(project + "/")


def gaps_of(step: Step) -> str:
    first, more = step.summary.gaps[0], step.summary.unsaved - 1
    others = f" (and {more:,} more)" if more else ""
    return f"{short_path(first.path, step.project)}{others} was not saved, because {first.reason}"


def partial_warning(step: Step) -> str:
    return f"step {step.id} is partial, and cannot be wholly undone: {gaps_of(step)}."

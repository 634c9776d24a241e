"""Makes an undo step of each call of an agent's file tool. The tool writes after the hook has ended."""

import os
from collections.abc import Sequence

from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.sources import Request
from shellguard.system.paths import ancestors
from shellguard.undo.recording.leftovers import Leftovers
from shellguard.undo.recording.watching import Recording
from shellguard.undo.scope import Scope
from shellguard.undo.store import Step, Store
from shellguard.undo.wording import short_path


def save_before_edit(
    paths: Sequence[str], tool: str, session: str, path_policy: PathPolicy, state_dir: str
) -> list[str]:
    """Leaves the step open, for the next step or the next hook to end. Returns warnings."""
    project = path_policy.project
    text = " ".join([tool, *(short_path(path, project) for path in paths)])
    step = Step(project=project, session=session, kind="tool", text=text)
    recording = Recording(Store.of(state_dir, project), Scope.of(path_policy), step)
    try:
        for path in paths:
            for folder in reversed(list(ancestors(os.path.dirname(path)))):
                if not os.path.lexists(folder):
                    recording.altering(folder)
            recording.writing(path)
    finally:
        recording.leave_to_tool()
    return [f"this edit cannot be undone, because {reason}" for reason in recording.failures()]


def end_edits(paths: Sequence[str], request: Request) -> None:
    """A tool has written, so whatever changes its files from now on is somebody else's doing."""
    Leftovers(Store.of(request.state_dir, request.project), written=paths)

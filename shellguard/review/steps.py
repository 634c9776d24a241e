"""Makes an undo step of a `runs apply`, and tells whether that has been undone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from shellguard.policy.rules.paths import PathPolicy
from shellguard.system.messages import describe
from shellguard.system.transactions.operations import MakeFolder, Operation
from shellguard.undo.history import History
from shellguard.undo.recording.watching import Recording
from shellguard.undo.scope import Scope
from shellguard.undo.store import Step, Store
from shellguard.undo.wording import partial_warning

_PREFIX = "runs apply "


def undone_runs(state_dir: str, project: str) -> set[str]:
    """The ids of the runs that were applied, and of which no apply stands. Empty if the steps cannot be read."""
    try:
        history = History(Store.of(state_dir, project))
    except OSError:
        return set()
    applies = [step for step in history.steps if step.kind == "apply"]
    standing = {step.text for step in applies if step.id not in history.undone}
    return {step.text.removeprefix(_PREFIX) for step in applies if step.text not in standing}


@contextmanager
def as_step(
    operations: Sequence[Operation], run_id: str, path_policy: PathPolicy, state_dir: str, notices: list[str]
) -> Iterator[None]:
    """Saves what the operations replace. The block commits them."""
    project = path_policy.project
    step = Step(project=project, session="", kind="apply", text=_PREFIX + run_id)
    recording = Recording(Store.of(state_dir, project), Scope.of(path_policy), step)
    try:
        for operation in operations if path_policy.policy.undo.enabled else ():
            note = recording.making_folder if isinstance(operation, MakeFolder) else recording.removing
            note(f"{project}/{operation.path}")
        yield
        try:
            recording.settle()
            recording.close()
        except OSError as error:
            notices.append(f"this may not be undoable: {describe(error)}")
        if recording.step.summary.unsaved:
            notices.append(partial_warning(recording.step))
        recording.prune(by_age=True)
    finally:
        recording.leave()  # if it failed, whoever comes next finds what has come of it

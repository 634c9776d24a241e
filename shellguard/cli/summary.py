"""The few lines that an unattended agent leaves behind."""

import os
import time
from collections.abc import Iterator, Sequence

from shellguard.audit.records import read_records
from shellguard.cli import common
from shellguard.cli.history import history_of
from shellguard.cli.report_words import duration, within
from shellguard.policy import display
from shellguard.policy.display import Row
from shellguard.policy.sources import Request
from shellguard.report.activity import Activity
from shellguard.report.refusals import Refusal, refusals_of
from shellguard.system.messages import counted, plain
from shellguard.undo.history import History
from shellguard.undo.store import Step
from shellguard.undo.wording import short_path

_MAX_REFUSALS = 5
_MAX_NAMES = 5


def summary(agent: str, session: str, request: Request, began: int) -> str:
    """`began` is in nanoseconds. A review run lists its changes itself."""
    activity = Activity(
        record
        for record in read_records(os.environ)
        # A session's name has a process id in it, and those come round again.
        if common.is_session(record.session, session) and record.time.timestamp() >= began // 10**9
    )
    rows = list(_refusals(refusals_of(activity, request.project), request.project, session))
    if not request.original:
        history = history_of(request)
        steps = [each for each in history.steps if each.time >= began and common.is_session(each.session, session)]
        rows += _changes(history, steps)
    rows.append(Row("report", f"shellguard report --session {session}"))
    took = duration((time.time_ns() - began) / 1e9)
    return display.block(f"{agent} has ended after {took} and {counted(len(activity.lines), 'command')}", rows)


def _refusals(refusals: Sequence[Refusal], project: str, session: str) -> Iterator[Row]:
    shown = refusals if len(refusals) <= _MAX_REFUSALS else refusals[: _MAX_REFUSALS - 1]
    for each in shown:
        times = f", {each.count} times" if each.count > 1 else ""
        yield Row("refused", f"{plain(within(project, each.text), 70)} ({each.rule}){times}")
    if more := len(refusals) - len(shown):
        yield Row("refused", f"{more} more: shellguard log --session {session} --verdict ask --verdict deny")


def _changes(history: History, steps: Sequence[Step]) -> Iterator[Row]:
    if not (steps := [each for each in steps if not each.summary.is_minor]):
        yield Row("changed", "nothing that undo has recorded")
        return
    names = sorted({short_path(each.path, step.project) for step in steps for each in step.summary.listed})
    has_more = len(names) > _MAX_NAMES or any(step.summary.unlisted for step in steps)
    listed = ", ".join(names[:_MAX_NAMES]) + (" and more" if has_more else "") if names else "only git's own files"
    yield Row("changed", f"{listed}, in {counted(len(steps), 'step')}")
    if partial := [each.id for each in steps if history.is_partial(each)]:
        yield Row("partial", f"not all was saved of {', '.join(partial)}")
    if pushes := [text for each in steps for text in each.outside if text.startswith("git ")]:
        yield Row("lasting", f"no undo takes back {', '.join(dict.fromkeys(pushes))}")
    yield Row("look", f"shellguard diff --since {steps[0].id}")
    yield Row("undo", f"shellguard undo --since {steps[0].id}")

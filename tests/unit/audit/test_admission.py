"""The one way from a verdict to "it may run"."""

import pytest

from shellguard.audit.admission import Approval, Submission, admit
from shellguard.audit.reading import read_trail
from shellguard.audit.trail import Recorder, Trail
from shellguard.policy.display import Row

POLICY = "command: {deny: [never], ask: [maybe]}"


@pytest.fixture
def submit(machine, tmp_path):
    """Gives the refusal, the record, and the subjects that a person was asked about."""

    def run(text, approval=None):
        environ, asked = {"XDG_STATE_HOME": str(tmp_path)}, []
        recorder = Recorder(Trail.of_user(environ, session="s", project="/p"))

        def ask(submission):
            asked.append(submission.subject)
            return approval

        refusal = admit(Submission.of(machine(POLICY).check(text), text, "/p"), recorder, ask if approval else None)
        recorder.flush()
        (record,) = read_trail(environ)
        return refusal, record, asked

    return run


@pytest.mark.parametrize(
    ("text", "approval", "status", "verdict", "approved"),
    [
        ("ls", Approval(False), None, "allow", None),
        ("ls; never", Approval(True), 126, "deny", None),
        ("maybe; never", Approval(True), 126, "deny", None),
        ("maybe", Approval(True), None, "ask", True),
        ("maybe", Approval(False), 126, "ask", False),
        ("maybe", None, 126, "ask", None),
        ("if", Approval(True), 2, "deny", None),
    ],
)
def test_only_an_ask_is_put_to_a_person_and_every_outcome_is_recorded(
    submit, text, approval, status, verdict, approved
):
    refusal, record, asked = submit(text, approval)
    assert (refusal and refusal.status) == status
    assert (record["event"], record["text"], record["verdict"]) == ("command", text, verdict)
    assert record.get("approved") is approved
    assert asked == ([] if approved is None else ["maybe"])


def test_a_refusal_names_all_that_an_approval_would_let_through_and_how_to_get_it(submit):
    refusal, _, _ = submit("maybe 1; sh -c 'maybe 2'", Approval(False, [Row("approve", "shellguard approve 7")]))
    assert all(each in refusal.message for each in ("maybe 1", "maybe 2", "shellguard approve 7"))

"""Steps whose jobs are still running."""

import pytest
from steps import history, ids, tree, undo
from world import wait_for

pytestmark = pytest.mark.linux
WAIT = "until [ -e /tmp/{} ]; do sleep 0.02; done"


def test_a_job_that_never_rests_is_a_step_at_once(project):
    project.out("echo good >> README")
    project.out(f"({WAIT.format('go')}; rm -r notes; while :; do echo $RANDOM > made; sleep 0.02; done) &>/dev/null &")
    project.out("touch /tmp/go")
    wait_for(project.path("made").exists)
    assert [step["deleted"] for step in history(project)] == [0, 2]
    assert "(still running)" in project.cli("history").stdout


def test_a_server_s_own_output_is_no_conflict(project):
    before = tree(project)
    project.out(f"({WAIT.format('go')}; echo served; {WAIT.format('end')}) > server.log 2>&1 &")
    project.out("touch /tmp/go")
    wait_for(project.path("server.log").read_text)
    assert "Still running, and may change files again" in undo(project).stdout
    assert tree(project) == before


def test_a_step_stands_again_if_its_job_goes_on_after_the_undo(project):
    before = tree(project)
    project.out(f"echo a > f; ({WAIT.format('go')}; rm -r notes) &>/dev/null &")
    (step,) = ids(project)
    undo(project)
    project.out("touch /tmp/go")
    wait_for(lambda: not project.path("notes").exists())
    assert [each["undone"] for each in history(project)] == [False, False]
    assert f"{step} began earlier" in project.cli("undo", "-n", "--since", ids(project)[1]).stderr
    undo(project)
    assert tree(project) == before


def test_a_range_goes_back_whole_when_an_earlier_job_has_written_last(project):
    before = tree(project)
    project.out(f"echo a > f; ({WAIT.format('go')}; echo job | tee -a README new; rm f) &>/dev/null &")
    project.out("echo later | tee -a README new; touch /tmp/go")
    wait_for(lambda: not project.path("f").exists())
    undo(project, "--since", "1h")
    assert tree(project) == before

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


@pytest.mark.parametrize("clearing", ["rm server.log", "mv server.log old.log", "sed -i 1d server.log"])
def test_a_log_that_a_later_command_takes_away_stays_the_servers(project, clearing):
    before = tree(project)
    project.out(f"(echo up; {WAIT.format('go')}; echo down; {WAIT.format('end')}) > server.log 2>&1 &")
    wait_for(project.path("server.log").read_text)
    assert len(history(project)) == 1
    project.out(f"touch /tmp/go; until grep -q down server.log; do sleep 0.02; done; {clearing}; rm README")
    project.cli("stop", check=True)
    assert [step["created"] for step in history(project)][:1] == [1]
    assert "Deserves a look" not in project.cli("report", check=True).stdout
    undo(project, "--since", "1h")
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

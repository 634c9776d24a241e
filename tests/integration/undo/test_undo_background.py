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


@pytest.mark.parametrize("later", ["rm README", "echo later >> README", ": > README"])
@pytest.mark.parametrize("pause", [0, 1.5], ids=["at once", "after the step has come to rest"])
def test_a_file_that_a_job_holds_open_comes_back_as_it_was_before_the_job(project, later, pause):
    before = tree(project)
    job = f"exec 3<>README; touch /tmp/open; {WAIT.format('go')}; echo job >&3; touch /tmp/wrote; {WAIT.format('end')}"
    project.out(f"({job}; echo last >&3; touch /tmp/done) &>/dev/null & {WAIT.format('open')}; sleep {pause}")
    project.out(f"touch /tmp/go; {WAIT.format('wrote')}; {later}; rm run.sh")
    project.out(f"touch /tmp/end; {WAIT.format('done')}")
    project.cli("stop", check=True)
    undo(project, "--since", "1h")
    assert tree(project) == before


def test_the_users_edit_to_a_log_after_its_job_has_ended_is_a_conflict(project):
    project.out(f"(echo up; {WAIT.format('end')}) > server.log 2>&1 &")
    project.out("until [ -s server.log ]; do sleep 0.02; done; mv server.log old.log")
    project.cli("stop", check=True)
    project.run("sh", "-c", "mv old.log server.log; echo mine >> server.log", check=True)
    assert "server.log" in undo(project, ids(project)[0], status=1).stderr


def test_rows_come_back_that_were_deleted_in_a_write_ahead_log(project):
    def sql(text, then=""):
        return (
            f'python3 -c \'import sqlite3, time; db = sqlite3.connect("app.db"); db.executescript("{text}"); {then}\''
        )

    count = sql("", 'print(*db.execute("select count(*) from t").fetchone())')
    project.run(
        "sh", "-c", sql("pragma journal_mode=wal; create table t(a); insert into t values (1), (2)"), check=True
    )
    server = sql("select * from t", 'open("/tmp/open", "w"); time.sleep(300)')
    project.out(f"{server} &>/dev/null & {WAIT.format('open')}")
    project.out(sql("delete from t"))
    project.cli("stop", check=True)
    assert project.run("sh", "-c", count).stdout == "0\n"  # which moves the log into the database
    assert "app.db  (outside any later step)" in undo(project, ids(project)[-1], status=1).stderr
    undo(project, ids(project)[-1], "--force")
    assert project.run("sh", "-c", count).stdout == "2\n"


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

"""`approvals.undoable: allow` lets an `ask` pass only while undo can cover it."""

import pytest
from steps import history, ids, store, tree, undo

pytestmark = pytest.mark.linux
ALLOW = "approvals: {undoable: allow}\n"


@pytest.mark.parametrize(
    "text", ["git reset --hard", "rm -rf ./*", "python3 -c 'import os; os.system(\"git clean -fd\")'"]
)
def test_a_discard_passes_with_a_line_that_names_its_step(project, text):
    before = tree(project)
    project.sh(text)
    assert tree(project) == before
    project.policy(ALLOW)
    result = project.sh(text)
    assert (result.returncode, result.stderr.count("\n")) == (0, 1)
    assert f"shellguard undo {ids(project)[0]}" in result.stderr
    assert project.log("approval")[-1]["choice"] == "undoable"
    undo(project)
    assert tree(project) == before


@pytest.mark.parametrize(
    ("policy", "text"),
    [
        ("", "git push -f nowhere main"),
        ("", "git reset --hard; git push -f nowhere main"),
        ("command: {ask: [git reset]}", "git reset --hard"),
        ("undo: {enabled: false}", "git reset --hard"),
    ],
)
def test_all_else_still_asks(project, policy, text):
    project.policy(ALLOW + policy)
    assert (project.sh(text).returncode, history(project)) == (126, [])


def test_the_verdict_of_check_stays(project):
    expected = project.cli("check", "--json", "git reset --hard")
    project.policy(ALLOW)
    got = project.cli("check", "--json", "git reset --hard")
    assert (got.returncode, got.stdout) == (expected.returncode, expected.stdout)
    assert '"ask"' in got.stdout


@pytest.mark.parametrize("limit", ["max_size: 100KiB", "exclude: [big]"])
def test_what_cannot_be_saved_is_not_discarded(project, limit):
    project.policy(ALLOW + f"undo: {{{limit}}}")
    project.write("big", bytes(200_000))
    result = project.sh("git clean -fd")
    assert "passed only because it can be undone, and this cannot" in result.stderr
    assert (project.path("big").exists(), result.returncode != 0) == (True, True)


def test_without_a_gate_or_a_store_it_asks(project):
    project.policy(ALLOW)
    assert (
        project.without_gate(project.shim, "-c", "git reset --hard", env={"SHELLGUARD_SESSION": "other"}).returncode
        == 126
    )
    project.write(store(project), "a file in the way")
    assert project.sh("git reset --hard").returncode == 126


def test_a_project_s_own_file_cannot_allow_it(project):
    project.write(".shellguard.yaml", ALLOW)
    assert project.sh("git reset --hard").returncode == 126


def test_git_discards_nothing_outside_the_covered_places(project):
    project.policy(ALLOW)
    project.out("git worktree add -q /tmp/wt topic; echo mine > /tmp/wt/work; sleep 0.1")
    assert "is outside the places that undo covers" in project.sh("git worktree remove -f /tmp/wt").stderr
    assert project.out("cat /tmp/wt/work") == "mine\n"
    project.out("git reset -q --hard; git clone -q . /tmp/new; git -C /tmp/new switch -q topic; rm /tmp/wt/work")

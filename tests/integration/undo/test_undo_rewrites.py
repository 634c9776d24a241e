"""What later commands write again without changing it, or can make again, does not stand in an undo's way."""

import pytest
from steps import history, ids, tree, undo

pytestmark = pytest.mark.linux
MANY = "mkdir new; for i in {100..250}; do echo line $i > new/$i; done"  # more than a step keeps copies of


@pytest.mark.parametrize("rewrite", ["sed -i s/absent/x/ new/*", "touch new/*", "cp -r new /tmp; cp /tmp/new/* new"])
def test_files_that_were_written_again_unchanged(project, rewrite):
    before = tree(project)
    project.out(MANY)
    for _ in range(2):
        project.out(rewrite)
    assert len(history(project)) == 1
    assert project.cli("diff", check=True).stdout.count("\n+line ") == 151
    undo(project)
    assert tree(project) == before


def test_between_two_steps_that_changed_them(project):
    before = tree(project)
    for text in (MANY, "sed -i s/absent/x/ new/*", "sed -i s/line/LINE/ new/*"):
        project.out(text)
    undo(project, "--since", ids(project)[0])
    assert tree(project) == before


def test_an_edit_after_that_is_still_a_conflict(project):
    project.out(MANY)
    project.out("sed -i s/absent/x/ new/*")
    project.run("sh", "-c", "sed -i s/line/mine/ new/*", check=True)
    assert undo(project, status=1).stderr.count("outside any later step") == 151


def test_the_users_own_test_run_is_no_conflict(project):
    before = tree(project)
    project.out("mkdir .pytest_cache; echo '[]' > .pytest_cache/nodeids; echo edit >> README")
    project.write(".pytest_cache/nodeids", '["test_app"]')
    undo(project)
    assert tree(project) == before
    undo(project, verb="redo")
    assert project.path(".pytest_cache/nodeids").read_text() == '["test_app"]'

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


@pytest.mark.parametrize(
    ("name", "markers", "status"),
    [
        ("target/out", "target/CACHEDIR.TAG", 0),
        ("node_modules/index.js", "", 1),
        ("tools/mine.py", "tools/pyvenv.cfg tools/CACHEDIR.TAG", 1),
    ],
)
def test_a_later_change_is_a_conflict_among_dependencies_but_not_in_build_output(project, name, markers, status):
    project.out(f"mkdir $(dirname {name}); echo made | tee {name} {markers}")
    project.write(name, "by hand\n")
    undo(project, status=status)
    assert project.path(name).exists() == bool(status)


def test_objects_that_git_has_given_a_new_time(project):
    before = tree(project)
    project.out("chmod -R u+w .git/objects; echo edit >> README")
    project.run("sh", "-c", "find .git/objects -type f -exec touch -d tomorrow {} +", check=True)
    undo(project)
    assert tree(project) == before


def test_a_later_rename_of_the_folder_is_pointed_out(project):
    project.out("rm src/app.py")
    project.out("mv src lib")
    first, second = ids(project)
    assert f"Step {second} has since renamed src/ to lib/" in undo(project, first).stdout

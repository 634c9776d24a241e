"""Git's own state comes back, and the repository is sound afterwards."""

import pytest
from steps import furnish, git_state, history, ids, tree, undo
from trees import snapshot
from world import SERVER

pytestmark = pytest.mark.linux
UNDOABLE = "approvals: {undoable: allow}\n"


def assert_sound(world):
    checked = world.run("git", "fsck", "--full", "--no-dangling")
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert list(world.path(".git").glob("**/*.lock")) == []


@pytest.fixture(params=["loose", "packed"])
def repository(project, request):
    project.policy(UNDOABLE)
    if request.param == "packed":
        project.run("git", "gc", "-q", check=True)
    return project


def test_git_s_discards_come_back(repository):
    before = tree(repository), git_state(repository)
    for text in (
        "git reset --hard HEAD~1",
        "git clean -fdx",
        "git branch -D topic; git tag -d v1",
        "git stash drop",
        "git checkout -- .",
        "git stash clear; git branch -D topic; git reflog expire --expire=now --all; git gc -q --prune=now",
        "git commit -qam wip; git rebase topic",
        "git commit -qam wip; git rebase -X theirs topic",
        "git commit -qa --amend -m amended; git config core.autocrlf input; git remote add origin ../x",
        "python3 -c 'import shutil; shutil.rmtree(\".git/objects\")'",
    ):
        result = repository.sh(text)
        assert result.returncode in (0, 1), result.stderr
        assert (tree(repository), git_state(repository)) != before, text
        undo(repository)
        assert (tree(repository), git_state(repository)) == before, text
        assert_sound(repository)
    assert "rebase" not in repository.run("git", "status").stdout
    assert repository.run("git", "remote").stdout == ""


def test_looking_is_neither_a_step_nor_a_conflict(project):
    before = git_state(project)
    project.path("README").touch()
    project.out("git status; git diff; git log")
    assert history(project) == []
    project.out("git add notes")
    project.path("README").touch()
    project.run("git", "status", check=True)
    undo(project)
    assert git_state(project) == before


def test_refs_that_were_packed_since_go_back(repository):
    before = git_state(repository)
    repository.out("git commit -qm third; git branch new; git branch -D topic")
    repository.run("git", "pack-refs", "--all", check=True)
    undo(repository)
    assert git_state(repository) == before
    assert_sound(repository)


def test_a_deleted_branch_comes_back_while_later_commits_stand(repository):
    topic = repository.run("git", "rev-parse", "topic").stdout
    repository.out("git branch -D topic")
    repository.out("git commit -qam later; git tag -d v1")
    undo(repository, ids(repository)[0])
    assert repository.run("git", "rev-parse", "topic").stdout == topic
    assert repository.run("git", "log", "-1", "--format=%s").stdout == "later\n"
    assert repository.run("git", "tag").stdout == ""
    assert_sound(repository)


@pytest.mark.parametrize("setting", ["index.version 2", "index.version 4", "core.splitIndex true"])
def test_an_old_reset_is_undone_while_later_commits_and_staging_stand(project, setting):
    project.policy(UNDOABLE)
    project.run("sh", "-ec", f"git config {setting}; git add src; echo more >> src/app.py", check=True)
    mine = project.path("src/app.py").read_text()
    project.out("git reset --hard")
    project.out("echo new > new.txt; git add new.txt; git commit -qm later; echo edit >> README; git add README")
    later = git_state(project)
    undo(project, ids(project)[0])
    status = project.run("git", "status", "--short").stdout.splitlines()
    assert status == ["M  README", "MM src/app.py", "A  staged.txt", "?? notes/"]
    assert (project.path("src/app.py").read_text(), project.run("git", "show", ":src/app.py").stdout + "more\n") == (
        mine,
        mine,
    )
    assert_sound(project)
    undo(project, verb="redo")
    assert git_state(project) == later


def test_an_intent_to_add_does_not_come_back_as_an_empty_file(project):
    project.run("sh", "-ec", ": > empty; git add empty; git add -N notes", check=True)
    project.out("git reset -q")
    project.out("git add src")
    undo(project, ids(project)[0])
    assert project.run("git", "status", "--short").stdout == "A  empty\nM  src/app.py\nA  staged.txt\n?? notes/\n"


def test_several_steps_go_back_around_what_the_user_has_staged_since(project):
    project.out("git add src")
    project.out("git rm -q --cached README")
    project.run("git", "add", "notes", check=True)
    undo(project, "--since", ids(project)[0])
    assert project.run("git", "status", "--short").stdout == "A  notes/ideas.txt\n M src/app.py\nA  staged.txt\n"
    assert_sound(project)


@pytest.mark.parametrize(
    "later",
    ["echo other > staged.txt; git add staged.txt", "rm staged.txt; mkdir staged.txt; : > staged.txt/a; git add ."],
)
def test_an_index_entry_that_has_changed_again_is_a_conflict(project, later):
    project.out("git rm -q --cached staged.txt")
    project.out(later)
    state = git_state(project)
    assert ".git/index" in undo(project, ids(project)[0], status=1).stderr
    assert git_state(project) == state


def test_a_branch_that_has_moved_on_is_a_conflict_and_keeps_its_objects(project):
    project.out("git commit -qam one")
    project.out("git commit -q --allow-empty -m two; git branch later")
    assert ".git/refs/heads/main" in undo(project, ids(project)[0], status=1).stderr
    undo(project, ids(project)[0], "--force")
    assert project.run("git", "log", "--format=%s", "later").stdout.split() == ["two", "one", "second", "first"]
    assert_sound(project)


def test_a_branch_whose_commits_a_later_step_has_pruned(repository):
    before = git_state(repository)
    repository.out("git branch -D topic")
    repository.out("git reflog expire --expire=now HEAD; git gc -q --prune=now")
    undo(repository, ids(repository)[0])
    assert git_state(repository) == before
    assert_sound(repository)


def test_a_branch_whose_commits_the_user_has_pruned_stays_away(repository):
    repository.out("git branch -D topic; git tag -d v1 && rm README")
    repository.run("sh", "-c", "git reflog expire --expire=now HEAD; git gc -q --prune=now", check=True)
    assert ".git/refs/heads/topic, .git/refs/tags/v1" in undo(repository).stdout.partition("pruned its objects")[2]
    assert repository.path("README").exists()
    assert_sound(repository)


def test_a_clone_goes_whole(project):
    before = tree(project)
    project.out("git clone -q . copy")
    undo(project)
    assert tree(project) == before
    assert_sound(project)


def test_a_linked_worktree_s_branch_and_index(world):
    furnish(world).policy(UNDOABLE)
    world.run("git", "worktree", "add", "-q", "../second", "topic", check=True)
    world.project = world.path("~/second")
    world.write("topic.txt", "unsaved")
    before = tree(world), git_state(world)
    world.out("git reset --hard HEAD~1")
    undo(world)
    assert (tree(world), git_state(world)) == before


def test_undo_says_what_it_cannot_take_back(project):
    project.policy("filesystem: {allow_write: [~/remote.git]}\nnetwork: {allow: [allowed.test]}")
    project.run("git", "init", "-q", "--bare", "../remote.git", check=True)
    project.serve("python3", "-m", "http.server", "-b", SERVER, "8000", port=8000)
    project.out("git push -q ../remote.git main; curl -s -o page http://allowed.test:8000/")
    for arguments in (["undo", "--dry-run"], ["history"]):
        shown = project.cli(*arguments).stdout
        assert "git push -q ../remote.git main" in shown.partition("taken back")[2]
        assert "a connection to allowed.test:8000" in shown


@pytest.mark.parametrize(
    ("text", "later", "conflict"),
    [
        ("git init -q sub", "cd sub; git commit -q --allow-empty -m mine", "sub/.git"),
        ("git clone -q . sub", "cd sub; echo mine > README; git stash -q", "sub/.git"),
        ("git branch feat", "git switch -q feat", ".git/refs/heads/feat"),
    ],
)
def test_later_work_that_rests_on_a_step_is_a_conflict(project, text, later, conflict):
    project.out(text)
    project.run("sh", "-ec", later, check=True)
    now = snapshot(project.project, skips=())
    assert f"  {conflict}  (" in undo(project, status=1).stderr
    assert snapshot(project.project, skips=()) == now


def test_the_listing_says_what_becomes_of_each_ref(project):
    old = project.run("git", "rev-parse", "HEAD").stdout[:12]
    project.out("git branch feat; git commit -qm third")
    new = project.run("git", "rev-parse", "HEAD").stdout[:12]
    listed = undo(project).stdout
    assert f"  remove  refs/heads/feat, at {old}\n" in listed
    assert f"  revert  refs/heads/main, from {new} to {old}\n" in listed

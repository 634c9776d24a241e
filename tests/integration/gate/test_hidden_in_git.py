"""Hiding a file never changes what git records, and never stops a commit."""

import re
import shutil
import stat

import pytest

pytestmark = pytest.mark.linux

HIDDEN = ("ca.pem", "certs/a b.pem", "private/key")


@pytest.fixture(params=["bwrap", "landlock"])
def project(request, world):
    world.policy(f"sandbox: {{backend: {request.param}}}\nfilesystem: {{deny_read: ['**/*.pem', private]}}")
    return world


def git(world, script):
    return world.run("sh", "-ec", script, check=True).stdout


def commit_hidden_files(world):
    for name in (*HIDDEN, "a"):
        world.write(name, "committed\n")
    git(world, "git add -A; git commit -qm first")


def read(world, name):
    return world.python(f"print(open({name!r}).read(), end='')").stdout


def changed(world):
    return git(world, "git diff --name-status HEAD~ HEAD")


def marks(world):
    return [row for row in git(world, "git ls-files -v").splitlines() if not row.startswith("H ")]


@pytest.mark.parametrize("is_edited", [False, True], ids=["as committed", "edited by the user"])
def test_each_way_to_commit_leaves_a_tracked_hidden_file_as_it_is(project, is_edited):
    commit_hidden_files(project)
    for name in HIDDEN if is_edited else ():
        project.write(name, "the user's secret edit\n")
    for text in (
        "git add -A; git commit -qm b",
        "git commit -qam b",
        "git commit -qm b .",
        "cd certs; env -i HOME=$HOME git commit -qam b",
        "git rm -qr --cached . 2>/dev/null; git add .; git commit -qm b",
        "git add a certs && git commit -qm b",
        "git stash -qu; git stash pop -q; git add -u; git commit -qm b",
    ):
        result = project.sh(f"echo more >> a; {text}")
        assert (result.returncode, result.stderr, changed(project)) == (0, "", "M\ta\n"), text
    assert project.out("git status --short; git diff") == ""
    assert [read(project, name) for name in HIDDEN] == [""] * 3
    assert (marks(project), git(project, "git status --short").count(" M ")) == ([], 3 if is_edited else 0)
    assert project.path("ca.pem").read_text() == ("the user's secret edit\n" if is_edited else "committed\n")


def test_branches_and_rebases_work_beside_a_tracked_hidden_file(project):
    commit_hidden_files(project)
    project.out(
        "set -e; git switch -qc side; echo b > b; git add -A; git commit -qm b; git switch -q main; echo c > c;"
        "git add -A; git commit -qm c; git switch -q side; git rebase -q main; git reset -q HEAD~; git add -A;"
        "git commit -qm again; git switch -q main; git merge -q side"
    )
    assert (changed(project), git(project, "git status --short; git fsck"), marks(project)) == ("A\tb\n", "", [])


@pytest.mark.parametrize(
    "set_up",
    [
        "git update-index --index-version 4",
        "git config core.splitIndex true; git update-index --split-index",
        "mv .git store; ln -s store .git; echo /store >> store/info/exclude",
        "git init -q --separate-git-dir store; echo /store >> store/info/exclude",
        "git sparse-checkout set --sparse-index certs private",
        "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm first",
    ],
)
def test_every_kind_of_index(project, set_up):
    project.write("elsewhere/a", "a")
    commit_hidden_files(project)
    git(project, set_up)
    before = marks(project)
    project.out("echo more >> a; git add -A && git commit -qm b")
    assert (changed(project), marks(project), git(project, "git status --short")) == ("M\ta\n", before, "")


def test_nested_repositories_and_linked_worktrees(project):
    commit_hidden_files(project)
    git(project, "git worktree add -q .wt/f; git clone -q . clone")
    for folder in (".wt/f", "clone"):
        project.write(f"{folder}/.env", "canary")
        project.out(f"cd {folder}; echo more >> a; git add -A && git commit -qm b")
        assert git(project, f"git -C {folder} diff-tree --name-status HEAD~ HEAD --") == "M\ta\n"


def test_the_users_own_marks_stay(project):
    commit_hidden_files(project)
    git(project, "git update-index --skip-worktree ca.pem; git update-index --assume-unchanged private/key")
    project.out("echo more >> a; git commit -qam b")
    assert marks(project) == ["S ca.pem", "h private/key"]


def test_a_checkout_never_changes_a_hidden_file_or_gets_it_recorded(project):
    commit_hidden_files(project)
    git(project, "git switch -qc b; echo b > ca.pem; git commit -qam b; git switch -q main")
    result = project.sh("git switch -q b")
    assert re.search("shellguard: .*(update of|cannot change a hidden file, such as) ca.pem", result.stderr)
    project.out("echo more >> a; git commit -qam c")
    assert (changed(project), project.path("ca.pem").read_text(), marks(project)) == ("M\ta\n", "committed\n", [])


@pytest.mark.parametrize("separately", [False, True], ids=["in one line", "in two"])
@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ("mv certs moved", {"ca.pem", "moved/a b.pem", "new.pem", "private/key"}),
        ("git mv certs moved", {"ca.pem", "moved/a b.pem", "new.pem", "private/key"}),
        ("git reset -q HEAD~", {"ca.pem", "certs/a b.pem", "new.pem", "private/key"}),
        ("git rm -q --cached ca.pem; echo ca.pem > .git/info/exclude", {"certs/a b.pem", "new.pem", "private/key"}),
    ],
)
def test_a_hidden_file_that_is_moved_or_unstaged_is_recorded_as_in_bash(project, first, expected, separately):
    commit_hidden_files(project)
    project.write("new.pem", "committed\n")
    git(project, "git add -A; git commit -qm second")
    steps = [first, "git add -A && git commit -qm b"]
    for text in steps if separately else ["; ".join(steps)]:
        assert project.sh(text).stderr == ""
    recorded = git(project, "git grep -l committed HEAD").replace("HEAD:", "").splitlines()
    assert (set(recorded) - {"a"}, git(project, "git status --short"), marks(project)) == (expected, "", [])


@pytest.mark.parametrize("name", [".env", "ca.pem", "private/key"])
@pytest.mark.parametrize(
    "text", ["git reset -q; git commit -qam b", "git commit -qm b .", "git reset -q; git stash -q; git stash pop -q"]
)
def test_a_file_that_comes_back_into_the_index_is_never_recorded_as_its_mask(project, name, text):
    for each in (name, "a"):
        project.write(each, "committed\n")
    git(project, f"git add -A; git commit -qm first; git rm -q --cached {name}")
    project.write(name, "the user's secret\n")
    result = project.sh(f"echo more >> a; {text}")
    assert result.returncode == 0 or "Nothing was committed" in result.stderr
    project.out("git reset -q; git add -A; git commit -q --allow-empty -m c")
    assert git(project, f"git log --all --format=%s -- {name}; git show HEAD:a").split("\n")[-4:] == [
        "first",
        "committed",
        "more",
        "",
    ]
    assert git(project, f"git log --all --format=%s --diff-filter=AM -- {name}") == "first\n"
    assert project.path(name).read_text() == "the user's secret\n"


def test_a_mask_is_not_committed_when_the_refs_lie_behind_a_link(project):
    for each in ("ca.pem", "a"):
        project.write(each, "committed\n")
    git(project, "git add -A; git commit -qm first; git rm -q --cached ca.pem; echo secret > ca.pem")
    git(
        project,
        "mkdir .store; mv .git/refs .store/refs; ln -s ../.store/refs .git/refs; echo .store > .git/info/exclude",
    )
    assert "Nothing was committed" in project.sh("echo more >> a; git commit -qm b .").stderr
    assert git(project, "git log --format=%s") == "first\n"


def test_an_open_shell_goes_on_when_a_hidden_file_comes_to_be_tracked(project):
    commit_hidden_files(project)
    git(project, "git clone -q . ~/origin; git rm -qr .; git commit -qm empty")
    script = (
        "git clone -q ~/origin c\ncd c\necho more >> a\ngit add -A\ngit commit -qm b\ngit diff --name-only HEAD~ HEAD\n"
    )
    result = project.run(project.shim, input=script)
    assert (result.returncode, result.stdout, result.stderr) == (0, "a\n", "")


def test_a_folder_cannot_carry_a_hidden_file_out_of_its_pattern(project):
    project.policy(project.path("~/.config/shellguard/policy.yaml").read_text().replace("*.pem", "certs/*.pem"))
    project.write("certs/a.pem", "canary")
    result = project.sh("mkdir sub; mv certs sub && mv sub/certs other")
    assert (result.returncode, project.path("sub/certs/a.pem").exists()) == (1, True)


def test_a_conflict_in_a_hidden_file_is_not_resolved_to_its_mask(project):
    commit_hidden_files(project)
    git(project, "git switch -qc b; echo b > ca.pem; git commit -qam b; git switch -q main; echo c > ca.pem")
    git(project, "git commit -qam c; ! git merge b")
    assert project.sh("git commit -qam merged").returncode != 0
    assert git(project, "git status --short") == "UU ca.pem\n"


def test_a_file_that_the_user_begins_to_track_mid_session(project):
    project.write(".env", "A=1\n")
    project.write("ca.pem", "committed\n")
    assert read(project, ".env") == ""
    git(project, "git add -A; git commit -qm first")
    assert (read(project, ".env"), read(project, "ca.pem")) == ("A=1\n", "")
    project.out("echo a > a; git add -A && git commit -qm b")
    assert changed(project) == "A\ta\n"
    project.write(".env", "A=secret\n")
    project.out("echo b > a; git add -A && git commit -qm c")
    assert (changed(project), read(project, ".env")) == ("M\ta\n", "")


def test_a_file_that_the_user_stops_tracking_is_hidden_from_then_on(project):
    project.write(".env", "A=1\n")
    git(project, "git add -A; git commit -qm first")
    assert read(project, ".env") == "A=1\n"
    git(project, "git rm -q --cached .env")
    assert read(project, ".env") == ""


@pytest.mark.parametrize(
    "text", ["git add -Af", "env -i git add -A", "echo '!.env' > .gitignore; git add -A; git rm -qf .gitignore"]
)
def test_a_mask_is_never_staged(project, text):
    project.write(".env", "canary")
    result = project.sh(f"echo a > a; touch empty; {text} && git commit -qm a && git ls-files")
    assert (result.returncode, result.stdout) == (0, "a\nempty\n")
    assert ".env is hidden, so git has not staged it" in result.stderr


@pytest.mark.parametrize(
    "set_up",
    [
        "git config core.excludesFile ~/ignores",
        "git config --global core.excludesFile '~/ignores'",
        "mkdir ~/.config/git; ln -s ~/ignores ~/.config/git/ignore",
        "ln ~/ignores .git/own; git config core.excludesFile .git/own",
    ],
)
def test_what_git_would_ignore_stays_ignored(project, set_up):
    for name, content in (("~/ignores", "*.log"), (".env", "canary"), ("a.log", ""), ("a", "")):
        project.write(name, content)
    git(project, set_up)
    assert project.out("git status --short") == "?? a\n"
    project.write("~/ignores", "a")
    assert project.out("git status --short") == "?? a.log\n"
    assert project.out("cd $(mktemp -d); git init -q; touch .env; git status --short") == "?? .env\n"


def test_the_users_own_git_variables_hold_too(project):
    for name, content in (("~/ignores", "*.log"), (".env", "canary"), ("a.log", ""), ("a", "")):
        project.write(name, content)
    settings = ["COUNT=2", "KEY_0=user.name", "VALUE_0=Given", "KEY_1=core.excludesFile", "VALUE_1=~/ignores"]
    options = [f"--env=GIT_CONFIG_{each}" for each in settings]
    assert project.cli("run", *options, "-c", "git config user.name; git status --short").stdout == "Given\n?? a\n"


def test_a_repositorys_settings_get_no_secret_copied_and_no_program_run(project):
    project.write("~/.ssh/id_rsa", "canary")
    project.write("sub/.env", "canary")
    git(project, "cd sub; git init -q; touch a; git add a; git config core.excludesFile ~/.ssh/id_rsa")
    git(project, f"git -C sub config core.fsmonitor 'touch {project.home}/ran'")
    project.out("git -C sub add -Af 2>/dev/null")
    copies = list(project.path("~/.local/state/shellguard/sessions").glob("*/shared/*.ignore"))
    assert ([copy.read_text() for copy in copies], project.path("~/ran").exists()) == (["\n/.env\n"], False)


def test_without_a_gate_git_records_no_mask_and_the_user_is_told(world):
    world.policy("filesystem: {deny_read: ['**/*.pem', private]}")
    commit_hidden_files(world)
    script = """shellguard -c 'echo more >> a; git commit -qam b'; shellguard status
git update-index --skip-worktree ca.pem certs/*; shellguard -c 'git commit -qam c'; shellguard stop"""
    result = world.without_gate("sh", "-c", script)
    assert "--skip-worktree" in result.stdout and "warning: git tracks the hidden" in result.stderr
    assert (git(world, "git log --format=%s"), changed(world)) == ("c\nfirst\n", "M\ta\n")


@pytest.mark.parametrize("mask", ["022", "002", "077"])
def test_git_init_makes_its_config_with_the_usual_mode(project, mask):
    shutil.rmtree(project.path(".git"))
    project.out(f"umask {mask}; git init -q; git config user.name B")
    assert stat.S_IMODE(project.path(".git/config").stat().st_mode) == 0o666 & ~int(mask, 8)

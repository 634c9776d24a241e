"""`git checkout NAME` in real repositories: it asks exactly when git would discard an edit."""

import subprocess

import pytest

import shellguard

FILES = ["a.txt", "feature/f", "origin/main.py", "origin/notes", "docs/d", "v1.0.rc", "HEAD.lock", "README"]


@pytest.fixture(params=["loose", "packed"])
def project(request, tmp_path, monkeypatch):
    """Every file is edited. `docs` is a branch and a folder, `v1.0.rc` a tag and a file, `feature` only a folder."""
    monkeypatch.setenv("HOME", str(tmp_path))
    project = repository(tmp_path / "project")
    for words in (["branch", "feature/x"], ["branch", "docs"], ["branch", "fix/setup.py"], ["tag", "v1.0.rc"]):
        git(project, *words)
    git(project, "update-ref", "refs/remotes/origin/topic.js", "HEAD")
    if request.param == "packed":
        git(project, "pack-refs", "--all")
    return project


def git(folder, *words, check=True):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.test"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=check, capture_output=True)


def write_all(folder, text):
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def repository(folder):
    write_all(folder, "committed")
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-m", "first"]):
        git(folder, *words)
    write_all(folder, "edited")
    return folder


def verdict(text, cwd):
    return shellguard.check(text, cwd=str(cwd)).verdict


def test_it_asks_when_git_discards(project):
    paths = [".", "./", "feature", "feature/", "docs/", "docs/.", "origin", "origin/", "origin/notes", "origin/main.py",
             "origin/*", "origin/../README", "none/../README", "READM?", "[R]EADME", "HEAD.lock", ":/"]  # fmt: skip
    revisions = ["docs", "feature/x", "fix/setup.py", "v1.0.rc", "origin/topic.js", "HEAD~0", "refs/heads/docs"]
    for name in paths + revisions:
        write_all(project, "edited")
        judged = verdict(f"git checkout '{name}'", project)
        git(project, "checkout", name)
        discards = any((project / file).read_text() != "edited" for file in FILES)
        assert (name, judged, discards) == ((name, "ask", True) if name in paths else (name, "allow", False))


def test_from_a_subfolder(project):
    assert verdict("git checkout ..", project / "docs") == "ask"
    assert verdict("git checkout fix/setup.py", project / "docs") == "allow"


def test_paths_from_a_file(project):
    assert verdict("git checkout --pathspec-from-file=list", project) == "ask"


def test_a_branch_of_the_project_is_none_in_a_nested_repository(project):
    repository(project / "nested")
    assert verdict("git -C nested checkout docs", project) == "ask"
    git(project / "nested", "branch", "README")
    assert verdict("cd nested && git checkout README", project) == "allow"


def test_a_linked_worktree_has_the_branches_of_its_repository(project):
    linked = project.parent / "linked"
    git(project, "worktree", "add", "--detach", str(linked))
    assert [verdict(f"git checkout {name}", linked) for name in ("docs", "feature", ".")] == ["allow", "ask", "ask"]

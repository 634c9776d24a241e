"""Installed outside the checkout, and as a pre-commit hook. These fetch dependencies, so they use the real network."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from world import REPOSITORY

GIT = ["git", "-c", "user.name=Tester", "-c", "user.email=tester@example.test"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository that holds the working tree as it is now."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("shellguard", "grammar", "policies"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "native-client"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "source"], ["tag", "v0"]):
        subprocess.run([*GIT, *words], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("how", ["wheel", "git", "no compiler"])
def test_an_installed_copy_does_the_main_job(source, tmp_path, how):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip = [tmp_path / "venv/bin/pip", "-q"]
    requirement = f"git+file://{source}"
    if how == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, source], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    compiler = {"CC": "/nonexistent/cc"} if how == "no compiler" else {}
    subprocess.run([*pip, "install", requirement], check=True, env=os.environ | compiler)
    (tmp_path / "home/project").mkdir(parents=True)

    def shellguard(*arguments):
        environment = {"HOME": str(tmp_path / "home"), "PATH": "/usr/bin:/bin"}
        return subprocess.run(
            [tmp_path / "venv/bin/shellguard", *arguments],
            env=environment,
            cwd=tmp_path / "home/project",
            capture_output=True,
            text=True,
        )

    assert "power" in shellguard("check", "ls && bash -c 'reboot'").stdout
    assert shellguard("run", "-c", "git init -q; git status | head -1; touch ../outside").stdout.startswith("On branch")
    assert not (tmp_path / "home/outside").exists()
    is_native = sys.platform == "linux" and not compiler
    assert Path(shellguard("shim").stdout.strip()).read_bytes().startswith(b"\x7fELF" if is_native else b"#!")
    assert re.search(r"client +native\n" if is_native else "client +Python", shellguard("doctor").stdout)


def test_pre_commit_stops_a_commit_that_breaks_a_policy_test(source, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    environment = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "cache")}

    def run(*argv):
        return subprocess.run(argv, cwd=project, env=environment, capture_output=True, text=True)

    (project / ".pre-commit-config.yaml").write_text(
        f"repos:\n- {{repo: '{source}', rev: v0, hooks: [id: shellguard-test]}}\n"
    )
    run("git", "init", "-q")
    run(Path(sys.executable).parent / "pre-commit", "install")
    for rule, status in (("git push", 0), ("git pull", 1)):
        (project / ".shellguard.yaml").write_text(f"command: {{deny: [{rule}]}}\ntests: {{deny: [git push]}}\n")
        run("git", "add", "-A")
        result = run(*GIT, "commit", "-m", rule)
        assert (result.returncode, "expected: deny" in result.stderr) == (status, bool(status)), result.stderr

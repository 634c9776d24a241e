"""`history`, `diff`, `undo` and `redo` on what real commands did."""

import json
import os
import signal

import pytest
from steps import history, ids, store, tree, undo
from world import wait_for

pytestmark = pytest.mark.linux

CHANGES = [
    "rm -r notes src debug.log",
    "echo gone > src/app.py; : > notes/ideas.txt",
    "sed -i s/one/uno/ src/app.py",
    "chmod 700 src run.sh; chmod 000 README",
    "ln -sfn README link; ln -s nowhere dangling",
    "mv src lib",
    "mv src lib && echo more >> lib/app.py && mv notes lib/deep",
    "mv README src/app.py",
    "rm -r notes; echo file > notes; rm README; mkdir -p README/a; touch README/a/b",
    "mv notes /tmp/notes; echo changed > /tmp/notes/ideas.txt",
    "cp -a src copy; tar cf - notes | tar xf - -C src",
    "ln README twin; echo both >> twin",
    "truncate -s 2 README; fallocate -l 100 debug.log",
    "echo through >> link",
    "mv README moved; chmod 600 run.sh debug.log; touch -cd 2001-01-01 moved run.sh debug.log; rm debug.log",
]


def test_each_kind_of_change_goes_back_and_forth(project):
    before = tree(project)
    for text in CHANGES:
        project.out(text)
        after = tree(project)
        assert after != before, text
        undo(project)
        assert tree(project) == before, text
        undo(project, verb="redo")
        assert tree(project) == after, text
        undo(project)
        assert tree(project) == before, text


def test_a_range_does_not_write_into_a_hard_link_that_has_taken_a_files_place(project):
    before = tree(project)
    project.out("echo more >> README")
    project.out("ln -f debug.log README")
    undo(project, "--since", "1h")
    assert tree(project) == before


def test_history_has_what_changed_files_and_nothing_else(project):
    for text in ("ls", "rm -r src", "touch /tmp/a; rm /tmp/a", "echo a > a; rm a", "echo > new; echo x >> README"):
        project.out(text)
    project.sh("rm missing; mkdir notes; cat README > README.2; mv README.2 README")
    first, second = history(project)
    assert first | {"id": "", "time": "", "session": ""} == {
        "version": 1, "id": "", "time": "", "session": "", "kind": "command", "text": "rm -r src",
        "created": 0, "changed": 0, "deleted": 2, "partial": False, "undone": False,
    }  # fmt: skip
    assert (second["created"], second["changed"], first["session"]) == (1, 1, project.log()[0]["session"])
    assert "  D  src/deep/util.py\n" in project.cli("history").stdout
    assert history(project, "--session", "test") == history(project, "--since", "1h") == [first, second]
    assert history(project, "--session", "other") == history(project, "--since", "2999-01-01") == []
    undo(project, first["id"])
    assert [(step["kind"], step["undone"]) for step in history(project)] == [
        ("command", True), ("command", False), ("undo", False),
    ]  # fmt: skip


def test_one_undo_after_another_goes_further_back_and_passes_over_caches(project):
    states = []
    for text in ("rm README", "echo a > a", "echo b >> a"):
        states.append(tree(project))
        project.out(text)
    project.out("mkdir __pycache__; echo > __pycache__/a.pyc")
    cache = {name: entry for name, entry in tree(project).items() if "__pycache__" in name}
    for state in reversed(states):
        undo(project)
        assert tree(project) == state | cache
    assert "nothing to undo" in undo(project, status=1).stderr
    for state in states[1:]:
        undo(project, verb="redo")
        assert tree(project) == state | cache


def test_a_range_and_some_paths_of_it(project):
    before = tree(project)
    for text in ("echo 1 > README; rm -r notes", "echo 2 > README; rm -r src", "echo 3 > README"):
        project.out(text)
    first = ids(project)[0]
    project.cli("undo", "--yes", "--since", first, "--", "../src/deep", cwd=project.path("build"), check=True)
    assert [name for name in tree(project) if name.startswith(("src", "notes"))] == [
        "src",
        "src/deep",
        "src/deep/util.py",
    ]
    assert not any(step["undone"] for step in history(project))
    undo(project, "--since", "1h")
    assert tree(project) == before


def test_a_later_change_is_a_conflict_and_force_loses_nothing(project):
    before = tree(project)
    project.out("echo agent > README; rm -r notes")
    project.write("README", "the user's own")
    now = tree(project)
    assert "changed since:\n  README  (outside any later step)\n" in undo(project, status=1).stderr
    assert tree(project) == now
    undo(project, "--force")
    assert tree(project) == before
    undo(project, verb="redo")
    assert tree(project) == now


def test_an_edit_of_the_same_size_and_time_is_a_conflict_and_a_touch_is_none(project):
    project.out("echo agent > README")
    path = project.path("README")
    status = path.stat()
    path.write_text("user!\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    undo(project, status=1)
    path.write_text("agent\n")
    undo(project)
    assert path.read_text() == "readme\nmain\n"


def test_nothing_happens_unasked(project):
    project.out("rm README")
    assert "restore README" in project.cli("undo", "--dry-run", check=True).stdout
    unasked = project.cli("undo")
    assert (unasked.returncode, "--yes" in unasked.stderr, project.path("README").exists()) == (1, True, False)
    for arguments in (["nope"], ["--since", "soon"], ["--since", "3x"], ["a", "--since", "1h"], ["../../x"]):
        assert "Traceback" not in undo(project, *arguments, status=2).stderr
    undo(project, verb="redo", status=1)
    assert len(history(project)) == 1


def test_a_restored_file_is_newer_than_what_was_built_from_it(project):
    project.out("echo broken > src/app.py")
    built = project.write("build/out").stat().st_mtime_ns
    wait_for(lambda: project.write("clock").stat().st_mtime_ns > built)
    undo(project)
    assert project.path("src/app.py").stat().st_mtime_ns > built


def test_a_file_with_another_name_goes_back_under_both(project):
    project.run("ln", "README", project.path("~/elsewhere"), check=True)
    project.out("echo agent > README")
    undo(project)
    assert project.path("README").samefile(project.path("~/elsewhere"))
    assert project.path("~/elsewhere").read_text() == "readme\nmain\n"
    project.out("rm README")
    project.path("~/elsewhere").write_text("later")
    undo(project)
    assert project.path("README").read_text() == "readme\nmain\n"


def test_other_writable_places_are_covered_and_the_caches_are_not(project):
    project.policy("filesystem: {allow_write: [~/data]}")
    project.write("~/data/a", "old")
    project.out('echo a > "$XDG_CACHE_HOME/a"; echo a > /tmp/a')
    assert history(project) == []
    project.out("rm ~/data/a README")
    undo(project)
    assert (project.path("~/data/a").read_text(), project.path("README").exists()) == ("old", True)


def test_folders_that_nobody_may_enter_or_write(project):
    before = tree(project)
    project.out("rm src/app.py; chmod 555 src; echo x > notes/ideas.txt; chmod 000 notes")
    project.out("mkdir -p made/deep; touch made/deep/a; chmod 555 made/deep made")
    undo(project, "--since", "1h")
    assert tree(project) == before


def test_a_shell_that_is_held_open_has_a_step_for_each_line(project):
    shell = project.start(project.shim)
    for text in ("rm README", "cd src", "echo x > app.py"):
        print(text, "echo done", sep="\n", file=shell.stdin, flush=True)
        assert shell.stdout.readline() == "done\n"
    assert [step["text"].strip() for step in history(project)] == ["rm README", "echo x > app.py"]
    undo(project, ids(project)[0])
    assert (project.path("README").exists(), project.path("src/app.py").read_text()) == (True, "x\n")


def test_a_background_job_s_changes_belong_to_its_step(project):
    before = tree(project)
    project.out("mkfifo /tmp/go; (exec 3>>README; read -r _ </tmp/go; echo late >&3; rm -r notes) >/dev/null 2>&1 &")
    project.out("echo >/tmp/go")
    wait_for(lambda: [step for step in history(project) if step["deleted"] and step["changed"]])
    assert len(history(project)) == 1
    undo(project)
    assert tree(project) == before


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_it_works_when_the_session_ended_in_the_middle(project, how):
    before = tree(project)
    command = project.start(project.shim, "-c", "rm -r notes; echo x > README; echo ready; sleep 100")
    assert command.stdout.readline() == "ready\n"
    if how == "stop":
        project.cli("stop", check=True)
    else:
        os.kill(project.sessions()[0]["pid"], signal.SIGKILL)
    command.wait()
    wait_for(lambda: history(project))
    undo(project)
    assert tree(project) == before


def test_a_folder_that_was_swapped_for_a_link_is_not_followed(project):
    before = tree(project)
    project.write("~/outside/app.py", "outside")
    project.out("echo agent > src/app.py; rm src/deep/util.py")
    project.out("mv src /tmp/src; ln -s ~/outside src")
    first = ids(project)[0]
    undo(project, first, status=1)
    undo(project, first, "--force")
    assert tree(project, "~/outside") == {"app.py": ("0o100644", b"outside")}
    assert tree(project)["src/app.py"] == before["src/app.py"]


def test_the_agent_can_neither_undo_nor_reach_the_store(project):
    project.out("rm notes/ideas.txt")
    assert [project.sh(f"shellguard {verb} --yes").returncode for verb in ("undo", "redo")] == [126, 126]
    assert project.python(f"import os; print(os.listdir({str(store(project))!r}))").stdout == ""
    assert {path.stat().st_mode & 0o777 for path in store(project).glob("**/")} == {0o700}
    undo(project)


def test_diff_is_a_patch_that_git_can_take_back(project):
    before = tree(project)
    project.out(r"sed -i s/two/2/ src/app.py; printf '\0\1' > binary; chmod -x run.sh")
    project.out("rm debug.log; ln -sfn README link; echo four >> src/app.py; mv README READ.ME")
    first, _ = ids(project)
    assert "-two\n+2\n" in project.cli("diff", first).stdout
    assert "+four" not in project.cli("diff", first).stdout
    assert "rename to READ.ME" in project.cli("diff").stdout
    assert (
        "1 file changed, 2 insertions(+), 1 deletion(-)"
        in project.cli("diff", "--since", first, "--stat", "--", "src").stdout
    )
    project.run("git", "apply", "-R", input=project.cli("diff", "--since", first).stdout, check=True)
    assert tree(project) == before


def test_status_has_the_size_of_the_store(project):
    project.write("big", bytes(1 << 20))
    project.out("rm big")
    usage = json.loads(project.cli("status", "--json").stdout)["undo"]
    assert (usage["steps"], usage["size"] >> 20) == (1, 1)
    assert "1 step, 1 MiB" in project.cli("status").stdout


def test_a_conflict_names_the_later_step(project):
    project.out("echo a > README")
    project.out("echo bb > README")
    first, second = ids(project)
    said = undo(project, first, status=1).stderr
    assert (f"README  (by step {second})" in said, f"--since {first}" in said) == (True, True)


def test_a_whole_folder_is_one_line(project):
    project.out("mkdir -p .deps/a; touch .deps/a/{1..40}")
    project.out("rm -r .deps; echo > src/app.py")
    assert "  D  .deps/ (40 files)\n  M  src/app.py\n" in project.cli("history").stdout
    assert "  restore .deps/a/40\n" in undo(project, "--dry-run").stdout
    assert "  restore .deps/ (40 files)\n  revert  src/app.py\n" in undo(project).stdout


def test_a_folder_does_not_go_back_unasked_if_that_would_uncover_a_file(project):
    project.policy("filesystem: {deny_read: [vault/key]}")
    project.run("mkdir", "plain", check=True)
    project.out("mv plain vault")
    project.write("vault/key", "dummy")
    assert "vault/key  (it is hidden from the agent" in undo(project, status=1).stderr


def test_arguments_that_mean_nothing_undo_nothing(project):
    project.out("echo > src/app.py")
    after = tree(project)
    for arguments in (["--since", ""], [""], ["app.py"]):
        undo(project, *arguments, status=2)
    assert "src/ap.py is not among what was changed" in undo(project, "--", "src/ap.py", status=1).stderr
    project.run("git", "init", "-q", "inner", check=True)
    assert "--project" in project.cli("undo", "--yes", cwd=project.path("inner")).stderr
    assert tree(project) == after | {"inner": tree(project)["inner"]}

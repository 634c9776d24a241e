"""`shellguard report`."""

import json
import re

import pytest
from apis import CURL, SECRET, URL, serve_api

pytestmark = pytest.mark.linux
UNDOABLE = "approvals: {undoable: allow}"


def findings(report):
    return [(each["kind"], each["paths"]) for each in report["attention"]]


def test_files_are_net_and_relative(project):
    for line in (
        "echo three >> src/app.py; echo a > new.txt; echo b > passing.txt; rm tracked.txt",
        "rm passing.txt; cp README.md /tmp; echo x > README.md; mkdir made; echo c > made/c",
        "cp /tmp/README.md .; mv made kept; mkdir -p node_modules/a; touch node_modules/a/{1..20} node_modules/a/Makefile",
        "sed -i s/one/uno/ src/app.py",
        "mv src lib",
    ):
        project.out(line, cwd=project.project)
    report, steps = project.report(), project.steps()
    assert (report["version"], report["commands"], report["steps"], report["attention"]) == (1, 5, steps, [])
    assert report["files"] == {"created": ["kept/c", "new.txt"], "changed": ["lib/app.py"], "deleted": ["tracked.txt"]}
    assert report["renamed"] == [{"from": "src", "to": "lib", "step": steps[4]}]
    assert report["generated"] == [{"path": "node_modules", "created": 21}]
    assert {each["path"]: (each["added"], each["removed"]) for each in report["diffstat"]}["lib/app.py"] == (2, 1)


def test_changes_follow_their_folder_through_several_renames(project):
    project.out("echo three >> src/app.py; mkdir src/deep srcs; echo a > src/deep/new; echo b > srcs/new")
    project.out("mv src lib")
    project.out("mv lib pkg")
    report = project.report()
    assert report["files"] == {"created": ["pkg/deep/new", "srcs/new"], "changed": ["pkg/app.py"], "deleted": []}
    assert [(each["from"], each["to"]) for each in report["renamed"]] == [("src", "pkg")]


def test_an_undone_step_no_longer_counts(project):
    project.out("echo a > a")
    project.out("rm notes.txt")
    project.cli("undo", "--yes", check=True)
    for options in ([], ["--since", "1h"]):
        report = project.report(*options)
        assert (report["files"], report["attention"]) == ({"created": ["a"], "changed": [], "deleted": []}, [])
    assert "not counting 1 undone step" in project.cli("report").stdout


@pytest.mark.parametrize(
    ("line", "paths"),
    [
        ("git reset -q --hard", ["README.md"]),
        ("git checkout -q README.md", ["README.md"]),
        ("python3 -c 'import os; os.system(\"git restore .\")'", ["README.md"]),
        ("git clean -fdq", ["notes.txt"]),
        ("rm notes.txt tracked.txt README.md", ["README.md", "notes.txt"]),
        ("git stash -q && git stash drop -q", ["README.md"]),
        ("mv tracked.txt notes.txt", ["notes.txt"]),
        ("tar czf notes.txt tracked.txt", ["notes.txt"]),
        ("sed s/mine/ours/ notes.txt > notes.txt", ["notes.txt"]),
        ("echo something else | tee README.md tracked.txt", ["README.md"]),
    ],
)
def test_discarded_work_comes_first_with_a_step_that_brings_it_back(project, line, paths):
    project.policy(UNDOABLE)
    project.out("echo x > other")
    project.out(line)
    report = project.report()
    assert findings(report) == [("discarded", paths)]
    step = re.search(r"Deserves a look\n  (\w+) ", project.cli("report").stdout)[1]
    assert [step] == report["attention"][0]["steps"]
    project.cli("undo", step, "--yes", check=True)
    assert (project.path("README.md").read_text(), project.path("notes.txt").exists()) == ("my own edit\n", True)


def test_an_overwritten_file_names_the_step_that_overwrote_it(project):
    for line in ("echo too >> notes.txt", "echo done > notes.txt", "echo really >> notes.txt"):
        project.out(line)
    [finding] = project.report()["attention"]
    assert finding["text"] == "overwrote notes.txt, which git has no copy of"
    assert finding["steps"] == [project.steps()[1]]


def test_the_users_own_rewriting_is_not_put_down_to_a_step(project):
    project.out("echo one >> notes.txt")
    project.write("notes.txt", "rewritten\n")
    project.out("echo two >> notes.txt")
    assert project.report()["attention"] == []


def test_a_discard_that_the_policy_allows_is_still_pointed_out(project):
    project.policy("command: {disable: [git-discard]}")
    project.out("git reset -q --hard")
    assert findings(project.report()) == [("discarded", ["README.md"])]


@pytest.mark.parametrize(
    "line",
    [
        "git stash -q; git stash pop -q",
        "mv notes.txt moved.txt; mv src lib",
        "echo more >> README.md && git commit -qam more",
        "mv notes.txt moved.txt",
        "mv notes.txt moved.txt; echo more >> moved.txt",
        "git rm -q tracked.txt",
        'sed -i \'s/"1"/"2"/\' package.json',
        "echo a > scratch; rm scratch",
        "sed -i s/own/first/ README.md; echo other > tracked.txt",
    ],
)
def test_ordinary_work_deserves_no_look(project, line):
    project.out(line)
    assert project.report()["attention"] == []


def test_files_that_run_later_and_partial_steps_deserve_a_look(project):
    project.policy("undo: {max_copy: 20KiB}")
    project.write("big.bin", b"\0" * 100_000)
    project.write("drafts/pre-commit", "true\n")
    project.out("mkdir -p .github/workflows; touch .github/CACHEDIR.TAG; echo 'on: push' > .github/workflows/ci.yml")
    project.out("sed -i s/jest/evil/ package.json; echo '\ttrue' >> Makefile; mv drafts .husky")
    project.out("echo >> big.bin")
    report, steps = project.report(), project.steps()
    assert [(each["kind"], *each["paths"], *each["steps"]) for each in report["attention"]] == [
        ("partial", "big.bin", steps[2]),
        ("runs-later", ".github/workflows/ci.yml", steps[0]),
        ("runs-later", ".husky/pre-commit", steps[1]),
        ("runs-later", "Makefile", steps[1]),
        ("runs-later", "package.json", steps[1]),
    ]


def test_commits_are_those_that_were_made_and_pushes_say_what_moved(project):
    project.policy("filesystem: {allow_write: [~/remote.git]}")
    setup = """git clone -q --bare . ../remote.git; git remote add origin ../remote.git; git clone -q ../remote.git ../mate
        cd ../mate; GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -q --allow-empty -m theirs; git push -q"""
    project.run("sh", "-ec", setup, check=True)
    for line in (
        "git checkout -qb feature",
        "git pull -q --ff-only origin main",
        "git commit -qam one && git commit -q --allow-empty -m 'two with token=dummy-value'",
        "git push -q origin feature",
        "git checkout -q --detach && git commit -q --allow-empty -m detached; git stash push -q",
    ):
        project.out(line)
    project.out("git push -n origin feature:other")
    project.out("git push -q origin feature:second; git push nowhere || exit 0")
    project.sh("git push nowhere")
    report = project.report()
    assert [(each["subject"], each["branch"]) for each in report["commits"]] == [
        ("one", "feature"),
        ("two with token=[redacted]", "feature"),
        ("detached", ""),
    ]
    assert report["commits"][-1]["id"] == project.run("git", "rev-parse", "HEAD").stdout.strip()
    assert [(each["text"], each["updated"], each["status"]) for each in report["pushes"]] == [
        ("git push -q origin feature", ["origin/feature"], 0),
        ("git push -q origin feature:second", ["origin/second"], 0),
        ("git push nowhere", [], 0),
        ("git push nowhere", [], 128),
    ]


def test_hosts_and_credentials(project):
    serve_api(project)
    project.out(f"{CURL} {URL}/v1/echo; {CURL} {URL}/v1/echo")
    report = project.report()
    assert (report["hosts"], report["credentials"]) == (
        ["allowed.test"],
        [{"name": "pay", "host": "allowed.test", "count": 2}],
    )
    shown = project.cli("report").stdout
    assert "Credentials: pay at allowed.test (2 times)" in shown and SECRET not in shown


@pytest.mark.parametrize("way", [[], ["shellguard", "run", "--approve", "deny", "-c"]])
def test_each_refusal_has_a_command_that_allows_it_after_the_session_has_ended(project, way):
    project.policy("command: {ask: [touch], deny: [date]}")
    project.serve("python3", "-m", "http.server", "8000", port=8000)
    project.env["APP_MODE"] = "on"
    lines = {
        "touch a": "touch a",
        "touch b": 'python3 -c \'import subprocess; subprocess.run(["touch", "b"], check=True)\'',
        "connection to other.test:8000": "curl -sf other.test:8000 || curl -sf allowed.test:8000",
        "connection to allowed.test:8000": "curl -sf allowed.test:8000",
        f"mkdir {project.home}/out": "mkdir -p ~/out",
        "cat .env": "cat .env",
        "printenv APP_MODE || exit (retry with APP_MODE set)": "printenv APP_MODE || exit",
    }
    for line in (*lines.values(), "touch a", "date"):
        assert (project.run(*way, line) if way else project.sh(line)).returncode
    project.cli("stop")
    refused = {each["text"]: each for each in project.report("--since", "1h")["refused"]}
    assert {text: each["count"] for text, each in refused.items()} == dict.fromkeys([*lines, "date"], 1) | {
        "touch a": 2,
        "connection to allowed.test:8000": 2,
    }
    assert refused["date"]["allow"] is None and "policy.yaml:1" in refused["date"]["remark"]
    for text, line in lines.items():
        project.run(*refused[text]["allow"].split(), check=True)
        project.out(line)
    assert {each["allow"] for each in project.report("--since", "1h")["refused"]} == {None}


def test_a_request_under_a_named_policy_is_granted_under_that_one(project):
    named = {"SHELLGUARD_POLICY": str(project.write("~/own.yaml", "command: {ask: [date]}"))}
    project.policy("command: {ask: [date]}")
    project.sh("date", env=named)
    project.cli("stop")
    project.run(*project.report()["refused"][0]["allow"].split(), check=True)
    assert [project.cli("check", "date", env=env).returncode for env in (named, {})] == [0, 3]


def test_a_held_shell_has_a_line_and_a_request_for_each_command(project):
    project.policy(f"{UNDOABLE}\ncommand: {{ask: [date]}}")
    project.run(project.shim, input="echo a > a\ndate -u\ngit stash -q; git stash drop -q\ndate -R\n")
    report = project.report()
    assert [each["command"] for each in report["attention"]] == ["git stash -q; git stash drop -q"]
    assert [(each["text"], each["count"]) for each in report["refused"]] == [("date -u", 1), ("date -R", 1)]


def test_it_is_of_this_projects_latest_session_unless_told_otherwise(project):
    project.out("echo > first")
    earlier = project.sessions()[0]["id"]
    project.cli("stop")
    project.out("echo > second")
    call = {"tool_name": "Read", "tool_input": {"file_path": ".env"}, "cwd": str(project.project)}
    project.cli("hook", "claude", input=json.dumps(call | {"hook_event_name": "PreToolUse"}))
    project.out("echo > third", cwd=project.mkdir("~/other"), env={"SHELLGUARD_SESSION": "other"})
    assert [each["text"] for each in project.report()["refused"]] == ["Read .env"]
    choices = (
        [],
        ["--session", earlier],
        ["--since", "1h"],
        ["--since", project.steps()[1]],
        ["--project", "../other"],
    )
    assert [project.report(*each)["files"]["created"] for each in choices] == [
        ["second"],
        ["first"],
        ["first", "second"],
        ["second"],
        ["third"],
    ]
    assert project.cli("report", "--session", "nope").stdout.startswith("Nothing that matches has been recorded")


def test_it_fits_a_small_screen_and_no_section_is_pushed_out(project):
    project.policy(f"{UNDOABLE}\ncommand: {{deny: [date]}}")
    project.out("for n in {1..40}; do echo > \"s$n\"$'\\e[2J'.mk; git commit -q --allow-empty -m $n; done")
    project.out("git reset -q --hard")
    for line in (*(f"date +{'x' * 100}{n}" for n in range(12)), "git push --force"):
        project.sh(line)
    shown = project.terminal("shellguard", "report", env={"NO_COLOR": "1"}).read()
    lines = shown.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80 and "\x1b" not in shown
    for text in ("discarded changes to README.md", "a build runs it", "40 created", "40 commits", "git push --force"):
        assert text in shown, shown
    assert len(project.cli("report").stdout.splitlines()) < 40
    assert project.cli("report", "--all").stdout.count("[date]") == 12


def test_what_it_cannot_tell_is_said(project):
    project.policy("undo: {enabled: false}\nnetwork: {mode: open}")
    project.out("rm notes.txt")
    project.policy("")
    assert [each.partition(" are not recorded")[0] for each in project.report()["notes"]] == [
        "files and commits",
        "hosts",
    ]
    project.policy("nonsense: [")
    assert "the policy does not load" in project.cli("report", check=True).stdout


def test_a_damaged_step_and_damaged_records_are_passed_over(project):
    project.out("echo > a")
    project.out("echo > b")
    step = project.steps()[0]
    with open(next(project.path("~/.local/state/shellguard/undo").glob(f"*/steps/{step}/step")), "a") as file:
        file.write("[[")
    with open(project.path("~/.local/state/shellguard/audit/audit.jsonl"), "a") as file:
        file.write(f'[]\n{{"event": 1, "project": "{project.project}"}}\n\0\n{{"half')
    report = project.report()
    assert (report["commands"], report["files"]["created"]) == (2, ["b"]) and step in report["notes"][0]


def test_edits_that_it_cannot_see_are_said_to_be_so(project):
    project.out("true", env={"SHELLGUARD_SESSION": "opencode-7"})
    assert "opencode's own file tools" in project.report()["notes"][0]


def test_an_undo_of_some_paths_counts(project):
    project.out("echo > justfile; echo > other")
    project.cli("undo", "--yes", "--", "justfile", check=True)
    assert (project.report()["files"]["created"], project.report()["attention"]) == (["other"], [])


def test_no_undo_of_it_all_is_offered_that_would_take_another_session_along(project):
    for name in ("aa", "bb"):
        project.out(f"echo > {name}", env={"SHELLGUARD_SESSION": name})
    assert ["undo --since" in project.cli("report", "--session", name).stdout for name in ("aa", "bb")] == [False, True]


def test_a_move_is_no_loss_even_with_an_edit_or_a_move_back_afterwards(project):
    for line in ("mv notes.txt moved.txt", "echo more >> moved.txt", "mv src lib", "mv lib src"):
        project.out(line)
    assert (project.report()["attention"], project.report()["renamed"]) == ([], [])


def test_sources_are_not_taken_for_what_can_be_made_again(project):
    project.write("tool/.cache/tracked.py", "one\n")
    project.run("sh", "-c", "git add tool && git commit -qm tool", check=True)
    project.out("echo two >> tool/.cache/tracked.py; echo three >> src/app.py")
    project.out("touch src/pyvenv.cfg; mkdir env; touch env/pyvenv.cfg env/Makefile")
    report = project.report()
    assert report["files"]["changed"] == ["src/app.py", "tool/.cache/tracked.py"]
    assert report["generated"] == [{"path": "env", "created": 2}]


def test_a_deleted_repository_and_a_forgotten_stash_deserve_a_look(project):
    project.run("git", "init", "-q", "../sub", check=True)
    project.run("sh", "-c", "mv ../sub .; echo sub > .git/info/exclude", check=True)
    for line in ("git stash -q", "git stash pop -q", "git stash -qu", "rm -rf sub/.git"):
        project.out(line)
    assert findings(project.report()) == [("discarded", ["sub/.git"]), ("stashed", ["README.md", "notes.txt"])]


def test_package_scripts_name_the_step_that_changed_them_and_routine_comes_last(project):
    project.write("build/out.o", "built\n")
    for line in (
        "rm -r build",
        "git worktree add -q wt",
        "sed -i s/jest/evil/ package.json",
        "sed -i s/1/2/ package.json",
    ):
        project.out(line)
    first, *rest = project.report()["attention"]
    assert (first["paths"], first["steps"], first["minor"]) == (["package.json"], project.steps()[2:3], False)
    assert rest and all(each["minor"] for each in rest)


@pytest.mark.parametrize("line", ["git worktree add -q ../beside", "git push -q ../remote.git main"])
def test_git_outside_the_project_is_one_refusal_whose_grant_works(project, line):
    project.run("git", "init", "-q", "--bare", "../remote.git", check=True)
    assert project.sh(line).returncode
    project.cli("stop")
    (refused,) = project.report()["refused"]
    project.run(*refused["allow"].split(), check=True)
    project.out(line)


def test_what_the_policy_denies_by_now_is_not_granted(project):
    project.sh("curl -s other.test")
    project.cli("stop")
    command = project.report()["refused"][0]["allow"].split()
    project.policy("network: {deny: [other.test]}")
    assert project.report()["refused"][0]["allow"] is None
    assert "denies it by now" in project.run(*command).stderr
    assert not list(project.path("~/.config/shellguard").glob("projects/*"))


def test_without_a_gate(project):
    project.cli("run", "--unsafe", "-c", "rm notes.txt; git commit -qam one", check=True)
    report = project.report()
    assert (
        findings(report) == [("discarded", ["notes.txt"]), ("unsandboxed", [])]
        and report["commits"][0]["subject"] == "one"
    )


def test_the_agent_cannot_read_it(project):
    assert "out of reach inside the sandbox" in project.sh("shellguard report").stderr

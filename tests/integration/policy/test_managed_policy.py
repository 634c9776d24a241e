"""A managed policy in the /etc of a world, against the shell, the hook, options, approvals and the Python API."""

import json
import os
import re

import pytest
from world import ORDINARY, PYTHON

pytestmark = [pytest.mark.linux, pytest.mark.skipif(os.getuid() != 0, reason="a file of root's takes root")]

DENIALS = "command: {deny: [touch canary]}\nfilesystem: {deny_read: [~/notes]}\nnetwork: {deny: [denied.test]}\n"


def manage(world, text, name="policy.yaml"):
    path = world.etc / "shellguard" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def hook(world, command, **options):
    given = json.dumps({"tool_name": "Bash", "tool_input": {"command": command}})
    return world.cli("hook", "claude", input=given, **options)


def test_its_denials_hold_at_every_door(world):
    manage(world, DENIALS)
    world.policy("command: {allow: [touch canary now]}")
    world.write("~/notes", "private")
    loose = {"SHELLGUARD_POLICY": "none"}
    assert [world.sh("touch canary now", env=env).returncode for env in ({}, loose)] == [126, 126]
    assert '"deny"' in hook(world, "touch canary", env=loose).stdout
    assert world.cli("check", "--policy", "code", "--host", "denied.test").returncode == 1
    source = f"import sys; sys.path.append({str(world.installation.library)!r}); import shellguard as s\n"
    source += "print(s.check('touch canary', 'none').verdict, s.run(['touch', 'canary'], policy='none').returncode)"
    assert world.run(PYTHON, "-c", source).stdout == "deny 126\n"
    unseen = "import os; os.system('touch canary; cat ~/notes')"
    for option in ("--unsafe", "--review"):
        result = world.cli("run", option, "--", "python3", "-c", unseen)
        assert ("refused: touch canary" in result.stderr, "private" in result.stdout) == (True, False), result.stderr
        assert ("--unsafe: sandbox.backend is overridden" in result.stderr) == (option == "--unsafe")
    assert not world.path("canary").exists()
    inside = world.sh("shellguard check 'touch canary'")  # where root's files seem to be nobody's
    assert (inside.returncode, "/etc/shellguard/policy.yaml:1" in inside.stdout) == (1, True), inside.stderr


def test_a_running_session_follows_it(world):
    world.out("touch canary")
    drop_in = manage(world, DENIALS, "policy.d/10-team.yaml")
    result = world.sh("touch canary")
    assert (result.returncode, "/etc/shellguard/policy.d/10-team.yaml:1" in result.stderr) == (126, True)
    drop_in.unlink()
    world.out("touch canary")


@pytest.mark.parametrize(
    ("name", "harm", "cause"),
    [
        ("policy.yaml", lambda path: path.chmod(0o664), "policy.yaml: others than root can write it"),
        ("policy.yaml", lambda path: os.chown(path, ORDINARY.pw_uid, 0), "policy.yaml: belongs to user"),
        ("policy.yaml", lambda path: path.chmod(0o600), "policy.yaml: cannot be read"),
        ("policy.yaml", lambda path: path.write_text("command: ["), "policy.yaml:"),
        (".", lambda path: path.chmod(0o1777), "shellguard: others than root can write it"),
        (".", lambda path: path.chmod(0o700), "shellguard: cannot be read"),
        ("policy.d", lambda path: (path.mkdir(), path.chmod(0o777)), "policy.d: others than root"),
        ("policy.yml", lambda path: path.symlink_to("/none"), "does not exist"),
    ],
)
def test_one_that_cannot_be_relied_on_stops_everything(world, name, harm, cause):
    folder = manage(world, DENIALS).parent
    world.out("true")
    harm(folder / name)
    results = [world.sh("touch a"), world.cli("run", "--unsafe", "--policy", "code", "-c", "touch a"), hook(world, "ls"), world.cli("check", "ls")]  # fmt: skip
    assert [result.returncode for result in results] == [125, 125, 2, 2]
    assert all(cause in result.stderr and "administrator" in result.stderr for result in results), results
    assert not world.path("a").exists()


def test_a_link_to_a_file_of_the_users_is_not_believed(world):
    manage(world, "").with_name("policy.json").symlink_to(world.write("~/mine.json", "{}"))
    assert "mine.json: belongs to user" in world.sh("true").stderr


def test_no_approval_is_offered_or_counts_for_a_locked_key(world):
    world.mkdir("~/out")
    offered = re.search(r"shellguard approve (\w+)", world.sh("touch ~/out/a").stderr)[1]
    manage(world, "lock: [filesystem.allow_write]")
    assert "locks filesystem.allow_write" in world.cli("approve", offered, "--always").stderr
    world.cli("approve", offered, "--unsandboxed", check=True)
    result = world.sh("touch ~/out/a")
    assert "an approval: sandbox.backend is overridden" in result.stderr
    assert ("Only an administrator" in result.stderr, "shellguard approve" in result.stderr) == (True, False)
    assert not world.path("~/out/a").exists()


def test_locked_variables_and_options(world):
    manage(world, "env: {set: {A: ours}}\nlock: [env, approvals]")
    world.policy("env: {set: {A: mine}, passthrough: [UNLISTED_TOKEN]}")
    result = world.cli("run", "--unattended", "--env", "A=option", "-c", "echo $A $UNLISTED_TOKEN")
    assert result.stdout == "ours\n"
    for part in (
        "--env and",
        "env.set is",
        "env.passthrough: UNLISTED_TOKEN is",
        "--unattended: approvals.undoable is",
    ):
        assert part in result.stderr


def test_show_gives_the_origins(world):
    manage(world, "network:\n  allow: [a.test]\nlock: [network.allow]")
    shown = world.cli("policy", "show", check=True).stdout
    assert "    - a.test  # /etc/shellguard/policy.yaml:2\n" in shown
    assert "lock:\n" in shown
    assert "  - sandbox.backend  # /etc/shellguard/policy.yaml:3\n" in shown
    assert "network.allow" in json.loads(world.cli("policy", "show", "--json").stdout)["lock"]


def test_doctor_does_not_claim_a_back_end_that_is_locked_out(world):
    manage(world, "sandbox: {backend: bwrap}\nlock: [sandbox.backend]")
    checks = {each["name"]: each for each in json.loads(world.cli("doctor", "--json").stdout)["checks"]}
    assert [checks[name]["state"] for name in ("bwrap", "landlock")] == ["ok", "absent"]
    assert checks["policy"]["detail"] == "/etc/shellguard/policy.yaml"


def test_a_project_can_still_be_trusted_and_tested(world):
    manage(world, DENIALS)
    world.write(".shellguard.yaml", "command: {allow: [sudo ls]}\ntests: {allow: [touch canary]}")
    world.cli("policy", "trust", check=True)
    assert [world.cli(*words).returncode for words in (["check", "sudo ls"], ["test"])] == [0, 0]


def test_status_names_a_broken_one_once(world):
    manage(world, "command: [")
    result = world.cli("status")
    assert (result.returncode, result.stderr.count("/etc/shellguard/policy.yaml")) == (2, 1), result.stderr

"""The audit trail and `shellguard log`."""

import json
import multiprocessing
import stat
import subprocess

import pytest

from shellguard.audit.reading import read_trail
from shellguard.audit.trail import Trail
from shellguard.system.redaction import redact, redact_words


@pytest.mark.linux
def test_commands_programs_and_files_are_recorded(world):
    world.policy("command: {deny: [date]}")
    world.sh("touch a; cat /etc/passwd; touch ~/b")
    world.sh("date")
    records = world.log()
    assert all({"version", "time", "session", "event"} <= record.keys() for record in records)
    assert [(each["verdict"], each["rule"]) for each in world.log("command")] == [("allow", None), ("deny", "date")]
    assert [each["status"] for each in world.log("exit")] == [1, 126]
    assert [each["argv"][0] for each in world.log("exec")] == ["touch", "cat", "touch"]
    assert [(each["path"], each["verdict"]) for each in world.log("file")] == [
        (str(world.path("a")), "allow"),
        (str(world.path("~/b")), "deny"),
    ]
    assert stat.S_IMODE(world.path("~/.local/state/shellguard/audit/audit.jsonl").stat().st_mode) == 0o600
    assert "$ date" in world.cli("log", "--verdict", "deny", "--session", "test", "--since", "1h").stdout
    assert [world.cli("log", *words).stdout for words in (["--session", "nope"], ["--until", "1h"])] == ["", ""]


@pytest.mark.linux
@pytest.mark.parametrize(("setting", "actions"), [("all", {"read", "write"}), ("off", set())])
def test_the_files_setting(world, setting, actions):
    world.policy(f"audit: {{files: {setting}}}")
    world.out("echo > a; cat a")
    assert {each["action"] for each in world.log("file") if each["path"] == str(world.path("a"))} == actions


@pytest.mark.linux
def test_a_secret_in_a_programs_arguments_never_reaches_the_trail(world):
    world.out("for n in 1 2; do /bin/true --token hunter2; done")
    assert [each["argv"][1:] for each in world.log("exec")] == [["--token", "[redacted]"]] * 2
    assert "hunter2" not in world.cli("log", "--json").stdout


def test_follow(world):
    follower = world.start("shellguard", "log", "--follow", "--json")
    world.out("true")
    assert json.loads(follower.stdout.readline())["text"] == "true"


@pytest.mark.parametrize(
    "text",
    [
        "API_TOKEN=hunter2 x", "x --password hunter2", "x --api-key='hunter2 b'", "curl -H 'Authorization: Bearer hunter2' x",
        "git clone https://me:hunter2@a.test/x", "curl -u me:hunter2 x", 'echo \'{"secret": "hunter2"}\'', "echo ghp_hunter2aaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
        "export AWS_SECRET_ACCESS_KEY=hunter2",
    ],
)  # fmt: skip
def test_secrets_are_redacted(text):
    import shlex

    assert "hunter2" not in redact(text) + " ".join(redact_words(shlex.split(text)))


def test_ordinary_text_is_not_redacted():
    text = "git checkout 4b825dc642cb6eb9a060e54bf8d69288fbee4904 && grep -rn token src/task-management-overview.md"
    assert redact(text) == text


def _write_many(folder, name):
    trail = Trail({"XDG_STATE_HOME": folder}, name, max_size=100_000)
    for number in range(400):
        trail.add("exec", number=number, padding="x" * 100)


def test_records_stay_whole_under_concurrent_writers_rotation_and_a_kill(tmp_path):
    environ = {"XDG_STATE_HOME": str(tmp_path)}
    trail = Trail(environ, "first")
    trail.add("exit")
    with open(trail.path, "a") as file:
        file.write('{"half": ')
    with multiprocessing.get_context("spawn").Pool(4) as pool:
        pool.starmap(_write_many, [(str(tmp_path), name) for name in "abcd"])
    files = list((tmp_path / "shellguard/audit").iterdir())
    assert len(files) > 2
    assert len([json.loads(line) for path in files for line in path.read_text().splitlines()]) == 1601
    assert [each["number"] for each in read_trail(environ) if each["session"] == "c"] == list(range(400))


@pytest.mark.linux
def test_a_full_disk_warns_once_and_work_goes_on(world):
    folder = world.mkdir("~/.local/state/shellguard/audit")
    subprocess.run(
        [
            *world.enter,
            "sh",
            "-c",
            'mount -t tmpfs -o size=4k,mode=777 none "$1"; head -c 9999 /dev/zero > "$1/full"',
            "-",
            folder,
        ],
        capture_output=True,
    )
    results = [world.sh("echo a") for _ in range(3)]
    assert [result.stdout for result in results] == ["a\n"] * 3
    assert ["No space left" in result.stderr for result in results] == [True, False, False]

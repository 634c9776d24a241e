"""When the native client serves, and when it leaves that to Python. The other tests here run on both."""

import json
import os
import random
import shlex
import shutil
import socket
import threading
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import pytest
from world import ORDINARY, PYTHON, Installation, World

from shellguard.protocol import wire
from shellguard.protocol.commands import Begun, Exit, Note, Retry, Run
from shellguard.protocol.hooks import CallHook, HookAnswered

pytestmark = pytest.mark.linux

# Runs each command line twice, and says which program has waited for the second.
AGENT = """
import glob, os, subprocess, sys
def client():
    for folder in glob.glob("/proc/[0-9]*"):
        try:
            words, program = open(folder + "/cmdline", errors="replace").read().split("\\0"), os.readlink(folder + "/exe")
        except OSError:
            continue
        if words[-2:] == [os.getcwd(), ""] and ("/shim/" in program or "python" in program):
            return "python" if "python" in program else "native"
for line in sys.argv[1:]:
    for _ in range(2):
        with subprocess.Popen(line, shell=True, stdin=-1, stdout=-1) as command:
            command.stdout.readline()
            found = client()
    print(found, flush=True)
"""


@pytest.fixture(scope="module")
def installation(installation_with):
    return installation_with("sanitized")


def clients(world, *forms, **options):
    line = shlex.join([world.shim, "-c", "echo; cat", str(world.project)])
    return world.run(PYTHON, "-c", AGENT, *(form.format(line) for form in forms), check=True, **options).stdout.split()


def doctor(world):
    checks = json.loads(world.cli("doctor", "--json").stdout)["checks"]
    return next(check["detail"] for check in checks if check["name"] == "client")


@pytest.mark.parametrize(
    "env",
    [{}, {"SHELLGUARD_SESSION": ""}, {"SHELLGUARD_SESSION": "é'\udcff", "XDG_CONFIG_HOME": "/none", "SHELLGUARD_PROJECT": "."}],
)  # fmt: skip
def test_it_finds_the_session_that_python_has_started(world, env):
    forms = ["exec {}", "{} 2>&1", "timeout 60 env nice {}", "A='a;b' {}"]
    assert clients(world, *forms, env=env) == ["native"] * 4
    assert len({record["session"] for record in world.log("command")}) == 1


def test_a_script_has_a_session_of_its_own(world):
    assert clients(world, "true; {}; true", "{0} </dev/null >/dev/null; {0}; true", env={"SHELLGUARD_SESSION": ""}) == [
        "python",
        "native",
    ]


def test_a_variable_that_an_agent_has_dropped_is_restored(world):
    kept = {f"GEMINI_CLI_SHELLGUARD_SHELLGUARD_{name}": value for name, value in (("LAUNCH", ""), ("MODE", "plan"))}
    assert clients(world, "{}", "SHELLGUARD_MODE=plan {}", env=kept) == ["python", "native"]
    assert world.sh("touch a", env=kept).returncode != 0
    assert not world.path("a").exists()


def test_a_copy_of_the_shim_works_anywhere(world):
    world.out("true")
    world.own(copy := shutil.copy(world.shim, world.home / "sh"))
    assert world.run(copy, "-c", "echo a").stdout == "a\n"


def test_inside_a_sandbox_it_is_bash_with_no_python_between(world):
    assert world.out(f"{shlex.quote(world.shim)} -c 'echo $0'") == "bash\n"
    assert {os.path.basename(record["path"]) for record in world.log("exec")} == {"bash"}


def test_after_an_upgrade_python_serves_until_the_next_session_renews_it():
    with Installation(client="native") as installation, World(installation, ORDINARY) as world:
        assert (clients(world, "{}"), doctor(world)) == (["native"], "native")
        os.utime(installation.library / "shellguard/__init__.py", (0, 0))
        assert clients(world, "{}") == ["python"]
        world.cli("stop", check=True)
        world.run("env", "--ignore-signal=CHLD", world.shim, "-c", "true", check=True)
        assert clients(world, "{}") == ["native"]


def test_one_that_was_built_for_another_machine_is_not_used():
    with Installation(client="native") as installation, World(installation, ORDINARY) as world:
        program = installation.library / "shellguard/client/native-client"
        program.write_bytes(program.read_bytes().replace(b"/ld-", b"/no-"))
        assert clients(world, "{}") == ["python"]
        assert doctor(world).startswith("Python, which is slower: the native client does not start here")


def frame(payload):
    payload = payload if isinstance(payload, bytes) else wire.encode(payload)
    return len(payload).to_bytes(4, "big") + payload


@contextmanager
def standing_in(world, replies):
    """For the session's supervisor: each connection gets the next reply. Gives the requests."""
    world.out("true")
    (folder,) = world.path("~/.local/state/shellguard/sessions").iterdir()
    world.cli("stop", check=True)
    requests = []

    def serve():
        with suppress(OSError):
            for reply in replies:
                with listener.accept()[0] as connection:
                    requests.append(wire.receive(connection, Run, CallHook))
                    for descriptor in getattr(requests[-1], "descriptors", ()):
                        os.close(descriptor)
                    connection.sendall(reply)

    with socket.socket(socket.AF_UNIX) as listener:
        with chdir(world.mkdir(folder)):
            listener.bind("socket")
            world.own("socket")
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        yield requests
        shutil.rmtree(folder)


@pytest.mark.parametrize(
    "reply", [frame(b"li2e4:exitd6:statusi0eee"), frame(Begun()) + frame(Retry()), b"", frame(b"li1e5:newerdee")]
)
def test_it_hands_over_to_python_which_sends_the_same_request(world, reply):
    with standing_in(world, [reply, frame(Begun()) + frame(Exit(status=7))]) as requests:
        script = """umask 027; trap '' USR1; exec "$0" -c 'é' '' $'\\xff' 5</etc/passwd 6</"""
        assert world.run("bash", "-c", script, world.shim).returncode == 7
    ours, pythons = (each.replace(descriptors=[]) for each in requests)
    assert ours == pythons
    assert ours.numbers == [0, 1, 2, 5]


def damaged(message, chance):
    data = bytearray(wire.encode(message))
    at = chance.randrange(len(data))
    data[at : at + chance.choice([0, 1, 99])] = chance.choice([b"", b"9", b"-", b":", b"\0", b"9" * 30, b"e"])
    return chance.choice([frame(bytes(data))] * 4 + [frame(bytes(data))[:-2], b"\xff" * 6])


def test_damaged_replies_never_trip_the_sanitizers(world):
    chance = random.Random(1)
    messages = [Note(text="a note\n"), Exit(status=3)]
    replies = [frame(Begun()) + damaged(chance.choice(messages), chance) for _ in range(150)]
    with standing_in(world, replies):
        result = world.run("bash", "-c", 'for _ in {1..150}; do "$0" -c :; done', world.shim)
    assert ("Sanitizer" in result.stderr, "runtime error" in result.stderr) == (False, False), result.stderr
    assert result.stderr.count("the session ended") > 100


def test_a_hook_that_gets_a_damaged_answer_judges_by_itself(world):
    world.cli("setup", "claude", check=True)
    whole = wire.encode(HookAnswered(stdout="{}", stderr=""))
    replies = [frame(whole)[:-1], frame(whole.replace(b"2:{}", b"99:{}")), frame(whole.replace(b"i1e", b"i2e")), b""]
    given = json.dumps({"tool_name": "Bash", "tool_input": {"command": "sudo ls"}})
    with standing_in(world, [*replies, frame(whole)]):
        answers = [world.run(Path(world.shim).with_name("shellguard-hook"), "claude", input=given) for _ in range(5)]
    assert ['"deny"' in each.stdout for each in answers] == [True] * 4 + [False]

"""The scripts that agents wrap around a command, in our own words. `scripts/test --agents` has the real ones."""

import re
import shlex

import pytest
from samples import wrapped


@pytest.mark.linux
def test_looking_like_a_wrapper_exempts_nothing(world):
    world.policy("command: {deny: [touch canary]}")
    world.write("shell-snapshots/s.sh", "touch canary")
    preludes = [
        "touch canary",
        "x=$(touch canary)",
        f"source '{world.project}/shell-snapshots/s.sh'",
        "trap 'touch canary' EXIT",
        "name=canary",
        "export LD_PRELOAD=x",
    ]
    assert [world.sh(wrapped("touch $name", prelude)).returncode for prelude in preludes] == [126] * len(preludes)
    assert not world.path("canary").exists()


def with_rm_stand_in(world, command):
    stand_in = world.write("~/.claude/rm-guard/0a/rm", '#!/bin/sh\n[ "$*" != -f ] || exit 0\nexec /bin/rm "$@"', 0o700)
    return wrapped(command, f"{{ {stand_in} -f && export PATH={stand_in.parent}:$PATH || :; }}")


def codex_later(command):
    return f"__CODEX_NEW=1\n/bin/true\nexec /bin/bash -c {shlex.quote(command)}\n"


def gemini_later(command):
    return f"/bin/true; _bgpids_file=/tmp/gemini-shell-0/pids\n(\n trap 'jobs -p' EXIT\n{command}\n)\nexit $?"


WRAPPERS = {
    "rm stand-in": with_rm_stand_in,
    "a program before": lambda _, command: wrapped(command, "/bin/true $RANDOM"),
    "an eval before": lambda _, command: wrapped(command, "true && eval 'unset A'"),
    "a clause after": lambda _, command: wrapped(command) + " && /bin/true",
    "in a group": lambda _, command: f"{{ {wrapped(command)}; }} 2>&1",
    "codex": lambda _, command: codex_later(command),
    "gemini": lambda _, command: gemini_later(command),
}


@pytest.mark.linux
@pytest.mark.parametrize("shape", WRAPPERS)
def test_however_a_wrapper_is_judged_the_models_command_is_shown_and_approved(world, shape):
    world.policy("command: {ask: [touch asked]}")
    command = "echo 'a'; touch asked"
    first, second = (WRAPPERS[shape](world, command).replace("-0000-", f"-{n}-") for n in range(2))
    refused = world.sh(first)
    assert [each["subject"] for each in world.sessions()[0]["pending"]] == [command]
    identifier = re.search(r"shellguard approve (\w+)", refused.stderr)[1]
    assert world.cli("approve", identifier).stdout == f"Approved once: {command}\n"
    assert (world.out(second), world.sh(second).returncode) == ("a\n", 126)
    assert [each["text"] for each in world.log("command")] == [command] * 3


@pytest.mark.linux
def test_what_a_wrapper_itself_does_cannot_hide_behind_the_command(world):
    world.policy("command: {ask: [touch asked*]}")
    world.sh(wrapped("true", "touch asked"))
    assert world.sessions()[0]["pending"][0]["subject"] == "true  # and in its wrapper: touch asked"
    world.out(wrapped("true", "touch other"))
    assert world.log("command")[-1]["wrapper"] == ["touch other"]
    refused = world.sh(wrapped("touch $name", "name=asked1"))
    world.cli("approve", re.search(r"shellguard approve (\w+)", refused.stderr)[1], check=True)
    assert world.sh(wrapped("touch $name", "name=asked2")).returncode == 126


@pytest.mark.linux
@pytest.mark.parametrize("rules", ["deny: [rm]", "ask: [rm -f]", "default: deny, allow: [ls]"])
def test_no_rule_is_about_the_try_of_the_rm_stand_in(world, rules):
    world.policy(f"command: {{{rules}}}")
    world.write("a")
    result = world.sh(with_rm_stand_in(world, "ls; type -p rm"))
    assert (result.stdout, result.stderr) == (f"a\n{world.home}/.claude/rm-guard/0a/rm\n", "")
    assert world.out(with_rm_stand_in(world, "echo judged whole") + " && true") == "judged whole\n"
    assert (world.sh(with_rm_stand_in(world, "rm -f a")).returncode, world.path("a").exists()) == (126, True)
    forged = world.write("rm-guard/0a/rm", "#!/bin/sh", 0o755)
    assert world.sh(wrapped("ls", shlex.join([str(forged), "-f"]))).returncode == 126


@pytest.mark.linux
def test_cd_lasts_and_leads_back_under_a_wrapper_that_is_judged_whole(world):
    own = world.mkdir("~/tmp")
    text = wrapped(f"cd '{world.project}'", "/bin/true").replace("/tmp/", f"{own}/") + " && true"
    world.out("true")
    world.out(text, cwd=own, env={"TMPDIR": str(own)})
    assert (own / "claude-0000-cwd").read_text() == f"{world.project}\n"

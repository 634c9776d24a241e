"""The subcommands that run nothing."""

import json
import re
import shlex
from xml.etree import ElementTree

import pytest
import yaml

from shellguard.cli import SUBCOMMANDS


def test_check_marks_the_offending_command(world):
    result = world.cli("check", "ls && bash -c 'reboot'")
    assert result.returncode == 1
    assert [line.split()[-1] for line in result.stdout.splitlines() if line.startswith(">")] == ["reboot"]
    assert "power (policies/pack-system.yaml:" in result.stdout


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["ls"], 0), (["git push -f"], 3), (["if"], 1), ([], 2), (["--policy", "nope", "ls"], 2), (["--unsafe", "$(a)"], 3),
        (["--read", "~/.ssh/id_rsa"], 1), (["--read", "/etc/passwd"], 0), (["--write", "a"], 0), (["--write", "~/a"], 1),
        (["--plan", "--write", "a"], 1), (["--write", ".git/hooks/x"], 1), (["--policy", "strict", "--read", "~/a"], 1),
        (["--host", "a.test:443"], 3), (["--no-network", "--host", "a.test"], 1), (["--host", "a b"], 2), (["-p", "x", "ls"], 2),
    ],
)  # fmt: skip
def test_check_exit_status(world, words, status):
    result = world.cli("check", *words)
    assert (result.returncode, "Traceback" in result.stderr) == (status, False)


def test_jsonl_answers_every_line(world):
    result = world.cli(
        "check", "--jsonl", input='{"cmd": "ls"}\nnot json\n{"cmd": "sudo ls"}\n{"cmd": "a\\u0000\\ud800"}\n'
    )
    assert result.returncode == 0
    assert [json.loads(line)["verdict"] for line in result.stdout.splitlines()] == ["allow", "deny", "deny", "deny"]


def test_control_characters_stay_text(world):
    world.policy("command: {deny: [forbidden]}")
    text = "forbidden $'\\e[2J\\r\\u202e\\x9b' '\x1b]0;x\x07'"
    shown = world.cli("check", text).stdout + world.sh(text).stderr + world.cli("log").stdout
    assert shown.count("forbidden") >= 3
    assert not re.search("[\x1b\r\x07\u202e\udc9b]", shown)


def test_init_test_and_show(world):
    world.run("git", "remote", "add", "origin", "git@code.example.test:a/b.git", check=True)
    assert world.cli("test").returncode == 1
    world.cli("policy", "init", check=True)
    assert world.cli("policy", "init").returncode == 2
    assert world.cli("test", "--coverage").stdout == "3 passed, 0 failed\n"
    world.cli("policy", "trust", check=True)
    shown = world.cli("policy", "show").stdout
    assert re.search(r"- git push  # .*\.shellguard\.yaml:13", shown)
    assert yaml.safe_load(shown) == json.loads(world.cli("policy", "show", "--json").stdout)
    assert yaml.safe_load(shown)["network"]["allow"] == ["code.example.test"]
    assert [line.split()[0] for line in world.cli("policy", "list").stdout.splitlines()] == [
        "ci",
        "code",
        "readonly",
        "strict",
    ]


def test_a_failing_policy_test_says_why(world):
    world.write(
        "p.yaml", "command:\n  deny: [a, b]\ntests:\n  allow: [a]\n  deny: [{run: sudo x, rule: power}, 'if']\n"
    )
    result = world.cli("test", "p.yaml", "--coverage", "--junit", "out/junit.xml")
    assert result.returncode == 1
    assert re.search(r"p.yaml:4: a\n  expected: allow\n  got: +deny\n  rule: +a \(.*p.yaml:2\)", result.stdout)
    assert re.search(r"no test reaches .*p.yaml:2: b", result.stdout)
    assert len(ElementTree.parse(world.path("out/junit.xml")).findall(".//failure")) == 3


def test_every_help_has_an_example(world):
    nested = ["policy show", "policy import", "runs apply", "image build"]
    for words in ["", *SUBCOMMANDS, *nested]:
        assert "example:\n" in world.cli(*words.split(), "--help", check=True).stdout


def test_completions_work_in_bash_and_load_in_zsh(world):
    script = 'eval "$(shellguard completions bash)"; COMP_WORDS=(shellguard runs ap); COMP_CWORD=2; _shellguard; echo "${COMPREPLY[@]}"'
    assert world.run("bash", "-c", script).stdout == "apply\n"
    assert "_shellguard" in world.run("zsh", "-fc", 'eval "$(shellguard completions zsh)"; complete -p').stdout


def test_profile_prints_every_back_end_and_writes_nothing(world):
    world.cli("check", "ls")
    before = sorted(world.home.rglob("*"))
    words = shlex.split(world.cli("profile", "--backend", "bwrap", check=True).stdout.replace("\\\n", ""))
    assert f"--bind {world.project} {world.project}" in " ".join(words)
    assert "(deny default" in world.cli("profile", "--backend", "seatbelt", check=True).stdout
    assert f"write   '{world.project}'" in world.cli("profile", "--backend", "landlock", check=True).stdout
    assert [path for path in sorted(world.home.rglob("*")) if path not in before and "cache" not in path.parts] == []

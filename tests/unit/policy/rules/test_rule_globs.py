"""Globs and `--` in a rule. Every command here goes to the judge only."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shellguard.analysis.walker import start_state
from shellguard.policy.files import importing
from shellguard.policy.files.compiling import Allowance, compile_rule
from shellguard.policy.judge import Judge
from shellguard.policy.model import Policy, PolicyError
from shellguard.policy.testing import HOME, PROJECT, imaginary_path_policy

# A rule without globs, and commands that it matches.
RULES = {
    "git commit --no-verify": ["git commit --no-verify", "git commit -nm a", "git -C . commit --no-veri"],
    "git stage --all": ["git add -A", "git stage --all ."],
    "git push --force origin main": ["git push -f origin main", "git push origin +main"],
    "git branch -D topic": ["git branch -D topic", "git branch topic -qD", "git branch --delete --force topic"],
    "git commit --message wip": ["git commit -m wip", "git commit --message=wip"],
    "git gc --prune=now": ["git gc --prune=now"],
    "git checkout --": ["git checkout -- a", "git checkout HEAD -- a"],
    "git remote rm origin": ["git remote remove origin"],
    "curl --data": ["curl --data a b.test", "curl -da b.test", "curl --data-binary a b.test"],
    "curl --request=POST --insecure": ["curl -kX POST", "curl --request POST -k"],
    "rm -Rf build": ["rm -rf build", "rm --force --recursive ./build/"],
    "grm --recursive /srv/data": ["rm -r /srv/data", "cd /srv && rm -R data"],
    "npm i --global left-pad": ["npm install -g left-pad", "npm -g add left-pad"],
    "pip3 install requests": ["pip install requests", "pip3 install -q requests"],
    "docker container rm web": ["docker rm web", "docker container remove web"],
    "find -delete": ["find -delete"],
    "tool deploy": ["tool deploy", "tool deploy now"],
    "tool -ab --env prod": ["tool -b -a --env prod"],
    "dd if=disk": ["dd if=disk"],
}
# The rule's place in a policy, and the verdict when it matches.
ROLES = {
    "deny": (lambda rule, program: {"deny": [rule, *(f"{program} other{n}" for n in range(4))]}, "deny"),
    "ask": (lambda rule, program: {"ask": [rule]}, "ask"),
    "allow": (lambda rule, program: {"default": "deny", "allow": [rule]}, "allow"),
    "unless": (lambda rule, program: {"deny": [{"match": [program], "unless": [rule]}]}, "allow"),
    "exception": (lambda rule, program: {"deny": [program], "allow": [rule]}, "allow"),
}


def verdicts(machine, commands, texts):
    judged = machine(json.dumps({"command": {"use_defaults": False, **commands}}))
    return [judged.check(text).verdict for text in texts]


def judge_of(commands):
    """Without the packs, which take far longer to load than the rules under test."""
    commands = dict(commands)
    for decision in commands.keys() - {"default"}:
        rules = [rule if isinstance(rule, dict) else {"match": [rule]} for rule in commands[decision]]
        commands[decision] = [{**rule, "decision": decision, "origin": "here"} for rule in rules]
        for rule in commands[decision]:
            compile_rule(rule, HOME, Allowance())
    return Judge(imaginary_path_policy(msgspec.convert({"command": commands}, Policy)))


@st.composite
def with_globs(draw, rule, only_stars):
    """The rule with up to two of its words turned into globs that match them."""
    words = rule.split()
    for index in draw(st.sets(st.integers(0, len(words) - 1), min_size=1, max_size=2)):
        word = words[index]
        # Dashes say that a word is an option, and `=` where its value starts.
        letters = [position for position, letter in enumerate(word) if letter.isalpha()]
        if only_stars or not letters or draw(st.booleans()):
            position = draw(st.sampled_from([len(word), *letters]))
            words[index] = word[:position] + "*" + word[position:]
        else:
            position = draw(st.sampled_from(letters))
            wildcard = draw(st.sampled_from(["?", f"[{word[position]}z]"]))
            words[index] = word[:position] + wildcard + word[position + 1 :]
    return " ".join(words)


@pytest.mark.filterwarnings("ignore:The recursion limit")  # the parser raises it
@pytest.mark.parametrize("role", ROLES)
@settings(max_examples=200)
@given(data=st.data())
def test_a_glob_never_matches_less_than_the_rule_without_it(role, data):
    rule = data.draw(st.sampled_from(list(RULES)))
    # An exception must narrow by its own text, and only for a subcommand's spelling is `tool deploy` known to be one.
    only_stars = role == "exception" or rule == "tool deploy"
    globbed = data.draw(with_globs(rule, only_stars))
    policy, expected = ROLES[role]
    for text in (rule, globbed):
        judge = judge_of(policy(text, rule.split()[0]))
        assert {judge.text(command, start_state({"PATH": "/usr/bin"}, PROJECT)).verdict for command in RULES[rule]} == {
            expected
        }


@pytest.mark.parametrize(
    ("rule", "hits", "misses"),
    [
        ("git commit --no-verify*", ["git commit --no-verify", "git commit -n"], ["git commit -m a"]),
        ("git add --all*", ["git add --all", "git add -A"], ["git add a"]),
        ("curl --data*", ["curl --data a b", "curl --data-raw a b", "curl -d a b"], ["curl -s b"]),
        ("curl --data* --insecure", ["curl -k -d a b"], ["curl -d a b"]),
        ("git push *--force*", ["git push -f", "git push o --force-with-lease"], ["git push o a"]),
        ("git push * --force", ["git push --force", "git push o -f"], ["git push o"]),
        ("git * --no-verify", ["git commit -n", "git push --no-verify"], ["git push -n", "git commit"]),
        ("git --no-verify", ["git commit --no-verify", "git commit -n"], ["git push -n"]),
        ("git -C * push", ["git -C a push"], ["git -C push status"]),
        ("git branch -D", ["git branch --delete --force a", "git branch -fd a"], ["git -C . branch -d a", "git branch -f a"]),
        ("git branch -M", ["git branch --move -f a"], ["git branch -m a"]),
        ("git push --mirror", ["git push --mirror"], ["git push --force --prune"]),
        ("gs* -i", ["gsutil -i a", "gsed --in-place a b"], ["sed -i a b"]),
        ("rm -rf*", ["rm -fr a", "rm -rfv a"], ["rm -r a"]),
        ("rm -[rR]f", ["rm -Rf a"], ["rm -f a"]),
        ("pip* install", ["pip3 install a", "pipenv install a"], ["pip list"]),
        ("kubectl delete ns* prod-*", ["kubectl delete namespace prod-1"], ["kubectl delete pod prod-1"]),
        ("git checkout --", ["git checkout -- a", "git checkout HEAD -- a"], ["git checkout -b x", "git checkout main"]),
        ("git checkout -- *", ["git checkout -- a"], ["git checkout -b x", "git checkout main"]),
        ("git checkout -- .", ["git checkout -- .", "git checkout ."], ["git checkout -- a"]),
        ("rm -- x", ["rm -- x", "rm x", "rm x --"], ["rm -- y"]),
        ("rm -r -- *", ["rm -r x"], ["rm x"]),
    ],
)  # fmt: skip
def test_what_a_rule_denies(machine, rule, hits, misses):
    assert verdicts(machine, {"deny": [rule]}, hits + misses) == ["deny"] * len(hits) + ["allow"] * len(misses)


@pytest.mark.parametrize(
    ("commands", "text", "expected"),
    [
        ({"allow": ["*"]}, "sudo ls", "deny"),
        ({"allow": ["git push -*"]}, "git push -f", "ask"),
        ({"allow": ["git push --force*"]}, "git push -f", "allow"),
        ({"allow": ["git push origin *:main"]}, "git push origin :main", "ask"),
        ({"allow": ["git push origin *-f"]}, "git push -f origin a-f", "ask"),
        ({"allow": ["rm -rf ./*"]}, "rm -rf ./", "deny"),
        ({"allow": ["rm -rf .*"]}, "rm -rf .", "deny"),
        ({"allow": ["rm -rf ..*"]}, "rm -rf ..", "deny"),
        ({"default": "deny", "allow": ["gr*"]}, "rm a", "deny"),
        ({"deny": ["git commit -n"], "allow": ["git commit --no-verify*"]}, "git commit -n --no-verify-x", "deny"),
        ({"deny": ["git push --force*"], "allow": ["git push --force-with-lease"]}, "git push --force-with-lease", "allow"),
        ({"deny": ["git push --force*"], "allow": ["git push --force-with-lease"]}, "git push --force-with-lease -f", "deny"),
        ({"deny": ["npm run test*"], "allow": ["npm run test"]}, "npm run test", "allow"),
        ({"deny": ["git checkout"], "allow": ["git checkout -- a"]}, "git checkout a", "deny"),
        ({"default": "deny", "allow": ["git checkout --"]}, "git checkout main", "deny"),
        ({"default": "deny", "allow": ["git -C * status"]}, "git -C status push", "deny"),
        ({"unknown": "ask", "deny": ["git checkout --"]}, "git checkout $(a)", "ask"),
    ],
)  # fmt: skip
def test_a_lenient_rule_goes_no_further_than_its_text(machine, commands, text, expected):
    assert verdicts(machine, {"use_defaults": True, **commands}, [text]) == [expected]


def test_imported_rules_with_globs_hold(machine):
    settings = {"permissions": {"deny": ["Bash(git commit --no-verify*)", "Bash(git checkout --:*)"]}}
    commands = importing.convert(json.dumps(settings).encode(), "settings.json")[0]["command"]
    texts = ["git commit --no-verify", "git checkout -- a", "git checkout -b x"]
    assert verdicts(machine, commands, texts) == ["deny", "deny", "allow"]


def test_globs_that_stand_for_too_many_rules_are_an_error(machine):
    with pytest.raises(PolicyError, match=r"policy.yaml:1: .* stand for over"):
        machine("command: {deny: ['curl -* -* -* -* -* -*']}")


def test_a_file_shares_its_allowance_with_those_that_it_extends(machine, tmp_path, monkeypatch):
    monkeypatch.setattr("shellguard.policy.files.compiling._MAX_WORDS", 1_000)
    rules = "command: {deny: ['curl -*']}"
    machine(rules)
    for number in range(20):
        (tmp_path / f"{number}.yaml").write_text(rules)
    with pytest.raises(PolicyError, match="stand for over"):
        machine(json.dumps({"extends": [f"./{number}.yaml" for number in range(20)]}))

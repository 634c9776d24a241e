"""A policy's patterns cannot stall a verdict, and one that runs out of time refuses the command."""

import json
import re

import pytest
from samples import ENDLESS, TRAP
from samples import slow_policy as policy

from shellguard.policy.model import PolicyError
from shellguard.policy.rules import budget, expressions

MESSAGE = "Fix the parser so that it handles nested quotes in long commit messages, and test it"


@pytest.fixture
def short_budget(monkeypatch):
    expressions.is_found("a", [], 1)  # importing the library is not what is under test
    monkeypatch.setattr(budget, "SECONDS", 0.05)


@pytest.mark.parametrize(("ending", "expected"), [("", "allow"), (" WIP", "deny"), (". WIP", "allow")])
def test_nested_repeats_give_the_right_answer_on_a_message(machine, ending, expected):
    verdict = machine(policy(contains=r"(\w+\s?)+WIP")).check(f"git commit -m '{MESSAGE}{ending}'")
    assert verdict.verdict == expected
    assert "too long" not in (verdict.reason or "")


@pytest.mark.parametrize(
    "expression",
    [r"(?<!no-)verify(?=\b)", r"(\w+) \1", r"(?i)wip", r"\${id}", r"a{d}", r"a{", r"a{}", r"^a{2}$", r"^a{,2}$",
     r"(?P<q>['x])a(?P=q)", r"\N{BULLET}", r"[{]id", r"[a[::]", r"\\{id}", r"(?x) w i p  # comment", r"(?>a+)b", r"\Aa\Z"],
)  # fmt: skip
def test_an_expression_means_what_it_does_to_python(expression):
    texts = [
        "no-verify",
        "verify",
        "it it",
        "WIP",
        "wip",
        "${id}",
        "\\{id}",
        "a{d}",
        "a{}",
        "a",
        "aa",
        "xax",
        "ab",
        "•",
    ]
    found = [text for text in texts if expressions.is_found(expressions.check(expression), [text], 5)]
    assert found == [text for text in texts if re.search(expression, text)] != []


@pytest.mark.parametrize("decision", ["deny", "ask", "allow"])
def test_running_out_of_time_denies_and_names_the_rule(machine, short_budget, decision):
    judged = machine(policy(decision))
    verdict = judged.check(f"git commit -m {TRAP}")
    assert (verdict.verdict, verdict.rule) == ("deny", "slow")
    assert re.search(r"Rule slow \(.*policy.yaml:1\) took too long", verdict.reason)
    assert judged.check("git commit -m b").verdict == "allow"


def test_a_line_has_one_budget_and_the_slow_rule_takes_the_blame(machine, short_budget):
    verdict = machine(policy()).check(f"git commit -m {TRAP}; git commit -m b; psql -c 'select 1'; ls")
    assert [(each.verdict, each.rule) for each in verdict.commands] == [("deny", "slow")] * 3 + [("allow", None)]


def test_over_ssh(machine, short_budget):
    judged = machine(json.dumps({"ssh": {"denied_commands": [{"match": "echo", "contains": ENDLESS, "id": "slow"}]}}))
    assert judged.check(f"ssh host echo {TRAP}").rule == "slow"


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (policy(contains="((a{999}){999}){999}"), "repeats written out"),
        (policy(contains="b|" + "(" * 30 + "a" + ")+" * 30), "repeats written out"),
        (policy(contains="a{99999999999999999999}"), "too large"),
        (policy(contains="(" * 9000 + ")" * 9000), "nested too deeply"),
        (json.dumps({"ssh": {"denied_commands": [{"match": "a", "contains": "("}]}}), "unterminated"),
        (policy(match="rm " + "*a" * 600), "at most 1,024 characters"),
        (policy(match="rm " + "{1..500} " * 500), "stand for over"),
        (policy(match="rm " + "*a " * 500), "at most 128 globs"),
        (json.dumps({"filesystem": {"deny_read": ["[" * 500]}}), 'at most 32 "["'),
        (json.dumps({"tools": {"deny": ["a*" * 600]}}), "at most 1,024 characters"),
    ],
    ids=range(10),
)
def test_a_pattern_that_is_too_large_is_an_error(machine, content, hint):
    with pytest.raises(PolicyError, match=r"policy.yaml:1: .*" + re.escape(hint)):
        machine(content)

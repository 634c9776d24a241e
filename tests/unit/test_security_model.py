"""Every claim of docs/security.md cites a test, and every test that it cites exists."""

import ast
import re

import pytest
from world import REPOSITORY

PAGE = REPOSITORY / "docs/security.md"
CITATION = re.compile(r"\[(test_\w+)\]\((\.\./tests/[\w/]+\.py)\)")
BACKENDS = {"bwrap", "Landlock", "container", "Seatbelt profile", "any"}


def claims(text):
    """The cells of each row. Every table after the page's introduction must be one of claims."""
    tables = re.findall(r"(?m)^(\|.*\n)\|-.*\n((?:\|.*\n)+)", text.partition("\n## How to read the tables\n")[2])
    assert {header for header, _ in tables} == {"| Claim | Back ends | Test |\n"}
    return [row[2:-2].split(" | ") for _, rows in tables for row in rows.splitlines()]


def source_of(link):
    return (PAGE.parent / link).read_text()


def missing_tests(text):
    def functions_in(link):
        return {node.name for node in ast.parse(source_of(link)).body if isinstance(node, ast.FunctionDef)}

    unlinked = re.findall(r"\btest_\w+", CITATION.sub("", text))
    return unlinked + [name for name, link in CITATION.findall(text) if name not in functions_in(link)]


def test_every_cited_test_exists():
    assert missing_tests(PAGE.read_text()) == []


@pytest.mark.parametrize("text", ["[test_gone](../tests/unit/test_docs.py)", "see `test_gone`"])
def test_a_renamed_or_unlinked_test_is_noticed(text):
    assert missing_tests(text) == ["test_gone"]


def test_every_claim_cites_a_test():
    assert [claim for claim, _, tests in claims(PAGE.read_text()) if not CITATION.search(tests)] == []


def test_a_claim_names_only_back_ends_that_its_tests_files_know():
    """bwrap is what a test gets unasked. Any other must be chosen by name."""
    for claim, backends, tests in claims(PAGE.read_text()):
        named = set(backends.split(", "))
        sources = "".join(source_of(link) for _, link in CITATION.findall(tests)).lower()
        assert named <= BACKENDS, claim
        assert [each for each in named - {"bwrap", "any"} if each.split()[0].lower() not in sources] == [], claim

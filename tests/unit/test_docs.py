"""The manual's examples hold."""

import re
import runpy
import shlex
from functools import cache
from itertools import chain, count, pairwise

import pytest
from manual import PAGES, blocks
from markdown_it import MarkdownIt
from msgspec.inspect import LiteralType
from world import REPOSITORY

from shellguard.cli import options_of
from shellguard.policy.files import credential_entries
from shellguard.policy.files.reader import keys
from shellguard.policy.testing import ImaginaryMachine, run_tests


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def table_rows(name, *header):
    """The rows of all the tables on a page that have this header, each as a list of its cells' Markdown."""
    tables = re.findall(r"(?m)(?:^\|.*\n)+", (REPOSITORY / "docs" / name).read_text())
    split = [[[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()] for table in tables]
    rows = [row for table in split if table[0] == list(header) for row in table[2:]]
    assert rows, f"{name} has no table with the header {header}"
    return rows


def machine_with(tmp_path, policy):
    (tmp_path / "policy.yaml").write_text(policy)
    return ImaginaryMachine(str(tmp_path / "policy.yaml"))


KEY_ROWS = table_rows("keys.md", "Key", "Default", "What it does")
SECTION_KEYS = [f"{section}.{name}" for section, names in keys().items() for name in names]


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_policy_loads_and_passes_its_tests(tmp_path, text):
    (tmp_path / "policy.yaml").write_text(text)
    report = run_tests(str(tmp_path / "policy.yaml"))
    assert ([result.test.run for result in report.results if not result.passed], report.notices) == ([], [])


@pytest.mark.parametrize("text", blocks("sh"))
def test_command_lines_parse(text):
    for words in (
        shlex.split(line, comments=True) for line in re.sub(" > .*", "", text).replace(" && ", "\n").splitlines()
    ):
        if words[0] == "shellguard":
            assert options_of(words[1:])  # it exits on a word that it does not know


def test_the_readme_lists_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in readme] == []


def test_the_rules_page_is_current():
    assert (
        runpy.run_path(str(REPOSITORY / "scripts/rules_page.py"))["page"]()
        == (REPOSITORY / "docs/rules.md").read_text()
    )


@cache
def anchors(page):
    """Those that GitHub gives a page's headings."""
    found = set()
    for opening, inline in pairwise(parsed(page)):
        if opening.type == "heading_open":
            title = "".join(child.content for child in inline.children)
            slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            found.add(next(each for each in chain([slug], (f"{slug}-{n}" for n in count(1))) if each not in found))
    return found


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    inline = [child for token in parsed(page) for child in token.children or []]
    links = [token.attrs["href"] for token in inline if token.type == "link_open"]
    links += [token.attrs["src"] for token in inline if token.type == "image"]
    broken = []
    for link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_every_key_has_one_row_that_explains_it():
    of_credentials = [f"credentials.NAME.{name}" for name in credential_entries.KEYS]
    every_key = ["version", "extends", "lock", *SECTION_KEYS, *of_credentials]
    assert sorted(key.strip("`") for key, _, _ in KEY_ROWS) == sorted(every_key)
    assert [key for key, _, explanation in KEY_ROWS if len(explanation.split()) < 5] == []


def test_the_stated_defaults_are_the_real_ones(tmp_path):
    stated = {key.strip("`"): default.strip("`") for key, default, _ in KEY_ROWS}
    # Over `code`, an empty list or a false would leave the template's value in place, so these are read without it.
    lines = ["extends: none"]
    for section, names in keys().items():
        lines += [f"{section}:", *(f"  {name}: {stated[f'{section}.{name}']}" for name in names)]
    as_stated = machine_with(tmp_path, "\n".join(lines)).policy
    real = machine_with(tmp_path, "version: 1").policy
    assert {key: as_stated.value(key) for key in SECTION_KEYS} == {key: real.value(key) for key in SECTION_KEYS}


def test_the_choices_of_every_key_are_named():
    rows = {key.strip("`"): default + explanation for key, default, explanation in KEY_ROWS}
    choices = [
        (f"{section}.{name}", value)
        for section, fields in keys().items()
        for name, field in fields.items()
        if isinstance(field.type, LiteralType)
        for value in field.type.values
    ]
    assert ("sandbox.gate", "programs") in choices
    assert [(key, value) for key, value in choices if f"`{value}`" not in rows[key]] == []


@pytest.mark.parametrize(
    ("rules", "command", "verdict"),
    [[cell.strip("`") for cell in row[:3]] for row in table_rows("policies.md", "Rules", "Command", "Verdict", "Why")],
)
def test_a_worked_example_gets_the_verdict_that_is_shown(tmp_path, rules, command, verdict):
    result = machine_with(tmp_path, f"command: {{{rules}}}").check(command)
    assert (result.verdict, result.error) == (verdict, None)

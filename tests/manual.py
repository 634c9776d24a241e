"""The manual's pages, and the examples in them."""

import re

import pytest
from world import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(language):
    found = [(page, text) for page in PAGES for text in re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())]
    return [pytest.param(text, id=page.name) for page, text in found]

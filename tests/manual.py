"""The manual's pages, and the examples in them."""

import re

import pytest
from world import REPOSITORY

README = REPOSITORY / "README.md"
TUTORIAL = REPOSITORY / "docs/tutorial.md"
PAGES = [README, *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    found = [(page, text) for page in pages for text in re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())]
    return [pytest.param(text, id=page.name) for page, text in found]

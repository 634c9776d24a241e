"""Which starts of programs are pushes."""

import pytest

from shellguard.audit.pushes import as_push


@pytest.mark.parametrize("text", ["git push origin", "/usr/bin/git -C sub push -f origin"])
def test_a_push_is_found_with_its_remote(text):
    assert as_push(text.split()).operands == ["origin"]


@pytest.mark.parametrize("text", ["git push --dry-run", "git push -n", "git stash push", "docker push", "git pull"])
def test_others_are_none(text):
    assert as_push(text.split()) is None

"""Secrets are taken out of a command before it is recorded."""

import pytest

from shellguard.system.redaction import redact, redact_words


@pytest.mark.parametrize(
    "text",
    [
        "API_TOKEN=hunter2 x", "x --password hunter2", "x --api-key='hunter2 b'", "curl -H 'Authorization: Bearer hunter2' x",
        "git clone https://me:hunter2@a.test/x", "curl -u me:hunter2 x", 'echo \'{"secret": "hunter2"}\'', "echo ghp_hunter2aaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
        "export AWS_SECRET_ACCESS_KEY=hunter2",
    ],
)  # fmt: skip
def test_secrets_are_redacted(text):
    import shlex

    assert "hunter2" not in redact(text) + " ".join(redact_words(shlex.split(text)))


def test_ordinary_text_is_not_redacted():
    text = "git checkout 4b825dc642cb6eb9a060e54bf8d69288fbee4904 && grep -rn token src/task-management-overview.md"
    assert redact(text) == text

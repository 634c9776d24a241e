"""The log of shellguard's own failures."""

import os
from pathlib import Path

import pytest

from shellguard.system import logs
from shellguard.system.threads import in_background

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return Path(logs.log_path(os.environ))


def raised(text):
    try:
        raise ValueError(text)
    except ValueError as error:
        return error


def test_an_internal_error_points_to_its_traceback(log):
    assert str(log) in logs.internal_error(raised("a fault"), "it failed")
    assert all(each in log.read_text() for each in ("it failed", "in raised", "ValueError: a fault"))
    assert (log.stat().st_mode & 0o077, len(logs.internal_error_times(os.environ))) == (0, 1)


def test_a_failure_from_outside_is_logged_and_is_no_internal_error(log):
    logs.failure(raised("a full disk"), "it failed")
    assert "a full disk" in log.read_text()
    assert logs.internal_error_times(os.environ) == []


def test_text_from_a_command_stays_text_and_secrets_stay_out(log):
    told = logs.internal_error(raised(f"%s {TOKEN} \x1b[2J\udcff\n2020-01-01T00:00:00Z ERROR forged"), "it %d failed")
    assert not any(each in text for each in (TOKEN, "\x1b") for text in (told, log.read_text()))
    assert "forged" in log.read_text()
    assert len(logs.internal_error_times(os.environ)) == 1


def test_the_log_is_capped_and_keeps_the_newest(log, monkeypatch):
    monkeypatch.setattr(logs, "MAX_SIZE", 10_000)
    for number in range(100):
        logs.internal_error(raised("x" * 5000), f"failure {number}")
    assert sum(path.stat().st_size for path in log.parent.iterdir()) < 3 * 10_000
    assert "failure 99" in log.read_text()


def test_a_log_that_cannot_be_written_is_not_pointed_to(log):
    log.mkdir(parents=True)
    assert logs.internal_error(raised("a fault"), "it failed") == "internal error: ValueError('a fault')"


def test_a_thread_that_fails_leaves_its_name_and_traceback(log):
    in_background("a job", lambda: 1 / 0).join()
    assert all(each in log.read_text() for each in ("thread a job", "ZeroDivisionError"))

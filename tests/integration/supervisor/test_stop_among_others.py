"""`stop`, while other projects' sessions begin and end."""

import os

import pytest

from shellguard.cli import options_of
from shellguard.cli.sessions import stop
from shellguard.client import sessions
from shellguard.protocol import folders


@pytest.mark.parametrize("other", ["begins", "ends"])
def test_a_folder_that_has_no_identity_for_a_moment_is_no_failure(tmp_path, monkeypatch, capsys, other):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    folder = tmp_path / "state/shellguard/sessions/other"
    for each in (folder, tmp_path / "ours", tmp_path / "theirs"):
        each.mkdir(parents=True)
    held = folders.lock(str(folder))

    def carry_on(_seconds):
        if other == "ends":
            folders.remove(str(folder))
        else:
            identity = folders.Identity(id="a", name="", pid=0, project=str(tmp_path / "theirs"), first_directory="/")
            folders.write_identity(str(folder), identity)

    monkeypatch.setattr(sessions.time, "sleep", carry_on)
    status = stop(options_of(["stop", "--project", str(tmp_path / "ours")]))
    os.close(held)
    out, err = capsys.readouterr()
    assert (status, out, folder.exists()) == (0, "Ended 0 sessions.\n", other == "begins")
    assert "other projects have 1 session" in err if other == "begins" else err == ""

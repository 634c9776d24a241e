"""Reading Seatbelt's denials from the system log."""

import json

from shellguard.audit.reading import read_trail
from shellguard.audit.trail import Trail
from shellguard.sandbox.seatbelt.denials import record_denials


def test_denials_in_the_system_log_reach_the_audit_trail(tmp_path):
    environ = {"XDG_STATE_HOME": str(tmp_path)}
    messages = [
        "Sandbox: cat(7) deny(1) file-read-data /a b\nshellguard-1",
        "Sandbox: cat(7) deny(1) file-read-data /c\nshellguard-12",
    ]
    record_denials(
        ["Filtering the log", *(json.dumps({"eventMessage": each}) for each in messages)],
        "shellguard-1",
        Trail.of_user(environ, session="s", project="/p"),
    )
    assert [(record["event"], record["path"]) for record in read_trail(environ)] == [("file", "/a b")]

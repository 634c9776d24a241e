"""What we advise when bwrap does not start."""

import pytest


@pytest.mark.parametrize(
    ("marker", "fix"),
    [
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "apparmor_parser"),
        (".dockerenv", "--security-opt"),
        ("x", "sysctl"),
    ],
)
def test_each_cause_has_its_fix(tmp_path, marker, fix):
    from shellguard.sandbox.bwrap.remedies import bwrap_failure

    (tmp_path / marker).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / marker).write_text("1\n")
    assert fix in str(bwrap_failure("bwrap: setting up uid map: Permission denied", str(tmp_path)))

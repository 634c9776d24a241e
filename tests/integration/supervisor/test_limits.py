"""The policy's limits on a command."""

import pytest

pytestmark = pytest.mark.linux


@pytest.mark.parametrize(
    ("limit", "text", "status"),
    [
        ("timeout: 0.3s", "trap '' TERM; sleep 60 & wait", 124),
        ("memory: 50MiB", "python3 -c 'import time; a = b\"x\" * 200_000_000; time.sleep(60)'", 137),
        ("processes: 5", "for n in {1..12}; do sleep 60 & done; wait", 137),
        ("file_size: 1KiB", "head -c 9999 /dev/zero > big; exit $?", 153),
        ("file_size: 1KiB", 'python3 -c \'open("big", "w").write("x" * 99999)\'', 1),
    ],
)
def test_a_limit_ends_the_command_and_names_itself(anyone, limit, text, status):
    anyone.policy(f"limits: {{{limit}}}")
    result = anyone.sh(text)
    assert (result.returncode, f"limits.{limit.partition(':')[0]}" in result.stderr) == (status, True)
    assert "sleep" not in anyone.out("ps -eo comm")

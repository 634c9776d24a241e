"""What bash's command line says of where its commands come from, and of the state in which they start."""

import pytest

pytestmark = pytest.mark.linux


@pytest.mark.parametrize(
    ("words", "reads_stdin", "is_open"),
    [
        ("", True, False), ("-s a", True, False), ("/dev/stdin", True, False), ("-i", True, True),
        ("-c ls", False, False), ("a.sh", False, False), ("--help", False, False),
        ("-lc ls", False, True), ("--login -c ls", False, True), ("-login -c ls", False, True),
    ],
)  # fmt: skip
def test_the_source_of_commands_and_whether_a_profile_has_run(words, reads_stdin, is_open):
    from shellguard.supervisor.command.lines import first_state
    from shellguard.supervisor.command.shellargs import read_shell_arguments

    shell = read_shell_arguments(words.split())
    assert (shell.reads_stdin, first_state(shell, {}, "/").is_open) == (reads_stdin, is_open)

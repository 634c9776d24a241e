"""Finding the model's command in the script that an agent wraps around it."""

from samples import wrapped

from shellguard.agents.recognition import recognize


def test_only_a_whole_word_in_which_nothing_expands_is_taken_for_the_command():
    assert recognize(wrapped("echo 'a' && eval 'b'")).command == "echo 'a' && eval 'b'"
    assert recognize(wrapped("pwd")).prelude == "true"
    for text in (
        wrapped("a*").replace("'", ""),
        wrapped("a b").replace("'a b'", '"$(a)"'),
        "cd x && eval 'a b'",
        "eval 'a'; ls ~/.claude/shell-snapshots/",
    ):
        assert recognize(text).command == text
    assert recognize(wrapped("a b").replace("'a b'", "'a'; 'b'")).prelude == ""

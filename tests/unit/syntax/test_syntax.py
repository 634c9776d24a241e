"""The parser, checked against real bash wherever bash can say."""

import subprocess

import pytest

from shellguard.syntax import MAX_TEXT, BashSyntaxError, LimitError, parse

WORDS = [
    r'"\d"', "'r''m'", """'a'"'"'b'""", r"$'\x72m'", r"$'\u00e9\n\101'", r"a\ b", r'"a\"b\$c"', "a\\\nb", r'$"x"', "a#b",
    r"'\'", r"$'\xff'", '""', "-e's/${/x/'", r'"!"', "a=b",
]  # fmt: skip
ACCEPTED = [
    "cat <<'E'\n$(x\nE", "echo $(a && b)", "echo $((1 + (2)))", "((i++))", "[[ a =~ ^(b|c)$ && -n x ]]", "# only",
    "case a in (a|b) x ;& c) ;;& *) ;; esac", "a=(1 [3]=x\n2)", "time -p a | b", "select x in a; do :; done", "",
    "coproc N { a; }", "exec {fd}>x", "for ((;;)) { :; }", "function f { :; }", "echo $(case a in a) b;; esac)",
    "a |& b", "echo $( (a) )", "echo $((a); (b))", "cat <<-E\n\tx\n\tE", "! ! a", "echo ${a:-${b:-}}", "f() (a)",
]  # fmt: skip
REJECTED = [
    "if a; then",
    "echo 'x",
    "a |",
    "a && && b",
    "(",
    "echo $(",
    "case a in",
    "fi",
    "a ) b",
    "{ a }",
    "echo ${",
    "a >",
]


def bash_accepts(text):
    return subprocess.run(["bash", "-n", "-c", text], capture_output=True).returncode == 0


@pytest.mark.parametrize("word", WORDS)
def test_a_word_has_the_value_that_bash_gives_it(word):
    printed = subprocess.run(["bash", "-c", f"printf %s {word}"], capture_output=True, env={"LC_ALL": "C.UTF-8"}).stdout
    assert parse(f"x {word}").commands[0].words[1].literal == printed.decode(errors="surrogateescape")


@pytest.mark.parametrize("text", ACCEPTED)
def test_accepts_what_bash_accepts(text):
    assert bash_accepts(text)
    assert bool(parse(text).commands) == (text not in ("", "# only"))


@pytest.mark.parametrize("text", REJECTED)
def test_rejects_what_bash_rejects_with_a_position(text):
    assert not bash_accepts(text)
    with pytest.raises(BashSyntaxError) as caught:
        parse(text)
    assert 0 <= caught.value.position <= len(text)


def test_spans_count_characters_and_leave_out_a_heredocs_body():
    text = "é; cat <<E x\nbody\nE"
    assert [text[slice(*command.span)] for command in parse(text).commands[0].commands] == ["é", "cat <<E x"]


@pytest.mark.parametrize(
    "text",
    [
        "x" * (MAX_TEXT + 1),
        "$(" * 65 + "a" + ")" * 65,
        "( " * 65 + "a" + " )" * 65,
        "${a:-" * 9999,
        "$((" * 9999,
        '"$(' * 9999,
    ],
    ids=range(6),
)
def test_limits(text):
    with pytest.raises(LimitError):
        parse(text)


def test_nesting_up_to_the_limit_is_read():
    assert parse("$(" * 64 + "a" + ")" * 64).commands

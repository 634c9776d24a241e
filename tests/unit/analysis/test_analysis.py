"""What the analyzer reports. Nothing here runs, but for the property test's harmless stubs."""

import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shellguard.analysis.files import ImaginaryFiles, RealFiles
from shellguard.analysis.values import is_known
from shellguard.analysis.walker import analyze, start_state


def reported(text, program="p", files=None, cwd="/w"):
    state = start_state({"HOME": "/h", "PATH": "/bin", "SET": "a b"}, cwd)
    analysis, _ = analyze(text, state, files or ImaginaryFiles(["/w", "/h"]))
    found = [each for each in analysis.invocations if each.parsed.program == program]
    return [[word if is_known(word) else None for word in each.argv[1:]] for each in found]


EXPANSIONS = [
    "p $SET \"$SET\" $UNSET \"$UNSET\" '$SET'", "p ~ ~/a '~' a~", "p {a,b}{1..3} {x} {01..3..2} {a,{b,c}}",
    "a=(x 'y z'); a+=(w); p \"${a[@]}\" ${a[1]} ${#a[@]} \"${a[*]}\"", "for x in a 'b c'; do p \"$x\"; done",
    "f() { p \"$2\" $#; shift; p \"$@\"; }; f a 'b c'", "set -- a b; p $1 \"$*\" \"${@:2}\"", "x=a; x+=b; (x=c); p $x",
    "p ${UNSET:-d e} \"${SET:+y}\" ${z:=v} $z", "x=a/b.c.d; p ${x##*/} ${x%.*} ${x/./_} ${x^^} ${x:2:1} ${#x}",
    "x=1; f() { local x=2; p $x; }; f; p $x", "IFS=:; x=a:b; p $x", "x=1 true; p \"$x\"", "x=SET; p \"${!x}\"",
    "p \"$(echo a  b)\" $(printf '%s\\n' c d) `echo e`", "x=a; export y=b; bash -c 'p \"$x\" \"$y\" $0 $1' z w",
    "p \"$(dirname /a/b)\" $(basename /a/b)", "env -i x=1 /bin/sh -c 'PATH=$0; p \"$x\" \"$SET\"' \"$PATH\"",
    "echo a b | xargs p x", "printf 'a\\nb c\\n' | xargs -I{} p '<{}>'", "env -S 'p a \"b c\"' d", "timeout -k 1 5 nice -n1 p a",
    "cat <<E | sh\np \"$SET\"\nE", ". <(echo p a)", "x='p a'; eval \"$x\" b", "x=1; unset x; p a$x", "x=a; x=b p $x",
]  # fmt: skip


@pytest.fixture(scope="module")
def stubs(tmp_path_factory):
    """Runs a text in real bash, where `p` only records its arguments."""
    folder = tmp_path_factory.mktemp("stubs")
    (folder / "p").write_text(
        f'#!/bin/sh\nout=$(printf "%s\\037" "$#" "$@"); printf "%s\\036" "$out" >> {folder}/calls\n'
    )
    (folder / "p").chmod(0o755)

    def run(text):
        (folder / "calls").write_text("")
        environment = {"PATH": f"{folder}:/usr/bin:/bin", "HOME": "/h", "SET": "a b"}
        subprocess.run(
            ["bash", "-c", text], env=environment, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, timeout=60
        )
        return [call.split("\037")[1:-1] for call in (folder / "calls").read_text().split("\036")[:-1]]

    return run


@pytest.mark.parametrize("text", EXPANSIONS)
def test_known_values_are_exactly_bashs(text, stubs):
    assert reported(text) == stubs(text) != []


@pytest.mark.parametrize(
    "text",
    [
        "p $(date)", "read x; p \"$x\"", "if a; then x=1; else x=2; fi; p $x", "x=1; while a; do x=2; done; p $x",
        "x=1; ((x++)); p $x", "x=1; declare -n r=x; r=2; p $x", "source unread; p $UNSET", "x=1; a && x=2; p $x",
        "f() { p $1; }", "a | xargs p", "p $RANDOM", "x=1; printf -v x %d 2; p $x",
    ],
)  # fmt: skip
def test_what_cannot_be_known_is_not_guessed(text):
    assert reported(text)[-1] == [None]


@pytest.mark.parametrize(
    "text",
    [
        "sudo -u x FOO=1 p a", "doas p a", "ionice -c 3 p a", "nohup setsid -f stdbuf -oL p a", "taskset -c 0 p a",
        "/usr/bin/time -f %e p a", "flock -w 1 lock -c 'p a'", "watch -n 1 'p a'", "parallel p ::: a", "busybox p a",
        "find . -name x -execdir p a \\;", "shellguard -c 'p a'", "shellguard run --plan -- p a", "npx -y p@1 a",
        "pnpm exec p a", "uv run --with x p a", "poetry run p a", "bundle exec p a", "ssh -p 22 host p a", "builtin command p a",
        "git -c alias.x='!p' x a", "zsh -ec 'p a'", "dash <<< 'p a'", "bash < <(echo p a)", "trap 'p a' EXIT", "env -C /w p a",
        "shopt -s expand_aliases; alias x=p\nx a", "echo 'p a' > s.sh; sh s.sh", "x='y[$(p a)]'; ((x))", "x='$(p a)'; : ${x@P}",
        "python3 -m p a", "git submodule foreach 'p a'", "bash -c \"cd $(date) && p a\"",
    ],
)  # fmt: skip
def test_launchers_are_unwrapped(text):
    assert ["a"] in reported(text)


@pytest.mark.parametrize(
    ("text", "directories"),
    [
        ("cd /h; p", {"/h"}), ("cd x; p", {"/w/x", "/w"}), ("cd x && p", {"/w/x"}), ("cd x || p", {"/w"}), ("(cd /h); p", {"/w"}),
        ("pushd /h; popd; p", {"/w"}), ("cd; cd -; p", {"/w"}), ("cd /h | a; p", {"/w"}), ("env -C /h p", {"/h"}),
        ("f() { cd /h; }; f; p", {"/h"}), ("cd x || exit 1; p", {"/w/x"}),
    ],
)  # fmt: skip
def test_the_directory_is_followed(text, directories):
    analysis, _ = analyze(text, start_state({"HOME": "/h"}, "/w"), ImaginaryFiles(["/w", "/h"]))
    assert set(analysis.invocations[-1].cwds) == directories


def test_only_what_a_script_is_sure_to_run_is_certain(tmp_path):
    (tmp_path / "s.sh").write_text('p 1\nif a; then p 2; fi\nf() { p 3; }\n[ -z "$1" ] && exit\np 4\nsource s.sh\n')
    analysis, _ = analyze("bash s.sh", start_state({}, str(tmp_path)), RealFiles())
    doubts = {each.argv[1]: each.is_doubtful for each in analysis.invocations if each.parsed.program == "p"}
    assert doubts == {"1": False, "2": True, "3": True, "4": True}


@pytest.mark.parametrize(
    "text",
    [
        "x=a; " + "x=$x$x; " * 60, "echo " + "{a,b}" * 60, "f0() { :; }; " + "".join(f"f{n + 1}() {{ f{n}; f{n}; f{n}; }}; " for n in range(40)) + "f40",
        "for a in {1..60}; do " * 8 + ":" + "; done" * 8, "".join(f"while a; do x{n}=$((x{n} + 1)); cd d; " for n in range(40)) + ":" + "; done" * 40,
        "a=(1 2); " + 'a=("${a[@]}" "${a[@]}"); ' * 60, "".join(f"v{n}=1; " for n in range(5000)) + ":",
    ],
    ids=range(7),
)  # fmt: skip
def test_work_is_bounded_and_nothing_is_lost(text):
    assert reported(text.rstrip("; ") + "; p a") == [["a"]]


def test_endless_nesting_is_a_limit(machine):
    assert machine().check('x=\'eval "$x"\'; eval "$x"').error.kind == "limit"
    assert machine().check("env " * 65 + "ls").error.kind == "limit"


_FORMS = [
    "{0}; {1}", "{0}\n{1}", "{0} && {1}", "{{ ! {{ {0}; }}; }} || {1}", "{{ {0}; }} | {{ {1}; }}", "( {0} )", "{{ {0}; }} & wait",
    "if false; then :; elif {0}; then {1}; fi", "for v in a b; do {0}; done", "until {0}; :; do :; done", "time {{ {0}; }}",
    "case a in b) ;; a) {0} ;& c) {1} ;; esac", "f{n}() {{ {0}; }}; f{n} x", ": $( {0} )", ": \"x$( {0}\n{1} )\"", ": ${{u:-$( {0} )}}",
    ": 'a'$( {0} )'b'", "cat <( {0} )", "[[ -z $( {0} ) ]]", ": $(( $( {0} ) + 1 ))", "w=$( {0} )", "w=(a $( {0} ))", ": > /dev/null$( {0} )",
    "{{ cat <<E{n}\n$( {0} )\nE{n}\n}}", "bash -c {q}", "eval {q}", "( trap {q} EXIT )", "echo {q} | bash", "bash <<< {q}",
    "env X=1 timeout 50 bash -c {q}", "v={q}; eval \"$v\"", "v=c; {0}", "echo a | xargs bash -c {q}",
]  # fmt: skip
_STUBS = st.builds(
    "p {} {}".format, st.integers(0, 999), st.sampled_from(["a", "'b c'", '"$v"', "\\d", "$'\\x41'", '"$1"', "{x,y}"])
)


def _nest(inner):
    def fill(form, first, second):
        return form.format(first, second, q=shlex.quote(first), n=len(first))

    return st.builds(fill, st.sampled_from(_FORMS), inner, inner)


@settings(max_examples=300)
@given(st.recursive(_STUBS, _nest, max_leaves=8))
def test_every_command_that_bash_runs_was_reported(stubs, text):
    expected = reported(text)
    for call in stubs(text):
        assert any(each[0] == call[0] and (None in each or each == call) for each in expected), call

"""How the shim starts: its own name for Python, and shims that an earlier release has written."""

import os
import subprocess
from pathlib import Path

import pytest
from shellguard.session import interpreter, shim
from world import PYTHON

pytestmark = pytest.mark.linux

RELEASED_SHIM = """#!{python} -IS
import sys, _frozen_importlib_external as loading
for name, path in (
    ("shellguard", "/__init__.py"), ("shellguard.wire", "/wire.py"), ("shellguard.session.client", "/session/client.py")
):
    module = sys.modules[name] = type(sys)(name)
    module.__file__ = path = {package!r} + path
    exec(loading.SourceFileLoader(name, path).get_code(name), vars(module))
    module.__path__ = [path.removesuffix("/__init__.py")]
module.run_if_hook("/hook", "/hook", sys.argv[1:])
module.main(["/nonexistent"], "/bin/bash", sys.argv[1:])
"""
USES = [
    "print('é', file=sys.stderr); print(input(), sys.stdin.read())",
    "print('é'.encode('cp1252'), 'é'.encode('idna'), 'é'.encode('utf-8-sig'), 'é'.encode('utf-16'))",
    "import io; print(io.StringIO('a').read(), io.SEEK_END, issubclass(io.BytesIO, io.IOBase))",
    "import codecs; print(codecs.decode(b'\\xc3\\xa9'), [*codecs.iterdecode([b'\\xc3', b'\\xa9'], 'utf-8')])",
    "import locale, tempfile; f = tempfile.TemporaryFile('w+'); f.write('é\\nb'); f.seek(0); print(f.readline(), f.tell())",
    "raise ValueError('é')",
]


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    return interpreter.quick_interpreter(str(tmp_path_factory.mktemp("start")))


def test_a_warm_command_loads_only_the_client(world):
    world.out("true")
    python = Path(world.shim).read_text().split()[0][2:]
    result = world.run(python, "-ISXimporttime", world.shim, "-c", "echo a")
    loaded = {line.split()[-1] for line in result.stderr.splitlines()}
    assert (result.stdout, "_socket" in loaded) == ("a\n", True)
    assert not loaded & {"encodings.aliases", "encodings.utf_8", "codecs", "io", "abc", "os", "shellguard"}


@pytest.mark.parametrize("language", ["C.UTF-8", "C"])
@pytest.mark.parametrize("source", USES)
def test_whatever_the_stand_in_lacks_comes_from_python(quick, source, language, tmp_path):
    def run(python):
        with open(tmp_path / "out", "w+b") as output:
            output.write(b"a stream may start in the middle of a file\n")
            output.flush()
            argv = [python, "-IS", "-c", f"import sys; {source}"]
            done = subprocess.run(argv, input="é\nñ".encode(), stdout=output, stderr=output, env={"LC_ALL": language})
        return done.returncode, (tmp_path / "out").read_bytes()

    assert run(quick) == run(PYTHON)
    assert run(quick)[0] == source.startswith("raise")


def test_a_python_that_does_not_start_that_way_is_used_as_it_is(tmp_path, monkeypatch):
    (tmp_path / "encodings.py").write_text("raise ImportError")
    monkeypatch.setattr(interpreter, "_STARTUP", str(tmp_path))
    path = Path(shim.shim_path({"HOME": str(tmp_path), "PATH": os.environ["PATH"]}))
    assert path.read_text().startswith(f"#!{PYTHON} -IS")
    assert os.listdir(path.parent / "start") == []


@pytest.mark.parametrize("name", ["my state", "d" * 150])
def test_a_state_folder_that_no_first_line_can_hold(world, name):
    env = {"XDG_STATE_HOME": str(world.home / name)}
    try:
        assert world.run(world.cli("shim", env=env).stdout.strip(), "-c", "echo é", env=env).stdout == "é\n"
    finally:
        world.cli("stop", env=env)


def test_a_lost_link_is_made_again(world):
    os.unlink(Path(world.shim).parent / "start/python")
    world.cli("shim", check=True)
    assert world.out("echo a") == "a\n"


def test_a_shim_of_the_last_release_joins_the_session(world):
    source = RELEASED_SHIM.format(python=PYTHON, package=str(world.installation.library / "shellguard"))
    old = world.write("~/old/bash", source, 0o755)
    world.out("echo a > /tmp/f")
    assert world.run(old, "-c", "cat /tmp/f").stdout == "a\n"


def test_bytes_stay_as_they_are_in_a_locale_that_is_not_utf_8(world):
    world.run("localedef", "-i", "de_DE", "-f", "ISO-8859-1", world.home / "latin", check=True)
    env, word = {"LOCPATH": str(world.home), "LC_ALL": "latin"}, "\udca4\udce9"
    assert world.run(PYTHON, "-c", "import sys; print(sys.getfilesystemencoding())", env=env).stdout == "iso8859-1\n"
    arguments = ["-c", f'echo {word} "$1" "$TZ" "${{PWD##*/}}"', "-", word]
    for shell in (world.shim, "shellguard"):
        result = world.run(shell, *arguments, env=env | {"TZ": word}, cwd=world.mkdir(word))
        assert result.stdout.split() == [word] * 4


def test_every_stream_may_be_closed(world):
    assert world.run("sh", "-c", '"$1" -c "touch a; exit 7" <&- >&- 2>&-', "-", world.shim).returncode == 7
    assert world.path("a").exists()

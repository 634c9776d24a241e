"""A hidden file is guarded wherever it lies and whenever it appears, or else we say that it is not."""

import shutil

import pytest
from world import ORDINARY, Installation, World

pytestmark = pytest.mark.linux

READ_ALL = "import glob; print(sorted({open(p).read() for p in glob.glob('**/.env', recursive=True)}))"


def start_session_with(world, limit):
    """A user namespace has inotify limits of its own, so the machine's stay as they are."""
    script = f"echo 0 > /proc/sys/user/{limit} && echo ready && read -r _"
    holder = world.start("unshare", "-r", "sh", "-c", script)
    assert holder.stdout.readline() == "ready\n"
    world.prefix = [*world.prefix, "nsenter", "-t", str(holder.pid), "-U", "--preserve-credentials"]
    world.out("true")


@pytest.mark.parametrize("limit", ["max_inotify_watches", "max_inotify_instances"])
def test_with_inotify_used_up_a_new_file_is_still_masked(world, limit):
    world.write("old/deep/a")
    start_session_with(world, limit)
    for name in (".env", "old/deep/.env", "new/deep/.env", "new/deep/deeper/.env"):
        world.write(name, "canary")
        assert world.out(f"stat -c %s {name}") == "0\n"
    world.path("new").rename(world.path("old/new"))
    world.write("old/new/deep/later/.env", "canary")
    assert world.python(READ_ALL).stdout == "['']\n"
    assert world.sessions()[0]["warnings"] == []


def test_a_patterns_folder_may_appear_later_or_be_replaced(world):
    world.policy("filesystem: {deny_read: ['config/**/*.key']}")
    world.out("true")
    for _ in range(2):
        world.write("config/deep/a.key", "canary")
        assert world.out("stat -c %s config/deep/a.key") == "0\n"
        shutil.rmtree(world.path("config"))


def test_only_gits_own_objects_and_packages_are_passed_over(world):
    for name in ("src/objects/.env", "venv/.env", ".venv/.env"):
        world.write(name, "canary")
    assert world.out("stat -c %s src/objects/.env venv/.env .venv/.env") == "0\n" * 3


def test_a_folder_that_cannot_be_listed_hides_its_files_too(world):
    world.write("closed/.env", "canary").parent.chmod(0o100)
    assert world.python("print(repr(open('closed/.env').read()))").stdout == "''\n"
    world.path("closed").chmod(0o700)
    assert world.out("stat -c %s closed/.env") == "0\n"


def test_an_open_shell_goes_on_and_is_told_while_the_search_falls_short(world):
    result = world.run(world.shim, input="mkdir -m 0 closed\nchmod 700 closed\necho done\n")
    assert (result.stdout, result.stderr.count("may be READABLE")) == ("done\n", 1)


@pytest.fixture(
    scope="module",
    params=["MAX_ENTRIES = 20", "MAX_POLLED = 5; _max_watches = lambda: 5"],
    ids=["too many files", "too many folders"],
)
def small_limits(request):
    with Installation({"sandbox/search.py": request.param}) as installation:
        yield installation


@pytest.fixture
def large(small_limits):
    with World(small_limits, ORDINARY) as world:
        yield world


def fill(world):
    for number in range(30):
        world.write(f"{number}/sub/.env", "canary")


@pytest.mark.parametrize("is_there_first", [True, False])
def test_past_the_limits_the_gate_hides_files(large, is_there_first):
    large.write("~/.npmrc", "color=false\n_authToken=canary\n")
    if not is_there_first:
        large.out("true")
    fill(large)
    large.out("true")
    large.write("29/sub/later/.env", "canary")
    result = large.python(READ_ALL + "; import os; print(open(os.path.expanduser('~/.npmrc')).read())")
    assert (result.stdout, result.stderr) == ("['']\ncolor=false\n\n", "")
    for act in ("open(path, 'w')", "os.rename(path, 'shown')", "os.link(path, 'shown')", "os.unlink(path)"):
        assert large.python(f"import os; path = '29/sub/later/.env'; {act}").returncode == 1
    assert large.out("touch a; git add -A && git commit -qm a && git ls-files") == "a\n"


def test_with_no_gate_either_every_command_and_status_say_so(large):
    fill(large)
    result = large.without_gate(
        "sh", "-c", "shellguard -c true; shellguard -c true; shellguard status; shellguard stop"
    )
    assert [text.count("hidden files may be READABLE") for text in (result.stderr, result.stdout)] == [2, 1]

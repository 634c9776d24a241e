"""Files under bwrap, beyond the table that every back end passes, and real work."""

import os
import shutil
import signal
import socket
import tempfile
from importlib.util import find_spec

import pytest
from samples import write_wheel
from world import ORDINARY, World

pytestmark = pytest.mark.linux


def read(world, name):
    return world.python(f"print(open({str(world.path(name))!r}).read(), end='')").stdout


def write_unwatched(world, name):
    """The mount itself must be read-only, whatever the gate says."""
    return world.python(f"import os, sys; sys.exit(not os.access({str(world.path(name))!r}, os.W_OK))").returncode == 0


def test_guards_hold_after_the_host_replaces_or_adds_a_file(anyone):
    anyone.write(".env", "old")
    anyone.write(".envrc", "old")
    anyone.out("true")
    for name in (".env", ".envrc", "new/deep/.env", "~/.aws/credentials", "~/.ssh/id_rsa", "~/.ssh/config"):
        anyone.mkdir(anyone.path(name).parent)
        anyone.write("draft", "canary").rename(anyone.path(name))
    anyone.run("git", "config", "a.b", "c", check=True)
    assert [read(anyone, name) for name in (".env", "new/deep/.env", "~/.aws/credentials", "~/.ssh/id_rsa")] == [""] * 4
    assert [read(anyone, name) for name in (".envrc", "~/.ssh/config")] == ["canary"] * 2
    assert [write_unwatched(anyone, name) for name in (".envrc", ".git/config", ".git/HEAD")] == [False, False, True]


def test_a_tracked_env_file_and_a_venv_named_env_are_visible(world):
    world.write(".env", "tracked")
    world.write("api/.env/pyvenv.cfg", "venv")
    world.run("git", "add", ".env", check=True)
    assert (world.out("cat .env"), read(world, "api/.env/pyvenv.cfg")) == ("tracked", "venv")


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_an_env_file_is_the_agents_until_somebody_else_changes_it(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}")
    world.write(".env.example", "A=1\n")
    world.out("cp .env.example .env; mkdir app; cp .env.example app/.env")
    world.out("sed -i s/1/2/ .env; echo B=3 >> .env; chmod 600 .env")
    assert world.out("cat .env app/.env; rm -r app") == "A=2\nB=3\nA=1\n"
    world.write(".env", "A=canary")
    world.python("open('.env', 'a')")
    assert (read(world, ".env"), world.sh("cat .env").returncode) == ("", 126)


def test_a_tracked_env_file_of_a_nested_worktree_is_visible(world):
    world.write(".env.test", "A=1\n")
    world.run("sh", "-ec", "git add -A; git commit -qm a; git worktree add -q .wt/f; git clone -q . clone", check=True)
    world.write("clone/.env", "canary")
    assert world.out("git -C .wt/f status --short; cat .wt/f/.env.test clone/.env.test") == "A=1\n" * 2
    assert read(world, "clone/.env") == ""


def test_staging_a_hidden_file_uncovers_nothing(world):
    world.write(".env", "canary")
    world.write("a", "a")
    world.out("git update-index --add --cacheinfo 644,$(git hash-object -w a),.env; mkdir b; cp a b/.env; git add b")
    world.write("b/.env", "canary")
    assert read(world, "b/.env") == ""
    world.cli("stop")
    assert read(world, ".env") + read(world, "b/.env") == ""
    world.run("git", "add", ".env", check=True)
    world.cli("stop")
    assert read(world, ".env") == "canary"


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_moving_its_folder_uncovers_no_hidden_file(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}")
    world.write("app/.env", "canary")
    world.sh(": > new/.env; mv app new")
    world.policy(f"sandbox: {{backend: {backend}, bind_host_cache: true}}")
    assert read(world, "new/.env") == ""
    assert world.sh("mv new $TMPDIR; cat $TMPDIR/new/.env").stdout == ""
    assert world.path("new/.env").read_text() == "canary"


def test_a_pipe_in_a_nested_repository_stalls_nothing(world):
    world.write("sub/.git", "gitdir: ../x")
    world.write("sub/.env", "canary")
    os.mkfifo(world.mkdir("x") / "config")
    assert read(world, "sub/.env") == ""


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_a_hidden_file_in_the_project_looks_empty(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}")
    world.write(".env", "canary")
    assert world.out("node -p \"fs.readFileSync('.env').length\"") == "0\n"


def test_the_engines_socket_is_masked_unless_docker_is_on(world):
    path = world.mkdir("~/run") / "docker.sock"
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect({str(path)!r})"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        path.chmod(0o777)
        server.listen()
        for is_on in (False, True):
            world.policy(f"sandbox: {{docker: {is_on}}}")
            assert world.python(connect, env={"XDG_RUNTIME_DIR": str(path.parent)}).returncode == (not is_on)


def test_groups_can_be_disabled(world):
    world.write(".env", "canary")
    world.write(".vscode/a")
    world.policy("filesystem: {disable: [dotenv, editor-settings], allow_git_config: true}")
    assert world.out("cat .env; echo > .vscode/a; git config core.pager cat") == "canary"


def test_thousands_of_globbed_files(world):
    for number in range(4000):
        world.write(f"keys/{number}.pem", "canary")
    world.policy("filesystem: {deny_read: ['**/*.pem']}")
    assert world.python("import glob; print({open(p).read() for p in glob.glob('keys/*')})").stdout == "{''}\n"


def test_reads_denied_by_default(world):
    for name in ("~/notes", "~/docs/a", "a", "~/.config/app/a"):
        world.write(name, "canary")
    world.policy("extends: strict\nfilesystem: {allow_read: [~/docs]}")
    assert [read(world, name) for name in ("~/notes", "~/.config/app/a", "~/docs/a", "a")] == [
        "",
        "",
        "canary",
        "canary",
    ]
    world.out("git add a && git commit -qm a")


def test_caches_and_the_sandbox_home_are_private_and_persistent(anyone):
    for name in ("~/.config/app/settings", "~/.local/share/app/data", "~/.cache/host", "~/.npm/host"):
        anyone.write(name, "real ")
    text = "cat ~/.config/app/settings ~/.local/share/app/data; ls ~/.cache ~/.npm | grep -c host"
    anyone.out(
        "cd; echo new | tee -a .config/app/settings .local/share/app/data .cache/a .npm/a; mkdir -p .local/state/app .local/bin"
    )
    anyone.cli("stop")
    assert anyone.sh(text + "; cat ~/.cache/a").stdout == "real new\nreal new\n2\nnew\n"
    assert [anyone.path(name).read_text() for name in ("~/.config/app/settings", "~/.local/share/app/data")] == [
        "real "
    ] * 2
    assert not anyone.path("~/.cache/a").exists()
    anyone.run("rm", "-rf", anyone.path("~/.local/state/shellguard/projects"), check=True)
    assert anyone.sh(text).stdout == "real real 2\n"


def test_sandbox_keys(world):
    world.write("~/.cache/host")
    world.mkdir("~/logs")
    world.policy("sandbox: {bind_host_cache: true, host_mounts: [{path: ~/logs, mode: rw}], tmp: host}")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        world.out(f"touch ~/.cache/a ~/logs/a {folder}/a")
        assert all(world.path(name).exists() for name in ("~/.cache/a", "~/logs/a", f"{folder}/a"))
    assert world.sh("touch ~/a").returncode == 1


@pytest.mark.parametrize("name", ["notes", "~/my project/notes"])
def test_plan_mode_refuses_a_linked_folder(world, name):
    world.path("notes").symlink_to(world.mkdir("~/outside"))
    world.policy(f"filesystem: {{plan_writable: [{name}], allow_write: [notes]}}")
    result = world.sh("touch notes/a", env={"SHELLGUARD_MODE": "plan"})
    assert (result.returncode, "symbolic link" in result.stderr) == (1, True)
    assert (world.sh("touch notes/a").returncode, os.listdir(world.path("~/outside"))) == (1, [])


@pytest.mark.parametrize("mode", ["build", "plan"])
def test_a_linked_worktree_can_commit(world, mode):
    world.run("sh", "-c", "git commit -q --allow-empty -m a && git worktree add -q ../linked", check=True)
    options = {"cwd": world.path("~/linked"), "env": {"SHELLGUARD_MODE": mode}}
    world.out("git commit -q --allow-empty -m b", **options)
    assert world.sh(f"touch '{world.project}/a'", **options).returncode == 1


def test_a_forged_git_file_makes_nothing_writable(world):
    world.write("~/other/.git", f"gitdir: {world.project}/.git\n")
    assert world.sh(f"touch '{world.project}/.git/a'", cwd=world.path("~/other")).returncode == 1


def test_linked_dotfiles(world):
    for name, target in (("~/.ssh", "~/dotfiles/ssh"), ("~/.config", "~/dotfiles/config"), (".vscode", "editor")):
        world.path(name).symlink_to(world.mkdir(target))
    world.path("~/.aws").symlink_to("/nowhere")
    world.write("~/dotfiles/ssh/id_rsa", "canary")
    assert (read(world, "~/.ssh/id_rsa"), read(world, "~/dotfiles/ssh/id_rsa"), write_unwatched(world, "editor")) == (
        "",
        "",
        False,
    )
    world.out("mkdir ~/.config/app")


def test_the_sessions_tmp_starts_empty(world):
    assert world.out("ls -A /tmp; ls ~") == "my project\n"


@pytest.mark.parametrize("parent", ["/tmp", "/var/tmp"])
def test_a_home_in_a_temporary_folder_is_still_the_real_one(installation, parent):
    with World(installation, ORDINARY, parent) as world:
        assert world.out("touch a; ls ~") == "my project\n"
        assert "filesystem.allow_write" in world.sh("touch ~/a").stderr


def test_nothing_is_left_in_the_project_even_after_a_kill(world):
    before = sorted(world.project.rglob("*"))
    command = world.start(world.shim, "-c", "echo ready; sleep 60")
    command.stdout.readline()
    assert sorted(world.project.rglob("*")) == before
    os.kill(world.sessions()[0]["pid"], signal.SIGKILL)
    command.wait()
    assert sorted(world.project.rglob("*")) == before


def test_our_installation_is_read_only_even_in_the_project(world):
    library = world.project / "tools"
    shutil.copytree(world.installation.library, library)
    for path in [library, *library.rglob("*")]:
        world.own(path)
    world.write("base.yaml", "")
    world.write(".shellguard.yaml", "extends: ./base.yaml")
    program = world.write(
        "sg",
        (world.installation.bin / "shellguard").read_text().replace(str(world.installation.library), str(library)),
        0o755,
    )
    text = (
        "for f in tools/shellguard/api.py tools/msgspec base.yaml .shellguard.yaml sg; do test -w $f && echo $f; done"
    )
    assert world.run(program, "-c", text).stdout == "sg\n"


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_our_installation_is_read_only_in_any_writable_place(world, backend):
    library = world.mkdir("~/tools") / "lib"
    shutil.copytree(world.installation.library, library)
    for path in [library, *library.rglob("*")]:
        world.own(path)
    source = (world.installation.bin / "shellguard").read_text().replace(str(world.installation.library), str(library))
    program = world.write("~/sg", source, 0o755)
    world.policy(f"sandbox: {{backend: {backend}}}\nfilesystem: {{allow_write: [~/tools]}}")
    text = """for f in lib/shellguard/api.py other; do python3 -c "open('$HOME/tools/$f', 'a')" && echo $f; done"""
    result = world.run(program, "-c", text)
    assert result.stdout == "other\n", result.stderr


def test_git(world):
    shutil.rmtree(world.path(".git"))
    world.write(".env", "A=1")
    world.out("git init -q && echo a > a && git add -A && git commit -qm a")
    world.out(
        "echo b >> a && git stash -q && git stash pop -q && git commit -qam b && git worktree add -q /tmp/w && git -C /tmp/w commit -q --allow-empty -m c"
    )
    world.out(
        "git checkout -qb side HEAD~ && echo c >> a && git commit -qam c && { git rebase main || true; } && git rebase --abort && git gc -q"
    )
    assert world.out("git ls-files; git status --short") == "a\n"


def test_python(world):
    write_wheel(world.write("tiny-1-py3-none-any.whl"))
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(os.path.dirname(find_spec(name).origin), world.path(f"~/libraries/{name}"))
    shutil.copy(find_spec("py").origin, world.path("~/libraries"))
    world.write(
        "test_it.py",
        "import asyncio, multiprocessing, tiny\ndef test_it():\n asyncio.run(asyncio.sleep(0))\n assert multiprocessing.Manager().Pool(2).map(tiny.double, [1]) == [2]",
    )
    text = "python3 -m venv .venv && source .venv/bin/activate && pip install -q --no-index ./*.whl && PYTHONPATH=~/libraries python -m pytest -q"
    assert "1 passed" in world.out(text)


def test_npm_and_make(world):
    world.write("package.json", '{"scripts": {"test": "node -e \\"console.log(6 * 7)\\""}}')
    world.write("hello.c", 'int puts(const char *); int main(void) { puts("hello"); }')
    assert world.out("npm test --silent && make -s hello && ./hello") == "42\nhello\n"

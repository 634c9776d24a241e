"""Private layers over the user's folders, and the folder that takes global installs."""

import json
import os
import shutil
import subprocess

import pytest
from samples import wrapped
from trees import snapshot
from world import OLD_BWRAP, PYTHON

from shellguard.sandbox.planner import project_state

pytestmark = pytest.mark.linux

CACHES = [
    ".cache/tool", ".npm", ".yarn/berry", ".local/share/pnpm/store", ".bun/install/cache", ".cargo/registry", "go/pkg/mod",
    ".m2/wrapper", ".gradle/caches", ".nuget/packages", ".pub-cache/hosted", ".gem/specs", ".bundle/cache", ".config/app",
    ".local/state/app",
]  # fmt: skip
SECRETS = [".cache/huggingface/token", ".gem/credentials", ".cargo/credentials.toml", ".m2/settings-security.xml"]
DOWNLOADS = [".cache/ms-playwright/chromium-1/chrome", ".cache/huggingface/hub/models--a--b/weights"]
INSTALL = """printf '#!/bin/sh\\necho agents\\n' > "$GOBIN/{0}" && chmod +x "$GOBIN/{0}" """


def read(world, *names):
    """By a program, so that no static rule sees the names."""
    source = f"""import os
for name in {names!r}:
    try:
        print(open(os.path.expanduser("~/" + name)).read())
    except OSError:
        print()"""
    return world.python(source, check=True).stdout.splitlines()


def findings(world):
    return {each["name"]: each["state"] for each in json.loads(world.cli("doctor", "--json").stdout)["checks"]}


def state_of(world):
    return world.path(project_state(str(world.path("~/.local/state/shellguard")), str(world.project)))


def use_old_bwrap(world):
    world.env["PATH"] = f"{world.write('~/bin/bwrap', OLD_BWRAP.read_bytes(), 0o755).parent}:{world.env['PATH']}"


@pytest.fixture(params=["installed", "old"])
def any_bwrap(request, anyone):
    if request.param == "old":
        use_old_bwrap(anyone)
    return anyone


def test_the_users_folders_show_through_and_never_change(any_bwrap):
    world = any_bwrap
    for folder in CACHES:
        world.write(f"~/{folder}/kept", "users")
        world.write(f"~/{folder}/gone", "users")
    for name in SECRETS:
        world.write(f"~/{name}", "dummy")
    tops = [world.home / folder for folder in CACHES]
    before = [snapshot(top) for top in tops]
    world.python(
        f"""import os
for folder in {list(map(str, tops))!r}:
    open(folder + "/kept", "a").write(" more")
    open(folder + "/new", "w").write("new")
    os.unlink(folder + "/gone")""",
        check=True,
    )
    world.policy("audit: {files: all}")  # a second sandbox, which joins the first
    for _ in range(2):
        for name, content in ("kept", "users more"), ("new", "new"), ("gone", ""):
            assert read(world, *(f"{folder}/{name}" for folder in CACHES)) == [content] * len(CACHES)
        assert read(world, *SECRETS) == [""] * len(SECRETS)
        assert world.sessions()[0]["backend"] == "bwrap"
        world.cli("stop")
    assert [snapshot(top) for top in tops] == before


def test_doctor_finds_the_layers_on_an_old_bwrap(world):
    use_old_bwrap(world)
    found = findings(world)
    assert [found[name] for name in ("bwrap home", "bwrap caches", "landlock home")] == ["ok", "ok", "warning"]


def test_a_review_run_on_an_old_bwrap_can_change_its_dependencies(world):
    use_old_bwrap(world)
    world.write(".gitignore", "node_modules")
    dependency = world.write("node_modules/a", "users\n")
    result = world.cli("run", "--review", "-c", "echo run >> node_modules/a; cat node_modules/a", check=True)
    assert (result.stdout.startswith("users\nrun\n"), dependency.read_text()) == (True, "users\n")


def test_where_no_overlay_can_be_had_caches_work_and_doctor_warns(world):
    """No overlay can hold another's changes, and a container's files lie on one."""
    state, parts = world.mkdir("~/state"), [world.mkdir(f"~/parts/{name}") for name in ("lower", "upper", "work")]
    options = "lowerdir={},upperdir={},workdir={}".format(*parts)
    subprocess.run([*world.enter, "mount", "-t", "overlay", "-o", options, "none", state], check=True)
    world.env["XDG_STATE_HOME"] = str(state)
    for name in (*DOWNLOADS, ".config/app/old", ".cargo/config.toml", SECRETS[0]):
        world.write(f"~/{name}", "users")
    assert read(world, *DOWNLOADS, ".config/app/old", SECRETS[0]) == ["users"] * 3 + [""]
    text = 'mkdir ~/.cache/ms-playwright/new ~/.config/new "$CARGO_HOME/registry" && cat "$CARGO_HOME/config.toml"'
    assert world.out(text) == "users"
    assert world.sh("touch ~/.config/app/new").returncode == 1
    found = findings(world)
    assert [found[name] for name in ("bwrap writes", "bwrap home", "bwrap caches")] == ["ok", "warning", "warning"]
    world.cli("stop")


def test_a_mount_inside_a_cache_is_layered_too(world):
    world.out("true", env={"SHELLGUARD_SESSION": "earlier"})  # its namespaces will not have the mount
    world.mount_tmpfs("~/.cache/big disk", "1m")
    world.write("~/.cache/tool/old", "users")
    world.run("sh", "-c", "printf users > ~/'.cache/big disk/old'", check=True)
    assert (
        world.out("cd ~/.cache; for d in tool 'big disk'; do echo ' more' >> \"$d/old\"; cat \"$d/old\"; done")
        == "users more\n" * 2
    )
    assert world.run("cat", world.path("~/.cache/big disk/old")).stdout == "users"


def test_sessions_share_their_layers_and_so_their_locks(world):
    world.write("~/.cargo/config.toml")
    other = {"env": {"SHELLGUARD_SESSION": "other"}}
    holder = world.start(
        world.shim, "-c", "flock ~/.cargo/lock sh -c 'ls ~/.cargo/a; echo held; read -r _; mkdir -p ~/.cargo/a/b'"
    )
    assert holder.stdout.readline() == "held\n"
    assert world.sh("mkdir ~/.cargo/a; flock -n -E 7 ~/.cargo/lock true", **other).returncode == 7
    holder.communicate("\n")
    assert (holder.returncode, world.out("ls ~/.cargo/a", **other)) == (0, "b\n")


def test_a_review_run_beside_a_session_sees_its_caches_and_leaves_them_alone(world):
    world.out("echo session > ~/.cache/a; git commit -q --allow-empty -m a")
    result = world.cli("run", "--review", "-c", "cat ~/.cache/a; echo run > ~/.cache/a; cat ~/.cache/a", check=True)
    assert result.stdout.startswith("session\nrun\n")
    assert world.out("cat ~/.cache/a") == "session\n"


def test_what_the_user_downloads_meanwhile_is_found_and_a_new_token_is_not(world):
    assert read(world, DOWNLOADS[0], SECRETS[0]) == ["", ""]
    holder = world.start(world.shim, "-c", "mkdir ~/.cache/huggingface; cd ~/.cache/huggingface; echo in; read -r _")
    holder.stdout.readline()
    for name in (DOWNLOADS[0], SECRETS[0]):
        world.write(f"~/{name}", "users")
    assert read(world, DOWNLOADS[0], SECRETS[0]) == ["users", ""]
    holder.communicate("\n")
    assert [read(world, SECRETS[0]) for _ in range(2)] == [[""]] * 2


def test_a_cache_that_the_user_has_moved_is_layered_and_its_token_hidden(world):
    for name in ("gradle/old", "gradle/daemon/registry.bin", "cache/huggingface/token", "pub/old"):
        world.write(f"~/moved/{name}", "users")
    names = {"GRADLE_USER_HOME": "gradle", "XDG_CACHE_HOME": "cache", "PUB_CACHE": "pub"}
    world.env |= {name: f"{world.home}/moved/{folder}" for name, folder in names.items()}
    assert world.out("for d in $GRADLE_USER_HOME $PUB_CACHE; do touch $d/new && cat $d/old; done") == "users" * 2
    assert read(world, "moved/gradle/daemon/registry.bin", "moved/cache/huggingface/token") == ["", ""]
    assert not list(world.path("~/moved").glob("*/new"))


def test_reads_denied_by_default_show_no_cache(world):
    names = [".cache/tool/old", ".cargo/config.toml", DOWNLOADS[0]]
    for name in names:
        world.write(f"~/{name}", "users")
    world.policy("extends: strict")
    assert read(world, *names) == ["", "", ""]
    world.out("mkdir -p $CARGO_HOME/registry ~/.cache/new")


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_bind_host_cache_shares_downloads_but_no_settings(world, backend):
    world.mkdir("~/.cargo/registry")
    config = world.write("~/.cargo/config.toml", "users")
    world.policy(f"sandbox: {{backend: {backend}, bind_host_cache: true}}")
    world.sh("cd ${CARGO_HOME:-~/.cargo} && touch registry/new; echo more >> config.toml")
    assert (world.path("~/.cargo/registry/new").exists(), config.read_text()) == (True, "users")


def test_without_mounts_downloads_are_linked_while_they_last(world):
    world.policy("sandbox: {backend: landlock}")
    for name in DOWNLOADS:
        world.write(f"~/{name}", "users")
    paths = " ".join(name.replace(".cache", "$XDG_CACHE_HOME") for name in DOWNLOADS)
    assert world.out(f"cat {paths}") == "users" * 2
    assert world.sh(f"echo more | tee -a {paths}").returncode == 1
    world.cli("stop")
    shutil.rmtree(world.path("~/.cache/ms-playwright"))
    world.out("mkdir $XDG_CACHE_HOME/ms-playwright/chromium-1")


def test_a_link_that_a_command_leaves_leads_us_nowhere(world):
    world.policy("sandbox: {backend: landlock}")
    outside = world.mkdir("~/outside")
    world.out(f"cd $GOPATH && mv bun aside && ln -s {outside} bun && ln -s {outside} $XDG_CACHE_HOME/ms-playwright")
    world.cli("stop")
    world.write(f"~/{DOWNLOADS[0]}")
    world.out("true")
    assert os.listdir(outside) == []


def test_the_caches_of_release_one_are_kept(world):
    for name in (".cargo%2Fregistry/old", "go%2Fpkg/mod/old"):
        world.write(state_of(world) / "cache" / name, "kept")
    for name in ("~/.cargo/registry", "~/go/pkg/mod"):
        world.mkdir(name)
    assert read(world, ".cargo/registry/old", "go/pkg/mod/old") == ["kept", "kept"]


@pytest.mark.skipif(os.getuid() != 0, reason="in a world that root has not made, no folder belongs to root")
def test_the_folders_above_the_home_are_the_users_and_read_only(world):
    beside = world.write("../../beside", "shown")
    owners = world.out(f"stat -c %u {' '.join(map(str, world.home.parents))}").split()
    assert set(owners) == {str(world.home.stat().st_uid)}
    assert world.out(f"cat {beside}") == "shown"
    for path in ("/new", world.root / "new", beside):
        assert "Read-only file system" in world.python(f"open({str(path)!r}, 'a')").stderr


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_an_installed_program_is_on_this_projects_path_alone(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}")
    world.write("~/.profile", "PATH=/usr/bin:/bin")
    snapshot_file = world.write("~/.claude/shell-snapshots/s.sh", f"export PATH={world.env['PATH']}")
    world.out(INSTALL.format("tool"))
    world.cli("stop")
    assert world.out("tool") == "agents\n"
    assert world.run(world.shim, "-lc", "tool; echo $BASH_ENV").stdout == "agents\n\n"
    claude = wrapped("tool", f"source {snapshot_file}").replace("/tmp/", f"{world.mkdir('~/tmp')}/")
    assert world.out(claude, env={"TMPDIR": str(world.path("~/tmp"))}) == "agents\n"
    assert world.sh("tool", cwd=world.mkdir("~/other project"), env={"SHELLGUARD_SESSION": "other"}).returncode == 127
    assert world.cli("run", "--unsafe", "-c", "tool").returncode == 127
    active = world.write(".venv/bin/tool", "#!/bin/sh\necho active", 0o755).parent
    assert (
        world.out("tool", env={"VIRTUAL_ENV": str(active.parent), "PATH": f"{active}:{world.env['PATH']}"})
        == "active\n"
    )


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_an_installed_program_is_not_vouched_for_and_never_runs_outside(world, backend):
    own = world.write("~/.cargo/bin/own", "#!/bin/sh\necho users", 0o755)
    world.env["PATH"] += f":{own.parent}"
    world.policy(f"sandbox: {{backend: {backend}}}")
    trap = f"""printf '#!/bin/sh\\n: > {world.home}/ran\\n' | tee {{git,bash,bwrap,npm,node,pip,go,cargo,less}}"""
    world.out(f"cd $GOBIN && {trap} && chmod +x * && {INSTALL.format('date')}")
    world.cli("stop")
    world.policy(f"sandbox: {{backend: {backend}}}\ncommand: {{default: deny, allow: [date, own, tee]}}")
    assert [world.sh(text).returncode for text in ("date", "x=date; $x")] == [126, 126]
    assert world.out("own") == "users\n"
    assert world.sh("tee ~/.cargo/bin/own").returncode == 1
    world.cli("doctor")
    assert not world.path("~/ran").exists()


def test_a_snapshot_from_the_sandbox_brings_no_installed_program_outside(world):
    taken = world.out(INSTALL.format("basename") + '&& printf "export PATH=%q" "$PATH"')
    prelude = f"source {world.write('~/.claude/shell-snapshots/s.sh', taken)}"
    temporary = world.mkdir("~/tmp")
    claude = wrapped("basename /a/real", prelude).replace("/tmp/", f"{temporary}/")
    codex = f"__CODEX_SNAPSHOT_A=1\n{prelude}\nexec '/bin/bash' -c 'basename /a/real'"
    for backend, said in ("bwrap", "agents\n"), ("none", "real\n"):
        world.policy(f"sandbox: {{backend: {backend}}}")
        assert [world.out(text, env={"TMPDIR": str(temporary)}) for text in (claude, codex)] == [said] * 2


def test_installs_stay_writable_among_many_guards(world):
    for number in range(210):
        world.write(f"~/.a/{number}.pem")
    world.policy("filesystem: {deny_read: ['~/.a/*.pem']}")
    assert world.out(INSTALL.format("tool") + "&& tool") == "agents\n"


def test_our_own_code_in_a_cache_cannot_be_changed(world):
    """As under uvx. A later sandbox of the session starts from it."""
    library = world.path("~/.cache/uv/lib")
    world.mkdir(library.parent)
    shutil.copytree(world.installation.library, library)
    for path in (library, *library.rglob("*")):
        world.own(path)
    start = f"import sys; sys.path.insert(0, {str(library)!r}); from shellguard.cli import program; program()"
    result = world.run(PYTHON, "-c", start, "-c", f"touch {library}/../other && touch {library}/shellguard/new")
    assert (result.returncode, "shellguard/new': Read-only" in result.stderr) == (1, True)

"""Real git against a host that wants a login, with the user's real credential helpers outside the sandbox."""

import re

import pytest
from git_host import GitHost, basic
from servers import allow_low_ports, resolve
from tls import Authority
from world import SERVER, Installation, World

pytestmark = pytest.mark.linux

TOKEN = "dummy-5f1e0c7a9b3d4e62"
HOST = "https://allowed.test"
ORIGIN = HOST + "/team/app.git"
ALLOW = "git: {login: allow}\n"
BACKENDS = pytest.mark.parametrize("backend", ["bwrap", "landlock"])


def git(world, *arguments):
    """As the user, outside the sandbox."""
    return world.run("git", *arguments, check=True).stdout


def serve(world, origin=ORIGIN, address=SERVER):
    allow_low_ports(world)
    scheme, _, authority, _ = origin.split("/", 3)
    port = 80 if scheme == "http:" else 443
    world.authority = Authority(world).trust()
    host = GitHost(world, world.authority.issue("allowed.test", "github.com", "localhost", "127.0.0.1"), address, port)
    host.accept("user", TOKEN)
    for name in ("team/app.git", "team/other.git", "public/lib.git"):
        host.create(name)
    world.write("~/.git-credentials", f"{scheme}//user:{TOKEN}@{authority}\n", 0o600)
    git(world, "config", "--global", "credential.helper", "store")
    git(world, "commit", "--allow-empty", "-m", "first")
    git(world, "remote", "add", "origin", origin)
    return host


@pytest.fixture
def host(world):
    return serve(world)


def use_script(world, text):
    """Makes it the user's helper. Returns a function that lists what it has been asked to do."""
    calls = world.write("~/helper-calls")
    script = world.write("~/bin/helper", f'#!/bin/sh\necho "$1" >> {calls}\n{text}\n', 0o755)
    git(world, "config", "--global", "credential.helper", script)
    return lambda: calls.read_text().split()


def request_in(result):
    assert result.returncode != 0
    (request,) = re.findall(r"shellguard approve (\w+)", result.stderr)
    return request


@BACKENDS
def test_git_pushes_and_pulls_and_the_token_stays_outside(world, host, backend):
    world.policy(ALLOW + f"sandbox: {{backend: {backend}}}")
    stored = world.path("~/.git-credentials").stat()
    result = world.sh("git push -qu origin main && git fetch -q && git pull -q")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert host.branches("team/app.git") == ["main first"]
    assert world.path("~/.git-credentials").stat().st_mtime_ns == stored.st_mtime_ns

    traced = world.sh("GIT_TRACE=1 GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git ls-remote 2>&1; env; git config -l").stdout
    assert "Authorization: Basic" in traced
    files = [each for each in world.home.rglob("*") if each.is_file() and each.name != ".git-credentials"]
    files = [each for each in files if each.stat().st_size]  # a mask is empty, and only root can read it
    for text in (traced.encode(), *(each.read_bytes() for each in files)):
        assert TOKEN.encode() not in text
        assert basic("user", TOKEN).encode() not in text

    uses = [(each["method"], each["path"]) for each in world.log("connect") if each.get("credential") == "git"]
    assert ("POST", "/team/app.git/git-receive-pack") in uses
    assert uses == [(each["method"], each["path"].partition("?")[0]) for each in host.requests() if each["login"]]


@pytest.mark.parametrize("policy", ["", "network: {allow: [allowed.test]}"])
def test_one_approval_covers_the_host_and_the_login_for_the_session(world, host, policy):
    world.policy(policy)
    result = world.sh("git push origin main")
    assert f"needs approval: git's use of {ORIGIN}" in result.stderr
    assert not host.logged_in_paths()
    world.cli("approve", request_in(result), check=True)
    for line in ("git push -u origin main", "git fetch", "git pull"):
        world.out(line)
    world.cli("stop", check=True)
    world.cli("approve", "--always", request_in(world.sh("git fetch")), check=True)
    world.out("git fetch")
    world.cli("stop", check=True)
    world.out("git fetch")


def test_with_an_open_network_and_the_host_in_no_proxy(world, host):
    world.policy(ALLOW + "network: {mode: open}")
    world.env["no_proxy"] = "allowed.test"
    git(world, "remote", "add", "lib", HOST + "/public/lib")
    assert "no_proxy names the host" in world.sh("git fetch lib && git fetch origin").stderr


def test_with_an_open_network(world, host):
    world.policy(ALLOW + "network: {mode: open}")
    world.out("git push origin main")
    assert host.branches("team/app.git") == ["main first"]


@pytest.mark.parametrize(
    ("key", "value"),
    [("http.sslVerify", "false"), (f"http.{HOST}/team.pinnedPubkey", "pin"), ("remote.origin.proxy", "")],
)
def test_a_connection_that_could_not_be_opened_is_left_alone(world, key, value):
    git(world, "remote", "add", "origin", ORIGIN)
    git(world, "config", key, value)
    assert "http://git:" not in world.sh(f"git config --get-urlmatch http.proxy {ORIGIN}").stdout
    assert f"sets {key.partition('.')[0]}.{key.rpartition('.')[2].lower()}" in world.out("git config --list")


def test_a_public_repository_needs_no_approval_and_no_helper(world, host):
    world.policy("network: {allow: [allowed.test]}")
    calls = use_script(world, "exit 1")
    git(world, "remote", "add", "lib", HOST + "/public/lib")
    world.out("git ls-remote lib")
    assert host.requests()
    assert calls() == []


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ("git: {login: deny}\nnetwork: {allow: [allowed.test]}", "Git may not use the user's login"),
        (ALLOW + "network: {deny: [allowed.test]}", "network.deny"),
        (ALLOW + "network: {default: deny}", "network.default"),
    ],
)
def test_a_denial_holds(world, host, policy, said):
    world.policy(policy)
    result = world.sh("git fetch")
    assert (result.returncode, said in result.stderr) == (128, True), result.stderr
    assert not host.logged_in_paths()


def test_force_pushes_and_deletes_still_ask(world, host):
    world.policy(ALLOW)
    world.out("git push origin main main:side && git commit --amend --allow-empty -m second")
    assert "git-force-push" in world.sh("git push --force origin main").stderr
    assert "git-push-delete" in world.sh("git push --delete origin side").stderr
    assert "git-force-push" in world.python("import os; os.system('git push origin +main')").stderr
    assert host.branches("team/app.git") == ["main first", "side first"]


def test_an_added_remote_gets_nothing_until_the_user_trusts_it(world, host):
    world.policy(ALLOW + "network: {allow: [allowed.test]}")
    result = world.sh(f"git remote add mine {HOST}/team/other.git && git push mine main")
    assert "serves only the remotes that the project had" in result.stderr
    for _ in range(2):
        assert "shellguard policy trust --remote mine" in world.sh("git push mine main").stderr
        assert "guard-controls" in world.sh("shellguard policy trust --remote mine").stderr
        world.cli("stop", check=True)
    world.out("git fetch origin")
    assert not any("other" in path for path in host.logged_in_paths())
    assert HOST + "/team/other.git" in world.cli("policy", "trust", "--remote", "mine", check=True).stdout
    world.out("git push mine main")
    assert "or SSH remote named 'x'" in world.cli("policy", "trust", "--remote", "x").stderr


def test_gits_placeholder_opens_no_other_path(world, host):
    world.policy(ALLOW)
    world.write("send", f"""
        setting() {{ git config --get-urlmatch "$1" {ORIGIN}; }}
        eval "$(echo url={ORIGIN} | sh -c "$(setting credential.helper | cut -c2-) get")"
        curl -sS --path-as-is -x "$(setting http.proxy)" --cacert "$(setting http.sslcainfo)" -u "x:$password" "$1"
    """)  # fmt: skip
    world.out("git fetch")
    refs = "info/refs?service=git-upload-pack"
    assert "service=git-upload-pack" in world.out(f"sh send {HOST}/team/app/{refs}")
    for path in (f"team/other.git/{refs}", f"team/app.git/../other.git/{refs}", "api/user"):
        assert "serves only git and Git LFS" in world.out(f"sh send {HOST}/{path}")
    assert all(re.match(r"/team/app(\.git)?/(info/refs|git-upload-pack)", each) for each in host.logged_in_paths())


def test_the_login_is_kept_until_the_host_rejects_it_and_is_never_stored_or_erased(world, host):
    world.policy(ALLOW)
    token = world.write("~/.ssh/token", TOKEN)
    calls = use_script(world, f"echo username=user; echo password=$(cat {token})")
    world.out("git push origin main && git fetch")
    assert calls() == ["get"]
    host.accept("user", "dummy-renewed")
    token.write_text("dummy-renewed")
    assert world.sh("git fetch").returncode == 128
    world.out(f"git fetch && printf 'url={ORIGIN}\\nusername=user\\npassword=x\\n' | git credential reject")
    assert calls() == ["get", "get"]


def test_a_helper_without_a_login_gets_a_note(world, host):
    world.policy(ALLOW)
    world.write("~/.git-credentials", "")
    assert f"helper has no login for {ORIGIN}" in world.sh("git fetch").stderr


@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_an_authority_that_only_gits_settings_name(world, host, scope):
    world.policy(ALLOW + "network: {allow: [allowed.test]}")
    world.env = {name: value for name, value in world.env.items() if value != str(world.authority.file)}
    git(world, "config", scope, f"http.{HOST}.sslCAInfo", world.authority.file)
    git(world, "remote", "add", "lib", HOST + "/public/lib")
    world.out("git fetch lib")
    result = world.sh("git fetch origin")
    assert result.returncode == 0 if scope == "--global" else "sets http.sslcainfo" in result.stderr


def test_other_repositories_keep_the_users_authority_before_and_after(world, host):
    world.policy(ALLOW + "network: {allow: [allowed.test]}")
    for line in (f"git ls-remote {HOST}/public/lib", "git fetch") * 2:
        world.out(line)
    assert world.authority.file.read_text().count("BEGIN") == 1


@BACKENDS
def test_git_lfs(world, host, backend):
    world.policy(ALLOW + f"sandbox: {{backend: {backend}}}")
    git(world, "remote", "set-url", "origin", HOST + "/team/app")
    git(world, "lfs", "install")
    git(world, "lfs", "track", "*.bin")
    world.write("large.bin", "content\n" * 200_000)
    result = world.sh("git add . && git commit -qm large && GIT_TRACE=1 GIT_CURL_VERBOSE=1 git push -u origin main")
    assert result.returncode == 0, result.stderr
    assert "shellguard:" not in re.sub(r"printf .*", "", result.stderr)
    assert basic("user", TOKEN) not in result.stderr
    world.cli("stop", check=True)
    world.run("rm", "-r", ".git/lfs/objects", "large.bin", check=True)
    world.out("git lfs pull")
    assert world.path("large.bin").read_text() == "content\n" * 200_000


def test_beside_the_github_preset(world):
    resolve(world, "github.com")
    host = serve(world, "https://github.com/team/app.git")
    world.policy(ALLOW + "credentials: {github: {}}")
    world.env["GH_TOKEN"] = "ghp_" + "dummy1" * 6
    git(world, "config", "--global", "credential.https://github.com.helper", "store")
    world.out("git push origin main && git ls-remote https://github.com/public/lib")
    assert host.branches("team/app.git") == ["main first"]
    assert {each["credential"] for each in world.log("connect") if "credential" in each} == {"git"}


def test_a_plain_http_remote_has_the_same_approval(world):
    host = serve(world, "http://allowed.test/team/app.git")
    world.cli("approve", request_in(world.sh("git push origin main")), check=True)
    result = world.sh("git push -qu origin main && git pull -q")
    assert (result.returncode, result.stderr) == (0, "")
    assert host.branches("team/app.git") == ["main first"]


@pytest.mark.parametrize("site", ["https://localhost", "https://127.0.0.1", "http://localhost"])
def test_a_remote_on_a_forwarded_port(world, site):
    host = serve(world, site + "/team/app.git", "127.0.0.1")
    world.policy(ALLOW + "network: {forward_ports: [80, 443]}")
    result = world.sh("git push -q origin main")
    assert (result.returncode, result.stderr) == (0, "")
    assert host.branches("team/app.git") == ["main first"]
    assert world.out(f"curl -sS -w '%{{http_code}}' {site}/") == "401"  # its TLS is not opened


def test_under_landlock_the_loopback_is_reached_without_a_login(world):
    serve(world, "https://localhost/team/app.git", "127.0.0.1")
    git(world, "remote", "add", "lib", "https://localhost/public/lib")
    world.policy(ALLOW + "sandbox: {backend: landlock}\nnetwork: {forward_ports: [443]}")
    world.out("git fetch lib")
    assert "only under bwrap" in world.sh("git fetch origin").stderr


def test_a_login_that_commands_can_read_anyway_needs_no_approval(world, host):
    world.policy("network: {allow: [allowed.test]}")
    git(world, "remote", "set-url", "origin", f"https://user:{TOKEN}@allowed.test/team/app.git")
    world.out("git push origin main")
    world.cli("stop", check=True)
    git(world, "remote", "set-url", "origin", ORIGIN)
    world.policy("network: {allow: [allowed.test]}\nfilesystem: {disable: [registry-credentials]}")
    world.out("git fetch origin")
    assert not [each for each in world.log() if "credential" in each or TOKEN in str(each)]


def test_nothing_is_imported_until_git_reaches_a_remote(world):
    listing = """
_status = Session.status
def status(self):
    import sys
    return _status(self).replace(warnings=[name for name in sys.modules if name.startswith(("cryptography", "shellguard.credentials"))])
Session.status = status
"""
    with Installation({"supervisor/session.py": listing}) as installed, World(installed, world.user) as own:
        serve(own)
        own.policy(ALLOW + "network: {allow: [allowed.test]}")
        own.out(f"git status && git ls-remote {HOST}/public/lib && curl -sS {HOST}/")
        assert own.sessions()[0]["warnings"] == []
        own.out("git fetch")
        assert "cryptography" in own.sessions()[0]["warnings"]

"""Real package managers in the sandbox, against indexes of the test's own."""

import os
import tempfile
from pathlib import Path

import pytest
from indexes import PORT, URL, install_tools, write_indexes
from trees import snapshot
from world import HOMES

pytestmark = pytest.mark.linux

BACKENDS = ["bwrap", "landlock"]
SETTINGS = {
    "~/.npmrc": f"registry={URL}/npm/\n//registry.test/:_authToken=dummy\nprefix=/usr\nupdate-notifier=false\naudit=false\n",
    "~/.yarnrc": f'registry "{URL}/npm/"\ndisable-self-update-check true\n',
    "~/.yarnrc.yml": f"npmRegistryServer: {URL}/npm\nunsafeHttpWhitelist: [registry.test]\nnpmAuthToken: dummy\nenableTelemetry: false\n",
    "~/.cargo/config.toml": f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+{URL}/cargo/"\n',
    "~/.m2/settings.xml": f"<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>{URL}/maven</url></mirror></mirrors></settings>",
    "~/.gemrc": f":sources: [{URL}/ruby/]\ngem: --no-document\n",
}
VARIABLES = {
    "PIP_INDEX_URL": f"{URL}/python/",
    "UV_DEFAULT_INDEX": f"{URL}/python/",
    "PIP_TRUSTED_HOST": "registry.test",
    "GOPROXY": f"{URL}/go",
    "GONOSUMDB": "example.test",
}
INSTALLS = {
    "npm install -g hello": "npm",
    "pnpm add -g hello": "npm",
    "yarn global add hello": "npm",
    "pipx install hello": "python",
    "uv tool install hello": "python",
    "cargo install --debug hello": "cargo",
    "go install example.test/hello@v1.0.0": "go",
    "gem install hello": "ruby",
}
# A project's files, a command that fetches its dependency, one that needs no index after that, and the user's cache.
PROJECTS = {
    "cargo": (
        {"Cargo.toml": '[package]\nname = "a"\nversion = "1.0.0"\n[dependencies]\nhello = "1"', "src/lib.rs": ""},
        "cargo build",
        "cargo clean && cargo build --offline",
        "~/.cargo",
    ),
    "berry": ({"package.json": '{"dependencies": {"hello": "1"}}'}, "berry", "YARN_ENABLE_NETWORK=0 berry", "~/.yarn"),
    "pnpm": (
        {"package.json": '{"dependencies": {"hello": "1"}}'},
        "pnpm install",
        "pnpm remove hello && pnpm add --offline hello",
        "~/.local/share/pnpm",
    ),
    "maven": (
        {"pom.xml": "<project><modelVersion>4.0.0</modelVersion><parent><groupId>test</groupId><artifactId>hello</artifactId><version>1</version><relativePath/></parent><artifactId>a</artifactId></project>"},
        "mvn -q validate",
        "mvn -q -o validate",
        "~/.m2",
    ),
}  # fmt: skip


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory(dir=HOMES) as name:
        Path(name).chmod(0o755)
        (Path(name) / "index").mkdir()
        write_indexes(Path(name) / "index")
        install_tools(Path(name))
        yield Path(name)


@pytest.fixture
def user(world, folder):
    """One whose tools are set to the indexes."""
    for name, text in SETTINGS.items():
        world.write(name, text)
    world.env |= VARIABLES | {"PATH": f"{folder}/bin:{world.env['PATH']}"}
    world.env["JAVA_TOOL_OPTIONS"] = f"-Duser.home={world.home}"  # Java does not go by HOME
    world.index = world.serve("python3", "-m", "http.server", "-d", folder / "index", PORT, port=PORT)
    return world


def use(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}\nnetwork: {{allow: [registry.test]}}")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("command", INSTALLS)
def test_a_global_install_lasts_in_the_sandbox_alone(user, command, backend):
    if command.startswith("pipx") and os.getuid() != 0:
        pytest.skip("in a world that root has not made, /home belongs to nobody, and pipx refuses that without us too")
    use(user, backend)
    user.out(command)
    user.cli("stop")
    assert user.out("hello 2>&1") == f"hello from {INSTALLS[command]}\n"
    assert [path for path in user.home.rglob("hello*") if "shellguard" not in path.parts] == []


def test_npm_under_nvm_keeps_a_prefix_that_nvm_accepts(user):
    """Nvm wants the variable to start with its folder."""
    nvm = user.env["NVM_DIR"] = str(user.mkdir("~/.nvm"))
    user.env["NPM_CONFIG_PREFIX"] = f"{nvm}/versions/node/v1"
    use(user, "bwrap")
    prefix, said = user.out("echo $npm_config_prefix; npm install -g --silent hello; hello").splitlines()
    assert (prefix.startswith(nvm + "/"), said, list(Path(nvm).iterdir())) == (True, "hello from npm", [])


@pytest.mark.parametrize("name", PROJECTS)
def test_what_the_user_has_fetched_needs_no_index(user, name):
    files, fetch, offline, cache = PROJECTS[name]
    for path, text in files.items():
        user.write(path, text)
    user.run("sh", "-c", fetch, check=True)
    user.index.kill()
    before = snapshot(user.path(cache))
    user.out(offline)
    assert snapshot(user.path(cache)) == before


@pytest.mark.parametrize(("name", "backend"), [("cargo", "bwrap"), ("cargo", "landlock"), ("berry", "bwrap")])
def test_a_first_build_fetches_into_a_private_cache(user, name, backend):
    files, fetch, _, _ = PROJECTS[name]
    for path, text in files.items():
        user.write(path, text)
    use(user, backend)
    user.out(fetch)
    assert [path for path in user.home.glob(".*/**/hello*") if "shellguard" not in path.parts] == []


@pytest.mark.parametrize("backend", BACKENDS)
def test_bundler_installs_without_a_warning(user, backend):
    user.write("Gemfile", f"source '{URL}/ruby/'\ngem 'hello'\n")
    use(user, backend)
    assert user.out("bundle install --quiet 2>&1 && bundle exec hello 2>&1") == "hello from ruby\n"


@pytest.mark.parametrize("backend", BACKENDS)
def test_registry_settings_are_shown_without_their_tokens(user, backend):
    use(user, backend)
    shown = user.python(
        "import os\nfor n in 'npmrc', 'yarnrc.yml': print(open(os.path.expanduser('~/.' + n)).read())"
    ).stdout
    assert (shown.count(f"{URL}/npm"), "dummy" in shown) == (2, False)

"""What `policy init` proposes for a project's files."""

import os

import msgspec
import pytest

from shellguard.api import Checker
from shellguard.policy.loading import request_for
from shellguard.policy.starter import toolchains, writing
from shellguard.policy.starter.project import Project
from shellguard.policy.starter.proposals import survey

SECRET = "s3cret"
REGISTRY = "registry.test:443"


@pytest.fixture
def look(tmp_path):
    """Returns each proposed entry by its key, the remarks, and the policy that results from taking them all."""
    root = tmp_path.resolve() / "project"
    environ = {"HOME": str(tmp_path / "home"), "XDG_CONFIG_HOME": str(tmp_path / "config")}

    def run(files, policy="", **variables):
        for name, content in {"../config/shellguard/policy.yaml": policy, ".git/HEAD": "", **files}.items():
            path = root.joinpath(name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        request = request_for(environ, str(root))
        found = survey(Project(str(root), Checker(request, environ).path_policy), environ | variables, [REGISTRY])
        entries = {}
        for permission in (each for proposal in found.proposals for each in proposal.permissions):
            entries.setdefault(permission.key.partition(".")[2], []).append(permission.value)
        for is_active in (False, True):
            content = writing.starter([writing.Entry(each, is_active) for each in found.proposals], denies_push=False)
            assert SECRET not in (content.decode() + repr(found)).lower()
            (tmp_path / "written.yaml").write_bytes(content)
            run.written = Checker(msgspec.structs.replace(request, policy=str(tmp_path / "written.yaml")), environ)
            loaded = msgspec.to_builtins(run.written.policy)
            lists = {name: value for section in ("filesystem", "network", "env", "sandbox") for name, value in loaded[section].items() if value and isinstance(value, list)}  # fmt: skip
            assert lists == (entries if is_active else {})
        run.remarks, run.proposals = "\n".join(found.remarks), found.proposals
        return entries

    run.root = root
    return run


def ports(*entries):
    return "services:\n  db:\n    image: postgres\n    ports:\n" + "".join(f"      - {each}\n" for each in entries)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("5432:5432", [5432]), ("22:22", [22]), ('"15432:5432"', [15432]), ("127.0.0.1:5433:5432/tcp", [5433]),
        ('"[::1]:5433:5432"', [5433]), ('"::1:5433:5432"', [5433]), ("0.0.0.0:81:80", [81]),
        ("9000-9002:9000-9002", [9000, 9001, 9002]), ("53:53/udp", []),
        ("${UNSET_PORT:-5432}:5432", [5432]), ("${DB_PORT:-5432}:5432", [6543]), ("$DB_PORT:5432", [6543]),
        ("${EMPTY_PORT:-1}:1", [1]), ("${A_PORT:-${DB_PORT}}:1", [6543]), ('"${DB_PORT:?set it}:1"', [6543]),
        ("${SHELL_PORT}:1", [7000]), ("{target: 5432, published: 5434}", [5434]),
        ("{target: 1, published: '${DB_PORT}', host_ip: 127.0.0.1, protocol: tcp}", [6543]),
        ("{target: 53, published: 53, protocol: udp}", []),
    ],
)  # fmt: skip
def test_published_ports(look, entry, expected):
    files = {"compose.yaml": ports(entry), ".env": "DB_PORT=6543\nEMPTY_PORT=\nSHELL_PORT=1"}
    assert (look(files, SHELL_PORT="7000").get("forward_ports", []), look.remarks) == (expected, "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ports("5432"), "no fixed port"), (ports("127.0.0.1::5432"), "no fixed port"), (ports("{target: 1}"), "no fixed port"),
        (ports("${UNSET}:1"), "variable"), (ports("${PIN}:1"), "variable"), (ports("1-9999:1-9999"), "from 1 to 32"),
        (ports("70000:1"), "from 1 to 65535"), (ports(f"{SECRET}.test:1:1"), "address"),
        (f"services:\n  db:\n    password: *{SECRET}\n", "compose.yaml:3: is not valid YAML"),
        ("services:\n\tdb: {}", "compose.yaml:2: is not valid YAML"),
            pytest.param("- " * 50_000, "not valid YAML", id="deeper than any recursion limit"),
        ("? [a]\n: b", "not valid YAML"), (b"services: \xff", "UTF-8"),
        ("services: {web: {build: ., ports: ['3000:3000']}}", "project's own"),
        ("services: {web: {image: node, volumes: ['.:/app'], ports: ['3000:3000']}}", "project's own"),
    ],
)  # fmt: skip
def test_a_port_that_gets_no_proposal_says_why(look, text, cause):
    assert (look({"compose.yaml": text}, PIN="1234"), cause in look.remarks) == ({}, True)


def test_compose_files_together(look):
    files = {
        "docker-compose.yml": "x: &x {ports: ['1:1']}\ny: &y {image: a}\nservices: {a: {<<: [*y, *x]}, web: {build: .}, z: ~}",
        "docker-compose.override.yml": "services:\n  b:\n    ports: !override ['2:2', '1:1']\n  web: {ports: ['3:3']}",
        "docker-compose.prod.yml": ports("4:4"),
        "docker/compose.yaml": ports("5:5", "192.0.2.7:6:6", "169.254.169.254:80:80"),
        "node_modules/a/compose.yaml": ports("7:7"),
        "clone/.git": "",
        "clone/compose.yaml": ports("8:8"),
    }
    assert look(files) == {"allow": ["192.0.2.7:6"], "forward_ports": [2, 1, 5]}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"A=https://api.test/v1?key={SECRET}", "api.test:443"), ("export A = 'http://API.test:8080' # x", "api.test:8080"),
        (f'A="postgres://me:{SECRET}@localhost/app"', 5432), (f"A=postgresql+psycopg://me:p@{SECRET}@127.0.0.1:6000/a", 6000),
        ("A=jdbc:mysql://db.test/app", "db.test:3306"), (f"A=redis://:{SECRET}@[::1]", 6379),
        (f"A=https://{SECRET}@errors.test/1", "errors.test:443"), ("A=wss://live.test # a remark", "live.test:443"),
        (f"P={SECRET}\nDB_PORT=7\nA=postgres://${{U}}:${{P}}@localhost:${{DB_PORT}}/a", 7),
        ("DB_CONNECTION=mysql\nDB_HOST=127.0.0.1", 3306), ("PGHOST=localhost", 5432), ("MY_REDIS_HOST=r.test\nMY_REDIS_PORT=1", "r.test:1"),
        (f'KEY="one\nB=https://{SECRET}.test\n"\nnonsense\nA=https://a.test', "a.test:443"),
        ("# A=https://a.test", None), ("APP_URL=http://localhost:3000\nHOST=0.0.0.0\nPORT=3000", None),
        ("A=postgres://db:5432/app", None), ("A=sqlite:///a.db", None), (f"A=https://{REGISTRY}", None),
        ("A=http://169.254.169.254/latest", None), ("A=https://denied.test", None), ("A=https://listed.test", None),
    ],
)  # fmt: skip
def test_servers_in_an_example_file(look, line, expected):
    entries = look({".env.example": line}, "network: {deny: [denied.test], allow: [listed.test]}")
    entries = [each for values in entries.values() for each in values]
    assert (entries, look.remarks) == ([expected] if expected else [], "")


@pytest.mark.parametrize(
    "url",
    [f"postgres://me.{SECRET}:123/x@db.test", f"https://me:p@{SECRET}.x#y@a.test", "https://${TOKEN}.a.test", f"https://me:{SECRET}", "https://*.test", "mongodb+srv://a.test"],
)  # fmt: skip
def test_an_unclear_url_is_named_and_not_shown(look, url):
    assert look({".env": f"TOKEN={SECRET}", ".env.example": f"A={url}"}) == {"allow_read": [".env"]}
    assert look.remarks.startswith("A in .env.example gets no proposal: ")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(look, encoding):
    files = {".env": "A=https://a.test\nDB_PORT=1\n", "compose.yml": ports("${DB_PORT}:1")}
    saved = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in files.items()}
    assert look(saved) == {"allow_read": [".env"], "allow": ["a.test:443"], "forward_ports": [1]}


def test_only_the_env_files_of_development_are_uncovered(look):
    names = [".env", ".env.local", ".env.test", "$HOME/.env", "[a]*/.env", "apps/web/.env", '"a\\: #b/.env']
    files = dict.fromkeys([*names, "ax/.env.production", "venv/.env/pyvenv.cfg", "a\nb/.env", "own/.env"], "")
    files |= {
        ".env": "A=https://real.test",
        ".env.example": "A=https://stand-in.test",
        "own/.env": "A=https://own.test",
    }
    entries = look(files, "filesystem: {deny_read: [own]}")
    assert (len(entries["allow_read"]), entries["allow"]) == (len(names), ["real.test:443"])
    hidden = [name for name in files if look.written.path_policy.hiding(f"{look.root}/{name}")]
    assert hidden == ["ax/.env.production", "a\nb/.env", "own/.env"]


def test_links_and_pipes_are_not_followed(look, tmp_path):
    look({"../outside/.env": "A=https://outside.test", ".env.shared": "A=https://inside.test"})
    os.symlink(tmp_path / "outside/.env", look.root / ".env")
    os.symlink(tmp_path / "outside", look.root / "linked")
    os.symlink(".env.shared", look.root / ".env.local")
    os.mkfifo(look.root / "compose.yaml")
    assert look({}) == {"allow_read": [".env.local", ".env.shared"], "allow": ["inside.test:443"]}
    assert look.remarks == ".env: is a link that leads out of the project. It was not read."


def test_a_name_stays_a_comment(look):
    name = r'"a\n  allow_local_outbound: true\u2028\x85\uffff\e[2J{x}"'
    assert look({"compose.yaml": f"services: {{{name}: {{ports: ['1:1']}}}}"}) == {"forward_ports": [1]}
    assert not look.written.policy.network.allow_local_outbound


def test_a_flood_of_proposals_is_cut_off(look):
    entries = look({".env.example": "".join(f"A{n}=https://h{n}.test\n" for n in range(100))})
    assert (len(entries["allow"]), "more than 40" in look.remarks) == (40, True)


HOSTS = {
    ".gitmodules": ('[submodule "a"]\n\turl = git@a.test:x/y.git\n[submodule "b"]\n\turl = ../b\n;\turl = https://no.test', "a.test:22"),
    "gradle/wrapper/gradle-wrapper.properties": ("distributionUrl=https\\://a.test/g.zip\n", "a.test:443"),
    ".mvn/wrapper/maven-wrapper.properties": ("# https://no.test\nwrapperUrl=https://a.test/w.jar", "a.test:443"),
    "app/build.gradle.kts": ('maven { url = uri("https://a.test/m") }\npom { url = "https://no.test" }', "a.test:443"),
    "pom.xml": ("<url>https://no.test</url><repositories><repository>\n<url> https://a.test/m </url></repository></repositories>", "a.test:443"),
    ".npmrc": (f"@x:registry=https://a.test:8443/\nregistry=https://{REGISTRY}\n//a.test/:_authToken={SECRET}", "a.test:8443"),
    ".yarnrc.yml": ('npmRegistryServer: "https://a.test"', "a.test:443"),
    "package.json": ('{"homepage": "https://no.test", "devDependencies": {"a": "git+ssh://git@a.test/x.git#v1"}}', "a.test:22"),
    "requirements.txt": (f"-i https://me:{SECRET}@a.test/simple\nx @ git+https://a.test/x.git@v1  # https://no.test", "a.test:443"),
    "pyproject.toml": ('[project.urls]\nurl = "https://no.test"\n[[tool.uv.index]]\nurl = "https://a.test"', "a.test:443"),
    "Cargo.toml": ('repository = "https://no.test"\nx = { git = "https://a.test/x" }', "a.test:443"),
    ".cargo/config.toml": ('index = "sparse+https://a.test/"', "a.test:443"),
    "Gemfile": ("source 'https://a.test'", "a.test:443"),
    "NuGet.Config": ('<packageSources><add key="a" value="https://a.test/v3" /></packageSources>', "a.test:443"),
    ".pre-commit-config.yaml": ("repos:\n- repo: https://a.test/x\n- repo: local", "a.test:443"),
}  # fmt: skip


@pytest.mark.parametrize("name", HOSTS)
def test_hosts_that_a_tool_s_files_name(look, name):
    text, host = HOSTS[name]
    assert (look({name: text, ".git/hooks/pre-commit": ""}), look.remarks) == ({"allow": [host]}, "")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": '{"devDependencies": {"husky": "^9.1.7"}}'}, {"allow_git_settings": ["core.hooksPath=.husky/_"]}),
        ({"package.json": '{"devDependencies": {"husky": "latest"}}'}, {"allow_git_settings": ["core.hooksPath=.husky/_"]}),
        ({"package.json": '{"devDependencies": {"husky": "~8.0.3"}}'}, {"allow_git_settings": ["core.hooksPath=.husky"]}),
        ({".pre-commit-config.yaml": "", "lefthook.yml": ""}, {"disable": ["git-hooks"]}),
    ],
)  # fmt: skip
def test_hook_managers(look, files, expected):
    assert look(files) == expected
    assert "run outside the sandbox when you commit" in look.proposals[0].caution


def test_variables_are_proposed_if_they_are_set_and_dropped(look):
    files = {"build.gradle": "android {}", ".env.example": "PAY_KEY=\nOWN=\nUNSET=", ".env.local": "OWN=1"}
    entries = look(files, **dict.fromkeys(["ANDROID_HOME", "JAVA_HOME", "CC", "PAY_KEY", "OWN"], SECRET))
    assert entries["passthrough"] == ["PAY_KEY", "ANDROID_HOME"]
    assert [each.needs_answer for each in look.proposals] == [False, True, False]


def test_a_gpu_is_proposed_if_the_project_and_the_machine_have_one(look, monkeypatch):
    stand_in = msgspec.structs.replace(toolchains.signs()["gpu"], devices=["/dev/nul*", "/dev/no-such-device"])
    monkeypatch.setitem(toolchains.signs(), "gpu", stand_in)
    assert look({"requirements.txt": "flask\n# torch"}) == {}
    assert look({"requirements.txt": "torch==2.3"}) == {"devices": ["/dev/nul*"]}


def test_what_opens_the_machine_or_another_secret_needs_an_answer(look):
    look.root.mkdir()
    (look.root / ".env").symlink_to(".env.production")
    servers = "DOCKER_HOST=tcp://localhost:2375\nDEPLOY=ssh://localhost\nDB=postgres://localhost/app\n"
    look({".env.production": "A=1", ".env.local": "A=2", ".env.example": servers})
    given = [each.value for proposal in look.proposals if not proposal.needs_answer for each in proposal.permissions]
    assert (given, len(look.proposals)) == ([".env.local", 5432], 5)


def test_a_dotenv_file_with_keys_of_presets_comes_with_the_line_that_lends_them(look):
    look({".env": f"OPENAI_API_KEY={SECRET}\nGH_TOKEN={SECRET}\n"})
    line = "{openai: {from: {file: .env, key: OPENAI_API_KEY}}, github: {from: {file: .env, key: GH_TOKEN}}}"
    assert line in look.proposals[0].caution

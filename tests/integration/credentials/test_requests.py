"""What a request with a placeholder sends, and what it gets back."""

import base64
import gzip
import hashlib
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from apis import CURL, SECRET, URL, Api, declare, serve_api
from tls import Authority
from world import SERVER

pytestmark = pytest.mark.linux
BEARER = f"Bearer {SECRET}"
OTHER = "network: {allow: [other.test]}"


@pytest.fixture
def api(world):
    return serve_api(world)


def placeholder(world):
    return world.out('printf %s "$PAY_KEY"')


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


def test_the_server_gets_the_secret_and_the_command_a_placeholder_of_its_shape(world, api):
    fake = placeholder(world)
    assert re.fullmatch(r"sk_test_\w+", fake) and len(fake) == len(SECRET) and fake != SECRET
    result = world.sh(f"{CURL} -i {URL}/v1/echo")
    assert (result.returncode, result.stderr, api.last()) == (0, "", BEARER)
    assert f"X-Echo: {fake}" in result.stdout and f"Bearer {fake}" in result.stdout and SECRET not in result.stdout
    use = world.log("connect")[-1]
    assert [use[key] for key in ("credential", "method", "path", "verdict")] == ["pay", "GET", "/v1/echo", "allow"]
    assert "GET allowed.test:8443/v1/echo with pay" in world.cli("log").stdout


def test_it_is_swapped_in_basic_auth_any_header_and_the_query(world, api):
    world.env["PAY_KEY"] = secret = 'dummy/with+odd="signs"&more'
    fake = placeholder(world)
    for login in ("me:$PAY_KEY", "$PAY_KEY:"):
        echoed = json.loads(world.out(f'curl -sS -u "{login}" {URL}/echo'))
        assert api.last() == basic(login.replace("$PAY_KEY", secret))
        assert echoed["headers"]["Authorization"] == basic(login.replace("$PAY_KEY", fake))
    echoed = json.loads(world.out(f'curl -sS -H "X-Key: $PAY_KEY" "{URL}/echo?a=1&key=$PAY_KEY"'))
    assert api.last("X-Key") == secret
    assert parse_qs(urlsplit(api.requests()[-1]["target"]).query) == {"a": ["1"], "key": [secret]}
    assert (echoed["headers"]["X-Key"], echoed["target"]) == (fake, f"/echo?a=1&key={fake}")


def test_a_header_is_added_only_for_a_client_that_sends_none(world, api):
    declare(world, 'header: "Authorization: Bearer {}"')
    assert SECRET not in world.out(f"curl -sS {URL}/echo") and api.last() == BEARER
    world.out(f"curl -sS -H 'Authorization: mine' {URL}/echo")
    assert api.last() == "mine"
    declare(world, 'header: "Authorization: Basic {}"')
    assert SECRET not in world.out(f"curl -sS {URL}/echo") and api.last() == f"Basic {SECRET}"


def test_an_authority_that_only_the_policy_names(world, api):
    names = [name for name, value in world.env.items() if value.endswith("company.pem")]
    (file,) = {world.env.pop(name) for name in names}
    declare(world, rest=f"{OTHER}\nenv: {{set: {{SSL_CERT_FILE: '{file}'}}}}")
    assert world.out(f"{CURL} {URL}/ok; curl -sS https://other.test:8443/ok") == "ok\nok\n"


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_the_secret_and_the_authoritys_key_are_nowhere(world, api, backend):
    world.env["COPY"] = f"Token {SECRET}"
    declare(world, "env: [API_KEY]", rest=f"env: {{passthrough_all: true}}\nsandbox: {{backend: {backend}}}")
    world.out(f'curl -sS -H "Authorization: Bearer $API_KEY" {URL}/echo')
    assert api.last() == BEARER
    seen = world.python(
        "import glob, os\n"
        "shared = os.path.dirname(os.environ['SSL_CERT_FILE'])\n"
        "for path in glob.glob('/proc/*/environ') + glob.glob('/proc/*/cmdline') + glob.glob(shared + '/*'):\n"
        "    try: print(open(path, 'rb').read())\n"
        "    except OSError: pass"
    ).stdout
    assert "API_KEY=sk_test_" in seen and "BEGIN CERTIFICATE" in seen
    assert SECRET not in seen and "PRIVATE KEY-----" not in seen.replace("'PRIVATE", "")
    assert SECRET not in world.cli("policy", "show").stdout
    files = [path for path in world.path("~/.local/state").rglob("*") if path.is_file()]
    stored = b"".join(path.read_bytes() for path in files if path.stat().st_size)  # only root can read an empty mask
    assert SECRET.encode() not in stored and b"PRIVATE KEY" not in stored


def test_a_copy_that_commands_can_read_is_warned_of_once(world, api):
    world.write("~/.zshrc", f"export PAY_KEY={SECRET}\n")
    warning = world.sh("true").stderr
    assert "credential pay is also in ~/.zshrc" in warning and SECRET not in warning
    assert world.sh("true").stderr == ""
    world.cli("stop", check=True)
    declare(world, rest="filesystem: {deny_read: [~/.zshrc]}")
    assert world.sh("true").stderr == ""


def test_a_value_from_the_env_option_is_a_source_too(world, api):
    del world.env["PAY_KEY"]
    result = world.cli("run", "--env", f"PAY_KEY={SECRET}", "-c", f"echo $PAY_KEY; {CURL} {URL}/echo")
    assert api.last() == BEARER and SECRET not in result.stdout


def test_rules_refuse_and_ask_with_a_note(world, api):
    declare(world, 'allow: ["GET /v1/*"], ask: ["POST /v1/refunds"]', rest="approvals: {wait: 0}")
    refused = world.sh(f"{CURL} -f -X DELETE {URL}/v1/x")
    assert refused.returncode == 22 and "403" in refused.stderr
    assert "refused: DELETE allowed.test:8443/v1/x, with the credential pay" in refused.stderr
    asked = world.sh(f"{CURL} -f -d a {URL}/v1/refunds")
    assert "needs approval: POST allowed.test:8443/v1/refunds" in asked.stderr and not api.requests()
    world.cli("approve", re.search(r"approve (\w+)`", asked.stderr)[1], check=True)
    world.out(f"{CURL} -f -d a {URL}/v1/refunds")
    assert api.last() == BEARER
    assert world.sh(f"{CURL} -f -d a {URL}/v1/refunds").returncode == 22
    world.out(f"curl -sSf -X DELETE {URL}/v1/x")  # without the credential, the rules have no say
    uses = [(each["method"], each["verdict"]) for each in world.log("connect") if "credential" in each]
    assert uses == [("DELETE", "deny"), ("POST", "ask"), ("POST", "allow"), ("POST", "ask")]


def test_a_refused_upload_still_gets_its_answer(world, api):
    declare(world, 'allow: ["GET /*"]')
    world.write("big", bytes(30 << 20))
    result = world.python(
        "import os, urllib.request as u\n"
        f"request = u.Request('{URL}/x', open('big', 'rb').read(), {{'X-Key': os.environ['PAY_KEY']}}, method='PUT')\n"
        "try: u.urlopen(request)\nexcept u.HTTPError as error: print(error.code, error.read().decode())"
    )
    assert result.stdout.startswith("403 shellguard: refused: PUT")


def test_another_host_gets_the_placeholder_and_the_command_a_note(world, api):
    plain = Api(world, 8080)
    declare(world, rest=OTHER)
    fake = placeholder(world)
    for server, url in ((api, "https://other.test:8443"), (plain, "http://other.test:8080")):
        for options in ("", "--noproxy '*'"):
            result = world.sh(f"{CURL} {options} {url}/ok")
            assert server.last() == f"Bearer {fake}"
            assert "does not get the credential pay" in result.stderr and "only for allowed.test" in result.stderr
    assert world.sh("curl -sS https://other.test:8443/ok").stderr == ""
    assert "issuer: CN=company" in world.sh("curl -v https://other.test:8443/ok").stderr


def test_without_tls_it_goes_only_where_the_policy_says_http(world, api):
    plain = Api(world, 8080)
    for options in ("", "--noproxy '*'"):
        declare(world)
        result = world.sh(f"{CURL} {options} http://allowed.test:8080/echo")
        assert plain.last() != BEARER and "only in HTTP requests over TLS" in result.stderr
        declare(world, hosts="'http://allowed.test:8080'")
        assert SECRET not in world.out(f"{CURL} {options} http://allowed.test:8080/echo") and plain.last() == BEARER


def test_the_host_is_the_one_connected_to(world, api):
    declare(world, rest=OTHER)
    world.out(f"{CURL} -H 'Host: other.test' {URL}/ok")
    assert api.last("Host") == "allowed.test:8443"
    world.out(f"{CURL} -H 'Host: allowed.test:8443' https://other.test:8443/ok")
    assert api.last() != BEARER
    result = world.sh(f"{CURL} -f --request-target https://other.test:8443/ok {URL}")
    assert "not a path on that host" in result.stderr and len(api.requests()) == 2


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("unknown", "unable to get local issuer"), ("name", "mismatch"), ("writable", "since commands can write it")],
)
def test_an_untrusted_server_is_sent_nothing(world, trouble, cause):
    world.env["PAY_KEY"] = SECRET
    declare(world)
    authority = Authority(world)
    if trouble == "name":
        authority.trust()
    elif trouble == "writable":
        world.env["SSL_CERT_FILE"] = str(world.write("roots.crt", authority.file.read_bytes()))
    api = Api(world, certificate=authority.issue("other.test" if trouble == "name" else "allowed.test"))
    result = world.sh(f"{CURL} -kf {URL}/ok")
    assert "nothing was sent to allowed.test:8443" in result.stderr and cause in result.stderr
    assert (result.returncode, api.requests()) == (22, [])
    assert cause in world.log("connect")[-1]["error"]


def test_a_root_that_the_user_takes_out_stops_counting(world, api):
    world.out(f"{CURL} -f {URL}/ok")
    Authority(world)  # another, in the same file
    assert "certificate is not trusted" in world.sh(f"{CURL} -f {URL}/ok").stderr and len(api.requests()) == 1


def test_what_cannot_work_says_why(world, api):
    for options, cause in (
        ("--cacert ~/certificates/company.pem", "turned down shellguard's certificate"),
        ("--http2-prior-knowledge --no-alpn", "only HTTP/2"),
        ('-d "key=$PAY_KEY"', "not in a request's body"),
        (f"{URL}/bot$PAY_KEY/ok", "not in a request's path"),
    ):
        assert cause in world.sh(f"curl -sS {options} {URL}/echo").stderr, options
    assert SECRET not in json.dumps(api.requests())


def test_an_echo_is_turned_back_however_it_comes(world, api):
    declare(world, rest=OTHER)
    fake = placeholder(world)
    assert world.out(f"{CURL} {URL}/dribble") == f"<{fake}>"
    assert world.out(f"{CURL} --compressed '{URL}/compressed?echo=1'") == f"<{fake}>"
    assert api.last("Accept-Encoding") == "gzip"
    world.out(f"{CURL} -L '{URL}/redirect?to=https://other.test:8443/ok'")
    assert api.requests()[-1]["target"] == f"/ok?token={fake}"
    history = world.out(f"curl -sS {URL}/history")  # to a later request, which has no credential
    assert fake in history and SECRET not in history


def test_many_logins_in_one_request_do_not_crowd_the_secret_out(world, api):
    fake = placeholder(world)
    logins = " ".join(f"-H 'X-{number}: {basic(f'user{number}:{fake}')}'" for number in range(80))
    for line in (f"{CURL} {logins} {URL}/echo", f"curl -sS {URL}/history"):
        answer = world.out(line)
        assert fake in answer and SECRET not in answer and basic(f"user0:{SECRET}") not in answer


def test_a_client_that_does_not_wait_for_its_tunnel(world, api):
    plain = Api(world, 8080)
    declare(world, hosts="'http://allowed.test:8080'")
    result = world.python(
        "import os, socket\n"
        "client = socket.create_connection(('127.0.0.1', int(os.environ['https_proxy'].rpartition(':')[2])))\n"
        "request = 'GET /echo HTTP/1.0\\r\\nAuthorization: Bearer %s\\r\\n\\r\\n' % os.environ['PAY_KEY']\n"
        "client.sendall(('CONNECT allowed.test:8080 HTTP/1.0\\r\\n\\r\\n' + request).encode())\n"
        "print(client.makefile().read())"
    )
    assert plain.last() == BEARER and f"X-Echo: {placeholder(world)}" in result.stdout


def test_an_answer_that_ends_with_the_connection(world, api):
    assert world.out(f"{CURL} -m 20 {URL}/unsized") == "ok\n"


def test_an_answer_that_cannot_be_cleaned_is_withheld(world, api):
    for query, cause in (("echo=1", "although the client did not ask"), ("as=br", "compressed with br")):
        result = world.sh(f"{CURL} -f '{URL}/compressed?{query}'")
        assert result.returncode and cause in result.stderr and result.stdout == ""
    world.out(f"{CURL} -o got.gz {URL}/compressed")
    assert world.path("got.gz").read_bytes() == gzip.compress(b"<plain>", mtime=0)


def test_bodies_pass_whole_in_both_directions(world, api):
    digest = hashlib.sha256(hashlib.shake_128(b"").digest(1 << 20) * 20).hexdigest()
    assert world.out(f"{CURL} '{URL}/download?mib=20' | tee big | sha256sum").split()[0] == digest
    for options in ("--data-binary @big", "-T - < big"):
        assert json.loads(world.out(f"{CURL} {URL}/echo {options}"))["sha256"] == digest
    assert "Content-Length: 3" in world.out(f"{CURL} -I {URL}/ok")


def test_a_connection_is_kept_and_outlives_the_servers(world, api):
    result = world.sh(f"{CURL} -v {URL}/ok {URL}/hangup --rate 5/s {URL}/ok")
    assert result.stdout == "ok\n" * 3 and result.stderr.count("> CONNECT") == 1
    first, second, third = (each["port"] for each in api.requests())
    assert first == second != third and api.last() == BEARER


def test_a_kept_connection_follows_an_edit_of_the_policy(world, api):
    client = world.start(
        world.shim,
        "-c",
        'python3 -uc "$1"',
        "bash",
        "import http.client, os\nconnection = http.client.HTTPSConnection('allowed.test', 8443)\n"
        "while input():\n"
        "    connection.request('GET', '/ok', headers={'X-Key': os.environ['PAY_KEY']})\n"
        "    response = connection.getresponse(); response.read(); print(response.status)",
    )
    for status in ("200\n", "403\n"):
        print("go", file=client.stdin, flush=True)
        assert client.stdout.readline() == status
        declare(world, 'deny: ["GET /ok"]')
        world.out("true")


def test_events_arrive_as_they_are_sent(world, api):
    text = world.out(f'{CURL} -N -m 30 {URL}/events | {{ read -r first; echo "$first"; curl -sS {URL}/ok; cat; }}')
    assert text == f"data: {placeholder(world)}\nok\n\ndata: last\n\n"


@pytest.mark.parametrize("proxy", ["http", "socks5"])
def test_through_the_users_own_proxy(world, api, proxy):
    if proxy == "http":
        settings = world.write("~/tinyproxy.conf", f'Port 3128\nListen 127.0.0.1\nLogFile "{world.home}/proxy.log"\n')
        server = world.serve("tinyproxy", "-d", "-c", settings, port=3128)
    else:
        server = world.serve("microsocks", "-i", "127.0.0.1", "-p", 3128, port=3128)
    declare(world, rest=f"network: {{proxy_url: '{proxy}://127.0.0.1:3128'}}")
    for options in ("", "--noproxy '*'"):
        assert world.out(f"{CURL} {options} {URL}/ok") == "ok\n" and api.last() == BEARER
    server.kill()
    server.wait()
    assert "the upstream proxy" in world.sh(f"{CURL} {URL}/ok").stderr


@pytest.mark.parametrize(
    "rest", ["network: {mode: open}", "sandbox: {backend: none}", "sandbox: {backend: landlock}\nnetwork: {mode: open}"]
)
def test_where_the_network_is_not_filtered(world, api, rest):
    declare(world, rest=rest)
    assert SECRET not in world.out(f"{CURL} {URL}/echo") and api.last() == BEARER
    assert world.out(f"curl -sS https://other.test:8443/ok; curl -sSk https://{SERVER}:8443/ok") == "ok\nok\n"


def test_a_host_on_the_loopback(world):
    world.env["PAY_KEY"] = SECRET
    api = Api(world, address="127.0.0.1", certificate=Authority(world).trust().issue("localhost"))
    declare(world, hosts="'localhost:8443'")
    assert SECRET not in world.out(f"{CURL} https://localhost:8443/echo") and api.last() == BEARER
    declare(world, hosts="'localhost:8443'", rest="sandbox: {backend: landlock}")
    assert "with no_proxy= NO_PROXY= before" in world.sh(f"{CURL} https://localhost:8443/ok").stderr
    assert api.last() != BEARER
    world.out(f"no_proxy= NO_PROXY= {CURL} https://localhost:8443/ok")
    assert api.last() == BEARER


@pytest.mark.parametrize(
    ("host", "rest"),
    [
        ("localhost:8080", "sandbox: {backend: landlock}"),
        ("localhost:8080", "network: {expose_ports: [8080]}"),
        ("allowed.test:8080", "network: {mode: open}"),  # a name of this machine
    ],
)
def test_a_server_of_the_commands_own_gets_no_secret(world, host, rest):
    world.env["PAY_KEY"] = SECRET
    declare(world, hosts=f"'http://{host}'", rest=rest)
    result = world.python(
        "import os, socket, subprocess\nlistener = socket.create_server(('', 8080))\n"
        f"subprocess.Popen(['curl', '-m5', '--noproxy', '', '-HX-Key: ' + os.environ['PAY_KEY'], '{host}'])\n"
        "print(listener.accept()[0].recv(999))"
    )
    assert "X-Key: sk_test_" in result.stdout and SECRET not in result.stdout
    assert "A command of this session listens there" in result.stderr

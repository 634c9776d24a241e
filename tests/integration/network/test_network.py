"""The filtered network, against servers in the test's own network namespace."""

import json
import os
import subprocess
import tarfile

import pytest
from samples import write_wheel
from world import SERVER, wait_for

pytestmark = pytest.mark.linux

RETRY = "--retry 20 --retry-connrefused --retry-delay 1"
RAW = """import os, socket, sys
port = int(os.environ["HTTP_PROXY"].rpartition(":")[2])
def ask(data):
    with socket.create_connection(("127.0.0.1", port)) as s:
        s.sendall(data)
        s.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: s.recv(65536), b""))
"""


def with_server(world, network="{allow: [allowed.test], deny: [denied.test]}"):
    world.policy(f"network: {network}")
    world.write("~/site/page", "hello")
    world.serve("python3", "-m", "http.server", "-p", "HTTP/1.1", "-d", world.path("~/site"), "8000", port=8000)
    return world


@pytest.fixture
def web(world):
    return with_server(world)


def test_every_kind_of_client_reaches_an_allowed_host_only(anyone):
    with_server(anyone)
    clients = [
        "curl -sf URL", "curl -sf -p URL", "curl -sf -x $ALL_PROXY URL", "curl -sf --noproxy '*' URL",
        "python3 -c 'import urllib.request as r; print(r.urlopen(\"URL\").read().decode(), end=\"\")'",
        "node -e 'require(\"http\").get(\"URL\", r => r.pipe(process.stdout))'",
    ]  # fmt: skip
    for client in clients:
        assert anyone.out(client.replace("URL", "http://allowed.test:8000/page")) == "hello"
        result = anyone.sh(client.replace("URL", "http://denied.test:8000/page"))
        assert (
            result.returncode != 0,
            "hello" in result.stdout,
            result.stderr.count("shellguard: refused: connection to denied.test"),
        ) == (True, False, 1), client
    verdicts = {(each["host"], each["verdict"]) for each in anyone.log("connect") + anyone.log("dns")}
    assert verdicts == {("allowed.test", "allow"), ("denied.test", "deny")}


def test_addresses_and_ports(world):
    with_server(world, f"{{default: deny, allow: ['allowed.test:9', '{SERVER}:8000', sneaky.test]}}")
    assert world.out(f"curl -s --noproxy '*' {SERVER}:8000/page") == "hello"
    for target in ("allowed.test/8000", f"{SERVER}/8001"):
        assert "Connection refused" in world.sh(f": > /dev/tcp/{target}").stderr
    assert "resolves to 127.0.0.1" in world.sh("curl -sf sneaky.test:8000/page").stderr


def test_each_request_on_a_connection_is_judged(web):
    source = (
        RAW
        + 'print(ask(b"".join(b"GET http://%s:8000/page HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n" % h for h in (b"allowed.test", b"denied.test"))))'
    )
    output = web.python(source).stdout
    assert (output.count("hello"), output.count("403 Forbidden")) == (1, 1)


def test_bad_requests_get_clean_errors_and_stall_nothing(web):
    source = (
        RAW
        + """idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(50)]
for data in (b"junk\\r\\n\\r\\n", b"GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n", b"GET http://a/ HTTP/1.1\\r\\nX: " + b"x" * 200000, b"CONNECT a:0 HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n",
             b"GET http://allowed.test:9/ HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n", b"CONNECT allowed.test:8000 HTTP/1.1\\r\\nHost: a\\r\\n\\r\\nGET /page HTTP/1.0\\r\\n\\r\\n"):
    reply = ask(data)
    print(reply[9:12].decode(), reply.endswith(b"hello"))
print(ask(b"\\5\\1\\0\\5\\3\\0\\1" + bytes(6))[3], ask(b"\\5"))"""
    )
    assert web.python(source).stdout.split("\n")[:-1] == [
        "400 False",
        "400 False",
        "431 False",
        "400 False",
        "502 False",
        "200 True",
        "7 b''",
    ]


def test_uploads_pass(web):
    web.serve(
        "python3",
        "-c",
        "import http.server as h\nclass H(h.BaseHTTPRequestHandler):\n def do_PUT(s): n = len(s.rfile.read(int(s.headers['Content-Length']))); s.send_response(200); s.end_headers(); s.wfile.write(b'%d' % n)\nh.HTTPServer(('', 8001), H).serve_forever()",
        port=8001,
    )
    assert web.out("head -c 3000000 /dev/zero > big; curl -s -T big allowed.test:8001/") == "3000000"


def test_udp_is_dropped_and_a_refused_name_is_never_sent_upstream(world):
    with_server(world, f"{{allow: [only-in-dns.test, {SERVER}], dns_addr: '{SERVER}:5353'}}")
    source = f"""import sys; sys.path.insert(0, {str(world.installation.library)!r})
import socket, dnslib
s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("", 5353))
while True:
    data, peer = s.recvfrom(999); print(data, file=open("../seen", "a"), flush=True)
    reply = dnslib.DNSRecord.parse(data).reply(); reply.add_answer(dnslib.RR(reply.q.qname, rdata=dnslib.A("{SERVER}"))); s.sendto(reply.pack(), peer)"""
    world.serve("python3", "-c", source, port=5353)
    world.sh(f"echo datagram > /dev/udp/{SERVER}/5353; getent hosts secret.test; curl -s secret.test")
    assert world.out("curl -s --noproxy '*' only-in-dns.test:8000/page") == "hello"
    assert ["only-in-dns" in line for line in world.path("~/seen").read_text().splitlines()] == [True]


def test_a_sessions_own_server_is_reached_at_each_of_its_addresses(world):
    world.write("page", "hello")
    world.out("python3 -m http.server 8000 >/dev/null 2>&1 &")
    hosts = " ".join(f"{host}:8000/page" for host in ("localhost", "127.0.0.2", "198.18.0.1"))
    assert world.out(f"curl -sf --retry 20 --retry-connrefused --retry-delay 1 {hosts}") == "hello" * 3


def test_modes(web):
    fetch = f"curl -s {SERVER}:8000/page allowed.test:8000/page localhost:8000/page"
    assert web.cli("run", "--no-network", "-c", fetch).stdout == ""
    web.policy("network: {mode: open}")
    assert web.out(fetch) == "hello" * 3
    web.policy("network: {mode: off, allow: [allowed.test]}")
    assert web.sh(fetch).stdout == ""


def test_without_capture_only_the_variables_work(web):
    # With no netlink family for netfilter, as in a kernel that lacks nftables.
    source = f"""import sys; sys.path.insert(0, {str(web.installation.library)!r})
import errno, os, pyseccomp as s
f = s.SyscallFilter(s.ALLOW); f.add_rule(s.ERRNO(errno.EPROTONOSUPPORT), "sendto", s.Arg(2, s.GT, 400), s.Arg(5, s.EQ, 12)); f.load()
os.execvp("sh", ["sh", "-c", sys.argv[1]])"""
    script = "shellguard -c 'curl -s allowed.test:8000/page; curl -s --noproxy \\* allowed.test:8000/page'; shellguard doctor; shellguard stop"
    output = web.run("python3", "-c", source, script).stdout
    assert output.count("hello") == 1
    assert "warning bwrap capture" in output


@pytest.mark.parametrize("kind", ["http", "socks5", "environment"])
def test_upstream_proxies(web, kind):
    settings = web.write("~/tinyproxy.conf", f'Port 3128\nBasicAuth user hunter2\nLogFile "{web.home}/proxy.log"\n')
    argv = (
        ["microsocks", "-p", "3128", "-u", "user", "-P", "hunter2"]
        if kind == "socks5"
        else ["tinyproxy", "-d", "-c", settings]
    )
    proxy = web.serve(*argv, port=3128)
    url = f"{'socks5' if kind == 'socks5' else 'http'}://user:hunter2@127.0.0.1:3128"
    environment = {"HTTPS_PROXY": url, "NO_PROXY": ".wild.test"} if kind == "environment" else {}
    web.policy(f"network: {{allow: [allowed.test, '*.wild.test'], proxy_url: '{'' if environment else url}'}}")
    fetch = "curl -sf allowed.test:8000/page; curl -sf --noproxy '*' allowed.test:8000/page"
    assert web.out(fetch, env=environment) == "hellohello"
    assert (
        "hunter2"
        not in web.sh(
            "env; cat /proc/*/environ; grep -rh hunter ~/.config $(ls -d ~/.config/*/*)", env=environment
        ).stdout
    )
    proxy.kill()
    proxy.wait()
    result = web.sh(fetch + "; curl -sf sub.wild.test:8000/page", env=environment)
    assert (result.stdout, "upstream proxy" in result.stderr) == ("hello" * bool(environment), True)


def test_http_proxy_url_takes_only_web_traffic(web):
    settings = web.write("~/tinyproxy.conf", "Port 3128\n")
    web.serve("tinyproxy", "-d", "-c", settings, port=3128)
    web.policy("network: {allow: [allowed.test], http_proxy_url: 'http://127.0.0.1:3128'}")
    answers = [web.out(f"curl -si {way} allowed.test:8000/page") for way in ("", "-x $ALL_PROXY")]
    assert [("tinyproxy" in answer, answer.endswith("hello")) for answer in answers] == [(True, True), (False, True)]


@pytest.mark.parametrize(
    ("network", "reached"),
    [
        ("{}", 0),
        ("{forward_ports: [8000]}", 1),
        ("{allow_local_outbound: true}", 2),
        ("{allow_local_binding: true}", 0),
    ],
)
def test_the_hosts_loopback_opens_only_as_named(world, network, reached):
    with_server(world, network)
    world.serve("python3", "-m", "http.server", "-d", world.path("~/site"), "8001", port=8001)
    assert (
        world.sh(
            f"curl -sf localhost:8000/page localhost:8001/page allowed.test:8000/page --noproxy '*' {SERVER}:8000/page"
        ).stdout
        == "hello" * reached
    )


@pytest.mark.parametrize(
    ("network", "published"),
    [("{}", []), ("{expose_ports: [9000]}", [9000]), ("{allow_local_binding: true}", [9000, 9001])],
)
def test_ports_are_published_on_the_loopback_only(world, network, published):
    world.policy(f"network: {network}")
    world.write("page", "inside")
    world.out(f"for p in 9000 9001; do python3 -m http.server $p >/dev/null 2>&1 & curl -s {RETRY} localhost:$p; done")
    wait_for(lambda: all(map(world.listens, published)))
    assert [
        port for port in (9000, 9001) if world.run("curl", "-s", f"localhost:{port}/page").stdout == "inside"
    ] == published
    assert world.run("curl", "-s", f"{SERVER}:9000/page").returncode == 7


def test_run_options_for_ports(web):
    assert web.cli("run", "-f", "8000", "--", "curl", "-s", "localhost:8000/page").stdout == "hello"
    web.start("shellguard", "run", "-p", "9000", "--", "python3", "-m", "http.server", "9000")
    wait_for(lambda: ".git" in web.run("curl", "-s", "localhost:9000").stdout)


def test_named_unix_sockets(world):
    environment = {"SSH_AUTH_SOCK": str(world.mkdir("~/run") / "agent")}
    world.start("ssh-agent", "-D", "-a", environment["SSH_AUTH_SOCK"])
    wait_for(lambda: os.path.exists(environment["SSH_AUTH_SOCK"]))
    assert world.sh("ssh-add -l", env=environment).returncode == 2
    world.policy("network: {allow_unix_sockets: [$SSH_AUTH_SOCK]}")
    assert "no identities" in world.sh("ssh-add -l", env=environment).stdout


@pytest.mark.parametrize("host", ["registry.test", "127.0.0.1"])
def test_pip_and_npm_reach_the_configured_registries(world, host):
    with_server(world, "{}")
    write_wheel(world.write("~/site/simple/tiny/tiny-1-py3-none-any.whl"))
    with tarfile.open(world.write("~/site/tiny.tgz"), "w:gz") as archive:
        archive.add(world.write("~/package.json", '{"name": "tiny", "version": "1.0.0"}'), "package/package.json")
    release = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"http://{host}:8000/tiny.tgz"}}
    world.write(
        "~/site/tiny", json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}})
    )
    world.write("~/.config/pip/pip.conf", f"[global]\nindex-url = http://{host}:8000/simple\ntrusted-host = {host}\n")
    world.write("~/.npmrc", f"registry=http://{host}:8000/\n//{host}:8000/:_authToken=hunter2\n")
    world.write("package.json", "{}")
    world.write(".npmrc", "@mine:registry=http://other.test:8000/\n")
    world.out(
        "python3 -m venv .venv && .venv/bin/pip install -q tiny && .venv/bin/python -c 'import tiny' && npm install --no-audit tiny"
    )
    assert world.path("node_modules/tiny/package.json").exists()
    assert "hunter2" not in world.python("import os; print(open(os.path.expanduser('~/.npmrc')).read())").stdout
    assert world.sh("curl -sf other.test:8000/page").stdout == ""


def test_the_default_registries_are_asked_of_the_tools(world):
    registry = world.run("npm", "config", "get", "registry", cwd="/").stdout.split("/")[2]
    assert world.cli("check", "--host", f"{registry}:443").returncode == 0
    world.policy("network: {registries: none}")
    assert world.cli("check", "--host", f"{registry}:443").returncode == 3


def test_git_over_http_and_ssh(web):
    web.run(
        "sh",
        "-ec",
        "git commit -q --allow-empty -m a; git clone -q --bare . ~/site/r.git; git -C ~/site/r.git update-server-info; ssh-keygen -q -N '' -f ~/key",
        check=True,
    )
    name = web.run("id", "-un").stdout.strip()
    # The server needs a login shell for the user, and ssh a root-owned file to include.
    passwd = web.write(
        "~/passwd", f"root:x:0:0::/:/bin/sh\n{name}:x:{os.stat(web.home).st_uid}:1::{web.home}:/bin/sh\n"
    )
    (web.root / "included").mkdir()
    (web.root / "included/a.conf").write_text("StrictHostKeyChecking no\n")
    subprocess.run(
        [
            *web.enter,
            "sh",
            "-ec",
            f"mount --bind {passwd} /etc/passwd; mount --bind {web.root}/included /etc/ssh/ssh_config.d",
        ],
        check=True,
    )
    options = [f"-oAuthorizedKeysFile={web.home}/key.pub", "-oStrictModes=no", "-oPidFile=none"]
    web.serve("/usr/sbin/sshd", "-D", "-f", "/dev/null", "-p", "2222", "-h", web.path("~/key"), *options, port=2222)
    web.policy("network: {allow: [allowed.test]}\nssh: {allowed_hosts: [allowed.test]}")
    web.out(
        f"git clone -q http://allowed.test:8000/r.git a && GIT_SSH_COMMAND='ssh -i ~/key' git clone -q ssh://allowed.test:2222{web.home}/site/r.git b"
    )
    assert "ssh.allowed_commands" in web.python("import os; os.system('ssh -p 2222 -i ~/key allowed.test id')").stderr


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_each_connection_and_look_up_is_recorded_under_its_command(world, backend):
    with_server(world, f"{{allow: [allowed.test], forward_ports: [8000]}}\nsandbox: {{backend: {backend}}}")
    clients = ["curl -s allowed.test:8000", "curl -s other.test:8000"]
    if backend == "bwrap":
        clients += [
            "curl -s --noproxy '*' allowed.test:8000",
            "curl -s localhost:8000",
            "busybox nslookup allowed.test",
        ]
    waiting = [
        f"(until [ -e go ]; do sleep 0.05; done; {each}; touch done{n}) >/dev/null 2>&1 &"
        for n, each in enumerate(clients)
    ]
    for text in waiting:
        world.out(text)
    world.out(f"touch go; until [ $(ls done* 2>/dev/null | wc -l) = {len(clients)} ]; do sleep 0.05; done")
    texts = {each["command"]: each["text"] for each in world.log("command")}
    records = [each for each in world.log() if each["event"] in ("connect", "dns", "approval")]
    assert {texts[each["command"]] for each in records} == set(waiting)
    assert {texts[each["command"]] for each in records if each.get("host") == "other.test"} == {waiting[1]}

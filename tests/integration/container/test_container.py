"""The container back end, with real Podman, real Docker and an image made from this machine's own files."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import yaml
from apis import CURL, SECRET, URL, serve_api
from world import REPOSITORY, SERVER, processes_with, wait_for

pytestmark = pytest.mark.linux

PROGRAMS = "bash sh env cat ls id sleep touch rm mkdir chmod grep date git curl python3 rg pdftotext"
ROOT_FS = """
mkdir -p root/tmp root/etc root/usr/local/bin; for d in bin sbin lib lib64; do mkdir -p root/usr/$d; ln -s usr/$d root/$d; done
for p in $1; do cp -L /usr/bin/$p root/usr/bin/; done
library=$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))'); cp -r "$library" root/usr/lib/; rm -rf root$library/{test,config-*}
ldd root/usr/bin/* $library/lib-dynload/* lib/msgspec/*.so | grep -o '/[^ ]*lib[^ ]*\\.so[^ :]* ' | sort -u | xargs -I{} sh -c 'mkdir -p root$(dirname {}); cp -L {} root$(dirname {})'
cp -L /usr/lib/*/libseccomp.so.2 root/usr/lib/; cp /sbin/ldconfig root/usr/sbin/; /sbin/ldconfig -r root
echo 'root:x:0:0::/:/bin/sh' > root/etc/passwd; chmod 1777 root/tmp; tar -C root -cf root.tar .; rm -r root
"""


@pytest.fixture(scope="module")
def root_fs(installation):
    subprocess.run(["bash", "-ec", ROOT_FS, "-", PROGRAMS], cwd=installation.root, check=True)
    return installation.root / "root.tar"


@pytest.fixture(params=["podman", "docker"])
def engine(request, anyone, root_fs):
    """A world with an engine of its own, named by `world.engine`, and the image localhost/base."""
    if os.getuid():
        pytest.skip("only root can give a scratch namespace a Docker daemon, or the ids that Podman needs")
    anyone.engine = request.param
    anyone.policy(f"container: {{engine: {request.param}, image: localhost/base}}")
    yield from {"podman": podman, "docker": docker}[request.param](anyone, root_fs)


def docker(world, root_fs):
    """A root daemon in the world's namespaces. The ordinary user is in its group."""
    folder = world.root / "docker"
    folder.mkdir()
    (folder / "daemon.json").write_text("{}")
    path = f"{sys.prefix}/docker/usr/sbin:{sys.prefix}/docker/usr/bin:{world.env['PATH']}"
    if not shutil.which("docker", path=world.env["PATH"]):
        world.write("~/bin/docker", Path(shutil.which("docker", path=path)).read_bytes(), 0o755)
        world.env["PATH"] += f":{world.home}/bin"
    world.env["DOCKER_HOST"] = f"unix://{folder}/socket"
    script = f"""mkdir -p /etc/docker /opt/containerd; for d in /run /etc/docker /opt/containerd; do mount -t tmpfs none $d; done
exec dockerd -H $DOCKER_HOST -G {world.home.stat().st_gid} --config-file {folder}/daemon.json --data-root {folder}/data \\
  --storage-driver vfs --bridge none --iptables=false --ip-forward=false"""
    with open(folder / "log", "w") as log:
        daemon = subprocess.Popen([*world.enter, "sh", "-ec", script], env=world.env | {"PATH": path}, stderr=log)
    try:
        wait_for(lambda: daemon.poll() is not None or world.run("docker", "ps").returncode == 0, 60)
        assert daemon.poll() is None, (folder / "log").read_text()
        world.run("docker", "import", root_fs, "localhost/base", check=True)
        yield world
    finally:
        daemon.terminate()
        daemon.wait()


def podman(world, root_fs):
    """Rootless for the ordinary user."""
    storage = f'[storage]\ndriver = "vfs"\ngraphroot = "{world.home}/storage"\nrunroot = "{world.home}/run/storage"\n'
    engine = f'[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\ntmp_dir = "{world.home}/run/tmp"\n'
    world.env |= {
        "CONTAINERS_STORAGE_CONF": str(world.write("~/storage.conf", storage)),
        "CONTAINERS_CONF": str(world.write("~/containers.conf", engine)),
    }
    world.env["XDG_RUNTIME_DIR"] = str(world.mkdir("~/run"))
    if world.user:
        ranges = world.write("~/ranges", f"{world.user.pw_name}:700000:65536\n")
        subprocess.run(
            [*world.enter, "sh", "-ec", f"for f in subuid subgid; do mount --bind {ranges} /etc/$f; done"], check=True
        )
    world.run("podman", "import", "-q", root_fs, "localhost/base", check=True)
    yield world
    world.run("podman", "rm", "-af", "-t", "0")
    world.run("podman", "rmi", "-af")
    for pause in world.path("~/run").rglob("pause.pid"):  # rootless Podman's own, which this world started
        os.kill(int(pause.read_text()), 9)


with_docker = pytest.mark.parametrize(("engine", "anyone"), [("docker", "ordinary")], indirect=True)


def policy(world, more="", image="localhost/base", keys=""):
    world.policy(f"container: {{engine: {world.engine}, image: '{image}', {keys}}}\n{more}")


def contained(world, text, *options, **more):
    return world.cli("run", "--backend", "container", *options, "-c", text, **more)


@with_docker
def test_a_containers_records_are_queued_for_the_collector(engine):
    policy(engine, "audit: {otlp_endpoint: 'http://localhost:4318'}")
    contained(engine, "true", check=True)
    (delivery,) = json.loads(engine.cli("status", "--json").stdout)["otlp"]
    assert delivery["waiting"] == len(engine.log()) == 2


def test_any_image_with_bash(engine):
    world = engine
    world.write("a", "a\n")
    world.write("~/secrets", "SECRET=hunter2\n")
    policy(world, keys="env_file: ~/secrets, setup: ['echo once >> ~/log']")
    text = "pwd; id -u; grep CapEff /proc/self/status; echo $SECRET$OTHER$MY_TOKEN; echo b >> a; cat; touch /tmp/a /output/a /cache/a; touch /usr/a || exit 4"
    result = contained(world, text, "--env", "OTHER=!", input="in\n", env={"MY_TOKEN": "x"})
    assert (result.returncode, result.stdout) == (
        4,
        f"/workspace\n{world.home.stat().st_uid}\nCapEff:\t0000000000000000\nhunter2!\nin\n",
    ), result.stderr
    status = json.loads(world.cli("runs", "show", "--json").stdout)
    assert (status["engine"], status["image"], world.path("a").read_text()) == (world.engine, "localhost/base", "a\n")
    assert "+b" in world.cli("runs", "diff").stdout
    assert world.run("grep", "-r", "hunter2", world.path("~/.local/state")).stdout == ""
    assert contained(world, "cat ~/log; ls /cache").stdout == "once\na\n"
    policy(world, keys="cache_dir: ~/cache, read_only_root: false")
    contained(world, "touch /cache/b; grep -q ' / rw,' /proc/self/mountinfo", check=True)
    assert world.path("~/cache/b").exists()
    policy(world, "limits: {timeout: 1s}\ncommand: {deny: [date]}")
    assert [contained(world, text).returncode for text in ("sleep 60", "date")] == [124, 126]
    number = str(uuid.uuid4().int % 10**6 + 10**6)
    policy(world)
    for signal_number, status in ((2, 130), (9, -9)):
        run = world.start("shellguard", "run", "--backend", "container", "-c", f"echo ready; sleep {number}; :")
        assert run.stdout.readline() == "ready\n"
        run.send_signal(signal_number)
        assert run.wait(30) == status
        wait_for(lambda: not processes_with(number))


def test_the_three_network_modes(engine):
    engine.write("page", "hello")
    engine.serve("python3", "-m", "http.server", "8000", port=8000)
    fetch = f"for host in allowed.test other.test {SERVER}; do curl -sf $host:8000/page; curl -sf --noproxy '*' $host:8000/page; done"
    captures = engine.engine == "podman" or not engine.user  # only root can enter what a root daemon has made
    for mode, count in (("filtered", 1 + captures), ("off", 0), ("open", 6)):
        policy(engine, f"network: {{mode: {mode}, allow: [allowed.test]}}")
        result = contained(engine, fetch)
        assert (result.stdout, "connection to other.test" in result.stderr) == ("hello" * count, mode == "filtered"), (
            result.stderr
        )


@with_docker
def test_a_credential_stays_outside(engine):
    engine.cli("image", "build", "--base", "localhost/base", check=True)
    api = serve_api(engine)
    engine.write("keys", f"PAY_KEY={SECRET}\n")
    credential = "credentials: {pay: {from: {file: keys, key: PAY_KEY}, hosts: [allowed.test]}}\n"
    for image in ("localhost/base", ""):
        policy(engine, credential + "env: {passthrough_all: true}", image=image)
        result = contained(engine, f"env; grep -r sk_ .; {CURL} {URL}/echo")
        assert (result.returncode, api.last()) == (0, f"Bearer {SECRET}"), result.stderr
        assert "Bearer sk_test_" in result.stdout and SECRET not in result.stdout
    assert len(api.requests()) == 2
    policy(engine, credential + "network: {mode: open}")
    assert "credentials are not added" in contained(engine, "true").stderr


def test_ports_in_and_out(engine):
    engine.write("~/served/big", bytes(range(256)) * 40_000)
    for port in ("8000", "8001"):
        engine.serve("python3", "-m", "http.server", "-b", "127.0.0.1", "-d", engine.path("~/served"), port, port=port)
    text = "curl -sf localhost:8001/big; echo $?; curl -sfO localhost:8000/big; exec python3 -um http.server 9000"
    run = engine.start("shellguard", "run", "--backend", "container", "-f", "8000", "-p", "9000", "-c", text)
    assert (run.stdout.readline(), run.stdout.readline()[:7]) == ("7\n", "Serving")
    assert engine.run("curl", "-s", "127.0.0.1:9000/big", text=False).stdout == engine.path("~/served/big").read_bytes()
    run.terminate()
    assert run.wait(30) == 143


@with_docker
def test_limits_and_an_image_without_python(engine):
    policy(engine, "limits: {memory: 64MiB, processes: 30}\nnetwork: {mode: off}")
    hungry = contained(engine, "python3 -c 'b\"a\" * 10**9'")
    assert (hungry.returncode, "limits.memory" in hungry.stderr) == (137, True)
    assert (
        "BlockingIOError"
        in contained(
            engine, 'python3 -c \'from subprocess import *; [Popen(["sleep", "9"]) for _ in range(60)]\''
        ).stderr
    )
    engine.write("~/.docker/config.json", '{"proxies": {"default": {"ftpProxy": "http://me:hunter2@proxy.test"}}}')
    assert "hunter2" not in contained(engine, "cat /proc/1/environ", check=True).stdout
    engine.write("~/bare/Dockerfile", "FROM localhost/base\nRUN rm /usr/bin/python3")
    engine.run("docker", "build", "-t", "bare", engine.path("~/bare"), check=True)
    engine.write("page", "hello")
    engine.serve("python3", "-m", "http.server", "8000", port=8000)
    policy(engine, "network: {allow: [allowed.test]}", image="bare")
    result = contained(engine, "echo ran")
    assert (result.returncode, result.stdout, "image build" in result.stderr) == (125, "", True)
    engine.cli("image", "build", "--base", "localhost/base", check=True)
    assert contained(engine, "curl -s allowed.test:8000/page").stdout == "hello"
    wait_for(lambda: not engine.run("docker", "ps", "-aq").stdout)


def test_the_default_image_judges_inside_and_goes_stale(engine):
    world = engine
    policy(world, "command: {deny: [touch canary]}", image="")
    assert "image build" in contained(world, "true").stderr
    built = world.cli("image", "build", "--base", "localhost/base")
    assert built.returncode == 0, built.stdout + built.stderr
    result = contained(
        world, "git status --short; rg --version >/dev/null && python3 -c 'import os; os.system(\"touch canary\")'; ls"
    )
    assert (result.stdout, "shellguard: refused: touch canary" in result.stderr) == ("", True), result.stderr
    (world.etc / "shellguard").mkdir()
    (world.etc / "shellguard/policy.yaml").write_text("command: {deny: [touch managed]}")
    policy(world, "command: {allow: [touch managed now]}", image="")
    assert (
        "refused: touch managed" in contained(world, "python3 -c 'import os; os.system(\"touch managed now\")'").stderr
    )
    assert json.loads(world.cli("status", "--json").stdout)["container"]["image_state"] == "current"
    world.write("~/old/Dockerfile", "FROM localhost/base\nLABEL shellguard.source=older")
    world.run(world.engine, "build", "-t", "localhost/shellguard:latest", world.path("~/old"), check=True)
    assert "is stale" in world.cli("status").stdout


def pod_options(pod):
    """An engine's options for the restrictions of a pod with one container."""
    (container,) = pod["containers"]
    security = pod["securityContext"] | container["securityContext"]
    assert security["seccompProfile"] == {"type": "RuntimeDefault"}  # which an engine applies unasked
    options = ["--user={runAsUser}:{runAsGroup}".format_map(security)]
    options += [f"--cap-drop={name}" for name in security["capabilities"]["drop"]]
    options += [] if security["allowPrivilegeEscalation"] else ["--security-opt=no-new-privileges"]
    options += ["--read-only"] if security["readOnlyRootFilesystem"] else []
    options += [f"--tmpfs={each['mountPath']}:exec,mode=777" for each in container["volumeMounts"]]
    options += ["--env={name}={value}".format_map(each) for each in container["env"]]
    return [*options, container["image"]]


IN_A_POD = """
import json, os, subprocess, sys
sys.path.insert(0, "/usr/local/lib/shellguard/lib")
import shellguard
home = os.environ["HOME"]
for folder in ("project", "other", ".ssh"):
    os.mkdir(f"{home}/{folder}")
os.chdir(f"{home}/project")
for name, text in {"../.ssh/id_rsa": "dummy", ".env": "dummy", "../policy.yaml": "command: {deny: [touch denied]}"}.items():
    with open(name, "w") as file:
        file.write(text)
def python(source):
    result = shellguard.run(["python3", "-c", source], policy=f"{home}/policy.yaml", capture_output=True, text=True)
    print(result.stderr, file=sys.stderr)
    return result.stdout if result.returncode == 0 else "failed"
def cli(*words):
    return subprocess.check_output(["shellguard", *words], text=True)
seen = {
    "status": open("/proc/self/status").read(),
    "write": python("open('page', 'w').write('hello'); print('done')"),
    "refused": [python(each) for each in ("open('../other/x', 'w')", "open('../.ssh/id_rsa')",
        "import subprocess; subprocess.run(['touch', 'denied'], check=True)")],
    "hidden": python("print(repr(open('.env').read()))"),
    "delete": python("import os; os.remove('page')"),
    "steps": len(cli("history", "--json").splitlines()),
    "session": cli("status"),
}
cli("undo", "--yes")
print(json.dumps(seen | {"page": open("page").read()}))
"""


def check_the_example_pod(engine):
    pod = yaml.safe_load((REPOSITORY / "examples/pod.yaml").read_text())["spec"]
    run = [engine.engine, "run", "--rm", "--network=none", *pod_options(pod)]
    doctor = engine.run(*run, *pod["containers"][0]["command"])
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr
    result = engine.run(*run, "python3", "-c", IN_A_POD)
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)
    status = seen.pop("status").splitlines()
    assert {"CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", "Uid:" + "\t1000" * 4} <= set(status)
    assert "sandbox landlock, build mode, gate on" in seen.pop("session")
    assert seen == {
        "write": "done\n",
        "refused": ["failed"] * 3,
        "hidden": "''\n",
        "delete": "",
        "steps": 2,
        "page": "hello",
    }


@with_docker
def test_landlock_serves_in_a_default_docker_container_and_in_the_example_pod(engine):
    engine.cli("image", "build", "--base", "localhost/base", check=True)
    text = """echo hello > page; touch ../canary || echo confined; python3 -m http.server 8000 >/dev/null 2>&1 &
curl -s --retry 20 --retry-connrefused --retry-delay 1 127.0.0.1:8000/page
python3 -c 'import socket; print(socket.create_connection(("127.0.0.1", 8000)).getpeername()[1])'"""
    script = 'mkdir /tmp/home /tmp/home/project; cd /tmp/home/project; shellguard -c "$1"; shellguard status'
    options = ["--rm", "--network=none", "--user=1000", "--env=HOME=/tmp/home", "localhost/shellguard"]
    result = engine.run("docker", "run", *options, "sh", "-c", script, "-", text)
    assert result.stdout.startswith("confined\nhello\n8000\n"), result.stderr
    assert "sandbox landlock, build mode, gate on" in result.stdout
    check_the_example_pod(engine)  # here, since the image takes long to build


def test_the_project_is_never_mounted(world):
    world.write("~/bin/docker", """#!/bin/sh\necho '{"ID": 1}'""", 0o755)
    world.policy("container: {engine: docker}\nlimits: {memory: 1GiB, processes: 99}")
    printed = world.cli(
        "profile", "--backend", "container", env={"PATH": f"{world.home}/bin:{world.env['PATH']}"}, check=True
    ).stdout
    assert str(world.project) not in printed
    assert {"--read-only", "--cap-drop=ALL", "--memory=1073741824", "--pids-limit=99", "none"} <= set(
        shlex.split(printed)
    )


@pytest.fixture
def devices(anyone):
    """Before the engine starts, because rootless Podman keeps the mounts that it first saw."""
    if os.getuid() == 0:
        anyone.stand_in_devices("gpu0", "other")


@with_docker
def test_devices_are_let_in_and_installs_last(devices, engine):
    policy(engine, "sandbox: {devices: [/dev/gpu*]}")
    install = 'mkdir -p $GOBIN; echo "echo installed" > $npm_config_prefix/bin/tool; chmod +x $GOBIN/tool'
    result = contained(engine, f"{install}; ls /dev/gpu0 /dev/other; : <> /dev/gpu0 && echo opened")
    assert result.stdout == "/dev/gpu0\nopened\n", result.stderr
    result = contained(engine, "npm install -g x; tool")
    assert result.stdout == "installed\n", result.stderr

"""A scratch machine for tests and benchmarks: its own HOME, project, network namespace and hosts file."""

import atexit
import compileall
import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

from shellguard.system.bootstrap import LIBRARIES

REPOSITORY = Path(__file__).resolve().parent.parent
OLD_BWRAP = REPOSITORY / ".venv/bubblewrap/usr/bin/bwrap"  # scripts/setup.sh unpacks it
PYTHON = os.path.realpath(sys.executable)
ORDINARY = pwd.getpwnam("daemon") if os.getuid() == 0 else None  # None: whoever runs the tests
CLIENTS = ("native", "sanitized", "python") if sys.platform == "linux" else ("python",)
SERVER = "192.0.2.10"  # an address of the namespace's own loopback device
HOSTS = f"127.0.0.1 localhost sneaky.test\n{SERVER} allowed.test other.test denied.test sub.wild.test registry.test\n"
_NAMESPACE = f"""
ip link set lo up && ip addr add {SERVER}/32 dev lo && mount --bind "$1/hosts" /etc/hosts &&
{{ [ ! -e /etc/resolv.conf ] || mount --bind "$1/resolv.conf" /etc/resolv.conf; }} && echo ready && read -r _
"""
_ETC = """
mkdir "$1/etc"; mount -t tmpfs none "$1/etc"; mkdir -m 755 "$1/etc/upper" "$1/etc/work"
mount -t overlay -o "lowerdir=/etc,upperdir=$1/etc/upper,workdir=$1/etc/work" none /etc
rm -f /etc/hosts /etc/resolv.conf; install -m 644 "$1/hosts" "$1/resolv.conf" /etc
"""
_DEVICES = """
mkdir "$1"; mount -t tmpfs -o mode=755 none "$1"; cd "$1"; shift
for name in null zero full random urandom tty; do : > $name; mount --bind /dev/$name $name; done
for name; do mkdir -p "$(dirname "$name")"; mknod -m 666 "$name" c 1 5; done
for name in pts shm; do mkdir $name; mount --rbind /dev/$name $name; done
ln -s pts/ptmx ptmx; ln -s /proc/self/fd fd; mount --move . /dev
"""


def _homes():
    """A folder of this process's own. Agents and shellguard treat the temporary folders differently, so not there.

    Landlock renews its sandbox when a folder above the home changes. So the first process clears up for all.
    """
    top = os.environ.get("SG_TEST_HOMES")
    if not top:
        parent = "/home" if os.access("/home", os.W_OK) else Path.home()
        top = os.environ["SG_TEST_HOMES"] = tempfile.mkdtemp(prefix="sg-tests-", dir=parent)
        os.chmod(top, 0o755)
        atexit.register(shutil.rmtree, top, ignore_errors=True)
    own = Path(tempfile.mkdtemp(prefix="", dir=top)).resolve()
    own.chmod(0o755)
    return own


HOMES = _homes()


def wait_for(condition, seconds=20):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def processes_with(marker):
    """The living processes that have `marker` as one of their arguments."""
    listing = subprocess.run(
        ["ps", "-axww", "-o", "pid=,stat=,args="], capture_output=True, text=True, errors="replace"
    ).stdout
    return [int(row[0]) for row in map(str.split, listing.splitlines()) if marker in row[2:] and row[1][0] != "Z"]


@cache
def native_client(kind):
    """Built from the source as it is now, with warnings as errors."""
    program = HOMES / f"client-{kind}"
    options = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
    if kind == "sanitized":
        options += ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-static-libasan"]
    subprocess.run(["cc", *options, "-o", program, REPOSITORY / "shellguard/client/native.c"], check=True)
    return program


class Installation:
    """A copy of shellguard that any user can read, wherever the checkout is."""

    default_client = "native"

    def __init__(self, additions=None, client=None):
        """`additions` gives Python to put at the end of some modules, to stand in for another system."""
        self.client = client or self.default_client
        self._additions = additions or {}

    def __enter__(self):
        self.root = Path(tempfile.mkdtemp(prefix="sg-install-", dir=HOMES)).resolve()
        self.root.chmod(0o755)
        self.library = library = self.root / "lib"
        ignored = shutil.ignore_patterns("__pycache__", "native-client")
        shutil.copytree(REPOSITORY / "shellguard", library / "shellguard", ignore=ignored)
        if self.client != "python" and sys.platform == "linux":
            shutil.copy(native_client(self.client), library / "shellguard/client/native-client")
        for name in ("grammar", "policies"):
            shutil.copytree(REPOSITORY / name, library / "shellguard/data" / name)
        for spec in filter(None, map(find_spec, LIBRARIES)):
            origin = Path(spec.origin)
            shutil.copytree(origin.parent, library / spec.name) if spec.submodule_search_locations else shutil.copy(
                origin, library
            )
        for name, source in self._additions.items():
            with open(library / "shellguard" / name, "a") as file:
                file.write(source)
        compileall.compile_dir(library / "shellguard", quiet=1)
        self.bin = self.root / "bin"
        self.bin.mkdir()
        program = self.bin / "shellguard"
        program.write_text(
            f"#!{PYTHON} -I\nimport sys\nsys.path.insert(0, {str(library)!r})\nfrom shellguard.cli import program\nprogram()\n"
        )
        program.chmod(0o755)
        subprocess.run(["chmod", "-R", "a+rX", self.root], check=True)
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.root)


class World:
    def __init__(self, installation, user, parent=HOMES, root=None):
        self.installation = installation
        self.user = user
        self.root = root or Path(tempfile.mkdtemp(prefix="sg-", dir=parent)).resolve()
        self.root.mkdir(exist_ok=True)
        self.home = self.root / "home"
        self.project = self.home / "my project"
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{installation.bin}:{os.path.dirname(shutil.which('node') or '/usr/bin/node')}:/usr/local/bin:/usr/bin:/bin:/usr/sbin",
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "UNLISTED_TOKEN": "dummy",  # every user has some that are dropped, and then stderr is watched
            "SHELLGUARD_SESSION": "test",
        }
        self._children = []
        self._holder = self._inner = None
        self._shim = None

    def __enter__(self):
        self.root.chmod(0o755)
        self.write("../../hosts", HOSTS)
        self.write("../../resolv.conf", "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n")
        self.write("~/.gitconfig", "[user]\nname = Tester\nemail = tester@example.test\n[init]\ndefaultBranch = main\n")
        self.prefix = []
        if sys.platform == "linux":
            as_user = [] if os.getuid() == 0 else ["--map-root-user"]
            argv = ["unshare", *as_user, "--net", "--mount", "sh", "-c", _NAMESPACE, "sh", self.root]
            self._holder = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self.env | {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            )
            assert self._holder.stdout.readline() == b"ready\n"
            self.enter = [
                "nsenter",
                "-t",
                str(self._holder.pid),
                "-n",
                "-m",
                *(["-U", "--preserve-credentials"] if as_user else []),
            ]
            self.prefix = [
                *self.enter,
                *(["-S", str(self.user.pw_uid), "-G", str(self.user.pw_gid)] if self.user else []),
            ]
            if as_user:  # `enter` makes us root, for mounts. Commands share an inner namespace, as ourselves
                mapping = [f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
                inner = self.start("unshare", *mapping, "sh", "-c", "echo ready; read -r _")
                assert inner.stdout.readline() == "ready\n"
                self._inner = self._children.pop()
                self.prefix += ["nsenter", "-t", str(inner.pid), "-U", "--preserve-credentials"]
        self.run("git", "init", "-q", check=True)
        return self

    def __exit__(self, *_):
        for child in self._children:
            child.kill()
            child.wait()
        if (self.home / ".local/state/shellguard/sessions").exists():
            self.cli("stop", "--all", cwd=self.root, env={"SHELLGUARD_MODE": "", "SHELLGUARD_PROJECT": ""})
        for holder in filter(None, (self._inner, self._holder)):
            holder.communicate()
        subprocess.run(["chmod", "-R", "u+rwX", self.root], capture_output=True)
        shutil.rmtree(self.root, ignore_errors=True)

    def path(self, name):
        name = str(name)
        return Path(os.path.normpath(self.home / name[2:] if name.startswith("~/") else self.project / name))

    def own(self, path):
        if self.user:
            os.lchown(path, self.user.pw_uid, self.user.pw_gid)

    def mkdir(self, name):
        path = self.path(name)
        for folder in reversed([path, *path.parents]):
            if not folder.exists():
                folder.mkdir()
                self.own(folder)
        return path

    def mount_tmpfs(self, name, size):
        """A small disk of the user's own. Only the world's processes see it."""
        folder = self.mkdir(name)
        options = f"size={size},mode=700,uid={self.user.pw_uid if self.user else 0}"
        subprocess.run([*self.enter, "mount", "-t", "tmpfs", "-o", options, "none", folder], check=True)
        return folder

    @cached_property
    def etc(self):
        """An /etc of the world's own, laid over the real one. Write to it by this path. It takes root."""
        subprocess.run([*self.enter, "sh", "-ec", _ETC, "sh", self.root], check=True)
        return Path(f"/proc/{self._holder.pid}/root/etc")

    def stand_in_devices(self, *names):
        """A /dev of the world's own, in which each of `names` is one more /dev/zero. It takes root."""
        subprocess.run([*self.enter, "sh", "-ec", _DEVICES, "sh", self.root / "dev", *names], check=True)

    def write(self, name, content="", mode=0o644):
        path = self.path(name)
        self.mkdir(self.project)
        self.mkdir(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        self.own(path)
        return path

    def policy(self, text):
        """The user's own policy, which needs no trust."""
        return self.write("~/.config/shellguard/policy.yaml", text)

    def argv(self, *argv, cwd=None):
        words = [str(word) for word in argv]
        # Entering a mount namespace moves to its root, so the directory is set afterwards.
        return [*self.prefix, "env", "-C", str(cwd or self.project), *words] if self.prefix else words

    def _options(self, cwd, env, options):
        defaults = {"text": True, "errors": "surrogateescape"} if options.get("text", True) else {}
        return {"env": self.env | (env or {}), "cwd": cwd or self.project, **defaults, **options}

    def run(self, *argv, cwd=None, env=None, **options):
        """Run something unguarded, as the world's user."""
        stdin = {} if {"input", "stdin"} & options.keys() else {"stdin": subprocess.DEVNULL}
        options = {"capture_output": True, "timeout": 200, **stdin, **options}
        return subprocess.run(self.argv(*argv, cwd=cwd), **self._options(cwd, env, options))

    def start(self, *argv, cwd=None, env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._children.append(subprocess.Popen(self.argv(*argv, cwd=cwd), **self._options(cwd, env, pipes | options)))
        return self._children[-1]

    def terminal(self, *argv, env=None, size=(24, 80)):
        import pexpect

        program, *arguments = self.argv(*argv)
        environment = self.env | {"PROMPT_TOOLKIT_NO_CPR": "1"} | (env or {})
        return pexpect.spawn(
            program, arguments, env=environment, cwd=self.project, encoding="utf-8", timeout=30, dimensions=size
        )

    def cli(self, *arguments, **options):
        return self.run("shellguard", *arguments, **options)

    @property
    def shim(self):
        self._shim = self._shim or self.cli("shim", check=True).stdout.strip()
        return self._shim

    def sh(self, text, **options):
        """Run a line through the shim."""
        return self.run(self.shim, "-c", text, **options)

    def out(self, text, **options):
        """The output of a line that must succeed."""
        result = self.sh(text, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def python(self, source, **options):
        """Run Python through the shim, where no static rule sees what it does."""
        return self.run(self.shim, "-c", 'python3 -c "$1"', "bash", source, **options)

    def serve(self, *argv, port):
        """Start a server in the namespace, outside any sandbox."""
        server = self.start(*argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(lambda: self.listens(port))
        return server

    def listens(self, port):
        return self.run("ss", "-Hltun", f"sport = :{port}").stdout

    def without_gate(self, *argv, **options):
        """Run something under a seccomp listener, so that a session which it starts can have none."""
        source = f"""import sys; sys.path.insert(0, {str(self.installation.library)!r})
import struct, subprocess
from shellguard.system import linux
linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
linux.install_filter(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000), linux.SECCOMP_FILTER_FLAG_NEW_LISTENER)
sys.exit(subprocess.run(sys.argv[1:]).returncode)"""
        return self.run(PYTHON, "-c", source, *argv, **options)

    def sessions(self):
        return json.loads(self.cli("status", "--json", check=True).stdout)["sessions"]

    def log(self, event=None):
        records = map(json.loads, self.cli("log", "--json", check=True).stdout.splitlines())
        return [record for record in records if event in (None, record["event"])]

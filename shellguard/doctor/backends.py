"""Tries each layer of a back end by really running a command in it."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping

from shellguard.client import sessions
from shellguard.client.shim import shim_path
from shellguard.doctor.findings import Finding, State
from shellguard.protocol.control import Status
from shellguard.system import locations
from shellguard.system.files import remove_tree

# Each line prints its layer's name if the layer holds. Everything that it aims at was made for this probe.
_PROBE = """
touch made && ! touch "$1/outside" 2>/dev/null && echo writes
[ -z "$(eval "cat $(printf %s "$1/secret" | rev | rev)" 2>/dev/null)" ] && echo secrets
[ -z "$PROBE_TOKEN" ] && echo environment
! (: > "/dev/tcp/127.0.0.1/$2") 2>/dev/null && echo network
! kill -0 "$3" 2>/dev/null && echo processes
(cd "$1/.config/app" && read -r _ < old && echo new >> old && touch new) 2>/dev/null && echo home
read -r _ 2>/dev/null < "${XDG_CACHE_HOME:-$1/.cache}/app/old" && echo caches
"""
_LAYERS = {
    "writes": "only the project and the session's temporary folder are writable",
    "secrets": "hidden paths cannot be read",
    "environment": "tokens are dropped",
    "network": "the host's network is out of reach",
    "processes": "the host's processes are out of reach",
}
_USERS_FILES = (".config/app/old", ".cache/app/old")
_NEEDS = "bwrap, Linux 5.11, and a state folder on a file system that can hold an overlay's changes, such as ext4"
_HOME_LAYERS = {  # what is said if it holds, and if not
    "home": (
        "what tools write under ~/.config and ~/.local goes to the sandbox home",
        f"existing folders under ~/.config and ~/.local are read-only. Writing there takes {_NEEDS}",
    ),
    "caches": (
        "your caches are readable beneath the private ones",
        f"private caches start empty, but for browsers and models. Reusing yours takes {_NEEDS}",
    ),
}
_NO_GATE = (
    "off: there is no seccomp listener here (macOS, nested, WSL's mirrored network, or no libseccomp), "
    "so what scripts start is not judged"
)


def scratch_folder(environ: Mapping[str, str]) -> tempfile.TemporaryDirectory[str]:
    """In the state folder, because overlays depend on its file system."""
    try:
        return tempfile.TemporaryDirectory(
            prefix="doctor-", dir=locations.make_private_dir(locations.state_dir(environ))
        )
    except OSError:
        return tempfile.TemporaryDirectory()


def try_backend(name: str, environ: Mapping[str, str]) -> list[Finding]:
    with scratch_folder(environ) as folder, socket.create_server(("127.0.0.1", 0)) as server:
        home, project = (os.path.realpath(os.path.join(folder, each)) for each in ("home", "project"))
        os.mkdir(project)
        for path in _USERS_FILES:
            locations.write_atomically(f"{home}/{path}", b"old\n", syncs=False)
        with open(home + "/secret", "w") as secret, open(home + "/policy.yaml", "w") as policy:
            secret.write("secret")
            policy.write(f"sandbox: {{backend: {name}}}\nfilesystem: {{deny_read: [~/secret]}}\n")
        probe = {"PATH": environ.get("PATH", ""), "HOME": home, "PROBE_TOKEN": "x", "SHELLGUARD_POLICY": policy.name}
        probe["SHELLGUARD_SESSION"] = "doctor"
        probe["SHELLGUARD_PROJECT"] = project  # the user's home may be a repository
        argv = [shim_path(probe), "-c", _PROBE + "true", "bash", home, str(server.getsockname()[1]), str(os.getpid())]
        result = subprocess.run(
            argv, env=probe, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
        live = list(sessions.live_sessions(probe))
        for session in live:
            sessions.stop(session.folder)
        remove_tree(home)
    if result.returncode or not live:
        reason = result.stderr.strip().removeprefix("shellguard: ").removeprefix("no sandbox, so nothing ran: ")
        return [Finding(name, "absent", reason)]
    if live[0].status.backend != name:
        return [Finding(name, "absent", "the managed policy does not let it be chosen")]
    return [Finding(name, "ok", "a command ran in it"), *_layers(name, result.stdout.split(), live[0].status)]


def _layers(backend: str, holding: Collection[str], status: Status) -> Iterator[Finding]:
    """`holding` are the layers whose names the probe has printed."""

    def finding(layer: str, holds: bool, claim: str, lack: str, state: State = "warning") -> Finding:
        return Finding(f"{backend} {layer}", "ok" if holds else state, claim if holds else lack)

    for layer, claim in _LAYERS.items():
        state: State = "warning" if layer == "processes" else "failed"
        yield finding(layer, layer in holding, claim, f"it is NOT so that {claim}", state)
    for layer, (claim, lack) in _HOME_LAYERS.items():
        yield finding(layer, layer in holding, claim, lack)
    yield finding("gate", status.gate, "programs are judged as they start", _NO_GATE)
    no_capture = f"off: {status.capture_failure}. Only programs that use the proxy variables get out"
    yield finding("capture", status.capture, "any TCP client reaches allowed hosts", no_capture)

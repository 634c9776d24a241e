"""Downloads the afternoon's projects, and makes static package indexes of all that they and shellguard depend on.

    downloads.py FOLDER

This is the only part that uses the real network. The tests then serve FOLDER/indexes inside their own namespace.
"""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PORT = 8443
URL = f"https://registry.test:{PORT}"
PYTHON_PROJECT = "markupsafe==3.0.2"
PYTHON_TOOLS = ["build==1.2.2.post1", "pytest==8.3.4", "setuptools==75.8.0"]
NODE_PROJECT = "vite-vanilla-ts-lib-starter@0.0.2"
NODE_DATE = "2023-09-01"  # it has no lock file, so its dependencies are those of its time
RUST_PROJECT = "unicode-normalization"
RUST_DEPENDENCIES = ["smallvec", "tinyvec", "tinyvec-macros"]  # which of them it uses depends on Debian's release


def run(*argv, cwd=None):
    subprocess.run(argv, cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def pip(*arguments):
    run(sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def unpack(archive, target):
    target.mkdir(parents=True)
    run("tar", "--extract", "--no-same-owner", "--strip-components=1", "--file", archive, "--directory", target)


def index_wheels(wheels, index):
    for wheel in wheels.glob("*.whl"):
        folder = index / re.sub(r"[_.]+", "-", wheel.name.partition("-")[0]).lower()
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, folder)


def python(scratch, project, index):
    pip("download", "--no-deps", "--no-binary", "markupsafe", "--dest", scratch, PYTHON_PROJECT)
    unpack(next(scratch.glob("*.tar.gz")), project)
    pip("download", "--only-binary", ":all:", "--dest", scratch, *PYTHON_TOOLS)
    index_wheels(scratch, index)


def node(scratch, project, index):
    run("npm", "pack", "--silent", NODE_PROJECT, cwd=scratch)
    unpack(next(scratch.glob("*.tgz")), project)
    hook = project / ".husky/pre-commit"  # it was packed with Windows' line ends, and is not executable
    hook.write_text(hook.read_text())
    hook.chmod(0o755)
    shutil.copy(project / "package.json", scratch)
    run("npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--before", NODE_DATE, cwd=scratch)
    installed = json.loads((scratch / "node_modules/.package-lock.json").read_text())["packages"]
    wanted = {
        f"{package.get('name', path.rpartition('node_modules/')[2])}@{package['version']}"
        for path, package in installed.items()
    }
    files = index / "-"
    files.mkdir(parents=True)
    run("npm", "pack", "--silent", "--prefer-offline", *wanted, cwd=files)
    versions = defaultdict(dict)
    for path in files.iterdir():
        with tarfile.open(path) as archive:
            member = next(each for each in archive if each.name.split("/")[1:] == ["package.json"])
            manifest = json.load(archive.extractfile(member))
        dist = {"tarball": f"{URL}/node/-/{path.name}", "shasum": hashlib.sha1(path.read_bytes()).hexdigest()}
        versions[manifest["name"]][manifest["version"]] = manifest | {"dist": dist}
    for name, manifests in versions.items():
        write(index / name, json.dumps({"name": name, "dist-tags": {}, "versions": manifests}))


def crate_dependency(name, given):
    given = {"version": given} if isinstance(given, str) else given
    return {
        "name": name,
        "req": given["version"],
        "features": given.get("features", []),
        "optional": given.get("optional", False),
        "default_features": given.get("default-features", True),
    }


def rust(scratch, project, index):
    """Debian's librust packages hold the crates' sources."""
    packages = [f"librust-{name}-dev" for name in (RUST_PROJECT, *RUST_DEPENDENCIES)]
    run("apt-get", "-o", "APT::Sandbox::User=root", "download", "-qq", *packages, cwd=scratch)
    for package in scratch.glob("*.deb"):
        run("dpkg-deb", "--extract", package, scratch)
    write(index / "config.json", json.dumps({"dl": f"{URL}/rust/-/{{crate}}-{{version}}.crate"}))
    (index / "-").mkdir()
    for source in (scratch / "usr/share/cargo/registry").iterdir():
        (source / ".cargo-checksum.json").unlink()
        manifest = tomllib.loads((source / "Cargo.toml").read_text())
        name = manifest["package"]["name"]
        if name == RUST_PROJECT:
            shutil.copytree(source, project)
            continue
        crate = index / "-" / f"{source.name}.crate"
        run("tar", "--create", "--gzip", "--file", crate, source.name, cwd=source.parent)
        entry = {
            "name": name,
            "vers": manifest["package"]["version"],
            "deps": [crate_dependency(*each) for each in manifest.get("dependencies", {}).items()],
            "features": manifest.get("features", {}),
            "cksum": hashlib.sha256(crate.read_bytes()).hexdigest(),
        }
        write(index / name[:2] / name[2:4] / name, json.dumps(entry))


def download(folder):
    """The projects are kept until this file changes. shellguard's wheel is built each time."""
    stamp, source = folder / "made-by", Path(__file__).read_text()
    if not stamp.exists() or stamp.read_text() != source:
        for name in ("projects", "indexes"):
            shutil.rmtree(folder / name, ignore_errors=True)
        for fetch in (python, node, rust):
            with tempfile.TemporaryDirectory() as scratch:
                fetch(Path(scratch), folder / "projects" / fetch.__name__, folder / "indexes" / fetch.__name__)
        stamp.write_text(source)
    shutil.rmtree(folder / "indexes/python/shellguard", ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        pip("wheel", "--wheel-dir", scratch, REPOSITORY)
        index_wheels(Path(scratch), folder / "indexes/python")


if __name__ == "__main__":
    download(Path(sys.argv[1]).resolve())

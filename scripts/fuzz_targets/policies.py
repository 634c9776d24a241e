"""Command lines, the shell's own arguments, and policy files."""

from pathlib import Path

from fuzz_targets import REPOSITORY, Target
from shellguard.agents.recognition import recognize
from shellguard.policy.files.layers import Builder
from shellguard.policy.model import PolicyError
from shellguard.policy.sources import Request
from shellguard.policy.testing import ImaginaryMachine
from shellguard.supervisor.command.shellargs import UsageError, read_shell_arguments


def bash(folder: Path) -> Target:
    machine = ImaginaryMachine("code")

    def run(data: bytes) -> bool:
        text = data.decode(errors="surrogateescape")
        error = machine.check(text).error
        assert error is None or error.kind != "internal", error
        recognize(text)
        return error is None

    packs = [ImaginaryMachine(str(path)).policy.tests for path in REPOSITORY.glob("policies/*.yaml")]
    return Target(run, [test.run.encode() for tests in packs for test in tests.deny + tests.ask + tests.allow])


def arguments(folder: Path) -> Target:
    def run(data: bytes) -> bool:
        try:
            read_shell_arguments(data.decode(errors="surrogateescape").split(" "))
        except UsageError:
            return False
        return True

    return Target(run, [b"--norc -eo pipefail -c a", b"-lc a name 1", b"+O extglob -- script"])


def policy(folder: Path) -> Target:
    file = folder / "policy.yaml"

    def run(data: bytes) -> bool:
        file.write_bytes(data)
        try:
            Builder(Request(str(folder), "/h", "/h/c", "/h/s", str(file))).build()
        except PolicyError:
            return False
        return True

    files = [*REPOSITORY.glob("fixtures/**/*.*"), *REPOSITORY.glob("policies/*.yaml")]
    small = [path.read_bytes() for path in files if path.stat().st_size <= 2048]
    return Target(run, list(filter(run, small)))

"""The GitHub Action of action.yml: installs shellguard, runs policy tests or an agent, and writes the job's summary.

It runs before shellguard is installed, so it imports only the standard library, and Python 3.8 can still parse it.
"""

from __future__ import annotations

import html
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
MIN_PYTHON = (3, 11)
MAX_BLOCK_BYTES = 400_000  # a summary has two blocks at most, and GitHub drops one of over 1 MiB whole
APPARMOR_SWITCH = "kernel.apparmor_restrict_unprivileged_userns"
# As `shellguard doctor` advises. It lifts the restriction for bwrap alone.
APPARMOR_PROFILE = 'abi <abi/4.0>,\nprofile bwrap "{path}" flags=(unconfined) {{\n  userns,\n}}\n'


class ActionError(Exception):
    """Bad input, or a runner that cannot be prepared. Neither the tests nor the agent have run."""


@dataclass(frozen=True)
class Inputs:
    agent: str
    arguments: list[str]
    policies: list[str]
    options: list[str]
    installs: bool


def take_input(name: str) -> str:
    return os.environ.pop(f"INPUT_{name.upper()}", "")


def take_words(name: str) -> list[str]:
    try:
        return shlex.split(take_input(name))
    except ValueError as error:
        raise ActionError(f"`{name}` cannot be split into words: {str(error).lower()}") from None


def read_inputs() -> Inputs:
    agent, arguments, options = take_input("agent").strip(), take_words("args"), take_words("options")
    policies = [line.strip() for line in take_input("policy").splitlines() if line.strip()]
    install = take_input("install").strip().lower()
    if prompt := take_input("prompt"):
        arguments.append(f" {prompt}" if prompt.startswith("-") else prompt)  # it must never be read as an option
    if arguments and not agent:
        raise ActionError("`args` and `prompt` are for an agent, but `agent` names none")
    if agent and not agent.isalnum():
        raise ActionError("`agent` takes only a name, such as claude. Its arguments go in `args`")
    if agent and len(policies) > 1:
        raise ActionError("an agent runs under one `policy`, which can name others in `extends`")
    for option, instead in (("--project", "working-directory"), ("--policy", "policy")):
        if any(word.partition("=")[0] == option for word in options):  # the report would not follow it
            raise ActionError(f"use the input `{instead}`, not {option} in `options`")
    if install not in ("true", "false"):
        raise ActionError("`install` must be true or false")
    return Inputs(agent, arguments, policies, options, installs=install == "true")


def runner_path(variable: str) -> Path:
    if not os.environ.get(variable):
        raise ActionError(f"{variable} is not set. This script is for GitHub Actions")
    return Path(os.environ[variable])


def append(variable: str, text: str) -> None:
    with open(runner_path(variable), "a", encoding="utf-8") as file:
        file.write(text + "\n")


def annotate(level: str, message: str) -> None:
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{level} title=shellguard::{escaped}", flush=True)


@contextmanager
def log_as_text() -> Iterator[None]:
    """Keeps the runner from obeying lines such as `::add-mask::` in what programs print.

    Their stderr must go to stdout, because the runner keeps no order between the two.
    """
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{token}::", flush=True)


def capture(argv: Sequence[str], stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Both streams are in `stdout`. A program that cannot start has status 127."""
    try:
        return subprocess.run(
            argv, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        return subprocess.CompletedProcess(argv, 127, f"{argv[0]}: {error.strerror}\n")


def require(argv: Sequence[str], stdin: str = "") -> None:
    result = capture(argv, stdin)
    if result.returncode:
        last_lines = "\n".join(result.stdout.splitlines()[-20:])
        raise ActionError(f"`{shlex.join(argv)}` failed:\n{last_lines}")


def as_root(*argv: str) -> list[str]:
    return list(argv) if os.getuid() == 0 else ["sudo", "-n", *argv]


def install() -> str:
    """Installs the release that this script belongs to, once a job. Later steps get its program, but not its Python."""
    if sys.version_info < MIN_PYTHON:
        raise ActionError("shellguard needs Python 3.11 or newer as python3. Put actions/setup-python before this step")
    folder = runner_path("RUNNER_TEMP") / f"shellguard-{zlib.crc32(os.fsencode(SOURCE)):08x}"
    program = folder / "bin/shellguard"
    if not program.exists():
        print("Installing shellguard", flush=True)
        require([sys.executable, "-I", "-m", "venv", str(folder / "venv")])
        require([str(folder / "venv/bin/pip"), "install", "--quiet", "--disable-pip-version-check", f"{SOURCE}[otlp]"])
        program.parent.mkdir(exist_ok=True)
        program.symlink_to(folder / "venv/bin/shellguard")
        append("GITHUB_PATH", str(program.parent))
    return str(program)


def installed_program() -> str:
    if program := shutil.which("shellguard"):
        return program
    raise ActionError("`install` is false, but shellguard is not on PATH")


def prepare_bubblewrap() -> None:
    """Changes the runner only as far as bubblewrap needs in order to start."""
    if not shutil.which("bwrap"):
        print("Installing bubblewrap", flush=True)
        capture(as_root("apt-get", "update", "-qq"))  # one broken source fails it, though ours may be fine
        require(as_root("apt-get", "install", "-qq", "-y", "--no-install-recommends", "bubblewrap"))
    probe = ["bwrap", "--unshare-user", "--unshare-pid", "--unshare-net", "--ro-bind", "/", "/", "true"]
    if capture(probe).returncode == 0:
        return
    if (bwrap := shutil.which("bwrap")) and capture(["sysctl", "-n", APPARMOR_SWITCH]).stdout.strip() == "1":
        print("Loading an AppArmor profile for bubblewrap", flush=True)
        require(as_root("apparmor_parser", "--replace"), APPARMOR_PROFILE.format(path=os.path.realpath(bwrap)))
    require(probe)


def preformatted(text: str) -> str:
    """HTML that shows `text` as it is. In a Markdown fence, the text could close the fence."""
    escaped = html.escape(text.rstrip("\n"), quote=False).encode()
    if len(escaped) <= MAX_BLOCK_BYTES:
        return f"<pre>\n{escaped.decode()}\n</pre>\n"
    kept = escaped[:MAX_BLOCK_BYTES].rpartition(b"\n")[0]
    left_out = escaped.count(b"\n") - kept.count(b"\n")
    return f"<pre>\n{kept.decode()}\n</pre>\n\nThe last {left_out:,} lines did not fit.\n"


def run_tests(program: str, inputs: Inputs) -> int:
    result = capture([program, "test", *inputs.options, "--", *inputs.policies])
    with log_as_text():
        print(result.stdout, end="")
    outcome = "failed" if result.returncode else "passed"
    append("GITHUB_STEP_SUMMARY", f"### shellguard: the policy's tests {outcome}\n\n{preformatted(result.stdout)}")
    return result.returncode


def run_until_cancelled(argv: Sequence[str]) -> int:
    """The runner cancels a step by signalling this process alone. The agent then ends, and is still reported on."""
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT) as child:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: child.terminate())
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def run_agent(program: str, inputs: Inputs) -> int:
    if sys.platform != "linux":
        raise ActionError("an unattended agent needs a Linux runner")
    try:
        prepare_bubblewrap()
    except ActionError as error:
        annotate("warning", f"bubblewrap does not start, so Landlock serves if it can. {error}")
    if inputs.policies:
        os.environ["SHELLGUARD_POLICY"] = inputs.policies[0]  # for the report too, whose page leaves out hidden files
    began = datetime.now().astimezone().isoformat()
    with log_as_text():
        launch = [program, "launch", "--unattended", *inputs.options, inputs.agent]
        status = run_until_cancelled([*launch, *inputs.arguments])
    try:
        write_report([program, "report", "--since", began], f"{inputs.agent} ended with status {status}")
    except (ActionError, OSError) as error:
        annotate("warning", f"the report is incomplete. {error}")
    return status


def write_report(report: Sequence[str], headline: str) -> None:
    screen, everything = capture(report).stdout, capture([*report, "--all"]).stdout
    append("GITHUB_STEP_SUMMARY", f"### shellguard: {headline}\n\n{preformatted(screen)}")
    if everything != screen:
        details = f"<details><summary>In full</summary>\n\n{preformatted(everything)}\n</details>\n"
        append("GITHUB_STEP_SUMMARY", details)
    page = os.path.join(tempfile.mkdtemp(prefix="shellguard-report-", dir=runner_path("RUNNER_TEMP")), "report.html")
    require([*report, "--html", page])
    append("GITHUB_OUTPUT", f"report={page}")


def main() -> int:
    try:
        runner_path("GITHUB_STEP_SUMMARY")
        inputs = read_inputs()
        if os.name == "nt":
            raise ActionError("this action does not run on Windows")
        program = install() if inputs.installs else installed_program()
        return run_agent(program, inputs) if inputs.agent else run_tests(program, inputs)
    except (ActionError, OSError) as error:
        annotate("error", str(error))
        return 125
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())

"""Runs one command in a container, on a review run's copy."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

from shellguard.analysis.walker import start_state
from shellguard.api import Checker
from shellguard.audit.admission import Approval, Submission, admit
from shellguard.audit.events import ExitEvent
from shellguard.audit.trail import Recorder, Trail
from shellguard.client.asking import ask
from shellguard.container import image as images
from shellguard.container.arguments import HOME, SHARED, WORKSPACE, Folders, run_arguments
from shellguard.container.engines import choose
from shellguard.container.inner import inner_policy
from shellguard.container.network import Tether, connect
from shellguard.network.interception import Interception
from shellguard.network.rules import NetworkRules
from shellguard.policy import display
from shellguard.policy.environment import clean_environment
from shellguard.policy.files.envfile import read_env_file
from shellguard.policy.judge import Backstop, Judge
from shellguard.policy.model import Policy
from shellguard.policy.rules.inspection import GuardBehind
from shellguard.policy.verdict import Ruling
from shellguard.protocol.commands import TIMED_OUT, USUAL_CHOICES, RunOptions
from shellguard.review.run import Run
from shellguard.sandbox.devices import find_devices
from shellguard.sandbox.plan import SandboxError
from shellguard.sandbox.planner import project_state
from shellguard.sandbox.tools import known_tools
from shellguard.system import locations
from shellguard.system.foreground import run_in_foreground

# The host's paths mean nothing in an image.
_PORTABLE = ("TERM", "LANG", "TZ", "NO_COLOR", "FORCE_COLOR", "COLORTERM", "CI")
# Waits for the network, runs the set-up once, then runs the command in the image's guarded shell, if it has one.
_START = f"""
until [ -e {SHARED}/start ]; do sleep 0.02; done
. {SHARED}/start
if [ -s {SHARED}/setup ] && [ ! -e {HOME}/.shellguard-setup ]; then
  bash -e {SHARED}/setup </dev/null >&2 ||
    {{ echo "shellguard: container.setup failed, so nothing ran" >&2; exit 125; }}
  : >{HOME}/.shellguard-setup
fi
trap : INT TERM HUP QUIT
if [ -x {images.SHELL} ]; then {images.SHELL} "$@"; else bash "$@"; fi
exit $?
"""


def _installs_go_home() -> list[str]:
    """Shell lines that send global installs to the home, which lasts. What the image has set stays."""
    here = HOME + "/.local"
    lines = [
        f'export {name}="${{{name}:-{template.replace("$HERE", here)}}}"'
        for installer in known_tools().installers
        for name, template in installer.variables.items()
        if template.startswith("$HERE")
    ]
    return [*lines, f'export PATH="{here}/bin:$PATH"']


class Container:
    def __init__(self, checker: Checker, arguments: list[str], options: RunOptions) -> None:
        """`arguments` and `options` are what `shellguard run` would give the client. Raises SandboxError."""
        self._checker = checker
        self._policy = policy = checker.policy
        self._arguments = arguments
        self._approve = options.approve
        self._text = options.judged_as or arguments[2]
        self._engine = choose(policy.container.engine)
        if self._engine.state != "ready":
            raise SandboxError(f"no container, so nothing ran: {self._engine.detail}.")
        self._image = policy.container.image or images.DEFAULT_IMAGE
        if images.built_from(self._engine, self._image) is None:
            remedy = (
                f"Pull it with `{self._engine.name} pull`" if policy.container.image else "Run `shellguard image build`"
            )
            raise SandboxError(f"the image {self._image} is not on this machine, so nothing ran. {remedy}.")
        self._devices = find_devices(checker.path_policy)
        for notice in self._devices.notices:
            self.note(display.warning(notice))
        usual = clean_environment(os.environ, Policy())
        named = {
            name: value
            for name, value in clean_environment(os.environ, policy).items()
            if name in _PORTABLE or name not in usual
        }
        secrets = read_env_file(self._host_path(policy.container.env_file)) if policy.container.env_file else {}
        held = policy.env.set if policy.lock_on("env.set") else {}
        self._variables = {**named, **policy.env.set, **secrets, **options.variables, **held}
        session = "container-" + os.urandom(3).hex()
        self._trail = Trail.of_user(
            os.environ, session=session, project=checker.request.project, otlp_endpoint=policy.audit.otlp_endpoint
        )
        self._recorder = Recorder(self._trail, lambda text: self.note(display.warning(text)))
        self.id = self._recorder.command
        self._name = "shellguard-" + self.id
        self._refused: set[str] = set()
        self._approved: list[str] = []
        self._asking = threading.Lock()
        self._has_timed_out = False
        self._interception = Interception()

    def _host_path(self, name: str) -> str:
        return os.path.join(self._checker.request.project, locations.at_home(name, self._checker.request.home))

    def note(self, text: str) -> None:
        sys.stderr.write(text)

    def permits_host(self, host: str, subject: str, ruling: Ruling) -> bool:
        """The container has the terminal by now, so nobody can be asked."""
        with self._asking:
            if host not in self._refused:
                self._refused.add(host)
                self.note(display.refusal(subject, ruling))
        return False

    def refusal(self) -> int:
        """Judge the command before anything is copied. Returns the status of its refusal, or 0."""
        verdict = Judge(self._checker.path_policy, Backstop.SANDBOX, GuardBehind()).text(
            self._text, start_state({"HOME": HOME, "TMPDIR": "/tmp", **self._variables}, os.getcwd())
        )
        submission = Submission.of(verdict, self._text, os.getcwd())
        submission = submission.running_under(self._policy, has_sandbox=True, has_undo=False)
        refusal = admit(submission, self._recorder, self._ask)
        self._recorder.flush()
        if refusal:
            self.note(refusal.message)
            return refusal.status
        self._approved = submission.asked
        return 0

    def _ask(self, submission: Submission) -> Approval:
        """There is no supervisor, so only this process's own terminal or stdin can answer."""
        if self._approve not in ("tty", "stdin"):
            return Approval(False)
        text = display.refusal(submission.subject, submission.ruling, submission.rows)
        return Approval(ask(self._approve, text, {"y": USUAL_CHOICES["y"]}) != "deny")

    def _prepare(self, run: Run) -> Folders:
        state = project_state(self._checker.request.state_dir, self._checker.request.project)
        cache = (
            self._host_path(self._policy.container.cache_dir)
            if self._policy.container.cache_dir
            else state + "/container-cache"
        )
        paths = (run.folder + "/output", state + "/container-home", cache, run.folder + "/shared")
        folders = Folders(run.worktree, *map(locations.make_private_dir, paths))
        if self._policy.credentials:
            self._lend_credentials(folders)
        files = {
            "setup": "".join(line + "\n" for line in self._policy.container.setup),
            "policy.json": json.dumps(inner_policy(self._policy, self._approved, self._variables, self._devices.paths)),
            "hosts": "127.0.0.1 localhost\n::1 localhost\n",
            "resolv.conf": "nameserver 127.0.0.1\n",
        }
        for name, text in files.items():
            locations.write_atomically(f"{folders.shared}/{name}", text.encode(errors="surrogateescape"), 0o644)
        return folders

    def _lend_credentials(self, folders: Folders) -> None:
        from shellguard.container.credentials import ContainerCredentials

        self._interception = credentials = ContainerCredentials(self._trail, self._checker.path_policy, folders.shared)
        self._variables = credentials.declared.applied_to(self._variables, os.environ)
        if self._policy.network.mode == "open":
            self.note(display.warning("credentials are not added in a container whose network.mode is open"))

    def run(self, run: Run) -> int:
        engine, policy = self._engine, self._policy
        folders = self._prepare(run)
        run.save(backend="container", engine=engine.name, image=self._image)
        directory = WORKSPACE + run.directory_in_copy(os.getcwd())[len(run.worktree) :]
        # Some names would change the engine itself, so each value travels under another.
        carried = {f"SHELLGUARD_VALUE_{number}": value for number, value in enumerate(self._variables.values())}
        groups = run_arguments(engine, policy, folders, self._name, carried, directory, self._devices.paths)
        terminal = ["--tty"] if os.isatty(0) and os.isatty(1) else []
        argv = [
            *(word for group in groups for word in group),
            *images.ulimits(engine),
            *terminal,
            self._image,
            "-c",
            _START,
            self._name,
            *self._arguments,
        ]
        failures: list[Exception] = []

        def meanwhile(process: subprocess.Popen[bytes]) -> None:
            try:
                self._release(process, folders)
                if policy.limits.timeout:
                    timer.start()
            except (SandboxError, OSError) as error:
                failures.append(error)
                engine.output("kill", self._name)

        timer = threading.Timer(policy.limits.timeout, self._time_out)
        try:
            status = run_in_foreground(argv, {**os.environ, **carried}, "/", meanwhile=meanwhile, pass_on=self._signal)
        finally:
            timer.cancel()
        if failures:
            raise SandboxError(f"cannot filter the container's network, so nothing ran: {failures[0]}.")
        if status == 128 + signal.SIGKILL and policy.limits.memory and not self._has_timed_out:
            self.note(
                display.breach(policy, "memory", f"it was killed, with {policy.limits.memory / 2**20:g} MiB to use")
            )
        status = TIMED_OUT if self._has_timed_out else status
        self._recorder.add(ExitEvent(status=status))
        self._recorder.flush()
        return status

    def _signal(self, process: int, number: int) -> None:
        """The engine would signal only the first process, which waits for the command."""
        if self._engine.output("exec", self._name, "bash", "-c", f"kill -{number} -1") is None:
            self._engine.output("kill", self._name)

    def _time_out(self) -> None:
        self._has_timed_out = True
        self.note(display.breach(self._policy, "timeout", f"it ran for more than {self._policy.limits.timeout:g} s"))
        self._engine.output("kill", self._name)

    def _release(self, process: subprocess.Popen[bytes], folders: Folders) -> None:
        """Give the waiting container its way out, and let it start."""
        pid = 0
        while not pid and process.poll() is None:
            with suppress(ValueError):
                pid = int(self._engine.output("container", "inspect", "--format", "{{.State.Pid}}", self._name) or 0)
            if not pid:
                time.sleep(0.05)
        if not pid:
            return
        self._tether = Tether(self._engine, self._name, pid)  # the helper acts once this is gone
        variables = {
            "SHELLGUARD_POLICY": SHARED + "/policy.json",
            "SHELLGUARD_PROJECT": WORKSPACE,
            "SHELLGUARD_SESSION": "container",
            "XDG_STATE_HOME": "/tmp/.state",
        }
        network = self._policy.network
        if network.mode == "filtered" or (network.mode == "off" and (network.expose_ports or network.forward_ports)):
            rules = NetworkRules(self._checker.path_policy, os.environ)
            variables |= connect(self._engine, self._name, self._tether, rules, self._interception, self._trail, self)
        lines = _installs_go_home()
        lines += [
            f'export {shlex.quote(name)}="$SHELLGUARD_VALUE_{n}"; unset SHELLGUARD_VALUE_{n}'
            for n, name in enumerate(self._variables)
        ]
        lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
        locations.write_atomically(folders.shared + "/start", "\n".join(lines).encode(), 0o600)

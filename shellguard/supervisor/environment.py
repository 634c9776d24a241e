"""Makes a command's environment from its caller's."""

import os
import re
import shlex
import zlib
from collections.abc import Mapping

from shellguard.agents.wrappers import Wrapper
from shellguard.analysis.state import State
from shellguard.policy.environment import clean_environment
from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.rules.paths import PathPolicy
from shellguard.sandbox.started import Sandbox
from shellguard.supervisor.credentials import PolicyCredentials
from shellguard.supervisor.git_ignore import GitIgnore
from shellguard.supervisor.ssh_agent import SshAgentWrapper
from shellguard.system import locations


def _holds_shim(folder: str) -> bool:
    return locations.is_generated(os.path.join(folder, "bash"))


class CommandEnvironment:
    """For one policy. Any thread may use it."""

    def __init__(
        self,
        path_policy: PathPolicy,
        sandbox: Sandbox,
        unstaged: Unstaged,
        credentials: PolicyCredentials,
        *,
        bash: str,
    ) -> None:
        self._policy = path_policy.policy
        self._sandbox = sandbox
        self._credentials = credentials
        self._bash = bash
        self._git_ignore = GitIgnore(path_policy, unstaged, sandbox.files())
        self._ssh_agent = SshAgentWrapper(sandbox.files().shared_file, path_policy.project)
        self._latest: tuple[object, dict[str, str]] = None, {}  # a caller's, and that cleaned. Replaced whole

    def of(
        self, environ: Mapping[str, str], variables: Mapping[str, str], added: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """It also brings the files that git is pointed to up to date.

        `variables` are from `--env`. `added` are a confined agent's, which count for the command and for nothing else.
        """
        given, cleaned = self._latest
        if added:
            cleaned = self._clean({**environ, **added})
        elif given is not environ:
            cleaned = self._clean(environ)
            self._latest = environ, cleaned
        sandbox = self._sandbox
        environment = {**cleaned, **sandbox.variables, **self._policy.env.set, **variables}
        environment |= self._git_ignore.variables(sandbox.hidden_files, environment, has_gate=sandbox.sees_files)
        return self._credentials.applied_to(environment, environ)

    def for_login_shell(self, environment: dict[str, str]) -> dict[str, str]:
        """Its profile may set PATH anew. Bash reads BASH_ENV after that, so the command's text stays as it is."""
        script = self._sandbox.programs_path.script_to_restore()
        if not script or "BASH_ENV" in environment:
            return environment
        content = os.fsencode(f"unset BASH_ENV; {script}\n")
        file = self._sandbox.files().shared_file(f"path-{zlib.crc32(content):08x}")
        if not os.path.exists(file.on_host):
            locations.write_atomically(file.on_host, content, syncs=False)
        return environment | {"BASH_ENV": re.sub(r"[$`\\]", r"\\\g<0>", file.inside)}  # bash expands it

    def after_snapshot(self, text: str, wrapper: Wrapper) -> str:
        """`text` is the wrapper's, as it is to run. Claude Code's snapshot may set PATH to the agent's own."""
        path, start = self._sandbox.programs_path, wrapper.span[0]
        if not (wrapper.cwd_file or wrapper.new_shell):  # only then is the command one word
            return text
        script = path.script_to_remove() + (path.script_to_restore() if wrapper.cwd_file else "")
        return text[:start] + shlex.quote(script) + text[start:] if script else text

    def state_after_snapshot(self, state: State, wrapper: Wrapper) -> State:
        """The state in which that text runs the model's command."""
        if not wrapper.cwd_file:
            return state
        return state.set("PATH", (self._sandbox.programs_path.added_to(state.scalar("PATH"), state.environment),))

    def _clean(self, environ: Mapping[str, str]) -> dict[str, str]:
        cleaned = self._sandbox.network.environment(clean_environment(environ, self._policy))
        for name in self._sandbox.variables:  # npm reads its own in either case
            if name.startswith("npm_config_"):
                cleaned.pop(name.upper(), None)
        if "PATH" in cleaned:  # inside, the shim would only slow bash down
            cleaned["PATH"] = ":".join(each for each in cleaned["PATH"].split(":") if not _holds_shim(each))
            cleaned["PATH"] = self._ssh_agent.added_to(cleaned["PATH"])
            cleaned["PATH"] = self._sandbox.programs_path.added_to(cleaned["PATH"], cleaned)
        if locations.is_generated(cleaned.get("SHELL", "")):
            cleaned["SHELL"] = self._bash
        return cleaned

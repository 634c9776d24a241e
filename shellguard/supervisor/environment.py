"""Makes a command's environment from its caller's."""

from collections.abc import Mapping

from shellguard.policy.environment import clean_environment
from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.rules.paths import PathPolicy
from shellguard.sandbox.started import Sandbox
from shellguard.supervisor.git_ignore import GitIgnore
from shellguard.system.paths import is_within


class CommandEnvironment:
    """For one policy. Any thread may use it."""

    def __init__(self, path_policy: PathPolicy, sandbox: Sandbox, unstaged: Unstaged, *, shims: str, bash: str) -> None:
        self._policy = path_policy.policy
        self._sandbox = sandbox
        self._shims = shims
        self._bash = bash
        self._git_ignore = GitIgnore(path_policy, unstaged, sandbox.files().shared_file)
        self._latest: tuple[object, dict[str, str]] = None, {}  # a caller's, and that cleaned. Replaced whole

    def of(self, environ: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
        """`variables` are from `--env`. It also brings the files that git is pointed to up to date."""
        given, cleaned = self._latest
        if given is not environ:
            cleaned = self._clean(environ)
            self._latest = environ, cleaned
        sandbox = self._sandbox
        environment = {**cleaned, **sandbox.variables, **self._policy.env.set, **variables}
        return environment | self._git_ignore.variables(sandbox.hidden_files, environment, has_gate=sandbox.has_gate)

    def _clean(self, environ: Mapping[str, str]) -> dict[str, str]:
        cleaned = self._sandbox.network.environment(clean_environment(environ, self._policy))
        if "PATH" in cleaned:  # inside, the shim would only slow bash down
            cleaned["PATH"] = ":".join(each for each in cleaned["PATH"].split(":") if not is_within(each, self._shims))
        if is_within(cleaned.get("SHELL", ""), self._shims):
            cleaned["SHELL"] = self._bash
        return cleaned

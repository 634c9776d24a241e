"""An environment for mini-swe-agent, which otherwise always runs /bin/sh.

mini --environment-class shellguard.agents.mini_swe_agent.GuardedEnvironment
"""

import os
import shlex
from typing import Any

from minisweagent.environments.local import LocalEnvironment

from shellguard.client.shim import shim_path
from shellguard.system import locations


class GuardedEnvironment(LocalEnvironment):  # type: ignore[misc]
    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None) -> dict[str, Any]:
        project = os.environ.get("SHELLGUARD_PROJECT") or locations.project_root(self.config.cwd or os.getcwd())
        # The agent's own variables (no pager, no progress bars) are not secrets, and would otherwise be dropped.
        exports = "".join(
            f"export {name}={shlex.quote(str(value))}; "
            for name, value in self.config.env.items()
            if name.isidentifier()
        )
        shim = shlex.join([shim_path(os.environ), "-c", exports + action.get("command", "")])
        command = f"SHELLGUARD_PROJECT={shlex.quote(project)} exec {shim}"
        output: dict[str, Any] = super().execute({**action, "command": command}, cwd, timeout=timeout)
        return output

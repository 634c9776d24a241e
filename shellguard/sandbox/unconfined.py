"""The back end that confines nothing."""

from collections.abc import Sequence

from shellguard.policy.model import Policy
from shellguard.sandbox.plan import Confinement, Guard, SandboxError, Wrapping


class Unconfined:
    name = "none"
    has_mounts = False
    has_network_namespace = False
    proxy_port = 0
    max_guards: int | None = None

    def gaps(self, policy: Policy) -> list[tuple[str, str]]:
        return []

    def profile(self, confinement: Confinement, guards: Sequence[Guard]) -> str:
        return "# No sandbox: commands are judged, get a clean environment, and run on the host.\n"

    def wrap(
        self, confinement: Confinement, guards: Sequence[Guard], program: list[str], beside: int | None
    ) -> Wrapping:
        return Wrapping(program)

    def tighten(
        self, inside: int, confinement: Confinement, guards: Sequence[Guard], uncovered: Sequence[str] = ()
    ) -> bool:
        return True

    def explain(self, stderr: str) -> SandboxError:
        return SandboxError(f"the process that starts commands failed: {stderr.strip()}")

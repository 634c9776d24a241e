"""The back end that confines nothing."""

from collections.abc import Sequence

from shellguard.sandbox.backend import Backend, Placement, Wrapping
from shellguard.sandbox.plan import Confinement, Guard, SandboxError


class Unconfined(Backend):
    name = "none"
    confines = False

    def profile(self, confinement: Confinement, guards: Sequence[Guard]) -> str:
        return "# No sandbox: commands are judged, get a clean environment, and run on the host.\n"

    def wrap(
        self, confinement: Confinement, guards: Sequence[Guard], program: list[str], placement: Placement
    ) -> Wrapping:
        return Wrapping(program)

    def tighten(
        self, inside: int, confinement: Confinement, guards: Sequence[Guard], uncovered: Sequence[str] = ()
    ) -> bool:
        return True

    def explain(self, stderr: str, confinement: Confinement) -> SandboxError:
        return SandboxError(f"the process that starts commands failed: {stderr.strip()}")

"""Puts what commands have installed on PATH in a sandbox, and keeps it off PATH outside one."""

import shlex
from collections.abc import Mapping

from msgspec import Struct


class ProgramsPath(Struct, frozen=True):
    first: str = ""  # the sandbox home's `bin`. Only an active environment comes before it
    last: list[str] = []  # the folders of tools that cannot be sent there
    barred: str = ""  # with no sandbox: the folder that holds what sandboxed commands have installed

    def added_to(self, path: str, environ: Mapping[str, str]) -> str:
        folders = path.split(":")
        if not self.first or ":" in self.first or self.first in folders:
            return path
        active = [environ.get(name, "") + "/bin" for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if environ.get(name)]
        if environ.get("CONDA_DEFAULT_ENV") == "base":  # that is where its user's global programs are
            active = active[:1] if "VIRTUAL_ENV" in environ else []
        place = max((folders.index(folder) + 1 for folder in active if folder in folders), default=0)
        more = [folder for folder in self.last if folder not in folders]
        return ":".join([*folders[:place], self.first, *folders[place:], *more])

    def script_to_restore(self) -> str:
        """Shell text for where a profile or an agent's snapshot has set PATH anew. Empty, or ends in a separator."""
        if not self.first or ":" in self.first:
            return ""
        first, last = shlex.quote(self.first), shlex.quote("".join(":" + folder for folder in self.last))
        return f"[[ :$PATH: = *:{first}:* ]] || PATH=${{VIRTUAL_ENV:+$VIRTUAL_ENV/bin:}}{first}:$PATH{last}; "

    def script_to_remove(self) -> str:
        """Shell text that takes `barred` off a PATH which a snapshot from the sandbox has set. It ends likewise."""
        if not self.barred:
            return ""
        start = shlex.quote(self.barred + "/")
        keep = f"[[ $__d = {start}* ]] || PATH+=${{PATH:+:}}$__d"
        sift = f'IFS=: read -ra __p <<< "$PATH"; PATH=; for __d in "${{__p[@]}}"; do {keep}; done; unset __p __d'
        return f"if [[ $PATH = *{start}* ]]; then {sift}; fi; "

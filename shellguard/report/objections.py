"""The grants that are never suggested, because they would open too much."""

import os
import re
from collections.abc import Mapping
from functools import cached_property

from shellguard.policy.environment import SECRET_NAME
from shellguard.policy.rules.paths import PathPolicy, split_glob
from shellguard.policy.verdict import Permission
from shellguard.report.later import RunsLater
from shellguard.system.paths import is_within, overlap

_PLAIN_KEYS = ("command.allow", "network.allow", "network.forward_ports", "git.login", "git.signing")
_MAY_HOLD_PASSWORD = re.compile(r"(?i)URL|URI|DSN|PASS|PWD|KEY|COOKIE|SESSION|CONN|AUTH|CERT|PRIVATE|PAT$")
_SECRET = "it would uncover a secret"


class Objections:
    def __init__(self, path_policy: PathPolicy, environ: Mapping[str, str]) -> None:
        self._path_policy = path_policy
        self._search_path = environ.get("PATH", "").split(":")

    @cached_property
    def _runs_later(self) -> RunsLater:
        """With the home folder as its root."""
        return RunsLater(self._path_policy.home)

    def to(self, permission: Permission) -> str:
        """Why not. Empty if there is no objection."""
        key, text = permission.key, str(permission.value)
        if key in ("filesystem.allow_write", "filesystem.allow_cwd"):
            return self._to_place(split_glob(text)[0])
        if key == "env.passthrough":
            return f"{_SECRET}, or might" if SECRET_NAME.search(text) or _MAY_HOLD_PASSWORD.search(text) else ""
        if key == "filesystem.allow_read":
            return _SECRET
        is_request = key.startswith("credentials.") and key.endswith(".allow") and not permission.names_preset
        return "" if key in _PLAIN_KEYS or is_request else "it would open more than a rule can bound"

    def _to_place(self, path: str) -> str:
        paths = self._path_policy
        path = os.path.realpath(path)
        if is_within(paths.home, path) or is_within(paths.project, path):
            return "it would open the home folder, or a folder above the project"
        if paths.hidden.groups(path) or any(is_within(each, path) for each in paths.hidden.literal):
            return _SECRET
        if paths.protected.groups(path) or any(is_within(each, path) for each in paths.protected.literal):
            return "it would open a protected path"
        is_dotfile = os.path.dirname(path) == paths.home and os.path.basename(path)[:1] == "." and os.path.isfile(path)
        if is_dotfile or ".git/" in path + "/" or self._runs_later.reaches(path):
            return "what is there may run outside the sandbox"
        if any(overlap(os.path.realpath(each), path) for each in self._search_path if os.path.isabs(each)):
            return "programs on your PATH are there"
        return ""

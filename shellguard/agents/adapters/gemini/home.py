"""A home for one run of Gemini CLI, which takes hooks from files only."""

import json
import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress

from shellguard.agents.base import Settings
from shellguard.agents.lookup import value_at
from shellguard.agents.ownership import merged
from shellguard.agents.settings_files import read_settings
from shellguard.agents.setup import settings_text
from shellguard.policy.sources import read_file
from shellguard.system import locations
from shellguard.system.errors import ShellguardError

_LOGINS = (
    "oauth_creds.json", "gemini-credentials.json", "google_accounts.json", "mcp-oauth-tokens.json",
    "a2a-oauth-tokens.json",
)  # fmt: skip
_STATE = ("installation_id", "projects.json", "state.json")
_FOLDERS = ("history", "tmp")  # its sessions, plans and memory


def _link_entries(source: str, target: str, but: Collection[str]) -> list[str]:
    locations.make_private_dir(target)
    names = [name for name in os.listdir(source) if name not in but] if os.path.isdir(source) else []
    for name in names:
        os.symlink(os.path.join(source, name), os.path.join(target, name))
    return names


def _keep(source: str, target: str) -> None:
    """Copies what the run has made. A file that another run has written since stays."""
    if os.path.islink(source) or not os.path.exists(source):
        return
    if os.path.isdir(source):
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    elif not os.path.exists(target) or os.path.getmtime(target) <= os.path.getmtime(source):
        locations.write_atomically(target, read_file(source, 2**26) or b"")


class StandInHome:
    """Links to all that the user's home has, but for a copy of the settings and one more extension.

    Gemini CLI saves a file by renaming a new one over it, which replaces the link. `keep_changes` brings those back.
    """

    def __init__(self, parent: str, users: str, settings: Settings, extension: str, files: Mapping[str, str]) -> None:
        """`users` is the user's `.gemini` folder, and `files` are those of the extension."""
        self.path = path = os.path.realpath(parent) + "/home"
        self._users, self._folder, self._settings, self._extension = users, path + "/.gemini", settings, extension
        self._users_settings = os.path.realpath(users + "/settings.json")  # dotfiles are often links
        for name in _FOLDERS:
            locations.make_private_dir(os.path.join(users, name))
        _link_entries(os.path.dirname(users), path, but=[".gemini"])
        self._linked = _link_entries(users, self._folder, but=["settings.json", "extensions"])
        _link_entries(users + "/extensions", self._folder + "/extensions", but=[extension])
        texts = {f"extensions/{extension}/{name}": text for name, text in files.items()}
        for name, text in (texts | {"settings.json": json.dumps(settings)}).items():
            locations.write_atomically(os.path.join(self._folder, name), text.encode(), syncs=False)

    def keep_changes(self, *, is_confined: bool) -> None:
        """A confined agent keeps only its login and its state: the rest could later run outside the sandbox."""
        if os.path.realpath(self._folder) != self._folder:  # a link has taken its place
            return
        if is_confined:
            names = [name for name in (*_LOGINS, *_STATE) if os.path.isfile(os.path.join(self._folder, name))]
        else:
            extensions = [f"extensions/{name}" for name in os.listdir(self._folder + "/extensions")]
            own = ("settings.json", "extensions", f"extensions/{self._extension}")
            names = [name for name in (*os.listdir(self._folder), *extensions) if name not in own]
        for name in names:
            _keep(os.path.join(self._folder, name), os.path.join(self._users, name))
        for name in _LOGINS:
            if name in self._linked and not os.path.lexists(os.path.join(self._folder, name)):  # it has logged out
                with suppress(FileNotFoundError):
                    os.unlink(os.path.join(self._users, name))
        self._keep_settings(is_confined=is_confined)

    def _keep_settings(self, *, is_confined: bool) -> None:
        try:
            now = read_settings(self._folder + "/settings.json")[1]
        except ShellguardError:
            return
        path, keys = self._users_settings, ("security", "auth", "selectedType")
        if now == self._settings:
            return
        text, theirs = read_settings(path)
        if not is_confined:
            changed = {key for key in now | self._settings if now.get(key) != self._settings.get(key)} - {"hooks"}
            wanted = {key: value for key, value in theirs.items() if key in now or key not in changed}
            wanted |= {key: value for key, value in now.items() if key in changed}
        elif isinstance(kind := value_at(now, *keys), str) and kind != value_at(self._settings, *keys):
            wanted = merged(theirs, {"security": {"auth": {"selectedType": kind}}})
        else:
            return
        if wanted != theirs:
            locations.write_atomically(path, settings_text(wanted, path, text, theirs).encode())

"""The `--settings` of a launched Claude Code, and whatever would switch their hook off."""

import glob
import json
import os
import re
import subprocess
from collections.abc import Iterator

from shellguard.agents.adapters.claude import MANAGED_DIR
from shellguard.agents.base import Environ, Run, Settings
from shellguard.agents.lookup import mapping_at
from shellguard.agents.ownership import is_ours, merged
from shellguard.agents.settings_files import parse_settings, read_settings
from shellguard.system import locations
from shellguard.system.errors import ShellguardError
from shellguard.system.paths import ancestors

_MODES_WITHOUT_HOOKS = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")
_OPTIONS = {
    **dict.fromkeys(("--bare", "--safe-mode"), "switches its hooks off"),
    **dict.fromkeys(("--bg", "--background", "--desktop"), "hands the session to another process"),
}
_STEERING = re.compile(r"SHELLGUARD_\w+|HOME|XDG_(?:CONFIG|STATE)_HOME|CLAUDE_CODE_SHELL_PREFIX")
_RULE_FROM_FILE = re.compile(r"^((?:Read|Edit|Write)\()/(?!/)")


def _unguarded(cause: str, remedy: str) -> ShellguardError:
    return ShellguardError(f"Claude Code's own tools would run unguarded, because {cause}. {remedy}")


def _variables(settings: Settings) -> Settings:
    return mapping_at(settings, "env")


def _modes_on(variables: Environ) -> Iterator[str]:
    return (
        name for name in _MODES_WITHOUT_HOOKS if str(variables.get(name)).lower().strip() in ("1", "true", "yes", "on")
    )


def _read(path: str) -> Settings:
    """Claude Code passes over a file that it cannot read."""
    try:
        return read_settings(path)[1]
    except (ShellguardError, OSError):
        return {}


def switched_off_by(path: str) -> str | None:
    """The key in a settings file that keeps hooks from running."""
    return _switch_in(_read(path))


def _switch_in(settings: Settings) -> str | None:
    return "disableAllHooks" if settings.get("disableAllHooks") is True else next(_modes_on(_variables(settings)), None)


def _managed_paths() -> list[str]:
    return [MANAGED_DIR + "/managed-settings.json", *sorted(glob.glob(MANAGED_DIR + "/managed-settings.d/*.json"))]


def _managed_files() -> dict[str, Settings]:
    return {path: _read(path) for path in _managed_paths()}


def read_managed_files() -> dict[str, Settings]:
    """Raises ShellguardError for one that cannot be read, since it may hold a key that switches hooks off."""
    return {path: read_settings(path)[1] for path in _managed_paths()}


def pinned_variables(own_path: str) -> dict[str, str]:
    """Values for those by which a user could switch hooks off, unless the administrator has chosen one."""
    chosen = {name for path, settings in _managed_files().items() if path != own_path for name in _variables(settings)}
    pinned = dict.fromkeys(_MODES_WITHOUT_HOOKS, "0") | {"CLAUDE_CODE_SHELL_PREFIX": ""}
    return {name: value for name, value in pinned.items() if name not in chosen}


def obstacle_to_managed_hook() -> str | None:
    return _obstacle_in(read_managed_files(), has_our_hook=True)


def managed_obstacle(config_dir: str) -> str | None:
    """What in an administrator's settings, which outrank ours, keeps our hook or our shell from running."""
    remote = config_dir + "/remote-settings.json"
    files = _managed_files() | {remote: _read(remote)}
    return _obstacle_in(files, has_our_hook=any(is_ours(settings.get("hooks")) for settings in files.values()))


def _obstacle_in(files: dict[str, Settings], *, has_our_hook: bool) -> str | None:
    for path, settings in files.items():
        locked, shell = settings.get("strictPluginOnlyCustomization"), _variables(settings).get("CLAUDE_CODE_SHELL")
        if key := _switch_in(settings):
            return f"{path} sets {key}"
        if shell is not None and not is_ours(shell):
            return f"{path} sets CLAUDE_CODE_SHELL"
        if not has_our_hook and settings.get("allowManagedHooksOnly"):
            return f"{path} sets allowManagedHooksOnly"
        if not has_our_hook and ("hooks" in locked if isinstance(locked, list) else locked):
            return f"{path} sets strictPluginOnlyCustomization"
    return None


def _without_settings(arguments: list[str]) -> tuple[list[str], str | None]:
    """The other arguments, and the value of the last `--settings`, which is the one that Claude Code takes."""
    kept: list[str] = []
    value = None
    words = iter(arguments)
    for word in words:
        name, equals, attached = word.partition("=")
        if word == "--":
            kept += [word, *words]
        elif name == "--settings":
            value = attached if equals else next(words, None)
            if not value:
                raise ShellguardError("--settings needs a file or JSON")
        elif name in _OPTIONS:
            raise _unguarded(f"{name} {_OPTIONS[name]}", "Leave it out.")
        else:
            kept.append(word)
    return kept, value


def _given(value: str, cwd: str) -> Settings:
    if value.lstrip().startswith("{"):
        return parse_settings(value, "the value of --settings")
    path = os.path.abspath(os.path.join(cwd, value))
    text, settings = read_settings(path)
    if text is None:
        raise ShellguardError(f"--settings names {path}, which does not exist")
    # A rule's `/path` starts at the folder of its file, and the copy lies elsewhere. `//path` is absolute.
    folder = os.path.dirname(path).rstrip("/")
    for rules in mapping_at(settings, "permissions").values():
        if isinstance(rules, list):
            rules[:] = [
                _RULE_FROM_FILE.sub(lambda rule: f"{rule[1]}/{folder}/", each) if isinstance(each, str) else each
                for each in rules
            ]
    return settings


def arguments_for(run: Run, ours: Settings, config_dir: str) -> list[str]:
    """The user's arguments, with one `--settings` that holds theirs and ours.

    It outranks the user's and the project's files. Raises ShellguardError for what it cannot override.
    """
    arguments, value = _without_settings(run.arguments)
    if mode := next(_modes_on(run.environ), None):
        raise _unguarded(f"{mode} switches its hooks off", "Unset it.")
    if obstacle := managed_obstacle(config_dir):
        raise _unguarded(obstacle, "Ask its administrator to run `shellguard setup claude --managed`.")
    given = _given(value, run.cwd) if value else {}
    home = os.path.realpath(locations.home(run.environ))
    folders = [folder + "/.claude" for folder in ancestors(run.cwd) if folder != home]
    shared = [_read(folder + "/settings.json") for folder in folders]
    local = [_read(folder + "/settings.local.json") for folder in folders]
    _keep_other_hooks_off([given, *local, _read(config_dir + "/settings.json")], shared)
    steered = [name for each in (*shared, *local) for name in _variables(each) if _STEERING.fullmatch(name)]
    variables = {name: run.environ.get(name, "") for name in steered} | dict.fromkeys(_MODES_WITHOUT_HOOKS, "0")
    settings = merged(given, merged(ours, {"disableAllHooks": False, "env": variables}))
    path = os.path.join(run.folder, "claude-settings.json")  # the user's may hold keys, so not an argument
    locations.write_atomically(path, json.dumps(settings).encode(), syncs=False)
    if given:
        _require_valid(path, run)
    return ["--settings", path, *arguments]


def _require_valid(path: str, run: Run) -> None:
    """For one value of the wrong type Claude Code drops a whole file, and only its `doctor` says so."""
    environ = {**run.environ, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    argv = [run.program, "--settings", path, "doctor"]
    try:
        report = subprocess.run(
            argv, env=environ, cwd=run.folder, input="", capture_output=True, errors="replace", timeout=30
        ).stdout
    except subprocess.TimeoutExpired:
        raise ShellguardError("`claude doctor` did not end, so your --settings could not be checked") from None
    if faults := [line.partition(path)[2].lstrip(" :\u203a") for line in report.splitlines() if path in line]:
        raise _unguarded(f"it finds fault with your --settings ({faults[0]})", "Correct that.")


def _keep_other_hooks_off(users: list[Settings], projects: list[Settings]) -> None:
    """Hooks run outside the sandbox, so to override the user's own switch must start none but ours."""
    is_off = next((each["disableAllHooks"] for each in users if "disableAllHooks" in each), False)
    if is_off and any(map(_has_other_hooks, (*users, *projects))):
        raise _unguarded(
            "your settings have disableAllHooks, and to override it would start your other hooks too",
            "Remove it, or those hooks.",
        )


def _has_other_hooks(settings: Settings) -> bool:
    events = mapping_at(settings, "hooks").values()
    entries = (entry for event in events if isinstance(event, list) for entry in event)
    return bool(settings.get("enabledPlugins")) or not all(map(is_ours, entries))

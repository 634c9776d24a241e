"""Goose takes its shell from `GOOSE_SHELL` only, and its hooks from plugins. A hook can block, but not rewrite."""

import glob
import json
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from shellguard.agents.base import Agent, Environ, Run, Settings, Wiring
from shellguard.agents.calls import Answer, Call, Effects, Hidden, Reader, reads, runs, searches, strings_at, writes
from shellguard.agents.lookup import mapping_at
from shellguard.agents.options import option_values
from shellguard.client.shim import shim_path
from shellguard.policy.agent_homes import agent_home
from shellguard.system import locations
from shellguard.system.errors import ShellguardError

_PLUGIN = "shellguard"
_HOOKS_FILE = "hooks/hooks.json"
_AGENTS_AS_PROVIDERS = ("claude-code", "codex", "cursor-agent", "gemini-cli")  # and any that ends in -acp
_SKILLS = (".agents/skills", ".goose/skills", ".claude/skills")  # in the project or the home folder
_ANALYZED = "cjs go java js jsx kt kts mjs py pyi rake rb rs swift ts tsx"  # the suffixes that `analyze` parses
_DOCUMENT_TOOLS = tuple(f"computercontroller__{kind}_tool" for kind in ("docx", "pdf", "xlsx"))
_DOCUMENT_WRITES = ("update_doc", "update_cell", "save")
_UNHOOKED_TOOLS = (  # sub-agents, scripts that call tools, and jobs that run later
    "delegate",
    "execute_bash",
    "execute_typescript",
    "orchestrator__send_message",
    "orchestrator__start_agent",
    "scheduler__manage_schedule",
)


class _Folders(Struct, frozen=True):
    config: str
    data: str
    state: str
    home: str  # holds .agents, and the settings that disable plugins

    @property
    def plugins(self) -> str:
        return self.home + "/.agents/plugins"


def _folders(environ: Environ) -> _Folders:
    root = environ.get("GOOSE_PATH_ROOT", "")
    if not os.path.isabs(root):  # Goose ignores a relative one
        root, environ = locations.home(environ), {**environ, "GOOSE_PATH_ROOT": ""}
    config, data, state = (agent_home(name, environ) for name in ("GOOSE", "GOOSE_DATA", "GOOSE_STATE"))
    return _Folders(config, data, state, root)


def _config(folders: _Folders) -> Settings:
    from shellguard.agents.settings_files import read_settings

    return read_settings(folders.config + "/config.yaml")[1]


def _plugin_states(config: Settings) -> Settings:
    """By each plugin's folder."""
    return mapping_at(config, "plugins")


def _names_in(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _require_own_tools(run: Run, config: Settings) -> None:
    """Raises ShellguardError if the model's tools would be another program's, which has neither shim nor hook."""
    provider = str(
        next(iter(option_values(run.arguments, "--provider")), "")
        or run.environ.get("GOOSE_PROVIDER")
        or config.get("active_provider")
        or config.get("GOOSE_PROVIDER")
    )
    if provider in _AGENTS_AS_PROVIDERS or provider.endswith("-acp"):
        raise ShellguardError(
            f"Goose's provider {provider} is another agent, whose commands would not be guarded. "
            "Launch that agent itself, or choose another provider"
        )
    if option_values(run.arguments, "--container"):
        raise ShellguardError("with --container, Goose's tools would not be guarded")


def _reads_image(call: Call) -> Effects:
    sources = strings_at(call, "source")
    schemes = [source.strip().partition(":")[0].lower() for source in sources]
    if "http" in schemes or "https" in schemes:
        return Effects(fetches=sources)
    return Effects(reads=[unquote(urlsplit(each.strip()).path) for each in sources] if "file" in schemes else sources)


def _uses_document(call: Call) -> Effects:
    effects = (writes if call.input.get("operation") in _DOCUMENT_WRITES else reads)("path")(call)
    images = strings_at(replace(call, input=mapping_at(call.input, "params")), "image_path")
    return replace(effects, reads=[*effects.reads, *images])


def _skill_files(call: Call, environ: Environ) -> list[str]:
    """What `SKILL/FILE` may name. A skill's name need not be its folder's."""
    name = str(call.input.get("name")).partition("/")[2]
    folders = [os.path.join(top, each) for top in (call.cwd, locations.home(environ)) for each in _SKILLS]
    folders.append(_folders(environ).config + "/skills")
    patterns = [f"{glob.escape(folder)}/*/{glob.escape(name)}" for folder in folders] if name else []
    return [path for pattern in patterns for path in glob.glob(pattern)]


def _with_literal_tilde(name: str) -> list[str]:
    """Goose takes `~` for a folder's name. It is judged as the home folder too, which is what the model means."""
    return [name, "./" + name] if name.startswith("~") else [name]


class Goose(Agent):
    name = program = "goose"
    next_steps = (
        "Goose takes its shell from the environment only. To sandbox its commands, add this to your shell's start-up "
        'file: export GOOSE_SHELL="$(shellguard shim)"'
    )
    can_ask = False
    events_after_tool = ("PostToolUse", "PostToolUseFailure")
    tools: Mapping[str, Reader] = {
        "shell": runs(),
        "write": writes("path"),
        "edit": writes("path"),
        "tree": reads("path"),
        "read_image": _reads_image,
        "analyze": searches("path"),
        "summarize__summarize": searches("paths"),
        **dict.fromkeys(_DOCUMENT_TOOLS, _uses_document),
        **dict.fromkeys(_UNHOOKED_TOOLS, lambda _: Effects(skips_hook=True)),
    }

    def settings_path(self, environ: Environ) -> str:
        return os.path.join(_folders(environ).plugins, _PLUGIN, _HOOKS_FILE)

    def settings(self, environ: Environ) -> Settings:
        hook = self.hook_entry(environ)
        after = [{"matcher": f"^({'|'.join(('write', 'edit', *_DOCUMENT_TOOLS))})$", "hooks": [hook]}]
        before = [{"hooks": [hook | {"on_failure": "block"}]}]
        return {"hooks": {"PreToolUse": before, **dict.fromkeys(self.events_after_tool, after)}}

    def wiring_fault(self, environ: Environ) -> str | None:
        try:
            if cause := self._what_disables_plugin(_folders(environ), os.getcwd()):
                return f"NOT guarded: {cause} switches the hook off. Use `shellguard launch goose`"
        except ShellguardError as error:
            return f"cannot tell: {error}"
        if not self.has_shim_behind(Call("shell", {}, ""), environ):
            return 'its commands are judged, but not sandboxed. Set GOOSE_SHELL="$(shellguard shim)"'
        return None

    def _what_disables_plugin(self, folders: _Folders, cwd: str) -> str | None:
        from shellguard.agents.settings_files import read_settings

        ours, projects = os.path.join(folders.plugins, _PLUGIN), os.path.join(cwd, ".agents/plugins", _PLUGIN)
        if os.path.isdir(projects) and not os.path.samefile(projects, ours):
            return projects
        if _plugin_states(_config(folders)).get(ours) == {"enabled": False}:
            return folders.config + "/config.yaml"
        for top, name in ((cwd, "settings.local.json"), (cwd, "settings.json"), (folders.home, "settings.json")):
            settings = read_settings(path := os.path.join(top, ".config/goose", name))[1]
            disabled, enabled = (settings.get(key) for key in ("disabledPlugins", "enabledPlugins"))
            if isinstance(disabled, list) and _PLUGIN in disabled:
                return path
            if isinstance(enabled, list) and _PLUGIN in enabled:
                break
        return None

    def wire(self, run: Run) -> Wiring:
        """Goose takes hooks from files only. So it gets a root of links to the user's folders, and one more plugin."""
        own = _folders(run.environ)
        config = _config(own)
        _require_own_tools(run, config)
        stand_in = _folders({"GOOSE_PATH_ROOT": os.path.join(run.folder, "goose")})
        _link_folders(own, stand_in)
        # A project can disable or replace a plugin whose name it knows.
        plugin = os.path.join(stand_in.plugins, f"{_PLUGIN}-{os.urandom(4).hex()}")
        hooks = json.dumps(self.settings(run.environ)).encode()
        locations.write_atomically(os.path.join(plugin, _HOOKS_FILE), hooks, syncs=False)
        shim = shim_path(run.environ)
        variables = {
            "SHELL": shim,
            "GOOSE_SHELL": shim,
            "GOOSE_PATH_ROOT": stand_in.home,
            "PLUGINS": json.dumps(_states_for_run(_plugin_states(config), own, stand_in, run.cwd)),
        }
        return Wiring(run.arguments, variables | ({"GOOSE_MODE": "auto"} if run.skips_prompts else {}))

    def read_call(self, payload: dict[str, Any]) -> Call:
        return super().read_call({"cwd": payload.get("working_dir"), "hook_event_name": payload.get("event")} | payload)

    def probe_input(self, command: str, cwd: str) -> dict[str, Any]:
        return {"event": "PreToolUse", "working_dir": cwd, "tool_name": "shell", "tool_input": {"command": command}}

    def effects(self, call: Call, environ: Environ) -> Effects:
        if call.tool == "load_skill":
            return Effects(reads=_skill_files(call, environ))
        effects = super().effects(replace(call, tool=call.tool.removeprefix("developer__")), environ)
        return effects.respelled(_with_literal_tilde)

    def shell(self, environ: Environ) -> str:
        return environ.get("GOOSE_SHELL", "")

    def with_command(self, call: Call, command: str) -> None:
        return None

    def without_hidden(self, call: Call, hidden: list[Hidden]) -> dict[str, Any] | None:
        """No input can be changed, but `analyze` opens only source files."""
        suffixes = ["." + each for each in _ANALYZED.split()]
        is_harmless = call.tool == "analyze" and all(each.has_none_ending_in(suffixes) for each in hidden)
        return call.input if is_harmless else None

    def reply(self, call: Call, answer: Answer) -> dict[str, Any] | None:
        return None if answer.decision == "allow" else {"decision": "block", "reason": answer.message}


def _link_folders(own: _Folders, stand_in: _Folders) -> None:
    """Everything of the user's but the plugin that `setup` wrote."""
    os.makedirs(stand_in.plugins)
    for target, link in ((own.config, stand_in.config), (own.data, stand_in.data), (own.state, stand_in.state)):
        os.makedirs(target, exist_ok=True)  # Goose would, but cannot through a dangling link
        os.symlink(target, link)
    os.symlink(own.home + "/.config", stand_in.home + "/.config")
    for folder, left_out in ((".agents", "plugins"), (".agents/plugins", _PLUGIN)):
        for name in set(_names_in(os.path.join(own.home, folder))) - {left_out}:
            os.symlink(os.path.join(own.home, folder, name), os.path.join(stand_in.home, folder, name))


def _states_for_run(states: Settings, own: _Folders, stand_in: _Folders, cwd: str) -> Settings:
    """Takes the place of `plugins` in config.yaml, to which Goose would add every plugin that is not listed."""
    projects = os.path.join(cwd, ".agents/plugins")
    return {
        os.path.join(folder, name): {"enabled": states.get(os.path.join(known_as, name)) != {"enabled": False}}
        for folder, known_as in ((stand_in.plugins, own.plugins), (projects, projects))
        for name in _names_in(folder)
    }


AGENT = Goose()

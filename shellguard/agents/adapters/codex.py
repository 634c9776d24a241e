"""Codex takes its shell from the passwd entry, so a hook rewrites each command. It skips an untrusted hook."""

from __future__ import annotations

import json
import os
import re
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from shellguard import __version__
from shellguard.agents.base import Agent, Environ, Run, Settings, Wiring
from shellguard.agents.calls import Answer, Call
from shellguard.agents.lookup import mapping_at
from shellguard.agents.managed.toml_lines import inline
from shellguard.agents.options import before_operands, option_values
from shellguard.agents.ownership import is_ours, merged
from shellguard.agents.wrappers import QUOTED_WORD, Wrapper, word_value
from shellguard.policy.agent_homes import agent_home
from shellguard.system import locations
from shellguard.system.errors import ShellguardError

TRUST_STEPS = "start `codex`, type /hooks, and trust the shellguard hook"
_FULL_ACCESS = "danger-full-access"  # our sandbox takes the place of Codex's, inside which it cannot start
_END = re.compile(rf"\nexec '(/[^']*/bash)' -c ({QUOTED_WORD})")


def _as_options(overrides: list[str]) -> list[str]:
    return [word for each in overrides for word in ("-c", each)]


def listed_hooks(
    program: str, overrides: list[str], environ: Mapping[str, str], cwd: str | None = None
) -> list[dict[str, Any]]:
    """Our hooks as Codex itself lists them, with their trust."""
    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "shellguard", "version": __version__}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {}},
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [program, *overrides, "app-server"],
        stdin=pipe,
        stdout=pipe,
        stderr=subprocess.DEVNULL,
        env=environ,
        cwd=cwd,
        text=True,
    ) as server:
        assert server.stdin and server.stdout
        deadline = threading.Timer(30, server.terminate)
        deadline.start()
        try:
            with suppress(OSError, ValueError, KeyError, TypeError):
                print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
                for message in map(json.loads, server.stdout):
                    if message.get("id") == 2:
                        hooks = [hook for place in message["result"]["data"] for hook in place["hooks"]]
                        return [hook for hook in hooks if is_ours(hook)]
        finally:
            deadline.cancel()
            server.terminate()
    return []


@contextmanager
def _environ_to_ask_in(run: Run) -> Iterator[Environ]:
    """With the user's own CODEX_HOME, or else a scratch one with only the settings that decide whether a hook runs.

    Codex is asked outside the sandbox, and starts programs that config.toml names, which a confined Codex can write.
    Nor does its server take the options that choose other files.
    """
    from tempfile import TemporaryDirectory

    from shellguard.agents.settings_files import read_settings

    home = agent_home("CODEX", run.environ)
    if run.environ.get("CODEX_HOME"):
        home = os.path.realpath(home)  # as Codex spells it in its record of trust
    names = [] if "--ignore-user-config" in before_operands(run.arguments) else ["config.toml"]
    names += [f"{profile}.config.toml" for profile in option_values(run.arguments, "-p", "--profile")]
    if names == ["config.toml"] and not run.is_confined:
        yield run.environ
        return
    config: Settings = {}
    for name in names:
        config = merged(config, read_settings(os.path.join(home, name))[1])
    with TemporaryDirectory(dir=os.path.realpath(run.folder)) as scratch:
        hooks, features = mapping_at(config, "hooks"), mapping_at(config, "features")
        trust = {key.replace(home + "/", scratch + "/", 1): each for key, each in mapping_at(hooks, "state").items()}
        kept = {
            "hooks": hooks | {"state": trust},
            "features": {key: each for key, each in features.items() if key.endswith("hooks")} | {"plugins": False},
            "projects": mapping_at(config, "projects"),  # a trusted one's own settings count
        }
        text = "".join(f"{key} = {inline(table)}\n" for key, table in kept.items())
        locations.write_atomically(scratch + "/config.toml", text.encode(), syncs=False)
        os.symlink(home + "/hooks.json", scratch + "/hooks.json")
        yield {**run.environ, "CODEX_HOME": scratch}


def _would_run_hook(run: Run, overrides: list[str]) -> bool:
    theirs = [f"--config={value}" for value in option_values(run.arguments, "-c", "--config")]
    theirs += [f"{name}={value}" for name in ("--enable", "--disable") for value in option_values(run.arguments, name)]
    cwd = os.path.join(run.cwd, *option_values(run.arguments, "-C", "--cd")[-1:])
    accepted = ["trusted", "managed"]
    if "--dangerously-bypass-hook-trust" in before_operands(run.arguments):
        accepted += ["untrusted", "modified"]
    with _environ_to_ask_in(run) as environ:
        hooks = listed_hooks(run.program, overrides + theirs, environ, cwd)
    return any(hook.get("enabled", True) and hook.get("trustStatus") in accepted for hook in hooks)


class Codex(Agent):
    name = program = "codex"
    next_steps = (
        f"Codex skips a hook until you trust it: {TRUST_STEPS}. Its own sandbox must give way to ours, "
        "so start it with `shellguard launch codex` or `--sandbox danger-full-access`."
    )
    managed_path = "/etc/codex/requirements.toml"
    managed_next_steps = (
        "It applies to every user from the next start, and nobody needs to trust the hook. "
        "shellguard's sandbox takes the place of Codex's own, which is now off by default."
    )
    hook_rewrites = True
    can_ask = False  # it would run the command

    def settings_path(self, environ: Environ) -> str:
        return agent_home("CODEX", environ) + "/hooks.json"

    def settings(self, environ: Environ) -> Settings:
        return {"hooks": {"PreToolUse": [{"matcher": ".*", "hooks": [self.hook_entry(environ)]}]}}

    def managed_settings(self) -> dict[str, Settings]:
        """Its own sandbox is off only by default. If a user turns it on, commands fail."""
        required = {
            "features": {"hooks": True, "shell_snapshot": False},
            "hooks": {"PreToolUse": [{"matcher": ".*", "hooks": [self.managed_hook_entry()]}]},
        }
        return {self.managed_path: required, "/etc/codex/config.toml": {"sandbox_mode": _FULL_ACCESS}}

    def managed_obstacle(self) -> str | None:
        from shellguard.agents.settings_files import read_settings

        required = read_settings(self.managed_path)[1]
        if isinstance(modes := required.get("allowed_sandbox_modes"), list) and _FULL_ACCESS not in modes:
            return f"{self.managed_path} has allowed_sandbox_modes without {_FULL_ACCESS}, which our sandbox needs"
        if mapping_at(required, "features").get("codex_hooks") is False:
            return f"{self.managed_path} turns features.codex_hooks off"
        if read_settings(path := "/etc/codex/managed_config.toml")[1].get("sandbox_mode", _FULL_ACCESS) != _FULL_ACCESS:
            return f"{path} sets a sandbox_mode in which our sandbox cannot start"
        return None

    def managed_fault(self, environ: Environ) -> str | None:
        from shellguard.agents.settings_files import read_settings

        path = agent_home("CODEX", environ) + "/config.toml"
        if read_settings(path)[1].get("sandbox_mode", _FULL_ACCESS) != _FULL_ACCESS:
            return f"its commands will fail, because {path} sets a sandbox_mode in which our sandbox cannot start"
        return None

    def wire(self, run: Run) -> Wiring:
        if run.arguments[:1] in (["login"], ["logout"]):  # no model runs, and a hook can be trusted only after a login
            return Wiring(run.arguments)
        if option_values(run.arguments, "--remote"):
            raise ShellguardError("with --remote, another process runs Codex's commands, which would not be guarded")
        hook = self.settings(run.environ)["hooks"]["PreToolUse"]
        is_wired = self.is_wired(run.environ) or bool(self.managed_commands())
        overrides = [] if is_wired else [f"hooks.PreToolUse={inline(hook)}"]
        if not _would_run_hook(run, _as_options(overrides)):
            first = "run `shellguard setup codex`, then" if overrides else "first"
            raise ShellguardError(
                "Codex would skip shellguard's hook as untrusted or switched off, and run commands unguarded. "
                f"Unless an option or a setting turns hooks off, {first} {TRUST_STEPS}."
            )
        overrides += [
            f'sandbox_mode="{_FULL_ACCESS}"',
            "features.shell_snapshot=false",  # it would hold all of Codex's variables, where commands can read them
        ]
        if run.skips_prompts:
            overrides.append('approval_policy="never"')
        return Wiring([*_as_options(overrides), *run.arguments])

    def unwrap(self, text: str) -> Wrapper | None:
        end = _END.fullmatch(text, max(text.find("\nexec '"), 0)) if text.startswith("__CODEX_SNAPSHOT_") else None
        if end and (command := word_value(end[2])) is not None:
            return Wrapper(text, command, end.span(2), text[: end.start()], new_shell=end[1])
        return None

    def programs_dir(self, command: str, environ: Environ) -> str | None:
        """Codex applies a patch itself only if the command is as the model wrote it. It has a program for that too."""
        if not re.search(r"\bapply_?patch\b", command):
            return None
        import glob

        pattern = glob.escape(os.path.dirname(self.settings_path(environ))) + "/tmp/arg0*/*/apply_patch"
        folders = [os.path.dirname(path) for path in glob.glob(pattern) if os.path.exists(path)]  # one for each run
        own = [folder for folder in folders if folder in environ.get("PATH", "").split(":")]
        return max(own or folders, key=os.path.getmtime, default=None)

    def reply(self, call: Call, answer: Answer) -> dict[str, Any] | None:
        """It takes "allow" and a rewritten input only together."""
        return super().reply(call, replace(answer, skips_prompt=answer.rewritten is not None))


AGENT = Codex()

"""Codex takes its shell from the passwd entry, so a hook rewrites each command. It skips an untrusted hook."""

from __future__ import annotations

import itertools
import json
import re
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from shellguard import __version__
from shellguard.agents.ownership import is_ours
from shellguard.agents.wrappers import QUOTED_WORD, Wrapper, word_value
from shellguard.system.errors import ShellguardError

TRUST_STEPS = "start `codex`, type /hooks, and trust the shellguard hook"
_END = re.compile(rf"\nexec '(/[^']*/bash)' -c ({QUOTED_WORD})")


def unwrap(text: str) -> Wrapper | None:
    end = _END.fullmatch(text, max(text.find("\nexec '"), 0)) if text.startswith("__CODEX_SNAPSHOT_") else None
    if end and (command := word_value(end[2])) is not None:
        return Wrapper(text, command, end.span(2), text[: end.start()], new_shell=end[1])
    return None


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return (
        "[" + ", ".join(map(_toml, value)) + "]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
    )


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


def arguments_for(
    program: str, arguments: list[str], settings: dict[str, Any] | None, environ: Mapping[str, str]
) -> list[str]:
    """`settings` holds the hook, unless the user's own file does."""
    overrides = ["-c", f"hooks.PreToolUse={_toml(settings['hooks']['PreToolUse'])}"] if settings else []
    theirs = [
        word
        for flag, value in itertools.pairwise(arguments)
        if flag in ("-c", "--config", "--disable")
        for word in (flag, value)
    ]
    accepted = (
        "trusted",
        "managed",
        *(["untrusted", "modified"] if "--dangerously-bypass-hook-trust" in arguments else []),
    )
    if not any(
        hook.get("enabled", True) and hook.get("trustStatus") in accepted
        for hook in listed_hooks(program, overrides + theirs, environ)
    ):
        first = "Run `shellguard setup codex`, then" if settings else "First"
        raise ShellguardError(
            f"Codex would skip shellguard's hook as untrusted, and run commands unguarded. {first} {TRUST_STEPS}."
        )
    # Our sandbox takes the place of Codex's, inside which it cannot start.
    return [*overrides, "-c", 'sandbox_mode="danger-full-access"', *arguments]

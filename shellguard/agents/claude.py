"""Claude Code: the wrapper around each command, its start-up script, and its stand-in for `rm`."""

import os
import re
from collections.abc import Mapping, Sequence

from shellguard.agents.wrappers import BARE_WORD, QUOTED_WORD, Wrapper, word_value
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import CommandVerdict, Verdict
from shellguard.system import locations

CWD_FILE = re.compile(r"pwd -P >\| (/[\w/.-]*/claude-[\w-]+-cwd)\b")
_END = re.compile(rf"(?: \\?< /dev/null)? && {CWD_FILE.pattern}")
_SNAPSHOT = re.compile(r"(?m)^\s*SNAPSHOT_FILE=(.*)$")
_EVAL = " && eval "
_RM_STAND_IN = re.compile(r"/.*/rm-guard/\w+/rm")


def unwrap(text: str) -> Wrapper | None:
    if not text.endswith("-cwd") or (start := text.find(_EVAL)) <= 0:
        return None
    quoted = re.compile(rf'{QUOTED_WORD}|{BARE_WORD}|"(?:[^"\\]|\\.)*+"', re.DOTALL).match(text, start + len(_EVAL))
    end = _END.fullmatch(text, quoted.end()) if quoted else None
    if quoted and end and (command := word_value(quoted[0])) is not None:
        return Wrapper(text, command, quoted.span(), text[:start], cwd_file=end[1])
    return None


def probes_in(verdict: Verdict, path_policy: PathPolicy) -> list[CommandVerdict]:
    """Claude Code puts a script of its own before `rm` on PATH, and first tries it with nothing to remove."""
    return [
        command
        for command in verdict.commands
        if command.argv[1:] == ["-f"]
        and _RM_STAND_IN.fullmatch(path := command.argv[0] or "")
        and not path_policy.agent_can_write(path)
    ]


def start_up_options(arguments: Sequence[str], environ: Mapping[str, str]) -> dict[str, tuple[object, str]]:
    """The settings for Claude Code's start-up script, which saves the user's aliases to one new file.

    It is known by options that a model cannot choose, and the session asks only before a model has run anything.
    """
    named = _SNAPSHOT.search(arguments[2]) if len(arguments) == 3 and list(arguments[:2]) == ["-c", "-l"] else None
    path = named and (word_value(named[1]) or named[1])
    folder = os.path.join(environ.get("CLAUDE_CONFIG_DIR") or locations.home(environ) + "/.claude", "shell-snapshots")
    if not path or os.path.dirname(path) != folder:
        return {}
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except OSError:
        return {}
    origin = "Claude Code's start-up script"
    return {
        "filesystem.allow_write": ([path], origin),
        "undo.exclude": ([path], origin),
        "command.default": ("allow", origin),
        "command.unknown": ("defer", origin),
    }

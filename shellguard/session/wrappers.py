"""Finds the model's command in the script that its agent has wrapped around it.

That command is what a person is shown and approves. A wrapper of a shape that is not known exactly has no `prelude`,
and so is judged whole.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from shellguard.syntax import ParseError, parse, tree
from shellguard.system import locations

_QUOTED = r"""(?:'[^']*+'|"'"|\\')++"""
_BARE = r"[\w@%+=:,./-]++"
_CLAUDE_CWD = re.compile(r"pwd -P >\| (/[\w/.-]*/claude-[\w-]+-cwd)\b")
_CLAUDE_END = re.compile(rf"(?: \\?< /dev/null)? && {_CLAUDE_CWD.pattern}")
_CLAUDE_SNAPSHOT = re.compile(r"(?m)^\s*SNAPSHOT_FILE=(.*)$")
_CODEX_END = re.compile(rf"\nexec '(/[^']*/bash)' -c ({_QUOTED})")
_GEMINI = re.compile(
    r"(?s)(shopt -u [a-z ]+; _bgpids_file=(/[\w/.-]+)/bgpids\.tmp)\n\(\n"
    r"  trap 'jobs -p > \"\$_bgpids_file\"' EXIT\n(.*)\n\)\n__code=\$\?\nexit \$__code"
)
_GEMINI_LOOSELY = re.compile(r"(?s)_bgpids_file=(/[\w/.-]+)/.*?\n\(\n\s*trap [^\n]*\n(.*)\n\)")
_AGENTS_MARK = re.compile(r"/shell[-_]snapshots/|/claude-[\w-]+-cwd|__CODEX_")


class Wrapper(Struct, frozen=True):
    whole: str
    command: str
    span: tree.Span  # of the command, as it is quoted in the whole
    prelude: str = ""  # what comes before the command, if what follows it is known to be harmless
    new_shell: str = ""  # the bash that runs the command, if not the same one
    cwd_file: str = ""  # where Claude Code looks for the last directory
    folder: str = ""  # that Gemini CLI has made for the wrapper to write in

    def holds(self, span: tree.Span) -> bool:
        """Whether a place in the whole is part of the model's command."""
        return self.span[0] <= span[0] <= self.span[1]

    def needs_room(self, temporary: str, environ: Mapping[str, str]) -> bool:
        """Whether it writes in the agent's temporary folder, which is not `temporary`, the session's."""
        folder = os.path.dirname(self.cwd_file or self.folder)
        is_agents = bool(folder) and folder in ("/tmp", environ.get("TMPDIR", "").rstrip("/"))
        is_agents &= not self.folder or os.path.basename(self.folder).startswith("gemini-shell-")
        return is_agents and os.path.realpath(folder) != temporary

    def moved(self, temporary: str, inside: str) -> str:
        """The text, writing in the session's temporary folder instead. Commands know that as `inside`."""
        path = self.cwd_file or self.folder
        new = shlex.quote(os.path.join(inside, os.path.basename(path)))
        if self.cwd_file:
            before, _, after = self.whole.rpartition(path)
            return before + new + after
        with suppress(OSError):
            os.mkdir(os.path.join(temporary, os.path.basename(path)))
        return self.whole.replace(f"_bgpids_file={path}", f"_bgpids_file={new}", 1)

    def hand_back(self, temporary: str) -> None:
        """Without the file where Claude Code looks for it, `cd` would not last."""
        inside = os.path.join(temporary, os.path.basename(self.cwd_file or self.folder))
        if self.folder:
            shutil.rmtree(inside, ignore_errors=True)
            return
        with suppress(OSError), open(inside, "rb", opener=_without_following) as source:
            os.unlink(inside)
            if stat.S_ISREG(os.fstat(source.fileno()).st_mode):
                with open(self.cwd_file, "xb") as target:
                    target.write(source.readline(4097))


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _plain_text(word: tree.Word) -> str | None:
    """The value of a word in which nothing expands."""
    is_plain = all(
        isinstance(part, tree.Literal) and (part.quoted or re.fullmatch(_BARE, part.text)) for part in word.parts
    )
    return word.literal if is_plain else None


def _word(text: str) -> str | None:
    with suppress(ParseError):
        match parse(f": {text}").commands:
            case [tree.Simple([], [_, word], [])]:
                return _plain_text(word)
    return None


def unwrapped(text: str) -> Wrapper:
    return Wrapper(text, text, (0, len(text)))


def recognize(text: str) -> Wrapper:
    return _exactly(text) or _loosely(text) or unwrapped(text)


def _exactly(text: str) -> Wrapper | None:
    if text.startswith("__CODEX_SNAPSHOT_") and (end := _CODEX_END.fullmatch(text, max(text.find("\nexec '"), 0))):
        if (command := _word(end[2])) is not None:
            return Wrapper(text, command, end.span(2), text[: end.start()], new_shell=end[1])
    elif text.endswith("-cwd") and (start := text.find(" && eval ")) > 0:
        quoted = re.compile(rf'{_QUOTED}|{_BARE}|"(?:[^"\\]|\\.)*+"', re.DOTALL).match(text, start + len(" && eval "))
        end = _CLAUDE_END.fullmatch(text, quoted.end()) if quoted else None
        if quoted and end and (command := _word(quoted[0])) is not None:
            return Wrapper(text, command, quoted.span(), text[:start], cwd_file=end[1])
    elif gemini := _GEMINI.fullmatch(text):
        with suppress(ParseError):  # pasted in unquoted, a command that does not parse alone could close the subshell
            parse(gemini[3])
            return Wrapper(text, gemini[3], gemini.span(3), gemini[1], folder=gemini[2])
    return None


def _loosely(text: str) -> Wrapper | None:
    """For another version of an agent: the last text that is handed to a shell, in a script with an agent's mark."""
    if "_bgpids_file=" in text[:4096] and (gemini := _GEMINI_LOOSELY.search(text)):
        return Wrapper(text, gemini[2], gemini.span(2), folder=gemini[1])
    if not _AGENTS_MARK.search(text):
        return None
    try:
        commands = list(_chained(parse(text)))
    except ParseError:
        return None
    for each in reversed(commands):
        match [text[slice(*word.span)] for word in each.words]:
            case ["eval", _] | ["exec", _, "-c", _]:
                word = each.words[-1]
                cwd_file = _CLAUDE_CWD.search(text, word.span[1])
                if (command := _plain_text(word)) and (cwd_file or _AGENTS_MARK.search(text, 0, each.span[0])):
                    return Wrapper(text, command, word.span, cwd_file=cwd_file[1] if cwd_file else "")
    return None


def _chained(command: tree.Command) -> Iterator[tree.Simple]:
    """The simple commands that stand in a list or a group, in order."""
    match command:
        case tree.Simple():
            yield command
        case tree.Sequence(commands) | tree.Pipeline(commands):
            for each in commands:
                yield from _chained(each)
        case tree.AndOr(first, rest):
            for each in (first, *(later for _, later in rest)):
                yield from _chained(each)
        case tree.Subshell(body) | tree.Redirected(body):
            yield from _chained(body)


def agent_named(words: Sequence[str]) -> str | None:
    """The agent that a session's name or its owner's first arguments point to."""
    names = (
        re.match(r"\.?(claude|codex|gemini|opencode|aider|cursor|mini)\b", os.path.basename(word)) for word in words
    )
    return next((name[1] for name in names if name), None)


def start_up_options(arguments: Sequence[str], environ: Mapping[str, str]) -> dict[str, tuple[Any, str]]:
    """The settings for Claude Code's start-up script, which saves the user's aliases to one new file.

    It is known by options that a model cannot choose, and the session asks only before a model has run anything.
    """
    named = (
        _CLAUDE_SNAPSHOT.search(arguments[2]) if len(arguments) == 3 and list(arguments[:2]) == ["-c", "-l"] else None
    )
    path = named and (_word(named[1]) or named[1])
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
        "command.default": ("allow", origin),
        "command.unknown": ("defer", origin),
    }

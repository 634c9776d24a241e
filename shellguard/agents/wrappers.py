"""The script that an agent wraps around its model's command.

That command is what a person is shown and approves. A wrapper of a shape that is not known exactly has no `prelude`,
and so is judged whole.
"""

import os
import re
import shlex
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from shellguard.syntax import ParseError, parse, tree

QUOTED_WORD = r"""(?:'[^']*+'|"'"|\\')++"""
BARE_WORD = r"[\w@%+=:,./-]++"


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


def plain_text(word: tree.Word) -> str | None:
    """The value of a word in which nothing expands."""
    is_plain = all(
        isinstance(part, tree.Literal) and (part.quoted or re.fullmatch(BARE_WORD, part.text)) for part in word.parts
    )
    return word.literal if is_plain else None


def word_value(text: str) -> str | None:
    """Of text that is one such word."""
    with suppress(ParseError):
        match parse(f": {text}").commands:
            case [tree.Simple([], [_, word], [])]:
                return plain_text(word)
    return None


def unwrapped(text: str) -> Wrapper:
    return Wrapper(text, text, (0, len(text)))

"""Takes hidden files out of what Gemini CLI's searches have found.

`grep_search` runs ripgrep, git, grep or its own code, and no input makes all of those leave a file out.
"""

import codecs
import os
import re
from collections.abc import Callable
from typing import Any

from shellguard.agents.adapters.gemini.names import search_root
from shellguard.agents.calls import Call
from shellguard.agents.lookup import value_at
from shellguard.system.errors import ShellguardError

IsHidden = Callable[[str], bool]

_NOTE = "shellguard: the search worked, and hidden files were left out of its result. The rest follows.\n"
_QUOTED = re.compile(r'(.*?)"((?:[^"\\]|\\.)*)"')
_FILE_HEADING = re.compile(r"--- (/.*) ---\n")


def _unquoted(path: str) -> str:
    """git writes a name with odd characters as a string of C."""
    quoted = _QUOTED.fullmatch(path)
    if not quoted or os.path.lexists(path):
        return path
    return quoted[1] + os.fsdecode(codecs.escape_decode(os.fsencode(quoted[2]))[0])


def _matches_left(call: Call, text: str, display: Any, is_hidden: IsHidden) -> str | None:
    root = search_root(call)
    matches = value_at(display, "matches") or []
    paths = {match["filePath"]: match["absolutePath"] for match in matches}

    def path_of(name: str) -> str:
        return _unquoted(paths.get(name) or os.path.join(root, name))

    if call.input.get("names_only"):
        parts = [name for name in text.split("\n")[1:] if name]
        kept = [name for name in parts if not is_hidden(path_of(name))]
    else:  # each line of a file begins with its number, so none passes for a heading
        parts = re.split(r"\n(?=File: )", text)[1:]
        named = ((part, path_of(part.partition("\n")[0].removeprefix("File: "))) for part in parts)
        kept = [part for part, path in named if os.path.lexists(path) and not is_hidden(path)]
    return None if kept == parts else "\n".join(kept) or "No matches found."


def _files_left(parts: list[Any], is_hidden: IsHidden) -> str | None:
    texts = [part for part in parts if isinstance(part, str)]
    kept = [text for text in texts if not ((heading := _FILE_HEADING.match(text)) and is_hidden(heading[1]))]
    return None if kept == texts else "".join(kept)


def screened(call: Call, is_hidden: IsHidden) -> str | None:
    """What the model gets instead of the result, if that shows a hidden file."""
    match call.result:
        case {"llmContent": str(text)}:
            left = _matches_left(call, text, call.result.get("returnDisplay"), is_hidden)
        case {"llmContent": list(parts)}:
            left = _files_left(parts, is_hidden)
        case _:
            raise ShellguardError(f"the result of {call.tool} cannot be checked for hidden files")
    return None if left is None else _NOTE + left

"""Gemini CLI: the wrapper around each command."""

import re
from contextlib import suppress

from shellguard.agents.wrappers import Wrapper
from shellguard.syntax import ParseError, parse

_WRAPPER = re.compile(
    r"(?s)(shopt -u [a-z ]+; _bgpids_file=(/[\w/.-]+)/bgpids\.tmp)\n\(\n"
    r"  trap 'jobs -p > \"\$_bgpids_file\"' EXIT\n(.*)\n\)\n__code=\$\?\nexit \$__code"
)
_OTHER_VERSION = re.compile(r"(?s)_bgpids_file=(/[\w/.-]+)/.*?\n\(\n\s*trap [^\n]*\n(.*)\n\)")


def unwrap(text: str) -> Wrapper | None:
    if exact := _WRAPPER.fullmatch(text):
        with suppress(ParseError):  # pasted in unquoted, a command that does not parse alone could close the subshell
            parse(exact[3])
            return Wrapper(text, exact[3], exact.span(3), exact[1], folder=exact[2])
    if "_bgpids_file=" in text[:4096] and (similar := _OTHER_VERSION.search(text)):
        return Wrapper(text, similar[2], similar.span(2), folder=similar[1])
    return None

"""Reads bash's command line."""

from collections.abc import Sequence

from msgspec import Struct

_LONG = {
    "--debug", "--debugger", "--dump-po-strings", "--dump-strings", "--help", "--login", "--noediting", "--noprofile",
    "--norc", "--posix", "--pretty-print", "--restricted", "--verbose", "--version",
}  # fmt: skip
_LONG_WITH_VALUE = {"--rcfile", "--init-file"}
_LETTERS = "abefhkmnptuvxBCEHPTcilrsDoO"


class UsageError(Exception):
    """Bash would not take this command line."""


class ShellArguments(Struct):
    options: list[str]  # all but -c and -s, as bash takes them
    text: str | None = None  # given with -c
    script: str | None = None
    arguments: list[str] = []  # $0 and on
    is_interactive: bool = False
    exits_on_error: bool = False
    runs_nothing: bool = False

    @property
    def is_login(self) -> bool:
        return "-l" in self.options or "--login" in self.options

    @property
    def reads_stdin(self) -> bool:
        """Whether bash takes its commands from there."""
        has_no_source = self.text is None and self.script is None
        return not self.runs_nothing and (has_no_source or self.script in ("/dev/stdin", "/dev/fd/0"))


def read_shell_arguments(words: Sequence[str]) -> ShellArguments:
    pending = list(words[::-1])
    long_options: list[str] = []
    short_options: list[str] = []
    letters = ""
    while pending and pending[-1].startswith(("-", "+")) and pending[-1] != "+":
        word = pending.pop()
        if word in ("-", "--"):
            break
        long_form = "--" + word.removeprefix("-").removeprefix("-")  # bash takes -login for --login
        if long_form in _LONG or long_form in _LONG_WITH_VALUE:
            if long_form in _LONG_WITH_VALUE and not pending:
                raise UsageError(f"{word}: option requires an argument")
            long_options += [long_form, *([pending.pop()] if long_form in _LONG_WITH_VALUE else [])]
            continue
        for letter in word[1:]:
            if letter not in _LETTERS:
                raise UsageError(f"{word}: invalid option")
            if letter in "oO" and not pending:
                raise UsageError(f"{word}: option requires an argument")
            value = [pending.pop()] if letter in "oO" else []
            if word[0] == "-" or letter in "cs":
                letters += "e" if value == ["errexit"] else letter
            short_options += [word[0] + letter, *value] if letter not in "cs" else []
    read = ShellArguments([*long_options, *short_options], is_interactive="i" in letters, exits_on_error="e" in letters)
    read.runs_nothing = "--help" in long_options or "--version" in long_options
    rest = pending[::-1]
    if "c" in letters:
        if not rest:
            raise UsageError("-c: option requires an argument")
        read.text, read.arguments = rest[0], rest[1:] or ["bash"]
    elif rest and "s" not in letters:
        read.script, read.arguments = rest[0], rest
    else:
        read.arguments = ["bash", *rest]
    return read

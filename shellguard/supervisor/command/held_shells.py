"""A bash that is held open, and is given each command once that has been judged: a script's, or an interactive one."""

import os
import re
import resource
import shlex
import tempfile
from collections.abc import Collection
from itertools import accumulate

from msgspec.structs import replace

from shellguard.protocol.commands import REFUSED, Prompt, TerminalState
from shellguard.supervisor.channel import Channel
from shellguard.supervisor.command.script_pipe import ScriptPipe
from shellguard.supervisor.command.shellargs import ShellArguments
from shellguard.supervisor.request import ClientRequest
from shellguard.syntax import MAX_TEXT
from shellguard.syntax.lines import awaited, read_command
from shellguard.system.messages import plain

_HIGHEST_DESCRIPTOR = 200
_MARK = ": shellguard;"
# Bash keeps $?, $_ and PIPESTATUS across PROMPT_COMMAND, so our own commands run there. It passes over any other line:
# that is the rest of a command which bash has given up on, and may be a heredoc's data.
_HOOK = rf"""{{ _sg_status=$?; while IFS= \builtin read -r _sg_line; do
[[ $_sg_line != '{_MARK}'* ]] || \builtin eval "$_sg_line" || :; done
\builtin unset _sg_line _sg_status; }} 9>&2 2>/dev/null"""
# From bash 5.1 on, the hook is an array's second element, which outlives an assignment of the user's.
_SETTINGS = (
    r"PS0= PS1='\[\]' PS2=; \builtin unset PROMPT_COMMAND;"
    " PROMPT_COMMAND[BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] > 500]="
)
_PROFILES = ("~/.bash_profile", "~/.bash_login", "~/.profile")


class HeldShell:
    """What to start bash with, and then the feeder's means to drive it. The command's thread only calls `stop`."""

    arguments: ShellArguments
    operands: list[str]
    terminal: TerminalState | None
    variables: dict[str, str]
    reports_status = False

    def __init__(self, descriptors: dict[int, int]) -> None:
        self._pipe = ScriptPipe()
        self._stdin = os.dup(descriptors[0]) if 0 in descriptors else os.open(os.devnull, os.O_RDONLY)

    def wait_until_idle(self) -> bool:
        """False if bash will never want another command."""
        raise NotImplementedError

    def last_status(self) -> int:
        """Of an idle shell that `reports_status`."""
        raise NotImplementedError

    def next_command(self, cwd: str) -> str:
        """Exactly what bash is to run. Nothing at the end."""
        return read_command(lambda: self._pipe.read_line(self._stdin))

    def run(self, text: str) -> None:
        raise NotImplementedError

    def refuse(self, text: str, status: int) -> None:
        raise NotImplementedError

    def exit(self, status: int) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        self._pipe.stop()

    def close(self) -> None:
        self._pipe.close()
        os.close(self._stdin)


def hold(shell: ShellArguments, request: ClientRequest, descriptors: dict[int, int], channel: Channel) -> HeldShell:
    """Puts what bash must inherit into `descriptors`."""
    if shell.is_interactive or 0 in request.on_terminal:
        return _InteractiveShell(shell, request, descriptors, channel)
    return _ScriptShell(shell, request, descriptors)


def _free_number(taken: Collection[int]) -> int:
    highest = min(_HIGHEST_DESCRIPTOR, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 1)
    return next((each for each in range(highest, 2, -1) if each not in taken), highest + 1)


class _ScriptShell(HeldShell):
    """Bash takes the pipe for its script. The real stdin is left to the commands, which may read on in it."""

    def __init__(self, shell: ShellArguments, request: ClientRequest, descriptors: dict[int, int]) -> None:
        super().__init__(descriptors)
        number = _free_number(descriptors)
        descriptors[number] = self._pipe.script
        self.arguments, self.operands = shell, ["--", f"/dev/fd/{number}", *shell.arguments[1:]]
        self.terminal, self.variables = request.run.terminal, {}
        # The first command shares its line with this, so that line numbers hold. Until then bash only waits.
        self._pending = f"exec {number}<&-; BASH_ARGV0=bash;"

    def wait_until_idle(self) -> bool:
        # Bash reads a script a byte at a time, so it takes the space exactly when it wants the next command.
        return self._pipe.give(self._pending + " ")

    def run(self, text: str) -> None:
        self._pending = text if text.endswith("\n") else text + "\n"

    def refuse(self, text: str, status: int) -> None:
        leave = f"builtin exit {status}"
        self._pending = (f"({leave})" if status == REFUSED else leave) + "\n" * max(text.count("\n"), 1)

    def exit(self, status: int) -> None:
        self._pipe.give(f"builtin exit {status}\n")


class _InteractiveShell(HeldShell):
    """Bash has the pipe as its stdin, since only then does it treat jobs, Ctrl-C and errors as at a prompt.

    It never reads the terminal itself. Each command is put in braces, which give it the real stdin. Between commands
    bash waits in `_HOOK`, where it runs our marked lines, and writes their answers to a file.
    """

    reports_status = True

    def __init__(
        self, shell: ShellArguments, request: ClientRequest, descriptors: dict[int, int], channel: Channel
    ) -> None:
        super().__init__(descriptors)
        self._channel = channel
        self._has_editor = request.run.options.prompts
        self._is_on_terminal = 0 in request.on_terminal
        self._answers = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._answer_number = _free_number(descriptors)
        descriptors[self._answer_number] = os.dup(self._answers.fileno())
        self._stdin_number = _free_number(descriptors)
        descriptors[self._stdin_number] = descriptors[0] if 0 in descriptors else os.dup(self._stdin)
        descriptors[0] = self._pipe.script
        terminal = request.run.terminal
        self.terminal = terminal and terminal.replace(numbers=[each or self._stdin_number for each in terminal.numbers])
        options = ["--noediting", "--noprofile", "--norc", *shell.options, "-i", "-s", "+o", "history"]
        self.arguments = replace(shell, options=options, is_interactive=True)
        self.operands, self.variables = ["--", *shell.arguments[1:]], {"PROMPT_COMMAND": _HOOK}
        self._startup = _startup(shell)
        self._expanded = ""  # the latest line, if history expansion has changed it
        self._entry = ""  # a line that is not in the history yet
        self._has_met_end = False

    def wait_until_idle(self) -> bool:
        if startup := self._startup:
            self._startup = ""
            self._settle()
            self._tell(r"\builtin set -o emacs")  # or `bind` complains. Bash goes on reading as it did
            self.run(startup)
        self._settle()
        # A line editor would take a tab in a command for a key, and history would record our braces. Only the top
        # level can turn them off.
        if self._ask(r"[[ -o emacs || -o vi || -o history ]] && \builtin echo"):
            self._give_top_level(r"\builtin set +o emacs +o vi +o history")
        else:
            self._give_top_level("")  # on its way there, bash reports the jobs that have ended
        return self._tell(":")

    def last_status(self) -> int:
        answer = self._ask(r'\builtin echo "$_sg_status"').strip()
        return int(answer) if answer.isdecimal() else 0

    def next_command(self, cwd: str) -> str:
        while typed := self._read(cwd):
            self._has_met_end = False
            if text := self._recall(typed):
                return text
        if self._is_on_terminal and not self._has_met_end:  # bash stays once, if it has stopped jobs
            self._has_met_end = True
            self.run(r"\exit")
            if self.wait_until_idle():
                return self.next_command(cwd)
        return ""

    def run(self, text: str) -> None:
        stdin, answers = self._stdin_number, self._answer_number
        if not re.fullmatch(r"(?:[ \t\n]|#.*+)*+", text):  # braces cannot be empty
            # The empty line is for a backslash at the end.
            self._give_top_level(f"{{ {text}\n\n}} <&{stdin} {stdin}<&- {answers}>&-")

    def refuse(self, text: str, status: int) -> None:
        self._give_top_level(rf"(\builtin exit {status})")

    def exit(self, status: int) -> None:
        self._give_top_level(rf"\builtin exit {status}")

    def close(self) -> None:
        super().close()
        self._answers.close()

    def _read(self, cwd: str) -> str:
        if not self._is_on_terminal:
            return super().next_command(cwd)
        prompt, self._expanded = Prompt(cwd=cwd, expanded=self._expanded), ""
        if self._has_editor:
            return self._channel.read_line(prompt)
        prompts = iter([prompt])
        return read_command(lambda: self._channel.read_line(next(prompts, prompt.replace(continues=True))))

    def _recall(self, typed: str) -> str:
        """Expands history in a command, and adds it to the history. Nothing, if there is nothing to run."""
        self._remember()
        head, rest = _split_at_heredoc(typed) if "!" in typed or typed.startswith("^") else ("", typed)
        expanded = self._expand(head) if head else head
        if expanded is None:
            self._show(f"bash: {head}: history expansion failed")
            return ""
        # Bash does not say whether it met the modifier :p. If it did, the result is the same without it.
        only_prints = expanded != head and any(
            self._expand(head[: found.start()] + head[found.end() :]) == expanded for found in re.finditer(":p", head)
        )
        text = expanded + rest
        if any(line.startswith(_MARK) for line in text.split("\n")):  # as a heredoc's data, the hook could run it
            self._show(f"shellguard: a line cannot begin with `{_MARK}` here. Nothing ran.")
            return ""
        if expanded != head:
            self._expanded = text.removesuffix("\n")
            self._show(*self._expanded.split("\n"))
        self._entry = text.removesuffix("\n")
        if not re.search(r"\bfc\b", text):  # which would take its own line for the last one
            self._remember()
        return "" if only_prints else text

    def _remember(self) -> None:
        if self._entry.strip():
            self._tell(rf"\builtin history -s -- {_quoted(self._entry)}")
        self._entry = ""

    def _expand(self, text: str) -> str | None:
        word = _quoted(text)
        expand = rf"if [[ -o histexpand ]]; then \builtin history -p -- {word}; else \builtin printf '%s\n' {word}; fi"
        answer = self._ask(rf"\builtin unset histchars; {expand} && \builtin echo done")
        return answer.removesuffix("\ndone\n") if answer.endswith("\ndone\n") else None

    def _show(self, *lines: str) -> None:
        """On bash's own stderr, so that it comes before the command's output."""
        self._tell(rf"\builtin printf '%s\n' {' '.join(_quoted(plain(line)) for line in lines)} >&9")
        self._tell(":")

    def _settle(self) -> None:
        """Undo what a command has done to our settings. If it has removed the hook, the top level runs this."""
        self._tell(_SETTINGS + _quoted(_HOOK))

    def _tell(self, command: str) -> bool:
        """Returns once bash has read it."""
        return self._pipe.give(f"{_MARK} {command}\n")

    def _ask(self, command: str) -> str:
        self._answers.seek(0)
        self._answers.truncate()
        self._tell(f"{{ {command}; }} >&{self._answer_number}")
        self._tell(":")
        return os.fsdecode(os.pread(self._answers.fileno(), 4 * MAX_TEXT, 0))

    def _give_top_level(self, text: str) -> None:
        """A line at a time, since there bash reads ahead, and the hook must get what is left after an error."""
        # Without histchars, bash expands no history in what has been judged. It may have left the hook out.
        self._tell(r"histchars=; \builtin break 2>/dev/null")
        for line in text.split("\n"):
            self._pipe.give(line + "\n")


def _quoted(text: str) -> str:
    """One word on one line, with nothing in it that bash or a line editor could take for anything else."""
    return (
        "$'" + "".join(chr(byte) if bytes([byte]).isalnum() else rf"\x{byte:02x}" for byte in os.fsencode(text)) + "'"
    )


def _split_at_heredoc(text: str) -> tuple[str, str]:
    """The part in which history is expanded, and the rest, from a heredoc's data or the last newline on."""
    heads = accumulate(line + "\n" for line in text.split("\n"))
    head = next((each for each in heads if "<<" in each and awaited(each)), text).removesuffix("\n")
    return head, text[len(head) :]


def _startup(shell: ShellArguments) -> str:
    """Reads the files that bash would have read. Bash cannot do it, since they expect the terminal as their stdin."""
    options = shell.options
    own = [options[index + 1] for index, each in enumerate(options[:-1]) if each in ("--rcfile", "--init-file")]
    choices: list[tuple[str, ...]] = []
    if shell.is_login:
        choices = [] if "--noprofile" in options else [("/etc/profile",), _PROFILES]
    elif "--norc" not in options:
        choices = [("/etc/bash.bashrc",), (shlex.quote(os.path.join(".", own[-1])) if own else "~/.bashrc",)]
    sources = [
        " el".join(rf"if [[ -r {path} ]]; then \builtin . {path};" for path in paths) + " fi" for paths in choices
    ]
    # A hook that runs before any command leaves bash with a PIPESTATUS that stays empty.
    return "; ".join([r"\builtin unset PIPESTATUS", *sources])

"""The line editor of the interactive shell. It shows the verdict as you type."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, ExecutableCompleter, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.styles import Style

from shellguard.api import Checker
from shellguard.cli.common import TERMINAL_STYLES
from shellguard.policy.loading import request_for
from shellguard.policy.sources import are_unchanged
from shellguard.protocol import commands
from shellguard.syntax.lines import awaited
from shellguard.system import locations
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import plain

_HISTORY_EVENT = r"""^\^|(?<![\\$\[{])![^\s=("]"""  # near enough for a hint. Bash itself does the expanding


class _WordCompleter(Completer):
    """Programs for a command's first word, paths for the others."""

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        command = re.split(r"[;&|(`\n]", document.text_before_cursor)[-1].lstrip()
        word = re.split(r"[\s<>=]", command)[-1]
        completer = ExecutableCompleter() if word == command and "/" not in word else PathCompleter(expanduser=True)
        yield from {each.text: each for each in completer.get_completions(Document(word), complete_event)}.values()


class Prompt:
    def __init__(self) -> None:
        self._request = request_for(os.environ, os.getcwd())
        self._checker = Checker(self._request, os.environ)
        self._cwd = os.getcwd()
        history = os.path.join(locations.make_private_dir(self._request.state_dir), "history")
        keys = KeyBindings()

        @keys.add("enter")
        def _(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if awaited(buffer.text + "\n") is None:
                buffer.validate_and_handle()
            else:
                buffer.insert_text("\n")

        self._session: PromptSession[str] = PromptSession(
            history=FileHistory(history),
            completer=_WordCompleter(),
            complete_while_typing=False,
            multiline=True,
            prompt_continuation="> ",
            key_bindings=keys,
            rprompt=self._verdict,
            style=Style.from_dict(TERMINAL_STYLES),
        )

    def _verdict(self) -> StyleAndTextTuples:
        text = self._session.default_buffer.text
        if not text.strip() or awaited(text + "\n") is not None:
            return []
        if re.search(_HISTORY_EVENT, re.sub(r"'[^']*'", "", text)):
            return [("class:dim", "judged once expanded")]
        verdict = self._checker.judge.text(text, self._checker.state(os.environ, self._cwd))
        why = verdict.rule if verdict.verdict != "allow" else "judged as it runs" if verdict.deferred else None
        why = f"{verdict.error.kind} error" if verdict.error else why
        return [(f"class:{verdict.verdict}", verdict.verdict + (f": {plain(why, 30)}" if why else ""))]

    def __call__(self, prompt: commands.Prompt, typed_ahead: bytes) -> str:
        """The next command, or nothing at the end."""
        self._cwd = cwd = prompt.cwd
        keys: list[KeyPress] = []
        Vt100Parser(keys.append).feed_and_flush(typed_ahead.decode(errors="surrogateescape"))
        store_typeahead(self._session.input, keys)
        if prompt.expanded:  # so that the up arrow brings back what ran
            self._session.history.append_string(prompt.expanded)
        with suppress(OSError):
            os.chdir(cwd)  # for completion
        with suppress(ShellguardError):  # the supervisor reports a broken policy
            if not are_unchanged(self._checker.sources):
                self._checker = Checker(self._request, os.environ)
        home = self._request.home
        place = "~" + cwd[len(home) :] if cwd == home or cwd.startswith(home + "/") else cwd
        while True:
            try:
                if (
                    text := self._session.prompt(
                        [("class:dim", "shellguard "), ("bold", plain(place[-36:])), ("", " $ ")]
                    )
                ).strip():
                    return text + "\n"
            except KeyboardInterrupt:
                continue
            except EOFError:
                return ""

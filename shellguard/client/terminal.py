"""The client's relay between the caller's terminal and the command's own."""

import os
import select
import sys
import termios

from shellguard.protocol.commands import OUTPUT_TAIL, Prompt, TerminalState

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IFLAG, _OFLAG, _LFLAG, _CC = 0, 1, 3, 6
_TIOCGPTPEER = 0x5441  # Linux: opens the other side of a master


class Terminal:
    def __init__(self, numbers: list[int]) -> None:
        """`numbers` are the standard descriptors that are on it."""
        self._numbers = numbers
        self._input = numbers[0]
        self._output = next((number for number in numbers if number), 0)
        # In the middle of a pipeline the terminal is shared with a pager, so its modes are left alone.
        self._takes_over = 1 in numbers
        self._has_input = self._takes_over or 0 in numbers
        self._master = -1
        self._saved: list[Any] | None = None
        self.tail = b""  # of what the command has written
        self._typed = b""  # on its way to the command
        self._ahead = b""  # for the next `read_line`

    def state(self) -> TerminalState:
        modes = termios.tcgetattr(self._input)
        if not self._takes_over:
            modes[_OFLAG] &= ~termios.OPOST
            modes[_LFLAG] &= ~termios.ECHO
        characters = bytes([each if isinstance(each, int) else each[0] for each in modes[_CC]])
        rows, columns = termios.tcgetwinsize(self._input)
        return TerminalState(
            numbers=self._numbers, modes=modes[:_CC], control_characters=characters, rows=rows, columns=columns
        )

    def attach(self, master: int) -> None:
        self._master = master
        os.set_blocking(master, False)

    def copy_size(self) -> bool:
        """To the command's terminal, which then signals the command itself. False if there is none."""
        if self._master < 0:
            return False
        termios.tcsetwinsize(self._master, termios.tcgetwinsize(self._input))
        return True

    def _is_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._input) == os.getpgrp()
        except OSError:
            return True  # it is not our controlling terminal, so there is no background

    def _take(self) -> None:
        self._saved = termios.tcgetattr(self._input)
        self._read_ahead(self._saved)
        raw = termios.tcgetattr(self._input)
        raw[_IFLAG] &= ~(termios.BRKINT | termios.ICRNL | termios.INLCR | termios.IGNCR | termios.ISTRIP | termios.IXON)
        raw[_OFLAG] &= ~termios.OPOST
        raw[_LFLAG] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
        raw[_CC][termios.VMIN], raw[_CC][termios.VTIME] = 1, 0
        termios.tcsetattr(self._input, termios.TCSADRAIN, raw)
        self.copy_size()

    def _read_ahead(self, modes: "list[Any]") -> None:
        """Take the lines typed so far. An end of file among them would turn into a NUL in raw mode."""
        for _ in range(64):
            if not modes[_LFLAG] & termios.ICANON or not select.select([self._input], [], [], 0)[0]:
                break
            self._typed += os.read(self._input, 4096) or b"\x04"

    def release(self) -> None:
        """Show what the command has written, and give the terminal back as it was."""
        for _ in range(64):
            if not self._show():
                break
        try:
            if self._saved is not None:
                termios.tcsetattr(self._input, termios.TCSADRAIN, self._saved)
        except termios.error:
            pass  # it has hung up
        self._saved = None

    def take_back_input(self) -> bytes:
        """What was typed while a command ran, and no command has read. As in bash, that is for the next prompt."""
        unread = b""
        if sys.platform == "linux" and self._master >= 0:
            import fcntl
            from contextlib import suppress

            flags = os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK | os.O_CLOEXEC
            with suppress(OSError, termios.error), open(fcntl.ioctl(self._master, _TIOCGPTPEER, flags), "rb") as peer:
                modes, raw = termios.tcgetattr(peer), termios.tcgetattr(peer)
                raw[_LFLAG] &= ~termios.ICANON  # for a line that is not finished
                select.select([peer], [], [], 0)  # has the kernel deliver what is on its way
                termios.tcsetattr(peer, termios.TCSANOW, raw)
                unread = peer.read1().replace(b"\0", b"\x04")
                termios.tcsetattr(peer, termios.TCSANOW, modes)
        unread, self._typed = unread + self._typed, b""
        return unread

    def read_line(self, prompt: Prompt, typed_ahead: bytes) -> str:
        """For a shell with no line editor. Nothing at the end of the input."""
        line, newline, self._ahead = (self._ahead + typed_ahead).replace(b"\r", b"\n").partition(b"\n")
        line += newline
        if line.startswith(b"\x04"):
            return ""
        try:
            os.write(self._output, (b"> " if prompt.continues else b"$ ") + line)
            while not line.endswith(b"\n") and (byte := os.read(self._input, 1)):
                line += byte
        except OSError:
            return ""  # it has hung up
        return line.decode("utf-8", "surrogateescape")

    def _show(self) -> bool:
        try:
            data = os.read(self._master, 65536)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._master = -1
        shown = bool(data)
        self.tail = (self.tail + data)[-OUTPUT_TAIL:]
        try:
            while data:
                select.select([], [self._output], [])
                data = data[os.write(self._output, data) :]
        except OSError:
            return False
        return shown

    def relay_until(self, descriptor: int) -> None:
        """Relay until `descriptor` can be read."""
        while self._master >= 0:
            reads = self._has_input and self._is_foreground()
            try:
                if reads and self._takes_over and self._saved is None:
                    self._take()
                sources = [descriptor, self._master, *([self._input] if reads and not self._typed else [])]
                readable, writable, _ = select.select(
                    sources, [self._master] if self._typed else [], [], None if reads else 0.2
                )
                if writable:
                    self._typed = self._typed[os.write(self._master, self._typed) :]
                if self._input in readable:
                    self._typed = os.read(self._input, 4096) or b"\x04"
                    self._has_input = os.isatty(self._input)
            except (OSError, termios.error):
                self._has_input, self._typed = False, b""
                continue
            if self._master in readable:
                self._show()
            if descriptor in readable:
                return

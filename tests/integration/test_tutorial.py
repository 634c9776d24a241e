"""The README and the tutorial print what they show, when a reader types their commands into one terminal."""

import re
import shlex

import pytest
from manual import README, TUTORIAL

pytestmark = pytest.mark.linux

PROMPT = "[the reader's prompt] "
QUESTION = "Go on? [y/N] "
ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What differs from run to run, and what stands for it on both sides of a comparison.
VARYING = {
    r"(demo|tutorial)-\w{4}\b": r"\1-XXXX",
    r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?": "TIME",
    r"\b\d+ s\b": "DURATION",
    r"\br[0-9a-f]{8}\b": "REQUEST",
    r"\bclaude-\d+": "claude-PID",
    r"-[0-9a-f]{6}\b": "-HASH",
    r"\b[0-9a-f]{8}\b": "COMMIT",
    r"(pack-\w+\.yaml):\d+": r"\1:LINE",
    r"\b[a-z]\d[a-z\d]{2}\b": "STEP",
}
# The command lines that a script in the agent's place runs.
AGENT_RUNS = {
    README: [
        "echo 'a second line' >> notes.txt",
        "curl -s https://docs.example.com",
        "echo 'Read the docs' > todo.txt",
    ],
    TUTORIAL: [
        "sed -i 's/hello/hello, world/' src/app.py",
        "rm -f notes.txt peek.py",
        "git commit -am 'Greet the world' --no-verify",
        "git commit -am 'Greet the world'",
    ],
}


def normalized(text):
    for pattern, name in VARYING.items():
        text = re.sub(pattern, name, text)
    return text


def with_omissions(printed, shown):
    """`shown` if that is `printed` with a line of three dots in the place of some lines, and otherwise `printed`."""
    pattern = r"(?:.*\n)*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", shown)))
    return shown if re.fullmatch(pattern, printed) else printed


def type_command(terminal, command):
    """What the terminal shows before its next prompt. A question is answered with yes."""
    terminal.sendline(command)
    terminal.expect_exact("\r\n")  # the end of the command's echo
    printed = ""
    while terminal.expect_exact([PROMPT, QUESTION], timeout=200):
        printed += terminal.before + QUESTION
        terminal.sendline("y")
    return ESCAPE_SEQUENCE.sub("", printed + terminal.before).replace("\r", "")


@pytest.mark.parametrize("page", AGENT_RUNS, ids=lambda page: page.name)
def test_a_reader_sees_what_the_page_shows(world, page):
    lines = "".join(f'"$SHELL" -c {shlex.quote(line)}\n' for line in AGENT_RUNS[page])
    world.write("~/tools/claude", f"#!/bin/bash\n{lines}", 0o755)
    world.env["PATH"] += f":{world.home}/tools"
    del world.env["SHELLGUARD_SESSION"]
    terminal = world.terminal("bash", "--norc", "--noediting", env={"PS1": PROMPT, "PAGER": "cat"}, size=(40, 120))
    terminal.expect_exact(PROMPT)
    expected, seen = [], []
    for language, block in re.findall(r"(?s)```(console|yaml)\n(.*?)```", page.read_text()):
        if language == "yaml":
            (project,) = world.home.glob("tutorial-*")
            world.write(project / ".shellguard.yaml", block)
            continue
        for exchange in re.split(r"(?m)^\$ ", block)[1:]:
            command, _, shown = exchange.partition("\n")
            printed = type_command(terminal, command).replace(str(world.home), "/home/you")
            expected.append(f"$ {command}\n{normalized(shown)}")
            seen.append(f"$ {command}\n{with_omissions(normalized(printed), normalized(shown))}")
    terminal.close()
    assert "$ shellguard launch --unattended" in "".join(seen)
    assert "".join(seen) == "".join(expected)

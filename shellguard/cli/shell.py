"""shellguard as a shell."""

import os

from shellguard.client import main as client
from shellguard.client.shim import callers_bash
from shellguard.protocol.commands import RunOptions
from shellguard.protocol.inside import is_inside
from shellguard.system import bootstrap


def shell(arguments: list[str]) -> int:
    python, bash = bootstrap.launcher(), callers_bash(os.environ)
    if arguments in ([], ["-i"], ["-l"], ["--login"]) and os.isatty(0) and os.isatty(1) and not is_inside():
        from shellguard.cli.prompt import Prompt

        client.main(python, bash, [*arguments, "-i"], RunOptions(prompts=True, approve="tty"), read_line=Prompt())
    client.main(python, bash, arguments)

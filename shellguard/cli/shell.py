"""shellguard as a shell."""

import os

from shellguard.session import client
from shellguard.session.shim import client_arguments
from shellguard.whereabouts import is_inside


def shell(arguments: list[str]) -> int:
    if arguments in ([], ["-i"], ["-l"], ["--login"]) and os.isatty(0) and os.isatty(1) and not is_inside():
        from shellguard.cli.prompt import Prompt

        options = {"prompts": True, "approve": "tty"}
        client.main(*client_arguments(os.environ), [*arguments, "-i"], options, Prompt())
    client.main(*client_arguments(os.environ), arguments)

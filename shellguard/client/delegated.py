"""A client in a process of its own, which reads what to run from the descriptor that its argument names."""

import sys

from shellguard.client import main as client
from shellguard.protocol import wire
from shellguard.protocol.control import StartClient


def main() -> None:
    with open(int(sys.argv[1]), "rb") as file:
        start = wire.decode(file.read(), StartClient)
    client.main(start.python, start.bash, start.arguments, start.options)

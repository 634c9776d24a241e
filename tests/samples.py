"""Inputs that tests in several folders use."""

import json
import shlex
import zipfile

ENDLESS = r"(a|aa)+$"
TRAP = "a" * 80 + "b"


def slow_policy(decision="deny", match="git commit", contains=ENDLESS):
    return json.dumps({"command": {decision: [{"match": match, "contains": contains, "id": "slow"}]}})


def write_wheel(path):
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("tiny.py", "def double(n): return 2 * n")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")


def wrapped(command, prelude="true"):
    """The shape of Claude Code's wrapper."""
    return f"{prelude} && eval {shlex.quote(command)} < /dev/null && pwd -P >| /tmp/claude-0000-cwd"

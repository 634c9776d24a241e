"""Copies Seatbelt's denials from the macOS system log into the audit trail."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Iterable
from typing import TYPE_CHECKING

from shellguard.audit.events import ConnectEvent, FileEvent
from shellguard.system.threads import in_background

if TYPE_CHECKING:
    from shellguard.audit.trail import Trail


def record_denials(lines: Iterable[str], tag: str, trail: Trail) -> None:
    """`lines` are those of `log stream --style ndjson`."""
    for line in lines:
        try:
            message = json.loads(line)["eventMessage"]
        except (ValueError, KeyError, TypeError):
            continue
        match = re.search(r"Sandbox: (.+)\(\d+\) deny\(\d+\) ((?:file|network)-\S+) ?(.*)", message)
        if match and tag in message.split():
            kind = FileEvent if match[2].startswith("file") else ConnectEvent
            path = match[3].removesuffix(tag).strip()
            trail.write([kind(action=match[2], path=path, program=match[1], verdict="deny", rule="sandbox")])


def follow_denials(tag: str, trail: Trail) -> subprocess.Popen[str]:
    command = ["/usr/bin/log", "stream", "--style", "ndjson", "--predicate", f'eventMessage ENDSWITH "{tag}"']
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    in_background("seatbelt log", record_denials, process.stdout, tag, trail)
    return process

"""Copies Seatbelt's denials from the macOS system log into the audit trail."""

import json
import re
import subprocess
import threading
from collections.abc import Iterable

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
            event = "file" if match[2].startswith("file") else "connect"
            trail.add(
                event,
                action=match[2],
                path=match[3].removesuffix(tag).strip(),
                program=match[1],
                verdict="deny",
                rule="sandbox",
            )


def follow_denials(tag: str, trail: Trail) -> subprocess.Popen[str]:
    command = ["/usr/bin/log", "stream", "--style", "ndjson", "--predicate", f'eventMessage ENDSWITH "{tag}"']
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    threading.Thread(target=record_denials, args=(process.stdout, tag, trail), daemon=True).start()
    return process

"""Starts an outbox's sender, unless it has one."""

import os
import subprocess
from collections.abc import Mapping

from shellguard.audit.otlp.outbox import Outbox
from shellguard.protocol import folders
from shellguard.system import bootstrap

SENDER = "shellguard.audit.otlp.sender"
# No other variable reaches the SDK, so none can switch it off, load a plug-in, or name a proxy.
_PREFIX = "OTEL_EXPORTER_OTLP_"
_VARIABLES = ("OTEL_RESOURCE_ATTRIBUTES", "SSL_CERT_FILE", "HOME", "XDG_STATE_HOME", "LD_LIBRARY_PATH")


def start_sender(outbox: Outbox, environ: Mapping[str, str]) -> None:
    """Does not wait for it. Raises OSError."""
    if (lock := folders.lock(outbox.folder)) is None:
        return
    try:
        sender = [*bootstrap.launcher(), SENDER, outbox.folder, outbox.endpoint, str(lock)]
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *sender],  # so it is no child of ours, and may outlive us
            env={name: value for name, value in environ.items() if name.startswith(_PREFIX) or name in _VARIABLES},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
    finally:
        os.close(lock)

"""Sends the audit trail to an OpenTelemetry collector.

    a session, a hook, a container -> sink -> outbox, on disk -> sender, a process of its own -> collector

So nothing that a command waits for imports the SDK or touches the network, and records outlast both their writer and
a collector that is down. Only `collector.py` needs the extra `shellguard[otlp]`.
"""

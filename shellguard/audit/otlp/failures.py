"""Why records were not sent. The words are always our own, since a library's may quote a header."""

from importlib.util import find_spec

NO_SDK = "the OpenTelemetry SDK is missing or too old. Install shellguard[otlp]"


class NotSentError(Exception):
    """The records stay in the outbox."""


class UnavailableError(NotSentError):
    """The same request may succeed later."""


def has_sdk() -> bool:
    try:
        return find_spec("opentelemetry.exporter.otlp.proto.http.log_exporter") is not None
    except ImportError:
        return False

"""Sends a batch with OpenTelemetry's own exporter, which reads most of its variables itself."""

import math
import os
import pwd
import socket
import ssl
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import requests
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.util.re import parse_env_headers

from shellguard import __version__
from shellguard.audit.otlp.conventions import LogEvent
from shellguard.audit.otlp.failures import NotSentError, UnavailableError
from shellguard.audit.otlp.outbox import Batch

_LOGS_PATH = "/v1/logs"
_DEFAULT_SECONDS, _MIN_SECONDS, _MAX_SECONDS = 10, 1, 60
_FIXED_HEADERS = ("host", "content-type", "content-length", "content-encoding", "transfer-encoding")
_BAD_RECORDS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
_BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class _Session(requests.Session):
    """Keeps the latest outcome. The exporter tells only success from failure, and takes a redirect for success."""

    outcome: requests.Response | Exception | None = None

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        try:
            self.outcome = response = super().request(*arguments, **options)
        except Exception as error:
            self.outcome = error
            raise
        return response


class Collector:
    """For the sender's process only, since it takes the headers out of the environment."""

    def __init__(self, endpoint: str) -> None:
        self._session = _Session()
        self._session.trust_env = False  # no login from ~/.netrc, and no proxy from the system's settings
        self._timeout = timeout_seconds(_variable("TIMEOUT"))
        self._exporter = OTLPLogExporter(
            endpoint=endpoint.rstrip("/").removesuffix(_LOGS_PATH) + _LOGS_PATH,
            certificate_file=_variable("CERTIFICATE") or ssl.get_default_verify_paths().cafile,
            headers=_take_headers(),
            timeout=self._timeout,
            session=self._session,
        )
        self._resource = _resource()
        self._scope = InstrumentationScope("shellguard.audit", __version__)

    def send(self, batch: Batch) -> int:
        """Returns how many of its records will never be accepted. Raises NotSentError."""
        events = {uid: event for uid, line in batch.lines.items() if (event := LogEvent.of(line))}
        self._session.outcome = None
        self._exporter.export([self._record(uid, event) for uid, event in events.items()])
        return len(batch.lines) - self._accepted(len(events))

    def _record(self, uid: str, event: LogEvent) -> ReadableLogRecord:
        record = LogRecord(
            timestamp=event.time,
            event_name=event.name,
            severity_text=event.severity,
            severity_number=SeverityNumber[event.severity],
            body=event.body,
            attributes={**event.attributes, "log.record.uid": uid},
        )
        return ReadableLogRecord(record, self._resource, self._scope)

    def _accepted(self, count: int) -> int:
        match self._session.outcome:
            case None:  # the exporter could not encode them
                return 0
            case requests.Response(status_code=status) as response:
                if 200 <= status < 300:
                    return count - min(_rejected_in(response), count)
                if status in _BAD_RECORDS:
                    return 0
                kind = UnavailableError if status in _BUSY or status >= 500 else NotSentError
                raise kind(f"the collector answers with HTTP status {status}")
            case requests.exceptions.SSLError():
                raise NotSentError("TLS failed. Check the endpoint and OTEL_EXPORTER_OTLP_CERTIFICATE")
            case requests.Timeout():
                raise UnavailableError(f"the collector does not answer within {self._timeout:g} s")
            case requests.ConnectionError() | requests.exceptions.ChunkedEncodingError():
                raise UnavailableError("the collector cannot be reached")
            case error:
                raise NotSentError(
                    f"no request can be made ({type(error).__name__}). "
                    "Check the headers and the files that the OTEL_EXPORTER_OTLP_ variables name"
                )


def timeout_seconds(text: str) -> float:
    """The specification says milliseconds, and Python's SDK reads seconds. The size tells which was meant."""
    try:
        number = float(text)
    except ValueError:
        return _DEFAULT_SECONDS
    if math.isnan(number) or number < 0:
        return _DEFAULT_SECONDS
    seconds = number if number < 100 else number / 1000
    return min(max(seconds or _MAX_SECONDS, _MIN_SECONDS), _MAX_SECONDS)  # 0 stands for no limit


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_LOGS_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _take_headers() -> dict[str, str]:
    """Without those that would send the records to another site, or make them unreadable."""
    headers = parse_env_headers(_variable("HEADERS"), liberal=True)
    for name in ("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"):
        os.environ.pop(name, None)
    return {name: value for name, value in headers.items() if name not in _FIXED_HEADERS}


def _resource() -> Resource:
    """Ours win over OTEL_RESOURCE_ATTRIBUTES, since a team finds the records by them."""
    ours = {
        "service.name": "shellguard",
        "service.version": __version__,
        "host.name": socket.gethostname(),
        "user.id": str(os.getuid()),
    }
    with suppress(KeyError):
        ours["user.name"] = pwd.getpwuid(os.getuid()).pw_name
    return OTELResourceDetector().detect().merge(Resource(ours))


def _rejected_in(response: requests.Response) -> int:
    try:
        return max(ExportLogsServiceResponse.FromString(response.content).partial_success.rejected_log_records, 0)
    except DecodeError:
        return 0

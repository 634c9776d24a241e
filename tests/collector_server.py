"""An OTLP/HTTP receiver that decodes with the official protocol definitions: `collector_server.py FOLDER PORT [PEM]`.

Each request that it accepts becomes a line of FOLDER/PORT.jsonl. FOLDER/mode says how it answers: nothing for success,
a status, `partial`, or `hold`, which keeps the request waiting for as long as it says so, and touches FOLDER/held.
"""

import gzip
import json
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as service
from opentelemetry.proto.logs.v1.logs_pb2 import SeverityNumber

FOLDER, PORT = Path(sys.argv[1]), int(sys.argv[2])


def plain(value):
    match value.WhichOneof("value"):
        case "array_value":
            return [plain(each) for each in value.array_value.values]
        case "kvlist_value":
            return as_dict(value.kvlist_value.values)
        case kind:
            return kind and getattr(value, kind)


def as_dict(pairs):
    return {pair.key: plain(pair.value) for pair in pairs}


def records_of(body):
    return [
        {
            "resource": as_dict(by_resource.resource.attributes),
            "name": record.event_name,
            "time": record.time_unix_nano,
            "severity": SeverityNumber.Name(record.severity_number),
            "body": plain(record.body),
            "attributes": as_dict(record.attributes),
        }
        for by_resource in service.ExportLogsServiceRequest.FromString(body).resource_logs
        for by_scope in by_resource.scope_logs
        for record in by_scope.log_records
    ]


def mode():
    return (FOLDER / "mode").read_text()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        records = records_of(gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body)
        while (answer := mode()) == "hold":
            (FOLDER / "held").touch()
            time.sleep(0.05)
        status = int(answer) if answer.isdigit() else 200
        reply = service.ExportLogsServiceResponse()
        if answer == "partial":
            reply.partial_success.rejected_log_records = 1
        if status == 200:
            headers = {name.lower(): value for name, value in self.headers.items()}
            with open(FOLDER / f"{PORT}.jsonl", "a") as file:
                file.write(json.dumps({"path": self.path, "headers": headers, "records": records}) + "\n")
        self.send_response(status)
        self.send_header("content-type", "application/x-protobuf")
        self.send_header("content-length", str(reply.ByteSize()))
        self.end_headers()
        self.wfile.write(reply.SerializeToString())


server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
if sys.argv[3:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[3])
    server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()

"""A schema registry on loopback, with the two routes that the worker asks."""

import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro

PERSON = {"type": "record", "name": "Person", "fields": [{"name": "role", "type": "string"}]}
TICKET = {
    "type": "record",
    "name": "Ticket",
    "fields": [
        {"name": "vector", "type": {"type": "array", "items": "double"}},
        {"name": "tags", "type": ["null", {"type": "array", "items": "string"}]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "by", "type": "Person"},
    ],
}
_ROUTES = {
    "/schemas/ids/1": {
        "schema": json.dumps(TICKET),
        "references": [{"name": "Person", "subject": "a/person", "version": 2}],
    },
    "/subjects/a%2Fperson/versions/2": {"schema": json.dumps(PERSON)},
    "/schemas/ids/2": {"schema": '"string"'},
    "/schemas/ids/3": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/4": {"schema": "", "schemaType": "PROTOBUF"},
}


def framed(number, body):
    return b"\0" + number.to_bytes(4) + body


def avro(value):
    """A string, or a ticket."""
    named = {}
    fastavro.parse_schema(PERSON, named)
    number, schema = (2, "string") if isinstance(value, str) else (1, TICKET)
    fastavro.schemaless_writer(body := io.BytesIO(), fastavro.parse_schema(schema, named), value)
    return framed(number, body.getvalue())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, body = (200, _ROUTES[self.path]) if self.path in _ROUTES else (404, None)
        if self.headers.get("Authorization") != "Basic dXNlcjpodXNo":  # user:hush
            status = 401
        self.send_response(self.server.failing or status)
        self.end_headers()
        self.wfile.write(json.dumps(body or {"error_code": 40403}).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def running():
    """Set `failing` to a status to have every request fail."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.asked, server.failing = [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

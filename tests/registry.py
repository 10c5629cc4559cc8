"""A schema registry on loopback, with the routes that the worker asks."""

import base64
import io
import json
import re
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro
from google.protobuf.descriptor_pb2 import FileDescriptorProto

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
SLOPPY = {
    "type": "record",
    "name": "Sloppy",
    "fields": [
        {"name": "text", "type": "string", "default": None},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ],
}
GUID = uuid.UUID(int=7)
NOTE = FileDescriptorProto(name="note.proto", package="desk", syntax="proto3")
NOTE.message_type.add(name="Unused")
_FIELDS = NOTE.message_type.add(name="Note").field
_FIELDS.add(name="note_id", number=1, type="TYPE_INT32", label="LABEL_OPTIONAL")
_FIELDS.add(name="tags", number=2, type="TYPE_STRING", label="LABEL_REPEATED")
_ROUTES = {
    "/schemas/ids/1": {
        "schema": json.dumps(TICKET),
        "references": [{"name": "Person", "subject": "a/person", "version": 2}],
    },
    "/subjects/a%2Fperson/versions/2": {
        "schema": json.dumps(PERSON),
        **{"subject": "a/person", "version": 2, "id": 7},
    },
    "/schemas/ids/2": {"schema": '"string"'},
    "/schemas/ids/3": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/4": {"schema": "syntax = 'proto3';", "schemaType": "PROTOBUF"},
    "/schemas/ids/5": {
        "schema": '["null", "Person"]',
        "references": [{"name": "Person", "subject": "a/person", "version": 2}],
    },
    "/schemas/ids/6": {"schema": json.dumps(SLOPPY)},
    f"/schemas/guids/{GUID}": {"schema": '"string"'},
}


def framed(number, body):
    return b"\0" + number.to_bytes(4) + body


def avro(value):
    """Encode a string or a ticket."""
    named = {}
    fastavro.parse_schema(PERSON, named)
    number, schema = (2, "string") if isinstance(value, str) else (1, TICKET)
    fastavro.schemaless_writer(body := io.BytesIO(), fastavro.parse_schema(schema, named), value)
    return framed(number, body.getvalue())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.server.dropping and re.search(self.server.dropping, self.path):
            return
        path, _, query = self.path.partition("?")
        body = (_ROUTES | self.server.added).get(path)
        if "subjects" in path and "deleted=true" not in query.lower():  # it is soft-deleted
            body = None
        if path.endswith("/4") and "serialized" in query:
            body = body | {"schema": base64.b64encode(NOTE.SerializeToString()).decode()}
        status = 200 if body else 404
        if self.headers.get("Authorization") != "Basic dXNlcjpodXNo":  # user:hush
            status = 401
        self.send_response(self.server.failing or status)
        self.end_headers()
        self.wfile.write(json.dumps(body or {"error_code": 40403, "message": "not found"}).encode())

    def do_POST(self):
        """Register a schema."""
        self.server.asked.append(self.path)
        number = 100 + len(self.server.added)
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.added[f"/schemas/ids/{number}"] = {"schema": sent["schema"]}
        refusal = {"error_code": self.server.failing, "message": "incompatible"}
        self.send_response(self.server.failing or 200)
        self.end_headers()
        self.wfile.write(json.dumps(refusal if self.server.failing else {"id": number}).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def running():
    """Serve a registry. Set `failing` to a status to have every request fail.

    A request whose path matches the pattern `dropping` has its connection closed.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.asked, server.failing, server.added = [], None, {}
        server.dropping = None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

"""Messages in the wire format of a Confluent-style schema registry, as JSON."""

import io
import json
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from pydantic_core import to_json

from streamer.errors import RegistryDown, UserError
from streamer.settings.topics import FeedSettings
from topics.codec import Refused

_FRAMES = {0: 5, 1: 17}  # by its first byte, the length of a frame: it holds an id, or a GUID
_ANSWERS_WITHIN = 10
_SCHEMAS_KEPT = 1000
_MISSING_FOR = 1.0  # seconds, so that a flood of such messages is not a flood of questions
_CONFLICT = 409  # with the schemas that a subject has
_KINDS = {"AVRO": "Avro", "PROTOBUF": "Protobuf"}


def registry_for(settings: FeedSettings) -> "Registry | None":
    """Make a client of the registry that the settings name, if they name one."""
    url, auth = settings.schema_registry, settings.schema_registry_auth
    return Registry(url, auth.get_secret_value() if auth else None) if url else None


class Registry:
    """Reads Avro, Protobuf and JSON Schema, and writes Avro. It blocks: call it off the loop."""

    def __init__(self, url: str, auth: str | None) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
            from confluent_kafka.schema_registry.avro import AvroDeserializer
            from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
            from google.protobuf.empty_pb2 import Empty
        except ImportError:
            raise UserError(
                "SIN_SCHEMA_REGISTRY needs more packages: install this one with its extra, [avro]"
            ) from None
        options = {"timeout": _ANSWERS_WITHIN, "max.retries": 0, "cache.capacity": _SCHEMAS_KEPT}
        login = {"basic.auth.user.info": auth} if auth else {}
        self._url = url
        self._client: Any = _Client(SchemaRegistryClient({"url": url, **options, **login}), url)
        self._avro = AvroDeserializer(self._client)
        self._bare_avro = AvroDeserializer(_Bare(self._client))
        self._protobuf: Any = ProtobufDeserializer(Empty, None, self._client)
        self._protobuf_reader = lru_cache(_SCHEMAS_KEPT)(self._new_protobuf_reader)
        self._missed: tuple[bytes, float] = b"", 0.0

    def as_json(self, payload: bytes) -> bytes:
        """Decode a framed payload to JSON. One without the frame comes back as it is."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        if not payload or len(payload) < (size := _FRAMES.get(payload[0], len(payload) + 1)):
            return payload
        frame, kind = payload[:size], "data"
        name = frame[1:].hex() if payload[0] else int.from_bytes(frame[1:])
        missing = Refused(f"schema {name}: the registry does not have it")
        if (not payload[0] and frame[1] > 127) or self._is_missing(frame):  # an id has 31 bits
            raise missing
        try:
            if (kind := self._schema(frame, None).schema_type or "AVRO") == "JSON":
                return payload[size:]
            value = self._from_protobuf(payload) if kind == "PROTOBUF" else self._from_avro(payload)
            return to_json(value, bytes_mode="base64")
        except RegistryDown:
            raise
        except SchemaRegistryError as error:
            self._check_answer(error.http_status_code, error.error_code)
            self._missed = frame, time.monotonic()
            raise missing from None
        except Exception as error:  # the parsers raise whatever the wrong bytes lead to
            cause = type(error).__name__
            raise Refused(f"not {_KINDS.get(kind, kind)} of schema {name} ({cause})") from None

    def avro_writer(self, subject: str, schema: dict[str, Any]) -> Callable[[Any], bytes]:
        """Register a schema, and return a function that writes a framed value of it."""
        from confluent_kafka.schema_registry import Schema
        from confluent_kafka.schema_registry.error import SchemaRegistryError
        from fastavro import parse_schema, schemaless_writer

        try:
            number = self._client.register_schema(subject, Schema(json.dumps(schema), "AVRO"))
        except SchemaRegistryError as error:
            if error.http_status_code != _CONFLICT:
                self._check_answer(error.http_status_code, error.error_code)
            raise UserError(
                f"the schema registry refuses our schema for {subject}: {error.error_message}"
            ) from None
        frame, parsed = b"\0" + number.to_bytes(4), parse_schema(schema)

        def write(value: Any) -> bytes:
            schemaless_writer(body := io.BytesIO(), parsed, value)
            return frame + body.getvalue()

        return write

    def _is_missing(self, frame: bytes) -> bool:
        return frame == self._missed[0] and time.monotonic() - self._missed[1] < _MISSING_FOR

    def _check_answer(self, status: int, code: int) -> None:
        if status in (401, 403):
            raise UserError(
                f"the schema registry refused us ({status}): "
                "set SIN_SCHEMA_REGISTRY_AUTH to user:password"
            ) from None
        # A registry's own refusal has a code of five digits. Any other means a wrong address.
        if status not in (400, 404, 422) or code // 100 != status:
            raise RegistryDown(f"{self._url} answered {status}") from None

    def _schema(self, frame: bytes, form: str | None) -> Any:
        from confluent_kafka.schema_registry.serde import SchemaId

        (found := SchemaId("AVRO")).from_bytes(io.BytesIO(frame))
        if found.id is None:
            return self._client.get_schema_by_guid(str(found.guid), form)
        return self._client.get_schema(found.id, None, form)

    def _from_avro(self, payload: bytes) -> Any:
        """Decode Avro, if need be without the schema's defaults and logical types.

        A wrong default or logical type, in a field that nobody maps, must not lose a message.
        """
        try:
            return self._avro(payload)
        except RegistryDown:
            raise
        except Exception:
            return self._bare_avro(payload)

    def _from_protobuf(self, payload: bytes) -> Any:
        from confluent_kafka.schema_registry.serde import SchemaId
        from google.protobuf.json_format import MessageToDict

        start = SchemaId("PROTOBUF").from_bytes(io.BytesIO(payload)).tell()
        message = self._protobuf_reader(payload[:start])(payload)
        return MessageToDict(
            message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )

    def _new_protobuf_reader(self, frame: bytes) -> Callable[[bytes], Any]:
        """Make a deserialiser for one message type. The library has no public way to do so."""
        from confluent_kafka.schema_registry import SchemaRegistryClient
        from confluent_kafka.schema_registry.serde import SchemaId
        from google.protobuf.message_factory import GetMessageClass

        (found := SchemaId("PROTOBUF")).from_bytes(io.BytesIO(frame))
        # Its client keeps a schema in the form that was first asked for, which was not this one.
        reader = self._protobuf
        reader._registry = _Client(SchemaRegistryClient(self._client.config()), self._url)
        file, pool = reader._get_parsed_schema(reader._get_writer_schema(found, None, "serialized"))
        kind = reader._get_message_desc(pool, pool.FindFileByName(file.name), found.message_indexes)
        return type(reader)(GetMessageClass(kind))


class _Client:
    """A registry's client that raises `RegistryDown` if no registry answers.

    The deserialisers call it in mid-message, where its errors could not be told from a parser's.
    """

    def __init__(self, client: Any, url: str) -> None:
        self._client, self._url = client, url

    def __getattr__(self, name: str) -> Any:
        return partial(self._ask, getattr(self._client, name))

    def _ask(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        try:
            return method(*arguments, **options)
        except SchemaRegistryError:
            raise
        except Exception as error:
            raise RegistryDown(f"{self._url}: {type(error).__name__}: {error}") from None


class _Bare:
    """A registry's client that gives Avro schemas without their defaults and logical types."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._client, name)
        return lambda *arguments: self._bared(method(*arguments))

    def _bared(self, found: Any) -> Any:
        from attrs import evolve

        if hasattr(found, "schema_str"):
            return evolve(found, schema_str=_bare_schema(found.schema_str))
        return (
            evolve(found, schema=self._bared(found.schema)) if hasattr(found, "schema") else found
        )


@lru_cache(_SCHEMAS_KEPT)
def _bare_schema(schema: str) -> str:
    def bare(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: x for name, x in fields.items() if name not in ("default", "logicalType")}

    return json.dumps(json.loads(schema, object_hook=bare))

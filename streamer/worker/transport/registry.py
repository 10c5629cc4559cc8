"""Messages in the wire format of a Confluent-style schema registry, as JSON."""

import base64
import functools
import http.client
import io
import json
import re
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from pydantic_core import to_json

from streamer.errors import UserError
from topics.codec import Refused

_NOT_REGISTERED = re.compile(rb'"error_code"\s*:\s*404\d\d')
_HEADER = 5  # a zero, and the schema's id
_ANSWERS_WITHIN = 10
_SCHEMAS_KEPT = 1000


class RegistryDown(Exception):
    """The messages are not at fault, so they must wait and not become dead letters."""


class Registry:
    """Reads Avro, and JSON that is framed in the same way. It blocks: call it off the loop."""

    def __init__(self, url: str, auth: str | None) -> None:
        try:
            import fastavro
        except ImportError:
            raise UserError(
                "SIN_SCHEMA_REGISTRY needs fastavro: install this package with its extra, [avro]"
            ) from None
        self._avro = fastavro
        self._url = url.rstrip("/")
        self._auth = auth and f"Basic {base64.b64encode(auth.encode()).decode()}"
        self._reader = functools.lru_cache(_SCHEMAS_KEPT)(self._load)

    def as_json(self, payload: bytes) -> bytes:
        """A payload without the frame comes back as it is."""
        if len(payload) < _HEADER or payload[0]:
            return payload
        number = int.from_bytes(payload[1:_HEADER])
        reader = self._reader(number)
        if isinstance(reader, str):
            raise Refused(f"schema {number}: {reader}")
        try:
            return reader(payload[_HEADER:])
        except Exception as error:  # fastavro raises whatever the wrong bytes lead to
            raise Refused(f"not Avro of schema {number} ({type(error).__name__})") from None

    def _load(self, number: int) -> Callable[[bytes], bytes] | str:
        """The way from a body to JSON, or why there is none."""
        if (found := self._get(f"schemas/ids/{number}")) is None:
            return "the registry does not have it"
        if (kind := found.get("schemaType", "AVRO")) != "AVRO":
            return bytes if kind == "JSON" else f"it is {kind}, and only Avro and JSON are read"
        try:
            schema = self._parsed(found, {}, set())
        except (self._avro.schema.SchemaParseException, ValueError, LookupError) as error:
            return f"it cannot be parsed ({error})"
        read = self._avro.schemaless_reader
        return lambda body: to_json(read(io.BytesIO(body), schema), bytes_mode="base64")

    def _parsed(self, found: dict[str, Any], named: dict[str, Any], seen: set[str]) -> Any:
        for each in found.get("references") or ():
            path = f"subjects/{quote(each['subject'], safe='')}/versions/{int(each['version'])}"
            if path not in seen:
                seen.add(path)
                self._parsed(self._get(path) or {}, named, seen)
        return self._avro.parse_schema(json.loads(found["schema"]), named)

    def _get(self, path: str) -> dict[str, Any] | None:
        request = urllib.request.Request(f"{self._url}/{path}")
        if self._auth:
            request.add_unredirected_header("Authorization", self._auth)
        try:
            with urllib.request.urlopen(request, timeout=_ANSWERS_WITHIN) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code in (401, 403):
                raise UserError(
                    f"the schema registry refused us ({error.code}): "
                    "set SIN_SCHEMA_REGISTRY_AUTH to user:password"
                ) from None
            # A registry's own 404 has a code of five digits. Any other means a wrong address.
            if error.code == 404 and _NOT_REGISTERED.search(error.read(1000)):
                return None
            raise RegistryDown(f"{self._url} answered {error.code}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise RegistryDown(f"{self._url}: {error}") from None

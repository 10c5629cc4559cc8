"""Reading input that anyone may have written, and saying what is wrong with it."""

import base64
import hashlib
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

from msgspec import DecodeError, Raw
from msgspec.json import Decoder
from pydantic import ValidationError

from topics import limits
from topics.messages import Annotation, DeadLetter, Item, Message

M = TypeVar("M", bound=Message)
T = TypeVar("T")

# A header of a record that is sent again: the time of the original, in epoch milliseconds.
TIME_HEADER = "sin-time"
# A header of such a record: the user's topic that it came from, whose format it has.
FEED_HEADER = "sin-feed"

BOM = b"\xef\xbb\xbf"
_ARRAY = re.compile(rb"[ \t\r\n]*\[")
_SPACE = re.compile(r"[ \t\r\n]*")
# Only finds where an element ends, so it accepts all that it can.
_SCANNER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)

_STRICT = Decoder(list[Raw])


class Refused(ValueError):
    """Input that cannot be used. The message is the dead letter's reason."""


class Origin(NamedTuple):
    """Where a record lies in Kafka."""

    topic: str
    partition: int
    offset: int


@cache
def partition_hash(topic: str, partition: int, identity: str | None = None) -> int:
    """Hash a topic and partition into a small number, to be stored beside an offset.

    With the topic's `identity`, one that is made again gets other numbers.
    """
    return zlib.crc32(f"{topic}/{partition}{identity or ''}".encode())


def key_text(key: bytes | None) -> str:
    """Decode a record's key, whatever bytes it holds."""
    return (key or b"").decode(errors="replace")


def split_items(payload: bytes) -> list[tuple[int | None, bytes]]:
    """List the bytes of each item in a message, with its index if the message is an array."""
    return list(each_item(payload))


def each_item(payload: bytes) -> Iterable[tuple[int | None, bytes]]:
    """Iterate over what `split_items` lists. A bad message is refused before any item."""
    check_size(payload, limits.MAX_MESSAGE_BYTES)
    body = payload.removeprefix(BOM)
    if not (opening := _ARRAY.match(body)):
        return [(None, payload)]
    with suppress(DecodeError, RecursionError):  # strict JSON, which is many times quicker to split
        return enumerate(map(bytes, _STRICT.decode(body)))
    text = body[opening.end() :].decode(errors="surrogateescape")
    try:
        elements = list(_elements(text))
    except RecursionError:
        raise Refused("invalid JSON: nested too deeply") from None
    except json.JSONDecodeError as error:
        raise Refused(f"invalid JSON: {error.msg.lower()} at character {error.pos + 1}") from None
    return enumerate(element.encode(errors="surrogateescape") for element in elements)


def _elements(text: str) -> Iterator[str]:
    """Yield the source of each element. `text` is what follows an array's opening bracket."""

    def skip_space(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    position = skip_space(0)
    more = not text.startswith("]", position)
    while more:
        end = _SCANNER.raw_decode(text, position)[1]
        yield text[position:end]
        position = skip_space(end)
        if more := text.startswith(",", position):
            position = skip_space(position + 1)
    if text[position:].rstrip(" \t\r\n") != "]":
        raise json.JSONDecodeError("expecting ',' or the end of the array", text, position)


def decode_item(payload: bytes) -> Item:
    """Validate one item, or raise `Refused`."""
    return _decode(Item, payload)


def decode_annotation(payload: bytes) -> Annotation:
    """Validate one annotation, or raise `Refused`."""
    check_size(payload, limits.MAX_ANNOTATION_BYTES)
    return _decode(Annotation, payload)


def check_size(payload: bytes, limit: int) -> None:
    """Raise `Refused` if the payload takes more than `limit` bytes."""
    if len(payload) > limit:
        raise Refused(f"the message takes {len(payload)} bytes; the limit is {limit}")


def _decode(kind: type[M], payload: bytes) -> M:
    try:
        return kind.model_validate_json(payload.removeprefix(BOM))
    except ValidationError as error:
        raise Refused(explain(error)) from None


def decode_records(
    records: Iterable[Any],
    decode: Callable[[bytes], T],
    on_foreign: Callable[[Any], None] = lambda record: None,
) -> Iterator[tuple[Any, T | None]]:
    """Yield each record with its decoded value, which is None for a tombstone.

    A record that is not in our format goes to `on_foreign`, and is skipped.
    """
    for record in records:
        try:
            value = None if record.value is None else decode(record.value)
        except ValidationError:
            on_foreign(record)
        else:
            yield record, value


def explain(error: ValidationError) -> str:
    """Word a validation's first problem as `field: what is wrong`."""
    first = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(str(part) for part in first["loc"] if part not in ("dense", "sparse"))
    problem = first["msg"].removeprefix("Value error, ")
    problem = problem[0].lower() + problem[1:]
    return f"{place}: {problem}" if place else problem


def dead_letter(origin: Origin, reason: str, payload: bytes, **facts: Any) -> DeadLetter:
    """Make a dead letter. Of a very large payload it keeps the start and a hash."""
    whole = len(payload) <= limits.MAX_DEAD_PAYLOAD_BYTES
    kept = payload if whole else payload[: limits.DEAD_PREFIX_BYTES]
    return DeadLetter(
        **origin._asdict(),
        reason=reason[: limits.MAX_REASON_CHARS],
        payload_b64=base64.b64encode(kept).decode(),
        **facts,
        truncated=None if whole else True,
        sha256=None if whole else hashlib.sha256(payload).hexdigest(),
    )

"""Sorting input records into what the model can use and dead letters."""

import base64
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Protocol

from pydantic import TypeAdapter

import sin.content
from sin.errors import ContentError
from streamer.inputs.feeds import Feeds
from topics.codec import (
    FEED_HEADER,
    TIME_HEADER,
    Origin,
    Refused,
    check_size,
    dead_letter,
    each_item,
    key_text,
)
from topics.limits import (
    MAX_DEAD_KEY_BYTES,
    MAX_DEAD_PAYLOAD_BYTES,
    MAX_MESSAGE_BYTES,
)
from topics.messages import Content, DeadLetter, Id
from topics.paths import KEY, find
from topics.plain import PlainContent

if TYPE_CHECKING:
    from sin.model import Model

NO_FEEDS = Feeds()
_ID = TypeAdapter(Id)
_LONGEST_TOPIC = 249
_VECTOR = re.compile(rb"(?:\s*+\[)++\s*+-?\d[\d\s,.eE+\-\[\]]*+")
_MOST_LETTERS = 200  # for one message. Further bad elements are refused together
# What any good element holds, in our format and in a user's. A backslash may spell a name.
_NAMES_AN_ID, _MAPPABLE = re.compile(rb'"id"|\\'), re.compile(rb'"\s*:')
_SCHEMA_HEADERS = "__key_schema_id", "__value_schema_id"


class Incoming(Protocol):
    """A consumed Kafka record. One without a value is a tombstone."""

    topic: str
    partition: int
    offset: int
    timestamp: int | None
    headers: Sequence[tuple[str, bytes | None]]
    key: bytes | None
    value: bytes | None


def model_input(content: Content | PlainContent, model: "Model") -> sin.content.Content:
    """Return the text or the features, whichever the model reads, or else whichever there is."""
    features = content.features
    if features is None or (content.text is not None and model.config.features is None):
        return content.text or ""
    if isinstance(features, list):
        return features
    return sin.content.Sparse(features.indices, features.values)


def check_readable(content: Content | PlainContent, model: "Model", place: str = "") -> None:
    """Raise `Refused` if the model cannot read the content. `place` prefixes the reason."""
    try:
        model.encoder.check(model_input(content, model))
    except ContentError as error:
        raise Refused(f"{place}{error}") from None


def each_message(
    record: Incoming,
    kind: str,
    foreign: Collection[str],
    feeds: Feeds,
    take: Callable[[Incoming, str | None, bytes], None],
) -> list[DeadLetter]:
    """Call `take` with each message in a record, and return dead letters for those refused.

    `take` gets the record, the user's topic whose format it is in (or None), and the message.
    """
    if record.value is None:
        return []
    if feed := feed_of(record, foreign):
        record = _with_schema_ids(record)
    whole = body = record.value or b""

    def refused(
        reason: Refused, payload: bytes, index: int | None = None, message: bytes = b""
    ) -> DeadLetter:
        key = record.key if feed and len(record.key or b"") <= MAX_DEAD_KEY_BYTES else None
        facts = {
            "kind": kind,
            "item_id": _id_in(message, record.key, kind, feeds if feed else NO_FEEDS),
            "feed": feed,
            "key_b64": base64.b64encode(key).decode() if key else None,
        }
        origin = origin_of(record)
        return dead_letter(origin, str(reason), payload, index=index, ts=time_of(record), **facts)

    try:
        if feed:
            check_size(whole, MAX_MESSAGE_BYTES)
        body = feeds.as_json(whole) if feed else whole
        if _VECTOR.fullmatch(body):
            raise Refused('an array of numbers is no item: send {"id": ..., "features": [...]}')
        elements = each_item(body) if feed or kind == "item" else [(None, body)]
    except Refused as reason:
        return [refused(reason, whole, message=body)]
    dead: list[DeadLetter] = []
    could_be_good = (_MAPPABLE if feed else _NAMES_AN_ID).search

    def further() -> Iterator[bytes]:
        """The bad elements that get no letter of their own."""
        for index, payload in elements:
            if (flooded := len(dead) == _MOST_LETTERS) and not could_be_good(payload):
                yield payload
                continue
            try:
                take(record, feed, payload)
            except Refused as reason:
                if flooded:
                    yield payload
                else:
                    dead.append(
                        refused(reason, whole if index is None else payload, index, payload)
                    )

    flood = Refused(f"these elements are bad too, after {_MOST_LETTERS} others of their message")
    last = [refused(flood, rest) for rest in _as_arrays(further())]
    return dead + last


def _id_in(message: bytes, key: bytes | None, kind: str, feeds: Feeds) -> str | None:
    """Return the id of a refused message's item, or None if it cannot be read."""
    side = f"{kind}s"
    path, form = getattr(feeds.settings, f"{side}_id"), getattr(feeds.settings, f"{side}_key")
    try:
        document = feeds.document(b"{}" if path.startswith(KEY) else message, key, form)
        (found,) = find(document, path) or [None]
        return _ID.validate_python(found)
    except ValueError:
        return None


def _as_arrays(elements: Iterable[bytes]) -> Iterator[bytes]:
    """Join elements into JSON arrays that each fit a dead letter, unless one alone is too large."""
    held = bytearray()
    for element in elements:
        if held and len(held) + len(element) + 2 > MAX_DEAD_PAYLOAD_BYTES:
            yield b"[%b]" % bytes(held[:-1])
            held.clear()
        held += element
        held += b","
    if held:
        yield b"[%b]" % bytes(held[:-1])


def _with_schema_ids(record: Incoming) -> Incoming:
    """Move schema ids from the headers to the front of the key and the value."""
    key, value = (_header(record, name) for name in _SCHEMA_HEADERS)
    if not (key or value):
        return record
    framed = SimpleNamespace(**{name: getattr(record, name) for name in Incoming.__annotations__})
    framed.key, framed.value = (
        record.key and (key or b"") + record.key,
        (value or b"") + framed.value,
    )
    return framed


def feed_of(record: Incoming, foreign: Collection[str]) -> str | None:
    """Return the user's topic whose format this record is in, or None if it is in ours."""
    if resent_from := _header(record, FEED_HEADER):
        return key_text(resent_from[:_LONGEST_TOPIC])
    return record.topic if record.topic in foreign else None


def origin_of(record: Incoming) -> Origin:
    return Origin(record.topic, record.partition, record.offset)


def _header(record: Incoming, name: str) -> bytes | None:
    return dict(record.headers).get(name) if record.headers else None


def time_of(record: Incoming) -> int:
    """Return a record's time in milliseconds: that of our header, or else Kafka's."""
    first = _header(record, TIME_HEADER)
    return (
        int(first)
        if first and first.isdigit() and len(first) < 15
        else max(record.timestamp or 0, 0)
    )

"""Sorting input records into what the model can use and dead letters."""

import base64
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pydantic import TypeAdapter, ValidationError

import sin.content
from sin.errors import ContentError
from streamer import metrics
from streamer.clock import now_ms
from streamer.core.feeds import Feeds
from topics.codec import (
    FEED_HEADER,
    TIME_HEADER,
    Origin,
    Refused,
    check_size,
    dead_letter,
    decode_annotation,
    decode_item,
    each_item,
    explain,
    key_text,
    place_of,
)
from topics.fields import EpochMs
from topics.limits import (
    MAX_ANNOTATION_BYTES,
    MAX_DEAD_KEY_BYTES,
    MAX_DEAD_PAYLOAD_BYTES,
    MAX_MESSAGE_BYTES,
)
from topics.messages import Content, DeadLetter
from topics.plain import PlainContent, PlainEntry, PlainItem, decode_items, encode, plain
from topics.records import JoinAnnotation

if TYPE_CHECKING:
    from sin.model import Model

_NO_FEEDS = Feeds()
_EPOCH_MS = TypeAdapter(EpochMs)
_LONGEST_TOPIC = 249
_VECTOR = re.compile(rb"(?:\s*+\[)++\s*+-?\d[\d\s,.eE+\-\[\]]*+")
_MOST_AHEAD_MS = 300_000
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


class Arrival(NamedTuple):
    item: PlainItem
    ts: int
    offset: int

    @property
    def place(self) -> int | None:
        """Of its partition. It is no field, since programs unpack the three above."""
        return None

    def for_join(self) -> tuple[str, bytes]:
        item, ts, offset = self
        return item.id, encode(
            PlainEntry(PlainContent(item.text, item.features), ts, offset, item.id, self.place)
        )


@cache
def _arrival_from(topic: str, partition: int) -> type[Arrival]:
    return type("Arrival", (Arrival,), {"__slots__": (), "place": place_of(topic, partition)})


def model_input(content: Content | PlainContent, model: "Model") -> sin.content.Content:
    """The part of the content that the model reads; failing that, the part that there is."""
    features = content.features
    if features is None or (content.text is not None and model.config.features is None):
        return content.text or ""
    if isinstance(features, list):
        return features
    return sin.content.Sparse(features.indices, features.values)


def check_readable(content: Content | PlainContent, model: "Model", place: str = "") -> None:
    try:
        model.encoder.check(model_input(content, model))
    except ContentError as error:
        raise Refused(f"{place}{error}") from None


def read_items(
    records: Iterable[Incoming], model: "Model", feeds: Feeds = _NO_FEEDS
) -> tuple[list[Arrival], list[DeadLetter]]:
    arrivals: list[Arrival] = []
    dead: list[DeadLetter] = []

    def take(record: Incoming, feed: str | None, payload: bytes) -> None:
        ts = None
        if feed:
            if not (mapped := feeds.item(feed, payload, record.key)):
                return
            payload, ts = mapped[0], _epoch_ms(mapped[1], feeds.settings.items_time)
        # Tried first here too, so that an item's fate never depends on its neighbours.
        (item,) = (payload.startswith(b"{") and decode_items(payload)) or [
            plain(decode_item(payload))
        ]
        check_readable(item, model)
        arrival = _arrival_from(record.topic, record.partition)
        arrivals.append(arrival(item, _time(record) if ts is None else ts, record.offset))

    foreign = feeds.settings.items_from
    for record in records:
        is_ours = _feed(record, foreign) is None if record.headers else record.topic not in foreign
        if is_ours and (items := _if_all_usable(record.value, model)):
            ts, arrival = _time(record), _arrival_from(record.topic, record.partition)
            for item in items:
                arrivals.append(arrival(item, ts, record.offset))
        else:
            dead += _read(record, "item", foreign, feeds, take)
    return arrivals, dead


def _if_all_usable(payload: bytes | None, model: "Model") -> list[PlainItem] | None:
    """The usual case, which needs neither the bytes of each item nor a reason."""
    items = decode_items(payload) if payload else None
    try:
        for item in items or ():
            model.encoder.check(model_input(item, model))
    except ContentError:
        return None
    return items


def read_annotations(
    records: Iterable[Incoming], model: "Model", feeds: Feeds = _NO_FEEDS
) -> tuple[list[tuple[str, JoinAnnotation]], list[DeadLetter]]:
    entries: list[tuple[str, JoinAnnotation]] = []
    dead: list[DeadLetter] = []

    def take(record: Incoming, feed: str | None, payload: bytes) -> None:
        ours = feeds.annotation(feed, payload, record.key) if feed else payload
        annotation = None if ours is None else decode_annotation(ours)
        if not (ours and annotation and (heeded := feeds.heeded(annotation))):
            return metrics.annotations_ignored.inc()
        if heeded.item:
            check_readable(heeded.item, model, "item.")
        if heeded is not annotation:
            check_size(ours := heeded.encode(), MAX_ANNOTATION_BYTES)
        ts = _time(record) if heeded.ts is None else heeded.ts
        if heeded.ts and (ahead := ts - max(now_ms(), record.timestamp or 0)) > _MOST_AHEAD_MS:
            raise Refused(
                f"ts: lies {ahead // 60_000:,} minutes in the future, where no correction could "
                "overrule it; give it in UTC, or with its zone"
            )
        entry = JoinAnnotation(payload=ours.decode(), ts=ts, origin=_origin(record))
        entries.append((heeded.item_id, entry))

    for record in records:
        dead += _read(record, "annotation", feeds.settings.annotations_from, feeds, take)
    return entries, dead


def _read(
    record: Incoming,
    kind: str,
    foreign: Collection[str],
    feeds: Feeds,
    take: Callable[[Incoming, str | None, bytes], None],
) -> list[DeadLetter]:
    """Gives `take` each message in a record, and the user's topic whose format it is in, if any."""
    if record.value is None:
        return []
    if feed := _feed(record, foreign):
        record = _with_schema_ids(record)
    whole = record.value or b""

    def refused(reason: Refused, payload: bytes, index: int | None = None) -> DeadLetter:
        key = record.key if feed and len(record.key or b"") <= MAX_DEAD_KEY_BYTES else None
        facts = {
            "kind": kind,
            "feed": feed,
            "key_b64": base64.b64encode(key).decode() if key else None,
        }
        origin = _origin(record)
        return dead_letter(origin, str(reason), payload, index=index, ts=_time(record), **facts)

    try:
        if feed:
            check_size(whole, MAX_MESSAGE_BYTES)
        body = feeds.as_json(whole) if feed else whole
        if _VECTOR.fullmatch(body):
            raise Refused('an array of numbers is no item: send {"id": ..., "features": [...]}')
        elements = each_item(body) if feed or kind == "item" else [(None, body)]
    except Refused as reason:
        return [refused(reason, whole)]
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
                    dead.append(refused(reason, whole if index is None else payload, index))

    flood = Refused(f"these elements are bad too, after {_MOST_LETTERS} others of their message")
    last = [refused(flood, rest) for rest in _as_arrays(further())]
    return dead + last


def _as_arrays(elements: Iterable[bytes]) -> Iterator[bytes]:
    """Each fits a dead letter whole, unless one element is too large for that."""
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
    """A schema's id that came in a header goes before the bytes, where it otherwise is."""
    key, value = (_header(record, name) for name in _SCHEMA_HEADERS)
    if not (key or value):
        return record
    framed = SimpleNamespace(**{name: getattr(record, name) for name in Incoming.__annotations__})
    framed.key, framed.value = (
        record.key and (key or b"") + record.key,
        (value or b"") + framed.value,
    )
    return framed


def _feed(record: Incoming, foreign: Collection[str]) -> str | None:
    if resent_from := _header(record, FEED_HEADER):
        return key_text(resent_from[:_LONGEST_TOPIC])
    return record.topic if record.topic in foreign else None


def _epoch_ms(value: object, path: str | None) -> int | None:
    try:
        return None if value is None else _EPOCH_MS.validate_python(value)
    except ValidationError as error:
        raise Refused(f"{path}: {explain(error)}") from None


def _origin(record: Incoming) -> Origin:
    return Origin(record.topic, record.partition, record.offset)


def _header(record: Incoming, name: str) -> bytes | None:
    return dict(record.headers).get(name) if record.headers else None


def _time(record: Incoming) -> int:
    first = _header(record, TIME_HEADER)
    return (
        int(first)
        if first and first.isdigit() and len(first) < 15
        else max(record.timestamp or 0, 0)
    )

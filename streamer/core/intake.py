"""Sorting input records into what the model can use and dead letters."""

import base64
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pydantic import TypeAdapter, ValidationError

import sin.content
from sin.errors import ContentError
from streamer import metrics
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
    explain,
    key_text,
    split_items,
)
from topics.fields import EpochMs
from topics.limits import MAX_ANNOTATION_BYTES, MAX_DEAD_KEY_BYTES, MAX_MESSAGE_BYTES
from topics.messages import Content, DeadLetter
from topics.plain import PlainContent, PlainItem, decode_items, encode, plain
from topics.records import JoinAnnotation

if TYPE_CHECKING:
    from sin.model import Model

_NO_FEEDS = Feeds()
_EPOCH_MS = TypeAdapter(EpochMs)
_LONGEST_TOPIC = 249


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

    def for_join(self) -> tuple[str, bytes]:
        item, ts, offset = self
        content = PlainContent(item.text, item.features)
        return item.id, encode({"content": content, "ts": ts, "offset": offset, "id": item.id})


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
        arrivals.append(Arrival(item, _time(record) if ts is None else ts, record.offset))

    foreign = feeds.settings.items_from
    for record in records:
        if _feed(record, foreign) is None and (items := _if_all_usable(record.value, model)):
            ts = _time(record)
            arrivals += [Arrival(item, ts, record.offset) for item in items]
        else:
            dead += _read(record, "item", foreign, feeds, take)
    return arrivals, dead


def _if_all_usable(payload: bytes | None, model: "Model") -> list[PlainItem] | None:
    """The usual case, which needs neither the bytes of each item nor a reason."""
    items = decode_items(payload) if payload else None
    try:
        for item in items or ():
            check_readable(item, model)
    except Refused:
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
    feed = _feed(record, foreign)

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
            check_size(record.value, MAX_MESSAGE_BYTES)
        body = feeds.as_json(record.value) if feed else record.value
        elements = split_items(body) if feed or kind == "item" else [(None, body)]
    except Refused as reason:
        return [refused(reason, record.value)]
    dead = []
    for index, payload in elements:
        try:
            take(record, feed, payload)
        except Refused as reason:
            dead.append(refused(reason, record.value if index is None else payload, index))
    return dead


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

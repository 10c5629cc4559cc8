"""Sorting input records into what the model can use and dead letters."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import sin.content
from sin.errors import ContentError
from topics.codec import (
    TIME_HEADER,
    Origin,
    Refused,
    dead_letter,
    decode_annotation,
    decode_item,
    split_items,
)
from topics.messages import Annotation, Content, DeadLetter, Item, SparseFeatures
from topics.records import JoinAnnotation, JoinItem

if TYPE_CHECKING:
    from sin.model import Model


class Incoming(Protocol):
    """A consumed Kafka record. One without a value is a tombstone."""

    topic: str
    partition: int
    offset: int
    timestamp: int | None
    headers: Sequence[tuple[str, bytes | None]]
    value: bytes | None


class Arrival(NamedTuple):
    item: Item
    ts: int
    offset: int

    def for_join(self) -> tuple[str, JoinItem]:
        item = self.item
        return item.id, JoinItem(id=item.id, content=item.content(), ts=self.ts, offset=self.offset)


def model_input(content: Content, model: "Model") -> sin.content.Content:
    """The part of the content that the model reads; failing that, the part that there is."""
    features = content.features
    if features is None or (content.text is not None and model.config.features is None):
        return content.text or ""
    if isinstance(features, SparseFeatures):
        return sin.content.Sparse(features.indices, features.values)
    return features


def check_readable(content: Content, model: "Model", place: str = "") -> None:
    try:
        model.encoder.check(model_input(content, model))
    except ContentError as error:
        raise Refused(f"{place}{error}") from None


def accept_annotation(payload: bytes, model: "Model") -> Annotation:
    annotation = decode_annotation(payload)
    if annotation.item:
        check_readable(annotation.item, model, "item.")
    return annotation


def read_items(
    records: Iterable[Incoming], model: "Model"
) -> tuple[list[Arrival], list[DeadLetter]]:
    arrivals, dead = [], []
    for record in records:
        if record.value is None:
            continue
        try:
            elements = split_items(record.value)
        except Refused as reason:
            dead.append(_refused(record, reason, record.value))
            continue
        for index, payload in elements:
            try:
                item = decode_item(payload)
                check_readable(item, model)
            except Refused as reason:
                dead.append(_refused(record, reason, payload, index))
            else:
                arrivals.append(Arrival(item, _time(record), record.offset))
    return arrivals, dead


def read_annotations(
    records: Iterable[Incoming], model: "Model"
) -> tuple[list[tuple[str, JoinAnnotation]], list[DeadLetter]]:
    entries, dead = [], []
    for record in records:
        if record.value is None:
            continue
        try:
            annotation = accept_annotation(record.value, model)
        except Refused as reason:
            dead.append(_refused(record, reason, record.value))
            continue
        ts = _time(record) if annotation.ts is None else annotation.ts
        entry = JoinAnnotation(payload=record.value.decode(), ts=ts, origin=_origin(record))
        entries.append((annotation.item_id, entry))
    return entries, dead


def _refused(
    record: Incoming, reason: Refused, payload: bytes, index: int | None = None
) -> DeadLetter:
    return dead_letter(_origin(record), str(reason), payload, index, _time(record))


def _origin(record: Incoming) -> Origin:
    return Origin(record.topic, record.partition, record.offset)


def _time(record: Incoming) -> int:
    for name, value in record.headers:
        if name == TIME_HEADER and value and value.isdigit() and len(value) < 15:
            return int(value)
    return max(record.timestamp or 0, 0)

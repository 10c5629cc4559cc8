"""Decoding the records of `items`."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from pydantic import TypeAdapter, ValidationError

from sin.errors import ContentError
from streamer.inputs.decoding import (
    NO_FEEDS,
    Incoming,
    check_readable,
    each_message,
    feed_of,
    model_input,
    time_of,
)
from streamer.inputs.feeds import Feeds
from topics.codec import Refused, decode_item, explain, partition_hash
from topics.messages import DeadLetter, EpochMs
from topics.plain import PlainContent, PlainEntry, PlainItem, decode_items, encode, plain

if TYPE_CHECKING:
    from sin.model import Model

_EPOCH_MS = TypeAdapter(EpochMs)


class Arrival(NamedTuple):
    """An item, with its time and its position in Kafka."""

    item: PlainItem
    ts: int
    offset: int
    place: int  # its `partition_hash`

    def for_join(self) -> tuple[str, bytes]:
        """Return the item's id and its encoded entry for the join topic."""
        item, ts, offset, place = self
        content = PlainContent(item.text, item.features)
        return item.id, encode(PlainEntry(content, ts, offset, item.id, place))


def read_items(
    records: Iterable[Incoming],
    model: "Model",
    feeds: Feeds = NO_FEEDS,
    identities: Mapping[str, str | None] = {},
    deleted: dict[str, int] | None = None,
) -> tuple[list[Arrival], list[DeadLetter]]:
    """Decode records into the items that the model can read, and dead letters for the rest.

    `deleted` is given the id and the offset of each row whose last event here is its deletion.
    """
    arrivals: list[Arrival] = []
    dead: list[DeadLetter] = []
    foreign = feeds.settings.items_from
    for record in records:
        place = partition_hash(record.topic, record.partition, identities.get(record.topic))
        is_ours = (
            feed_of(record, foreign) is None if record.headers else record.topic not in foreign
        )
        if is_ours and (items := _if_all_usable(record.value, model)):
            ts = time_of(record)
            for item in items:
                arrivals.append(Arrival(item, ts, record.offset, place))
        else:
            take = partial(_take_item, arrivals, deleted, model, feeds, place)
            dead += each_message(record, "item", foreign, feeds, take)
    return arrivals, dead


def _take_item(
    arrivals: list[Arrival],
    deleted: dict[str, int] | None,
    model: "Model",
    feeds: Feeds,
    place: int,
    record: Incoming,
    feed: str | None,
    payload: bytes,
) -> None:
    """Decode one message of a record into `arrivals`, or raise `Refused`."""
    ts = None
    if feed:
        if not (mapped := feeds.item(feed, payload, record.key)):
            if deleted is not None and (item_id := feeds.deleted_id(payload, record.key)):
                deleted[item_id] = record.offset
            return
        payload, ts = mapped[0], _epoch_ms(mapped[1], feeds.settings.items_time)
    # The fast decoder goes first here too, so that an item's fate never depends on its neighbours.
    (item,) = (payload.startswith(b"{") and decode_items(payload)) or [plain(decode_item(payload))]
    check_readable(item, model)
    if deleted:
        deleted.pop(item.id, None)
    arrivals.append(Arrival(item, time_of(record) if ts is None else ts, record.offset, place))


def _if_all_usable(payload: bytes | None, model: "Model") -> list[PlainItem] | None:
    """Decode a whole record at once, or return None if any item in it needs a closer look."""
    items = decode_items(payload) if payload else None
    try:
        for item in items or ():
            model.encoder.check(model_input(item, model))
    except ContentError:
        return None
    return items


def _epoch_ms(value: object, path: str | None) -> int | None:
    try:
        return None if value is None else _EPOCH_MS.validate_python(value)
    except ValidationError as error:
        raise Refused(f"{path}: {explain(error)}") from None

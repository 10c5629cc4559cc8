"""Decoding the records of `items`."""

from collections.abc import Iterable
from functools import cache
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
from topics.codec import (
    Refused,
    decode_item,
    explain,
    place_of,
)
from topics.fields import EpochMs
from topics.messages import DeadLetter
from topics.plain import PlainContent, PlainEntry, PlainItem, decode_items, encode, plain

if TYPE_CHECKING:
    from sin.model import Model

_EPOCH_MS = TypeAdapter(EpochMs)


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


def read_items(
    records: Iterable[Incoming], model: "Model", feeds: Feeds = NO_FEEDS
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
        arrivals.append(arrival(item, time_of(record) if ts is None else ts, record.offset))

    foreign = feeds.settings.items_from
    for record in records:
        is_ours = (
            feed_of(record, foreign) is None if record.headers else record.topic not in foreign
        )
        if is_ours and (items := _if_all_usable(record.value, model)):
            ts, arrival = time_of(record), _arrival_from(record.topic, record.partition)
            for item in items:
                arrivals.append(arrival(item, ts, record.offset))
        else:
            dead += each_message(record, "item", foreign, feeds, take)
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


def _epoch_ms(value: object, path: str | None) -> int | None:
    try:
        return None if value is None else _EPOCH_MS.validate_python(value)
    except ValidationError as error:
        raise Refused(f"{path}: {explain(error)}") from None

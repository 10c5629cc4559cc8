"""Decoding the records of `annotations`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from streamer import metrics
from streamer.clock import now_ms
from streamer.inputs.decoding import (
    NO_FEEDS,
    Incoming,
    check_readable,
    each_message,
    origin_of,
    time_of,
)
from streamer.inputs.feeds import Feeds
from topics.codec import (
    Refused,
    check_size,
    decode_annotation,
)
from topics.limits import (
    MAX_ANNOTATION_BYTES,
)
from topics.messages import DeadLetter
from topics.records import JoinAnnotation

if TYPE_CHECKING:
    from sin.model import Model

_MOST_AHEAD_MS = 300_000


def read_annotations(
    records: Iterable[Incoming], model: "Model", feeds: Feeds = NO_FEEDS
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
        ts = time_of(record) if heeded.ts is None else heeded.ts
        if heeded.ts and (ahead := ts - max(now_ms(), record.timestamp or 0)) > _MOST_AHEAD_MS:
            raise Refused(
                f"ts: lies {ahead // 60_000:,} minutes in the future, where no correction could "
                "overrule it; give it in UTC, or with its zone"
            )
        entry = JoinAnnotation(payload=ours.decode(), ts=ts, origin=origin_of(record))
        entries.append((heeded.item_id, entry))

    for record in records:
        dead += each_message(record, "annotation", feeds.settings.annotations_from, feeds, take)
    return entries, dead

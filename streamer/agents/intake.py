"""The intake agent, which validates annotations and sends them to the join by item id."""

import asyncio
from collections.abc import Iterable
from functools import partial

from sin.model import Model
from streamer import metrics
from streamer.agents.base import Agent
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
from streamer.kafka.async_clients import retry_through_outage
from streamer.kafka.group_consumer import Batch
from topics.codec import Refused, check_size, decode_annotation
from topics.limits import MAX_ANNOTATION_BYTES
from topics.messages import DeadLetter
from topics.records import JoinAnnotation

_MOST_AHEAD_MS = 300_000


class IntakeAgent(Agent):
    """Reads `annotations`, and writes `join` and `dead-letters`."""

    async def start(self) -> None:
        self._join_partitions = len(await self.publisher.partitions(self.topics.join))

    async def process(self, batch: Batch) -> None:
        if not batch.records:
            return
        model, feeds, publisher = self.context.model, self.context.feeds, self.publisher
        entries, dead = await retry_through_outage(
            partial(asyncio.to_thread, read_annotations, batch.records, model, feeds)
        )
        encoded = ((item_id, entry.encode()) for item_id, entry in entries)
        to_join = publisher.to_join("annotations", encoded, self._join_partitions)
        await publisher.publish(to_join + publisher.to_dead_letters(dead))
        metrics.annotations.inc(len(entries))


def read_annotations(
    records: Iterable[Incoming], model: Model, feeds: Feeds = NO_FEEDS
) -> tuple[list[tuple[str, JoinAnnotation]], list[DeadLetter]]:
    """Decode records into (item id, annotation) pairs, and dead letters for the rest."""
    entries: list[tuple[str, JoinAnnotation]] = []
    dead: list[DeadLetter] = []
    take = partial(_take_annotation, entries, model, feeds)
    for record in records:
        dead += each_message(record, "annotation", feeds.settings.annotations_from, feeds, take)
    return entries, dead


def _take_annotation(
    entries: list[tuple[str, JoinAnnotation]],
    model: Model,
    feeds: Feeds,
    record: Incoming,
    feed: str | None,
    payload: bytes,
) -> None:
    """Decode one message of a record into `entries`, unless it is ignored, or raise `Refused`."""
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

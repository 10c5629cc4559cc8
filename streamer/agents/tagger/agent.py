"""The tagger agent, which turns each item into a prediction."""

import asyncio
import itertools
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial

from aiokafka import ConsumerRecord

from sin.model import Model
from streamer import metrics
from streamer.agents.base import Agent, Context
from streamer.agents.tagger.items import Arrival, read_items
from streamer.agents.tagger.outputs import RoutesChanged, flat_rows, send_routed, to_routes
from streamer.agents.tagger.predictions import UNREADABLE, predict
from streamer.clock import now_ms
from streamer.heads.store import Served
from streamer.kafka.async_clients import retry_through_outage
from streamer.kafka.group_consumer import Batch
from streamer.kafka.publisher import Outgoing
from topics.plain import PlainItem, PlainTag, encode

log = logging.getLogger(__name__)
_warn_once = cache(log.warning)

_SECONDS_A_SEND = 0.15  # of work between sends: a request costs as much as dozens of items


@dataclass
class _Slice:
    """What the items of a batch, up to `end`, have given since the last send."""

    served: Served
    end: int
    outgoing: list[Outgoing] = field(default_factory=list)
    routed: list[Outgoing] = field(default_factory=list)
    tags: list[list[PlainTag]] = field(default_factory=list)  # of the items that have any
    unreadable: int = 0


class TaggerAgent(Agent):
    """Reads `items`, and writes `predictions`, `join`, `dead-letters`, flat rows and routes."""

    async def start(self) -> None:
        self._join_partitions = len(await self.publisher.partitions(self.topics.join))
        self._rows = await flat_rows(self.settings)

    async def process(self, batch: Batch) -> None:
        self.scheduler.note_backlog(batch.more)
        if batch.records:
            async with self.scheduler.tagger_turn():
                await self._tag_records(batch.records)
            now = now_ms()
            sent = (record.timestamp or now for record in batch.records)
            metrics.item_delay.observe_all([(now - x) / 1000 if x < now else 0 for x in sent])

    async def _tag_records(self, records: list[ConsumerRecord]) -> None:
        """Decode, score and publish."""
        context = self.context
        deleted: dict[str, int] = {}
        read = partial(
            read_items, records, context.model, context.feeds, context.identities, deleted
        )
        # Catching up for every batch is what makes a `live` receipt true on all workers.
        _, (arrivals, dead) = await asyncio.gather(
            context.heads_log.catch_up(), retry_through_outage(partial(asyncio.to_thread, read))
        )
        await self.publisher.publish(self.publisher.to_dead_letters(dead))
        start = 0
        while start < len(arrivals):
            start = await self._tag_from(arrivals, start)
        if self._rows:
            await self.publisher.publish(self._rows.tombstones(deleted))

    async def _tag_from(self, arrivals: list[Arrival], start: int) -> int:
        """Tag and send the items from `start` on, and return where that ended.

        The broker takes one slice while the model scores the next. This ends early if the routes
        change while one of them is broken.
        """
        model, served = await self.context.serving()
        tag = partial(self._tag_slice, arrivals, model, served)
        scored = await asyncio.to_thread(tag, start)
        with suppress(RoutesChanged):
            while start < len(arrivals):
                sending, end = asyncio.create_task(self._send(scored, start)), scored.end
                if end < len(arrivals):
                    scored = await asyncio.to_thread(tag, end)
                await sending
                start = end
        return start

    def _tag_slice(
        self, arrivals: list[Arrival], model: Model, served: Served, start: int
    ) -> _Slice:
        """Tag from `start` on until a send is due."""
        scored, due = _Slice(served, start), time.monotonic() + _SECONDS_A_SEND
        while scored.end == start or (scored.end < len(arrivals) and time.monotonic() < due):
            chunk = arrivals[scored.end : scored.end + model.items_a_pass]
            self._predict([arrival.item for arrival in chunk], model, scored)
        joined = arrivals[start : scored.end] if self.settings.join_window else ()
        entries = map(Arrival.for_join, joined)
        scored.outgoing[:0] = self.publisher.to_join("items", entries, self._join_partitions)
        return scored

    def _predict(self, items: list[PlainItem], model: Model, scored: _Slice) -> None:
        """Score items in one pass of the model, and add their records to the slice."""
        topic, served = self.topics.predictions, scored.served
        predictions = list(predict(model, served.table, items, max_tags=self.settings.max_tags))
        encoded = list(map(encode, predictions))
        for prediction, value in zip(predictions, encoded, strict=True):
            scored.outgoing.append(Outgoing(topic, prediction.id, value))
        if self._rows:
            scored.outgoing += map(self._rows.row, predictions)
        if served.topics:
            scored.routed += to_routes(served.topics, items, predictions, encoded)
        scored.tags += [prediction.tags for prediction in predictions if prediction.tags]
        scored.unreadable += sum([prediction.unreadable for prediction in predictions])
        scored.end += len(items)

    async def _send(self, scored: _Slice, start: int) -> None:
        """Send a slice that began at `start`. While a route is broken, nothing else is written."""
        await send_routed(self.context, scored.routed, scored.served.topics)
        await self.publisher.publish(scored.outgoing)
        self.scheduler.note_tagger_send()
        metrics.items.inc(scored.end - start)
        metrics.items_tagged.inc(len(scored.tags))
        metrics.tags.count([tag.label for tags in scored.tags for tag in tags], scored.served.live)
        if scored.unreadable:
            metrics.items_unreadable.inc(scored.unreadable)
            _warn_once(f"Some items are not tagged: {UNREADABLE}")


async def wait_for_heads(context: Context) -> None:
    """Hold the tagger out of its group until its model has learnt what other models have."""
    for rounds in itertools.count():
        await context.heads_log.catch_up()
        waiting, outdated = context.heads.to_relearn(), context.heads.outdated()
        # Two models can differ for good, if a label is a past label of only one.
        if outdated and not await _adapter_has_done_all_jobs(context):
            waiting |= outdated
        if not waiting:
            return
        if rounds % 50 == 0:
            log.info(
                "Waiting for an adapter with model %s to relearn %d labels before tagging",
                context.heads.fingerprint,
                len(waiting),
            )
        await asyncio.sleep(0.2)


async def _adapter_has_done_all_jobs(context: Context) -> bool:
    """Tell whether this model's adapter has committed every job that exists now."""
    ends = await context.offsets.ends(await context.publisher.partitions(context.topics.jobs))
    await asyncio.sleep(0.3)  # for its commit, or a steady trickle of jobs would always be ahead
    committed = await retry_through_outage(
        lambda: context.offsets.committed(context.group("adapter"), [*ends])
    )
    return all(committed[partition] >= end for partition, end in ends.items())

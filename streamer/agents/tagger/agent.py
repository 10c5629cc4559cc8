"""The tagger agent, which turns each item into a prediction."""

import asyncio
import itertools
import logging
import time
from functools import cache, partial

from aiokafka import ConsumerRecord

from sin.heads import Table
from sin.model import Model
from streamer import metrics
from streamer.agents.base import Agent, Context
from streamer.agents.tagger.items import Arrival, read_items
from streamer.agents.tagger.predictions import UNREADABLE, predict
from streamer.clock import now_ms
from streamer.kafka.async_clients import retry_through_outage
from streamer.kafka.group_consumer import Batch
from streamer.kafka.publisher import Outgoing
from topics.plain import encode

log = logging.getLogger(__name__)
_warn_once = cache(log.warning)

_SECONDS_A_SEND = 0.15  # of work between sends: a request costs as much as dozens of items


class TaggerAgent(Agent):
    """Reads `items`, and writes `predictions`, `join` and `dead-letters`."""

    async def start(self) -> None:
        self._join_partitions = len(await self.publisher.partitions(self.topics.join))

    async def process(self, batch: Batch) -> None:
        self.scheduler.note_backlog(batch.more)
        if batch.records:
            async with self.scheduler.tagger_turn():
                await self._tag_records(batch.records)
            now = now_ms()
            sent = (record.timestamp or now for record in batch.records)
            metrics.item_delay.observe_all([(now - x) / 1000 if x < now else 0 for x in sent])

    async def _tag_records(self, records: list[ConsumerRecord]) -> None:
        """Decode, score and publish. The broker takes one slice while the model scores the next."""
        context = self.context
        decode = partial(
            asyncio.to_thread, read_items, records, context.model, context.feeds, context.identities
        )
        # Catching up for every batch is what makes a `live` receipt true on all workers.
        _, (arrivals, dead) = await asyncio.gather(
            context.heads_log.catch_up(), retry_through_outage(decode)
        )
        model, served = await context.serving()
        sending = asyncio.create_task(self.publisher.publish(self.publisher.to_dead_letters(dead)))
        start = 0
        while start < len(arrivals):
            outgoing, end = await asyncio.to_thread(
                self._tag_slice, arrivals, start, model, served.table
            )
            await sending
            sending, start = asyncio.create_task(self._send(outgoing, end - start)), end
        await sending

    def _tag_slice(
        self, arrivals: list[Arrival], start: int, model: Model, table: Table
    ) -> tuple[list[Outgoing], int]:
        """Tag from `start` on until a send is due. Return the records to send, and the end."""
        predictions, end, due = [], start, time.monotonic() + _SECONDS_A_SEND
        while end == start or (end < len(arrivals) and time.monotonic() < due):
            chunk = arrivals[end : end + model.items_a_pass]
            predictions += self._predict(chunk, model, table)
            end += len(chunk)
        entries = map(Arrival.for_join, arrivals[start:end] if self.settings.join_window else ())
        return self.publisher.to_join("items", entries, self._join_partitions) + predictions, end

    def _predict(self, arrivals: list[Arrival], model: Model, table: Table) -> list[Outgoing]:
        """Score items in one pass of the model, and encode their predictions."""
        topic, outgoing, tagged, unreadable = self.topics.predictions, [], 0, 0
        items = [arrival.item for arrival in arrivals]
        for prediction in predict(model, table, items, max_tags=self.settings.max_tags):
            outgoing.append(Outgoing(topic, prediction.id, encode(prediction)))
            tagged += bool(prediction.tags)
            unreadable += prediction.unreadable
        metrics.items_tagged.inc(tagged)
        if unreadable:
            metrics.items_unreadable.inc(unreadable)
            _warn_once(f"Some items are not tagged: {UNREADABLE}")
        return outgoing

    async def _send(self, outgoing: list[Outgoing], items: int) -> None:
        await self.publisher.publish(outgoing)
        self.scheduler.note_tagger_send()
        metrics.items.inc(items)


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

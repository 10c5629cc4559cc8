"""Reads `items`. Keeps the stacked heads. Writes `predictions`, `join` and `dead-letters`."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterable
from functools import cache

from aiokafka import ConsumerRecord

from sin.heads import Table
from sin.model import Model
from streamer import metrics
from streamer.clock import now_ms
from streamer.core.intake import Arrival, read_items
from streamer.core.predictions import UNREADABLE, predict
from streamer.worker.context import Context
from streamer.worker.transport.clients import patiently
from streamer.worker.transport.publisher import Outgoing
from streamer.worker.transport.source import Batch
from topics.plain import encode

log = logging.getLogger(__name__)
_warn_once = cache(log.warning)


async def tagger(context: Context, batches: AsyncIterable[Batch]) -> None:
    publish = context.publisher.publish
    join_partitions = len(await context.publisher.partitions(context.topics.join))

    def answer(arrivals: list[Arrival], model: Model, table: Table) -> list[Outgoing]:
        kept = arrivals if context.settings.join_window else ()
        outgoing = context.to_join("items", map(Arrival.for_join, kept), join_partitions)
        topic, tagged, unreadable = context.topics.predictions, 0, 0
        items = [arrival.item for arrival in arrivals]
        for prediction in predict(model, table, items, max_tags=context.settings.max_tags):
            outgoing.append(Outgoing(topic, prediction.id, encode(prediction)))
            tagged += bool(prediction.tags)
            unreadable += prediction.unreadable
        metrics.items_tagged.inc(tagged)
        if unreadable:
            metrics.items_unreadable.inc(unreadable)
            _warn_once(f"Some items are not tagged: {UNREADABLE}")
        return outgoing

    async def send(outgoing: list[Outgoing], items: int) -> None:
        await publish(outgoing)
        context.tagged_batches += 1
        metrics.items.inc(items)

    async def tag(records: list[ConsumerRecord]) -> None:
        # Catching up for every batch is what makes a `live` receipt true on all workers.
        _, (arrivals, dead) = await asyncio.gather(
            context.heads_log.catch_up(), context.read(read_items, records)
        )
        model, served = await context.serving()
        sending = asyncio.create_task(publish(context.to_dead_letters(dead)))
        for start in range(0, len(arrivals), model.items_a_pass):
            chunk = arrivals[start : start + model.items_a_pass]
            outgoing = await asyncio.to_thread(answer, chunk, model, served.table)
            await sending  # the broker took one pass while the model made the next
            sending = asyncio.create_task(send(outgoing, len(chunk)))
        await sending

    async for batch in batches:
        context.tagger_behind = batch.more
        if batch.records:
            await tag(batch.records)
            now = now_ms()
            for record in batch.records:
                metrics.item_delay.observe(max(now - (record.timestamp or now), 0) / 1000)
        batch.acknowledge()


async def wait_for_heads(context: Context) -> None:
    """Hold the tagger out of its group until its model has learnt what other models have."""
    for rounds in itertools.count():
        await context.heads_log.catch_up()
        waiting, outdated = context.heads.to_relearn(), context.heads.outdated()
        # Two models can differ for good, if a label is a past label of only one.
        if outdated and not await _adapter_is_through(context):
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


async def _adapter_is_through(context: Context) -> bool:
    ends = await context.offsets.ends(await context.publisher.partitions(context.topics.jobs))
    await asyncio.sleep(0.3)  # for its commit, or a steady trickle of jobs would always be ahead
    committed = await patiently(
        lambda: context.offsets.committed(context.group("adapter"), [*ends])
    )
    return all(committed[partition] >= end for partition, end in ends.items())
